"""What happens at submit: finding the repository and fixing the base."""

import os
import shutil

import pytest

from dsh_sidecar.git.command import Git
from dsh_sidecar.git.repository import find_repository, open_repository
from dsh_sidecar.workspaces import bases
from tests.workspaces.project import files_in, refusal, wait, write


def test_a_subdirectory_a_link_and_another_work_tree_lead_to_one_repository(shop):
    shop.commit({"web/app/page": ""})
    shop.sh("git worktree add -q ../second && ln -s shop ../link")
    linked = wait(find_repository, f"{shop.folder}/link/web/app", shop.env)
    second = wait(find_repository, f"{shop.folder}/second", shop.env | {"GIT_DIR": "/nowhere"})
    assert (linked.top, linked.subdirectory, linked.spelling) == (
        str(shop.top),
        "web/app",
        f"{shop.folder}/link",
    )
    assert (second.top, second.main, second.common_dir) == (
        f"{shop.folder}/second",
        linked.top,
        linked.common_dir,
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("touch file", "git init"),
        ("git init -q", "no commit"),
        ("git init -q --bare", "work trees"),
        ("echo 'gitdir: /nowhere' > .git", "git reports: fatal: "),
        ("cd .. && git init -q && echo other > .gitignore && git commit -q --allow-empty -m 1", "is ignored"),
    ],
)
def test_a_directory_that_cannot_hold_a_run_is_refused_with_what_to_do(shop, command, words):
    (folder := shop.folder / "other").mkdir()
    shop.sh(command, folder)
    assert words in refusal("CWD_INVALID", wait, open_repository, str(folder), shop.env).message


def test_an_empty_directory_becomes_a_repository_but_not_when_only_checked(shop):
    (folder := shop.folder / "new").mkdir()
    (shop.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    shop.move_to(folder)
    foreseen = wait(find_repository, str(folder), shop.env)
    wait(bases.check_base, foreseen, "working", shop.env)
    assert not os.listdir(folder)
    assert shop.repository == foreseen
    shop.land(shop.work({"first.txt": "1\n"}))
    assert shop.read("first.txt") == "1\n"


@pytest.mark.parametrize(("rule", "tool"), [("lfs", "git-lfs"), ("crypt", "git-crypt")])
def test_a_tool_that_the_machine_lacks_is_named(shop, rule, tool):
    write(shop.top, {".gitattributes": f"*.bin filter={rule} -text\n"})
    shop.sh("git config filter.crypt.required true && git config filter.crypt.smudge '\"git-crypt\" smudge'")
    (shop.folder / "bin").mkdir()
    env = shop.env | {"PATH": f"{shop.folder}/bin"}
    assert "Install git " in refusal("COMMAND_NOT_FOUND", wait, open_repository, str(shop.top), env).message
    (shop.folder / "bin/git").symlink_to(shutil.which("git"))
    assert f"Install {tool}" in refusal("CWD_INVALID", wait, open_repository, str(shop.top), env).message


def test_a_failure_of_git_is_an_error_in_its_own_words(shop):
    error = refusal("GIT_FAILED", wait, Git(str(shop.top), shop.env).text, "rev-list", "nothing", "--")
    assert "bad revision 'nothing'" in error.message


def test_the_submitters_own_git_settings_are_read(shop):
    write(shop.folder, {"xdg/git/config": "[shop]\nname = mine\n"})
    git = Git(str(shop.top), shop.env | {"XDG_CONFIG_HOME": f"{shop.folder}/xdg"})
    assert wait(git.text, "config", "shop.name") == "mine"


def test_a_revision_lands_in_its_branch_or_in_the_one_that_holds_it(shop):
    first = shop.git("rev-parse", "HEAD")
    shop.sh("git tag -a v1 -m v1 && git switch -qc side")
    side = shop.commit({"side.txt": ""}, message="On the side")
    shop.git("switch", "-q", "main")
    tip = shop.commit({"c.txt": ""})
    expected = {
        "head": (tip, "main"),
        "working": (tip, "main"),
        "HEAD": (tip, "main"),
        "side": (side, "side"),
    }
    expected |= {
        "v1": (first, "main"),
        "HEAD~1": (first, "main"),
        side[:10]: (side, None),
        ":/the side": (side, None),
    }
    for wanted, (commit, branch) in expected.items():
        base = shop.call(bases.fix_base, "abc", wanted)
        assert (base.commit, base.branch, base.is_snapshot) == (commit, branch, False), wanted


def test_a_base_that_is_no_commit_is_refused(shop):
    for wanted in ("nothing", "--all", "HEAD:a.txt", "HEAD..main", "^main", "@{upstream}", "a\0b", "f" * 40):
        refusal("BASE_INVALID", shop.call, bases.check_base, wanted)
        refusal("BASE_INVALID", shop.call, bases.fix_base, "abc", wanted)


def test_a_snapshot_holds_the_uncommitted_changes_and_disturbs_nothing(shop):
    write(shop.top, {"a.txt": "staged\n", "b.txt": None, "new/file": "untracked\n", ".env": "KEY=1\n"})
    shop.sh("git add a.txt && echo edited >> a.txt && git init -q nested && touch .git/index.lock")
    before, index = shop.seen(), (shop.top / ".git/index").read_bytes()

    attempt = shop.start("working")

    assert attempt.base.is_snapshot
    assert files_in(attempt.path) == files_in(shop.top)
    assert shop.git("ls-tree", "-r", "--name-only", attempt.base.commit).split() == [
        ".gitignore",
        "a.txt",
        "new/file",
    ]
    assert shop.call(bases.count_uncommitted) == 4
    assert (shop.seen(), (shop.top / ".git/index").read_bytes()) == (before, index)
    assert not os.listdir(shop.env["TMPDIR"])


def test_the_base_and_the_work_outlast_the_users_clean_up_until_forgotten(shop):
    shop.git("branch", "doomed", shop.commit({"doomed.txt": ""}))
    shop.git("reset", "-q", "--hard", "HEAD^")
    shop.commit({"c.txt": "c\n"})
    attempt = shop.start()
    prune = "git reflog expire --expire=now --all && git gc -q --prune=now"
    shop.sh(f"git branch -D doomed && git reset -q --hard HEAD^ && {prune}")
    work = shop.finish(attempt, {"d.txt": "d\n"})
    shop.sh(f"{prune} && git fsck")
    assert shop.git("show", f"{work.commit}:c.txt") == "c"
    shop.call(bases.forget, work.run_id)
    assert shop.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
