"""dsh's code mode, in which the model calls our tools from a program that has a time limit."""

import json
import re

from dsh_sidecar.testing.baro import Scenario
from dsh_sidecar.testing.model import after, call, script
from tests.dsh.live import LiveDsh
from tests.support.dsh import NEWEST, OLDEST, PATIENCE_S, on
from tests.support.waiting import until

TOOLS = ("baro", "baro_control", "sage_route_task", "sage_orchestrate_task", "sage_report_outcome")


def program(tool, arguments, **options):
    code = f"return (await tools.{tool}({json.dumps(arguments)})).text"
    return call("run_code", code=code, description="Delegate", **options)


@on(OLDEST, NEWEST)
def test_tools_have_types_and_only_a_cancelled_turn_stops_a_run(dsh, baro):
    baro.script(Scenario(hold=["S1"]), when={"quick": Scenario()})
    # dsh 0.2 runs a program under any other mode only where bubblewrap or Landlock works.
    dsh.env["DSH_PERMISSION_MODE"] = "danger-full-access"
    rows = [{"id": "tools", "config": {"mode": "ptc"}}]
    if dsh.version == OLDEST:
        rows.append(
            {"insert": [{"id": "code-runtime", "name": "@deepseek-ai/dsh-code-runtime-worker-thread"}]}
        )
    writer = {"agentId": "writer", "skills": {"writing": 0.95}, "cost": 0.01, "latencyMs": 1000}
    agents = [writer, writer | {"agentId": "self", "skills": {"chat": 0.5}}]
    live = LiveDsh(
        dsh,
        *rows,
        command=baro.command,
        agents=agents,
        autoOrchestrate=True,
    )
    client = dsh.sidecar.connect

    assert live.turn("a", program("baro", {"prompt": "quick"}))[0].startswith("baro succeeded")
    for tool in TOOLS:
        assert re.findall(rf"^  {tool}: (\S+)", live.heard("a").system, re.MULTILINE) == ["{", "{"]

    turn = live.begin("a", program("baro", {"prompt": "cancelled"}))
    until(lambda: len(baro.reached("S1")) == 2)
    live.order("cancel", "a")
    turn.result(PATIENCE_S)
    assert client().call("run.list")["runs"][0]["outcome"]["classification"] == "cancelled"
    if dsh.version == OLDEST:
        return  # Its limit cannot be shortened for one program.

    assert "timeout" in live.turn("a", program("baro", {"prompt": "slow"}, timeoutMs=3000))[-1]
    until(lambda: len(baro.reached("S1")) == 3)
    baro.release("S1")
    assert "baro succeeded" in until(lambda: live.notices("a"))[0]
    live.until_idle("a")
    assert client().call("run.list")["runs"][0]["review"] == "landed"

    gate = dsh.sidecar.root / "gate"
    answer = call(
        "run_code", code="await tools.structured_output({summary: 'written', score: 0.9})", description="d"
    )
    task = {"requirements": [{"name": "writing", "description": script(after(gate, answer))}]}
    assert "timeout" in live.turn("a", program("sage_orchestrate_task", {"task": task}, timeoutMs=3000))[-1]
    gate.touch()
    until(lambda: any("Status: completed" in notice for notice in live.notices("a")))
