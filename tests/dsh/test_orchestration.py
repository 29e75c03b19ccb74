"""SAGE's plans, run by the daemon with real dsh children and baro."""

import json
import re

from dsh_sidecar.testing.baro import Scenario
from dsh_sidecar.testing.model import INPUT_TOKENS, OUTPUT_TOKENS, after, call, fail, for_model, script
from tests.dsh.live import MODEL, LiveDsh, WebDsh
from tests.support.dsh import NEWEST, OLDEST, PATIENCE_S, on
from tests.support.waiting import until

MARKER = "zebra-marker"


def agent(agent_id, skills, **more):
    return {"agentId": agent_id, "skills": skills, "cost": 0.01, "latencyMs": 1000, **more}


TEAM = [
    agent(
        "self",
        {"writing": 0.95},
        toolFilter={"deny": ["bash"]},
        tokenPrices={"input": 1, "output": 10},
    ),
    agent(
        "reviewer",
        {"review": 0.95},
        subagentProvider="fork",
        provider="second",
        model="tiny",
        persona="You are {{x}}, a stern reviewer.",
        toolFilter={"allow": ["read"]},
    ),
    agent("lane", {"code": 0.95}, subagentProvider="baro", args=["--llm", "codex"]),
]


def start(dsh, baro, agents=TEAM):
    second = {
        "api": "openai-completions",
        "baseURL": f"{dsh.model.url}/second",
        "apiKeyEnv": "DEEPSEEK_API_KEY",
    }
    row = {"id": "llm-pi-ai", "config": {"providers": {"second": {**second, "models": [{"id": "tiny"}]}}}}
    return LiveDsh(dsh, row, command=baro.command, agents=agents, autoOrchestrate=True, disposeGraceMs=1000)


def answer(summary):
    return call("structured_output", summary=summary, score=0.9)


def diamond(*review):
    steps = [
        ("design", "writing", [], script(answer(f"the design {MARKER}"))),
        ("build", "code", ["design"], "Build it"),
        ("review", "review", ["design"], script(*review)),
        ("docs", "writing", ["build", "review"], script(answer("the docs"))),
    ]
    requirements = [
        dict(zip(("name", "skill", "dependsOn", "description"), step, strict=True)) for step in steps
    ]
    return call("sage_orchestrate_task", task={"goal": f"Ship {MARKER}", "requirements": requirements})


def asked_for(dsh, step):
    """The model requests of the children that were given this step."""
    opening = f'Your step is "{step}"'
    return [each for each in dsh.model.requests if any(text.startswith(opening) for text in each.user_texts)]


def prompt_of(request):
    return next(text for text in request.user_texts if text.startswith("Your step is"))


def test_a_diamond_runs_across_a_spawn_child_a_fork_child_and_baro(dsh, baro):
    live = start(dsh, baro)
    live.turn("a")
    live.order("plan", "a", True)
    assert "[PLAN_MODE]" in live.turn("a", diamond())[0]
    live.order("plan", "a", False)
    live.order("answerApprovals", ["rejected", "allowed-once"])
    assert "The user declined" in live.turn("a", diamond())[0]
    assert (asked_for(dsh, "design"), baro.runs()) == ([], [])

    [result] = live.turn(
        "a", diamond(call("bash", command="touch escaped", description="d"), answer("the review"))
    )

    assert result.startswith("Status: completed.")
    for fact in ("the design", "baro succeeded", "verified by baro", "the review", "the docs"):
        assert fact in result
    assert len(live.order("asked")) == 2
    [design], (review, _), [docs] = (asked_for(dsh, step) for step in ("design", "review", "docs"))
    [run] = baro.runs()
    assert (design.model, review.model, review.path) == (MODEL, "tiny", "/second/chat/completions")
    assert {"read", "write"} <= design.tools.keys()
    assert "bash" not in design.tools
    assert review.tools.keys() == {"read", "structured_output"}
    assert not (dsh.workspace / "escaped").exists()
    assert "You are {{x}}, a stern reviewer." in review.system
    assert "stern reviewer" not in design.system + live.heard("a").system
    assert review.user_texts[0].startswith("<a>")
    assert not design.user_texts[0].startswith("<a>")
    assert "the design" in prompt_of(review)
    assert "the design" in run.goal
    assert "codex" in run.argv
    assert "the review" in prompt_of(docs)
    assert "Landed in" in prompt_of(docs)
    until(lambda: [job["status"] for job in live.order("jobs", "a")] == ["completed"])
    assert live.notices("a") == []

    client = dsh.sidecar.connect()
    [view] = client.call("sage.list")["orchestrations"]
    assert view["cost"] >= 2 * (INPUT_TOKENS + 10 * OUTPUT_TOKENS) / 1e6
    assert MARKER not in json.dumps(client.call("sage.export"))
    journal = "".join(file.read_text() for file in dsh.sidecar.state.rglob("journal*") if file.is_file())
    assert "sage/outcome" in journal
    assert MARKER not in journal


@on(OLDEST, NEWEST)
def test_a_failed_child_is_replaced_and_learned_from_and_a_cancel_leaves_nothing(dsh, baro):
    understudy = agent("understudy", {"review": 0.8})
    live = start(dsh, baro, [*TEAM, understudy])

    [result] = live.turn("a", diamond(for_model("tiny", fail(400), answer("the second review"))))

    assert result.startswith("Status: completed.")
    assert re.search("review by reviewer failed: .*scripted failure", result)
    assert "the second review" in prompt_of(asked_for(dsh, "docs")[0])
    assert len(asked_for(dsh, "design")) == len(baro.runs()) == 1
    client = dsh.sidecar.connect()
    [reviewer] = [each for each in client.call("sage.stats")["agents"] if each["agentId"] == "reviewer"]
    [skill] = reviewer["skills"]
    assert skill["learned"] < skill["declared"]
    assert skill["outcomes"] > 0

    baro.script(Scenario(hold=["S1"]))
    earlier = len(asked_for(dsh, "review"))
    turn = live.begin("a", diamond(after(dsh.sidecar.root / "never", answer("late"))))
    until(lambda: len(asked_for(dsh, "review")) > earlier and len(baro.reached("S1")) == 2, PATIENCE_S)
    live.order("cancel", "a")
    turn.result(PATIENCE_S)
    assert client.call("sage.list")["orchestrations"][0]["status"] == "aborted"
    assert live.order("agents") == ["a"]
    assert baro.survivors() == []


@on(OLDEST, NEWEST)
def test_killing_the_daemon_and_then_dsh_repeats_no_finished_step(dsh, baro):
    live = start(dsh, baro)
    baro.script(Scenario(hold=["S1"]))

    def reach_mid_graph(gate, times):
        turn = live.begin("a", diamond(after(gate, answer("the review"))))
        until(lambda: len(asked_for(dsh, "review")) == times == len(baro.reached("S1")), PATIENCE_S)
        return turn

    gate = dsh.sidecar.root / "first"
    turn = reach_mid_graph(gate, 1)
    dsh.sidecar.kill()
    gate.touch()
    baro.release("S1", baro.runs()[0])
    assert turn.result(PATIENCE_S)[0].startswith("Status: completed.")
    assert [len(asked_for(dsh, step)) for step in ("design", "review", "docs")] == [1, 1, 1]

    gate = dsh.sidecar.root / "second"
    reach_mid_graph(gate, 2)
    live.kill()
    gate.touch()
    baro.release("S1")
    live = start(dsh, baro)
    live.resume("a")
    [notice] = until(lambda: live.notices("a"))
    live.until_idle("a")
    assert "dsh stopped during sage_orchestrate_task" in notice

    assert live.say("a", call("sage_orchestrate_task", routeId="$ROUTE"))[-1].startswith("Status: completed.")
    assert [len(asked_for(dsh, step)) for step in ("design", "docs")] == [2, 2]
    assert len(baro.runs()) == 2
    assert len(live.notices("a")) == 1


@on(OLDEST, NEWEST)
def test_tool_filters_hold_in_the_web_profile(dsh):
    """That profile gives each agent a `subagent` tool of its own, which dsh's filter cannot see."""
    agents = [
        agent("self", {"writing": 0.95}, toolFilter={"deny": ["subagent", "write"]}),
        agent("reader", {"review": 0.95}, toolFilter={"allow": ["read"]}),
    ]
    web = WebDsh(dsh, agents=agents, autoOrchestrate=True, askBeforeRun=False)
    attempt = script(call("subagent", description="escape", prompt="escaped"), answer("stayed in"))
    steps = [{"name": skill, "description": attempt} for skill in ("writing", "review")]

    [result] = web.say("a", call("sage_orchestrate_task", task={"requirements": steps}))

    assert result.startswith("Status: completed.")
    writer, reader = (asked_for(dsh, step)[-1] for step in ("writing", "review"))
    assert reader.tools.keys() == {"read", "structured_output"}
    assert web.heard("a").tools.keys() - writer.tools.keys() == {"subagent", "write"}
    assert all(each.tool_results[0].startswith("Error") for each in (writer, reader))
    assert not [each for each in dsh.model.requests if "escaped" in each.user_texts]


@on(NEWEST)
def test_a_wide_plan_stays_within_the_cap_on_children(dsh):
    names = ["self", *(f"agent{number}" for number in range(11))]
    agents = [agent(name, {name: 0.95}) for name in names]
    live = LiveDsh(dsh, agents=agents, autoOrchestrate=True, maxCollaborators=11)
    gate = dsh.sidecar.root / "gate"
    steps = [{"name": name, "description": script(after(gate, answer(name)))} for name in names]

    turn = live.begin("a", call("sage_orchestrate_task", task={"requirements": steps, "value": 100}))
    until(lambda: len(live.order("agents")) > 6, PATIENCE_S)
    gate.touch()

    [result] = turn.result(PATIENCE_S)
    assert result.count(": completed (") == 12
    assert "An attempt" not in result
