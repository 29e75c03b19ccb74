"""What each tool takes. The docstrings and descriptions here are what a model reads, in every request."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from dsh_sidecar.protocol.base import Name, Params
from dsh_sidecar.protocol.runs import Words
from dsh_sidecar.protocol.sage import Bid, ExecutionState, Fraction, RouteInput, Task, TaskOutcome
from dsh_sidecar.protocol.settings import Timeout

T = TypeVar("T", bound=Struct)


class Delegate(Struct, forbid_unknown_fields=True, kw_only=True):
    """Hand a multi-step coding goal to baro, whose agents plan, implement and verify it in a private copy
    of the repository. The result gives the verdict, why, and where the work is.
    """

    description: Annotated[str, Meta(description="A label of 3 to 5 words, shown to the user.")] = ""
    prompt: Annotated[
        str,
        Meta(description="The whole goal: what to build, the constraints, and how to tell that it is done."),
    ]
    run_in_background: Annotated[
        bool, Meta(description="Return at once, and be told when it ends. The work then awaits review.")
    ] = False
    lane: Annotated[
        Name | None, Meta(description="A configured way to run baro. Only if the user names one.")
    ] = None


class Block(Params):
    type: str
    text: str = ""


class ProviderRequest(Params):
    """A delegation that came through `ctx.subagents`."""

    prompt: list[Block]
    label: str | None = None
    cwd: str | None = None


class Control(Struct, forbid_unknown_fields=True):
    """Check on, steer or review a baro run that this session started."""

    action: Annotated[
        Literal[
            "status", "wait", "answer", "message", "cancel", "diff", "land", "discard", "revise", "retry"
        ],
        Meta(
            description="status: one run, or all without run_id. wait: until it ends or asks. answer: its "
            "question. message: a running story's agent. Once it has ended: diff reads the work, land merges "
            "it, discard drops it, revise starts a background run on top of it, retry runs it again."
        ),
    ]
    run_id: Name | None = None
    text: Annotated[Words | None, Meta(description="The answer, the message, or what to revise.")] = None
    question_id: str | None = None
    story_id: Name | None = None
    timeout_ms: Annotated[Timeout | None, Meta(description="The longest to wait.")] = None
    path: Annotated[str | None, Meta(description="diff only this file or folder.")] = None
    force: Annotated[bool, Meta(description="land work that did not complete.")] = False
    lane: Name | None = None


class Route(RouteInput):
    """Ask SAGE who should do a task: you, one other agent, or a team that you lead. It returns a plan and
    starts nothing. Afterwards call sage_report_outcome.
    """


class Orchestrate(Params):
    """Route a task with SAGE, run the plan, and return each step's result. A failed step is planned again."""

    task: Annotated[Task | None, Meta(description="Give this or routeId.")] = None
    bids: list[Bid] = field(default_factory=list)
    state: ExecutionState | None = None
    route_id: Annotated[Name | None, Meta(description="Runs or resumes an earlier plan.")] = None


class Report(Params):
    """Tell SAGE how a routed task really went, so that later plans are better."""

    route_id: Name
    outcome: TaskOutcome | bool | Fraction


def parse_arguments(written: object, takes: type[T]) -> T:
    """Models write null or "" for what they leave out, and our tools differ in `run_id` against `routeId`."""
    if isinstance(written, dict):
        names = {_spelling(name): name for name in takes.__struct_encode_fields__}
        given = _without_blanks(written)
        written = {names.get(_spelling(key), key): value for key, value in given.items()}
    return msgspec.convert(written, takes)


def _spelling(name: str) -> str:
    return name.replace("_", "").lower()


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_blanks(each) for key, each in value.items() if each not in (None, "")}
    return [_without_blanks(each) for each in value] if isinstance(value, list) else value
