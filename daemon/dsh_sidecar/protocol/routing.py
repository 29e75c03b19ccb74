"""Routes, reported outcomes and the upkeep of a learner."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Name, Params
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.rpc import Method
from dsh_sidecar.protocol.sage import AgentStats, Decision, Fraction, RouteInput, SageConfig, TaskOutcome

DEFAULT_LEARNER = "default"


class RouteTask(RouteInput):
    """`withEvents` adds the call's journal events to the result."""

    config: SageConfig = field(default_factory=SageConfig)
    learner: Name = DEFAULT_LEARNER
    with_events: bool = False


class Routed(Message, omit_defaults=True):
    route_id: str
    decision: Decision
    events: list[Event] = field(default_factory=list)


class ReportOutcome(Params):
    """A bare boolean or number stands for `{success}`."""

    route_id: Name
    outcome: TaskOutcome | bool | Fraction
    with_events: bool = False


class Reported(Message, omit_defaults=True):
    """`repeated`: it was known already, so nothing changed. `corrected`: self-scores were replaced."""

    revision: int
    repeated: bool = False
    corrected: bool = False
    events: list[Event] = field(default_factory=list)


class LearnerRef(Params):
    learner: Name = DEFAULT_LEARNER


class GetStats(LearnerRef):
    """Without `config`, the agents are those that the learner has outcomes of."""

    config: SageConfig | None = None


class Resting(Message):
    """An agent that routing avoids until `until`, because its provider refused it."""

    agent_id: str
    cause: str
    until: int


class Stats(Message):
    learner: str
    revision: int
    agents: list[AgentStats]
    resting: list[Resting]
    learners: list[str]


class Export(Message):
    """A learner, whole. `imported` marks the evidence of dsh-sage-router that it already holds.

    Without `lanes`, the lanes' history is worked out from `state`.
    """

    format: Literal["dsh-sidecar/sage"]
    version: Literal[1]
    revision: Annotated[int, Meta(ge=0, le=2**53)]
    state: dict[str, Any]
    imported: dict[str, Any] | None = None
    lanes: dict[str, Any] | None = None


class ImportLearning(LearnerRef, kw_only=True):
    """Give `export` (ours) or `snapshot` (dsh-sage-router's). `replace` lets an export overwrite learning.

    An export that is too large for a request is given as `exportPath`, the absolute path of its file.
    """

    export: Export | None = None
    export_path: str | None = None
    snapshot: dict[str, Any] | None = None
    replace: bool = False


class Imported(Message):
    """`changed` is false when the learner already held all of it."""

    revision: int
    changed: bool


class Revision(Message):
    revision: int


SAGE_ROUTE = Method("sage.route", RouteTask, Routed)
SAGE_REPORT = Method("sage.report", ReportOutcome, Reported)
SAGE_STATS = Method("sage.stats", GetStats, Stats)
SAGE_EXPORT = Method("sage.export", LearnerRef, Export)
SAGE_IMPORT = Method("sage.import", ImportLearning, Imported)
SAGE_RESET = Method("sage.reset", LearnerRef, Revision)
