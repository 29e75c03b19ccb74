"""Streams recorded from real baro, replayed through a real subprocess and the socket."""

import json

from dsh_sidecar.testing.baro import Replay, Scenario
from tests.support.repository import make_repository
from tests.support.shared import shared
from tests.support.waiting import until


def test_every_recording_gives_the_outcome_in_its_manifest(runs, tmp_path):
    streams = shared("baro/streams")
    manifest = json.loads((streams / "manifest.json").read_text())
    scenarios = {
        f"<{name}>": Scenario(
            replay=Replay(
                str(streams / f"{name}.jsonl"),
                case["stderr"],
                None if case["endedByCancel"] else case["returncode"],
            )
        )
        for name, case in manifest.items()
    }
    runs.baro.script(Scenario(), when=scenarios)
    started = {name: runs.start(f"<{name}>", cwd=str(make_repository(tmp_path / name))) for name in manifest}
    outcomes = {}
    for name, run_id in started.items():
        recorded = (streams / f"{name}.jsonl").read_bytes()
        if manifest[name]["endedByCancel"]:
            until(lambda run_id=run_id, recorded=recorded: runs.stream(run_id) == recorded)
            runs.call("run.cancel", runId=run_id)
        outcome = runs.outcome(run_id)
        outcomes[name] = {key: outcome[key] for key in manifest[name]["expect"]}
        assert runs.stream(run_id).startswith(recorded)
    assert outcomes == {name: case["expect"] for name, case in manifest.items()}
