"""A dsh that stays up between turns, with driver.js inside it to do what a person would."""

import json
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deepseek_harness import DeepSeekHarness

from dsh_sidecar.testing.model import script
from tests.browser.unpacked import web_program
from tests.support.dsh import PATIENCE_S
from tests.support.waiting import until

MODEL = "deepseek-v4-pro"


class DriverError(Exception):
    pass


class DrivenDsh:
    def __init__(self, dsh, profile, rows, config):
        self._dsh = dsh
        self._socket = dsh.sidecar.root / f"driver-{uuid.uuid4().hex[:8]}.sock"
        driver = {
            "id": "driver",
            "name": Path(__file__).with_name("driver.js"),
            "config": {"socket": self._socket},
        }
        dsh.install(profile, **config)
        dsh.patch(profile, [{"insert": [driver]}, *rows])

    def order(self, *words):
        until(self._socket.exists, PATIENCE_S)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE_S)
            connection.connect(str(self._socket))
            connection.sendall(json.dumps(words).encode() + b"\n")
            with connection.makefile("rb") as replies:
                reply = json.load(replies)
        if "error" in reply:
            raise DriverError(reply["error"])
        return reply["result"]

    def resume(self, session):
        self.order("resume", session, MODEL)

    def say(self, session, *steps):
        """A turn in a session that the SDK did not open. Returns every tool result of the conversation."""
        prompt = f"<{session}> {uuid.uuid4().hex} {script(*steps)}"
        self.order("say", session, prompt)
        until(lambda: any(prompt in request.user_texts for request in self._requests(session)))
        self.until_idle(session)
        return self.heard(session).tool_results

    def until_idle(self, session):
        until(lambda: self.order("status", session) == "idle", PATIENCE_S)

    def heard(self, session):
        """The newest model request of `session`, which holds its whole conversation."""
        return self._requests(session)[-1]

    def notices(self, session):
        return [text for text in self.heard(session).user_texts if text.startswith("background job")]

    def _requests(self, session):
        def is_own(request):
            scripted = [text for text in request.user_texts if "SCRIPT:" in text]
            is_child = "structured_output" in request.tools
            return scripted and scripted[0].startswith(f"<{session}>") and not is_child

        return list(filter(is_own, self._dsh.model.requests))


class WebDsh(DrivenDsh):
    """The web profile's host, with no browser, and one session `a` opened as a browser would open it."""

    def __init__(self, dsh, **config):
        super().__init__(dsh, "web", [], config)
        process = dsh.spawn("--profile", "web", "--no-open", "--port", "0", program=web_program(dsh.version))
        assert any(line.startswith("dsh web:") for line in process.stdout), process.stderr.read()
        self.order("create", "a")


class LiveDsh(DrivenDsh):
    """The SDK profile, with its makers' client for the turns."""

    def __init__(self, dsh, *rows, **config):
        super().__init__(dsh, "sdk", rows, config)
        self._turns = dsh.enter_context(ThreadPoolExecutor(4))
        self._harness = DeepSeekHarness(
            dsh_bin=str(dsh.runtime.dsh),
            dsh_home=str(dsh.home),
            cwd=str(dsh.workspace),
            env=dsh.env,
            model=MODEL,
            initialize_timeout_seconds=PATIENCE_S,
            shutdown_timeout_seconds=30,
        )
        self._harness.start()
        self._process = self._harness.client._proc
        dsh.callback(self.shut_down)

    def begin(self, session, *steps):
        """Starts a turn, and returns a future of the tool results that the model got in it."""
        return self._turns.submit(self._turn, session, steps)

    def turn(self, session, *steps):
        return self.begin(session, *steps).result(PATIENCE_S)

    def _turn(self, session, steps):
        earlier = len(self.heard(session).tool_results) if self._requests(session) else 0
        self._harness.run(f"<{session}> {script(*steps)}", session_id=session)
        return self.heard(session).tool_results[earlier:]

    @property
    def stderr(self):
        return "\n".join(self._harness.client._stderr_lines)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def shut_down(self):
        self._harness.close()
        self._process.stdout.close()
        self._process.stderr.close()
