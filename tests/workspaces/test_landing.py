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


def test_a_fast_forward_moves_branch_index_and_files_and_can_be_undone(shop):
    work = shop.work({"a.txt": "new\n", "b.txt": None, "src/c.txt": "c\n"})
    write(shop.top, {"staged.txt": "staged\n", ".env": "KEY=1\n"})
    shop.sh("git add staged.txt && echo more >> staged.txt && touch a.txt -d yesterday")
    before, checked = shop.seen(), []

    landed = shop.land(work, check=recording(checked))

    assert (landed.how, landed.commit, landed.work_tree) == ("fast-forward", work.commit, str(shop.top))
    assert not checked
    assert shop.git("status", "--porcelain") == "AM staged.txt"
    assert shop.git("rev-parse", "main") == work.commit
    assert shop.land(work) == landed
    shop.sh(landed.undo, cwd="/")
    assert shop.seen() == before
    assert shop.land(work) == landed
    assert shop.read("src/c.txt") == "c\n"


def test_undo_refuses_to_take_later_commits_with_it(shop):
    landed = shop.land(shop.work({"c.txt": "c\n"}))
    shop.commit({"d.txt": "d\n"})
    before = shop.seen()
    assert shop.sh(landed.undo, check=False).returncode
    assert shop.seen() == before


def test_a_moved_branch_is_merged_and_the_merge_is_checked(shop):
    work = shop.work({"a.txt": edited(l0="run")})
    shop.git("mv", "a.txt", "renamed.txt")
    tip = shop.commit({"renamed.txt": edited(l9="user"), ".env": "KEY=1\n"})
    checked = []

    landed = shop.land(work, check=recording(checked))

    assert (landed.how, landed.is_combined, landed.is_checked) == ("merge", True, True)
    assert checked == [files_in(shop.top)]
    assert shop.read("renamed.txt") == edited(l0="run", l9="user")
    assert shop.git("log", "-1", "--format=%P %an") == f"{tip} {work.commit} Test"


def test_a_branch_that_moves_during_the_check_is_merged_and_checked_again(shop):
    work = shop.work({"c.txt": "c\n"})
    shop.commit({"d.txt": "d\n"})
    checked = []
    shop.land(work, check=recording(checked, lambda: len(checked) == 1 and shop.commit({"e.txt": "e\n"})))
    assert ["e.txt" in files for files in checked] == [False, True]
    assert checked[-1] == files_in(shop.top)


def test_a_switch_during_the_check_leaves_the_other_branch_alone(shop):
    work = shop.work({"c.txt": "c\n"})
    tip = shop.commit({"d.txt": "d\n"})
    landed = shop.land(work, check=recording([], lambda: shop.git("switch", "-qc", "other")))
    assert landed.work_tree is None
    assert shop.git("rev-parse", "other", "main").split() == [tip, landed.commit]
    assert shop.git("status", "--porcelain") == ""
    shop.sh(landed.undo)
    assert shop.git("rev-parse", "main") == tip


def test_a_failed_check_changes_nothing(shop):
    work = shop.work({"c.txt": "c\n"})
    shop.commit({"d.txt": "d\n"})

    async def check(workspace):
        raise SidecarError("LAND_CHECK_FAILED", "1 failed")

    assert shop.refused("LAND_CHECK_FAILED", work, check=check) == "1 failed"


def test_a_conflict_names_the_files(shop):
    work = shop.work({"a.txt": edited(l0="run"), "b.txt": None, "c.txt": "c\n"})
    shop.commit({"a.txt": edited(l0="user"), "b.txt": "kept\n"})
    assert "in a.txt, b.txt. " in shop.refused("LAND_CONFLICT", work)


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
def test_nothing_of_the_users_is_overwritten_or_stashed(shop, command, path):
    files = {"a.txt": "run\n", "b.txt": None, "new.txt": "", ".env": "", "build": "", "deep/er/file": ""}
    work = shop.work(files | {".gitignore": ""})
    shop.sh(f"git config merge.autoStash true && echo old > b.txt && git stash -q && {command}")
    assert path in shop.refused("LAND_BLOCKED", work)


def test_files_and_folders_may_change_places(shop):
    shop.commit({"folder/file": "x\n"})
    attempt = shop.start()
    shop.inside(attempt, "rm -r folder a.txt")
    work = shop.finish(attempt, {"folder": "now a file\n", "a.txt/inner": "now a folder\n"})
    shop.land(work)
    assert (shop.read("folder"), shop.git("status", "--porcelain")) == ("now a file\n", "")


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
def test_a_checkout_that_is_not_ready_blocks_with_the_cause(shop, command, words):
    work = shop.work({"c.txt": "c\n"})
    shop.sh("git switch -qc other && echo 1 > a.txt && git commit -qam 1 && git switch -q main")
    shop.commit({"a.txt": "2\n"})
    shop.sh(command, check=False)
    assert words in shop.refused("LAND_BLOCKED", work)


def test_a_run_from_a_detached_head_asks_where_to_land(shop):
    shop.git("switch", "-q", "--detach")
    work = shop.work({"c.txt": "c\n"})
    assert "--into" in shop.refused("LAND_BLOCKED", work)
    for odd in ("nowhere", "ma*", "--all", "main\nx", "HEAD"):
        assert "no branch" in shop.refused("LAND_BLOCKED", work, into=odd)
    assert shop.land(work, into="main").commit == shop.git("rev-parse", "main") == work.commit


def test_a_failure_half_way_through_the_files_puts_them_back(shop):
    work = shop.work({"a.txt": "run\n", "b.txt": None, "new/c.txt": "c\n", "z.dat": "z\n"})
    write(shop.top, {".git/info/attributes": "*.dat filter=full\n"})
    shop.git("config", "filter.full.smudge", "echo No space left on device >&2; false")
    shop.git("config", "filter.full.required", "true")
    assert "Free some space" in shop.refused("LAND_BLOCKED", work)
    assert not (shop.top / "new").exists()
    (shop.top / ".git/info/attributes").unlink()
    assert shop.land(work).how == "fast-forward"


@pytest.mark.parametrize(("log", "lands"), [("HEAD", True), ("refs/heads/main", False)])
def test_the_files_follow_the_branch_when_its_log_cannot_be_written(shop, log, lands):
    work = shop.work({"a.txt": "run\n"})
    shop.sh(f"ln -sf /dev/full .git/logs/{log}")
    if lands:
        shop.land(work)
    else:
        shop.refused("LAND_BLOCKED", work)
    assert (shop.git("rev-parse", "main") == work.commit, shop.git("status", "--porcelain")) == (
        lands,
        "",
    )


def test_a_branch_that_is_checked_out_in_another_work_tree_lands_there(shop):
    work = shop.work({"c.txt": "c\n"})
    shop.sh("git switch -qc other && git worktree add -q '../second tree' main")
    second = shop.folder / "second tree"
    landed = shop.land(work)
    assert landed.work_tree == str(second)
    assert (second / "c.txt").exists()
    assert not (shop.top / "c.txt").exists()
    shop.sh(landed.undo)
    assert not (second / "c.txt").exists()


def test_in_a_sparse_checkout_the_branch_and_the_files_move_together(shop):
    shop.commit({"in/a": "a\n", "out/a": TEN_LINES})
    shop.git("sparse-checkout", "set", "--cone", "--sparse-index", "in")
    attempt = shop.start()
    assert not (attempt.path / "out").exists()
    shop.inside(attempt, "git sparse-checkout disable")
    work = shop.finish(attempt, {"in/a": "run\n", "out/a": edited(l0="run")})
    shop.commit({"in/b": "b\n"})
    shop.land(work)
    assert (shop.read("in/a"), shop.git("status", "--porcelain")) == ("run\n", "")
    assert not (shop.top / "out").exists()
    write(shop.top, {"in/a": "edit\n"})
    shop.land(shop.work({"in/c": "c\n"}, "working"))
    assert shop.git("status", "--porcelain") == " M in/a\n?? in/c"


def test_a_squash_takes_only_the_runs_own_changes_through_the_users_hooks(shop):
    shop.git("switch", "-qc", "feature")
    shop.commit({"feature.txt": "not the run's\n"})
    work = shop.work({"c.txt": "c\n"})
    shop.git("switch", "-q", "main")
    tip = shop.git("rev-parse", "main")
    script(shop.top / ".git/hooks/commit-msg", "echo 'subject may not be empty' >&2; exit 1")
    assert "subject may not be empty" in shop.refused("LAND_BLOCKED", work, into="main", squash=True)
    script(shop.top / ".git/hooks/commit-msg", 'printf "\\nChange-Id: 1\\n" >> "$1"')
    script(shop.top / ".git/hooks/pre-commit", "echo formatted >> c.txt && git add c.txt")

    assert shop.land(work, into="main", squash=True).how == "squash"

    assert shop.git("log", "-1", "--format=%P %B") == f"{tip} Add it\n\nChange-Id: 1"
    assert shop.git("diff", "--name-only", tip) == "c.txt"
    assert shop.read("c.txt") == "c\nformatted\n"


def test_a_commit_that_the_user_dropped_does_not_come_back(shop):
    shop.commit({"secret.txt": "oops\n"})
    work = shop.work({"c.txt": "c\n"})
    shop.git("reset", "-q", "--hard", "HEAD^")
    assert shop.land(work).how == "squash"
    assert shop.git("log", "--format=", "--name-only", "--", "c.txt", "secret.txt") == "c.txt"


@pytest.mark.parametrize("command", ["git merge -q {}", "git merge -q --squash {} && git commit -qm Mine"])
def test_work_that_was_merged_by_hand_is_not_landed_again(shop, command):
    work = shop.work({"a.txt": edited(l0="run")})
    shop.sh(command.format(work.commit))
    shop.commit({"a.txt": edited(l0="changed since")})
    before = shop.seen()
    assert shop.land(work).how == "already"
    assert shop.seen() == before


def test_work_on_a_snapshot_lands_as_files_merged_three_ways(shop):
    write(shop.top, {"a.txt": edited(l3="before"), "notes.txt": "untracked\n"})
    work = shop.work(
        {"a.txt": edited(l3="before", l0="run"), "notes.txt": None, "c.bin": b"\0\xff"}, "working"
    )
    shop.commit({"b.txt": "committed\n"})
    write(shop.top, {"a.txt": edited(l3="before", l9="after"), "staged.txt": "staged\n"})
    shop.git("add", "staged.txt")
    before, checked = shop.seen(), []

    landed = shop.land(work, check=recording(checked))

    assert shop.read("a.txt") == edited(l0="run", l3="before", l9="after")
    assert checked == [files_in(shop.top)]
    assert shop.seen() | {"files": None} == before | {"files": None}
    assert shop.land(work) == landed
    shop.sh(landed.undo, cwd="/")
    assert shop.seen() == before
    assert shop.land(work).how == "files"
    assert (shop.top / "c.bin").read_bytes() == b"\0\xff"


def test_an_edit_during_the_check_of_a_snapshot_is_merged_too(shop):
    write(shop.top, {"notes.txt": "1\n"})
    work = shop.work({"a.txt": edited(l0="run")}, "working")
    write(shop.top, {"notes.txt": "2\n"})
    shop.land(work, check=recording([], lambda: write(shop.top, {"a.txt": edited(l9="late")})))
    assert shop.read("a.txt") == edited(l0="run", l9="late")


def test_work_on_a_snapshot_respects_conflicts_ignored_files_and_other_branches(shop):
    write(shop.top, {"notes.txt": "1\n"})
    work = shop.work({"a.txt": edited(l0="run"), ".gitignore": "", ".env": "run\n"}, "working")
    write(shop.top, {"a.txt": edited(l0="user")})
    assert "a.txt" in shop.refused("LAND_CONFLICT", work)
    write(shop.top, {"a.txt": TEN_LINES, ".env": "mine\n"})
    assert ".env" in shop.refused("LAND_BLOCKED", work)
    shop.sh("rm .env && git switch -qc other")
    assert "--into" in shop.refused("LAND_BLOCKED", work)
    assert shop.land(work, into="other").how == "files"


@pytest.mark.parametrize("first_lands", [None, {}, {"squash": True}])
@pytest.mark.parametrize("wanted", ["head", "working"])
def test_a_run_after_another_lands_whatever_became_of_the_first(shop, wanted, first_lands):
    write(shop.top, {"notes.txt": "uncommitted\n"})
    first = shop.work({"a.txt": edited(l0="first"), "first.txt": "1\n"}, wanted)
    second = shop.work({"a.txt": edited(l0="second")}, first, fix=bases.base_after)
    assert [file.path for file in shop.call(changes.changed_files, second)] == ["a.txt"]
    if first_lands is not None:
        shop.land(first, **first_lands)
    shop.land(second)
    assert (shop.read("a.txt"), shop.read("first.txt")) == (edited(l0="second"), "1\n")
    assert "notes.txt" not in shop.git("log", "--name-only")


def test_a_run_that_joins_several_sees_and_lands_them_all(shop):
    works = [shop.work({"a.txt": edited(l0="left")}), shop.work({"a.txt": edited(l9="right")})]

    async def joining(repository, run_id, works, env):
        return await bases.base_joining(repository, run_id, works[0].base, works, env)

    attempt = shop.start(works, fix=joining)
    assert (attempt.path / "a.txt").read_text() == edited(l0="left", l9="right")
    shop.land(shop.finish(attempt, {"c.txt": "c\n"}))
    assert shop.read("a.txt") == edited(l0="left", l9="right")
    refusal(
        "LAND_CONFLICT",
        shop.start,
        [works[0], shop.work({"a.txt": "other\n"}, works[0].base.commit)],
        fix=joining,
    )


def test_a_revision_shows_and_lands_the_old_work_too(shop):
    revised = shop.work({"d.txt": "d\n"}, shop.work({"c.txt": "c\n"}), fix=bases.base_for_revision)
    assert [file.path for file in shop.call(changes.changed_files, revised)] == ["c.txt", "d.txt"]
    assert shop.land(revised).how == "fast-forward"


@pytest.mark.parametrize("wanted", ["head", "working"])
@pytest.mark.parametrize("line", ["l0", "l9"])
def test_a_revision_after_a_refusal_starts_from_the_tip(shop, wanted, line):
    write(shop.top, {"notes.txt": "uncommitted\n"})
    old = shop.work({"a.txt": edited(l0="run")}, wanted)
    write(shop.top, {"a.txt": edited(**{line: "user"})})
    if wanted == "head":
        shop.git("commit", "-qam", "Mine")

    attempt = shop.start(old, fix=bases.base_on_tip)

    if line == "l0":
        assert (attempt.path / "a.txt").read_text() == edited(l0="user")
        assert shop.git("rev-parse", REFERENCE_BRANCH, cwd=attempt.path) == old.commit
    else:
        assert (attempt.path / "a.txt").read_text() == edited(l0="run", l9="user")
    work = shop.finish(attempt, {"a.txt": "resolved\n"})
    assert [file.path for file in shop.call(changes.changed_files, work)] == ["a.txt"]
    assert shop.land(work).how == ("fast-forward" if wanted == "head" else "files")
    assert shop.read("a.txt") == "resolved\n"


def test_a_repository_that_is_away_blocks_until_it_is_back(shop):
    work = shop.work({"c.txt": "c\n"})
    shutil.move(shop.top, shop.folder / "away")
    assert "Put it back" in refusal("LAND_BLOCKED", shop.land, work).message
    shutil.move(shop.folder / "away", shop.top)
    assert shop.land(work).how == "fast-forward"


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
    shop = Project(tmp_path, dict.fromkeys(ODD_NAMES, TEN_LINES), [f"--object-format={object_format}"])
    with open(shop.home / ".gitconfig", "a") as file:
        file.write(ODD_CONFIG)
    shop.env |= {"GIT_GLOB_PATHSPECS": "1"}
    write(shop.top, {"notes.txt": "uncommitted\n"})
    work = shop.work(dict.fromkeys(ODD_NAMES, edited(l0="run")), wanted)
    shop.commit(dict.fromkeys(ODD_NAMES, edited(l9="user")))

    assert shop.call(changes.diff, work).patch.count("\n+run\n") == len(ODD_NAMES)
    assert len(shop.call(changes.diff, work, path=":(top)x").files) == 1
    shop.land(work)

    assert {Path(shop.top, name).read_text() for name in ODD_NAMES} == {edited(l0="run", l9="user")}
