"""Where our files are. Every command loads this, so it imports next to nothing."""

import os

_APP = "dsh-sidecar"


def _xdg(variable: str, default: str) -> str:
    # The XDG specification has relative values ignored.
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(default)


def config_home() -> str:
    return _xdg("XDG_CONFIG_HOME", "~/.config")


def config_file() -> str:
    return f"{config_home()}/{_APP}/config.toml"


def state_dir() -> str:
    return f"{_xdg('XDG_STATE_HOME', '~/.local/state')}/{_APP}"


def lock_file() -> str:
    """The live daemon holds a lock on this file, and writes into it its pid and its socket's path, a line each."""
    return f"{state_dir()}/daemon.lock"


def log_file() -> str:
    """The log of a daemon that was started on demand. Under systemd the journal has it."""
    return f"{state_dir()}/daemon.log"


def socket_file() -> str:
    """Where a daemon started in this environment listens."""
    runtime = _xdg("XDG_RUNTIME_DIR", "")
    return f"{runtime}/{_APP}/daemon.sock" if runtime else state_socket_file()


def state_socket_file() -> str:
    """Where it listens when there is no runtime folder."""
    return f"{state_dir()}/daemon.sock"


def open_privately(path: str, flags: int) -> int:
    """An `opener` for `open`: a file that it creates is the user's alone."""
    return os.open(path, flags, 0o600)
