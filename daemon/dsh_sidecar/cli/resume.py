from dsh_sidecar.cli import describe
from dsh_sidecar.cli.options import Env, Json, OnlyLane, variables
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.cli.overview import MOST_RUNS
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.lanes import ResumeQueue
from dsh_sidecar.protocol.methods import QUEUE_RESUME, RUN_LIST
from dsh_sidecar.protocol.runs import ListRuns
from dsh_sidecar.text import plain


def command(lane: OnlyLane = None, env: Env = None, as_json: Json = False) -> None:
    """Let held runs go on.

    It ends a pause, be it yours or for a usage limit or a login. A run that lost its credentials in a
    reboot takes them from this shell.

    Example: dsh-sidecar resume --env OPENAI_API_KEY
    """
    queue = call(QUEUE_RESUME, ResumeQueue(lane, variables(env)))
    if as_json:
        print_json(queue)
        return
    resumed = f"the lane {lane}" if lane else "the queue"
    print(plain(f"Resumed {resumed}: {queue.running} running, {queue.queued} queued."))
    if queue.is_paused:
        print("The whole queue is still paused. `dsh-sidecar resume` ends that.")
        return
    for run in call(RUN_LIST, ListRuns(state="queued", limit=MOST_RUNS, brief=True)).runs:
        if run.hold:
            print(plain(f"{run.run_id} is still held: {describe.hold_line(run.hold)}"))
