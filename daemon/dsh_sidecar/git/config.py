"""Reads git's settings, and writes them as a file."""

from collections.abc import Mapping

from dsh_sidecar.git.command import Git

# Each key's values in the order that git reads them. For most keys the last one holds.
Config = dict[str, list[str]]


async def read_config(git: Git) -> Config:
    """Includes are resolved. What the environment or our own command line sets is left out."""
    fields = await git.fields("config", "-z", "--list", "--show-scope")
    config: Config = {}
    for scope, entry in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope != "command":
            config.setdefault(key, []).append(value if has_value else "true")
    return config


def last(config: Config, key: str) -> str:
    return config.get(key, [""])[-1]


def is_on(config: Config, key: str) -> bool:
    return last(config, key).lower() not in ("", "false", "no", "off", "0")


def has_identity(config: Config, env: Mapping[str, str]) -> bool:
    is_named = "user.email" in config or "committer.email" in config
    return is_named or "EMAIL" in env or "GIT_COMMITTER_EMAIL" in env


def config_text(config: Config) -> str:
    parts = []
    for key, values in config.items():
        section, _, rest = key.partition(".")
        subsection, has_subsection, name = rest.rpartition(".")
        parts.append(f"[{section} {quoted(subsection)}]\n" if has_subsection else f"[{section}]\n")
        parts += [f"\t{name} = {quoted(value)}\n" for value in values]
    return "".join(parts)


def quoted(text: str) -> str:
    """As git reads a string in its settings, and a path in a list of object folders."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
