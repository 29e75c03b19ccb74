"""`doctor`'s checks of the plugin in each dsh profile."""

import json
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from dsh_sidecar.install.findings import Finding
from dsh_sidecar.install.launch import own_folders
from dsh_sidecar.install.profiles import Profile, dsh_home, profiles_in
from dsh_sidecar.install.shim import RECORD_FILE
from dsh_sidecar.protocol.dsh import SidecarRecord
from dsh_sidecar.protocol.errors import SidecarError

_LONGEST_SETTINGS_WRITE = 60


def check_plugins(daemon_version: str) -> Iterator[Finding]:
    with_plugin = []
    for profile in profiles_in(dsh_home()):
        try:
            if profile.loads_plugin():
                with_plugin.append(profile)
        except SidecarError as error:
            yield Finding("plugin", "failure", error.message, f"mend {profile.manifest_file}")
    if not with_plugin:
        yield Finding("plugin", "warning", f"in no profile of {dsh_home()}", "dsh-sidecar setup")
    yield from (_check_plugin(profile, daemon_version) for profile in with_plugin)
    clashes = [
        Finding(
            "clash", "failure", f"{profile.name}: {name} has the same tools", profile.removal_command(name)
        )
        for profile in with_plugin
        for name in profile.clashes()
    ]
    yield from clashes or [
        Finding("clash", "ok", "neither baro-dsh nor dsh-sage-router is beside the plugin")
    ]


def check_settings_lock() -> Iterator[Finding]:
    """dsh 0.1 never clears the lock of a killed dsh, and the panel makes it write often."""
    lock = dsh_home() / "settings.yaml.lock"
    with suppress(OSError):
        if time.time() - lock.stat().st_mtime > _LONGEST_SETTINGS_WRITE:
            detail = "a killed dsh left its lock on settings.yaml, so no setting can be saved"
            yield Finding("dsh", "warning", detail, shlex.join(["rm", str(lock)]))


def _check_plugin(profile: Profile, daemon_version: str) -> Finding:
    if fault := _fault(profile, daemon_version):
        fix = shlex.join(["dsh-sidecar", "setup", "--profile", profile.name])
        return Finding("plugin", "failure", f"{profile.name}: {fault}", fix)
    return Finding("plugin", "ok", f"{profile.name}: {daemon_version}")


def _fault(profile: Profile, daemon_version: str) -> str | None:
    record_file = profile.plugin_folder / RECORD_FILE
    try:
        version = json.loads((profile.plugin_folder / "package.json").read_bytes())["version"]
        # A plugin that `dsh plugin add` installed has no record.
        record = msgspec.json.decode(
            record_file.read_bytes() if record_file.exists() else b"{}", type=SidecarRecord
        )
    except (OSError, ValueError, LookupError, TypeError):
        return f"its files in {profile.plugin_folder} are missing or damaged"
    if version != daemon_version:
        return f"it is {version}, but the daemon is {daemon_version}"
    if not shutil.which(program := (record.command or ["dsh-sidecar"])[0]):
        return f"it starts the daemon with {program}, which is not to be found"
    for name, folder in own_folders().items():
        if record.env.get(name, folder) != folder:
            return f"it was set up with {name}={record.env[name]}, but here that is {folder}"
    return None
