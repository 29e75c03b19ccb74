"""The outcome's text holds what matters, however much there is to say."""

from dsh_sidecar.baro.verdict import Verdict
from dsh_sidecar.protocol.review import ChangedFile, ReviewNote
from dsh_sidecar.protocol.runs import Question, RunWarning
from dsh_sidecar.runs.records import FORMAT, Changes, Request, Result, RunLane, Trail
from dsh_sidecar.runs.report import outcome_of
from dsh_sidecar.workspaces.records import FixedBase

REQUEST = Request(
    format=FORMAT,
    run_id="3fa91c07b2d4",
    created_at=0,
    goal="Go",
    label="Go",
    cwd="/r",
    project="/r",
    layers=[],
    lanes=[RunLane("baro")],
    tools={},
)


def outcome(verdict, files=(), **fields):
    changes = Changes("b" * 40, 3, list(files), len(files))
    trail = Trail(FixedBase("a" * 40, "main"), verdict=verdict, changes=changes)
    return outcome_of(
        REQUEST, Result(finished_at=0, trail=trail, branch="baro/go-3fa91c", review="pending", **fields)
    )


def test_a_flood_of_everything_leaves_the_verdict_the_next_step_and_the_branch_within_4_kib():
    flood = "目" * 9000
    text = outcome(
        Verdict("verification_failed", flood[:500], details=[flood] * 9),
        [ChangedFile(flood, 1, 1)] * 1000,
        questions=[Question("q", flood, None, flood, "answered")] * 50,
        warnings=[RunWarning("stalled", flood)],
        review_note=ReviewNote(flood, code="LAND_CONFLICT"),
        why_not_in_checkout=flood,
    ).text
    assert len(text.encode()) <= 4096
    assert text.startswith("The work is NOT in the checkout")
    assert all(
        part in text
        for part in ("does not pass verification", "Next: `dsh-sidecar revise", "Branch: baro/go-3fa91c")
    )


def test_a_long_question_and_its_long_answer_are_both_there():
    asked, answer = "Should it " + "really " * 200 + "take BigInt?", "Yes, " + "and " * 300 + "only that."
    text = outcome(
        Verdict("succeeded", "It passed."), questions=[Question("q", asked, None, answer, "answered")]
    ).text
    assert asked in text
    assert answer in text
