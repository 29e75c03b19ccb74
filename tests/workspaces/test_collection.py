"""After baro: bringing the work home, and reviewing it."""

import os
import shutil

import pytest

from dsh_sidecar.workspaces import branches, changes, creation, merged
from dsh_sidecar.workspaces.records import Work
from tests.workspaces.project import edited, files_in, refusal, wait, write


def story_tree(project, attempt, name, branch):
    path = project.folder / "tmp/baro-worktrees.noindex/run-1" / name
    project.git("worktree", "add", "-q", "-b", branch, str(path), cwd=attempt.path)
    return path


def test_every_commit_and_leftover_comes_home_outside_git_branch(project):
    attempt = project.start()
    project.inside(attempt, "git switch -qc baro/goal-1")
    stories = {
        name: story_tree(project, attempt, name, f"baro-wt/run-1/{name}") for name in ("S1", "S2", "S3")
    }
    for name, path in stories.items():
        project.commit({f"{name}.txt": name}, path)
    project.inside(attempt, "git merge -q --no-ff -m merge baro-wt/run-1/S1")
    project.inside(attempt, "git branch -m baro-wt/run-1/S2 baro-recovery/run-1/S2/1")
    project.inside(
        attempt, "echo stashed > a.txt && git stash -q && echo 1 > baro.lock && touch .git/index.lock"
    )
    write(stories["S3"], {"half.txt": "half done"})

    collected = project.collect(attempt)

    assert collected.commit == project.git("rev-parse", "HEAD", cwd=attempt.path)
    wait(creation.check_out, attempt.workspace, attempt.base.commit, project.env)
    assert project.collect(attempt) == collected
    wait(creation.remove, attempt.workspace.path)
    kept = {ref.split("/", 4)[4]: ref for ref in collected.extras}
    assert kept.keys() == {
        "branch/baro-recovery/run-1/S2/1",
        "branch/baro-wt/run-1/S3",
        "stash/0",
        "uncommitted/S3",
    }
    project.sh("git gc -q --prune=now && git fsck")
    assert project.git("show", f"{kept['uncommitted/S3']}:half.txt") == "half done"
    assert project.git("branch", "--all") == "* main"
    assert not os.listdir(project.folder / "tmp/baro-worktrees.noindex")
    assert not os.listdir(project.folder / "workspaces")


def test_the_goal_branch_of_a_newer_baro_is_found_though_never_checked_out(project):
    project.git("branch", "baro/another-run")
    attempt = project.start()
    integration = story_tree(project, attempt, "__run", "baro/goal")
    final = project.commit({"c.txt": "c\n"}, integration)
    project.git("worktree", "remove", str(integration), cwd=attempt.path)
    assert (project.collect(attempt).commit, project.collect(attempt).extras) == (final, [])


def test_an_attempt_that_made_nothing_ends_where_it_began(project):
    attempt = project.start()
    assert project.collect(attempt).commit == attempt.base.commit


def test_a_later_attempt_is_still_measured_from_the_base(project):
    first = project.work({"c.txt": "c\n"})
    project.commit({"users.txt": ""})
    attempt = project.start(commit=first.commit)
    work = project.finish(attempt._replace(base=first.base), {"d.txt": "d\n"})
    assert [file.path for file in project.call(changes.changed_files, work)] == ["c.txt", "d.txt"]
    assert project.call(changes.count_commits, work) == 2


def test_the_work_waits_in_its_workspace_while_the_repository_is_away(project):
    attempt = project.start()
    final = project.commit({"c.txt": "c\n"}, attempt.path)
    shutil.move(project.top, project.folder / "away")
    assert attempt.workspace.path in refusal("REPOSITORY_MISSING", project.collect, attempt).message
    shutil.move(project.folder / "away", project.top)
    assert project.collect(attempt).commit == final


def test_checking_out_gives_the_commits_files_and_keeps_the_ignored(project):
    write(project.top, {".env": "KEY=1\n"})
    attempt = project.start()
    project.commit({"c.txt": "c\n"}, attempt.path)
    write(attempt.path, {"a.txt": "edited", "new/file": ""})
    wait(creation.check_out, attempt.workspace, attempt.base.commit, project.env)
    assert files_in(attempt.path) == files_in(project.top)


def test_a_run_has_one_branch_named_for_it_and_never_takes_anothers(project):
    work = project.work({"c.txt": "c\n"})
    for label, slug in {
        "Add CSV export!": "add-csv-export",
        "--Café..lock/@{": "cafe-lock",
        "🎉": "run",
    }.items():
        assert project.publish(work, label) == project.publish(work, label) == f"baro/{slug}-000001"
    project.git("branch", "baro/add-it-000001")
    assert project.publish(work) == "baro/add-it-000001abcdef"
    assert project.git("rev-parse", "baro/add-it-000001") == work.base.commit
    assert project.publish(work, pushed="baro/goal-7") == "baro/goal-7"
    project.sh("git branch -D $(git branch --list 'baro/*') && git branch baro")
    assert project.publish(work) == "baro-add-it-000001abcdef"


def test_a_discard_takes_only_the_runs_own_branch_and_can_be_undone(project):
    work = project.work({"c.txt": "c\n"})
    branch = project.publish(work)
    before = project.seen()
    note = project.call(branches.discard, work, branch)
    assert project.git("branch") == "* main"
    assert project.call(branches.discard, work, branch) == note
    project.sh(f"git reflog expire --expire=now --all && git gc -q --prune=now && {note.undo}")
    assert project.seen() == before
    project.git("switch", "-q", branch)
    assert "checked out" in project.call(branches.discard, work, branch).text
    project.sh("git commit -q --allow-empty -m Mine && git switch -q main")
    assert "changed" in project.call(branches.discard, work, branch).text
    assert branch in project.git("branch")


def test_the_patch_applies_and_gives_the_runs_tree(project):
    attempt = project.start()
    project.inside(attempt, "git mv b.txt moved.txt && chmod +x a.txt && ln -s a.txt link")
    work = project.finish(attempt, {"a.txt": edited(l0="run\r"), "art/p.png": bytes(range(256))})
    diff = project.call(changes.diff, work)
    assert [(file.path, file.added, file.removed) for file in diff.files[:2]] == [
        ("a.txt", 1, 1),
        ("art/p.png", 0, 0),
    ]
    write(project.folder, {"patch": diff.patch})
    project.git("apply", "--index", "../patch")
    assert project.git("write-tree") == project.git("rev-parse", f"{work.commit}^{{tree}}")
    for path in ("art", "./art/", f"{project.top}/art/p.png"):
        only = project.call(changes.diff, work, path=path, stat=True)
        assert ([file.path for file in only.files], only.patch, only.is_cut) == (["art/p.png"], "", False)
    refusal("INVALID_PARAMS", project.call, changes.diff, work, path="../elsewhere")


@pytest.mark.parametrize(
    "content", [b"caf\xe9\n", b"line\n" * changes.MAX_PATCH_BYTES], ids=["latin-1", "large"]
)
def test_a_patch_that_cannot_be_sent_whole_is_cut_and_not_damaged(project, content):
    diff = project.call(changes.diff, project.work({"c.txt": content[: changes.MAX_PATCH_BYTES]}))
    assert (diff.patch, diff.is_cut, len(diff.files)) == ("", True, 1)


def test_work_that_the_user_took_by_hand_counts_as_merged(project):
    names = ["merged", "squashed", "picked", "half", "waiting"]
    works = {name: project.work({f"{name}/1": name, f"{name}/2": name}) for name in names}
    works["blended"] = project.work({"a.txt": edited(l0="run")})
    works["rival"] = project.work({"a.txt": edited(l0="rival")})
    write(project.top, {"notes.txt": ""})
    works["applied"] = project.work({"applied.txt": "1\n"}, "working")
    works["unapplied"] = project.work({"notes.txt": "1\n"}, "working")
    works["empty"] = Work("empty", works["half"].base, works["half"].base.commit)
    assert project.call(merged.merged_runs, list(works.values())) == set()

    project.commit({"a.txt": edited(l9="user"), "half/1": "half"})
    project.git("merge", "-q", works["merged"].commit)
    project.git("cherry-pick", works["picked"].commit)
    for name in ("squashed", "blended"):
        project.sh(f"git merge -q --squash {works[name].commit} && git commit -qm Squashed")
    project.commit({"squashed/1": "edited since"})
    write(project.top, {"applied.txt": "1\n"})

    found = project.call(merged.merged_runs, list(works.values()))
    assert {name for name, work in works.items() if work.run_id in found} == {
        *("merged", "squashed", "picked", "blended", "applied")
    }
