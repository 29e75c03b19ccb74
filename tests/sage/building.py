"""Short ways to ask the router and to teach the learner, through the same decoding as the socket."""

import msgspec
import pytest

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import RouteInput, SageConfig, TaskOutcome
from dsh_sidecar.sage.evidence import Evidence, solo_plan
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.sage.router import Router
from dsh_sidecar.sage.validation import explain_invalid


def decode(value, kind, root=""):
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise explain_invalid(error, root) from None


def agent(agent_id, cost=1.0, latency=1000.0, extra=None, **skills):
    return {"agentId": agent_id, "skills": skills, "cost": cost, "latencyMs": latency, **(extra or {})}


def config(*agents, **settings):
    """The first agent is the incumbent."""
    return decode({"agents": agents, "incumbentId": agents[0]["agentId"], **settings}, SageConfig, "config")


def step(name, *depends_on, **fields):
    return {"name": name, "dependsOn": depends_on, **fields}


def route(settings, *steps, learner=None, bids=(), state=None, **task):
    request = decode({"task": {"requirements": steps, **task}, "bids": bids, "state": state}, RouteInput)
    return Router(settings).route(request, learner or Learner())


def decide(*args, **kwargs):
    return route(*args, **kwargs).decision


def refusal(call, *args, **kwargs):
    with pytest.raises(SidecarError) as caught:
        call(*args, **kwargs)
    return caught.value


def evidence(plan, success, weight=1.0, **outcome):
    return Evidence(plan, decode({"success": success, **outcome}, TaskOutcome, "outcome"), weight)


def teach(learner, card, success, *, times=1, skill="code", **outcome):
    """Outcomes of `card` working alone. Returns the last lesson."""
    return [learner.learn(evidence(solo_plan(card, skill), success, **outcome)) for _ in range(times)][-1]


def stats(learner, card):
    return learner.statistics([card])[0]


def learned(learner, card, skill="code"):
    return next(each for each in stats(learner, card).skills if each.skill == skill)


def assert_keeps_the_limits(settings, request, decision):
    task, state = request.task, request.state
    agents = {each.agent_id: each for each in settings.agents}
    completed, failed = (state.completed_requirements, state.failed_agents) if state else ((), ())
    pending = [each for each in task.requirements if each.name not in completed]
    assert list(decision.assignments) == [each.name for each in pending]

    members, owners = decision.agents, set(decision.assignments.values())
    peers = set(members) - {settings.incumbent_id}
    assert len(set(members)) == len(members)
    assert peers <= owners <= set(members)
    assert {
        "self": members == [settings.incumbent_id],
        "handoff": len(members) == len(peers) == 1,
        "collaborate": members[0] == settings.incumbent_id and 1 <= len(peers) <= settings.collaborator_limit,
    }[decision.mode]
    for member in members:
        assert member not in failed
        assert agents[member].availability > 0
        assert set(task.required_permissions) <= set(agents[member].permissions)
    assert not {each.agent_id for each in decision.excluded} & set(members)

    for plan in (decision, *decision.alternatives):
        assert 0 <= plan.cost <= (task.budget or settings.default_budget)
        assert 0 <= plan.latency_ms <= (task.deadline_ms or settings.default_deadline_ms)
        assert 0 <= plan.success_probability <= 1
        assert plan.utility <= decision.utility

    slack = 1e-9 * decision.latency_ms
    scheduled, free = {each.requirement: each for each in decision.schedule}, {}
    for each in decision.schedule:
        assert each.start_ms >= free.get(each.agent_id, 0) - slack
        free[each.agent_id] = each.finish_ms
    for each in pending:
        for need in set(each.depends_on) - set(completed):
            assert scheduled[each.name].start_ms >= scheduled[need].finish_ms - slack
    assert max(free.values()) == pytest.approx(decision.latency_ms)
