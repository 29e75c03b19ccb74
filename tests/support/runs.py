"""Starting and observing runs over the socket."""

import json
import sys
import textwrap

from tests.support.sidecar import RawClient
from tests.support.waiting import until

DONE = {"type": "done", "success": True, "stats": {"stories_completed": 1, "stories_skipped": 0}}


def line(kind, **fields):
    """An event as baro writes it."""
    return json.dumps({"type": kind, **fields}, sort_keys=True, separators=(",", ":")).encode() + b"\n"


class Runs:
    """Each call has a connection of its own, so it works across daemon restarts."""

    def __init__(self, sidecar, repo, baro):
        self.sidecar, self.repo, self.baro = sidecar, repo, baro

    def call(self, method, **params):
        with RawClient(self.sidecar.socket) as client:
            return client.call(method, **params)

    def params(self, goal="Add the helpers", env=None, **params):
        env = {"HOME": str(self.sidecar.home)} | (env or {})
        return {"goal": goal, "cwd": str(self.repo), "command": self.baro.command, "env": env} | params

    def queue(self, *args, **params):
        """Starts a run that nobody waits for."""
        return self.start(*args, origin={"background": True}, **params)

    def start(self, *args, **params):
        return self.call("run.start", **self.params(*args, **params))["runId"]

    def get(self, run_id):
        return self.call("run.get", runId=run_id)

    def wait(self, run_id):
        return self.call("run.wait", runId=run_id)

    def outcome(self, run_id):
        return self.wait(run_id)["outcome"]

    def until(self, run_id, condition):
        return until(lambda: (run := self.get(run_id)) and condition(run) and run)

    def stream(self, run_id):
        return (self.sidecar.state / "runs" / run_id / "stream.jsonl").read_bytes()

    def program(self, source):
        """A stand-in for baro that runs `source`, with `emit(**event)` and `DONE` at hand."""
        path = self.repo.parent / f"program-{len(list(self.repo.parent.glob('program-*')))}"
        prelude = f"""\
            #!{sys.executable} -IS
            import json, os, signal, sys, time
            DONE = {DONE!r}
            def emit(**event):
                print(json.dumps(event, sort_keys=True, separators=(",", ":")), flush=True)
        """
        path.write_text(textwrap.dedent(prelude) + textwrap.dedent(source))
        path.chmod(0o755)
        return str(path)
