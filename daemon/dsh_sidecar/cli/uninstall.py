import sys

from dsh_sidecar import paths
from dsh_sidecar.cli.leaving import live_runs, print_fates
from dsh_sidecar.cli.output import print_error
from dsh_sidecar.client.lifecycle import stop_daemon
from dsh_sidecar.install.files import explaining_file_errors
from dsh_sidecar.install.profiles import dsh_home, profiles_in
from dsh_sidecar.install.service import remove_service
from dsh_sidecar.keeper import standby
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import plain


def command() -> None:
    """Undo `setup`, and keep the data.

    Removes the plugin from every dsh profile, removes the service and stops the daemon. It cancels
    no run, and says what becomes of each.

    Example: dsh-sidecar uninstall
    """
    runs = live_runs()
    with explaining_file_errors():
        is_complete = _remove_plugins()
        if remove_service():
            print("Removed dsh-sidecar.socket and dsh-sidecar.service.")
    if stop_daemon():
        print("Stopped the daemon.")
    standby.dismiss(paths.state_dir())
    print(plain(f"Kept the runs and the learning in {paths.state_dir()}"))
    print_fates(
        runs,
        credentials="Credentials are forgotten now, so a run that needs one also waits for `dsh-sidecar resume`.",
    )
    sys.exit(0 if is_complete else 1)


def _remove_plugins() -> bool:
    """One broken profile does not keep the plugin in the others."""
    is_complete = True
    for profile in profiles_in(dsh_home()):
        try:
            if profile.uninstall():
                print(plain(f"Removed the plugin from dsh's {profile.name} profile."))
        except SidecarError as error:
            print_error(error, as_json=False)
            is_complete = False
    return is_complete
