"""What SAGE is given and what it decides. Descriptions here become the tool schemas that a model reads."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Name, Params

MAX_AGENTS = 1000
MAX_REQUIREMENTS = 1000
MAX_SKILLS = 1000
ANY_PERMISSION = "*"
GENERAL_SKILL = "general"
UNNAMED_TASK = "task"

# The bounds also refuse NaN and infinity, and keep products and ratios of inputs finite.
SMALLEST, LARGEST = 1e-12, 1e15
_MINUTE_MS = 60_000

Mode = Literal["self", "handoff", "collaborate"]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=LARGEST)]
Positive = Annotated[float, Meta(ge=SMALLEST, le=LARGEST)]


class Weights(Params):
    """What each concern takes from a plan's utility, or for `exploration` adds to it."""

    cost: Amount = 0.18
    latency: Amount = 0.10
    risk: Amount = 0.12
    handoff: Amount = 0.22
    coordination: Amount = 0.08
    uncertainty: Amount = 0.05
    exploration: Amount = 0.08


class ToolFilter(Params):
    """An empty `allow` sets no limit."""

    allow: list[Name] = field(default_factory=list)
    deny: list[Name] = field(default_factory=list)


class TokenPrices(Params):
    """The price of a million tokens, in the budget's unit. Cached tokens default to the `input` price."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class Agent(Params):
    """`cost` and `latencyMs` are for a whole task. `args` and `env` are for `subagentProvider: baro`."""

    agent_id: Name
    skills: dict[Name, Fraction]
    cost: Amount
    latency_ms: Amount
    permissions: list[Name] = field(default_factory=list)
    availability: Fraction = 1.0
    load: Fraction = 0.0
    provider: Name | None = None
    model: Name | None = None
    subagent_provider: Name = "spawn"
    persona: str | None = None
    tool_filter: ToolFilter | None = None
    token_prices: TokenPrices | None = None
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    @property
    def is_baro(self) -> bool:
        return self.subagent_provider == "baro"

    def lacks(self, permissions: set[str]) -> set[str]:
        return set() if ANY_PERMISSION in self.permissions else permissions.difference(self.permissions)

    def __repr__(self) -> str:
        # `env` holds credentials, and people paste logs into bug reports.
        return f"Agent(agent_id={self.agent_id!r}, skills={self.skills!r}, env_names={list(self.env)})"


def default_agents() -> list[Agent]:
    """The caller, an ordinary subagent and baro, with costs in dollars."""
    caller = {"code": 0.7, "test": 0.7, "review": 0.7, "research": 0.75, "writing": 0.8, "general": 0.8}
    # A subagent lacks the conversation, but comes to a review or a search with fresh eyes.
    subagent = {"code": 0.65, "test": 0.65, "review": 0.85, "research": 0.85, "writing": 0.7, "general": 0.7}
    # Each may do whatever the caller may.
    return [
        Agent("self", caller, 0.5, 8 * _MINUTE_MS, [ANY_PERMISSION]),
        Agent("subagent", subagent, 0.5, 8 * _MINUTE_MS, [ANY_PERMISSION]),
        Agent(
            "baro",
            {"code": 0.9, "test": 0.9},
            2.0,
            20 * _MINUTE_MS,
            [ANY_PERMISSION],
            subagent_provider="baro",
        ),
    ]


class SageConfig(Params):
    """Every key is optional: `{}` routes among the caller, an ordinary subagent and baro."""

    agents: Annotated[list[Agent], Meta(min_length=1, max_length=MAX_AGENTS)] = field(
        default_factory=default_agents
    )
    incumbent_id: Name = "self"
    max_collaborators: Annotated[int, Meta(ge=0, le=MAX_AGENTS)] | None = None
    beam_width: Annotated[int, Meta(ge=1, le=64)] = 8
    exploration: bool = True
    default_budget: Positive = 10.0
    default_deadline_ms: Positive = 120.0 * _MINUTE_MS
    auto_orchestrate: bool = False
    max_delegation_depth: Annotated[int, Meta(ge=0, le=32)] = 1
    max_replans: Annotated[int, Meta(ge=0, le=20)] = 2
    session_event_log: bool = False
    weights: Weights = field(default_factory=Weights)

    @property
    def collaborator_limit(self) -> int:
        return 3 if self.max_collaborators is None else self.max_collaborators

    @property
    def skills(self) -> list[str]:
        """Every skill that some agent declares, sorted."""
        return sorted({skill for agent in self.agents for skill in agent.skills})


class Requirement(Params):
    """One step of a task, done by one agent."""

    name: Annotated[Name, Meta(description="A short name, unique in the task, such as 'api' or 'docs'.")]
    skill: Annotated[
        Name | None,
        Meta(description="The configured skill that it needs. Defaults to `name`, or else to 'general'."),
    ] = None
    description: Annotated[
        str,
        Meta(max_length=100_000, description="What to do, in full: its agent cannot see your conversation."),
    ] = ""
    weight: Annotated[Positive, Meta(description="The size of this step relative to the others.")] = 1.0
    minimum: Annotated[Fraction, Meta(description="The lowest acceptable quality, from 0 to 1.")] = 0.55
    depends_on: Annotated[
        list[Name], Meta(description="Names of the steps that must finish before this one starts.")
    ] = field(default_factory=list)

    def needed_skill(self, declared: Collection[str]) -> str:
        is_general = self.name not in declared and GENERAL_SKILL in declared
        return self.skill or (GENERAL_SKILL if is_general else self.name)


class Task(Params):
    """A piece of work, as a graph of requirements."""

    requirements: Annotated[
        list[Requirement],
        Meta(min_length=1, max_length=MAX_REQUIREMENTS, description="The steps of the task, in any order."),
    ]
    task_id: Annotated[Name, Meta(description="A short id for the task. It is recorded.")] = UNNAMED_TASK
    goal: Annotated[
        str, Meta(max_length=100_000, description="What the whole task must achieve. Every agent gets it.")
    ] = ""
    value: Annotated[Positive, Meta(description="What success is worth. Higher favours quality.")] = 1.0
    budget: Annotated[
        Positive | None,
        Meta(description="The most that the remaining work may cost, in the agents' unit (usually dollars)."),
    ] = None
    deadline_ms: Annotated[
        Positive | None, Meta(description="The longest that the remaining work may take, in milliseconds.")
    ] = None
    required_permissions: Annotated[
        list[Name], Meta(description="Permissions that every agent on the task must hold.")
    ] = field(default_factory=list)
    risk_tolerance: Annotated[Fraction, Meta(description="0 avoids risk, 1 accepts it.")] = 0.5
    progress: Annotated[Fraction, Meta(description="How far you already are, from 0 to 1.")] = 0.0
    handoff_friction: Annotated[
        Amount, Meta(description="How much of that progress a change of agent puts at risk.")
    ] = 0.25
    coordination_overhead: Annotated[
        Amount, Meta(description="The share of time added by each worker after the first.")
    ] = 0.06
    context_transferability: Annotated[
        Fraction, Meta(description="How much of your context another agent could be given, from 0 to 1.")
    ] = 0.7
    replan_friction: Annotated[Amount, Meta(description="The fixed loss from changing a running plan.")] = (
        0.03
    )


class Bid(Params):
    """One agent's quote for the whole of this task, in place of its configured cost and latency."""

    agent_id: Name
    quoted_cost: Amount
    promised_latency_ms: Amount
    task_id: Annotated[Name | None, Meta(description="A bid for another task is ignored.")] = None
    confidence: Annotated[Fraction, Meta(description="How sure the agent is of success.")] = 0.7


class ExecutionState(Params):
    """Where a task stands when it is routed again."""

    active_agents: Annotated[list[Name], Meta(description="The agents now on the task.")] = field(
        default_factory=list
    )
    active_mode: Annotated[Mode, Meta(description="The mode of the plan now running.")] = "self"
    completed_requirements: Annotated[
        list[Name], Meta(description="Finished steps, which are not assigned again.")
    ] = field(default_factory=list)
    progress: Annotated[Fraction | None, Meta(description="Overrides the task's `progress`.")] = None
    transferable_context: Annotated[
        Fraction | None, Meta(description="Overrides the task's `contextTransferability`.")
    ] = None
    failed_agents: Annotated[
        list[Name], Meta(description="Agents that failed this task, and get no more of it.")
    ] = field(default_factory=list)
    failure_count: Annotated[
        int, Meta(ge=0, le=1_000_000, description="Failures so far. Each makes switching cheaper.")
    ] = 0


class RouteInput(Params):
    """What a caller asks SAGE to decide."""

    task: Task
    bids: Annotated[list[Bid], Meta(description="Optional quotes for this task.")] = field(
        default_factory=list
    )
    state: Annotated[ExecutionState | None, Meta(description="Only for a task that is under way.")] = None


class Teamwork(Message):
    """How well two members worked together."""

    agents: Annotated[list[Name], Meta(min_length=2, max_length=2)]
    score: Annotated[Fraction, Meta(description="0.5 is neutral, 0 got in each other's way, 1 helped.")]


class PairScore(Teamwork, forbid_unknown_fields=True):
    """How well two members worked together."""


class Performance(Message, omit_defaults=True):
    """A `TaskOutcome` as it is stored, where an unknown field is skipped."""

    success: Annotated[
        bool | Fraction, Meta(description="Whether the task succeeded, or its quality from 0 to 1.")
    ]
    requirement_scores: Annotated[
        dict[Name, Fraction], Meta(description="The quality of each step, from 0 to 1, by its name.")
    ] = field(default_factory=dict)
    agent_scores: Annotated[
        dict[Name, Fraction], Meta(description="The quality of each member's work, from 0 to 1, by its id.")
    ] = field(default_factory=dict)
    pair_scores: Sequence[Teamwork] = field(default_factory=list)
    actual_cost: Annotated[Amount | None, Meta(description="What it cost, if measured.")] = None
    actual_latency_ms: Annotated[Amount | None, Meta(description="How long it took, if measured.")] = None


class TaskOutcome(Performance, forbid_unknown_fields=True):
    """How a routed task went. Only `success` is needed; each other field makes learning faster."""

    pair_scores: Sequence[PairScore] = field(default_factory=list)


class ScheduledStep(Message):
    """Times count from the start of the plan. `quality` is the expected score."""

    requirement: str
    agent_id: str
    start_ms: float
    finish_ms: float
    quality: float


class Alternative(Message):
    """The best plan of another team."""

    mode: Mode
    agents: list[str]
    assignments: dict[str, str]
    utility: float
    success_probability: float
    cost: float
    latency_ms: float


class Exclusion(Message):
    """Why an agent could not be used."""

    agent_id: str
    reason: Literal["failed", "unavailable", "permission", "budget", "deadline"]
    detail: str


class UnmetMinimum(Message):
    requirement: str
    agent_id: str
    minimum: float
    expected: float


class Decision(Message):
    """A plan. `assignments` is in task order, `schedule` in an order in which the steps can be run."""

    mode: Mode
    agents: list[str]
    assignments: dict[str, str]
    topology: list[tuple[str, str]]
    utility: float
    success_probability: float
    coverage: float
    cost: float
    latency_ms: float
    risk: float
    switch_recommended: bool
    explanation: str
    schedule: list[ScheduledStep]
    alternatives: list[Alternative]
    excluded: list[Exclusion]
    unmet_minimums: list[UnmetMinimum]
    diagnostics: dict[str, float]
    model_features: dict[str, float]


class SkillStats(Message):
    """`learned` is the expected score on a typical task, and `uncertainty` its standard deviation."""

    skill: str
    declared: float | None
    learned: float
    uncertainty: float
    outcomes: float


class AgentStats(Message):
    """Cost and latency are for a whole task done alone: as quoted, and as now expected.

    What comes from a card is null for an agent known only from an import.
    """

    agent_id: str
    outcomes: float
    quoted_cost: float | None
    cost: float | None
    quoted_latency_ms: float | None
    latency_ms: float | None
    timed_outcomes: float
    skills: list[SkillStats]
