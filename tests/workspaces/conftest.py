import pytest

from tests.workspaces.project import Project


@pytest.fixture
def shop(tmp_path):
    return Project(tmp_path)
