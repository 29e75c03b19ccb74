"""The commands that baro finds in a repository, and what it reports of them."""

import json
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from dsh_sidecar.testing.baro.scenario import Story
from dsh_sidecar.testing.baro.work import run_command

WHITESPACE_CHECK = "git diff --check"
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "package-lock.json": "npm", "yarn.lock": "yarn"}
_TOOLCHAINS = {"Cargo.toml": ("cargo build", "cargo test"), "go.mod": ("go build ./...", "go test ./...")}
_TRUSTED = re.compile(rf"(node --check|node --test|cargo) [\w./:@+=, -]+|{WHITESPACE_CHECK}")
_UNTRUSTED = (
    "unsupported declared test; allowed tools are npm/pnpm/yarn, exact npx rstest run paths, cargo, node, "
    "and git diff --check"
)
_TAIL = 1500


@dataclass
class Check:
    command: str
    status: str
    tail: str | None = None
    duration_ms: int = 1


def detect_commands(tree: Path) -> list[str]:
    """Those of `tree` itself: baro looks no higher than the folder that it was started in."""
    manifest = tree / "package.json"
    scripts = json.loads(manifest.read_text()).get("scripts", {}) if manifest.exists() else {}
    manager = next((name for file, name in _LOCK_FILES.items() if (tree / file).exists()), "npm")
    commands = [f"{manager} run {name}" for name in ("build", "typecheck", "test", "lint") if name in scripts]
    return commands + [
        command for file, both in _TOOLCHAINS.items() if (tree / file).exists() for command in both
    ]


def verify(tree: Path, stories: list[Story]) -> list[Check]:
    checks = {command: _run(tree, command) for command in detect_commands(tree)}
    for story in stories:
        for test in story.tests:
            label = f"PRD test {story.id}: {test}"
            if script := re.fullmatch(r"(?:npm|pnpm|yarn) (?:run )?(\w+)", test):
                if not any(command.endswith(f" run {script[1]}") for command in checks):
                    checks[label] = Check(
                        label, "skipped", f"package.json does not declare script '{script[1]}'"
                    )
            elif not _TRUSTED.fullmatch(test):
                checks[label] = Check(label, "skipped", _UNTRUSTED)
            elif test not in checks:
                checks[test] = _run(tree, test)
    return list(checks.values())


def _run(tree: Path, command: str) -> Check:
    if not shutil.which(tool := command.split()[0]):
        return Check(command, "skipped", f"{tool} is not installed")
    started = time.monotonic()
    code, output = run_command(tree, command)
    milliseconds = int(1000 * (time.monotonic() - started))
    return Check(command, "failed" if code else "passed", output[-_TAIL:] if code else None, milliseconds)
