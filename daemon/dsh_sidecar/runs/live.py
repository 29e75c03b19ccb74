"""A run that has not finished, as the daemon holds it in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import msgspec

from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.baro.verdict import StopCause
from dsh_sidecar.keeper.masking import MASK, Masker
from dsh_sidecar.protocol.lanes import Hold
from dsh_sidecar.runs.environment import secrets_in
from dsh_sidecar.runs.folder import Folder
from dsh_sidecar.runs.jobs import Job
from dsh_sidecar.runs.launcher import Launcher, Surroundings
from dsh_sidecar.runs.lifecycle import Attempting, Course, Turn
from dsh_sidecar.runs.records import Request
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.runs.watch import BaroWatch


class LiveRun:
    """`course` is its state. `hold` and `turn` are the queue's word on it, and are worked out anew by each daemon.

    `watch` is set once its baro is being followed, and `obstacle` while a fault of the machine holds it up.
    """

    def __init__(self, request: Request, folder: Folder, course: Course) -> None:
        self.request = request
        self.run_id = request.run_id
        self.folder = folder
        self.can_wait = request.can_wait
        self.stop_cause: StopCause | None = None
        self.has_ended = anyio.Event()
        self._wait = anyio.CancelScope()
        self._job: Job | None = None
        self.become(course)

    def become(self, course: Course) -> None:
        self.course, state = course, course.state
        self.hold: Hold | None = None
        self.turn: Turn | None = state.turn if isinstance(state, Attempting) else None
        self.watch: BaroWatch | None = None
        self.obstacle: str | None = None

    def surroundings(self) -> Surroundings:
        return msgspec.json.decode(self.course.surroundings, type=Surroundings)

    def launcher(self, vault: Vault, lane: str) -> Launcher:
        around = self.surroundings()
        credentials = vault.of(self.run_id).get(lane, {})
        submitter = around.submitter.with_env(around.submitter.env | around.added.get(lane, {}) | credentials)
        slot = self.turn.slot if self.turn else 0
        return Launcher(self.run_id, self.request.settings(lane), submitter, credentials, slot)

    def storable(self, answer: str, vault: Vault) -> str:
        """Without the credentials of any of its lanes. If they were lost, nothing can be told from them."""
        if any(vault.lacking(self.run_id, lane.name, lane.credential_names) for lane in self.request.lanes):
            return MASK
        secrets = [secret for each in vault.of(self.run_id).values() for secret in secrets_in(each)]
        return Masker(masking_rules(secrets)).mask_text(answer)

    def grant(self, turn: Turn) -> None:
        self.turn = turn
        self._wait.cancel()

    async def wait_for_turn(self) -> None:
        with self.stoppable():
            if not self.turn:
                await anyio.sleep_forever()

    def stop(self, cause: StopCause) -> None:
        """The first cause stands."""
        self.stop_cause = self.stop_cause or cause
        self._wait.cancel()
        if self._job:
            self._job.stop(self.stop_cause)

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """For a wait, or for work of the daemon's own. A stop cancels the block."""
        with anyio.CancelScope() as self._wait:
            if self.stop_cause:
                self._wait.cancel()
            yield

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        """For a keeper's work. A stop is passed on to it, and the block goes on until it has ended."""
        self._job = job
        job.stop(self.stop_cause) if self.stop_cause else job.go()
        try:
            yield
        finally:
            self._job = None
            job.close()
