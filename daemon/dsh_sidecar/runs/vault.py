"""The credentials of unfinished runs. They are in memory here and in the standby, and nowhere else."""

import logging
import os
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import msgspec
from anyio.abc import TaskGroup

from dsh_sidecar.keeper import standby
from dsh_sidecar.runs.jobs import reap, small_python
from dsh_sidecar.scopes import in_own_scope

log = logging.getLogger(__name__)

# For each lane that has any, the variables' values.
Credentials = dict[str, dict[str, str]]

_PATIENCE = 5
_RESTART_PAUSE = 1


class Vault:
    """Every unfinished run has an entry, if only an empty one, and the standby lives while there is any."""

    def __init__(self, state_dir: str, tasks: TaskGroup) -> None:
        self._state_dir = state_dir
        self._tasks = tasks
        self._held: dict[str, Credentials] = {}
        self._link: socket.socket | None = None

    def __repr__(self) -> str:
        return f"Vault({len(self._held)} runs)"

    def of(self, run_id: str) -> Credentials:
        return self._held.get(run_id, {})

    def lacking(self, run_id: str, lane: str, names: list[str]) -> list[str]:
        return [name for name in names if name not in self.of(run_id).get(lane, {})]

    def put(self, run_id: str, credentials: Credentials) -> None:
        self._held[run_id] = credentials
        self._hand_over()

    def drop(self, run_id: str) -> None:
        if self._held.pop(run_id, None) is not None:
            self._hand_over()

    def keep_only(self, run_ids: list[str]) -> None:
        self._held = {run_id: self.of(run_id) for run_id in run_ids}
        self._hand_over()

    def rest(self) -> None:
        """The daemon was asked to stop, so the standby must not start another."""
        self._say(standby.REST if any(self._held.values()) else standby.QUIT)

    def take_over(self) -> None:
        with suppress(OSError):
            self._watch(standby.reach(self._state_dir), None)

    def _hand_over(self) -> None:
        if not self._held:
            self._say(standby.QUIT)
            self._link = None
            return
        try:
            if not self._link:
                self._start()
        except OSError as error:
            log.warning("standby.not_started", extra={"cause": error.strerror})
        self._say(standby.HOLD, msgspec.json.encode({key: each for key, each in self._held.items() if each}))

    def _say(self, *words: bytes) -> None:
        """It blocks, briefly, so that a run is never acknowledged before its credentials are handed over."""
        with suppress(OSError):
            if self._link:
                self._link.sendall(b" ".join(words) + b"\n")

    def _start(self) -> None:
        with standby.reach(self._state_dir, listen=True) as listener:
            argv = small_python("standby", self._state_dir, str(listener.fileno()))
            child = subprocess.Popen(
                in_own_scope(argv, "standby", os.environ),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self._watch(standby.reach(self._state_dir), child)

    def _watch(self, link: socket.socket, child: subprocess.Popen[bytes] | None) -> None:
        link.settimeout(_PATIENCE)
        self._link = link
        self._tasks.start_soon(self._replace_when_lost, link, child)
        if not child:
            with link.makefile("rb") as lines:
                self._held = msgspec.json.decode(
                    lines.readline().strip() or b"{}", type=dict[str, Credentials]
                )

    async def _replace_when_lost(self, link: socket.socket, child: subprocess.Popen[bytes] | None) -> None:
        with link, suppress(OSError):
            await anyio.wait_readable(link)
            while link.recv(1):
                await anyio.wait_readable(link)
        await reap(child)
        if link is self._link:
            self._link = None
            await anyio.sleep(_RESTART_PAUSE)
            self._hand_over()


@asynccontextmanager
async def open_vault(state_dir: str) -> AsyncIterator[Vault]:
    async with anyio.create_task_group() as tasks:
        vault = Vault(state_dir, tasks)
        vault.take_over()
        try:
            yield vault
        finally:
            tasks.cancel_scope.cancel()
