import subprocess
import sys

import pytest

from dsh_sidecar.protocol.sage import MAX_AGENTS, MAX_REQUIREMENTS
from dsh_sidecar.sage.validation import check_config
from tests.sage.building import agent, config, decide, refusal, step

NAN, INFINITY = float("nan"), float("inf")
HOST = agent("host", code=0.8, docs=0.6)
CODE = step("code")


def host_with(**fields):
    return [{**HOST, **fields}]


@pytest.mark.parametrize(
    ("agents", "settings", "code", "words"),
    [
        ([HOST, HOST], {}, "DUPLICATE_AGENT", "config.agents: 'host'"),
        ([HOST], {"incumbentId": "me"}, "UNKNOWN_INCUMBENT", "config.incumbentId: unknown agent 'me'"),
        ([HOST], {"maxCollaborators": 2}, "INVALID_LIMIT", "config.maxCollaborators"),
        ([HOST], {"beamWidth": 0}, "INVALID_LIMIT", "config.beamWidth"),
        ([HOST], {"defaultBudget": INFINITY}, "INVALID_LIMIT", "config.defaultBudget"),
        ([HOST], {"maxDelegationDepth": 33}, "INVALID_LIMIT", "config.maxDelegationDepth"),
        ([HOST], {"weights": {"cost": NAN}}, "INVALID", "config.weights.cost"),
        ([HOST], {"beamwidth": 4}, "INVALID", "`beamwidth`"),
        ([HOST] * (MAX_AGENTS + 1), {}, "INVALID", "config.agents: Expected `array` of length <= 1000"),
        (host_with(agentId="my host"), {}, "INVALID", "config.agents[0].agentId"),
        (host_with(model="a\nb"), {}, "INVALID", "config.agents[0].model"),
        (host_with(skills={"code": 1.1}), {}, "INVALID", "config.agents[0].skills"),
        (host_with(skills={"": 1}), {}, "INVALID", "config.agents[0].skills"),
        (host_with(env={"KEY": "x"}), {}, "INVALID", "subagentProvider: baro"),
        (host_with(permissions=["a", "a"]), {}, "INVALID_PERMISSION", "config.agents[0].permissions"),
        (host_with(permissions=[""]), {}, "INVALID_PERMISSION", "config.agents[0].permissions"),
        (host_with(toolFilter={"allow": ["a"], "deny": ["a"]}), {}, "INVALID_PERMISSION", "toolFilter"),
    ],
)
def test_a_bad_config_gets_the_originals_code_and_the_field(agents, settings, code, words):
    error = refusal(lambda: check_config(config(*agents, **settings)))
    assert error.code == f"SAGE_CONFIG_{code}"
    assert words in error.message


@pytest.mark.parametrize(
    ("steps", "fields", "words"),
    [
        ([], {}, "task.requirements"),
        ([CODE] * (MAX_REQUIREMENTS + 1), {}, "length <= 1000"),
        ([CODE, CODE], {}, "'code' is repeated"),
        ([step("code", "docs"), step("docs", "code")], {}, "cycle: 'code' -> 'docs' -> 'code'"),
        ([step("code", "code")], {}, "cycle"),
        ([step("code", "design")], {}, "task.requirements[0].dependsOn: unknown requirement 'design'"),
        ([step("art")], {}, "the skill 'art'; set `skill` to one of 'code', 'docs'"),
        ([step("code", weigth=2)], {}, "task.requirements[0]: Object contains unknown field `weigth`"),
        ([step("code", minimum=NAN)], {}, "task.requirements[0].minimum"),
        ([CODE], {"budget": NAN}, "task.budget"),
        ([CODE], {"deadlineMs": INFINITY}, "task.deadlineMs"),
        ([CODE], {"value": 0}, "task.value"),
        ([CODE], {"state": {"failedAgents": ["ghost"]}}, "state.failedAgents: unknown agent 'ghost'"),
        ([CODE], {"state": {"completedRequirements": ["code"]}}, "nothing is left"),
        ([CODE], {"bids": [{"agentId": "host", "quotedCost": -1}]}, "bids[0].quotedCost"),
    ],
)
def test_a_bad_task_is_refused_with_a_message_that_names_the_field(steps, fields, words):
    error = refusal(decide, config(HOST), *steps, **fields)
    assert error.code == "SAGE_ROUTE_INVALID_INPUT"
    assert words in error.message


def test_a_lanes_credentials_stay_out_of_reprs():
    settings = config(*host_with(subagentProvider="baro", env={"API_KEY": "hunter2"}))
    assert "API_KEY" in repr(settings)
    assert "hunter2" not in repr(settings)


def test_checking_input_and_holding_state_do_not_load_numpy():
    modules = ", ".join(f"dsh_sidecar.sage.{name}" for name in ("validation", "graph", "state", "snapshot"))
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'numpy' not in sys.modules"], check=True
    )
