"""A damaged row of learning leads to a rebuild from the journal, and an unknown field does not."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support.sage import route, teach
from tests.support.sidecar import RpcError, Sidecar
from tests.support.waiting import until


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A state folder with a checkpoint, later outcomes and an open route, and what it has learned."""
    with Sidecar() as sidecar:
        client = sidecar.start().connect()
        teach(client, 35, {"success": 0.6, "actualCost": 1})
        route_id, export = route(client), client.call("sage.export")
        sidecar.kill()
        folder = shutil.copytree(sidecar.state, tmp_path_factory.mktemp("saved") / "state")
    return folder, route_id, export


def start_after(sidecar, folder, *statements):
    shutil.copytree(folder, sidecar.state)
    with contextlib.closing(sqlite3.connect(sidecar.state / "sidecar.db")) as database, database:
        database.create_function("with_more_fields", 1, with_more_fields)
        for statement in statements:
            assert database.execute(statement).rowcount
    sidecar.start()


def with_more_fields(stored):
    def widened(record):
        is_record = {"success", "steps", "evidence", "routeId", "state", "totals"}.intersection(record)
        return record | {"fromALaterRelease": 1} if is_record else record

    return json.dumps(json.loads(stored, object_hook=widened)).encode()


def answer(sidecar, method, **params):
    """Asks again while the database is being rebuilt."""

    def ask():
        with contextlib.suppress(OSError, RpcError), sidecar.connect() as client:
            return client.call(method, **params)

    return until(ask)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE sage_learners SET revision = 'many'",
        "UPDATE sage_learners SET revision = 34",
        "UPDATE sage_checkpoints SET body = substr(body, 1, 40)",
        "UPDATE sage_checkpoints SET body = replace(CAST(body AS TEXT), '\"version\":1', '\"version\":[]')",
        "UPDATE sage_outcomes SET event = CAST(x'7bff' AS TEXT) WHERE revision = 34",
        "UPDATE sage_outcomes SET event = replace(CAST(event AS TEXT), 'steps', 'stXps') WHERE revision = 34",
        "UPDATE sage_routes SET plan = 7 WHERE revision IS NULL",
        "UPDATE sage_routes SET revision = x'ff' WHERE revision IS NULL",
    ],
)
def test_a_damaged_row_is_rebuilt_with_nothing_lost(sidecar, saved, statement):
    folder, route_id, export = saved
    start_after(sidecar, folder, statement)
    assert answer(sidecar, "sage.export") == export
    assert answer(sidecar, "sage.report", routeId=route_id, outcome=True) == {"revision": 36}
    assert list(sidecar.state.glob("sidecar.db.damaged-*"))


def test_an_unknown_field_is_not_damage(sidecar, saved):
    folder, route_id, export = saved
    columns = {"sage_checkpoints": "body", "sage_outcomes": "event", "sage_routes": "plan"}
    start_after(sidecar, folder, *(f"UPDATE {t} SET {c} = with_more_fields({c})" for t, c in columns.items()))
    client = sidecar.connect()
    assert client.call("sage.export") == export
    assert client.call("sage.report", routeId=route_id, outcome=True) == {"revision": 36}
    assert not list(sidecar.state.glob("sidecar.db.damaged-*"))


def test_a_lane_card_that_an_earlier_release_left_damaged_stops_nothing(sidecar):
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1"
    start_after(sidecar, fixture / "state", "INSERT INTO sage_lanes VALUES ('codex', x'7b226c')")
    stats = json.loads((fixture / "expected.json").read_text())["stats"]
    assert answer(sidecar, "sage.stats")["revision"] == stats["revision"]
