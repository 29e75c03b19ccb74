import sys

from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.cli.watching import await_run, print_outcome, watch_run


def command(run_id: RunId, as_json: Json = False) -> None:
    """Watch a run until it ends.

    Ctrl-C only stops watching. With --json, each change is one Run.

    Example: dsh-sidecar follow 3fa9
    """
    try:
        if as_json:
            print_json(await_run(run_id, lambda run: None if run.outcome else print_json(run)))
        else:
            print_outcome(watch_run(run_id), as_json=False)
    except KeyboardInterrupt:
        print(f"Stopped watching. The run goes on; `dsh-sidecar cancel {run_id}` stops it.", file=sys.stderr)
        raise
