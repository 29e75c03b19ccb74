"""After baro: bringing the work home, and reviewing it."""

import os
import shutil

import pytest

from dsh_sidecar.workspaces import branches, changes, creation, merged
from dsh_sidecar.workspaces.records import Work
from tests.workspaces.project import edited, files_in, refusal, wait, write


def story_tree(shop, attempt, name, branch):
    path = shop.folder / "tmp/baro-worktrees.noindex/run-1" / name
    shop.git("worktree", "add", "-q", "-b", branch, str(path), cwd=attempt.path)
    return path


def test_every_commit_and_leftover_comes_home_outside_git_branch(shop):
    attempt = shop.start()
    shop.inside(attempt, "git switch -qc baro/goal-1")
    stories = {name: story_tree(shop, attempt, name, f"baro-wt/run-1/{name}") for name in ("S1", "S2", "S3")}
    for name, path in stories.items():
        shop.commit({f"{name}.txt": name}, path)
    shop.inside(attempt, "git merge -q --no-ff -m merge baro-wt/run-1/S1")
    shop.inside(attempt, "git branch -m baro-wt/run-1/S2 baro-recovery/run-1/S2/1")
    shop.inside(
        attempt, "echo stashed > a.txt && git stash -q && echo 1 > baro.lock && touch .git/index.lock"
    )
    write(stories["S3"], {"half.txt": "half done"})

    collected = shop.collect(attempt)

    assert collected.commit == shop.git("rev-parse", "HEAD", cwd=attempt.path)
    wait(creation.check_out, attempt.workspace, attempt.base.commit, shop.env)
    assert shop.collect(attempt) == collected
    wait(creation.remove, attempt.workspace.path)
    kept = {ref.split("/", 4)[4]: ref for ref in collected.extras}
    assert kept.keys() == {
        "branch/baro-recovery/run-1/S2/1",
        "branch/baro-wt/run-1/S3",
        "stash/0",
        "uncommitted/S3",
    }
    shop.sh("git gc -q --prune=now && git fsck")
    assert shop.git("show", f"{kept['uncommitted/S3']}:half.txt") == "half done"
    assert shop.git("branch", "--all") == "* main"
    assert not os.listdir(shop.folder / "tmp/baro-worktrees.noindex")
    assert not os.listdir(shop.folder / "workspaces")


def test_the_goal_branch_of_a_newer_baro_is_found_though_never_checked_out(shop):
    shop.git("branch", "baro/another-run")
    attempt = shop.start()
    integration = story_tree(shop, attempt, "__run", "baro/goal")
    final = shop.commit({"c.txt": "c\n"}, integration)
    shop.git("worktree", "remove", str(integration), cwd=attempt.path)
    assert (shop.collect(attempt).commit, shop.collect(attempt).extras) == (final, [])


def test_an_attempt_that_made_nothing_ends_where_it_began(shop):
    attempt = shop.start()
    assert shop.collect(attempt).commit == attempt.base.commit


def test_a_later_attempt_is_still_measured_from_the_base(shop):
    first = shop.work({"c.txt": "c\n"})
    shop.commit({"users.txt": ""})
    attempt = shop.start(commit=first.commit)
    work = shop.finish(attempt._replace(base=first.base), {"d.txt": "d\n"})
    assert [file.path for file in shop.call(changes.changed_files, work)] == ["c.txt", "d.txt"]
    assert shop.call(changes.count_commits, work) == 2


def test_the_work_waits_in_its_workspace_while_the_repository_is_away(shop):
    attempt = shop.start()
    final = shop.commit({"c.txt": "c\n"}, attempt.path)
    shutil.move(shop.top, shop.folder / "away")
    assert attempt.workspace.path in refusal("REPOSITORY_MISSING", shop.collect, attempt).message
    shutil.move(shop.folder / "away", shop.top)
    assert shop.collect(attempt).commit == final


def test_checking_out_gives_the_commits_files_and_keeps_the_ignored(shop):
    write(shop.top, {".env": "KEY=1\n"})
    attempt = shop.start()
    shop.commit({"c.txt": "c\n"}, attempt.path)
    write(attempt.path, {"a.txt": "edited", "new/file": ""})
    wait(creation.check_out, attempt.workspace, attempt.base.commit, shop.env)
    assert files_in(attempt.path) == files_in(shop.top)


def test_a_run_has_one_branch_named_for_it_and_never_takes_anothers(shop):
    work = shop.work({"c.txt": "c\n"})
    for label, slug in {
        "Add CSV export!": "add-csv-export",
        "--Café..lock/@{": "cafe-lock",
        "🎉": "run",
    }.items():
        assert shop.publish(work, label) == shop.publish(work, label) == f"baro/{slug}-000001"
    shop.git("branch", "baro/add-it-000001")
    assert shop.publish(work) == "baro/add-it-000001abcdef"
    assert shop.git("rev-parse", "baro/add-it-000001") == work.base.commit
    assert shop.publish(work, pushed="baro/goal-7") == "baro/goal-7"
    shop.sh("git branch -D $(git branch --list 'baro/*') && git branch baro")
    assert shop.publish(work) == "baro-add-it-000001abcdef"


def test_a_discard_takes_only_the_runs_own_branch_and_can_be_undone(shop):
    work = shop.work({"c.txt": "c\n"})
    branch = shop.publish(work)
    before = shop.seen()
    note = shop.call(branches.discard, work, branch)
    assert shop.git("branch") == "* main"
    assert shop.call(branches.discard, work, branch) == note
    shop.sh(f"git reflog expire --expire=now --all && git gc -q --prune=now && {note.undo}")
    assert shop.seen() == before
    shop.git("switch", "-q", branch)
    assert "checked out" in shop.call(branches.discard, work, branch).text
    shop.sh("git commit -q --allow-empty -m Mine && git switch -q main")
    assert "changed" in shop.call(branches.discard, work, branch).text
    assert branch in shop.git("branch")


def test_the_patch_applies_and_gives_the_runs_tree(shop):
    attempt = shop.start()
    shop.inside(attempt, "git mv b.txt moved.txt && chmod +x a.txt && ln -s a.txt link")
    work = shop.finish(attempt, {"a.txt": edited(l0="run\r"), "art/p.png": bytes(range(256))})
    diff = shop.call(changes.diff, work)
    assert [(file.path, file.added, file.removed) for file in diff.files[:2]] == [
        ("a.txt", 1, 1),
        ("art/p.png", 0, 0),
    ]
    write(shop.folder, {"patch": diff.patch})
    shop.git("apply", "--index", "../patch")
    assert shop.git("write-tree") == shop.git("rev-parse", f"{work.commit}^{{tree}}")
    for path in ("art", "./art/", f"{shop.top}/art/p.png"):
        only = shop.call(changes.diff, work, path=path, stat=True)
        assert ([file.path for file in only.files], only.patch, only.is_cut) == (["art/p.png"], "", False)
    refusal("INVALID_PARAMS", shop.call, changes.diff, work, path="../elsewhere")


@pytest.mark.parametrize(
    "content", [b"caf\xe9\n", b"line\n" * changes.MAX_PATCH_BYTES], ids=["latin-1", "large"]
)
def test_a_patch_that_cannot_be_sent_whole_is_cut_and_not_damaged(shop, content):
    diff = shop.call(changes.diff, shop.work({"c.txt": content[: changes.MAX_PATCH_BYTES]}))
    assert (diff.patch, diff.is_cut, len(diff.files)) == ("", True, 1)


def test_work_that_the_user_took_by_hand_counts_as_merged(shop):
    names = ["merged", "squashed", "picked", "half", "waiting"]
    works = {name: shop.work({f"{name}/1": name, f"{name}/2": name}) for name in names}
    works["blended"] = shop.work({"a.txt": edited(l0="run")})
    works["rival"] = shop.work({"a.txt": edited(l0="rival")})
    write(shop.top, {"notes.txt": ""})
    works["applied"] = shop.work({"applied.txt": "1\n"}, "working")
    works["unapplied"] = shop.work({"notes.txt": "1\n"}, "working")
    works["empty"] = Work("empty", works["half"].base, works["half"].base.commit)
    assert shop.call(merged.merged_runs, list(works.values())) == set()

    shop.commit({"a.txt": edited(l9="user"), "half/1": "half"})
    shop.git("merge", "-q", works["merged"].commit)
    shop.git("cherry-pick", works["picked"].commit)
    for name in ("squashed", "blended"):
        shop.sh(f"git merge -q --squash {works[name].commit} && git commit -qm Squashed")
    shop.commit({"squashed/1": "edited since"})
    write(shop.top, {"applied.txt": "1\n"})

    found = shop.call(merged.merged_runs, list(works.values()))
    assert {name for name, work in works.items() if work.run_id in found} == {
        *("merged", "squashed", "picked", "blended", "applied")
    }
