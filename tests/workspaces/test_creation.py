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


def test_nothing_done_in_a_workspace_shows_in_the_users_repository(shop):
    shop.sh("git config core.hooksPath .githooks && git tag v1 && echo x > prd.json && git add prd.json")
    before = shop.seen()
    attempt = shop.start()
    shop.inside(
        attempt, "git describe --tags && git config a.b c && echo x >> .git/info/exclude && git tag v2"
    )
    shop.inside(attempt, "echo 1 > a.txt && git stash -q && git branch side && echo 1 > prd.json")
    shop.finish(attempt, {"c.txt": "c\n"})
    assert shop.seen() == before


def test_many_are_made_at_once_with_no_lock_of_the_users(shop):
    base = shop.call(bases.fix_base, "abc", "head")
    shop.sh("touch .git/config.lock .git/index.lock .git/HEAD.lock")
    paths = [f"{shop.folder}/workspaces/{number}" for number in range(6)]
    write(paths[0], {".git/config.lock": "", "left by a crash": ""})

    def making(path):
        return lambda: creation.create(shop.repository, path, base, shop.env, copy_ignored_mb=1)

    wait(together, *map(making, paths))
    assert all(files_in(path) == files_in(shop.top) for path in paths)


def test_one_that_cannot_be_made_fails_and_leaves_nothing(shop):
    write(shop.top, {".git/info/attributes": "b.txt filter=broken\n"})
    shop.sh("git config filter.broken.required true && git config filter.broken.smudge false")
    assert "b.txt" in refusal("GIT_FAILED", shop.start).message
    assert not os.listdir(shop.folder / "workspaces")
    shop.sh("rmdir ../workspaces && touch ../workspaces")
    refusal("WORKSPACE_FAILED", shop.start)


def test_identity_signing_filters_and_rules_are_carried_over(shop):
    shop.sh("ssh-keygen -q -t ed25519 -N '' -f key", shop.home)
    work_config = (
        f'[user]\nemail = "work@example.invalid"\nsigningKey = {shop.home}/key\n[gpg]\nformat = ssh\n'
    )
    write(shop.home, {"work": work_config + "[credential]\nhelper = second\n"})
    with open(shop.home / ".gitconfig", "a") as file:
        file.write(f'[credential]\nhelper = first\n[includeIf "gitdir:{shop.top}/"]\npath = work\n')
    write(shop.top, {".git/info/attributes": "*.up filter=case\n", ".git/info/exclude": "*.tmp"})
    shop.git("config", "filter.case.smudge", 'tr "a-z" "A-Z" # a \\ comment')
    shop.git("config", "filter.case.clean", "tr A-Z a-z")
    shop.commit({"word.up": "WORD\n"})
    shop.git("config", "commit.gpgSign", "true")

    attempt = shop.start()

    assert (attempt.path / "word.up").read_text() == "WORD\n"
    assert shop.git("config", "--get-all", "credential.helper", cwd=attempt.path).endswith("first\nsecond")
    work = shop.finish(attempt, {"c.txt": "c\n", "junk.tmp": ""})
    shop.commit({"d.txt": ""})
    for commit in (work.commit, shop.land(work).commit):
        assert "work@example.invalid" in (raw := shop.git("cat-file", "commit", commit))
        assert "BEGIN SSH SIGNATURE" in raw
    assert not (shop.top / "junk.tmp").exists()


@pytest.mark.parametrize("folder", [".git/hooks", ".githooks", "build/hooks", "../home/hooks"])
def test_hooks_that_guard_commits_run_and_the_others_do_not(shop, folder):
    shop.git("config", "core.hooksPath", folder)
    script(shop.top / folder / "pre-commit", 'exec "$(dirname "$0")/guard"')
    script(shop.top / folder / "guard", "! test -e forbidden")
    shop.commit({})
    script(shop.top / folder / "commit-msg", "exit 1")
    script(shop.top / folder / "post-commit", f"touch {shop.top}/deployed")
    attempt = shop.start("working", copy_ignored_mb=0)
    # As husky does when dependencies are installed.
    shop.inside(attempt, f"git config core.hooksPath {shop.top / folder} && git worktree add -q ../story")
    story = attempt.path.parent / "story"
    shop.commit({"c.txt": ""}, story)
    shop.inside(attempt, "git merge --no-ff -m 'baro: merge story S1' story")
    assert shop.sh("touch forbidden && git add . && git commit -m 1", story, check=False).returncode
    assert not (shop.top / "deployed").exists()


def test_only_a_run_that_pushes_can_push_and_it_reaches_the_real_remote(shop):
    shop.sh("git clone -q --bare . ../remote.git && git remote add -t main origin ../remote.git")
    shop.git("remote", "add", "mine", str(shop.top))
    local, pushing = shop.start(), shop.start(pushes=True)
    before = shop.seen()
    for remote in ("origin", "mine", shop.top):
        assert shop.inside(local, f"git push {remote} HEAD:refs/heads/leak", check=False).returncode
    shop.inside(pushing, "git switch -qc baro/goal-7 && git push -qu origin baro/goal-7")
    assert (
        shop.git("branch", "--format=%(refname:short)", cwd=shop.folder / "remote.git") == "baro/goal-7\nmain"
    )
    assert (shop.collect(pushing).pushed_branch, shop.collect(local).pushed_branch) == (
        "baro/goal-7",
        None,
    )
    assert shop.seen() == before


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
def test_every_kind_of_clone_can_be_worked_on_and_landed_in(shop, command):
    shop.commit({"a.txt": "second\n"})
    shop.git("config", "uploadpack.allowFilter", "true")
    shop.sh(command, shop.folder)
    shop.move_to(shop.folder / "copy")
    attempt = shop.start()
    shop.inside(attempt, "git log -p")
    work = shop.finish(attempt, {"c.txt": "c\n"})
    shop.commit({"d.txt": "d\n"})
    assert shop.land(work).work_tree == str(shop.top)
    assert (shop.read("c.txt"), shop.git("status", "--porcelain")) == ("c\n", "")
    shop.git("fsck")


def test_a_bare_layout_lands_after_the_runs_work_tree_is_gone(shop):
    shop.sh("git clone -q --bare shop bare.git && git -C bare.git worktree add -q ../topic", shop.folder)
    shop.move_to(shop.folder / "topic")
    attempt = shop.start("main")
    shop.git("worktree", "remove", str(shop.top), cwd=shop.folder / "bare.git")
    work = shop.finish(attempt, {"c.txt": "c\n"})
    assert shop.land(work).work_tree is None
    assert shop.git("rev-parse", "main", cwd=shop.folder / "bare.git") == work.commit


def test_submodules_are_filled_privately_and_do_not_stop_removal(shop):
    (shop.folder / "library").mkdir()
    library = Project(shop.folder / "library", {"lib.txt": "1\n"})
    for name in ("used", "unused"):
        shop.git(
            "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.top), f"vendor/{name}"
        )
    shop.commit({"lib.txt": "not pushed\n"}, shop.top / "vendor/used")
    shop.commit({})
    shop.git("submodule", "-q", "deinit", "-f", "vendor/unused")
    attempt = shop.start()
    assert (attempt.path / "vendor/used/lib.txt").read_text() == "not pushed\n"
    assert attempt.workspace.left_out == ["vendor/unused"]
    assert shop.git("status", "--porcelain", cwd=attempt.path) == ""

    made = shop.commit({"lib.txt": "by an agent\n"}, attempt.path / "vendor/used")
    work = shop.finish(attempt, {"c.txt": "c\n"})

    assert not attempt.path.exists()
    assert shop.read("vendor/used/lib.txt") == "not pushed\n"
    assert shop.git("show", f"{made}:lib.txt", cwd=shop.top / "vendor/used") == "by an agent"
    shop.commit({"d.txt": ""})
    shop.land(work)
    assert shop.git("rev-parse", "HEAD:vendor/used") == made


def test_large_files_are_real_files_and_new_ones_come_home(shop, need):
    need("git-lfs")
    shop.sh("git lfs install --local && mkdir art && cd art && git lfs track '*.png'")
    shop.commit({"art/old.png": "old picture"})
    attempt = shop.start()
    assert (attempt.path / "art/old.png").read_text() == "old picture"
    work = shop.finish(attempt, {"art/new.png": "new picture"})
    shop.commit({"d.txt": ""})
    shop.land(work)
    assert (shop.read("art/new.png"), shop.git("status", "--porcelain", "--ignored")) == (
        "new picture",
        "",
    )
    assert shop.git("show", "HEAD:art/new.png").startswith("version ")

    (shop.folder / "bin").mkdir()
    (shop.folder / "bin/git").symlink_to(shutil.which("git"))
    shop.env |= {"PATH": f"{shop.folder}/bin", "GIT_CONFIG_NOSYSTEM": "1"}
    assert "Install git-lfs" in refusal("CWD_INVALID", shop.start).message
    shop.git("config", "--remove-section", "filter.lfs")
    assert "Install git-lfs" in refusal("CWD_INVALID", shop.start).message


def test_ignored_files_are_copied_up_to_the_limit_with_dependencies_first(shop):
    shop.commit({".gitignore": ".env\nbuild/\nnode_modules/\nbaro.lock\n"})
    large = {"build/out": "x" * 600_000, "web/node_modules/left-pad/index.js": "x" * 700_000}
    write(shop.top, large | {".env": "KEY=1\n", "baro.lock": "1", "untracked.txt": ""})
    attempt = shop.start(copy_ignored_mb=1)
    assert attempt.workspace.left_out == ["build"]
    assert files_in(shop.top).keys() - files_in(attempt.path).keys() == {
        "build/out",
        "baro.lock",
        "untracked.txt",
    }
    write(attempt.path, {".env": "changed"})
    assert shop.read(".env") == "KEY=1\n"


def test_worktreeinclude_names_what_is_copied_at_any_size(shop):
    names = "\ufeff.env\r\nbuild/keep/\r\nnotes/\r\n"
    shop.commit({".gitignore": ".env\nbuild/\n*.log\n", ".worktreeinclude": names})
    wanted = {".env": "1", "api/.env": "2", "build/keep/a": "3", "notes/a.log": "4"}
    write(shop.top, wanted | {"build/other": "", "b.log": "", "notes/not-ignored": ""})
    attempt = shop.start(copy_ignored_mb=0)
    assert set(shop.git("ls-files", "-o", cwd=attempt.path).split()) == wanted.keys()


def test_a_copied_file_stays_ignored_and_never_replaces_the_bases_own(shop):
    shop.commit({"settings.json": "tracked\n"})
    shop.sh("git rm -q settings.json && echo 'settings.json\n*secret*' >> .gitignore")
    write(shop.top, {"settings.json": "mine\n", "my [secret]": "KEY\n"})
    attempt = shop.start()
    assert (attempt.path / "settings.json").read_text() == "tracked\n"
    assert (attempt.path / "my [secret]").exists()
    assert shop.git("status", "--porcelain", cwd=attempt.path) == ""


def test_no_copied_link_leads_to_the_users_files(shop):
    shop.commit({".gitignore": ".env\nbuild/\nnode_modules\n"})
    write(shop.folder, {"shared/env": "KEY=1\n", "shared/modules/index.js": "", "shop/build/real": ""})
    shop.sh("ln -s ../shared/env .env && ln -s $PWD/../shared/modules node_modules")
    shop.sh(
        "ln -s $PWD/a.txt build/full && ln -s ../../shop/b.txt build/round && ln -s ../../shared build/out"
    )
    shop.sh("ln -s real build/near && git worktree add -q build/tree")
    attempt = shop.start()
    for name in (".env", "node_modules/index.js", "build/full", "build/round", "build/near"):
        assert (attempt.path / name).resolve(strict=True).is_relative_to(attempt.path), name
    assert attempt.workspace.left_out == ["build/out"]
    assert shop.git("rev-parse", "--show-toplevel", cwd=attempt.path / "build/tree") == str(attempt.path)


def test_ignored_files_that_vanish_meanwhile_do_not_stop_it(shop):
    done = threading.Event()

    def build():
        while not done.is_set():
            write(shop.top, {f"build/{number}/file": "" for number in range(30)})
            shutil.rmtree(shop.top / "build")

    (builder := threading.Thread(target=build)).start()
    try:
        assert all((shop.start().path / "a.txt").exists() for _ in range(5))
    finally:
        done.set()
        builder.join()


def test_the_environment_leads_to_the_workspace(shop):
    shop.move_to(shop.top / "web")
    shop.top.mkdir()
    workspace, top = shop.start().workspace, shop.top.parent
    same = {"NEIGHBOUR": f"{top}-old/bin:{top}2", "LONGER": f"/mnt{top}", "URL": f"https:/{top}"}
    env = {"PATH": f"{top}/.venv/bin:/usr/bin", "DB": f"sqlite:///{top}/db", "CFLAGS": f"-I{top}/include"}
    inside = environment_in(workspace, env | same | {"GIT_INDEX_FILE": "index", "PWD": "/"})
    moved = {name: value.replace(str(top), workspace.path) for name, value in env.items()}
    assert inside == moved | same | {"PWD": f"{workspace.path}/web"}
    assert Path(workspace.cwd).is_dir()
    assert environment_in(workspace, {"HOME": str(top)})["HOME"] == str(top)
