"""Which variables baro gets, and which of their values are credentials."""

import os
import re
from collections.abc import Mapping

from dsh_sidecar.protocol.errors import SidecarError

# baro's agents run without permission prompts, so they inherit what tools need to work and no more.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_[A-Z]+|XDG_(CONFIG|DATA|CACHE|STATE)_HOME"
    r"|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(?i:(https?|all|no)_proxy)"
)
_SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!S|IZ)|SECRET|PASS|PWD|CREDENTIAL|AUTH(?!OR(_|\b))|COOKIE|PRIVATE", re.I
)
_SETTING_NAME = re.compile(
    r"(^|_)(MODE|MODEL|LEVEL|ENV|REGION|NAME|EMAIL|OPTIONS|FLAGS|HOST|VERSION|BRANCH|PROFILE|PATH|DIR)$", re.I
)
_CHOICE_NAME = re.compile(r"_(MODE|METHOD|TYPE|PROVIDER)$", re.I)
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|null", re.I)
_MODE_NAME = re.compile(r"[a-z]{1,13}([-_][a-z]{1,13}){0,2}")
_FILE_OR_HOST = re.compile(r"[\w./:-]*\.[a-z]{1,5}|[a-z_.:-]*/[a-z_./:-]*")
_URL = re.compile(
    r"[a-z][a-z0-9+.:-]*://(?:(?P<user>[^/:@\s]*)(?::(?P<password>\S*))?@)?[^/?\s]*(?P<rest>\S*)", re.I
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# These two start only where a word does. Tried at each letter, a long value would take minutes.
_OPAQUE = re.compile(r"(?<![\w+.~%-])(?=[\w+.~%-]*\d)[\w+.~%-]{16,}|[A-Za-z]{24,}")
_SECRET_ASSIGNMENT = re.compile(
    rf"""(?<![\w/-])(?=[\w-]*?(?:{_SECRET_NAME.pattern}))[\w-]+["']?\s*[=:]\s*["']?(?P<secret>[^\s&;,"']+)""",
    re.I,
)
# Linux starts no program with a longer NAME=VALUE.
_MAX_ENTRY_BYTES = 128 * 1024 - 1
# Masking anything shorter would garble ordinary output and protect nothing.
_MIN_CREDENTIAL = 4
_MIN_UNNAMED_CREDENTIAL = 10


def run_environment(submitter: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            shown = name.partition("=")[0]
            raise SidecarError(
                "ENV_INVALID", f"`env` entry {shown!r} is empty, or holds '=' or NUL. Correct it."
            )
        if len(f"{name}={value}".encode(errors="replace")) > _MAX_ENTRY_BYTES:
            raise SidecarError(
                "ENV_INVALID",
                f"`env` entry {name[:80]!r} is over Linux's limit of 128 KiB. Put it in a file, and pass the path.",
            )
    return inherited(submitter) | dict(env)


def inherited(submitter: Mapping[str, str]) -> dict[str, str]:
    """A proxy's address may hold a password, so ask `credentials_in` before storing any of this."""
    return {name: value for name, value in submitter.items() if _INHERITED.fullmatch(name)}


def credentials_in(environment: Mapping[str, str]) -> list[str]:
    """A name cannot be relied on, so a value counts unless it is plainly ordinary."""
    found = {part for name, value in environment.items() for part in _secret_parts(name, value.strip())}
    return sorted(part for part in found if len(part) >= _MIN_CREDENTIAL and not _SWITCH.fullmatch(part))


def _secret_parts(name: str, value: str) -> list[str]:
    parts = [found["secret"] for found in _SECRET_ASSIGNMENT.finditer(value)] + _URL_PASSWORD.findall(value)
    is_named_secret = _SECRET_NAME.search(name)
    is_one_word = len(value.split()) == 1
    if (_CHOICE_NAME.search(name) and _MODE_NAME.fullmatch(value)) or (
        is_named_secret and "/" in value and os.path.exists(os.path.expanduser(value))
    ):
        return []
    if is_one_word and (url := _URL.fullmatch(value)):
        return [*parts, url["password"] or "", *_OPAQUE.findall(f"{url['user'] or ''} {url['rest']}")]
    if not is_named_secret and (_INHERITED.fullmatch(name) or _SETTING_NAME.search(name)):
        # A proxy may be written without a scheme.
        return parts + re.findall(r"^[^:/@]+:(\S+)@", value)
    if not is_named_secret:
        if value.startswith(("/", "~/", "./", "../")) or _MODE_NAME.fullmatch(value):
            return parts
        if _FILE_OR_HOST.fullmatch(value) or not (is_one_word or "PRIVATE KEY" in value):
            return parts + _OPAQUE.findall(value)
        if len(value) < _MIN_UNNAMED_CREDENTIAL:
            return parts
    # Output is masked line by line, so each line of a key counts by itself.
    return parts + [line.strip() for line in value.splitlines()] + _OPAQUE.findall(value)
