"""What is taken from baro's own log, and when a log is not this attempt's."""

import json

import pytest

from dsh_sidecar.baro.audit_log import find_audit_log
from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.keeper.masking import Masker
from tests.baro.streams import OPEN, Attempt, failed_check, failed_story

CWD = "/work space/my shop"
PASSED = {"commands": [{"command": "npm run test", "status": "passed"}]}
LIMIT = "You've hit your limit · resets 3pm"


def record(kind, **data):
    return {"source": "Board", "item": {"type": kind, "data": data}}


def completed(run_id="ours", **data):
    usual = {
        "success": True,
        "completedStories": ["S1"],
        "verificationStatus": "passed",
        "verification": PASSED,
    }
    return record("run_completed", runId=run_id, **usual | data)


@pytest.fixture
def judged(tmp_path):
    def judged(records, attempt=None, *, second=100, started_in=None, secrets=(), variable="HOME"):
        folder = tmp_path / (".baro/runs" if variable == "HOME" else "runs")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"my_shop-{second}.jsonl").write_text(
            "".join(f"{json.dumps(r)}\n" for r in records) + '{"cut'
        )
        if started_in:
            start = f"[cli] starting orchestrator: prd=x cwd={started_in} parallel=0\n"
            (folder / f"my_shop-{second}.stderr.txt").write_text(start)
        attempt = attempt or Attempt()
        state = attempt.folded()
        if log := find_audit_log({variable: str(tmp_path)}, CWD, "ours", 100_500, 200_000):
            log.fill_in(state, None if secrets is None else Masker(masking_rules(secrets)).mask, 0)
        return attempt.judged(state)

    return judged


@pytest.mark.parametrize(
    ("records", "options", "classification"),
    [
        ([completed()], {}, "succeeded"),
        ([completed()], {"variable": "BARO_HOME"}, "succeeded"),
        ([completed("run-41")], {"started_in": CWD}, "succeeded"),
        ([completed("theirs"), completed(success=False, abortReason=OPEN)], {}, "contract_open"),
        ([completed("theirs"), record("run_prepared", runId="ours")], {}, "no_result"),
        ([completed("theirs")], {}, "no_result"),
        ([completed("run-41")], {"started_in": "/other/my shop"}, "no_result"),
        ([completed("run-41"), record("run_prepared", runId="run-42")], {"started_in": CWD}, "no_result"),
        ([completed()], {"second": 99}, "no_result"),
        ([record("knowledge", runId="ours", content=json.dumps(completed()))], {}, "no_result"),
    ],
)
def test_a_lost_done_is_recovered_only_from_this_attempts_own_record(
    judged, records, options, classification
):
    assert judged(records, **options).classification == classification


def test_a_done_that_was_printed_stands(judged):
    assert judged([completed()], Attempt([failed_check("no")])).classification == "verification_failed"


@pytest.mark.parametrize("secrets", [["hunter2"], None], ids=["masked", "with the credentials lost"])
def test_no_credential_comes_out_of_the_log(judged, secrets):
    check = {"command": "PRD test S1: login hunter2", "status": "failed", "tail": "it is hunter2"}
    failed = completed(
        success=False, abortReason="verification failed: hunter2", verification={"commands": [check]}
    )
    verdict = judged([failed], secrets=secrets)
    assert verdict.classification == "verification_failed"
    assert "hunter2" not in repr(verdict)


@pytest.mark.parametrize("secrets", [["hunter2"], None], ids=["masked", "with the credentials lost"])
@pytest.mark.parametrize(
    "turn",
    [
        record("claude_result", agentId="GREM-1f", isError=True, resultText=f"{LIMIT} hunter2"),
        record("codex_turn_event", agentId="GREM-1f", raw={"error": {"message": f"{LIMIT} hunter2"}}),
    ],
    ids=["claude", "codex"],
)
def test_a_limit_that_baro_did_not_pass_on_is_read_from_the_log(judged, turn, secrets):
    records, attempt = [record("run_prepared", runId="ours"), turn], Attempt(failed_story("non-zero exit 1"))
    verdict = judged(records, attempt, secrets=secrets)
    assert verdict.refusal.resets_at
    assert "hunter2" not in repr(verdict)
    later = record("claude_result", agentId="GREM-1f", isError=False, resultText=LIMIT)
    assert judged([*records, later], attempt, secrets=secrets).refusal is None
