"""Every check, in the order in which to mend what they find."""

import os
from collections.abc import Iterator

from dsh_sidecar import __version__, paths
from dsh_sidecar.install import programs
from dsh_sidecar.install.daemon_checks import check_daemon, check_service
from dsh_sidecar.install.findings import Finding
from dsh_sidecar.install.lane_checks import check_lanes
from dsh_sidecar.install.plugin_checks import check_plugins, check_settings_lock
from dsh_sidecar.install.profile_config import check_profile_configs
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.settings.files import Config, load_config


def examine() -> Iterator[Finding]:
    try:
        config = load_config()
        yield Finding("config", "ok", "the defaults" if config == Config() else paths.config_file())
    except SidecarError as error:
        config = Config()
        yield Finding("config", "failure", error.message, f"edit {paths.config_file()}")
    for name in config.repos:
        if not os.path.isdir(os.path.expanduser(name)):
            detail = f'[repos."{name}"] names no directory, so it applies to no run'
            yield Finding("config", "warning", detail, f"edit {paths.config_file()}")
    findings, daemon_version = check_daemon()
    yield from findings
    yield from check_service()
    profiles = list(check_profile_configs())
    yield from (finding for finding, _ in profiles)
    yield from check_lanes(config, [plugin for _, plugin in profiles if plugin])
    if config.notify:
        yield programs.check_notify(config.notify)
    yield programs.check_git()
    yield programs.check_dsh()
    yield from check_settings_lock()
    yield from check_plugins(daemon_version or __version__)
