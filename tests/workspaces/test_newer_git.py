"""What only a recent git has: refs kept in a reftable, and hooks that are declared in its settings."""

import pytest

from tests.workspaces.project import Project, needs_git, write


def declare_hook(shop, name, command, *events, scope="--local"):
    shop.git("config", scope, f"hook.{name}.command", command)
    for event in events:
        shop.git("config", scope, "--add", f"hook.{name}.event", event)


@needs_git(2, 46)
@pytest.mark.parametrize("command", ["cherry-pick other", "revert HEAD~", "merge other", "rebase other"])
def test_with_a_reftable_work_lands_but_not_in_the_middle_of_a_command(tmp_path, command):
    shop = Project(tmp_path, init=["--ref-format=reftable"])
    work = shop.work({"c.txt": "c\n"})
    shop.sh("git switch -qc other && echo 1 > a.txt && git commit -qam 1 && git switch -q main")
    shop.commit({"a.txt": "2\n"})
    shop.commit({"a.txt": "3\n"})
    shop.sh(f"! git {command}")
    verb = command.split()[0]

    assert f"middle of a `git {verb}`" in shop.refused("LAND_BLOCKED", work)
    shop.git(verb, "--abort")
    assert shop.land(work).how == "merge"
    assert (shop.read("c.txt"), shop.git("status", "--porcelain")) == ("c\n", "")


@needs_git(2, 54)
@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_of_declared_hooks_only_the_guards_run_in_a_workspace(shop, scope):
    declare_hook(shop, "guard", "! test -e forbidden", "pre-commit", scope=scope)
    declare_hook(shop, "message", "false", "commit-msg", scope=scope)
    declare_hook(shop, "my.deploy", f"touch {shop.top}/deployed; :", "post-commit", "post-merge", scope=scope)
    declare_hook(shop, "dropped", "false", "pre-commit", "", scope=scope)
    attempt = shop.start()

    shop.inside(attempt, "git worktree add -q ../story")
    story = attempt.path.parent / "story"
    shop.commit({"c.txt": ""}, story)
    shop.inside(attempt, "git merge --no-ff -m 'baro: merge story S1' story")

    assert shop.sh("touch forbidden && git add . && git commit -m 1", story, check=False).returncode
    assert not (shop.top / "deployed").exists()


@needs_git(2, 54)
def test_a_squash_goes_through_declared_hooks(shop):
    work = shop.work({"c.txt": "c\n"})
    declare_hook(shop, "deploy", f"touch {shop.top}/deployed", "post-commit")
    declare_hook(shop, "message", "echo 'subject may not be empty' >&2; false", "commit-msg")
    assert "subject may not be empty" in shop.refused("LAND_BLOCKED", work, squash=True)
    declare_hook(shop, "message", "git interpret-trailers --in-place --trailer Change-Id:1")

    shop.land(work, squash=True)

    assert shop.git("log", "-1", "--format=%B") == "Add it\n\nChange-Id: 1"
    assert not (shop.top / "deployed").exists()


@needs_git(2, 55)
def test_our_own_commands_set_off_no_declared_hook(shop):
    write(shop.top, {"notes.txt": "uncommitted\n"})
    heard = shop.folder / "heard"
    events = ("reference-transaction", "post-index-change", "post-checkout", "pre-commit", "post-commit")
    for event in events:
        declare_hook(shop, f"on-{event}", f"echo {event} >> {heard}; :", event, scope="--global")
    attempt = shop.start("working")
    write(attempt.path, {"c.txt": "c\n"})
    shop.collect(attempt)
    (empty := shop.folder / "empty").mkdir()
    shop.move_to(empty)

    assert shop.repository.is_present
    assert not heard.exists(), heard.read_text()
