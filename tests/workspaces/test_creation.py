"""A workspace is private, and behaves as the user's repository does."""

import os
import shutil
import threading
from pathlib import Path

import pytest

from dsh_sidecar.git.command import together
from dsh_sidecar.workspaces import bases, creation
from dsh_sidecar.workspaces.environment import environment_in
from tests.workspaces.project import Project, files_in, refusal, script, wait, write


def test_nothing_done_in_a_workspace_shows_in_the_users_repository(project):
    project.sh("git config core.hooksPath .githooks && git tag v1 && echo x > prd.json && git add prd.json")
    before = project.seen()
    attempt = project.start()
    project.inside(
        attempt, "git describe --tags && git config a.b c && echo x >> .git/info/exclude && git tag v2"
    )
    project.inside(attempt, "echo 1 > a.txt && git stash -q && git branch side && echo 1 > prd.json")
    project.finish(attempt, {"c.txt": "c\n"})
    assert project.seen() == before


def test_many_are_made_at_once_with_no_lock_of_the_users(project):
    base = project.call(bases.fix_base, "abc", "head")
    project.sh("touch .git/config.lock .git/index.lock .git/HEAD.lock")
    paths = [f"{project.folder}/workspaces/{number}" for number in range(6)]
    write(paths[0], {".git/config.lock": "", "left by a crash": ""})

    def making(path):
        return lambda: creation.create(project.repository, path, base, project.env, copy_ignored_mb=1)

    wait(together, *map(making, paths))
    assert all(files_in(path) == files_in(project.top) for path in paths)


def test_one_that_cannot_be_made_fails_and_leaves_nothing(project):
    write(project.top, {".git/info/attributes": "b.txt filter=broken\n"})
    project.sh("git config filter.broken.required true && git config filter.broken.smudge false")
    assert "b.txt" in refusal("GIT_FAILED", project.start).message
    assert not os.listdir(project.folder / "workspaces")
    project.sh("rmdir ../workspaces && touch ../workspaces")
    refusal("WORKSPACE_FAILED", project.start)


def test_identity_signing_filters_and_rules_are_carried_over(project):
    project.sh("ssh-keygen -q -t ed25519 -N '' -f key", project.home)
    work_config = (
        f'[user]\nemail = "work@example.invalid"\nsigningKey = {project.home}/key\n[gpg]\nformat = ssh\n'
    )
    write(project.home, {"work": work_config + "[credential]\nhelper = second\n"})
    with open(project.home / ".gitconfig", "a") as file:
        file.write(f'[credential]\nhelper = first\n[includeIf "gitdir:{project.top}/"]\npath = work\n')
    write(project.top, {".git/info/attributes": "*.up filter=case\n", ".git/info/exclude": "*.tmp"})
    project.git("config", "filter.case.smudge", 'tr "a-z" "A-Z" # a \\ comment')
    project.git("config", "filter.case.clean", "tr A-Z a-z")
    project.commit({"word.up": "WORD\n"})
    project.git("config", "commit.gpgSign", "true")

    attempt = project.start()

    assert (attempt.path / "word.up").read_text() == "WORD\n"
    assert project.git("config", "--get-all", "credential.helper", cwd=attempt.path).endswith("first\nsecond")
    work = project.finish(attempt, {"c.txt": "c\n", "junk.tmp": ""})
    project.commit({"d.txt": ""})
    for commit in (work.commit, project.land(work).commit):
        assert "work@example.invalid" in (raw := project.git("cat-file", "commit", commit))
        assert "BEGIN SSH SIGNATURE" in raw
    assert not (project.top / "junk.tmp").exists()


@pytest.mark.parametrize("folder", [".git/hooks", ".githooks", "build/hooks", "../home/hooks"])
def test_hooks_that_guard_commits_run_and_the_others_do_not(project, folder):
    project.git("config", "core.hooksPath", folder)
    script(project.top / folder / "pre-commit", 'exec "$(dirname "$0")/guard"')
    script(project.top / folder / "guard", "! test -e forbidden")
    project.commit({})
    script(project.top / folder / "commit-msg", "exit 1")
    script(project.top / folder / "post-commit", f"touch {project.top}/deployed")
    attempt = project.start("working", copy_ignored_mb=0)
    # As husky does when dependencies are installed.
    project.inside(
        attempt, f"git config core.hooksPath {project.top / folder} && git worktree add -q ../story"
    )
    story = attempt.path.parent / "story"
    project.commit({"c.txt": ""}, story)
    project.inside(attempt, "git merge --no-ff -m 'baro: merge story S1' story")
    assert project.sh("touch forbidden && git add . && git commit -m 1", story, check=False).returncode
    assert not (project.top / "deployed").exists()


def test_only_a_run_that_pushes_can_push_and_it_reaches_the_real_remote(project):
    project.sh("git clone -q --bare . ../remote.git && git remote add -t main origin ../remote.git")
    project.git("remote", "add", "mine", str(project.top))
    local, pushing = project.start(), project.start(pushes=True)
    before = project.seen()
    for remote in ("origin", "mine", project.top):
        assert project.inside(local, f"git push {remote} HEAD:refs/heads/leak", check=False).returncode
    project.inside(pushing, "git switch -qc baro/goal-7 && git push -qu origin baro/goal-7")
    assert (
        project.git("branch", "--format=%(refname:short)", cwd=project.folder / "remote.git")
        == "baro/goal-7\nmain"
    )
    assert (project.collect(pushing).pushed_branch, project.collect(local).pushed_branch) == (
        "baro/goal-7",
        None,
    )
    assert project.seen() == before


@pytest.mark.parametrize(
    "command",
    [
        "git clone -q --depth 1 file://$PWD/shop copy",
        "git clone -q --filter=blob:none file://$PWD/shop copy",
        "git clone -q --shared shop copy",
        "git clone -q --separate-git-dir apart.git shop copy",
        "git clone -q --bare shop bare.git && git -C bare.git worktree add -q ../copy main",
    ],
)
def test_every_kind_of_clone_can_be_worked_on_and_landed_in(project, command):
    project.commit({"a.txt": "second\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.sh(command, project.folder)
    project.move_to(project.folder / "copy")
    attempt = project.start()
    project.inside(attempt, "git log -p")
    work = project.finish(attempt, {"c.txt": "c\n"})
    project.commit({"d.txt": "d\n"})
    assert project.land(work).work_tree == str(project.top)
    assert (project.read("c.txt"), project.git("status", "--porcelain")) == ("c\n", "")
    project.git("fsck")


def test_a_bare_layout_lands_after_the_runs_work_tree_is_gone(project):
    project.sh(
        "git clone -q --bare shop bare.git && git -C bare.git worktree add -q ../topic", project.folder
    )
    project.move_to(project.folder / "topic")
    attempt = project.start("main")
    project.git("worktree", "remove", str(project.top), cwd=project.folder / "bare.git")
    work = project.finish(attempt, {"c.txt": "c\n"})
    assert project.land(work).work_tree is None
    assert project.git("rev-parse", "main", cwd=project.folder / "bare.git") == work.commit


def test_submodules_are_filled_privately_and_do_not_stop_removal(project):
    (project.folder / "library").mkdir()
    library = Project(project.folder / "library", {"lib.txt": "1\n"})
    for name in ("used", "unused"):
        project.git(
            "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.top), f"vendor/{name}"
        )
    project.commit({"lib.txt": "not pushed\n"}, project.top / "vendor/used")
    project.commit({})
    project.git("submodule", "-q", "deinit", "-f", "vendor/unused")
    attempt = project.start()
    assert (attempt.path / "vendor/used/lib.txt").read_text() == "not pushed\n"
    assert attempt.workspace.left_out == ["vendor/unused"]
    assert project.git("status", "--porcelain", cwd=attempt.path) == ""

    made = project.commit({"lib.txt": "by an agent\n"}, attempt.path / "vendor/used")
    work = project.finish(attempt, {"c.txt": "c\n"})

    assert not attempt.path.exists()
    assert project.read("vendor/used/lib.txt") == "not pushed\n"
    assert project.git("show", f"{made}:lib.txt", cwd=project.top / "vendor/used") == "by an agent"
    project.commit({"d.txt": ""})
    project.land(work)
    assert project.git("rev-parse", "HEAD:vendor/used") == made


def test_large_files_are_real_files_and_new_ones_come_home(project, need):
    need("git-lfs")
    project.sh("git lfs install --local && mkdir art && cd art && git lfs track '*.png'")
    project.commit({"art/old.png": "old picture"})
    attempt = project.start()
    assert (attempt.path / "art/old.png").read_text() == "old picture"
    work = project.finish(attempt, {"art/new.png": "new picture"})
    project.commit({"d.txt": ""})
    project.land(work)
    assert (project.read("art/new.png"), project.git("status", "--porcelain", "--ignored")) == (
        "new picture",
        "",
    )
    assert project.git("show", "HEAD:art/new.png").startswith("version ")

    (project.folder / "bin").mkdir()
    (project.folder / "bin/git").symlink_to(shutil.which("git"))
    project.env |= {"PATH": f"{project.folder}/bin", "GIT_CONFIG_NOSYSTEM": "1"}
    assert "Install git-lfs" in refusal("CWD_INVALID", project.start).message
    project.git("config", "--remove-section", "filter.lfs")
    assert "Install git-lfs" in refusal("CWD_INVALID", project.start).message


def test_ignored_files_are_copied_up_to_the_limit_with_dependencies_first(project):
    project.commit({".gitignore": ".env\nbuild/\nnode_modules/\nbaro.lock\n"})
    large = {"build/out": "x" * 600_000, "web/node_modules/left-pad/index.js": "x" * 700_000}
    write(project.top, large | {".env": "KEY=1\n", "baro.lock": "1", "untracked.txt": ""})
    attempt = project.start(copy_ignored_mb=1)
    assert attempt.workspace.left_out == ["build"]
    assert files_in(project.top).keys() - files_in(attempt.path).keys() == {
        "build/out",
        "baro.lock",
        "untracked.txt",
    }
    write(attempt.path, {".env": "changed"})
    assert project.read(".env") == "KEY=1\n"


def test_worktreeinclude_names_what_is_copied_at_any_size(project):
    names = "\ufeff.env\r\nbuild/keep/\r\nnotes/\r\n"
    project.commit({".gitignore": ".env\nbuild/\n*.log\n", ".worktreeinclude": names})
    wanted = {".env": "1", "api/.env": "2", "build/keep/a": "3", "notes/a.log": "4"}
    write(project.top, wanted | {"build/other": "", "b.log": "", "notes/not-ignored": ""})
    attempt = project.start(copy_ignored_mb=0)
    assert set(project.git("ls-files", "-o", cwd=attempt.path).split()) == wanted.keys()


def test_a_copied_file_stays_ignored_and_never_replaces_the_bases_own(project):
    project.commit({"settings.json": "tracked\n"})
    project.sh("git rm -q settings.json && echo 'settings.json\n*secret*' >> .gitignore")
    write(project.top, {"settings.json": "mine\n", "my [secret]": "KEY\n"})
    attempt = project.start()
    assert (attempt.path / "settings.json").read_text() == "tracked\n"
    assert (attempt.path / "my [secret]").exists()
    assert project.git("status", "--porcelain", cwd=attempt.path) == ""


def test_no_copied_link_leads_to_the_users_files(project):
    project.commit({".gitignore": ".env\nbuild/\nnode_modules\n"})
    write(project.folder, {"shared/env": "KEY=1\n", "shared/modules/index.js": "", "shop/build/real": ""})
    project.sh("ln -s ../shared/env .env && ln -s $PWD/../shared/modules node_modules")
    project.sh(
        "ln -s $PWD/a.txt build/full && ln -s ../../shop/b.txt build/round && ln -s ../../shared build/out"
    )
    project.sh("ln -s real build/near && git worktree add -q build/tree")
    attempt = project.start()
    for name in (".env", "node_modules/index.js", "build/full", "build/round", "build/near"):
        assert (attempt.path / name).resolve(strict=True).is_relative_to(attempt.path), name
    assert attempt.workspace.left_out == ["build/out"]
    assert project.git("rev-parse", "--show-toplevel", cwd=attempt.path / "build/tree") == str(attempt.path)


def test_ignored_files_that_vanish_meanwhile_do_not_stop_it(project):
    done = threading.Event()

    def build():
        while not done.is_set():
            write(project.top, {f"build/{number}/file": "" for number in range(30)})
            shutil.rmtree(project.top / "build")

    (builder := threading.Thread(target=build)).start()
    try:
        assert all((project.start().path / "a.txt").exists() for _ in range(5))
    finally:
        done.set()
        builder.join()


def test_the_environment_leads_to_the_workspace(project):
    project.move_to(project.top / "web")
    project.top.mkdir()
    workspace, top = project.start().workspace, project.top.parent
    same = {"NEIGHBOUR": f"{top}-old/bin:{top}2", "LONGER": f"/mnt{top}", "URL": f"https:/{top}"}
    env = {"PATH": f"{top}/.venv/bin:/usr/bin", "DB": f"sqlite:///{top}/db", "CFLAGS": f"-I{top}/include"}
    inside = environment_in(workspace, env | same | {"GIT_INDEX_FILE": "index", "PWD": "/"})
    moved = {name: value.replace(str(top), workspace.path) for name, value in env.items()}
    assert inside == moved | same | {"PWD": f"{workspace.path}/web"}
    assert Path(workspace.cwd).is_dir()
    assert environment_in(workspace, {"HOME": str(top)})["HOME"] == str(top)
