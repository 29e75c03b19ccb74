"""Lands a finished run's work, with the run's own check on whatever has to be merged."""

import anyio
from msgspec.structs import replace

from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.review import ReviewNote
from dsh_sidecar.protocol.runs import LandRun
from dsh_sidecar.runs.archive import FinishedRun
from dsh_sidecar.runs.folder import Folder
from dsh_sidecar.runs.homecoming import LANDING, workspace_path
from dsh_sidecar.runs.jobs import Job
from dsh_sidecar.runs.judging import ScriptEnd
from dsh_sidecar.runs.launcher import Launcher, as_script
from dsh_sidecar.runs.obstacles import require_installation
from dsh_sidecar.runs.records import Result
from dsh_sidecar.text import one_line
from dsh_sidecar.workspaces.landing import land
from dsh_sidecar.workspaces.records import Landed, Workspace


async def land_work(
    run: FinishedRun, wanted: LandRun, launcher: Launcher, folder: Folder
) -> tuple[Result, SidecarError | None]:
    """The result with what came of it and, if nothing was changed, the refusal."""
    request, result = run
    repository, work, verdict = request.repository, result.trail.work(request.run_id), result.trail.verdict
    assert repository
    assert verdict
    command = launcher.settings.check or as_script(verdict.checks, repository.subdirectory)

    async def check(workspace: Workspace) -> None:
        for script in filter(None, (launcher.settings.setup, command)):
            end = await _run_script(Job(request.run_id, folder.child(LANDING)), launcher, script, workspace)
            if not end.has_passed:
                revise = f'`dsh-sidecar revise {request.run_id} "…"` has it mended on top of the branch.'
                said = f"Merged with the branch as it is now, the work fails: {end.failure}. Nothing was changed."
                raise SidecarError("LAND_CHECK_FAILED", "\n".join([said, *end.details, revise]))

    try:
        require_installation()
        if not work:
            raise SidecarError(
                "LAND_BLOCKED",
                f"The repository {repository.main} cannot be reached. Put it back, and land again.",
            )
        await Job(request.run_id, folder.child(LANDING)).clear()
        landed = await land(
            repository,
            work,
            launcher.env,
            message=request.label,
            scratch=workspace_path(request.run_id, LANDING),
            copy_ignored_mb=launcher.settings.copy_ignored_mb,
            into=wanted.into,
            squash=wanted.squash,
            check=check if command else None,
        )
    except SidecarError as error:
        code = error.code if error.code.startswith("LAND_") else "LAND_BLOCKED"
        refusal = SidecarError(code, launcher.masker().mask_text(error.message), **error.data)
        return replace(result, review_note=ReviewNote(refusal.message, into=wanted.into, code=code)), refusal
    elsewhere = f"It landed in {landed.into}, which {repository.top} does not have checked out."
    return replace(
        result,
        review="landed",
        review_note=ReviewNote(landed.text + _checked(landed, command), landed.undo, landed.into),
        reviewed_at=now_ms(),
        why_not_in_checkout=elsewhere
        if result.why_not_in_checkout and landed.work_tree != repository.top
        else None,
    ), None


async def _run_script(job: Job, launcher: Launcher, command: str, workspace: Workspace) -> ScriptEnd:
    await job.clear()
    try:
        await job.start(launcher.script(command, workspace))
        job.go()
        return ScriptEnd(command, await job.wait(), job.stderr_tail())
    except OSError as error:
        raise SidecarError(
            "LAND_BLOCKED", f"The check could not be started: {error}. Free some space, and land again."
        ) from error
    finally:
        with anyio.CancelScope(shield=True):
            await job.end()


def _checked(landed: Landed, command: str) -> str:
    if landed.is_checked:
        return f" The result passed `{one_line(command, 120)}`."
    return (
        " The result was not checked: there is no `check` command, and baro ran no test." * landed.is_combined
    )
