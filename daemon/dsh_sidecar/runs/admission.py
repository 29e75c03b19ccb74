"""Makes a run exist, so that a crash at any line leaves either a whole run or none.

The row comes first, as `admitting`, so that nothing is made that is not known of. It turns `live` once the
base is pinned and the credentials are handed over, and only then is the client told. A new daemon
discards `admitting` rows.
"""

import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from dsh_sidecar.git.command import together
from dsh_sidecar.git.repository import open_repository
from dsh_sidecar.keeper import contract
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.runs.archive import Archive
from dsh_sidecar.runs.folder import REQUEST, Folder
from dsh_sidecar.runs.homecoming import workspaces_dir
from dsh_sidecar.runs.jobs import Job
from dsh_sidecar.runs.left_out import is_quick_to_count, uncommitted_changes
from dsh_sidecar.runs.lifecycle import Course, Queued
from dsh_sidecar.runs.records import Request, Snapshot, Trail
from dsh_sidecar.runs.request import Proposal
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.store import runs as table
from dsh_sidecar.workspaces.bases import fix_base, forget
from dsh_sidecar.workspaces.records import FixedBase

# Pins what a run starts from, and gives its first course.
Beginning = Callable[[Proposal], Awaitable[Course]]


async def from_its_base(proposal: Proposal) -> Course:
    repository = proposal.repository
    fix = partial(fix_base, repository, proposal.request.run_id, proposal.base, proposal.env)
    if proposal.base == "head" and is_quick_to_count(repository):
        base, warnings = await together(fix, partial(uncommitted_changes, repository, proposal.env))
    else:
        base, warnings = await fix(), []
    return Course(Queued(), Trail(base), Snapshot(warnings=warnings))


def refuse_to_push_a_snapshot(request: Request, base: FixedBase | None) -> None:
    if base and base.is_snapshot and request.settings().pushes:
        raise SidecarError(
            "BASE_INVALID",
            "The base holds uncommitted changes, and those are never pushed. Commit them, or start from `head`.",
        )


async def admit(archive: Archive, vault: Vault, proposal: Proposal, beginning: Beginning) -> Course:
    request = proposal.request
    if not proposal.repository.is_present:
        request.repository = proposal.repository = await open_repository(request.cwd, proposal.env)
    async with archive.database.transaction() as tx:
        await archive.insert(tx, request)
    try:
        course = await beginning(proposal)
        refuse_to_push_a_snapshot(request, course.trail.base)
        course.surroundings = msgspec.Raw(msgspec.json.encode(proposal.surroundings))
        _make_folder(archive, request)
        vault.put(request.run_id, proposal.credentials)
        async with archive.database.transaction() as tx:
            await archive.save_course(tx, request, course)
            await archive.index(tx, [(request, None)])
    except SidecarError:
        vault.drop(request.run_id)
        with contextlib.suppress(SidecarError):
            await _discard(archive, request)
        raise
    return course


async def recover(archive: Archive) -> list[tuple[Request, Course]]:
    """The runs that an earlier daemon acknowledged and did not finish, oldest first."""
    await archive.restore()
    live = []
    for row in await table.unfinished(archive.database):
        request = archive.request_of(row)
        if row.state == "live":
            live.append((request, archive.course_of(row, request)))
        else:
            await _discard(archive, request)
    return live


def _make_folder(archive: Archive, request: Request) -> None:
    folder = archive.folder(request.run_id)
    try:
        Folder(workspaces_dir()).create()
        folder.create()
        folder.write(contract.STREAM, b"")
        folder.write(REQUEST, msgspec.json.encode(request))
    except OSError as error:
        raise SidecarError(
            "STORE_UNAVAILABLE",
            f"Cannot set up the run in {folder.path}: {error.strerror}. Nothing was started. "
            "Check that the disk has room and is writable, then try again.",
        ) from error


async def _discard(archive: Archive, request: Request) -> None:
    await Job(request.run_id, archive.folder(request.run_id)).clear()
    if request.repository:
        with contextlib.suppress(SidecarError):
            await forget(request.repository, request.run_id, request.tools)
    async with archive.database.transaction() as tx:
        await table.delete(tx, [request.run_id])
