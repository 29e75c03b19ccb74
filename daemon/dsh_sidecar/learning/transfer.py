"""Moving a learner in and out, and starting it afresh."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from anyio import to_thread

from dsh_sidecar.learning.learners import Learning, load_knowledge
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.routing import Export, Imported, ImportLearning
from dsh_sidecar.protocol.sage import Agent, TaskOutcome
from dsh_sidecar.sage.evidence import Evidence, solo_plan
from dsh_sidecar.sage.lane_history import LaneHistory
from dsh_sidecar.sage.snapshot import BetaBelief, BetaSnapshot
from dsh_sidecar.sage.state import LearnerState
from dsh_sidecar.store import learning as table
from dsh_sidecar.store.learning import Checkpoint
from dsh_sidecar.textfile import read_text

if TYPE_CHECKING:
    from dsh_sidecar.learning.knowledge import Knowledge

T = TypeVar("T")

_FAMILIES = ("reliability", "skill_reliability", "synergy", "cost_fidelity", "latency_fidelity")
_AGENTS_REHEARSED = 20
_MAX_CHARACTERS = 256 * 1024 * 1024
# Half of an export's largest revision, which leaves room to learn on.
_NEWEST_ADOPTED = 2**52
_NO_EVIDENCE = BetaBelief(2, 2)


async def export(learning: Learning, learner: str) -> Export:
    revision, now = await learning.ask(learner, _saved)
    return Export(
        "dsh-sidecar/sage", 1, revision, *map(msgspec.to_builtins, (now.state, now.imported, now.lanes))
    )


async def reset(learning: Learning, learner: str) -> int:
    """The revision still rises, so that nothing which read an earlier one can write over the reset."""
    async with learning.transaction() as tx:
        revision = await table.revision_in(tx, learner)
    if revision == 0:
        return 0
    await learning.overwrite(learner, revision, revision + 1, Checkpoint(adopted=True))
    return revision + 1


async def import_learning(learning: Learning, request: ImportLearning) -> Imported:
    match request.export, request.export_path, request.snapshot:
        case Export() as saved, None, None:
            pass
        case None, str(path), None:
            saved = await to_thread.run_sync(_read_export, path)
        case None, None, dict(snapshot):
            return await _absorb(learning, request.learner, _checked(snapshot, BetaSnapshot, "snapshot"))
        case _:
            raise SidecarError("SAGE_IMPORT_INVALID", "Give one of `export`, `exportPath` and `snapshot`.")
    return await _restore(learning, request.learner, saved, replace=request.replace)


def _read_export(path: str) -> Export:
    # A pipe or a device might never end.
    if not (os.path.isabs(path) and os.path.isfile(path)):
        raise SidecarError(
            "SAGE_IMPORT_INVALID", f"There is no file {path!r}. Give an export's absolute path."
        )
    try:
        return msgspec.json.decode(read_text(path, _MAX_CHARACTERS), type=Export)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _damaged(f"{path} is not an export ({error})") from None


async def _restore(learning: Learning, learner: str, saved: Export, *, replace: bool) -> Imported:
    imported = None if saved.imported is None else _checked(saved.imported, BetaSnapshot, "imported")
    state = _checked(saved.state, LearnerState, "state")
    lanes = LaneHistory.of(state) if saved.lanes is None else _checked(saved.lanes, LaneHistory, "lanes")
    incoming = Checkpoint(state, imported=imported, adopted=True, lanes=lanes)
    await to_thread.run_sync(_rehearse, incoming)
    revision, now = await learning.ask(learner, _saved)
    if (now.state, now.imported) == (state, imported) and (saved.lanes is None or now.lanes == lanes):
        return Imported(revision, changed=False)
    saved_at, stored = await table.checkpoint(learning.database, learner)
    has_own_learning = revision > 0 and not (stored.adopted and saved_at == revision)
    is_older = stored.state is not None and saved.revision < revision
    if (has_own_learning or is_older) and not replace:
        raise SidecarError(
            "SAGE_STALE_LEARNING_REVISION",
            f"The learner {learner!r} is at revision {revision}, and this export (revision {saved.revision}) "
            "would overwrite what it has learned. Import it into another `--learner`, or pass `--replace`.",
        )
    adopted_at = max(revision + 1, min(saved.revision, _NEWEST_ADOPTED))
    await learning.overwrite(learner, revision, adopted_at, incoming)
    return Imported(adopted_at, changed=True)


async def _absorb(learning: Learning, learner: str, snapshot: BetaSnapshot) -> Imported:
    revision, now = await learning.ask(learner, _saved)
    new, seen = split_new_evidence(snapshot, now.imported)
    if not any(getattr(new, family) for family in _FAMILIES):
        return Imported(revision, changed=False)

    def absorbed() -> Checkpoint:
        with _refusing_nonsense():
            knowledge = load_knowledge(revision, now)
            knowledge.learner.absorb(new)
            knowledge.lanes.absorb(new)
            knowledge.imported = seen
            checkpoint = knowledge.checkpoint()
        _rehearse(checkpoint)
        return checkpoint

    await learning.overwrite(learner, revision, revision + 1, await to_thread.run_sync(absorbed))
    return Imported(revision + 1, changed=True)


def split_new_evidence(
    snapshot: BetaSnapshot, earlier: BetaSnapshot | None
) -> tuple[BetaSnapshot, BetaSnapshot]:
    """The evidence that `earlier` lacks, and the two together.

    A belief only ever grows, so the storage file and every session log hold the same evidence up to
    different times. Taking the growth alone counts each outcome once, in whatever order they are imported.
    """
    new: dict[str, dict[str, BetaBelief]] = {family: {} for family in _FAMILIES}
    seen = {family: dict(getattr(earlier, family, {})) for family in _FAMILIES}
    for family in _FAMILIES:
        for key, belief in getattr(snapshot, family).items():
            before = seen[family].get(key, _NO_EVIDENCE)
            if (growth := belief.observations - before.observations) > 0:
                gained = belief.observations * belief.average - before.observations * before.average
                successes = min(max(gained, 0.0), growth)
                new[family][key] = BetaBelief(2 + successes, 2 + growth - successes)
                seen[family][key] = belief
    revision = max(snapshot.revision, earlier.revision if earlier else 0)
    return BetaSnapshot(revision, **new), BetaSnapshot(revision, **seen)


def _saved(knowledge: "Knowledge") -> tuple[int, Checkpoint]:
    return knowledge.revision, knowledge.checkpoint()


def _checked(value: dict[str, Any], kind: type[T], name: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise _damaged(f"its `{name}` is not valid ({error})") from None


def _rehearse(checkpoint: Checkpoint) -> None:
    """A file can be well typed and still not make sense. Once stored, it would break every route."""
    with _refusing_nonsense():
        learner = load_knowledge(0, checkpoint).learner
        for stats in learner.statistics()[:_AGENTS_REHEARSED]:
            card = Agent(stats.agent_id, {}, cost=1, latency_ms=1)
            for skill in stats.skills[:1]:
                outcome = TaskOutcome(True, actual_cost=1, actual_latency_ms=1)
                learner.learn(Evidence(solo_plan(card, skill.skill), outcome))
        learner.state()


@contextmanager
def _refusing_nonsense() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, ArithmeticError) as error:
        raise _damaged(f"its numbers and names do not fit together ({error})") from None


def _damaged(cause: str) -> SidecarError:
    return SidecarError(
        "SAGE_IMPORT_INVALID", f"Nothing was imported: {cause}. Use an unedited copy of the file."
    )
