"""The one way to run git. A failure raises with git's own words, and is never an empty answer.

Callers use plumbing commands, whose output no setting changes, with `-z` wherever it names files.
"""

import os
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from typing import Any, Self

import anyio

from dsh_sidecar.programs import Finished, ProgramError, run_program
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import plain, tail_bytes

# A hook or an alias that submits a run passes these on. They would aim git at that caller's repository.
_AIMED = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "COMMON_DIR", "INDEX_FILE", "PREFIX", "NAMESPACE"),
        *(
            "OBJECT_DIRECTORY",
            "ALTERNATE_OBJECT_DIRECTORIES",
            "QUARANTINE_PATH",
            "GRAFT_FILE",
            "SHALLOW_FILE",
        ),
        *(
            "CONFIG",
            "DIFF_OPTS",
            "LITERAL_PATHSPECS",
            "GLOB_PATHSPECS",
            "NOGLOB_PATHSPECS",
            "ICASE_PATHSPECS",
        ),
    )
)
_UNATTENDED = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_EDITOR": ":",
    # A few refusals are told apart by their words.
    "LANGUAGE": "en",
}
# Each of these would leave a process or a file behind in the user's repository.
_NO_TRACES = ("core.fsmonitor=", "core.splitIndex=false", "gc.auto=0", "maintenance.auto=false")
# A hook that is declared in the settings needs no folder, and is switched off by its event.
_OUR_EVENTS = (
    *("reference-transaction", "post-index-change", "post-checkout"),
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"),
)
_NO_HOOKS = ("core.hooksPath=/dev/null", *(f"hook.{event}.enabled=false" for event in _OUR_EVENTS))
_WORDS_BYTES = 2000

OWN_NAME, OWN_EMAIL = "dsh-sidecar", "dsh-sidecar@localhost"
OWN_IDENTITY = {
    "GIT_AUTHOR_NAME": OWN_NAME,
    "GIT_AUTHOR_EMAIL": OWN_EMAIL,
    "GIT_COMMITTER_NAME": OWN_NAME,
    "GIT_COMMITTER_EMAIL": OWN_EMAIL,
}


class GitError(SidecarError):
    def __init__(self, verb: str, cwd: str, words: str) -> None:
        self.words = tail_bytes(plain(printable(words)).strip(), _WORDS_BYTES)
        super().__init__("GIT_FAILED", f"`git {verb}` failed in {printable(cwd)}: {self.words}")


class Git:
    """Git in one directory, with a submitter's environment."""

    def __init__(self, cwd: str, env: Mapping[str, str]) -> None:
        self.cwd = cwd
        self.env = unaimed(env) | _UNATTENDED

    def using(self, **variables: str) -> Self:
        other = type(self)(self.cwd, {})
        other.env = self.env | variables
        return other

    def argv(self, *, hooks: bool = False) -> list[str]:
        settings = _NO_TRACES if hooks else (*_NO_TRACES, *_NO_HOOKS)
        return ["git", *(word for setting in settings for word in ("-c", setting))]

    async def run(
        self,
        *args: str,
        stdin: str = "",
        ok: Container[int] = (0,),
        limit: int | None = None,
        hooks: bool = False,
    ) -> Finished:
        argv = [*self.argv(hooks=hooks), *args]
        try:
            return await run_program(
                argv, cwd=self.cwd, env=self.env, stdin=os.fsencode(stdin), ok=ok, limit=limit
            )
        except ProgramError as error:
            verb = next(arg for arg in args if not arg.startswith("-") and "=" not in arg)
            raise GitError(verb, self.cwd, str(error)) from error

    async def text(self, *args: str, stdin: str = "", ok: Container[int] = (0,)) -> str:
        return (await self.run(*args, stdin=stdin, ok=ok)).text.removesuffix("\n")

    async def lines(self, *args: str) -> list[str]:
        return (await self.run(*args)).text.split("\n")[:-1]

    async def fields(self, *args: str, stdin: str = "") -> list[str]:
        """The output of a command that was given `-z`."""
        return (await self.run(*args, stdin=stdin)).text.split("\0")[:-1]

    async def is_ancestor(self, older: str, newer: str) -> bool:
        if older == newer:
            return True
        return (await self.run("merge-base", "--is-ancestor", older, newer, ok=(0, 1))).code == 0

    async def set_refs(self, refs: Mapping[str, str]) -> None:
        await self.run("update-ref", "--stdin", stdin=lines(f"update {ref} {to}" for ref, to in refs.items()))

    async def own_commit(self, tree: str, message: str, *parents: str) -> str:
        """A commit for our bookkeeping, which needs neither the user's identity nor their key."""
        flags = [f"-p{parent}" for parent in parents]
        return await self.using(**OWN_IDENTITY).text("commit-tree", *flags, tree, stdin=message)


def unaimed(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _AIMED}


def lines(items: Iterable[str], end: str = "\n") -> str:
    return "".join(item + end for item in items)


def printable(text: str) -> str:
    """`text` with the bytes that are not UTF-8 spelt out, so that JSON can hold it."""
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


async def together(*calls: Callable[[], Awaitable[Any]]) -> list[Any]:
    """Their results, in order. The first failure cancels the others, and is raised as itself."""
    results: list[Any] = [None] * len(calls)

    async def run(index: int) -> None:
        results[index] = await calls[index]()

    try:
        async with anyio.create_task_group() as tasks:
            for index in range(len(calls)):
                tasks.start_soon(run, index)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    return results
