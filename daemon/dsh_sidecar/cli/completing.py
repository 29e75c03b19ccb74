"""What the shell offers at a Tab. It never starts a daemon."""

import re
from contextlib import suppress

from dsh_sidecar.client.connection import call_if_up
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import LANE_LIST, RUN_LIST
from dsh_sidecar.protocol.rpc import Empty
from dsh_sidecar.protocol.runs import ListRuns

_OFFERED_RUNS = 200


def run_ids() -> list[tuple[str, str]]:
    listed = call_if_up(RUN_LIST, ListRuns(limit=_OFFERED_RUNS, brief=True))
    # zsh evaluates what it is given, and a label is anybody's text.
    return [(run.run_id, re.sub(r"[^\w.,-]+", " ", run.label)) for run in listed.runs] if listed else []


def lane_names() -> list[str]:
    from dsh_sidecar.settings.files import load_config

    if listed := call_if_up(LANE_LIST, Empty()):
        return [lane.name for lane in listed.lanes]
    with suppress(SidecarError):
        return list(load_config().lanes)
    return []
