from dsh_sidecar.cli import describe
from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json, print_table
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.lanes import LaneReport
from dsh_sidecar.protocol.methods import LANE_LIST
from dsh_sidecar.protocol.rpc import Empty
from dsh_sidecar.text import duration, plain

_HEADER = ["LANE", "STATE", "RUNNING", "ATTEMPTS", "PASSED", "PER SOLVED", "TIME", "LANDED"]


def command(as_json: Json = False) -> None:
    """Show each lane's state and how well it has done.

    A lane is a named way to run baro, from config.toml or dsh. PER SOLVED is its whole cost for each goal
    that it solved, TIME is for one attempt, and LANDED is the share of its passes that you landed.

    Example: dsh-sidecar lanes
    """
    queue = call(LANE_LIST, Empty())
    if as_json:
        print_json(queue)
        return
    print_table(_HEADER, list(map(_row, queue.lanes)), optional=["TIME", "ATTEMPTS", "RUNNING", "PER SOLVED"])
    print(f"\n{queue.running} running, {queue.queued} queued.")
    if queue.is_paused:
        print("The queue is paused, until `dsh-sidecar resume`.")
    for lane in queue.lanes:
        if lane.hold:
            print(plain(describe.hold_line(lane.hold)))


def _row(lane: LaneReport) -> list[str]:
    return [
        lane.name,
        lane.state,
        str(lane.running),
        str(lane.attempts),
        _share(lane.pass_rate),
        describe.dollars(lane.cost_per_solved_usd),
        "-" if lane.mean_active_ms is None else duration(lane.mean_active_ms),
        _share(lane.landed_share),
    ]


def _share(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.0%}"
