"""Small streams in the form of baro's protocol 3: one with every event, and one for each way to end."""

from datetime import UTC, datetime

from msgspec import Struct

from dsh_sidecar.baro.fold import fold
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.baro.verdict import judge
from tests.support.runs import line

# A Wednesday.
NOW = round(datetime(2026, 4, 22, 10, tzinfo=UTC).timestamp() * 1000)
OPEN = "global goal is not satisfied (G-A1): 1 open invariant(s)"
INCOMPLETE = "collective run stopped with incomplete stories: "
INTAKE = "Error: conversation failed: conversation exited with code 1: [run-conversation] "
PULL_REQUEST = "https://example.org/acme/shop/pull/7"


class Attempt(Struct):
    lines: list[bytes] = []
    stderr: str = ""
    stopped: str | None = None
    pushes: bool = False

    def folded(self):
        state = Folded()
        fold(state, b"".join(self.lines), 0)
        return state

    def judged(self, state=None, **more):
        facts = {"stopped": self.stopped, "stderr": self.stderr, "pushes": self.pushes, "now": NOW}
        return judge(state or self.folded(), exit_code=1, **{"zone": "UTC"} | facts | more)


def ran(status="passed", **commands):
    """The verification fields of a `done`, from the labels of each status."""
    checks = [{"command": label, "status": how} for how, labels in commands.items() for label in labels]
    return {"verification_status": status, "verification": {"commands": checks}}


TESTED = ran(passed=["npm run test", "node test/export.js"])
MERGED = {"stats": {"stories_completed": 2, "stories_skipped": 0}}


def success(**fields):
    return line("done", success=True, **MERGED | fields)


def failure(reason, **fields):
    return line("done", success=False, abort_reason=reason, **MERGED | fields)


def failed_story(error, **fields):
    stats = {"stories_completed": 1, "stories_skipped": 2}
    reason = f"{INCOMPLETE}GREM-1f ({error} [execution]), S3"
    return [line("story_error", id="GREM-1f", error=error), failure(reason, stats=stats, **fields)]


def failed_check(tail):
    check = {"command": "npm run test", "status": "failed", "tail": tail}
    fields = {"verification_status": "failed", "verification": {"commands": [check]}}
    return failure("verification failed: npm run test", **fields)


def log(part, text):
    return line("story_log", id=part, line=text)


EVERY_EVENT = [
    line(
        "conversation_response",
        request_id="request-41",
        message="One thing is unclear.",
        questions=[{"text": "Which format?"}],
    ),
    line("conversation_needs_input", session_id="session-7c1d", after_request_id="request-41"),
    line("conversation_clarification_resolved"),
    line("architect_start"),
    line("architect_complete"),
    line("architect_skipped"),
    line("plan_ready", stories=2),
    line("init", stories=[]),
    line("plan_fragment", stories=[{"id": "S1", "title": "Export rows", "dependsOn": []}]),
    line("plan_failed", reason="the first plan was refused"),
    line("replan", added=[{"id": "S2", "title": "Add a button", "depends_on": ["S1"]}]),
    line("progress", completed=0, total=2),
    line("level_started", story_ids=["S1"]),
    line("story_start", id="S1", title="S1"),
    line("activity", id="S1", text="Read export.js"),
    line("token_usage", id="S1", input_tokens=9000, output_tokens=300, cost_usd=0.25),
    line("story_retry", id="S1"),
    line("critique", id="S1", verdict="fail", reasoning="no header row"),
    line("intervention", id="S1", reason="it stalled"),
    line("story_error", id="S1", error="non-zero exit 1"),
    line("recovery_started", story_ids=["S1"]),
    line("story_suspended", id="S2"),
    line("merge_failed", id="S2", error="a conflict"),
    line("story_merged", id="S1"),
    line("story_merged", id="S2"),
    log("_verify", "[verify] started"),
    line("push_status", id="_git", success=True, error=None),
    line("finalize_start"),
    line("finalize_complete", pr_url=PULL_REQUEST),
    success(**TESTED),
]
REFUSED_PUSH = [
    line("push_status", id="_git", success=False, error="Rebase conflict detected, push skipped"),
    log("_finalizer", "[finalizer] pre-PR push: remote: protected branch"),
    failure("run push failed: Rebase conflict detected, push skipped", **TESTED),
]
LOGGED_OUT_OF_GH = [
    log("_git", "[git] pushed -u origin baro/export"),
    log("_finalizer", "[finalizer] gh pr create failed: please run gh auth login"),
    line("finalize_complete", pr_url=None),
    success(**TESTED),
]
CAPACITY = "claude provider capacity unavailable (result:success): "

# The attempt, its classification, and what it tells about.
ENDINGS = {
    "every event": (Attempt(EVERY_EVENT, pushes=True), "succeeded", "work"),
    "no pull request": (Attempt(LOGGED_OUT_OF_GH, pushes=True), "succeeded", "work"),
    "a bare success": (Attempt([line("done", success=True)]), "succeeded", "work"),
    "skipped": (Attempt([success(verification_status="skipped")]), "untested", "elsewhere"),
    "whitespace only": (Attempt([success(**ran(passed=["git diff --check"]))]), "untested", "elsewhere"),
    "only built": (Attempt([success(**ran(passed=["npm run build (apps/web)"]))]), "untested", "elsewhere"),
    "nothing ran": (Attempt([success(**ran())]), "untested", "elsewhere"),
    "open": (Attempt([failure(OPEN, **TESTED)]), "contract_open", "work"),
    "open and untested": (Attempt([failure(OPEN, **ran(passed=["cargo build"]))]), "untested", "elsewhere"),
    "open, with a code": (Attempt([failure(OPEN, abort_code="review_timeout", **TESTED)]), "failed", "work"),
    "open, with no story": (Attempt([failure(OPEN, stats={}, **TESTED)]), "failed", "work"),
    "rejected": (Attempt([failure(f"{OPEN}, 1 rejected invariant(s)", **TESTED)]), "goal_rejected", "work"),
    "refused push": (Attempt(REFUSED_PUSH, pushes=True), "push_failed", "elsewhere"),
    "failed check": (
        Attempt([failed_check("expected 429 Too Many Requests")]),
        "verification_failed",
        "work",
    ),
    "success, but failed": (Attempt([success(verification_status="failed")]), "verification_failed", "work"),
    "a check could not run": (
        Attempt([failure(f"objective verification incomplete: x; {OPEN}")]),
        "unverified",
        "elsewhere",
    ),
    "failed story": (Attempt(failed_story("non-zero exit 1")), "stories_failed", "work"),
    "out of context": (Attempt(failed_story("exit 1", abort_code="token_ceiling")), "token_ceiling", "work"),
    "no network": (Attempt(failed_story("exit 1", abort_code="dns_failed")), "stories_failed", "elsewhere"),
    "no agent for stories": (Attempt(failed_story("spawn opencode ENOENT")), "stories_failed", "lane"),
    "no bubblewrap": (Attempt(failed_story("bubblewrap is not installed")), "stories_failed", "lane"),
    "limit in a story": (
        Attempt(failed_story(CAPACITY + "You've hit your weekly limit · resets Mon 12:00am (Europe/Paris)")),
        "stories_failed",
        "elsewhere",
    ),
    "a bare limit": (
        Attempt(failed_story("You've hit your usage limit. Try again at Apr 23rd, 2026 4:00 PM.")),
        "stories_failed",
        "elsewhere",
    ),
    "no plan": (
        Attempt(
            [failure("progressive planning failed: no valid JSON object in response: I see 401 Unauthorized")]
        ),
        "planning_failed",
        "work",
    ),
    "new wording": (Attempt([failure("a reason from a newer baro")]), "failed", "work"),
    "no word of success": (Attempt([line("done", **MERGED, **TESTED)]), "failed", "work"),
    "silence": (Attempt(), "no_result", "elsewhere"),
    "logged out": (
        Attempt(stderr=f"a log\n{INTAKE}Not logged in · Please run /login"),
        "no_result",
        "elsewhere",
    ),
    "no agent": (Attempt(stderr=f"{INTAKE}Pi dialogue process could not start"), "no_result", "lane"),
    "no sandbox": (Attempt(stderr=f"{INTAKE}codex needs an OS sandbox"), "no_result", "lane"),
    "bad flag": (
        Attempt(stderr="error: unexpected argument '--x'\n\nUsage: baro <GOAL>"),
        "no_result",
        "lane",
    ),
    "cancelled": (Attempt(EVERY_EVENT[:2], stopped="cancelled"), "cancelled", "elsewhere"),
    "out of time": (Attempt(EVERY_EVENT[:15], stopped="timeout"), "limit_reached", "elsewhere"),
    "out of money": (Attempt(stopped="cost"), "limit_reached", "elsewhere"),
    "rebooted": (Attempt(stopped="interrupted"), "interrupted", "elsewhere"),
}
