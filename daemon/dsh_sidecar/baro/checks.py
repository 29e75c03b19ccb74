"""What baro's verification ran. Its `command` is a label, which is only sometimes a command."""

import re
import shlex
from collections.abc import Iterable

from dsh_sidecar.baro.events import Check

_TOOLS = (
    r"npm|pnpm|yarn|bun|npx|node|deno|cargo|go|git|make|mvn|gradle|\./mvnw|\./gradlew|dotnet|swift|mix"
    r"|python3?|pytest|uv|poetry|tox|bundle|composer|php|(?:\./)?vendor/bin/\w+"
)
# baro runs no shell, and allows only these characters. A package of a workspace follows in brackets.
LABEL = rf"(?P<command>(?:{_TOOLS})(?: [\w./:@+=,-]+)*)(?: \((?P<folder>[^()\n]+)\))?"
_NO_TEST = (
    r"git diff --check|node --check|cargo (?:build|check|clippy|fmt)|go (?:build|vet)"
    r"|(?:npm|pnpm|yarn|bun) run (?:build|typecheck|lint)"
)
PHRASES = [_NO_TEST, r"(?:npm|pnpm|yarn|bun) (?:run )?test|(?:cargo|go) test|node --test"]


def has_test(checks: Iterable[Check]) -> bool:
    """Whether a test passed. A build, a linter and a look at the whitespace are not tests."""
    return any(check.status == "passed" and not re.match(_NO_TEST, check.command) for check in checks)


def shell_commands(checks: Iterable[Check]) -> list[str]:
    """Those that ran, for a shell in baro's working directory."""
    commands = []
    for check in checks:
        label = re.fullmatch(LABEL, check.command)
        # `git diff --check` looks at uncommitted changes, of which a landing has none.
        if label and check.status in ("passed", "failed") and not check.command.startswith("git "):
            folder = label["folder"]
            commands.append(
                f"(cd {shlex.quote(f'./{folder}')} && {label['command']})" if folder else label[0]
            )
    return list(dict.fromkeys(commands))
