"""What baro would do to the user's repository, and what the user does there meanwhile, stay apart."""

import re

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.real_baro.plans import BREAKING, CHAIN, ONE
from tests.support.baros import add_hook, add_remote, commit_files, on_baros
from tests.support.repository import git
from tests.support.sage import catalog, lane, statuses, step, task
from tests.support.sidecar import RpcError
from tests.support.waiting import until


def visible_state(repo):
    files = {path: path.read_bytes() for path in repo.iterdir() if path.is_file()}
    settings = [(repo / ".git" / name).read_bytes() for name in ("HEAD", "config", "info/exclude")]
    views = [
        ("status", "--porcelain", "--ignored"),
        ("diff", "--cached"),
        ("stash", "list"),
        ("worktree", "list"),
    ]
    return files, settings, [git(repo, *view) for view in views]


def changed(repo, start, end):
    return sorted(git(repo, "diff", "--name-only", start, end).split())


@on_baros("0.91", "real")
def test_switching_and_committing_in_mid_run_changes_nothing_that_is_pushed(any_runs, any_baro, project):
    remote = add_remote(project)
    base = git(project, "rev-parse", "HEAD")
    git(project, "switch", "-c", "feature")
    any_baro.script(Scenario(stories=CHAIN, hold=["S1", "S2"]))
    run_id = any_runs.start(localOnly=False)
    until(lambda: any_baro.reached("S1"))
    git(project, "switch", "main")
    any_baro.release("S1")
    until(lambda: any_baro.reached("S2"))
    git(project, "switch", "feature")
    mine = commit_files(project, {"mine.txt": "mine"})
    any_baro.release("S2")

    outcome = any_runs.outcome(run_id)
    branch = outcome["branch"]
    assert (outcome["classification"], outcome["prUrl"]) == ("succeeded", Scenario().pr_url)
    assert git(remote, "branch", "--format=%(refname:short)").split() == [branch, "main"]
    assert git(remote, "rev-parse", "main", branch).split() == [base, git(project, "rev-parse", branch)]
    assert git(project, "rev-parse", "main", "feature").split() == [base, mine]
    assert [file for file in changed(project, base, branch) if "adr/" not in file] == any_baro.runs()[0].files
    assert outcome["commits"] == int(git(project, "rev-list", "--count", f"{base}..{branch}")) == 5


@on_baros("newer", "real")
def test_queued_goals_each_start_from_the_base_and_get_their_own_branch(sidecar, request, any_baro, project):
    sidecar.configure(maxRuns=2)
    runs, base = request.getfixturevalue("any_runs"), git(project, "rev-parse", "HEAD")
    failing = {"Break": Scenario(stories=BREAKING), "Misread": Scenario(stories=ONE, ending="goal_rejected")}
    any_baro.script(Scenario(stories=ONE), when=failing)
    goals = ["Add export", "Break import", "Misread the brief", "Add search", "Add paging"]
    outcomes = [runs.outcome(run_id) for run_id in [runs.queue(goal) for goal in goals]]

    verdicts = ["succeeded", "verification_failed", "goal_rejected", "succeeded", "succeeded"]
    assert [outcome["classification"] for outcome in outcomes] == verdicts
    records = {record.goal: record for record in any_baro.runs()}
    for goal, outcome in zip(goals, outcomes, strict=True):
        assert re.fullmatch(rf"baro/{goal.lower().replace(' ', '-')}-[0-9a-f]+", outcome["branch"])
        assert records[goal].start_commit == base
        assert changed(project, base, outcome["branch"]) == sorted(set(records[goal].files))
        assert outcome["commits"] == int(git(project, "rev-list", "--count", f"{base}..{outcome['branch']}"))
    assert len(git(project, "branch").splitlines()) == 6
    assert runs.call("lane.list")["lanes"][0]["passRate"] == pytest.approx(3 / 5, abs=0.1)


@on_baros("0.91", "real")
def test_staged_and_untracked_files_and_a_message_hook_neither_stop_it_nor_change(
    any_runs, any_baro, project
):
    for name in ("staged.txt", "prd.json", "CLAUDE.md"):
        (project / name).write_text("mine")
    git(project, "add", "staged.txt")
    add_hook(project / ".git", "commit-msg", "grep -qE '^(feat|fix|docs)' \"$1\"")
    before = visible_state(project)
    any_baro.script(Scenario(stories=CHAIN, hold=["S2"]))
    run_id = any_runs.queue()
    until(lambda: any_baro.reached("S2"))
    assert (visible_state(project), git(project, "branch")) == (before, "* main")
    any_baro.release("S2")

    assert any_runs.outcome(run_id)["classification"] == "succeeded"
    assert (visible_state(project), any_baro.runs()[0].stories_done) == (before, ["S1", "S2"])
    any_runs.call("run.land", runId=run_id)
    assert git(project, "status", "--porcelain").splitlines() == [
        "A  staged.txt",
        "?? CLAUDE.md",
        "?? prd.json",
    ]


@on_baros("0.91", "real")
def test_with_no_repository_or_no_commit_no_model_is_called(any_runs, any_baro, tmp_path):
    folder = tmp_path / "notes"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(RpcError, match="git init"):
        any_runs.start(cwd=str(folder))
    git(folder, "init")
    with pytest.raises(RpcError, match="no commit"):
        any_runs.start(cwd=str(folder))
    assert any_baro.runs() == []


@pytest.mark.parametrize("ending", ["contract_open", "succeeded"])
@on_baros("newer", "real")
def test_completed_work_is_in_the_checkout_beside_an_uncommitted_edit(sidecar, any_baro, project, ending):
    (project / "README.md").write_text("An edit")
    any_baro.script(Scenario(stories=ONE, ending=ending))
    done = sidecar.cli("run", "Add one", "--command", any_baro.command, cwd=project)
    assert (done.returncode, f"Outcome: {ending}" in done.stdout) == (0, True)
    assert (project / any_baro.runs()[0].files[0]).exists()
    assert git(project, "diff", "--name-only") == "README.md"


@on_baros("newer", "real")
def test_a_dependent_step_starts_with_its_prerequisites_code(sidecar, any_runs, any_baro, project):
    first = Scenario(stories=[Story("S1", "Write it", files={"first.js": "// first\n"})])
    second = Scenario(
        stories=[Story("S1", "Use it", files={"second.js": "// second\n"}, tests=["node --check first.js"])]
    )
    any_baro.script([first, second])
    result = any_runs.call(
        "sage.orchestrate",
        task=task(step("first"), step("second", after=["first"])),
        config=catalog(lane("coder")),
        cwd=str(project),
        env={"HOME": str(sidecar.home), "PATH": f"{any_baro.folder}:{sidecar.env['PATH']}"},
    )
    assert statuses(result) == {"first": ("coder", "completed"), "second": ("coder", "completed")}
    assert [(project / name).exists() for name in ("first.js", "second.js")] == [True, True]
