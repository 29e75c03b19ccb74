"""SAGE's routing and reporting tools in real dsh."""

import json
import re
from dataclasses import replace

from dsh_sidecar.testing.baro import Scenario, Story
from dsh_sidecar.testing.model import call
from tests.dsh.live import LiveDsh
from tests.support.dsh import NEWEST, on

TASK = {
    "goal": "Add a CSV export",
    "requirements": [
        {"name": "api", "skill": "code"},
        {"name": "docs", "skill": "writing", "dependsOn": ["api"]},
    ],
}


def test_a_route_is_readable_and_its_lesson_survives_a_killed_daemon(dsh):
    """With no SAGE config but the event log, which must never cost a session its resumption."""
    live = LiveDsh(dsh, sessionEventLog=True)

    plan, learned, planned, unknown = live.turn(
        "a",
        call("sage_route_task", task=TASK),
        call("sage_report_outcome", routeId="$ROUTE", outcome={"success": True}),
        call("sage_orchestrate_task", task=TASK),
        call("sage_route_task", task={"requirements": [{"name": "act", "skill": "juggling"}]}),
    )

    assert re.search(r"Mode: \w+.*- api: \w+, .*- docs: \w+, ", plan, re.DOTALL)
    assert learned == "Learned (revision 1)."
    assert planned.startswith("Status: planned.")
    assert "- docs: " in planned
    assert unknown.startswith("Error: [SAGE_ROUTE_INVALID_INPUT]")
    assert "writing" in unknown
    assert '"enum": ["code", "general"' in json.dumps(live.heard("a").tools["sage_route_task"])

    dsh.sidecar.kill()
    route_id = re.match(r"routeId: (\S+)", plan)[1]
    [repeated] = live.turn("a", call("sage_report_outcome", routeId=route_id, outcome={"success": False}))
    assert "nothing changed" in repeated
    assert dsh.sidecar.connect().call("sage.stats")["revision"] == 1

    logged = live.order("sessionEvents")
    if dsh.version == NEWEST:
        assert logged[:3] == ["plugin:sage/route", "plugin:sage/outcome", "plugin:sage/model-update"]
    else:
        assert logged == []
    assert live.stderr.count("sessionEventLog is ignored") == (dsh.version != NEWEST)
    live.shut_down()
    again = LiveDsh(dsh)
    again.resume("a")
    assert again.say("a")[0] == plan


@on(NEWEST)
def test_plain_delegations_move_to_the_lane_that_succeeds(dsh, baro):
    """The worse lane comes first and claims more. It fails every goal but each fifth."""
    good = Scenario(stories=[Story("S1", "Do it")])
    baro.script(good, when={"easy": good, "--llm flaky": replace(good, ending="goal_rejected")})
    lanes = [
        {"agentId": name, "skills": {"code": skill}, "cost": 1, "latencyMs": 600_000}
        | {"subagentProvider": "baro", "args": ["--llm", name]}
        for name, skill in (("flaky", 0.9), ("sound", 0.8))
    ]
    live = LiveDsh(dsh, command=baro.command, agents=lanes, incumbentId="flaky")

    easy, hard = (call("baro", prompt=f"{kind} goal") for kind in ("an easy", "a hard"))
    results = live.turn("a", *([hard] * 4 + [easy]) * 2)

    assert all(result.startswith("baro succeeded") for result in results)
    runs = dsh.sidecar.connect().call("run.list")["runs"]
    tried = [[attempt["lane"] for attempt in run["attempts"]] for run in reversed(runs)]
    assert tried[0] == ["flaky", "sound"]
    assert tried[5:].count(["sound"]) >= 4, "doubt may give the worse lane one more turn"
