"""Which variables a run gets, which of them are credentials, and which parts of those are secret."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

from dsh_sidecar.baro.masking_rules import TOKEN_SHAPES, URL_PASSWORD
from dsh_sidecar.protocol.errors import SidecarError

# These describe the submitter's own process. Git's would lead the agents back to the user's repository.
_NOT_INHERITED = (
    r"(?i:DSH_.*)|BARO_RUN_ID|CLAUDECODE|_|PWD|OLDPWD|NODE_CHANNEL_\w+"
    r"|NOTIFY_SOCKET|LISTEN_(PID|PIDFDID|FDS|FDNAMES)|WATCHDOG_(PID|USEC)|INVOCATION_ID|JOURNAL_STREAM"
    r"|SYSTEMD_EXEC_PID|MANAGERPID|MEMORY_PRESSURE_\w+|CREDENTIALS_DIRECTORY"
    r"|GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|PREFIX)"
)
_AGENT_SOCKET = r"SSH_(AUTH_SOCK|AGENT_PID)|GPG_AGENT_INFO|\w+_ASKPASS\w*|VSCODE_GIT_\w+"
# Without its proxy a run reaches no model, so a password there does not hold it back.
_ALWAYS_PASSED = ("*_proxy", "*_PROXY")

# The first four are dsh's rule. GIT_CONFIG_KEY_0 is the name of a setting.
_SECRET_NAME = (
    r"(?i)KEY(?<!^GIT_CONFIG_KEY)|PASSWORD|SECRET|TOKEN"
    r"|(\b|_)(PASS(WD|PHRASE)?|PWD|PAT|AUTH|COOKIE|CREDENTIALS?)$"
)
# Under these a value may look random, and is still no secret.
_SETTING_NAME = (
    r"(?i)(\b|_)(ID|SHA|COMMIT|REVISION|VERSION|TOOLCHAIN|TARGET|MODEL|REGION|NAME|EMAIL|HOST|BRANCH|PROFILE"
    r"|DIR|ADDRESS|BASE_URL|ENDPOINT)$|PATH$"
)
_SWITCH = r"(?i:true|false|yes|no|on|off|none|null|\d{0,3})"
# A secret in base64 can start with a slash too, but hardly with a folder's name.
_PATH = r"(~|\.\.?|/[a-z][a-z\d_.-]*)/"
_ORDINARY = "|".join(
    [
        r".{0,9}|\d{0,13}|\d+(\.\d+)+([:/]\d+)?",  # Short, a number or an address.
        r"[a-z]{1,13}([-_][a-z]{1,13}){0,2}([-@]v?\d+([.-]\d+)+)?",  # A mode, or a tool and its version.
        r"[\w-]{1,40}-(linux|unknown|apple|none)-[\w.-]{1,40}",  # A compiler or its target.
        r"[A-Za-z_*-]{0,20}([./][A-Za-z_-]{0,15}\d?)+(:\d+)?|[\w./:-]*\.[a-z]{1,5}",  # A file, a host or a locale.
        rf"(-|{_PATH}|[a-z+:]+://).*|(?s:.*\s.*)",  # Flags, a path, a URL or several words.
    ]
)
_LABELLED = (
    r"""(?i)(?:(?:password|passwd|pwd|secret|token|(?:api|access|private)[_-]?key)["']?\s*[=:]\s*["']?"""
    r"""|(?:--(?:[\w-]{0,20}-)?(?:password|token|secret)|bearer)\s+)([^\s&;,"'$/-][^\s&;,"']*)"""
)
_PLACES = rf"(?<![\w/.+])(-[A-Z])?{_PATH}[^\s:]*|(?<=://)[\w.-]+(?![^/\s]*@)|(?<=@)[\w.-]+"
# Linux starts no program with a longer NAME=VALUE.
_MAX_ENTRY_BYTES = 128 * 1024 - 1
# Masking anything shorter would garble ordinary output and protect nothing.
_MIN_SECRET = 4


class Environment(Struct):
    """baro gets `plain` and `credentials`. Only `plain`, and the names in `withheld`, may be stored."""

    plain: dict[str, str]
    credentials: dict[str, str]
    withheld: list[str]
    # Those of the withheld variables too: a shell expands them in a goal just as well.
    secrets: list[str]

    def __repr__(self) -> str:
        return f"Environment(credentials={list(self.credentials)}, withheld={self.withheld})"


def split_environment(
    submitter: Mapping[str, str],
    env: Mapping[str, str],
    pass_env: Collection[str] = (),
    *,
    pushes: bool = False,
) -> Environment:
    """`pass_env` holds names and globs. Raises ENV_INVALID for an `env` that no program could be given."""
    result = Environment({}, {}, [], [])
    for name, value in submitter.items():
        if name in env or (re.fullmatch(_NOT_INHERITED, name) and name not in pass_env):
            continue
        is_asked_for = any(fnmatchcase(name, glob) for glob in (*pass_env, *_ALWAYS_PASSED))
        if is_asked_for:
            (result.credentials if is_credential(name, value) else result.plain)[name] = value
        elif _is_surely_credential(name, value) or (re.fullmatch(_AGENT_SOCKET, name) and not pushes):
            result.withheld.append(name)
        else:
            result.plain[name] = value
    for name, value in env.items():
        _check_entry(name, value)
        (result.credentials if is_credential(name, value) else result.plain)[name] = value
    # Git refuses to work if one of the settings that this counts is missing.
    if any(name.startswith("GIT_CONFIG_VALUE_") for name in result.withheld):
        result.plain.pop("GIT_CONFIG_COUNT", None)
    result.withheld.sort()
    # A withheld socket or address is no secret in itself.
    kept_back = secrets_in({name: submitter[name] for name in result.withheld})
    result.secrets = secrets_in(result.credentials) + [s for s in kept_back if not re.search("^/|://", s)]
    return result


def is_credential(name: str, value: str) -> bool:
    """For a variable that was passed on purpose. It counts unless it is plainly ordinary."""
    return _is_surely_credential(name, value) or not (
        re.search(_SETTING_NAME, name)
        or all(re.fullmatch(_ORDINARY, item) for item in value.strip().split(","))
    )


def secrets_in(credentials: Mapping[str, str]) -> list[str]:
    """The texts to mask. Of a URL, a list of flags or a JSON document, most is not secret."""
    secrets: set[str] = set()
    for name, value in credentials.items():
        parts = _named_secrets(value) + _random_words(value)
        is_compound = re.search(r"^\s*[{-]|://", value) or (
            value.split()[1:] and not _has_secret_name(name, value)
        )
        # Output is masked line by line, so each line of a key counts by itself.
        secrets.update(parts, () if parts and is_compound else map(str.strip, value.splitlines()))
    return sorted(s for s in secrets if len(s) >= _MIN_SECRET and not re.fullmatch(_SWITCH, s))


def refuse_secrets(fields: Mapping[str, str], secrets: Collection[str]) -> None:
    """Raises if a text that is stored as it is, such as the goal, holds a secret or a well-known kind of token."""
    for field, text in fields.items():
        named = _named_secrets(text)
        # A password such as `postgres` is also a word, unless the text gives it as a password.
        given = any(
            s in text and (s in named or not re.fullmatch(r"[A-Za-z][a-z_-]{,9}|\d{,5}", s)) for s in secrets
        )
        # A manual's stand-in, such as `sk-xxxx…`, is no token.
        if given or any(len(set(token)) > 10 and "EXAMPLE" not in token for token in _tokens(text)):
            raise SidecarError(
                "CREDENTIAL_EXPOSED",
                f"`{field}` holds a credential, which would be saved and shown by `ps`. "
                "Pass it in `env`, and name the variable instead of its value.",
            )


def _is_surely_credential(name: str, value: str) -> bool:
    looks_random = not re.search(_SETTING_NAME, name) and _random_words(value)
    return bool(_has_secret_name(name, value) or _named_secrets(value) or looks_random)


def _has_secret_name(name: str, value: str) -> bool:
    is_count = "TOKENS" in name.upper() and value.isdigit()
    return bool(re.search(_SECRET_NAME, name)) and not (
        is_count or re.fullmatch(rf"{_SWITCH}|{_PATH}.*", value)
    )


def _tokens(text: str) -> list[str]:
    return [token for sign, shape in TOKEN_SHAPES if sign in text for token in re.findall(shape, text)]


def _named_secrets(text: str) -> list[str]:
    """Those that their shape, or the words before them, give away."""
    labelled = [word for word in re.findall(_LABELLED, text) if not re.fullmatch(_SWITCH, word)]
    lines = [line.strip() for token in _tokens(text) for line in re.split(r"\n|\\n", token)]
    # A proxy's address may have no scheme.
    passwords = re.findall(URL_PASSWORD, text) + re.findall(r"^\w+:([^/@\s]+)@[\w.-]+:\d+$", text)
    return [*labelled, *lines, *passwords]


def _random_words(value: str) -> list[str]:
    """Long words that keep changing between digits and letters, or between cases. Paths and hosts may do that."""
    words = re.findall(r"[A-Za-z\d][A-Za-z\d+/_-]{15,}", re.sub(_PLACES, " ", value.replace("\\n", " ")))
    return [
        word
        for word in words
        if re.search(r"\d", word)
        and len(re.findall(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])", word)) >= max(4, len(word) / 6)
    ]


def _check_entry(name: str, value: str) -> None:
    if not name or "=" in name or "\0" in name + value:
        shown = name.partition("=")[0]
        raise SidecarError("ENV_INVALID", f"`env` entry {shown!r} is empty, or holds '=' or NUL. Correct it.")
    if len(f"{name}={value}".encode(errors="replace")) > _MAX_ENTRY_BYTES:
        raise SidecarError(
            "ENV_INVALID",
            f"`env` entry {name[:80]!r} is over Linux's limit of 128 KiB. Put it in a file, and pass the path.",
        )
