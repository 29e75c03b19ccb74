from typing import Annotated

import typer

from dsh_sidecar import __version__
from dsh_sidecar.client.connection import call
from dsh_sidecar.client.lifecycle import stop_daemon
from dsh_sidecar.install import service
from dsh_sidecar.install.files import explaining_file_errors
from dsh_sidecar.install.launch import own_record
from dsh_sidecar.install.moving_in import import_learning, learning_to_import
from dsh_sidecar.install.profiles import Profile, dsh_home, readable_profiles
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import HELLO
from dsh_sidecar.protocol.rpc import Empty
from dsh_sidecar.settings.files import load_config
from dsh_sidecar.text import plain


def command(
    names: Annotated[
        list[str] | None,
        typer.Option("--profile", metavar="NAME", help="A dsh profile, by default web. Repeatable."),
    ] = None,
    wants_service: Annotated[
        bool | None,
        typer.Option(
            "--service/--no-service",
            show_default=False,
            help="Without the service, the daemon starts on demand. The choice is remembered.",
        ),
    ] = None,
) -> None:
    """Install the dsh plugin and the systemd user service.

    Repeat it after an upgrade: it renews the plugin in every profile that has it, and restarts the
    daemon. Runs go on.

    Example: dsh-sidecar setup --profile web --profile headless
    """
    with explaining_file_errors():
        # Whatever can be refused is, before anything changes.
        load_config()
        profiles = _chosen_profiles(names or [])
        for profile in profiles:
            _install_plugin(profile)
        if wants_service is not None:
            service.set_declined(not wants_service)
        _install_daemon(no_service=wants_service is False or service.is_declined())
        _import_learning()
    print("\nRestart dsh to load the plugin. `dsh-sidecar doctor` checks the rest.")


def _chosen_profiles(names: list[str]) -> list[Profile]:
    home = dsh_home()
    # A plugin left behind would be older than the daemon.
    renewed = [profile.name for profile in readable_profiles(home) if profile.loads_plugin()]
    profiles = [Profile(home, name) for name in dict.fromkeys([*names, *renewed] or ["web"])]
    for profile in profiles:
        profile.manifest()
    return profiles


def _install_plugin(profile: Profile) -> None:
    profile.install(own_record())
    print(plain(f"Installed the plugin {__version__} in dsh's {profile.name} profile: {profile.folder}"))
    for clash in profile.clashes():
        print(plain(f"warning: it replaces {clash}. Remove that: {profile.removal_command(clash)}"))


def _install_daemon(*, no_service: bool) -> None:
    if not no_service and service.has_user_manager():
        service.enable_service()
        print(
            f"Enabled dsh-sidecar.socket and dsh-sidecar.service. The daemon's pid is {call(HELLO, Empty()).pid}."
        )
        if not service.is_lingering():
            print("warning: runs end when you log out. To keep them going: loginctl enable-linger")
        return
    reason = (
        "Left systemd alone, until `setup --service`"
        if no_service
        else "There is no systemd user manager, so no service"
    )
    print(f"{reason}: the daemon starts on demand.")
    # Its version cannot tell whether it is stale: two commits of a checkout share one.
    if stop_daemon():
        print(f"Restarted the daemon: its pid is {call(HELLO, Empty()).pid}. Runs go on.")


def _import_learning() -> None:
    if not (source := learning_to_import(dsh_home())):
        return
    try:
        import_learning(source)
    except SidecarError as error:
        print(plain(f"warning: what dsh-sage-router learned was not imported. {error.message}"))
    else:
        print(plain(f"Imported what dsh-sage-router learned, from {source}"))
