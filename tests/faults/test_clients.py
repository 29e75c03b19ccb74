"""Clients that misbehave. None stops the others or grows the daemon without bound."""

import contextlib
import json
import os
import select
import socket
import subprocess
import sys

import psutil
import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sidecar import RpcError
from tests.support.waiting import until

MIB = 2**20


def memory(runs):
    return psutil.Process(runs.sidecar.pid).memory_info().rss


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"


@pytest.mark.parametrize("method", ["run.get", "run.wait"])
def test_a_client_that_floods_and_never_reads_is_made_to_wait(runs, method):
    run_id = runs.wait(runs.start())["runId"]
    before = memory(runs)
    flood, sent = runs.sidecar.connect().socket, 0
    flood.setblocking(False)
    unsent = b""
    while sent < 64 * MIB and select.select([], [flood], [], 1)[1]:
        unsent = unsent or request(method, runId=run_id) * 500
        with contextlib.suppress(BlockingIOError):
            count = flood.send(unsent)
            sent, unsent = sent + count, unsent[count:]
        assert runs.call("hello")
    assert sent < 8 * MIB
    assert memory(runs) - before < 24 * MIB
    assert runs.outcome(runs.start())["classification"] == "succeeded"


def test_an_endless_line_is_not_held_in_memory(runs):
    before, client = memory(runs), runs.sidecar.connect()
    for _ in range(200):
        client.socket.sendall(b"x" * MIB)
    assert client.read()["error"]["data"]["code"] == "REQUEST_TOO_LARGE"
    assert memory(runs) - before < 32 * MIB


def test_five_hundred_clients_wait_for_one_run(runs):
    runs.baro.script(Scenario(hold=["intake"]))
    run_id = runs.start()
    clients = [runs.sidecar.connect() for _ in range(500)]
    waits = [client.send("run.wait", runId=run_id) for client in clients]
    assert runs.get(run_id)["state"] == "running"
    runs.baro.release("intake")
    outcomes = [
        client.result(wait)["outcome"]["classification"] for client, wait in zip(clients, waits, strict=True)
    ]
    assert outcomes == ["succeeded"] * 500


def test_too_many_requests_on_one_connection_are_refused(runs):
    runs.baro.script(Scenario(hold=["intake"]))
    client, run_id = runs.sidecar.connect(), runs.start()
    last = [client.send("run.wait", runId=run_id) for _ in range(1025)][-1]
    with pytest.raises(RpcError, match="1024 requests under way"):
        client.result(last)


def test_clients_that_vanish_in_mid_call_leave_nothing_and_their_cancel_holds(runs):
    runs.baro.script(Scenario(hold=["intake"]))
    run_id = runs.start()
    daemon = psutil.Process(runs.sidecar.pid)
    until(lambda: runs.baro.reached("intake"))
    before = daemon.num_fds()
    for text in (request("run.wait", runId=run_id), request("run.watch"), b'{"jsonrpc":"2.') * 30:
        with runs.sidecar.connect() as client:
            client.socket.sendall(text)
    assert runs.get(run_id)["state"] == "running"
    until(lambda: daemon.num_fds() <= before)
    with runs.sidecar.connect() as client:
        client.socket.sendall(request("run.cancel", runId=run_id))
    assert runs.outcome(run_id)["classification"] == "cancelled"
    assert "level=error" not in runs.sidecar.log()


@pytest.mark.skipif(os.geteuid() != 0, reason="changing uid needs root")
def test_another_user_is_refused_even_if_the_socket_is_opened_up(runs):
    path = runs.sidecar.socket
    for opened in (path, path.parent, path.parent.parent, runs.sidecar.root):
        opened.chmod(0o777)
    script = f"""
import os, socket
os.setuid(65534)
client = socket.socket({socket.AF_UNIX:d})
client.connect({str(path)!r})
print(client.recv(999).decode())
"""
    reply = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert json.loads(reply)["error"]["data"]["code"] == "FORBIDDEN"
