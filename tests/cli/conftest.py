import json

import pytest


@pytest.fixture
def cli(runs):
    """Runs a verb in the repository, with the simulated baro on PATH, and checks its exit code."""
    runs.sidecar.env["PATH"] = f"{runs.baro.folder}:{runs.sidecar.env['PATH']}"

    def run(*args, code=0, **options):
        done = runs.sidecar.cli(*args, cwd=runs.repo, **options)
        assert done.returncode == code, (done.stdout, done.stderr)
        return done

    run.json = lambda *args, **options: json.loads(run(*args, "--json", **options).stdout)
    return run
