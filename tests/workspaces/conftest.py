import pytest

from tests.workspaces.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
