import pytest

LANES = {name: {"args": ["--llm", name]} for name in ("codex", "claude")}


@pytest.fixture
def two_lanes(runs):
    """`runs`, with the lanes codex and claude. `configure` keeps them."""
    runs.configure = lambda **settings: runs.sidecar.configure(**{"lanes": LANES} | settings)
    runs.configure()
    return runs
