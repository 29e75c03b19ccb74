"""Real dsh web, with the plugin, a real daemon and the simulated baro behind it."""

import re
import threading
from contextlib import ExitStack
from queue import SimpleQueue

from dsh_sidecar.testing.baro import SimulatedBaro
from tests.browser.unpacked import web_program
from tests.support.baros import add_remote
from tests.support.dsh import PATIENCE_S, Dsh
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

# Spares the tests dsh's directory picker.
_WORKSPACE_PLUGIN = """
export const inject = ['workspaceRegistry']
export async function apply(ctx) { await ctx.workspaceRegistry.create(process.cwd()) }
"""


class Web(ExitStack):
    """dsh keeps its port across restarts, as an open page needs."""

    def __init__(self, version, folder, **config):
        super().__init__()
        self.baro = self.enter_context(SimulatedBaro(folder / "bin"))
        self.sidecar = self.enter_context(Sidecar())
        self.repo = make_repository(folder / "calc")
        add_remote(self.repo)
        self.runs = Runs(self.sidecar, self.repo, self.baro)
        self.dsh = self.enter_context(Dsh(version, self.sidecar, self.repo))
        self.dsh.install("web", command=self.baro.command, **config)
        plugin = self.dsh.home / "workspace.mjs"
        plugin.write_text(_WORKSPACE_PLUGIN)
        self.dsh.patch("web", [{"insert": [{"id": "test-workspace", "name": plugin}]}])
        self._port = "0"
        self.is_first_visit = True

    def start(self):
        arguments = ["--profile", "web", "--no-open", "--port", self._port]
        self.process = self.dsh.spawn(*arguments, program=web_program(self.dsh.version))
        addresses = SimpleQueue()
        threading.Thread(target=_find_address, args=(self.process, addresses), daemon=True).start()
        address = addresses.get(timeout=PATIENCE_S)
        assert address, f"dsh web did not start: {self.process.stderr.read()}"
        self.login_url, self._port = address.groups()
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE_S)

    def record_of(self, goal):
        """The simulated baro's record of the run whose goal holds this text, once it has started."""
        return until(lambda: [record for record in self.baro.runs() if goal in record.goal])[-1]

    def empty_the_inbox(self):
        self.sidecar.start()
        for run in self.runs.call("run.list", state="live")["runs"]:
            self.runs.call("run.cancel", runId=run["runId"])
        for wanted in ({"review": "pending"}, {"failed": True}):
            for run in self.runs.call("run.list", **wanted)["runs"]:
                self.runs.call("run.discard", runId=run["runId"])


def _find_address(process, addresses):
    matches = (re.search(r"dsh web: (http://127\.0\.0\.1:(\d+)\S*)", line) for line in process.stdout)
    addresses.put(next(filter(None, matches), None))
