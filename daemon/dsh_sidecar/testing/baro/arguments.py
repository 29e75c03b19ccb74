"""baro's command line, with its traps."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

_SUBCOMMANDS = ("runs", "stop", "login", "connect", "watch", "logs", "operator")
_SWITCHES = (
    "--headless",
    "--local-only",
    "--quick",
    "--confirm-mode",
    "--no-memory",
    "--resume",
    "--continue",
)
_OPTIONS = (
    "--cwd",
    "--llm",
    "--story-llm",
    "--architect-llm",
    "--planner-llm",
    "--critic-llm",
    "--model",
    "--effort",
    "--parallel",
    "--timeout",
    "--intra-level-delay",
    "--mode",
)
_NEWER_OPTIONS = ("--goal-file", "--base", "--shell-budget", "--surgeon-llm", "--story-model")
_GOAL_LIMIT = 8000
_GOAL_FILE_LIMIT = 120_000
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass
class Invocation:
    goal: str
    cwd: Path
    local_only: bool
    # The agent of the stories, and that of the other phases.
    story_llm: str
    llm: str
    base: str | None


def parse(argv: list[str], *, newer: bool, goal_file: bool) -> Invocation:
    """Exits as baro does where the arguments do not start a run."""
    if argv and argv[0] in _SUBCOMMANDS:
        _print_and_exit(f"simulated baro: ran the {argv[0]} subcommand")
    added = _NEWER_OPTIONS if newer else ("--goal-file",) if goal_file else ()
    flags, goals = _split(argv, (*_OPTIONS, *added), version="0.130.0" if newer else "0.87.0")
    if len(goals) + ("--goal-file" in flags) > 1:
        _usage_error(f"unexpected argument '{goals[-1]}' found")
    goal = Path(flags["--goal-file"]).read_text() if "--goal-file" in flags else "".join(goals)
    if not goal.strip():
        sys.exit("Error: --headless requires a goal argument")
    if goals and len(goal) > _GOAL_LIMIT:
        sys.exit(f"Error: the goal has {len(goal)} characters; limit is {_GOAL_LIMIT}")
    if _CONTROL.search(goal):
        sys.exit("Error: the goal holds a control character")
    cwd = Path(flags.get("--cwd", ".")).resolve()
    if not cwd.is_dir():
        sys.exit("Error: No such file or directory (os error 2)")
    llm = flags.get("--llm", "claude")
    story_llm = flags.get("--story-llm", llm)
    return Invocation(
        goal[:_GOAL_FILE_LIMIT], cwd, "--local-only" in flags, story_llm, llm, flags.get("--base")
    )


def _split(argv: list[str], options: tuple[str, ...], version: str) -> tuple[dict[str, str], list[str]]:
    flags: dict[str, str] = {}
    goals: list[str] = []
    words = iter(argv)
    for word in words:
        name, equals, value = word.partition("=")
        if word == "--":
            goals.extend(words)
        elif not word.startswith("-"):
            goals.append(word)
        elif word in ("--help", "-h"):
            listed = [*_SWITCHES, *(f"{option} <VALUE>" for option in options)]
            _print_and_exit("\n      ".join(["Usage: baro [OPTIONS] [GOAL]\n\nOptions:", *listed]))
        elif word in ("--version", "-V"):
            _print_and_exit(f"baro {version}")
        elif name in flags:
            _usage_error(f"the argument '{name}' cannot be used multiple times")
        elif word in _SWITCHES:
            flags[name] = ""
        elif name in options:
            flags[name] = value if equals else next(words, "-")
            if not equals and flags[name].startswith("-"):
                _usage_error(f"a value is required for '{name}' but none was supplied")
        else:
            _usage_error(f"unexpected argument '{word}' found")
    return flags, goals


def _print_and_exit(text: str) -> NoReturn:
    print(text)
    sys.exit(0)


def _usage_error(text: str) -> NoReturn:
    print(f"error: {text}\n\nFor more information, try '--help'.", file=sys.stderr)
    sys.exit(2)
