"""What each release stored opens whole."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

import dsh_sidecar.store

FIXTURES = sorted(file.parent for file in (Path(__file__).parents[1] / "fixtures").glob("*/expected.json"))


def holds(actual, expected):
    """Whether all of `expected` is in `actual`, which may have gained fields."""
    if isinstance(expected, dict):
        return all(holds(actual[key], value) for key, value in expected.items() if key != "streamPath")
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(holds, actual, expected))
    return actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("has_database", [True, False], ids=["whole", "without its database"])
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)
def test_a_stored_state_folder_opens_whole(sidecar, fixture, has_database):
    expected = json.loads((fixture / "expected.json").read_text())
    shutil.copytree(fixture / "state", sidecar.state)
    if not has_database:
        (sidecar.state / "sidecar.db").unlink()
    sidecar.configure(retentionDays=100_000)
    client = sidecar.start().connect()

    for run in expected["finished"]:
        assert holds(client.call("run.get", runId=run["runId"]), run)
        assert '"type":"done"' in sidecar.cli("logs", run["runId"], "--json").stdout
    if "usage" in expected:
        until = max(run["finishedAt"] for run in expected["finished"])
        assert holds(client.call("usage.get", by="lane", until=until), expected["usage"])
        assert client.call("run.get", runId=expected["held"])["goal"] == "Add it later"
        assert client.call("lane.list")["isPaused"] == has_database
    outcome = client.call("run.wait", runId=expected["live"])["outcome"]
    assert (outcome["classification"], outcome["storiesCompleted"]) == ("interrupted", 2)
    assert "Nobody answered" in outcome["text"]

    assert holds(client.call("sage.stats"), expected["stats"])
    assert client.call("sage.report", routeId=expected["reported"], outcome=True)["repeated"]
    learned = client.call("sage.report", routeId=expected["unreported"], outcome=True)
    assert learned["revision"] == expected["stats"]["revision"] + 1


def test_the_newest_database_format_has_a_fixture(tmp_path):
    """tests/fixtures/record.py adds one."""
    versions = set()
    for fixture in FIXTURES:
        with contextlib.closing(
            sqlite3.connect(shutil.copy(fixture / "state" / "sidecar.db", tmp_path))
        ) as database:
            versions |= set(database.execute("PRAGMA user_version").fetchone())
    assert len(list(Path(dsh_sidecar.store.__file__).parent.glob("migrations/*.sql"))) in versions
