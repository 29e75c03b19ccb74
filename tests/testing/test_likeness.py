"""The simulated baro treats a repository as the real one does. No daemon takes part."""

import json
import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.baros import BREAKS_THE_TESTS, add_hook, add_remote, commit_files, on_baros
from tests.support.repository import git
from tests.support.waiting import until

ONE = [Story("S1", "Add one")]
CHAIN = [*ONE, Story("S2", "Add two", ["S1"])]
LIMIT = "You've hit your limit · resets 3am"
# A real baro is taken to be 0.91, the one that has been run.
on_0_91 = on_baros("0.91", "real")


@dataclass
class Ended:
    code: int
    events: list
    stderr: str

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def log(self, source):
        return "\n".join(event["line"] for event in self.of("story_log") if event["id"] == source)

    @property
    def done(self):
        [done] = self.of("done")
        return done


class Direct(ExitStack):
    """Runs baro as a person would."""

    def __init__(self, baro, project, home):
        super().__init__()
        self.baro, self.project, self.home = baro, project, home

    def start(self, *args, goal="Add the helpers", push=False):
        stdout, stderr = (self.enter_context((self.home / name).open("w")) for name in ("out", "err"))
        self.process = self.enter_context(
            subprocess.Popen(
                [self.baro.command, "--headless", *([] if push else ["--local-only"]), *args, "--", goal],
                cwd=self.project,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": self.home,
                    "TMPDIR": self.home,
                    "BARO_RUN_ID": "ours",
                },
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        )
        self.callback(self.baro.kill)

    def finish(self):
        code = self.process.wait()
        events = [json.loads(line) for line in (self.home / "out").read_bytes().splitlines()]
        return Ended(code, events, (self.home / "err").read_text())

    def play(self, scenario, *args, **options):
        self.baro.script(scenario)
        self.start(*args, **options)
        return self.finish()

    def audited_verdict(self):
        lines = b"".join(log.read_bytes() for log in self.home.glob(".baro/runs/*.jsonl")).splitlines()
        [verdict] = [
            item["data"] for line in lines if (item := json.loads(line)["item"])["type"] == "run_completed"
        ]
        return verdict


@pytest.fixture
def direct(any_baro, project, tmp_path):
    with Direct(any_baro, project, tmp_path) as direct:
        yield direct


def test_stories_work_in_worktrees_and_are_merged_and_tested(direct, any_baro, project, tmp_path):
    start = git(project, "rev-parse", "HEAD")
    any_baro.script(Scenario(stories=CHAIN, hold=["S2"]))
    direct.start()
    [record] = until(lambda: any_baro.reached("S2"))
    assert f"{tmp_path}/baro-worktrees" in git(project, "worktree", "list")
    assert git(project, "branch", "--list", "baro-wt/*/S2")
    any_baro.release("S2", record)
    ended = direct.finish()

    [record] = any_baro.runs()
    assert (ended.code, ended.done["success"], ended.done["stats"]["total_commits"]) == (0, True, 4)
    assert [(c["command"], c["status"]) for c in ended.done["verification"]["commands"]] == [
        ("npm run test", "passed")
    ]
    assert git(
        project, "log", "--format=%an: %s", "--topo-order", f"{start}..{record.branch}"
    ).splitlines() == [
        "Project User: baro: merge story S2",
        "Project User: feat(S2): Add two",
        "Project User: baro: merge story S1",
        "Project User: feat(S1): Add one",
    ]
    assert (record.start_commit, record.stories_done) == (start, ["S1", "S2"])
    assert git(project, "diff", "--name-only", start, record.branch).split() == record.files
    assert git(project, "branch", "--format=%(refname:short)").split() == [record.branch, "main"]
    assert {event["cost_usd"] for event in ended.of("token_usage")} == {0.01}
    assert direct.audited_verdict()["completedStories"] == ["S1", "S2"]


@on_0_91
def test_switching_to_main_in_mid_run_gets_the_work_pushed_there(direct, any_baro, project):
    remote = add_remote(project)
    any_baro.script(Scenario(stories=ONE, hold=["S1"]))
    direct.start(push=True)
    until(lambda: any_baro.reached("S1"))
    git(project, "switch", "main")
    any_baro.release("S1")
    ended = direct.finish()
    assert (ended.code, ended.done["success"]) == (0, True)
    assert git(remote, "log", "-1", "--format=%s", "main") == "baro: merge story S1"
    assert git(remote, "log", "-1", "--format=%s", any_baro.runs()[0].branch) == "Add a test"


@on_0_91
def test_an_uncommitted_edit_to_the_test_passes_a_broken_branch(direct, any_baro, project):
    any_baro.script(Scenario(stories=[Story("S1", "Break it", files=BREAKS_THE_TESTS)], hold=["S1"]))
    direct.start()
    until(lambda: any_baro.reached("S1"))
    (project / "test.js").write_text("")
    any_baro.release("S1")
    assert direct.finish().done["verification_status"] == "passed"
    git(project, "restore", "test.js")
    assert subprocess.run(["node", "test.js"], cwd=project, capture_output=True).returncode == 1


@on_0_91
@pytest.mark.parametrize("obstacle", ["a staged file", "a commit-msg hook"])
def test_nothing_merges_past_an_obstacle_and_a_conflict_is_blamed(direct, any_baro, project, obstacle):
    if obstacle == "a staged file":
        (project / "notes").write_text("mine")
        git(project, "add", "notes")
    else:
        add_hook(project / ".git", "commit-msg", "grep -qE '^(feat|fix|docs)' \"$1\"")
    ended = direct.play(Scenario(stories=CHAIN))
    reason = "S1 (story S1 conflicts with already-merged work), S2"
    assert ended.done["abort_reason"] == f"collective run stopped with incomplete stories: {reason}"
    assert (ended.done["stats"]["stories_completed"], any_baro.runs()[0].stories_done) == (0, ["S1", "S1"])
    assert [event["success"] for event in ended.of("push_status")] == [False, False]
    assert git(project, "branch", "--list", "baro-recovery/ours/S1/1")


@on_0_91
def test_it_takes_over_the_checkout_and_some_of_the_users_files(direct, project):
    (project / "prd.json").write_text("mine")
    (project / "CLAUDE.md").write_text("mine")
    direct.play(Scenario(stories=ONE))
    branch = git(project, "branch", "--show-current")
    assert branch.startswith("baro/goal-envelope-confirmed-before-planning-objectiv-")
    assert json.loads((project / "prd.json").read_text())["branchName"] == branch
    assert (git(project, "status", "--porcelain"), list((project / "node_modules").iterdir())) == ("", [])


def test_a_failing_test_and_a_test_that_baro_will_not_run_are_reported(direct):
    ended = direct.play(
        Scenario(stories=[Story("S1", "Break it", files=BREAKS_THE_TESTS, tests=["make check"])])
    )
    failed, skipped = ended.done["verification"]["commands"]
    assert ended.done["abort_reason"] == "verification failed: npm run test"
    assert failed["tail"].endswith("1 failing: the code is broken")
    assert (skipped["command"], skipped["status"]) == ("PRD test S1: make check", "skipped")


def test_with_no_test_0_91_fails_and_the_newer_one_succeeds(direct, any_baro, project):
    commit_files(project, {"package.json": "{}"})
    done = direct.play(Scenario(stories=ONE)).done
    reason = "objective verification incomplete: skipped PRD test S1: npm test"
    assert done["verification_status"] == "skipped"
    assert (done["success"], done.get("abort_reason")) == (
        (True, None) if any_baro.kind == "newer" else (False, reason)
    )


@on_0_91
def test_a_large_diff_loses_done_but_not_the_audited_verdict(direct):
    ended = direct.play(
        Scenario(stories=[Story("S1", "Add data", files={"data": ("x" * 3000 + "\n") * 100})])
    )
    verdict = direct.audited_verdict()
    assert (ended.code, ended.of("done"), verdict["runId"]) == (1, [], "ours")
    assert verdict["abortReason"] == "global goal is not satisfied (G-A1): 1 open invariant(s)"
    assert verdict["verification"]["commands"][0]["command"] == "npm run test"


def test_a_run_that_pushes_opens_a_pull_request(direct, any_baro, project):
    remote = add_remote(project)
    ended = direct.play(Scenario(stories=ONE), push=True)
    assert ended.of("finalize_complete")[0]["pr_url"] == Scenario().pr_url
    assert git(remote, "log", "-1", "--format=%s", any_baro.runs()[0].branch).startswith("docs: architecture")
    assert git(remote, "log", "-1", "--format=%s", "main") == "Add a test"


@on_0_91
def test_why_nothing_was_published_is_only_in_the_log(direct, project):
    add_hook(add_remote(project), "pre-receive", "echo no pushes today >&2; exit 1")
    ended = direct.play(Scenario(stories=ONE, gh_error="Please run: gh auth login"), push=True)
    assert ended.done["abort_reason"] == "run push failed: Rebase conflict detected, push skipped"
    assert "[finalizer] pre-PR push: remote: no pushes today\n" in ended.log("_finalizer")
    assert "[finalizer] gh pr create failed: Please run: gh auth login" in ended.log("_finalizer")


@on_0_91
@pytest.mark.parametrize("llm", ["claude", "codex"])
def test_a_limit_at_intake_is_only_on_stderr(direct, llm):
    ended = direct.play(Scenario(intake_error=LIMIT), "--llm", llm)
    assert (ended.code, ended.events) == (1, [])
    assert ended.stderr.startswith("Error: conversation failed: conversation exited with code 1: ")
    assert LIMIT in ended.stderr


@on_0_91
@pytest.mark.parametrize(
    ("llm", "way", "error", "code"),
    [
        (
            "claude",
            "limit",
            f"claude provider capacity unavailable (result:success): {LIMIT} [transport]",
            "rate_limited",
        ),
        ("claude", "agent_error", "claude reported isError on result:success [execution]", None),
        ("codex", "limit", "non-zero exit 1 [execution]", "model_error"),
    ],
    ids=["flagged", "unflagged", "codex"],
)
def test_a_limit_in_a_story_may_be_only_in_the_audit_log(direct, tmp_path, llm, way, error, code):
    done = direct.play(Scenario(stories=[Story("S1", "Add one", **{way: LIMIT})]), "--llm", llm).done
    assert done["abort_reason"] == f"collective run stopped with incomplete stories: S1 ({error})"
    assert done.get("abort_code") == code
    assert "resets 3am" in next(tmp_path.glob(".baro/runs/*.jsonl")).read_text()


@on_0_91
@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("contract_open", "global goal is not satisfied (G-A1): 1 open invariant(s)"),
        ("goal_rejected", "global goal is not satisfied (G-A1): 1 rejected invariant(s)"),
        ("planning_failed", "progressive planning failed: planner_failed: "),
        ("stories_failed", "collective run stopped with incomplete stories: S1 (claude reported isError on"),
    ],
)
def test_each_ending_has_baros_words(direct, ending, reason):
    assert direct.play(Scenario(stories=ONE, ending=ending)).done["abort_reason"].startswith(reason)


@on_0_91
def test_stories_that_the_goal_lists_as_merged_are_not_planned(direct, any_baro):
    goal = "Add both\n\nThese stories are already merged, so do not repeat them:\n- S7: Add one\n\nGo on."
    assert direct.play(Scenario(stories=CHAIN), "--llm", "codex", goal=goal).done["success"]
    assert any_baro.runs()[0].stories_done == ["S2"]


@on_baros("newer")
@pytest.mark.parametrize("refusal", [None, "verification_failed", "host_checkout_dirty", "not_fast_forward"])
def test_the_newer_one_never_switches_and_may_fast_forward(direct, any_baro, project, tmp_path, refusal):
    ending = "contract_open" if refusal == "verification_failed" else "succeeded"
    any_baro.script(Scenario(stories=CHAIN, hold=["S2"], ending=ending))
    direct.start()
    [record] = until(lambda: any_baro.reached("S2"))
    assert git(project, "log", "-1", "--format=%D %s") == "HEAD -> main Add a test"
    if refusal == "host_checkout_dirty":
        (project / "README.md").write_text("An edit")
    elif refusal == "not_fast_forward":
        commit_files(project, {"README.md": "An edit"})
    any_baro.release("S2")
    assert (refusal or "fast-forwarded") in direct.finish().stderr
    assert (project / record.files[0]).exists() == (refusal is None)
    [saved] = [json.loads(file.read_text()) for file in tmp_path.glob(".baro/runs/*/run.json")]
    assert (saved["runId"], saved["branch"]) == (f"run-{record.pids['host']}", "baro/add-the-helpers")


@on_baros("newer")
def test_the_newer_one_resumes_the_same_goal_by_itself(direct, any_baro):
    any_baro.script([Scenario(stories=CHAIN, ending="rate_limited"), Scenario(stories=CHAIN)])
    direct.start()
    assert not direct.finish().done["success"]
    direct.start(goal="Add  the\nhelpers")
    ended = direct.finish()
    first, second = any_baro.runs()
    assert "resuming" in ended.stderr
    assert (len(ended.of("init")[0]["stories"]), ended.done["stats"]["stories_completed"]) == (2, 1)
    assert (second.branch, second.stories_done, second.reached[0]) == (first.branch, ["S2"], "S2")
