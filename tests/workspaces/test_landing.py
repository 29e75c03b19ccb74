"""Landing, on real git."""

import os
import shutil
from pathlib import Path

import pytest

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.workspaces import bases, changes
from dsh_sidecar.workspaces.records import REFERENCE_BRANCH
from tests.workspaces.project import TEN_LINES, Project, edited, files_in, refusal, script, write


def recording(seen, then=lambda: None):
    async def check(workspace):
        seen.append(files_in(workspace.path))
        then()

    return check


def test_a_fast_forward_moves_branch_index_and_files_and_can_be_undone(project):
    work = project.work({"a.txt": "new\n", "b.txt": None, "src/c.txt": "c\n"})
    write(project.top, {"staged.txt": "staged\n", ".env": "KEY=1\n"})
    project.sh("git add staged.txt && echo more >> staged.txt && touch a.txt -d yesterday")
    before, checked = project.seen(), []

    landed = project.land(work, check=recording(checked))

    assert (landed.how, landed.commit, landed.work_tree) == ("fast-forward", work.commit, str(project.top))
    assert not checked
    assert project.git("status", "--porcelain") == "AM staged.txt"
    assert project.git("rev-parse", "main") == work.commit
    assert project.land(work) == landed
    project.sh(landed.undo, cwd="/")
    assert project.seen() == before
    assert project.land(work) == landed
    assert project.read("src/c.txt") == "c\n"


def test_undo_refuses_to_take_later_commits_with_it(project):
    landed = project.land(project.work({"c.txt": "c\n"}))
    project.commit({"d.txt": "d\n"})
    before = project.seen()
    assert project.sh(landed.undo, check=False).returncode
    assert project.seen() == before


def test_a_moved_branch_is_merged_and_the_merge_is_checked(project):
    work = project.work({"a.txt": edited(l0="run")})
    project.git("mv", "a.txt", "renamed.txt")
    tip = project.commit({"renamed.txt": edited(l9="user"), ".env": "KEY=1\n"})
    checked = []

    landed = project.land(work, check=recording(checked))

    assert (landed.how, landed.is_combined, landed.is_checked) == ("merge", True, True)
    assert checked == [files_in(project.top)]
    assert project.read("renamed.txt") == edited(l0="run", l9="user")
    assert project.git("log", "-1", "--format=%P %an") == f"{tip} {work.commit} Test"


def test_a_branch_that_moves_during_the_check_is_merged_and_checked_again(project):
    work = project.work({"c.txt": "c\n"})
    project.commit({"d.txt": "d\n"})
    checked = []
    project.land(
        work, check=recording(checked, lambda: len(checked) == 1 and project.commit({"e.txt": "e\n"}))
    )
    assert ["e.txt" in files for files in checked] == [False, True]
    assert checked[-1] == files_in(project.top)


def test_a_switch_during_the_check_leaves_the_other_branch_alone(project):
    work = project.work({"c.txt": "c\n"})
    tip = project.commit({"d.txt": "d\n"})
    landed = project.land(work, check=recording([], lambda: project.git("switch", "-qc", "other")))
    assert landed.work_tree is None
    assert project.git("rev-parse", "other", "main").split() == [tip, landed.commit]
    assert project.git("status", "--porcelain") == ""
    project.sh(landed.undo)
    assert project.git("rev-parse", "main") == tip


def test_a_failed_check_changes_nothing(project):
    work = project.work({"c.txt": "c\n"})
    project.commit({"d.txt": "d\n"})

    async def check(workspace):
        raise SidecarError("LAND_CHECK_FAILED", "1 failed")

    assert project.refused("LAND_CHECK_FAILED", work, check=check) == "1 failed"


def test_a_conflict_names_the_files(project):
    work = project.work({"a.txt": edited(l0="run"), "b.txt": None, "c.txt": "c\n"})
    project.commit({"a.txt": edited(l0="user"), "b.txt": "kept\n"})
    assert "in a.txt, b.txt. " in project.refused("LAND_CONFLICT", work)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("echo mine >> a.txt", "a.txt"),
        ("echo mine >> a.txt && git add a.txt && git show HEAD:a.txt > a.txt", "a.txt"),
        ("echo mine >> b.txt", "b.txt"),
        ("git update-index --assume-unchanged a.txt && echo mine >> a.txt", "a.txt"),
        ("git update-index --skip-worktree a.txt && echo mine >> a.txt", "a.txt"),
        ("echo mine > new.txt", "new.txt"),
        ("echo mine > .env", ".env"),
        ("mkdir build && echo mine > build/out", "build/out"),
        ("echo mine > deep && echo deep >> .git/info/exclude", "deep"),
        ("mkdir ../elsewhere && ln -s ../elsewhere deep", "deep"),
    ],
)
def test_nothing_of_the_users_is_overwritten_or_stashed(project, command, path):
    files = {"a.txt": "run\n", "b.txt": None, "new.txt": "", ".env": "", "build": "", "deep/er/file": ""}
    work = project.work(files | {".gitignore": ""})
    project.sh(f"git config merge.autoStash true && echo old > b.txt && git stash -q && {command}")
    assert path in project.refused("LAND_BLOCKED", work)


def test_files_and_folders_may_change_places(project):
    project.commit({"folder/file": "x\n"})
    attempt = project.start()
    project.inside(attempt, "rm -r folder a.txt")
    work = project.finish(attempt, {"folder": "now a file\n", "a.txt/inner": "now a folder\n"})
    project.land(work)
    assert (project.read("folder"), project.git("status", "--porcelain")) == ("now a file\n", "")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("git merge other", "middle of a `git merge`"),
        ("git rebase other", "middle of a `git rebase`"),
        ("git cherry-pick other", "middle of a `git cherry-pick`"),
        ("touch .git/index.lock", "index.lock"),
        ("touch .git/refs/heads/main.lock", "main.lock"),
        ("git switch other && git branch -D main", "no branch 'main'"),
        ("git switch other && git worktree add ../gone main && rm -r ../gone", "git worktree prune"),
    ],
)
def test_a_checkout_that_is_not_ready_blocks_with_the_cause(project, command, words):
    work = project.work({"c.txt": "c\n"})
    project.sh("git switch -qc other && echo 1 > a.txt && git commit -qam 1 && git switch -q main")
    project.commit({"a.txt": "2\n"})
    project.sh(command, check=False)
    assert words in project.refused("LAND_BLOCKED", work)


def test_a_run_from_a_detached_head_asks_where_to_land(project):
    project.git("switch", "-q", "--detach")
    work = project.work({"c.txt": "c\n"})
    assert "--into" in project.refused("LAND_BLOCKED", work)
    for odd in ("nowhere", "ma*", "--all", "main\nx", "HEAD"):
        assert "no branch" in project.refused("LAND_BLOCKED", work, into=odd)
    assert project.land(work, into="main").commit == project.git("rev-parse", "main") == work.commit


def test_a_failure_half_way_through_the_files_puts_them_back(project):
    work = project.work({"a.txt": "run\n", "b.txt": None, "new/c.txt": "c\n", "z.dat": "z\n"})
    write(project.top, {".git/info/attributes": "*.dat filter=full\n"})
    project.git("config", "filter.full.smudge", "echo No space left on device >&2; false")
    project.git("config", "filter.full.required", "true")
    assert "Free some space" in project.refused("LAND_BLOCKED", work)
    assert not (project.top / "new").exists()
    (project.top / ".git/info/attributes").unlink()
    assert project.land(work).how == "fast-forward"


@pytest.mark.parametrize(("log", "lands"), [("HEAD", True), ("refs/heads/main", False)])
def test_the_files_follow_the_branch_when_its_log_cannot_be_written(project, log, lands):
    work = project.work({"a.txt": "run\n"})
    project.sh(f"ln -sf /dev/full .git/logs/{log}")
    if lands:
        project.land(work)
    else:
        project.refused("LAND_BLOCKED", work)
    assert (project.git("rev-parse", "main") == work.commit, project.git("status", "--porcelain")) == (
        lands,
        "",
    )


def test_a_branch_that_is_checked_out_in_another_work_tree_lands_there(project):
    work = project.work({"c.txt": "c\n"})
    project.sh("git switch -qc other && git worktree add -q '../second tree' main")
    second = project.folder / "second tree"
    landed = project.land(work)
    assert landed.work_tree == str(second)
    assert (second / "c.txt").exists()
    assert not (project.top / "c.txt").exists()
    project.sh(landed.undo)
    assert not (second / "c.txt").exists()


def test_in_a_sparse_checkout_the_branch_and_the_files_move_together(project):
    project.commit({"in/a": "a\n", "out/a": TEN_LINES})
    project.git("sparse-checkout", "set", "--cone", "--sparse-index", "in")
    attempt = project.start()
    assert not (attempt.path / "out").exists()
    project.inside(attempt, "git sparse-checkout disable")
    work = project.finish(attempt, {"in/a": "run\n", "out/a": edited(l0="run")})
    project.commit({"in/b": "b\n"})
    project.land(work)
    assert (project.read("in/a"), project.git("status", "--porcelain")) == ("run\n", "")
    assert not (project.top / "out").exists()
    write(project.top, {"in/a": "edit\n"})
    project.land(project.work({"in/c": "c\n"}, "working"))
    assert project.git("status", "--porcelain") == " M in/a\n?? in/c"


def test_a_squash_takes_only_the_runs_own_changes_through_the_users_hooks(project):
    project.git("switch", "-qc", "feature")
    project.commit({"feature.txt": "not the run's\n"})
    work = project.work({"c.txt": "c\n"})
    project.git("switch", "-q", "main")
    tip = project.git("rev-parse", "main")
    script(project.top / ".git/hooks/commit-msg", "echo 'subject may not be empty' >&2; exit 1")
    assert "subject may not be empty" in project.refused("LAND_BLOCKED", work, into="main", squash=True)
    script(project.top / ".git/hooks/commit-msg", 'printf "\\nChange-Id: 1\\n" >> "$1"')
    script(project.top / ".git/hooks/pre-commit", "echo formatted >> c.txt && git add c.txt")

    assert project.land(work, into="main", squash=True).how == "squash"

    assert project.git("log", "-1", "--format=%P %B") == f"{tip} Add it\n\nChange-Id: 1"
    assert project.git("diff", "--name-only", tip) == "c.txt"
    assert project.read("c.txt") == "c\nformatted\n"


def test_a_commit_that_the_user_dropped_does_not_come_back(project):
    project.commit({"secret.txt": "oops\n"})
    work = project.work({"c.txt": "c\n"})
    project.git("reset", "-q", "--hard", "HEAD^")
    assert project.land(work).how == "squash"
    assert project.git("log", "--format=", "--name-only", "--", "c.txt", "secret.txt") == "c.txt"


@pytest.mark.parametrize("command", ["git merge -q {}", "git merge -q --squash {} && git commit -qm Mine"])
def test_work_that_was_merged_by_hand_is_not_landed_again(project, command):
    work = project.work({"a.txt": edited(l0="run")})
    project.sh(command.format(work.commit))
    project.commit({"a.txt": edited(l0="changed since")})
    before = project.seen()
    assert project.land(work).how == "already"
    assert project.seen() == before


def test_work_on_a_snapshot_lands_as_files_merged_three_ways(project):
    write(project.top, {"a.txt": edited(l3="before"), "notes.txt": "untracked\n"})
    work = project.work(
        {"a.txt": edited(l3="before", l0="run"), "notes.txt": None, "c.bin": b"\0\xff"}, "working"
    )
    project.commit({"b.txt": "committed\n"})
    write(project.top, {"a.txt": edited(l3="before", l9="after"), "staged.txt": "staged\n"})
    project.git("add", "staged.txt")
    before, checked = project.seen(), []

    landed = project.land(work, check=recording(checked))

    assert project.read("a.txt") == edited(l0="run", l3="before", l9="after")
    assert checked == [files_in(project.top)]
    assert project.seen() | {"files": None} == before | {"files": None}
    assert project.land(work) == landed
    project.sh(landed.undo, cwd="/")
    assert project.seen() == before
    assert project.land(work).how == "files"
    assert (project.top / "c.bin").read_bytes() == b"\0\xff"


def test_an_edit_during_the_check_of_a_snapshot_is_merged_too(project):
    write(project.top, {"notes.txt": "1\n"})
    work = project.work({"a.txt": edited(l0="run")}, "working")
    write(project.top, {"notes.txt": "2\n"})
    project.land(work, check=recording([], lambda: write(project.top, {"a.txt": edited(l9="late")})))
    assert project.read("a.txt") == edited(l0="run", l9="late")


def test_work_on_a_snapshot_respects_conflicts_ignored_files_and_other_branches(project):
    write(project.top, {"notes.txt": "1\n"})
    work = project.work({"a.txt": edited(l0="run"), ".gitignore": "", ".env": "run\n"}, "working")
    write(project.top, {"a.txt": edited(l0="user")})
    assert "a.txt" in project.refused("LAND_CONFLICT", work)
    write(project.top, {"a.txt": TEN_LINES, ".env": "mine\n"})
    assert ".env" in project.refused("LAND_BLOCKED", work)
    project.sh("rm .env && git switch -qc other")
    assert "--into" in project.refused("LAND_BLOCKED", work)
    assert project.land(work, into="other").how == "files"


@pytest.mark.parametrize("first_lands", [None, {}, {"squash": True}])
@pytest.mark.parametrize("wanted", ["head", "working"])
def test_a_run_after_another_lands_whatever_became_of_the_first(project, wanted, first_lands):
    write(project.top, {"notes.txt": "uncommitted\n"})
    first = project.work({"a.txt": edited(l0="first"), "first.txt": "1\n"}, wanted)
    second = project.work({"a.txt": edited(l0="second")}, first, fix=bases.base_after)
    assert [file.path for file in project.call(changes.changed_files, second)] == ["a.txt"]
    if first_lands is not None:
        project.land(first, **first_lands)
    project.land(second)
    assert (project.read("a.txt"), project.read("first.txt")) == (edited(l0="second"), "1\n")
    assert "notes.txt" not in project.git("log", "--name-only")


def test_a_run_that_joins_several_sees_and_lands_them_all(project):
    works = [project.work({"a.txt": edited(l0="left")}), project.work({"a.txt": edited(l9="right")})]

    async def joining(repository, run_id, works, env):
        return await bases.base_joining(repository, run_id, works[0].base, works, env)

    attempt = project.start(works, fix=joining)
    assert (attempt.path / "a.txt").read_text() == edited(l0="left", l9="right")
    project.land(project.finish(attempt, {"c.txt": "c\n"}))
    assert project.read("a.txt") == edited(l0="left", l9="right")
    refusal(
        "LAND_CONFLICT",
        project.start,
        [works[0], project.work({"a.txt": "other\n"}, works[0].base.commit)],
        fix=joining,
    )


def test_a_revision_shows_and_lands_the_old_work_too(project):
    revised = project.work({"d.txt": "d\n"}, project.work({"c.txt": "c\n"}), fix=bases.base_for_revision)
    assert [file.path for file in project.call(changes.changed_files, revised)] == ["c.txt", "d.txt"]
    assert project.land(revised).how == "fast-forward"


@pytest.mark.parametrize("wanted", ["head", "working"])
@pytest.mark.parametrize("line", ["l0", "l9"])
def test_a_revision_after_a_refusal_starts_from_the_tip(project, wanted, line):
    write(project.top, {"notes.txt": "uncommitted\n"})
    old = project.work({"a.txt": edited(l0="run")}, wanted)
    write(project.top, {"a.txt": edited(**{line: "user"})})
    if wanted == "head":
        project.git("commit", "-qam", "Mine")

    attempt = project.start(old, fix=bases.base_on_tip)

    if line == "l0":
        assert (attempt.path / "a.txt").read_text() == edited(l0="user")
        assert project.git("rev-parse", REFERENCE_BRANCH, cwd=attempt.path) == old.commit
    else:
        assert (attempt.path / "a.txt").read_text() == edited(l0="run", l9="user")
    work = project.finish(attempt, {"a.txt": "resolved\n"})
    assert [file.path for file in project.call(changes.changed_files, work)] == ["a.txt"]
    assert project.land(work).how == ("fast-forward" if wanted == "head" else "files")
    assert project.read("a.txt") == "resolved\n"


def test_a_repository_that_is_away_blocks_until_it_is_back(project):
    work = project.work({"c.txt": "c\n"})
    shutil.move(project.top, project.folder / "away")
    assert "Put it back" in refusal("LAND_BLOCKED", project.land, work).message
    shutil.move(project.folder / "away", project.top)
    assert project.land(work).how == "fast-forward"


ODD_NAMES = ["-rf", "new\nline", os.fsdecode(b"latin\xe9"), 'a "b" *', ":(top)x", "tab\there", "日本語"]
ODD_CONFIG = """
[diff]
noprefix = true
external = false
renames = copies
[color]
ui = always
[core]
autocrlf = true
safecrlf = warn
splitIndex = true
untrackedCache = true
[merge]
ff = only
[init]
defaultBranch = trunk
[status]
showUntrackedFiles = no
showStash = true
[safe]
bareRepository = explicit
"""


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("wanted", ["head", "working"])
def test_odd_names_and_settings_do_no_harm(tmp_path, object_format, wanted):
    project = Project(tmp_path, dict.fromkeys(ODD_NAMES, TEN_LINES), [f"--object-format={object_format}"])
    with open(project.home / ".gitconfig", "a") as file:
        file.write(ODD_CONFIG)
    project.env |= {"GIT_GLOB_PATHSPECS": "1"}
    write(project.top, {"notes.txt": "uncommitted\n"})
    work = project.work(dict.fromkeys(ODD_NAMES, edited(l0="run")), wanted)
    project.commit(dict.fromkeys(ODD_NAMES, edited(l9="user")))

    assert project.call(changes.diff, work).patch.count("\n+run\n") == len(ODD_NAMES)
    assert len(project.call(changes.diff, work, path=":(top)x").files) == 1
    project.land(work)

    assert {Path(project.top, name).read_text() for name in ODD_NAMES} == {edited(l0="run", l9="user")}
