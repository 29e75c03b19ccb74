"""The two systemd units, filled in for this installation."""

from pathlib import Path
from string import Template

from dsh_sidecar import paths
from dsh_sidecar.client.spawning import DAEMON_COMMAND
from dsh_sidecar.install.launch import own_folders

SOCKET_UNIT = "dsh-sidecar.socket"
SERVICE_UNIT = "dsh-sidecar.service"
UNITS = (SOCKET_UNIT, SERVICE_UNIT)


def unit_file(unit: str) -> Path:
    return Path(paths.config_home(), "systemd", "user", unit)


def unit_text(unit: str) -> str:
    template = Template((Path(__file__).parent / "units" / unit).read_text())
    return template.substitute(
        # ListenStream= takes the rest of its line as it stands, quotes included.
        socket=_without_specifiers(paths.socket_file()),
        # The colon turns off the expansion of $NAME.
        command=":" + " ".join(map(_quoted, DAEMON_COMMAND)),
        environment=" ".join(_quoted(f"{name}={value}") for name, value in own_folders().items()),
    )


def is_current(unit: str) -> bool:
    return unit_file(unit).is_file() and unit_file(unit).read_bytes() == unit_text(unit).encode()


def _without_specifiers(text: str) -> str:
    return text.replace("%", "%%")


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{_without_specifiers(escaped)}"'
