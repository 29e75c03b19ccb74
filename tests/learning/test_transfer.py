"""Import, export and reset."""

import copy
import json
import os

import msgspec
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from dsh_sidecar.client.learning_files import read_learning
from dsh_sidecar.learning.transfer import split_new_evidence
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import MAX_REQUEST_BYTES
from dsh_sidecar.sage.snapshot import BetaSnapshot
from tests.support.sage import (
    agent,
    counts,
    learned,
    original_snapshot,
    refusal,
    step,
    storage_file,
    task,
    teach,
)
from tests.support.sidecar import RpcError

STALE = "SAGE_STALE_LEARNING_REVISION"
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)
EXTREMES = st.sampled_from([0, -1, 1e-300, 1e15, -1e18, 1e18, 10**15, "", "\0"])


@pytest.fixture
def client(shared_sidecar):
    return shared_sidecar.connect()


def session_log(*snapshots):
    events = [
        {"type": "session", "version": 0},
        {"type": "user/message", "data": {"text": "sage/model-update"}},
    ]
    events += [{"type": "sage/model-update", "data": {"routeId": "r", "state": each}} for each in snapshots]
    return [json.dumps(event).encode() + b"\n" for event in events]


def test_an_export_round_trips(client):
    teach(client, 5, {"success": 0.2, "actualCost": 4}, learner="source")
    client.call("sage.import", snapshot=original_snapshot(), learner="source")
    export = client.call("sage.export", learner="source")
    assert client.call("sage.import", export=export, learner="copy") == {"revision": 6, "changed": True}
    assert client.call("sage.export", learner="copy") == export
    decisions = [
        client.call("sage.route", task=task(), learner=name)["decision"] for name in ("source", "copy")
    ]
    assert decisions[0] == decisions[1]
    assert client.call("sage.import", export=export, learner="copy") == {"revision": 6, "changed": False}


def test_a_stale_export_overwrites_newer_learning_only_when_told_to(client):
    teach(client, 2, learner="stale")
    export = client.call("sage.export", learner="stale")
    teach(client, 1, learner="stale")
    assert refusal(client, "sage.import", export=export, learner="stale").code == STALE
    assert refusal(client, "sage.import", export=export | {"revision": 99}, learner="stale").code == STALE
    assert sum(counts(client, learner="stale").values()) == 3
    assert client.call("sage.import", export=export, learner="stale", replace=True)["revision"] == 4
    assert sum(counts(client, learner="stale").values()) == 2


def test_a_learner_that_only_imports_takes_newer_exports_and_not_older(client):
    exports = [
        teach(client, 2, learner="main") and client.call("sage.export", learner="main") for _ in range(3)
    ]
    client.call("sage.import", export=exports[1], learner="mirror")
    assert refusal(client, "sage.import", export=exports[0], learner="mirror").code == STALE
    assert client.call("sage.import", export=exports[2], learner="mirror") == {"revision": 6, "changed": True}


def test_a_reset_forgets_one_learner_and_an_export_brings_it_back(client):
    teach(client, 2, learner="reset")
    teach(client, 1, learner="bystander")
    export, before = client.call("sage.export", learner="reset"), learned(client, learner="reset")
    assert client.call("sage.reset", learner="reset") == {"revision": 3}
    assert counts(client, learner="reset") == {}
    assert counts(client, learner="bystander")
    client.call("sage.import", export=export, learner="reset")
    assert learned(client, learner="reset") == before


def test_the_originals_evidence_changes_who_gets_the_work(client):
    config = {"agents": [agent("self", {"chat": 1}), agent("ada", {"code": 0.9}), agent("bo", {"code": 0.8})]}

    def owner():
        return client.call("sage.route", task=task(), config=config, learner="moved")["decision"][
            "assignments"
        ]

    assert owner() == {"work": "ada"}
    client.call("sage.import", snapshot=original_snapshot(40, successes=4, failures=36), learner="moved")
    assert owner() == {"work": "bo"}
    assert counts(client, learner="moved") == {("ada", "code"): 40}


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.data())
def test_snapshots_of_one_history_count_each_outcome_once_in_any_order(scores, data):
    moments = data.draw(st.lists(st.integers(0, len(scores)), min_size=1, max_size=6))
    seen, outcomes, total = None, 0.0, 0.0
    for moment in moments:
        so_far = sum(scores[:moment])
        snapshot = msgspec.convert(original_snapshot(moment, so_far, moment - so_far), BetaSnapshot)
        new, seen = split_new_evidence(snapshot, seen)
        for belief in new.skill_reliability.values():
            outcomes, total = outcomes + belief.observations, total + belief.observations * belief.average
    assert (outcomes, total) == pytest.approx((max(moments), sum(scores[: max(moments)])), abs=1e-9)


def places(value):
    """Every (container, key) within `value`."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@pytest.fixture(scope="module")
def samples(shared_sidecar):
    client = shared_sidecar.connect()
    outcome = {"success": 0.7, "actualCost": 1, "actualLatencyMs": 6e5}
    teach(client, 3, outcome, learner="sample", task=task(step("a"), step("b", "review", ["a"])))
    return {"export": client.call("sage.export", learner="sample"), "snapshot": original_snapshot()}


@given(st.sampled_from(["export", "snapshot"]), st.data())
def test_an_edited_import_is_refused_or_leaves_a_learner_that_works(shared_sidecar, samples, kind, data):
    edited = copy.deepcopy(samples[kind])
    container, key = data.draw(st.sampled_from(places(edited)))
    if isinstance(container, dict) and data.draw(st.integers(0, 3)) == 0:
        container[data.draw(st.text())] = container.pop(key)
    else:
        container[key] = data.draw(EXTREMES | JSON)
    with shared_sidecar.connect() as client:
        client.call("sage.reset", learner="fuzzed")
        try:
            client.call("sage.import", learner="fuzzed", **{kind: edited})
        except RpcError as error:
            assert error.code in ("SAGE_IMPORT_INVALID", "INVALID_PARAMS")  # noqa: PT017 - either end is right
            assert counts(client, learner="fuzzed") == {}
        teach(client, learner="fuzzed", task=task(budget=1e15, deadlineMs=1e15))
        assert all(0 <= skill["learned"] <= 1 for skill in learned(client, learner="fuzzed").values())
        assert client.call("sage.export", learner="fuzzed")["state"]["agents"]


@pytest.mark.parametrize("bound", [10**15, 1e18, -1e18, 2**53])
def test_any_number_at_its_bound_is_refused_or_still_round_trips_after_more_learning(client, samples, bound):
    edited = copy.deepcopy(samples["export"])
    outcome = {"success": 0.1, "actualCost": 2, "actualLatencyMs": 1e6}
    work = task(step("a"), step("b", "review", ["a"]), budget=1e15, deadlineMs=1e15)
    for container, key in places(edited):
        if isinstance(kept := container[key], int | float):
            container[key] = bound
            try:
                client.call("sage.import", export=edited, learner=f"at {bound}", replace=True)
            except RpcError as error:
                assert error.code in ("SAGE_IMPORT_INVALID", "INVALID_PARAMS")  # noqa: PT017 - either end is right
            else:
                teach(client, 2, outcome, learner=f"at {bound}", task=work)
                export = client.call("sage.export", learner=f"at {bound}")
                assert not client.call("sage.import", export=export, learner=f"at {bound}")["changed"]
            container[key] = kept


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"\n\n{text}\n\n".encode(),
    ],
)
def test_a_storage_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    path = tmp_path / "sage_router_learning.json"
    path.write_bytes(saved(json.dumps(storage_file(original_snapshot()), indent=2, ensure_ascii=False)))
    assert read_learning(str(path)) == {"snapshot": original_snapshot()}


@pytest.mark.parametrize("name", ["session.jsonl", "session.jsonl.zstd"])
def test_a_session_log_gives_its_last_whole_snapshot(tmp_path, name):
    lines = session_log(original_snapshot(1, 1, 0), original_snapshot(2, 1, 1), original_snapshot(3, 2, 1))
    lines[-1] = lines[-1][:-30]
    (tmp_path / name).write_bytes(b"".join(map(zstandard.compress, lines) if "zstd" in name else lines))
    assert read_learning(str(tmp_path / name)) == {"snapshot": original_snapshot(2, 1, 1)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (json.dumps(storage_file(original_snapshot())).encode()[:-9], "not valid JSON"),
        (json.dumps(storage_file(None)).encode(), "holds no learning"),
        (b"".join(session_log()), "holds no learning"),
        (b"".join([*session_log(), b'{"type":"sage/model-update"\n', b"{}\n"]), "Line 3"),
        (json.dumps(storage_file(original_snapshot())).encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"alpha": NaN}', "'alpha' is not a finite number"),
    ],
    ids=["empty", "cut", "unused", "log without SAGE", "broken line", "UTF-16", "deep", "NaN"],
)
def test_a_file_that_cannot_be_imported_says_why(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(SidecarError, match=cause):
        read_learning(str(tmp_path / "file"))


@given(st.sampled_from(["log.jsonl", "log.zstd"]), st.integers(0, 2000), st.binary(max_size=8), st.booleans())
def test_a_damaged_log_is_read_or_refused_and_never_crashes(tmp_path_factory, name, at, junk, is_cut):
    lines = session_log(original_snapshot(1, 1, 0), original_snapshot(2, 1, 1))
    whole = b"".join(map(zstandard.compress, lines) if "zstd" in name else lines)
    at %= len(whole)
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(whole[:at] + junk + (b"" if is_cut else whole[at + len(junk) :]))
    try:
        assert set(read_learning(str(path))) == {"snapshot"}
    except SidecarError as error:
        assert name in error.message  # noqa: PT017 - either end is right


def test_an_export_too_large_for_a_request_is_imported_by_its_path(client, tmp_path):
    snapshot, belief = original_snapshot(), {"alpha": 9, "beta": 4}
    skills = [f"{number}-{'s' * 190}" for number in range(20)]
    snapshot["skillReliability"] = {f"a{n}\0{skill}": belief for n in range(1000) for skill in skills}
    client.call("sage.import", snapshot=snapshot, learner="large")
    export, path = client.call("sage.export", learner="large"), tmp_path / "learning.json"
    assert path.write_text(json.dumps(export)) > MAX_REQUEST_BYTES
    assert client.call("sage.import", exportPath=str(path), learner="large-copy")["changed"]
    assert client.call("sage.export", learner="large-copy") == export


def test_a_path_that_holds_no_export_is_refused(client, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "other.json").write_text('{"format": "other"}')
    for path in (
        "learning.json",
        tmp_path,
        tmp_path / "pipe",
        tmp_path / "gone",
        tmp_path / "other.json",
        "/\0",
    ):
        assert refusal(client, "sage.import", exportPath=str(path)).code == "SAGE_IMPORT_INVALID"
