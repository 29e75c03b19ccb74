"""Catalogs, tasks, and a client that plays the shim's part."""

import json

from tests.support.sidecar import RawClient, RpcError

MARKER = "zebra-7f3a91"


def agent(agent_id, skills, **details):
    return {"agentId": agent_id, "skills": skills, "cost": 0.1, "latencyMs": 60_000} | details


def lane(agent_id, skills=None, **details):
    return agent(agent_id, skills or {"code": 0.9}, subagentProvider="baro", **details)


def catalog(*agents, **settings):
    """The caller can do nothing that a task here asks for, so each plan hands the work out."""
    everyone = [agent("self", {"chat": 0.5}), *agents]
    return {"agents": everyone, "maxCollaborators": len(agents), "autoOrchestrate": True} | settings


def step(name, skill="code", after=(), **details):
    return {"name": name, "skill": skill, "description": f"Do the {name}.", "dependsOn": [*after]} | details


def task(*steps, **details):
    return {"goal": f"Reach {MARKER}.", "requirements": [*steps] or [step("work")], "value": 10} | details


def largest_route():
    skills = [f"s{n}" for n in range(40)]
    agents = [
        agent(f"a{n}", {skill: (n * 7 + k * 13) % 100 / 100 for k, skill in enumerate(skills)})
        for n in range(1000)
    ]
    steps = [step(f"r{n}", skills[n % 40], [f"r{n // 2}"] if n else []) for n in range(1000)]
    config = {"agents": agents, "incumbentId": "a0", "maxCollaborators": 12, "beamWidth": 64}
    return {"task": task(*steps), "config": config}


def route(client, **params):
    return client.call("sage.route", **{"task": task()} | params)["routeId"]


def teach(client, count=1, outcome=True, **params):
    """Routes and reports `count` tasks, and returns the last route's id."""
    for _ in range(count):
        route_id = route(client, **params)
        client.call("sage.report", routeId=route_id, outcome=outcome)
    return route_id


def learned(client, **params):
    """Each (agent, skill) that has outcomes, with its statistics."""
    agents = client.call("sage.stats", **params)["agents"]
    return {(a["agentId"], s["skill"]): s for a in agents for s in a["skills"] if s["outcomes"]}


def counts(client, **params):
    return {key: skill["outcomes"] for key, skill in learned(client, **params).items()}


def refusal(client, method, **params):
    try:
        result = client.call(method, **params)
    except RpcError as error:
        return error
    raise AssertionError(f"{method} answered {result}")


def journal(sidecar):
    return [json.loads(line) for line in (sidecar.state / "sage" / "journal.jsonl").read_bytes().splitlines()]


def files_holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def statuses(result):
    return {each["requirement"]: (each["agentId"], each["status"]) for each in result["requirementResults"]}


def original_snapshot(revision=12, successes=10.0, failures=2.0):
    """What dsh-sage-router saves once `ada` has had these outcomes at `code`."""
    belief, untried = {"alpha": 2 + successes, "beta": 2 + failures}, {"alpha": 2, "beta": 2}
    return {
        "revision": revision,
        "reliability": {"ada": belief, "zoë": untried},
        "skillReliability": {"ada\0code": belief, "zoë\0code": untried},
        "synergy": {"ada\0zoë": untried},
        "costFidelity": {"ada": untried, "zoë": untried},
        "latencyFidelity": {"ada": untried, "zoë": untried},
        "successModel": {"learningRate": 0.08, "l2": 0.001, "updates": revision, "bias": -1.1, "weights": {}},
    }


def storage_file(snapshot):
    unit = {"name": "sage_router_learning", "version": 1}
    return {"unit": unit, "global": None, "tables": {"state": {"global": snapshot}}}


class Shim(RawClient):
    """Calls `sage.orchestrate` as dsh does. The test decides how each child ends."""

    def __init__(self, sidecar, **params):
        super().__init__(sidecar.socket)
        self.params = {"requestId": "call-1", "children": True} | params
        self._call = self.send("sage.orchestrate", **self.params)

    def asked(self, method):
        """The daemon's next request with this method."""
        while not (found := [each for each in self.notifications if each["method"] == method]):
            message = self.read()
            assert "method" in message, f"expected {method}, got {message}"
            self.notifications.append(message)
        self.notifications.remove(found[0])
        return found[0]["params"] | {"id": found[0]["id"]}

    def children(self, count):
        """The next `count` children, by their requirements' names."""
        return {child["label"].split(":")[2]: child for child in [self.child() for _ in range(count)]}

    def child(self):
        return self.asked("child.run")

    def answer(self, request, **result):
        self.write({"jsonrpc": "2.0", "id": request["id"], "result": result})

    def complete(self, child, summary="Done.", score=0.9, **result):
        self.answer(child, stopReason="completed", structured={"summary": summary, "score": score}, **result)

    def fail(self, child, code="INVALID_REQUEST", message="The model refused the request.", **result):
        self.answer(child, stopReason="error", error={"code": code, "message": message}, **result)

    def obey_stop(self, child):
        stop = self.asked("child.stop")
        assert stop["childKey"] == child["childKey"]
        self.answer(child, stopReason="aborted")
        self.answer(stop)

    def ended(self):
        result = self.result(self._call)
        assert not [each for each in self.notifications if each["method"] == "child.run"]
        return result
