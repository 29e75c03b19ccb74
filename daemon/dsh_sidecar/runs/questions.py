"""Sees that each of baro's questions is settled: it would wait for an answer forever."""

import math

import anyio
from msgspec import field

from dsh_sidecar.baro import command
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.clock import now_ms
from dsh_sidecar.keeper import contract
from dsh_sidecar.protocol.runs import Question
from dsh_sidecar.runs.folder import NOTES
from dsh_sidecar.runs.jobs import Job
from dsh_sidecar.stored import Stored

# Answering keeps stdin open for steering. If baro asks on regardless, closing it makes baro give up.
_MAX_UNATTENDED = 2


class _Notes(Stored):
    """Both are by the question's number. An answer is saved masked, and None is a question left to baro."""

    answers: dict[int, str | None] = field(default_factory=dict)
    expiries: dict[int, int] = field(default_factory=dict)


class Questions:
    def __init__(self, state: Folded, job: Job, timeout_ms: int) -> None:
        self._state = state
        self._job = job
        self._notes = job.folder.load(NOTES, _Notes) or _Notes()
        self._timeout_ms = timeout_ms
        self._noticed = 0
        self.deadline = math.inf

    def attend(self) -> None:
        """Does what is due."""
        number = len(self._state.questions)
        is_new, self._noticed = number > self._noticed, number
        if is_new and self._state.is_asking:
            expires_at = self._notes.expiries.setdefault(number, now_ms() + self._timeout_ms)
            self._job.folder.keep(NOTES, self._notes)
            self.deadline = anyio.current_time() + min(expires_at - now_ms(), self._timeout_ms) / 1000
            if number in self._notes.answers:
                # The last daemon may have died before it did. baro ignores a repeat.
                self._deliver(self._notes.answers[number])
        if not self.pending():
            self.deadline = math.inf
        elif anyio.current_time() >= self.deadline:
            self.settle(None, None)

    def pending(self) -> Question | None:
        number = self._noticed
        if not self._state.is_asking or number != len(self._state.questions) or number in self._notes.answers:
            return None
        asked = self._state.questions[-1]
        return Question(asked.request_id, asked.text, self._notes.expiries[number])

    def settle(self, answer: str | None, masked: str | None) -> None:
        """Answers the pending question or, given None, leaves it to baro."""
        self._notes.answers[self._noticed] = masked
        self._job.folder.keep(NOTES, self._notes)
        self.deadline = math.inf
        self._deliver(answer)

    def history(self) -> list[Question]:
        questions = []
        for number, asked in enumerate(self._state.questions, 1):
            question = Question(asked.request_id, asked.text, answer=self._notes.answers.get(number))
            if (
                number in self._notes.answers
                or number < len(self._state.questions)
                or not self._state.is_asking
            ):
                question.settled = "answered" if question.answer else "left_to_baro"
            questions.append(question)
        return questions

    def _deliver(self, answer: str | None) -> None:
        if answer is None and list(self._notes.answers.values()).count(None) > _MAX_UNATTENDED:
            self._job.send(contract.CLOSE_INPUT)
        else:
            line = command.answer_line(
                self._state.questions[self._noticed - 1], answer or command.DECIDE_YOURSELF
            )
            self._job.send(contract.INPUT, line)
