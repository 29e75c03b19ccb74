"""What a child or a baro run is told: the goal, its own step, and what came of the steps before it."""

from typing import Any

from dsh_sidecar.orchestration.state import State
from dsh_sidecar.protocol.orchestration import RequirementResult
from dsh_sidecar.text import head_bytes, plain

# baro refuses a longer goal.
BARO_GOAL_BYTES = 8000
_CHILD_CONTEXT_BYTES = 64_000
_LEAST_EXCERPT_BYTES = 80
_EARLIER_ERROR_BYTES = 1000

# dsh accepts no `minimum` or `maximum` here, so the range is in words.
OUTPUT_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "summary": {
            "type": "string",
            "description": "Your result in full. The caller and the later steps see nothing else of your work.",
        },
        "score": {
            "type": "number",
            "description": "How well the step is done, from 0 to 1. Give 0 if you could not do it.",
        },
        "artifacts": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The files that you made or changed.",
        },
    },
    "required": ["summary", "score"],
    "additionalProperties": False,
}
_CLOSING = (
    "Do this step only: other agents do the others. When you have finished, or cannot finish, call "
    "`structured_output` with your result and an honest score."
)


def child_prompt(state: State, name: str) -> str:
    own = f'Your step is "{name}": {_assignment(state, name)}'
    return "\n\n".join([own, *_context(state, name, _CHILD_CONTEXT_BYTES), _CLOSING])


def baro_goal(state: State, name: str) -> str:
    """Earlier results are cut to fit. The caller's own words never are."""
    own = _assignment(state, name)
    return plain("\n\n".join([own, *_context(state, name, BARO_GOAL_BYTES - len(own.encode()))]))


def _assignment(state: State, name: str) -> str:
    """It opens with the work itself, because baro names its branch after the first words."""
    description, goal = state.requirements[name].description, state.task.goal
    if len(state.requirements) == 1:
        return "\n\n".join(filter(None, [description, goal])) or name
    whole = f": {goal}" if goal else "."
    return f"{description or name}\n\nThat is one step of a larger goal{whole}"


def _context(state: State, name: str, room: int) -> list[str]:
    """Short sections stay whole, and the long ones share what room is left."""
    results = [state.result(need) for need in state.requirements[name].depends_on]
    sections = [_finished_step(each) for each in results if each]
    failures = [
        each.result.error
        for each in state.steps.values()
        if each.requirement == name and each.result and each.result.status == "failed" and each.result.error
    ]
    if failures:
        error = head_bytes(failures[-1], _EARLIER_ERROR_BYTES)
        sections.append(f"An earlier attempt at your step failed. Check what it left behind:\n{error}")
    by_length = sorted(range(len(sections)), key=lambda index: len(sections[index]))
    for done, index in enumerate(by_length):
        share = room // (len(sections) - done) - len("\n\n")
        sections[index] = head_bytes(sections[index], share) if share >= _LEAST_EXCERPT_BYTES else ""
        room -= len(sections[index].encode()) + len("\n\n")
    return [section for section in sections if section]


def _finished_step(result: RequirementResult) -> str:
    files = f"\nFiles: {', '.join(result.artifacts)}" if result.artifacts else ""
    return f'Result of the earlier step "{result.requirement}":\n{result.summary}{files}'
