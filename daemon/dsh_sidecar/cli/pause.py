from dsh_sidecar.cli.options import Json, OnlyLane
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.lanes import PauseQueue
from dsh_sidecar.protocol.methods import QUEUE_PAUSE
from dsh_sidecar.text import plain


def command(lane: OnlyLane = None, as_json: Json = False) -> None:
    """Hold the queue, or one lane, until `resume`.

    Runs under way go on.

    Example: dsh-sidecar pause --lane claude
    """
    queue = call(QUEUE_PAUSE, PauseQueue(lane))
    if as_json:
        print_json(queue)
        return
    paused, option = (f"the lane {lane}", f" --lane {lane}") if lane else ("the queue", "")
    print(plain(f"Paused {paused}, until `dsh-sidecar resume{option}`. Runs under way go on."))
    print(f"{queue.running} running, {queue.queued} queued.")
