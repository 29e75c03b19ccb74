"""What happens at submit: finding the repository and fixing the base."""

import os
import shutil

import pytest

from dsh_sidecar.git.command import Git
from dsh_sidecar.git.repository import find_repository, open_repository
from dsh_sidecar.workspaces import bases
from tests.workspaces.project import files_in, refusal, wait, write


def test_a_subdirectory_a_link_and_another_work_tree_lead_to_one_repository(project):
    project.commit({"web/app/page": ""})
    project.sh("git worktree add -q ../second && ln -s shop ../link")
    linked = wait(find_repository, f"{project.folder}/link/web/app", project.env)
    second = wait(find_repository, f"{project.folder}/second", project.env | {"GIT_DIR": "/nowhere"})
    assert (linked.top, linked.subdirectory, linked.spelling) == (
        str(project.top),
        "web/app",
        f"{project.folder}/link",
    )
    assert (second.top, second.main, second.common_dir) == (
        f"{project.folder}/second",
        linked.top,
        linked.common_dir,
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("touch file", "git init"),
        ("git init -q", "no commit"),
        ("git init -q --bare", "work trees"),
        ("echo 'gitdir: /nowhere' > .git", "/nowhere"),
        ("cd .. && git init -q && echo other > .gitignore && git commit -q --allow-empty -m 1", "is ignored"),
    ],
)
def test_a_directory_that_cannot_hold_a_run_is_refused_with_what_to_do(project, command, words):
    (folder := project.folder / "other").mkdir()
    project.sh(command, folder)
    assert words in refusal("CWD_INVALID", wait, open_repository, str(folder), project.env).message


def test_an_empty_directory_becomes_a_repository_but_not_when_only_checked(project):
    (folder := project.folder / "new").mkdir()
    (project.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    project.move_to(folder)
    foreseen = wait(find_repository, str(folder), project.env)
    wait(bases.check_base, foreseen, "working", project.env)
    assert not os.listdir(folder)
    assert project.repository == foreseen
    project.land(project.work({"first.txt": "1\n"}))
    assert project.read("first.txt") == "1\n"


@pytest.mark.parametrize(("rule", "tool"), [("lfs", "git-lfs"), ("crypt", "git-crypt")])
def test_a_tool_that_the_machine_lacks_is_named(project, rule, tool):
    write(project.top, {".gitattributes": f"*.bin filter={rule} -text\n"})
    project.sh(
        "git config filter.crypt.required true && git config filter.crypt.smudge '\"git-crypt\" smudge'"
    )
    (project.folder / "bin").mkdir()
    env = project.env | {"PATH": f"{project.folder}/bin"}
    assert (
        "Install git " in refusal("COMMAND_NOT_FOUND", wait, open_repository, str(project.top), env).message
    )
    (project.folder / "bin/git").symlink_to(shutil.which("git"))
    assert f"Install {tool}" in refusal("CWD_INVALID", wait, open_repository, str(project.top), env).message


def test_a_failure_of_git_is_an_error_in_its_own_words(project):
    error = refusal("GIT_FAILED", wait, Git(str(project.top), project.env).text, "rev-list", "nothing", "--")
    assert "bad revision 'nothing'" in error.message


def test_the_submitters_own_git_settings_are_read(project):
    write(project.folder, {"xdg/git/config": "[shop]\nname = mine\n"})
    git = Git(str(project.top), project.env | {"XDG_CONFIG_HOME": f"{project.folder}/xdg"})
    assert wait(git.text, "config", "shop.name") == "mine"


def test_a_revision_lands_in_its_branch_or_in_the_one_that_holds_it(project):
    first = project.git("rev-parse", "HEAD")
    project.sh("git tag -a v1 -m v1 && git switch -qc side")
    side = project.commit({"side.txt": ""}, message="On the side")
    project.git("switch", "-q", "main")
    tip = project.commit({"c.txt": ""})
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
        base = project.call(bases.fix_base, "abc", wanted)
        assert (base.commit, base.branch, base.is_snapshot) == (commit, branch, False), wanted


def test_a_base_that_is_no_commit_is_refused(project):
    for wanted in ("nothing", "--all", "HEAD:a.txt", "HEAD..main", "^main", "@{upstream}", "a\0b", "f" * 40):
        refusal("BASE_INVALID", project.call, bases.check_base, wanted)
        refusal("BASE_INVALID", project.call, bases.fix_base, "abc", wanted)


def test_a_snapshot_holds_the_uncommitted_changes_and_disturbs_nothing(project):
    write(project.top, {"a.txt": "staged\n", "b.txt": None, "new/file": "untracked\n", ".env": "KEY=1\n"})
    project.sh("git add a.txt && echo edited >> a.txt && git init -q nested && touch .git/index.lock")
    before, index = project.seen(), (project.top / ".git/index").read_bytes()

    attempt = project.start("working")

    assert attempt.base.is_snapshot
    assert files_in(attempt.path) == files_in(project.top)
    assert project.git("ls-tree", "-r", "--name-only", attempt.base.commit).split() == [
        ".gitignore",
        "a.txt",
        "new/file",
    ]
    assert project.call(bases.count_uncommitted) == 4
    assert (project.seen(), (project.top / ".git/index").read_bytes()) == (before, index)
    assert not os.listdir(project.env["TMPDIR"])


def test_the_base_and_the_work_outlast_the_users_clean_up_until_forgotten(project):
    project.git("branch", "doomed", project.commit({"doomed.txt": ""}))
    project.git("reset", "-q", "--hard", "HEAD^")
    project.commit({"c.txt": "c\n"})
    attempt = project.start()
    prune = "git reflog expire --expire=now --all && git gc -q --prune=now"
    project.sh(f"git branch -D doomed && git reset -q --hard HEAD^ && {prune}")
    work = project.finish(attempt, {"d.txt": "d\n"})
    project.sh(f"{prune} && git fsck")
    assert project.git("show", f"{work.commit}:c.txt") == "c"
    project.call(bases.forget, work.run_id)
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
