"""What a run must remember of its work, and the refs that keep its commits from `git gc`."""

from typing import Literal

from msgspec import field

from dsh_sidecar.git.repository import Repository
from dsh_sidecar.protocol.review import Base
from dsh_sidecar.stored import Stored

# In a workspace, the earlier work that could not be merged into the base.
REFERENCE_BRANCH = "previous-work"


def run_refs(run_id: str) -> str:
    return f"refs/dsh-sidecar/{run_id}"


def landing_ref(run_id: str) -> str:
    """A commit whose message is the Landed record. It appears in the same step as the landing itself."""
    return f"{run_refs(run_id)}/landed"


class EarlierWork(Stored):
    """Another run's work that a run is built on: the changes from `since` to `commit`."""

    run_id: str
    since: str
    commit: str


class FixedBase(Stored):
    """A run's changes are measured from `commit`. It lands in `branch`, as files if `is_snapshot`.

    `resume_from` already holds some of those changes. `earlier` is oldest first, and lands with the run.
    """

    commit: str
    branch: str | None = None
    is_snapshot: bool = False
    resume_from: str | None = None
    earlier: list[EarlierWork] = field(default_factory=list)
    reference: str | None = None

    @property
    def start(self) -> str:
        return self.resume_from or self.commit

    def shown(self) -> Base:
        return Base(self.commit, self.branch, self.is_snapshot)


class Work(Stored):
    run_id: str
    base: FixedBase
    commit: str


class Workspace(Stored):
    """`moves` maps each folder of the user's to its copy. `left_out` names what was not copied.

    `python_path` stands in for editable installs in a Python that could not be copied, such as conda's.
    """

    repository: Repository
    path: str
    commit: str
    branch: str
    moves: dict[str, str] = field(default_factory=dict)
    python_path: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    submodules: list["Workspace"] = field(default_factory=list)

    @property
    def cwd(self) -> str:
        return f"{self.path}/{self.repository.subdirectory}".rstrip("/")


class Collected(Stored):
    """`extras` are refs to whatever the attempt made that is not in `commit`."""

    commit: str
    extras: list[str] = field(default_factory=list)
    pushed_branch: str | None = None


How = Literal["fast-forward", "merge", "squash", "files", "already"]


class Landed(Stored):
    """`commit` is the branch's tip afterwards. `work_tree` is None if no checkout has that branch.

    `is_combined` means that the result differs from what the run itself produced and tested.
    """

    into: str
    how: How
    commit: str
    work_tree: str | None = None
    is_combined: bool = False
    is_checked: bool = False
    undo: str | None = None

    @property
    def text(self) -> str:
        return {
            "fast-forward": f"Landed in {self.into}.",
            "merge": f"Merged into {self.into}, which had moved.",
            "squash": f"Landed in {self.into} as one commit.",
            "files": f"Landed in {self.work_tree} as uncommitted changes.",
            "already": f"The work was already in {self.into}.",
        }[self.how]
