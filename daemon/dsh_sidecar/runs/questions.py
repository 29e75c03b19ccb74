"""Sees that each of baro's questions is settled: it would wait for an answer forever."""

import math

import anyio

from dsh_sidecar.baro import command
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.clock import now_ms
from dsh_sidecar.keeper import contract
from dsh_sidecar.protocol.runs import Question
from dsh_sidecar.runs.folder import NOTES, Notes, RunFolder
from dsh_sidecar.runs.keeper_link import KeeperLink

# Answering keeps stdin open for steering. If baro asks on regardless, closing it makes baro give up.
_MAX_UNATTENDED = 2


class Questions:
    def __init__(
        self, state: Folded, notes: Notes, folder: RunFolder, link: KeeperLink, timeout_ms: int
    ) -> None:
        self._state = state
        self._notes = notes
        self._folder = folder
        self._link = link
        self._timeout_ms = timeout_ms
        self._noticed = 0
        self._expires_at = 0
        self.deadline = math.inf

    def attend(self) -> bool:
        """Does what is due. True if there is a new question for a person."""
        number = len(self._state.questions)
        is_new, self._noticed = number > self._noticed, number
        if is_new and self._state.is_asking:
            self.deadline = anyio.current_time() + self._timeout_ms / 1000
            self._expires_at = now_ms() + self._timeout_ms
            if number in self._notes.answers:
                self._deliver(number)  # The last daemon may have died before it did. baro ignores a repeat.
        if not self.pending():
            self.deadline = math.inf
        elif anyio.current_time() >= self.deadline:
            self.settle(None)
        return is_new and self.pending() is not None

    def pending(self) -> Question | None:
        number = self._noticed
        if not self._state.is_asking or number != len(self._state.questions) or number in self._notes.answers:
            return None
        asked = self._state.questions[-1]
        return Question(asked.request_id, asked.text, self._expires_at)

    def settle(self, answer: str | None) -> None:
        """Answers the pending question or, given None, leaves it to baro."""
        self._notes.answers[self._noticed] = answer
        self._folder.keep(NOTES, self._notes)
        self.deadline = math.inf
        self._deliver(self._noticed)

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

    def _deliver(self, number: int) -> None:
        answer = self._notes.answers[number]
        if answer is None and list(self._notes.answers.values()).count(None) > _MAX_UNATTENDED:
            self._link.send(contract.CLOSE_INPUT)
        else:
            line = command.answer_line(self._state.questions[number - 1], answer or command.DECIDE_YOURSELF)
            self._link.send(contract.INPUT, line)
