from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.orchestration import orchestration_instead, print_orchestration
from dsh_sidecar.cli.watching import await_run, print_outcome
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_CANCEL
from dsh_sidecar.protocol.orchestration import SAGE_CANCEL


def command(run_id: RunId, as_json: Json = False) -> None:
    """Stop a run or an orchestration, with all its processes.

    Example: dsh-sidecar cancel 3fa9
    """
    try:
        print_outcome(await_run(run_id, method=RUN_CANCEL), as_json=as_json)
    except SidecarError as error:
        print_orchestration(orchestration_instead(error, SAGE_CANCEL, run_id), as_json=as_json)
