"""Fuzzes what parses other people's bytes: baro's output, requests and imports.

    uv run --with atheris python -m tests.faults.fuzz events -max_total_time=60

That is coverage-guided. The tests run the same targets on seeded mutations of the same samples.
"""

import contextlib
import importlib
import json
import sys
import tempfile
from pathlib import Path

import msgspec

from dsh_sidecar.baro.fold import fold
from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.baro.verdict import judge
from dsh_sidecar.client.learning_files import read_learning
from dsh_sidecar.keeper.masking import Masker
from dsh_sidecar.keeper.output import Output
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.schemas import all_methods
from dsh_sidecar.server.parsing import parse_envelope, parse_params
from tests.support.runs import line

SECRET = "sk-4F9a7c21d8E3b6054a1f"
METHODS = {method.name: method for method in all_methods()}
MASKER = Masker(masking_rules([SECRET]))


def events(data):
    """Through the keeper's framing and masking, cut in two, and then the fold and the verdict."""
    with tempfile.TemporaryFile() as file:
        output = Output(file.fileno(), cap=10**9, essential_marks=[], mask=MASKER.mask)
        output.take(data[: len(data) // 2])
        output.take(data[len(data) // 2 :])
        output.end()
        output.flush()
        file.seek(0)
        saved = file.read()
    assert f'"text":"{SECRET}'.encode() not in saved
    state = Folded()
    fold(state, saved, 0)
    verdict = judge(state, stopped=None, exit_code=1, stderr="", pushes=True, now=0)
    assert len(verdict.reason) <= 500
    assert verdict.classification != "succeeded" or b"true" in data
    assert msgspec.json.decode(msgspec.json.encode(state), type=Folded) == state


def requests(data):
    message = parse_envelope(data)
    try:
        if isinstance(message, SidecarError):
            raise message
        if method := METHODS.get(message.method):
            parse_params(method, message.params)
    except SidecarError as error:
        msgspec.json.encode([error.message, error.data])


def imports(data):
    with tempfile.TemporaryFile(buffering=0) as file, contextlib.suppress(SidecarError):
        file.write(data)
        params = read_learning(f"/proc/self/fd/{file.fileno()}")
        parse_params(METHODS["sage.import"], msgspec.Raw(json.dumps(params).encode()))


def _request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


_SNAPSHOT = {
    "revision": 1,
    "reliability": {"a": {"alpha": 3, "beta": 2}},
    "skillReliability": {},
    "synergy": {},
}
SAMPLES = {
    events: [
        line(
            "replan",
            added=[{"id": "S1", "title": "One", "depends_on": ["S0"]}],
            ts="2027-01-02T08:00:00.000Z",
        )
        + line("activity", id="S1", text=f"key={SECRET}")
        + line("token_usage", input_tokens=5, cost_usd=0.1),
        line("conversation_response", request_id="q", questions=[{"text": "Which?"}])
        + line("conversation_needs_input"),
        line(
            "done",
            success=False,
            abort_reason="verification failed",
            verification={"commands": [{"tail": SECRET}]},
        ),
    ],
    requests: [
        _request("run.start", goal="Go", cwd="/", env={"A": "b"}, timeoutMs=5),
        _request("sage.route", task={"taskId": "t", "requirements": [{"name": "code", "weight": 1.5}]}),
    ],
    imports: [
        json.dumps({"tables": {"state": {"global": _SNAPSHOT}}}).encode(),
        line("turn/start") + line("sage/model-update", data={"state": _SNAPSHOT}),
    ],
}


def main():
    atheris = importlib.import_module("atheris")
    [target] = [target for target in SAMPLES if target.__name__ == sys.argv[1]]
    atheris.instrument_all()
    with tempfile.TemporaryDirectory() as corpus:
        for number, sample in enumerate(SAMPLES[target]):
            Path(corpus, str(number)).write_bytes(sample)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], target)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
