"""Refusals of bad input, with the codes of dsh-sage-router.

Types and ranges are checked by msgspec as the input is decoded; `explain_invalid` gives those faults
their code. The `check_*` functions add the rules that span fields.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from graphlib import CycleError

import msgspec

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import MAX_SKILLS, Agent, ExecutionState, RouteInput, SageConfig, Task
from dsh_sidecar.sage.evidence import Evidence, PlanRecord
from dsh_sidecar.sage.graph import run_order

_MOST_NAMES_SHOWN = 30
_INVALID_INPUT = "SAGE_ROUTE_INVALID_INPUT"
_INVALID_OUTCOME = "SAGE_ROUTE_OUTCOME_INVALID"
_LIMITS = "maxCollaborators|beamWidth|defaultBudget|defaultDeadlineMs|maxDelegationDepth|maxReplans"
_CODE_BY_FIELD = (
    (rf"config\.({_LIMITS})$", "SAGE_CONFIG_INVALID_LIMIT"),
    (r"config\.agents\[\d+\]\.(permissions|toolFilter)", "SAGE_CONFIG_INVALID_PERMISSION"),
    (r"config\b", "SAGE_CONFIG_INVALID"),
    (r"outcome\b", _INVALID_OUTCOME),
    ("", _INVALID_INPUT),
)


def explain_invalid(error: msgspec.ValidationError, root: str = "") -> SidecarError:
    """The refusal for a decoding error. `root` names what was decoded, if not a method's params."""
    found = re.fullmatch(r"(.*) - at (?:`key` in )?`\$([^`]*)`", str(error), re.DOTALL)
    fault, path = found.groups() if found else (str(error), "")
    field = (root + path).lstrip(".")
    code = next(code for pattern, code in _CODE_BY_FIELD if re.match(pattern, field))
    return _refusal(code, field or "input", fault)


def check_config(config: SageConfig) -> None:
    ids = [agent.agent_id for agent in config.agents]
    if repeated := _repeated(ids):
        raise _refusal("SAGE_CONFIG_DUPLICATE_AGENT", "config.agents", f"{_listed(repeated)} is repeated")
    for position, agent in enumerate(config.agents):
        _check_agent(agent, f"config.agents[{position}]")
    _check_known([config.incumbent_id], ids, "SAGE_CONFIG_UNKNOWN_INCUMBENT", "config.incumbentId", "agent")
    if (config.max_collaborators or 0) > len(ids):
        raise _refusal(
            "SAGE_CONFIG_INVALID_LIMIT",
            "config.maxCollaborators",
            f"must be at most the number of agents, {len(ids)}",
        )
    if len(config.skills) > MAX_SKILLS:
        raise _refusal("SAGE_CONFIG_INVALID", "config.agents", f"declare at most {MAX_SKILLS} skills in all")


def check_input(request: RouteInput, agent_ids: Collection[str], skills: Collection[str]) -> None:
    """`agent_ids` and `skills` are the config's."""
    _check_task(request.task)
    if request.state:
        _check_state(request.state, request.task, agent_ids)
    for position, each in enumerate(request.task.requirements):
        if (skill := each.needed_skill(skills)) not in skills:
            raise _refusal(
                _INVALID_INPUT,
                f"task.requirements[{position}].skill",
                f"no agent declares the skill {skill!r}; set `skill` to one of {_listed(skills)}",
            )


def check_evidence(evidence: Evidence) -> None:
    _check_plan(evidence.plan)
    outcome, members = evidence.outcome, evidence.plan.quotes
    names = [step.requirement for step in evidence.plan.steps]
    _check_known(outcome.agent_scores, members, _INVALID_OUTCOME, "outcome.agentScores", "member")
    _check_known(
        outcome.requirement_scores, names, _INVALID_OUTCOME, "outcome.requirementScores", "requirement"
    )
    for position, pair in enumerate(outcome.pair_scores):
        field = f"outcome.pairScores[{position}].agents"
        _check_known(pair.agents, members, _INVALID_OUTCOME, field, "member")
        if _repeated(pair.agents):
            raise _refusal(_INVALID_OUTCOME, field, "name two different members")


def _check_plan(plan: PlanRecord) -> None:
    """A plan may come from an imported journal, which anyone can edit."""
    _check_known(plan.workers, plan.quotes, _INVALID_OUTCOME, "plan.steps", "member")
    in_order = all(
        0 <= earlier < position for position, step in enumerate(plan.steps) for earlier in step.after
    )
    if not (plan.steps and in_order):
        raise _refusal(
            _INVALID_OUTCOME, "plan.steps", "expected one or more steps, each after those it depends on"
        )


def _check_agent(agent: Agent, path: str) -> None:
    words = {
        "agentId": [agent.agent_id],
        "provider": [agent.provider or ""],
        "model": [agent.model or ""],
        "subagentProvider": [agent.subagent_provider],
        "skills": list(agent.skills),
    }
    for key, names in words.items():
        _check_tokens(names, "SAGE_CONFIG_INVALID", f"{path}.{key}")
    tools = agent.tool_filter.allow + agent.tool_filter.deny if agent.tool_filter else []
    for key, names in (("permissions", agent.permissions), ("toolFilter", tools)):
        _check_tokens(names, "SAGE_CONFIG_INVALID_PERMISSION", f"{path}.{key}")
        if repeated := _repeated(names):
            raise _refusal(
                "SAGE_CONFIG_INVALID_PERMISSION", f"{path}.{key}", f"{_listed(repeated)} is repeated"
            )
    if (agent.args or agent.env) and not agent.is_baro:
        raise _refusal("SAGE_CONFIG_INVALID", path, "`args` and `env` need `subagentProvider: baro`")


def _check_task(task: Task) -> None:
    names = {each.name for each in task.requirements}
    if len(names) < len(task.requirements):
        repeated = _listed(_repeated(each.name for each in task.requirements))
        raise _refusal(
            _INVALID_INPUT,
            "task.requirements",
            f"the name {repeated} is repeated; give each its own `name` and the same `skill`",
        )
    seen: set[str] = set()
    in_order = True
    for position, each in enumerate(task.requirements):
        if not seen.issuperset(each.depends_on):
            in_order = False
            field = f"task.requirements[{position}].dependsOn"
            _check_known(each.depends_on, names, _INVALID_INPUT, field, "requirement")
        seen.add(each.name)
    # A list in which every dependency comes first has no cycle, and most are written that way.
    if not in_order:
        try:
            run_order(task.requirements)
        except CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1][:_MOST_NAMES_SHOWN]))
            raise _refusal(_INVALID_INPUT, "task.requirements", f"`dependsOn` has a cycle: {cycle}") from None


def _check_state(state: ExecutionState, task: Task, agent_ids: Collection[str]) -> None:
    names = {each.name for each in task.requirements}
    field = "state.completedRequirements"
    _check_known(state.active_agents, agent_ids, _INVALID_INPUT, "state.activeAgents", "agent")
    _check_known(state.failed_agents, agent_ids, _INVALID_INPUT, "state.failedAgents", "agent")
    _check_known(state.completed_requirements, names, _INVALID_INPUT, field, "requirement")
    if names.issubset(state.completed_requirements):
        raise _refusal(_INVALID_INPUT, field, "every requirement is complete, so nothing is left to route")


def _check_tokens(names: Iterable[str], code: str, field: str) -> None:
    for name in names:
        if " " in name or not name.isprintable():
            raise _refusal(code, field, f"{name!r} must have no whitespace or control characters")


def _check_known(names: Iterable[str], known: Collection[str], code: str, field: str, kind: str) -> None:
    for name in names:
        if name not in known:
            raise _refusal(code, field, f"unknown {kind} {name!r}; use one of {_listed(known)}")


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(map(repr, sorted(names)[:_MOST_NAMES_SHOWN]))
    hidden = len(names) - _MOST_NAMES_SHOWN
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def _refusal(code: str, field: str, fault: str) -> SidecarError:
    return SidecarError(code, f"{field}: {fault}", field=field)
