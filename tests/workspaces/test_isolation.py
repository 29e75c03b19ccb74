"""Through the daemon, on every baro: a run and its user's checkout leave each other alone."""

import re

from tests.support.baros import BREAKS_THE_TESTS, PACKAGE, add_hook, add_remote, commit_files
from tests.support.repository import git
from tests.support.waiting import until
from tests.workspaces.project import files_in, write, writing


def test_a_user_who_switches_and_commits_in_mid_run_gets_nothing_pushed_to_main(any_runs, project):
    remote = add_remote(project)
    main = git(project, "rev-parse", "main")
    git(project, "switch", "-qc", "topic")
    any_runs.baro.script(writing({"run.txt": "run\n"}, hold=["S1"]))
    run_id = any_runs.start(localOnly=False)
    until(lambda: any_runs.baro.reached("S1"))
    git(project, "switch", "-q", "main")
    mine = commit_files(project, {"mine.txt": "mine\n"})
    any_runs.baro.release("S1")

    run = any_runs.wait(run_id)

    branch = run["outcome"]["branch"]
    assert (run["outcome"]["classification"], run["review"]) == ("succeeded", "pending")
    assert git(remote, "rev-parse", "main", branch).split() == [main, git(project, "rev-parse", branch)]
    assert git(project, "rev-parse", "main", "topic").split() == [mine, main]
    assert run["outcome"]["commits"] == int(git(project, "rev-list", "--count", f"{main}..{branch}"))
    assert "mine.txt" not in git(project, "ls-tree", branch)


def test_an_uncommitted_edit_to_the_tests_earns_no_pass(any_runs, project):
    any_runs.baro.script(writing(BREAKS_THE_TESTS, hold=["S1"]))
    run_id = any_runs.start()
    until(lambda: any_runs.baro.reached("S1"))
    write(project, {"test.js": ""})
    any_runs.baro.release("S1")
    assert any_runs.outcome(run_id)["classification"] == "verification_failed"
    assert git(project, "status", "--porcelain") == "M test.js"


def test_staged_files_a_message_hook_and_a_plan_of_the_users_own_do_no_harm(any_runs, project):
    write(project, {"staged.txt": "staged\n", "prd.json": "mine\n", "CLAUDE.md": "mine\n"})
    git(project, "add", "staged.txt")
    add_hook(project / ".git", "commit-msg", 'grep -q "^feat" "$1"')
    before, status = files_in(project), git(project, "status", "--porcelain")
    any_runs.baro.script(writing({"run.txt": "run\n"}))

    run = any_runs.wait(any_runs.start(label="Add CSV export"))

    assert (run["outcome"]["classification"], run["review"]) == ("succeeded", "landed")
    assert (files_in(project), git(project, "status", "--porcelain")) == (
        before | {"run.txt": b"run\n"},
        status,
    )
    assert re.fullmatch(rf"baro/add-csv-export-{run['runId'][:6]}\n\* main", git(project, "branch"))
    until(lambda: not any((any_runs.sidecar.state / "workspaces").iterdir()))


def test_a_goal_that_breaks_the_tests_does_not_reach_the_next(any_runs, project):
    any_runs.sidecar.configure(maxRuns=1)
    any_runs.baro.script([writing(BREAKS_THE_TESTS), writing({"run.txt": "run\n"})])
    first, second = (any_runs.outcome(run_id) for run_id in [any_runs.queue(), any_runs.queue()])
    assert (first["classification"], second["classification"]) == ("verification_failed", "succeeded")
    assert git(project, "diff", "--name-only", "main", second["branch"]) == "run.txt"


def test_a_cancel_during_a_slow_hook_leaves_nothing_staged_and_a_retry_merges(any_runs, project, tmp_path):
    add_hook(project / ".git", "pre-merge-commit", f"mkdir {tmp_path}/merging || exit 0; sleep 600")
    any_runs.baro.script(writing({"run.txt": "run\n"}))
    run_id = any_runs.start(disposeGraceMs=200)
    until((tmp_path / "merging").exists)
    any_runs.call("run.cancel", runId=run_id)
    assert any_runs.outcome(run_id)["classification"] == "cancelled"
    assert git(project, "status", "--porcelain") == ""
    assert any_runs.wait(any_runs.call("run.retry", runId=run_id)["runId"])["review"] == "landed"
    assert (project / "run.txt").exists()


def test_from_a_subdirectory_changes_outside_it_are_untested_without_a_check(any_runs, project):
    commit_files(project, {f"web/{name}": text for name, text in PACKAGE.items()})
    any_runs.baro.script([writing({"web/run.txt": "run\n"}), writing({"outside.txt": "run\n"})])

    def outcome(**params):
        return any_runs.outcome(any_runs.queue(cwd=str(project / "web"), **params))

    assert outcome()["classification"] == "succeeded"
    assert any_runs.baro.runs()[0].cwd.endswith("/web")
    assert (outside := outcome())["classification"] == "untested"
    assert "outside.txt" in outside["reason"]
    assert outcome(check="! test -e outside.txt")["classification"] == "verification_failed"
