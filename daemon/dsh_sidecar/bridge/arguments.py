"""What each tool takes. The docstrings and descriptions here are what a model reads."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from dsh_sidecar.protocol.base import Name, Params
from dsh_sidecar.protocol.runs import Words
from dsh_sidecar.protocol.sage import Bid, ExecutionState, Fraction, RouteInput, Task, TaskOutcome
from dsh_sidecar.protocol.settings import Timeout


class Delegate(Struct, forbid_unknown_fields=True, kw_only=True):
    """Hand a multi-step coding goal to baro. It plans the goal as stories, has its own agents implement
    them in parallel, verifies the result and commits it on a git branch. A run takes 10 to 30 minutes.
    The result gives the verdict, why, and where the work is. baro cannot see this conversation.
    """

    description: Annotated[str, Meta(description="A label of 3 to 5 words, shown to the user.")] = ""
    prompt: Annotated[
        str,
        Meta(description="The whole goal: what to build, the constraints, and how to tell that it is done."),
    ]
    run_in_background: Annotated[
        bool,
        Meta(description="Return at once, and be told when the run ends. It goes on even if dsh is closed."),
    ] = False


class Block(Params):
    type: str
    text: str = ""


class ProviderRequest(Params):
    """A delegation that came through `ctx.subagents`."""

    prompt: list[Block]
    label: str | None = None
    cwd: str | None = None


class Control(Struct, forbid_unknown_fields=True):
    """Check on or steer a baro run that this session started."""

    action: Annotated[
        Literal["status", "wait", "answer", "message", "cancel"],
        Meta(
            description="status: one run, or without run_id all of them. wait: until the run ends or asks a "
            "question. answer: its open question. message: the agent of a running story. cancel: stop it."
        ),
    ]
    run_id: Annotated[Name | None, Meta(description="The run's id, or its job's.")] = None
    text: Annotated[Words | None, Meta(description="The answer or the message.")] = None
    story_id: Annotated[Name | None, Meta(description="The story to message, such as S1.")] = None
    timeout_ms: Annotated[Timeout | None, Meta(description="The longest to wait. The run goes on.")] = None


class Route(RouteInput):
    """Ask SAGE who should do a task: you alone (self), one other agent (handoff) or a team that you lead
    (collaborate). It returns a plan and starts nothing. When the work is done, report how it went with
    sage_report_outcome, so that later plans are better.
    """


class Orchestrate(Params):
    """Route a task with SAGE and run the plan. Each step goes to its agent with the goal and the results
    of the steps that it depends on, and a step that fails is planned again. It returns each step's result.
    Status `self` means that you are to do the task. Status `planned` means that running is switched off.
    """

    task: Annotated[Task | None, Meta(description="The task. Give this or `routeId`.")] = None
    bids: Annotated[list[Bid], Meta(description="Optional quotes for this task.")] = field(
        default_factory=list
    )
    state: Annotated[ExecutionState | None, Meta(description="Only for a task that is under way.")] = None
    route_id: Annotated[
        Name | None, Meta(description="Runs an earlier plan, or resumes one that was interrupted.")
    ] = None


class Report(Params):
    """Tell SAGE how a routed task really went. A route counts once. After sage_orchestrate_task, your
    scores replace those that the agents gave themselves.
    """

    route_id: Annotated[Name, Meta(description="From sage_route_task or sage_orchestrate_task.")]
    outcome: TaskOutcome | bool | Fraction
