"""The one branch of a run that the user sees."""

import re
import shlex
import unicodedata
from collections.abc import Mapping

from dsh_sidecar.git.command import Git, GitError
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.protocol.review import ReviewNote
from dsh_sidecar.workspaces.records import Work, run_refs

_SLUG_LENGTH = 40
_ID_LENGTH = 6


async def publish_branch(
    repository: Repository, work: Work, label: str, env: Mapping[str, str], *, pushed: str | None = None
) -> str:
    """Makes the branch and returns its name. A name that is taken by other work is passed over."""
    git, slug = repository.git(env), _slug(label)
    # The last serves when a branch named `baro` leaves no room for the others.
    names = [
        f"baro/{slug}-{work.run_id[:_ID_LENGTH]}",
        f"baro/{slug}-{work.run_id}",
        f"baro-{slug}-{work.run_id}",
    ]
    for name in [pushed, *names] if pushed else names:
        try:
            await git.run(
                "update-ref", "-m", f"dsh-sidecar: run {work.run_id}", f"refs/heads/{name}", work.commit, ""
            )
            return name
        except GitError as error:
            if (await _look_up(git, name))[0] == work.commit:
                return name
            refusal = error
    raise refusal


async def discard(
    repository: Repository, work: Work, branch: str | None, env: Mapping[str, str]
) -> ReviewNote:
    """Takes the run's branch away, unless the user has made it theirs. The commits stay under the run's refs."""
    git = repository.git(env)
    tip, work_tree = await _look_up(git, branch) if branch else ("", "")
    if tip and tip != work.commit:
        return ReviewNote(f"Discarded. The branch {branch} stays, because it was changed after the run.")
    if work_tree:
        return ReviewNote(f"Discarded. The branch {branch} stays, because it is checked out in {work_tree}.")
    await git.set_refs({f"{run_refs(work.run_id)}/discarded": work.commit})
    if tip:
        # Unlike `update-ref`, this refuses a branch that is being rebased or bisected.
        await git.run("branch", "-D", "--", str(branch))
    undo = shlex.join(
        ["git", "-C", repository.main, "branch", branch or f"baro/{work.run_id}", work.commit[:12]]
    )
    return ReviewNote("Discarded. Its commits are kept for as long as the run is.", undo)


async def _look_up(git: Git, branch: str) -> tuple[str, str]:
    """Its tip, and the work tree that has it checked out. Each is empty if there is none."""
    ref = f"refs/heads/{branch}"
    listing = await git.text(
        "for-each-ref", "--count=1", "--format=%(refname) %(objectname) %(worktreepath)", ref
    )
    name, tip, work_tree = (listing or "  ").split(" ", 2)
    return (tip, work_tree) if name == ref else ("", "")


def _slug(label: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", label.lower()) if not unicodedata.combining(c))
    words = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", letters)))
    return words[:_SLUG_LENGTH].rstrip("-") or "run"
