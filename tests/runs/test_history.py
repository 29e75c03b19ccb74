"""Finding runs, and what they cost."""

import time

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.repository import make_repository

ONE = [Story("S1", "Add the helper")]


@pytest.fixture
def morning(runs, tmp_path):
    """One run that landed, one that awaits review, and one that failed in both lanes of another repository."""
    runs.sidecar.configure(lanes={name: {"args": ["--llm", name]} for name in ("codex", "claude")})
    failing = Scenario(stories=ONE, cost_usd=1, ending="verification_failed")
    runs.baro.script(Scenario(stories=ONE, cost_usd=0.5), when={"Straße": failing})
    runs.other = make_repository(tmp_path / "repo-2")
    (runs.repo / "sub").mkdir()
    runs.landed = runs.wait(runs.start("Add 100% of the helpers", lane="codex"))
    runs.pending = runs.wait(
        runs.queue("x" * 300 + " needle", lane="codex", cwd=str(runs.repo / "sub"), label="Tidy")
    )
    runs.failed = runs.wait(runs.queue("Rename Straße", cwd=str(runs.other)))
    return runs


def test_runs_are_found_by_place_time_words_and_review(morning):
    def found(**query):
        names = {getattr(morning, name)["runId"]: name for name in ("landed", "pending", "failed")}
        return [names[run["runId"]] for run in morning.call("run.list", **query)["runs"]]

    assert (
        found(cwd=str(morning.repo)) == found(repository=str(morning.repo / "sub")) == ["pending", "landed"]
    )
    assert found(cwd=str(morning.repo / "sub")) == found(text="NEEDLE") == found(text="tidy") == ["pending"]
    assert found(text="%") == found(review="landed") == ["landed"]
    assert found(text="STRASSE") == found(failed=True) == ["failed"]
    assert found(since=morning.pending["finishedAt"]) == found(review="pending") == ["failed", "pending"]
    assert found(until=morning.pending["finishedAt"], limit=1) == ["pending"]
    assert morning.call("run.list", limit=1)["pendingReview"] == 2


def test_spending_outlives_retention_and_the_database_and_keeps_no_goal(morning):
    def table(by, **query):
        usage = morning.call("usage.get", by=by, **query)
        return {
            row["key"]: (row["runs"], row["solved"], row["landed"], row["costUsd"])
            for row in [*usage["rows"], usage["total"]]
        }

    total = {"total": (3, 2, 1, 6)}
    expected = {
        "repo": {str(morning.repo): (2, 2, 1, 2), str(morning.other): (1, 0, 0, 4)} | total,
        "lane": {"codex": (3, 2, 1, 4), "claude": (1, 0, 0, 2)} | total,
    }
    assert {by: table(by) for by in expected} == expected
    assert time.strftime("%Y-%m-%d", time.localtime(morning.failed["finishedAt"] / 1000)) in table("day")
    assert table("repo", since=morning.failed["finishedAt"])["total"] == (1, 0, 0, 4)

    morning.call("run.discard", runId=morning.failed["runId"])
    assert morning.call("run.clean", olderThanDays=0)["runsRemoved"] == 2
    morning.sidecar.stop()
    files = [file for file in morning.sidecar.state.rglob("*") if file.is_file()]
    assert [file for file in files if b"100% of" in file.read_bytes()] == []
    (morning.sidecar.state / "sidecar.db").unlink()
    morning.sidecar.start()
    assert {by: table(by) for by in expected} == expected
