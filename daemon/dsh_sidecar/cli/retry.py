from dsh_sidecar.cli.options import Detach, Json, RunId, variables
from dsh_sidecar.cli.submitting import submit
from dsh_sidecar.client.connection import call


def command(run_id: RunId, detach: Detach = False, as_json: Json = False) -> None:
    """Start a finished run's goal again.

    It has the same settings. The values of its --env were not kept, so they are taken from this shell.

    Example: dsh-sidecar retry 3fa9
    """
    run = call("run.get", {"runId": run_id})
    submit(
        "run.retry",
        {"runId": run["runId"], "env": variables(run["envNames"])},
        detach=detach,
        as_json=as_json,
    )
