"""Runs that build on another: `after`, `retry` and `revise`."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from dsh_sidecar.baro.verdict import Verdict, is_completed
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import FollowUp, Origin, RetryRun, ReviseRun, StartRun
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.runs import judging
from dsh_sidecar.runs.admission import Beginning, from_its_base, refuse_to_push_a_snapshot
from dsh_sidecar.runs.archive import Archive, FinishedRun
from dsh_sidecar.runs.lifecycle import Concluding, Course, Finished, Following, Queued
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.records import Request, Result, Trail
from dsh_sidecar.runs.request import Proposal
from dsh_sidecar.text import head_bytes
from dsh_sidecar.workspaces.bases import base_after, base_for_revision, base_joining, base_on_tip, fix_base
from dsh_sidecar.workspaces.records import REFERENCE_BRANCH, FixedBase, Work

_FAILURE_BYTES = 2000


def after(earlier: Request) -> Beginning:
    async def begin(proposal: Proposal) -> Course:
        if not earlier.repository or earlier.repository.common_dir != proposal.repository.common_dir:
            raise SidecarError(
                "BASE_INVALID",
                f"Run {earlier.run_id} has no workspace in this repository. Leave `after` out.",
            )
        return Course(Following(earlier.run_id))

    return begin


async def still_to_follow(archive: Archive, run_id: str | None) -> str | None:
    """The run that has taken up the goal of `run_id` by now. None if that work has landed, or is long gone."""
    while run_id:
        try:
            result = (await archive.find_finished(run_id)).result
        except SidecarError as error:
            return run_id if error.code == "RUN_NOT_FINISHED" else None
        if result.review == "landed":
            return None
        if not result.followed_by:
            break
        run_id = result.followed_by
    return run_id


async def work_missing_from(base: str, archive: Archive, run_ids: Sequence[str]) -> list[Work]:
    """Only `working` is sure to hold what has landed. A run that was cleaned away had been reviewed."""
    works = []
    for run_id in run_ids:
        try:
            result = (await archive.find_finished(run_id)).result
        except SidecarError as error:
            if error.code == "RUN_NOT_FOUND":
                continue
            raise
        if base != "working" or result.review != "landed" or result.why_not_in_checkout:
            works.append(result.trail.work(run_id))
    return [work for work in works if work]


def on_top_of(works: Sequence[Work]) -> Beginning:
    """For a step of an orchestration whose prerequisites have not landed."""

    async def begin(proposal: Proposal) -> Course:
        course, run_id = await from_its_base(proposal), proposal.request.run_id
        assert course.trail.base
        course.trail.base = await base_joining(
            proposal.repository, run_id, course.trail.base, works, proposal.env
        )
        return course

    return begin


async def follow(run: LiveRun, live: LiveRun | None, run_id: str, archive: Archive) -> Course:
    """The step of a run that waits for the run `run_id`, which is `live` if it has not finished."""
    if live:
        with run.stoppable():
            await live.has_ended.wait()
    if run.stop_cause:
        return _unstarted(run, judging.stopped(run.stop_cause, "while it was queued"))
    try:
        ended = live.course.state if live else None
        result = ended.result if isinstance(ended, Finished) else (await archive.find_finished(run_id)).result
        base = await _base_after(run, run_id, result)
        refuse_to_push_a_snapshot(run.request, base)
    except SidecarError as error:
        return _unstarted(run, Verdict("not_started", error.message))
    return run.course.moved(Queued(), Trail(base))


async def _base_after(run: LiveRun, run_id: str, result: Result) -> FixedBase:
    repository, base, env = run.request.repository, result.trail.base, run.request.tools
    assert repository
    if not is_completed(result.classification) or not base or result.trail.stranded:
        raise SidecarError(
            "BASE_INVALID", f"It was to follow run {run_id}, which did not complete: {result.classification}."
        )
    if result.review in ("discarded", "revised"):
        raise SidecarError("BASE_INVALID", f"It was to follow run {run_id}, whose work was {result.review}.")
    return await base_after(
        repository, run.run_id, result.trail.work(run_id) or Work(run_id, base, base.start), env
    )


def _unstarted(run: LiveRun, verdict: Verdict) -> Course:
    return run.course.moved(Concluding(), Trail(verdict=verdict))


def restated(earlier: Request, wanted: FollowUp, agents: Sequence[Agent]) -> tuple[StartRun, Sequence[Agent]]:
    """The earlier request's goal, settings and dsh lanes. Its credentials were not kept."""
    cards = [agent for lane in earlier.lanes if (agent := lane.agent())]
    agents = agents if any(agent.is_baro for agent in agents) else cards
    asked = {
        key: value for key, value in earlier.layers[-1].items() if key in RunSettings.__struct_encode_fields__
    }
    start = msgspec.convert({**asked, "goal": earlier.goal, "cwd": earlier.cwd}, StartRun)
    env = start.env | wanted.env
    given = {*env, *(name for agent in agents for name in agent.env)}
    if missing := ", ".join(name for name in earlier.env_names if name not in given):
        raise SidecarError(
            "ENV_INVALID", f"The run had {missing} in `env`, and credentials are not kept. Set them again."
        )
    origin = wanted.origin or Origin(background=earlier.origin.background)
    return replace(
        start,
        label=earlier.label,
        env=env,
        lane=wanted.lane or start.lane,
        request_id=wanted.request_id,
        origin=replace(origin, lane=origin.lane or earlier.origin.lane),
    ), agents


def going_on(earlier: FinishedRun, wanted: RetryRun) -> Beginning | None:
    """None unless the run was cut short with stories merged, and that work still awaits review."""
    trail = earlier.result.trail
    merged, base, verdict = trail.merged, trail.base, trail.verdict
    if wanted.fresh or not (merged and base and verdict) or earlier.result.review != "pending":
        return None
    if (
        judging.is_checkable(verdict)
        or verdict.pushed
        or verdict.classification in ("push_failed", "verification_failed")
    ):
        return None

    async def begin(proposal: Proposal) -> Course:
        work = Work(earlier.request.run_id, base, merged.commit)
        own = await base_for_revision(proposal.repository, proposal.request.run_id, work, proposal.env)
        return Course(Queued(), Trail(own, merged=merged))

    return begin


def revised_goal(earlier: FinishedRun, wanted: ReviseRun) -> str:
    request, result = earlier
    parts, note, verdict = [request.goal], result.review_note, result.trail.verdict
    if note and _was_refused(earlier):
        parts.append(
            "Work on this goal was done earlier, but its branch has moved since, and it could not land:\n"
            f"{head_bytes(note.text, _FAILURE_BYTES)}\n"
            f"If the git branch `{REFERENCE_BRANCH}` exists, it holds that work: merge it, and resolve conflicts. "
            "Otherwise the work is already here."
        )
    elif result.trail.changes:
        parts.append("Work on this goal was done earlier, and is already here. Build on it.")
        if verdict and not is_completed(verdict.classification):
            parts.append(
                head_bytes("\n".join([f"It failed: {verdict.reason}", *verdict.details]), _FAILURE_BYTES)
            )
    return "\n\n".join([*parts, f"Now also do this:\n{wanted.text}"])


def revising(earlier: FinishedRun) -> Beginning | None:
    """None if the run left no work to build on."""
    note, work = earlier.result.review_note, earlier.result.trail.work(earlier.request.run_id)
    if not work:
        return None

    async def begin(proposal: Proposal) -> Course:
        repository, run_id, env = proposal.repository, proposal.request.run_id, proposal.env
        if earlier.result.review == "landed":
            where = "working" if work.base.is_snapshot else (note and note.into) or work.base.branch or "head"
            base = await fix_base(repository, run_id, where, env)
        elif note and _was_refused(earlier):
            base = await base_on_tip(repository, run_id, work, env, into=note.into)
        else:
            base = await base_for_revision(repository, run_id, work, env)
        return Course(Queued(), Trail(base))

    return begin


def _was_refused(earlier: FinishedRun) -> bool:
    note = earlier.result.review_note
    return note is not None and note.code in ("LAND_CONFLICT", "LAND_CHECK_FAILED")
