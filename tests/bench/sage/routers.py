"""Our router and the original, behind the interface that `play` and `replay` drive."""

import importlib.util
import sys

import msgspec

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import RouteInput, SageConfig, TaskOutcome
from dsh_sidecar.sage.evidence import Evidence
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.sage.router import Router


class Ours:
    """With the default settings that users get, unless `settings` has others.

    When no plan fits, the caller runs the refusal's `nearest` plan, and nothing is learned from it.
    """

    def __init__(self, agents, incumbent_id, _seed, weights, *, runs_nearest=True, **settings):
        self.runs_nearest = runs_nearest
        self.config = {"agents": list(agents), "incumbentId": incumbent_id, "weights": weights, **settings}
        self.router = Router(msgspec.convert(self.config, SageConfig))
        self.learner = Learner()

    def add_agent(self, agent):
        self.config["agents"].append(agent)
        self.router = Router(msgspec.convert(self.config, SageConfig))

    def prepare(self, task):
        request = msgspec.convert({"task": task}, RouteInput)
        return lambda: self.router.route(request, self.learner)

    def route(self, task):
        try:
            decision, plan = self.prepare(task)()
        except SidecarError as refusal:
            if refusal.code != "SAGE_ROUTE_NO_ELIGIBLE_AGENT":
                raise
            return {**refusal.data["nearest"], "handle": None} if self.runs_nearest else None
        return _answer(decision.mode, decision, plan)

    def record(self, decision, outcome):
        if decision["handle"]:
            self.learner.learn(Evidence(decision["handle"], msgspec.convert(outcome, TaskOutcome)))


def load_original(checkout):
    """The module of Sprix SAGE 0.2, from a checkout of wang2122/sprix-sage-router."""
    spec = importlib.util.spec_from_file_location("sprix_sage", checkout / "sprix_sage.py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Original:
    """`settings` go to its constructor."""

    def __init__(self, sage, agents, incumbent_id, seed, weights, **settings):
        self.sage = sage
        self.router = sage.SAGERouter(
            map(self._agent, agents),
            incumbent_id,
            weights=sage.RouterWeights(**weights),
            seed=seed,
            **settings,
        )

    def add_agent(self, agent):
        name = agent["agentId"]
        self.router.agents[name] = self._agent(agent)
        for beliefs in (self.router.reliability, self.router.cost_fidelity, self.router.latency_fidelity):
            beliefs[name] = self.sage.BetaBelief()

    def prepare(self, task):
        fields = _snake_case(task)
        fields["requirements"] = tuple(self.sage.Requirement(**_snake_case(r)) for r in task["requirements"])
        fields["required_permissions"] = frozenset(task.get("requiredPermissions", ()))
        request = self.sage.Task(**fields)
        return lambda: self.router.route(request)

    def route(self, task):
        try:
            decision = self.prepare(task)()
        except RuntimeError:
            return None
        return _answer(decision.mode.value, decision, decision)

    def record(self, decision, outcome):
        self.router.record_outcome(decision["handle"], self.sage.ExecutionOutcome(**_snake_case(outcome)))

    def _agent(self, card):
        return self.sage.Agent(**{**_snake_case(card), "permissions": frozenset(card["permissions"])})


class Disguised:
    """Shows a router the same world in cents and hours, with other names for its skills."""

    _MONEY, _TIME = 100.0, 3600.0
    _FACTORS = (
        ("cost", _MONEY),
        ("budget", _MONEY),
        ("actualCost", _MONEY),
        ("latencyMs", _TIME),
        ("deadlineMs", _TIME),
        ("actualLatencyMs", _TIME),
    )

    def __init__(self, make, agents, incumbent_id, seed, weights):
        self.inner = make([self._card(agent) for agent in agents], incumbent_id, seed, weights)

    def add_agent(self, agent):
        self.inner.add_agent(self._card(agent))

    def route(self, task):
        requirements = [{**each, "skill": self._alias(each["name"])} for each in task["requirements"]]
        return self.inner.route({**self._scaled(task), "requirements": requirements})

    def record(self, decision, outcome):
        self.inner.record(decision, self._scaled(outcome))

    def _card(self, agent):
        skills = {self._alias(skill): level for skill, level in reversed(agent["skills"].items())}
        return {**self._scaled(agent), "skills": skills}

    def _scaled(self, fields):
        return fields | {key: fields[key] * factor for key, factor in self._FACTORS if key in fields}

    @staticmethod
    def _alias(skill):
        return skill[::-1].upper()


def _answer(mode, decision, handle):
    return {"mode": mode, "agents": decision.agents, "assignments": decision.assignments, "handle": handle}


def _snake_case(fields):
    return {
        "".join(f"_{c.lower()}" if c.isupper() else c for c in key): value for key, value in fields.items()
    }
