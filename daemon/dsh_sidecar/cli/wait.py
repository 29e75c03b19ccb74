from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.watching import await_run, exit_with_outcome


def command(run_id: RunId, as_json: Json = False) -> None:
    """Wait for a run to end, and exit as `run` would.

    Example: dsh-sidecar wait 3fa9 && git push
    """
    exit_with_outcome(await_run(run_id), as_json=as_json)
