"""The public contract, spoken by a raw client and checked against `schemas/`."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_sidecar.protocol.rpc import MAX_REQUEST_BYTES
from dsh_sidecar.protocol.schemas import schema_files
from dsh_sidecar.testing.baro import Scenario
from tests.support.repository import make_repository
from tests.support.sidecar import RpcError, Sidecar

ROOT = Path(__file__).parents[2]
SCHEMAS = ROOT / "schemas"
METHODS = json.loads((SCHEMAS / "methods.json").read_text())


def check(value, file):
    jsonschema.validate(value, json.loads((SCHEMAS / file).read_text()))
    return value


@pytest.fixture(scope="module")
def daemon():
    with Sidecar() as sidecar:
        yield sidecar.start()


def test_the_schemas_are_not_stale():
    """`python -m dsh_sidecar.protocol.schemas` rewrites them."""
    assert {file.name: file.read_text() for file in SCHEMAS.glob("*.json")} == schema_files()


def test_real_requests_replies_and_notifications_match_the_schemas(runs):
    client = runs.sidecar.connect()

    def call(method, **params):
        check(params, METHODS[method]["params"])
        return check(client.call(method, **params), METHODS[method]["result"])

    runs.baro.script(Scenario(question="Which?", hold=["S1"]))
    assert call("hello")["protocol"] == 1
    call("run.watch")
    run_id = call("run.start", **runs.params())["runId"]
    runs.until(run_id, lambda run: run["question"])
    call("run.get", runId=run_id)
    call("run.answer", runId=run_id, text="This one")
    runs.until(run_id, lambda run: run["progress"]["completed"])
    call("run.send", runId=run_id, storyId="S1", text="Hello")
    assert call("run.cancel", runId=run_id) == call("run.wait", runId=run_id) == call("run.list")["runs"][0]
    call("run.clean")
    notification = client.notifications[0] if client.notifications else client.read()
    assert notification["method"] == "run.changed"
    check(notification["params"], METHODS["run.changed"]["params"])
    with pytest.raises(jsonschema.ValidationError):
        check(call("run.get", runId=run_id) | {"state": "done"}, METHODS["run.get"]["result"])


def test_requests_on_one_connection_run_concurrently(runs):
    runs.baro.script(Scenario(hold=["intake"]))
    client, run_id = runs.sidecar.connect(), runs.start()
    waiting = client.send("run.wait", runId=run_id)
    assert client.call("run.get", runId=run_id)["state"] == "running"
    runs.baro.release("intake")
    assert client.result(waiting)["state"] == "finished"


def test_a_client_that_closes_its_sending_half_still_gets_its_reply(runs):
    client = runs.sidecar.connect()
    client.socket.sendall(
        json.dumps(
            {"jsonrpc": "2.0", "id": "a", "method": "run.wait", "params": {"runId": runs.start()}}
        ).encode()
    )
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read()["result"]["state"] == "finished"
    assert client.socket.recv(1) == b""


def test_listing_filters_and_pages(runs, tmp_path):
    program = runs.program("emit(**DONE)")
    ids = [runs.wait(runs.start(command=program))["runId"] for _ in range(17)][::-1]
    runs.baro.script(Scenario(hold=["intake"]))
    runs.sidecar.configure(maxRuns=1)
    other = make_repository(tmp_path / "other")
    running, queued = runs.start(cwd=str(other)), runs.start(cwd=str(other))

    def listed(**params):
        return [run["runId"] for run in runs.call("run.list", **params)["runs"]]

    assert listed(limit=3) + listed(before=ids[0], limit=2) == [queued, running, *ids[:3]]
    assert listed(state="live") == listed(cwd=str(other)) == listed(cwd=f"{other}/") == [queued, running]
    assert (listed(state="running", limit=1), listed(state="finished", brief=True)) == ([running], ids)
    shared_digit = next(digit for digit in "0123456789abcdef" if sum(i[0] == digit for i in ids) > 1)
    with pytest.raises(RpcError, match="Give more of the id"):
        runs.get(shared_digit)


@pytest.mark.parametrize(
    ("text", "number", "code", "request_id"),
    [
        (b"not json", -32700, "PARSE_ERROR", None),
        (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', -32700, "PARSE_ERROR", None),
        (b'{"x":' + b"[" * 100_000, -32700, "PARSE_ERROR", None),
        (b"[1,2", -32700, "PARSE_ERROR", None),
        (b'{"jsonrpc":2,"id":1,"meth', -32700, "PARSE_ERROR", None),
        (b"[]", -32600, "INVALID_REQUEST", None),
        (b'{"id":7,"method":"hello"}', -32600, "INVALID_REQUEST", 7),
        (b'{"jsonrpc":"2.0","id":7}', -32600, "INVALID_REQUEST", 7),
        (b'{"jsonrpc":"2.0","id":7,"method":"nope"}', -32601, "METHOD_NOT_FOUND", 7),
        (b'{"jsonrpc":"2.0","id":"a","method":"run.get","params":["x"]}', -32602, "INVALID_PARAMS", "a"),
        (b'{"jsonrpc":"2.0","id":7,"method":"run.get","params":{"runId":"zz"}}', -32000, "RUN_NOT_FOUND", 7),
        (b"x" * (MAX_REQUEST_BYTES + 200_000), -32000, "REQUEST_TOO_LARGE", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_gets_its_error_and_the_connection_goes_on(
    daemon, text, number, code, request_id
):
    client = daemon.connect()
    client.socket.sendall(text + b"\n")
    reply = client.read()
    check(reply["error"], "Error.json")
    assert (reply["error"]["code"], reply["error"]["data"]["code"], reply["id"]) == (number, code, request_id)
    assert client.call("hello")


def test_a_notification_gets_no_reply(daemon):
    client = daemon.connect()
    client.write({"jsonrpc": "2.0", "method": "hello"})
    client.write({"jsonrpc": "2.0", "method": "nope"})
    client.write({"jsonrpc": "2.0", "id": 0, "method": "hello", "params": None})
    assert client.read()["id"] == 0


def test_requests_split_at_any_byte_are_framed_the_same(daemon):
    client, other = daemon.connect(), daemon.connect()
    text = '{"jsonrpc":"2.0","id":"é","method":"hello"}\r\n\n{"jsonrpc":"2.0","id":2,"method":"hello"}\n'.encode()
    for cut in range(1, len(text)):
        client.socket.sendall(text[:cut])
        other.call("hello")
        client.socket.sendall(text[cut:])
        assert [client.read()["id"], client.read()["id"]] == ["é", 2]


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def requests(draw):
    method = draw(st.sampled_from(sorted(name for name in METHODS if name.startswith(("run.", "sage.")))))
    schema = json.loads((SCHEMAS / METHODS[method]["params"]).read_text())
    names = list(schema["$defs"][schema["$ref"].rpartition("/")[2]]["properties"]) or ["x"]
    return method, draw(st.dictionaries(st.sampled_from(names), st.text(max_size=8) | VALUES, max_size=3))


@given(requests(), st.binary(max_size=30))
def test_no_request_is_answered_with_an_internal_error_or_silence(daemon, request, junk):
    with daemon.connect() as client:
        client.socket.sendall(junk + b"\n")
        client.write({"jsonrpc": "2.0", "id": "mine", "method": request[0], "params": request[1]})
        client.socket.shutdown(socket.SHUT_WR)
        while (reply := client.read())["id"] != "mine":
            assert reply["error"]["data"]["code"] in ("PARSE_ERROR", "INVALID_REQUEST")
        assert "result" in reply or reply["error"]["data"]["code"] != "INTERNAL", daemon.log()


def test_the_example_in_the_manual_runs(runs):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "protocol.md").read_text(), re.S)
    env = runs.sidecar.env | {"PATH": f"{runs.baro.folder}:{runs.sidecar.env['PATH']}"}
    printed = subprocess.run(
        [sys.executable, "-c", example], env=env, cwd=runs.repo, capture_output=True, text=True
    )
    assert "baro succeeded." in printed.stdout, printed.stderr
