"""Through the daemon: bases, `setup` and `check`, landing, revising and discarding, and each bad input."""

import shutil
import subprocess

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.baros import commit_files
from tests.support.repository import git
from tests.support.sidecar import RpcError
from tests.support.waiting import until
from tests.workspaces.project import TEN_LINES, edited, files_in, write, writing


def finished(runs, files, **params):
    """A background run whose work awaits review."""
    runs.baro.script(writing(files))
    run = runs.wait(runs.queue(**params))
    assert run["review"] == "pending", run["outcome"]["text"]
    return run["runId"]


def held(runs, files, **params):
    """An attended run, in the middle of its story."""
    runs.baro.script(writing(files, hold=["S1"]))
    run_id = runs.start(**params)
    until(lambda: runs.baro.reached("S1"))
    return run_id


def refused(runs, code, method, **params):
    with pytest.raises(RpcError) as raised:
        runs.call(method, **params)
    assert raised.value.code == code, raised.value.message
    return raised.value.message


def sh(command, cwd):
    return subprocess.run(command, shell=True, cwd=cwd, capture_output=True).returncode


def test_a_bad_directory_or_base_is_refused_before_baro_starts(runs, tmp_path):
    write(tmp_path, {"plain/file": "", "unborn/file": ""})
    git(tmp_path / "unborn", "init", "-q")
    for code, params, words in [
        ("CWD_INVALID", {"cwd": f"{tmp_path}/plain"}, "git init"),
        ("CWD_INVALID", {"cwd": f"{tmp_path}/unborn"}, "no commit"),
        ("BASE_INVALID", {"base": "nowhere"}, "'nowhere'"),
        ("RUN_NOT_FOUND", {"after": "ffffff"}, "ffffff"),
    ]:
        assert words in refused(runs, code, "run.start", **runs.params(**params))
    assert (runs.baro.runs(), runs.call("run.list")["runs"]) == ([], [])


def test_an_empty_directory_gets_a_repository_and_the_work(runs, tmp_path):
    (tmp_path / "new").mkdir()
    runs.baro.script(writing({"run.txt": "run\n"}))
    assert runs.wait(runs.start(cwd=f"{tmp_path}/new"))["review"] == "landed"
    assert files_in(tmp_path / "new") == {"run.txt": b"run\n"}


def test_setup_sees_the_ignored_files_and_a_failing_one_says_why(runs, repo):
    commit_files(repo, {".gitignore": ".env\nready\n"})
    write(repo, {".env": "PORT=1\n"})
    failed = runs.outcome(runs.start(setup="echo no such package >&2; exit 3"))
    assert (failed["classification"], runs.baro.runs()) == ("setup_failed", [])
    assert "no such package" in failed["text"]
    assert runs.wait(runs.start(setup="cp .env ready", check="grep PORT ready"))["review"] == "landed"
    assert not (repo / "ready").exists()


def test_runs_that_are_live_together_have_numbers_of_their_own(runs, tmp_path):
    runs.baro.script(Scenario(hold=["S1"]))
    for _ in range(3):
        runs.queue(setup=f"echo $DSH_SIDECAR_SLOT >> {tmp_path}/slots")
    until(lambda: len(runs.baro.reached("S1")) == 3)
    assert len(set((tmp_path / "slots").read_text().split())) == 3


def test_several_landings_go_in_order_each_checked_on_top_of_the_last(runs, repo):
    check = "! { test -e left && test -e right; }"
    run_ids = [finished(runs, {name: "x\n"}, check=check) for name in ("left", "right", "other")]
    assert sorted(files_in(repo)) == ["README.md"]

    ended = runs.sidecar.cli("land", *run_ids)

    assert ended.returncode == 1
    assert [runs.get(run_id)["review"] for run_id in run_ids] == ["landed", "pending", "landed"]
    assert runs.get(run_ids[1])["reviewNote"]["code"] == "LAND_CHECK_FAILED"
    assert sorted(files_in(repo)) == ["README.md", "left", "other"]
    assert sh(runs.get(run_ids[2])["reviewNote"]["undo"], "/") == 0
    assert sorted(files_in(repo)) == ["README.md", "left"]

    runs.baro.script(writing({"left": None}))
    revised = runs.wait(runs.call("run.revise", runId=run_ids[1], text="Drop the left")["runId"])
    assert check in runs.baro.runs()[-1].goal
    runs.call("run.land", runId=revised["runId"])
    assert sorted(files_in(repo)) == ["README.md", "right"]


def test_landings_asked_for_at_once_all_arrive(runs, repo):
    run_ids = [finished(runs, {f"{number}.txt": "x\n"}) for number in range(3)]
    client = runs.sidecar.connect()
    requests = [client.send("run.land", runId=run_id) for run_id in [*run_ids, run_ids[0]]]
    assert [client.result(request)["review"] for request in requests] == ["landed"] * 4
    assert (len(files_in(repo)), git(repo, "status", "--porcelain")) == (4, "")


def test_a_conflict_is_revised_from_the_new_tip(runs, repo):
    run_id = finished(runs, {"README.md": "the run's\n"}, goal="Reword it")
    tip = commit_files(repo, {"README.md": "the user's\n"})
    assert "README.md" in refused(runs, "LAND_CONFLICT", "run.land", runId=run_id)
    story = Story("S1", "Resolve it", shell="git show previous-work:README.md >> README.md")
    runs.baro.script(Scenario(stories=[story]))

    revised = runs.wait(runs.call("run.revise", runId=run_id, text="Keep both")["runId"])

    assert all(words in runs.baro.runs()[-1].goal for words in ("Reword it", "README.md", "Keep both"))
    assert (revised["base"]["commit"], runs.get(run_id)["review"]) == (tip, "revised")
    assert git(repo, "branch", "--list", "baro/*") == revised["outcome"]["branch"]
    runs.call("run.land", runId=revised["runId"])
    assert (repo / "README.md").read_text() == "the user's\nthe run's\n"


def test_a_revision_takes_the_old_runs_place_with_its_work(runs, repo):
    run_id = finished(runs, {"first.txt": "1\n"})
    runs.baro.script(writing({"second.txt": "2\n"}))
    revised = runs.wait(runs.call("run.revise", runId=run_id, text="And a second")["runId"])["runId"]
    assert "--force" in refused(runs, "LAND_BLOCKED", "run.land", runId=run_id)
    patch = runs.sidecar.cli("diff", revised).stdout
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=repo, check=True)
    assert sorted(files_in(repo)) == ["README.md", "first.txt", "second.txt"]


@pytest.mark.parametrize(("base", "squash"), [("head", False), ("head", True), ("working", False)])
def test_a_run_after_another_starts_from_its_work_and_lands_both(runs, repo, base, squash):
    write(repo, {"notes.txt": "uncommitted\n"})
    runs.baro.script(
        [writing({"a.txt": "first\n", "b.txt": "b\n"}, hold=["S1"]), writing({"a.txt": "second\n"})]
    )
    first = runs.queue(base=base)
    second = runs.queue(after=first)
    assert runs.get(second)["hold"]["reason"] == "after"
    until(lambda: runs.baro.reached("S1"))
    runs.baro.release("S1")
    assert [file["path"] for file in runs.outcome(second)["files"]] == ["a.txt"]

    runs.call("run.land", runId=second, squash=squash)

    assert ((repo / "a.txt").read_text(), (repo / "b.txt").exists()) == ("second\n", True)
    assert runs.get(first)["review"] == "landed"


def test_a_run_after_one_that_failed_never_starts(runs):
    runs.baro.script(Scenario(ending="stories_failed"))
    first = runs.queue()
    outcome = runs.outcome(runs.queue(after=first))
    assert (outcome["classification"], len(runs.baro.runs())) == ("not_started", 1)
    assert first in outcome["text"]
    assert "--force" in refused(runs, "LAND_BLOCKED", "run.land", runId=first)
    assert runs.call("run.land", runId=first, force=True)["review"] == "landed"


def test_an_attended_run_on_uncommitted_changes_lands_among_later_edits(runs, repo):
    head = commit_files(repo, {"a.txt": TEN_LINES})
    write(repo, {"a.txt": edited(l4="before")})
    run_id = held(runs, {"a.txt": edited(l0="run", l4="before")}, base="working")
    write(repo, {"a.txt": edited(l4="before", l9="after")})
    runs.baro.release("S1")
    assert runs.wait(run_id)["review"] == "landed"
    assert (repo / "a.txt").read_text() == edited(l0="run", l4="before", l9="after")
    assert git(repo, "rev-parse", "HEAD") == head


@pytest.mark.parametrize(
    ("trouble", "words", "remedy"),
    [
        ("echo mine > run.txt", "run.txt", "mv run.txt mine.txt"),
        ("touch .git/index.lock", "index.lock", "rm .git/index.lock"),
        ("git merge other", "git merge --abort", "git merge --abort"),
        ("git rebase other", "git rebase --abort", "git rebase --abort"),
        ("git branch -m main trunk", "no branch 'main'", "git branch -m trunk main"),
    ],
)
def test_an_attended_run_that_cannot_land_says_so_first_and_lands_later(runs, repo, trouble, words, remedy):
    git(repo, "config", "user.name", "Test")
    git(repo, "config", "user.email", "test@example.invalid")
    sh("git switch -c other && echo 1 > README.md && git commit -am 1 && git switch main", repo)
    commit_files(repo, {"README.md": "2\n"})
    run_id = held(runs, {"run.txt": "run\n"})
    sh(trouble, repo)
    before = files_in(repo)
    runs.baro.release("S1")

    first_line = runs.outcome(run_id)["text"].split("\n")[0]

    assert first_line.startswith("The work is NOT in the checkout")
    assert words in first_line
    assert (runs.sidecar.cli("wait", run_id).returncode, files_in(repo)) == (4, before)
    assert sh(remedy, repo) == 0
    assert "NOT in the checkout" not in runs.call("run.land", runId=run_id)["outcome"]["text"]
    assert (repo / "run.txt").read_text() == "run\n"


def test_an_attended_run_whose_user_has_left_its_branch_says_where_it_landed(runs, repo):
    run_id = held(runs, {"run.txt": "run\n"})
    git(repo, "switch", "-q", "--detach")
    runs.baro.release("S1")
    assert runs.outcome(run_id)["text"].startswith("The work is NOT in the checkout: It landed in main")
    assert (git(repo, "show", "main:run.txt"), git(repo, "status", "--porcelain")) == ("run", "")


def test_a_run_from_a_detached_head_lands_where_it_is_told(runs, repo):
    git(repo, "switch", "-q", "--detach")
    run_id = finished(runs, {"run.txt": "run\n"})
    assert "--into" in refused(runs, "LAND_BLOCKED", "run.land", runId=run_id)
    assert "'nowhere'" in refused(runs, "LAND_BLOCKED", "run.land", runId=run_id, into="nowhere")
    runs.call("run.land", runId=run_id, into="main")
    assert git(repo, "show", "main:run.txt") == "run"


def test_work_outlasts_its_repositorys_absence_and_retention(runs, repo, tmp_path):
    runs.baro.script(writing({"run.txt": "run\n"}, hold=["exit"]))
    run_id = runs.start()
    until(lambda: runs.baro.reached("exit"))
    shutil.move(repo, tmp_path / "away")
    runs.baro.release("exit")
    assert "moved or deleted" in runs.outcome(run_id)["text"]
    assert "Put it back" in refused(runs, "LAND_BLOCKED", "run.land", runId=run_id)
    runs.call("run.clean", olderThanDays=0)
    runs.sidecar.stop()
    runs.sidecar.start()
    shutil.move(tmp_path / "away", repo)

    assert runs.call("run.land", runId=run_id)["review"] == "landed"

    assert (repo / "run.txt").exists()
    assert not any((runs.sidecar.state / "workspaces").iterdir())


def test_retention_takes_only_reviewed_work_and_a_discard_can_be_undone(runs, repo):
    waiting, merged, discarded = (finished(runs, {name: "x\n"}) for name in "abc")
    branch = {run_id: runs.get(run_id)["outcome"]["branch"] for run_id in (waiting, merged, discarded)}
    git(repo, "merge", "-q", "--squash", branch[merged])
    git(repo, "commit", "-qm", "Mine")
    note = runs.call("run.discard", runId=discarded)["reviewNote"]
    assert branch[discarded] not in git(repo, "branch")
    assert sh(note["undo"], "/") == 0
    assert [run["runId"] for run in runs.call("run.list", review="pending")["runs"]] == [waiting]

    assert runs.call("run.clean", olderThanDays=0)["runsRemoved"] == 2

    kept = git(repo, "for-each-ref", "--format=%(refname)", "refs/dsh-sidecar").split()
    assert {ref.split("/")[2] for ref in kept} == {waiting}
    assert git(repo, "show", f"{branch[discarded]}:c") == "x"
    assert runs.call("run.land", runId=waiting)["review"] == "landed"
