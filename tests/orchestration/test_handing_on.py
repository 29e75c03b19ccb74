"""A step sees the work of all that it depends on, wherever that work is."""

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.baros import add_remote, on_baros
from tests.support.repository import git
from tests.support.sage import agent, catalog, lane, statuses, step, task
from tests.support.waiting import until

TEAM = catalog(lane("one", {"left": 0.9}), lane("two", {"right": 0.9}), agent("writer", {"docs": 0.9}))
SIDES = [step("left", "left", ["top"]), step("right", "right", ["top"])]
DIAMOND = task(step("top", "left"), *SIDES, step("end", "left", ["left", "right"]))
ALL_FILES = {"top.txt", "left.txt", "right.txt", "end.txt"}

pytestmark = on_baros("newer", "real")


def writes(name, file=None, **details):
    """By the words that open that step's goal."""
    story = Story("S1", f"Write the {name}", files={file or f"{name}.txt": f"{name}\n"})
    return {f"Do the {name}.": Scenario(stories=[story], **details)}


@pytest.fixture
def settings(sidecar, project, any_baro):
    any_baro.script(Scenario(), when=writes("top") | writes("left") | writes("right") | writes("end"))
    env = {"HOME": str(sidecar.home)}
    return {"config": TEAM, "cwd": str(project), "command": any_baro.command, "env": env}


def files_at(repo, revision):
    return {name for name in git(repo, "ls-tree", "--name-only", revision).split() if name.endswith(".txt")}


def in_checkout(repo):
    return {path.name for path in repo.glob("*.txt")}


def seen_by(baro, repo):
    """The files that each step's latest run started with."""
    return {each.goal.split(".")[0].split()[-1]: files_at(repo, each.start_commit) for each in baro.runs()}


def by_name(result):
    return {each["requirement"]: each for each in result["requirementResults"]}


@pytest.mark.parametrize("is_dirty", [False, True], ids=["clean", "dirty"])
@pytest.mark.parametrize("land", ["attended", "never"])
def test_a_diamond_of_lanes(sidecar, client, project, any_baro, settings, land, is_dirty):
    sidecar.configure(land=land)
    mine = {"mine.txt"} if is_dirty else set()
    for name in mine:
        (project / name).write_text("not committed\n")
    head = git(project, "rev-parse", "HEAD")
    result = client.call("sage.orchestrate", task=DIAMOND, **settings)
    assert (result["status"], "failedAttempts" in result) == ("completed", False)
    seen = seen_by(any_baro, project)
    assert seen["left"] >= {"top.txt"} | mine <= seen["right"]
    assert seen["end"] == ALL_FILES - {"end.txt"} | mine
    if land == "never":
        end = by_name(result)["end"]
        assert (in_checkout(project), git(project, "rev-parse", "HEAD")) == (mine, head)
        assert f"branch {end['branch']}" in result["diagnostic"]
        client.call("run.land", runId=end["runId"])
    assert in_checkout(project) == ALL_FILES | mine
    assert client.call("run.list", review="pending")["runs"] == []
    assert files_at(project, "HEAD") == (set() if is_dirty else ALL_FILES)


def test_a_diamond_that_pushes_leaves_the_checkout_and_the_remotes_main_alone(client, project, settings):
    remote = add_remote(project)
    (project / "mine.txt").write_text("not for the remote\n")
    result = client.call("sage.orchestrate", task=DIAMOND, localOnly=False, **settings)
    assert result["status"] == "completed"
    assert files_at(remote, by_name(result)["end"]["branch"]) == ALL_FILES
    assert (files_at(remote, "main"), in_checkout(project)) == (set(), {"mine.txt"})


def test_steps_build_on_one_another_from_a_fixed_base(client, project, any_baro, settings):
    chain = task(step("top", "left"), SIDES[0])
    result = client.call("sage.orchestrate", task=chain, base=git(project, "rev-parse", "HEAD"), **settings)
    assert (result["status"], seen_by(any_baro, project)["left"]) == ("completed", {"top.txt"})
    assert in_checkout(project) == {"top.txt", "left.txt"}


@pytest.mark.parametrize("more", [{}, {"land": "never"}, {"base": "head"}, {"localOnly": False}], ids=str)
def test_lanes_and_children_see_each_others_work(orchestrate, project, any_baro, settings, more):
    remote = add_remote(project)
    steps = [step("top", "left"), step("notes", "docs", ["top"]), step("left", "left", ["notes"])]
    shim = orchestrate(task=task(*steps, step("review", "docs", ["left"])), **settings, **more)
    child = shim.child()
    assert in_checkout(project) == {"top.txt"}
    (project / "notes.txt").write_text("a child's edit\n")
    assert shim.call("run.clean", olderThanDays=0)["runsRemoved"] == 1
    shim.complete(child)
    child = shim.child()
    assert in_checkout(project) == {"top.txt", "notes.txt", "left.txt"}
    shim.complete(child)
    result = shim.ended()
    assert (result["status"], seen_by(any_baro, project)["left"]) == ("completed", {"top.txt", "notes.txt"})
    assert ("Not pushed" in result.get("diagnostic", "")) == ("localOnly" in more)
    assert "notes.txt" not in git(remote, "log", "--all", "--name-only")


def test_a_step_that_clashes_with_its_neighbour_is_done_again_on_top_of_it(
    client, project, any_baro, settings
):
    clashing = writes("left", "same.txt", hold=["intake"]) | writes("right", "same.txt", hold=["S1"])
    any_baro.script(Scenario(), when=clashing | writes("top") | writes("end"))
    call = client.send("sage.orchestrate", task=DIAMOND, **settings)
    until(lambda: len(any_baro.runs()) == 3)
    any_baro.release("intake")
    until((project / "same.txt").exists)
    any_baro.release("S1")
    result = client.result(call)
    [clash] = result["failedAttempts"]
    assert (result["status"], clash["requirement"], clash["errorCode"]) == (
        "completed",
        "right",
        "LAND_CONFLICT",
    )
    assert git(project, "show", f"{clash['branch']}:same.txt") == "right"
    assert [each.goal.startswith("Do the end.") for each in any_baro.runs()] == [False] * 4 + [True]


def test_a_run_is_done_again_when_a_child_beside_it_edited_the_same_file(
    orchestrate, project, any_baro, settings
):
    any_baro.script(writes("left", "README.md", hold=["S1"])["Do the left."])
    shim = orchestrate(task=task(step("left", "left"), step("notes", "docs")), **settings)
    until(lambda: any_baro.reached("S1"))
    (project / "README.md").write_text("a child's edit\n")
    shim.complete(shim.child())
    any_baro.release("S1")
    assert shim.ended()["status"] == "completed"
    assert git(project, "show", f"{any_baro.runs()[1].start_commit}:README.md") == "a child's edit"


def test_work_that_cannot_land_blocks_what_depends_on_it_and_is_not_lost(client, project, any_baro, settings):
    any_baro.script(Scenario(), when=writes("top", hold=["S1"]))
    call = client.send("sage.orchestrate", task=DIAMOND, **settings)
    until(lambda: any_baro.reached("S1"))
    (project / ".git" / "index.lock").touch()
    any_baro.release("S1")
    result = client.result(call)
    top = by_name(result)["top"]
    assert (result["status"], result["cause"], top["errorCode"]) == ("failed", "not_landed", "LAND_BLOCKED")
    assert [status for _, status in statuses(result).values()] == ["failed", "blocked", "blocked", "blocked"]
    assert (files_at(project, top["branch"]), len(any_baro.runs())) == ({"top.txt"}, 1)
    assert top["branch"] in top["error"]


@pytest.mark.parametrize("skill", ["left", "docs"], ids=["a lane", "a child"])
def test_unlanded_work_that_clashes_is_not_handed_on(orchestrate, project, any_baro, settings, skill):
    any_baro.script(Scenario(), when=writes("left", "same.txt") | writes("right", "same.txt"))
    steps = [step("left", "left"), step("right", "right"), step("end", skill, ["left", "right"])]
    result = orchestrate(task=task(*steps), land="never", **settings).ended()
    end = by_name(result)["end"]
    assert (result["cause"], end["status"], end["errorCode"]) == ("not_landed", "blocked", "LAND_CONFLICT")
    assert ("same.txt" in end["error"], "Not in the checkout" in result["diagnostic"]) == (True, True)
    assert len(any_baro.runs()) == 2
