"""`diff`, `land`, `discard` and `revise`, and the landing that `run` makes by itself."""

import json
import re
import subprocess

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.repository import git
from tests.support.terminal import Terminal


def writing(files=None, **story):
    return Scenario(stories=[Story("S1", "Write it", files=files or {}, **story)])


def pending(runs, *args, **story):
    runs.baro.script(writing(*args, **story))
    return runs.wait(runs.queue())["runId"]


def undo(said):
    subprocess.run(re.search("To undo it: (.*)", said)[1], shell=True, check=True, capture_output=True)


def test_watched_work_lands_and_detached_work_waits(runs, cli):
    runs.baro.script([writing({"watched": "1"}), writing({"detached": "2"})])
    (runs.repo / "draft").write_text("Not committed")
    start = git(runs.repo, "rev-parse", "--short=8", "HEAD")

    assert f"starts from main at {start}" in cli("run", "One").stdout
    detached = cli("run", "Two", "--detach")

    assert "leaves out your 1 uncommitted change" in detached.stderr
    assert cli.json("wait", detached.stdout.strip())["review"] == "pending"
    assert [(runs.repo / name).exists() for name in ("watched", "detached")] == [True, False]


def test_work_that_should_have_landed_and_could_not_exits_4_until_it_has(runs, cli):
    runs.baro.script(writing({"README.md": "Theirs\n"}))
    (runs.repo / "README.md").write_text("Mine\n")

    said = cli("run", "Go", code=4).stdout

    run_id = re.match(r"Run (\w+)", said)[1]
    assert cli("wait", run_id, code=4).stdout.startswith("The work is NOT in the checkout")
    git(runs.repo, "checkout", "README.md")
    cli("land", run_id)
    cli("wait", run_id)


def test_land_goes_in_order_and_on_past_a_refusal(runs, cli):
    first, clashing, last = (pending(runs, files) for files in ({"a": "1"}, {"a": "2"}, {"b": "3"}))

    landing = cli("land", first, clashing, "nonsense", last[:6], code=1)

    assert re.findall(r"^\w{12}", landing.stdout, re.M) == [first, last]
    assert f"{clashing}: The work conflicts with main in a" in landing.stderr
    assert "no run 'nonsense'" in landing.stderr
    assert [(runs.repo / name).read_text() for name in "ab"] == ["1", "3"]
    undo(landing.stdout.partition(last)[2])
    assert [(runs.repo / name).exists() for name in "ab"] == [True, False]
    error = cli.json("land", clashing, code=1)["error"]
    assert (error["code"], error["runId"], error["files"]) == ("LAND_CONFLICT", clashing, ["a"])
    # It was never meant to land by itself.
    cli("wait", clashing)


def test_land_takes_a_branch_a_squash_and_force(runs, cli):
    git(runs.repo, "config", "user.name", "Test")
    git(runs.repo, "config", "user.email", "test@example.invalid")
    git(runs.repo, "branch", "next")
    runs.baro.script(Scenario(ending="goal_rejected"))
    run_id = runs.wait(runs.queue())["runId"]

    assert "--force" in cli("land", run_id, code=1).stderr
    cli("land", run_id, "--into", "next", "--squash", "--force")

    assert git(runs.repo, "rev-list", "--count", "main..next") == "1"


def test_a_discard_can_be_undone_and_a_wrong_one_counts_against_the_lane(runs, cli):
    run_id = pending(runs)
    assert cli.json("lanes")["lanes"][0]["passRate"] == 1

    said = cli("discard", run_id, "--wrong").stdout

    assert git(runs.repo, "branch", "--list", "baro/*") == ""
    assert cli.json("lanes")["lanes"][0]["passRate"] == 0
    undo(said)
    assert git(runs.repo, "branch", "--list", "baro/*")


def test_a_watched_revision_takes_the_old_runs_place_in_review(runs, cli):
    old = pending(runs, {"a": "1"})
    runs.baro.script(writing({"b": "2"}))

    assert "Invalid value for `text`" in cli("revise", old, "", code=2).stderr
    new = cli.json("revise", old, "Quote the commas too")

    assert "Quote the commas too" in runs.baro.runs()[-1].goal
    assert (runs.get(old)["review"], new["review"]) == ("revised", "pending")
    assert re.findall(r"-0  (\w)$", cli("diff", new["runId"], "--stat").stdout, re.M) == ["a", "b"]


@pytest.mark.parametrize(
    "shell",
    [
        r"printf 'dos\r\nno end' > odd; printf '\0\1\2' > binary",
        r"printf 'caf\351\n' > odd",
        "head -c 3500000 /dev/urandom > odd",
    ],
    ids=["binary", "latin-1", "too large to send"],
)
def test_in_a_pipe_the_diff_is_a_patch_that_git_applies(runs, cli, shell):
    run_id = pending(runs, {"src/a": "é\n", "README.md": None}, shell=shell)
    git(runs.repo, "config", "diff.noprefix", "true")
    git(runs.repo, "config", "color.ui", "always")

    patch = cli("diff", run_id, text=False, env={"LC_ALL": "C"}).stdout

    subprocess.run(["git", "apply", "--index"], input=patch, cwd=runs.repo, check=True, capture_output=True)
    assert (runs.repo / "odd").exists()
    assert git(runs.repo, "write-tree") == git(
        runs.repo, "rev-parse", runs.outcome(run_id)["branch"] + "^{tree}"
    )
    assert cli("diff", run_id, "odd", text=False).stdout.count(b"diff --git") == 1


def test_in_a_terminal_the_diff_is_coloured_and_paged_and_its_controls_are_spelt_out(runs, cli):
    run_id = pending(runs, {"a\x1b[2J": "x\x1b]0;title\x07\u202e\r\n"})

    for args in ([], ["--stat"], ["--json"]):
        with Terminal(["diff", run_id, *args], runs.sidecar.env | {"PAGER": "sed s/^/paged:/"}) as terminal:
            assert terminal.exit_code() == 0
            assert not re.search("\x1b]|\x1b\\[2J|[\x07\u202e]", terminal.output)
            assert args or "paged:\x1b[32m+x\\x1b]0;title\\x07\\u202e\\r\x1b[0m" in terminal.output
    assert json.loads(terminal.output)["files"][0]["added"] == 1
    assert "changed nothing at docs" in cli("diff", run_id, "docs").stderr
