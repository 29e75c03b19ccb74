"""What the campaign's clients do, and what each is entitled to find afterwards."""

import random
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.sidecar import RpcError
from tests.support.waiting import until

SECRET = "sk-campaign-7c21d8e3b6054a1f"
PATIENCE = 600
LANES = {"claude": {"args": ["--llm", "claude"]}, "codex": {"args": ["--llm", "codex"]}}

_scenario = partial(Scenario, stories=[Story("S1", "One"), Story("S2", "Two", ["S1"])], burst=20)
SCRIPTS = {
    "<succeeded>": _scenario(),
    "<verification_failed>": _scenario(ending="verification_failed"),
    "<no_result>": _scenario(ending="no_result"),
    "<answered>": _scenario(question="Which one?"),
    "<cancelled>": _scenario(hold=["S2"], stubborn=True),
    "<second>": _scenario(),
    "<limited>": [_scenario(intake_error="Rate limit reached. Try again in 2s."), _scenario()] * 50,
}
FAILURES = ("verification_failed", "no_result", "cancelled")
# What becomes of completed work, and the review that it then has.
FATES = {
    "attended": "landed",
    "land": "landed",
    "squash": "landed",
    "follow": "landed",
    "discard": "discarded",
    "revise": "revised",
    "keep": "pending",
}
TASK = {"taskId": "t", "requirements": [{"name": "code"}]}
CATALOG = {
    "incumbentId": "a",
    "agents": [{"agentId": "a", "provider": "p", "skills": {"code": 0.8}, "cost": 1, "latencyMs": 1000}],
}
# The work of a first attempt fails it. The base passes, and so does any other workspace.
_FAILS_AT_FIRST = 'case "$PWD" in *-1 | *-1x*) git diff --quiet main HEAD; esac'


@dataclass
class Order:
    """One acknowledged run. `lands` if its own landing must move the branch or the files."""

    kind: str
    goal: str
    repo: Path
    params: dict
    review: str | None = "pending"
    lands: bool = False
    told: dict | None = None


class Client(threading.Thread):
    """Repeats each call until it is acknowledged, as the shim and the CLI do.

    `bases` has each repository's base, and `logs` is where `setup` and `check` say that they ran.
    """

    def __init__(self, runs, seed, bases, logs, should_stop):
        super().__init__(name=seed, daemon=True)
        self.runs, self.bases, self.logs, self.should_stop = runs, bases, logs, should_stop
        self.random = random.Random(seed)
        self.orders, self.reports, self.failure = {}, 0, None

    def call(self, method, **params):
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self.runs.call(method, **params)
            except (ConnectionError, FileNotFoundError, TimeoutError):
                assert time.monotonic() < deadline, (method, params)
                time.sleep(0.02)

    def run(self):
        try:
            while not self.should_stop.is_set():
                self.report() if self.random.random() < 0.2 else self.delegate()
        except BaseException as failure:
            self.failure = failure

    def report(self):
        route = self.call("sage.route", config=CATALOG, task=TASK, learner="campaign")
        self.call("sage.report", routeId=route["routeId"], outcome={"success": self.random.random() < 0.5})
        self.reports += 1

    def delegate(self):
        choose = self.random.choice
        kind = choose([*(name.strip("<>") for name in SCRIPTS), "succeeded", "succeeded"])
        fate = choose(["discard", "keep"] if kind in FAILURES else [*FATES, "attended", "discard"])
        if (kind, fate) == ("limited", "attended") or (fate == "revise" and kind != "succeeded"):
            fate = "land"
        repo = choose(list(self.bases))
        run_id = self.submit(kind, repo, base=self.bases[repo], origin={"background": fate != "attended"})
        follower = fate == "follow" and self.submit(
            "succeeded", repo, after=run_id, origin={"background": True}
        )
        self.see_out(run_id)
        order = self.orders[run_id]
        if not order.told["review"]:
            order.review = None
            return
        order.review, order.lands = FATES[fate], fate in ("attended", "land", "squash")
        if fate in ("land", "squash"):
            self.call("run.land", runId=run_id, squash=fate == "squash")
        elif fate == "discard":
            self.call("run.discard", runId=run_id)
        elif fate == "revise":
            env = order.params["env"]
            revision = self.call("run.revise", runId=run_id, text="More", env=env, requestId=f"{order.goal}+")
            follower = revision["runId"]
            self.orders[follower] = Order(kind, revision["goal"], repo, order.params)
        if follower:
            self.see_out(follower)
            self.call("run.land", runId=follower)
            self.orders[follower].review, self.orders[follower].lands = "landed", True

    def submit(self, kind, repo, **params):
        goal = f"<{kind}> {self.name}-{len(self.orders)}"
        for script in ("setup", "check"):
            if self.random.random() < 0.5 or (script, kind) == ("check", "second"):
                params[script] = f'echo "${{PWD##*/}} ${{#API_KEY}}" >> {self.logs}/{script} && sleep 0.05'
        if kind == "second":
            params["check"] += f" && {_FAILS_AT_FIRST}"
        else:
            params["lane"] = "claude" if kind == "limited" else self.random.choice(list(LANES))
        params = self.runs.params(
            goal, {"API_KEY": SECRET}, cwd=str(repo), requestId=goal, disposeGraceMs=200, **params
        )
        run_id = self.call("run.start", **params)["runId"]
        self.orders[run_id] = Order(kind, goal, repo, params)
        return run_id

    def see_out(self, run_id):
        order = self.orders[run_id]
        if order.kind == "answered":
            until(lambda: self.call("run.get", runId=run_id)["question"], PATIENCE)
            try:
                self.call("run.answer", runId=run_id, text="The first")
            except RpcError as error:
                # A repeat of an answer that got through.
                if error.code not in ("NO_QUESTION", "RUN_FINISHED"):
                    raise
        if order.kind == "cancelled":
            time.sleep(self.random.uniform(0, 3))
        order.told = self.call("run.cancel" if order.kind == "cancelled" else "run.wait", runId=run_id)
