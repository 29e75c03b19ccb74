"""A run's last step: its work gets a branch, and lands if it should."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import asdict, replace

from dsh_sidecar.baro.verdict import is_completed
from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.review import Review
from dsh_sidecar.protocol.runs import LandRun
from dsh_sidecar.runs.archive import FinishedRun
from dsh_sidecar.runs.homecoming import bring_home, measure
from dsh_sidecar.runs.landing import land_work
from dsh_sidecar.runs.lifecycle import Course, Finished
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.records import Request, Result, Snapshot, Trail
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.workspaces.branches import publish_branch
from dsh_sidecar.workspaces.records import Work


def result_of(snapshot: Snapshot, trail: Trail) -> Result:
    review: Review | None = "pending" if trail.changes or trail.stranded else None
    return Result(**asdict(snapshot), finished_at=now_ms(), trail=trail, review=review)


async def conclude(run: LiveRun, vault: Vault) -> Course:
    request, trail = run.request, run.course.trail
    launcher = run.launcher(vault, trail.attempts[-1].shown.lane if trail.attempts else request.lanes[0].name)
    result = result_of(run.course.snapshot, trail)
    # If the repository is away, the first command that needs the work tries again.
    with suppress(SidecarError):
        result = await with_branch(request, result, launcher.env)
    policy = launcher.settings.land
    should_land = policy == "always" or (policy == "attended" and not request.origin.background)
    has_completed = is_completed(result.classification)
    if should_land and has_completed and result.review and not launcher.settings.pushes:
        result.why_not_in_checkout = "The run was stopped before it could land."
        with run.stoppable():
            result, refusal = await land_work(
                FinishedRun(request, result), LandRun(run.run_id), launcher, run.folder
            )
            if refusal:
                result.why_not_in_checkout = refusal.message
    return run.course.moved(Finished(replace(result, finished_at=now_ms())), result.trail)


async def with_branch(request: Request, result: Result, env: Mapping[str, str]) -> Result:
    """Does what is still to do for the work to be in the repository, under its branch."""
    trail, repository, base = result.trail, request.repository, result.trail.base
    if result.branch or not repository or not base:
        return result
    if trail.stranded:
        trail, _, _ = await bring_home(trail, trail.stranded, request.run_id, len(trail.attempts) or 1, env)
    # A revision holds the earlier work, even if it added none.
    if not trail.changes and base.start != base.commit:
        trail = replace(
            trail, changes=(await measure(repository, Work(request.run_id, base, base.start), env))[0]
        )
    if not (work := trail.work(request.run_id)):
        return replace(result, trail=trail, review=None)
    branch = await publish_branch(repository, work, request.label, env, pushed=trail.pushed_branch)
    return replace(result, trail=trail, branch=branch, review=result.review or "pending")
