"""A stand-in for the plugin's shim, to test the daemon's decisions without booting dsh."""

import socket
import threading
import uuid

import pytest

from tests.support.sidecar import RawClient, RpcError
from tests.support.waiting import until


class Shim:
    """`received` holds the params of each thing that the daemon sent, by method."""

    def __init__(self, runs, greeting=None, **config):
        self.received = {
            name: []
            for name in ("dsh.approve", "dsh.early", "dsh.job", "dsh.panel", "dsh.started", "dsh.warn")
        }
        self.answers = {"dsh.approve": {"outcome": "allowed-once"}, "dsh.job": {"jobId": "baro-1"}}
        self._runs = runs
        self._replies = {}
        self._client = RawClient(runs.sidecar.socket, timeout=None)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        config = {"command": runs.baro.command, "env": {"HOME": str(runs.sidecar.home)}} | config
        self.request("dsh.attach", **{"protocol": 1, "config": config, "sessions": ["a"]} | (greeting or {}))

    def close(self):
        if self._reader.is_alive():
            self._client.socket.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._client.close()

    def send(self, method, **params):
        return self._client.send(method, **params)

    def result(self, request_id):
        reply = until(lambda: self._replies.get(request_id))
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def request(self, method, **params):
        return self.result(self.send(method, **params))

    def session(self, session_id="a", **facts):
        directory = str(self._runs.repo)
        usual = {"cwd": directory, "workspace": directory, "sandbox": "workspace-write", "approval": "ask"}
        return {"id": session_id} | usual | facts

    def begin(self, tool, arguments, **facts):
        params = {"callId": uuid.uuid4().hex, "lineage": [self.session()]} | facts
        return self.send("dsh.call", tool=tool, arguments=arguments, **params)

    def call(self, tool, arguments, **facts):
        """A whole call, with the receipt for its answer."""
        call_id, result = facts.pop("callId", uuid.uuid4().hex), {}
        try:
            result = self.result(self.begin(tool, arguments, callId=call_id, **facts))
        finally:
            self.request("dsh.received", callId=call_id, settles=result.get("settles"))
        return result

    def refusal(self, tool, arguments, **facts):
        with pytest.raises(RpcError) as raised:
            self.call(tool, arguments, **facts)
        return f"{raised.value.code} {raised.value.message}"

    def background(self, goal="Add the helpers", **facts):
        return self.call("delegate", {"prompt": goal, "run_in_background": True}, **facts)["value"]["runId"]

    def notices(self):
        ends = [job["end"] for job in self.received["dsh.job"] if job["end"]]
        return [end["detail"] for end in ends if end["announce"]]

    def catch_up(self, session_id="a"):
        """Returns once the daemon has sent all that the session is owed."""
        self.request("dsh.session", sessionId=session_id, open=True)

    def _read(self):
        try:
            while True:
                self._take(self._client.read())
        except OSError:
            return

    def _take(self, message):
        if "method" not in message:
            self._replies[message["id"]] = message
            return
        method, answer = message["method"], self.answers.get(message["method"])
        self.received[method].append(message["params"])
        if "id" in message and answer:
            outcome = "error" if "message" in answer else "result"
            self._client.write({"jsonrpc": "2.0", "id": message["id"], outcome: answer})
