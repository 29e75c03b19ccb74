"""Makes a private clone that borrows a repository's objects, and behaves as that repository does for its user.

`git clone --shared` would refuse to borrow from a shallow repository, and would bring none of its settings.
"""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from anyio import to_thread

from dsh_sidecar.git.command import OWN_EMAIL, OWN_NAME, Git, lines, together
from dsh_sidecar.git.config import Config, config_text, has_identity, last, read_config
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.workspaces import hooks

# These describe the user's own folders, or would have the clone tend or mirror them.
_NOT_CARRIED = re.compile(
    r"(include|includeif|maintenance)\..*|extensions\.(?!partialclone).*|remote\..*\.mirror|index\.sparse|core\."
    r"(repositoryformatversion|bare|worktree|hookspath|filemode|symlinks|ignorecase|sharedrepository|logallrefupdates)"
)
_ADDRESS = re.compile(r"remote\..*\.(url|pushurl)")
_NO_UPKEEP = {"core.fsmonitor": [""], "gc.auto": ["0"], "maintenance.auto": ["false"]}
_OTHER_RUNS = re.compile(r"refs/heads/baro(-wt|-recovery)?(/|$)")
_NOWHERE = "/dev/null/this-run-does-not-push/"
# Beside the rules of `info/`, these hold the keys of git-crypt and transcrypt.
_SHARED_FILES = ("shallow", "info/exclude", "info/attributes", "git-crypt", "crypt")


async def clone(
    repository: Repository,
    path: str,
    branches: Mapping[str, str],
    env: Mapping[str, str],
    repoint: Callable[[str], str],
    *,
    pushes: bool,
) -> Config:
    """Returns the user's settings. The first of `branches` becomes HEAD, and no file is checked out yet."""
    source, git = repository.git(env), Git(path, env)
    os.makedirs(path, exist_ok=True)

    async def start() -> Config:
        init = ("init", "-q", "--template=", f"--object-format={repository.object_format}")
        await git.using(GIT_DEFAULT_REF_FORMAT="files").run(*init)
        return await read_config(git)

    listing = (
        "for-each-ref",
        "--format=%(objectname) %(refname) %(symref)",
        "refs/heads",
        "refs/remotes",
        "refs/tags",
    )
    inherited, config, refs = await together(
        start, lambda: read_config(source), lambda: source.lines(*listing)
    )
    carried = _carried(config, inherited, repository, repoint)
    if not has_identity(config, env):
        carried |= {"user.name": config.get("user.name", [OWN_NAME]), "user.email": [OWN_EMAIL]}
    _aim_remotes(carried, pushes=pushes)
    git_dir = Path(path, ".git")
    fixed = _NO_UPKEEP | hooks.guards_only(git_dir, config)
    await to_thread.run_sync(_write, repository, git_dir, carried, fixed, refs, branches)
    return dict(config)


def first_refs(path: str) -> dict[str, str]:
    """The clone's refs as they were before anything ran in it."""
    listing = os.fsdecode(Path(path, ".git/dsh-sidecar/first-refs").read_bytes())
    return {ref: commit for commit, ref in (line.split(" ") for line in listing.split("\n")[:-1])}


def _carried(
    config: Config, inherited: Config, repository: Repository, repoint: Callable[[str], str]
) -> Config:
    """What the clone would not get from the system's and the user's global files."""
    carried = {}
    for key, values in config.items():
        known = inherited.get(key, [])
        missing = values[len(known) :] if values[: len(known)] == known else values
        if missing and not _NOT_CARRIED.fullmatch(key):
            is_address = _ADDRESS.fullmatch(key)
            carried[key] = [
                _absolute(value, repository) if is_address else repoint(value) for value in missing
            ]
    if any(key.endswith(".promisor") or key == "extensions.partialclone" for key in carried):
        carried["core.repositoryformatversion"] = ["1"]
    if storage := last(config, "lfs.storage"):
        carried["lfs.storage"] = [os.path.join(repository.common_dir, storage)]
    return carried


def _absolute(address: str, repository: Repository) -> str:
    local = os.path.join(repository.top, address)
    return os.path.normpath(local) if address and os.path.exists(local) else address


def _aim_remotes(config: Config, *, pushes: bool) -> None:
    for remote in [key.removesuffix(".url") for key in config if re.fullmatch(r"remote\..*\.url", key)]:
        fetched = config.setdefault(f"{remote}.fetch", [])
        if not any("refs/heads/*" in refspec for refspec in fetched):
            # A push shows as a remote-tracking branch, which a clone of one branch would not make.
            fetched.append(f"+refs/heads/baro/*:refs/remotes/{remote.removeprefix('remote.')}/baro/*")
        if not pushes:
            config[f"{remote}.pushurl"] = [_NOWHERE]
    if not pushes:
        config[f"url.{_NOWHERE}.pushinsteadof"] = [""]


def _write(
    repository: Repository,
    git_dir: Path,
    config: Config,
    fixed: Config,
    refs: list[str],
    branches: Mapping[str, str],
) -> None:
    def write(name: str, text: str, mode: str = "wb") -> None:
        (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
        with open(git_dir / name, mode) as file:
            file.write(os.fsencode(text))

    (git_dir / "info").mkdir()
    shared = [(Path(repository.common_dir, name), name) for name in _SHARED_FILES]
    for source, name in [*shared, (Path(repository.git_dir, "info/sparse-checkout"), "info/sparse-checkout")]:
        if source.is_dir():
            shutil.copytree(source, git_dir / name)
        elif source.exists():
            shutil.copyfile(source, git_dir / name)
    write("info/exclude", "\nbaro.lock\nprd.json\n", "ab")
    write("objects/info/alternates", f"{repository.common_dir}/objects\n")

    own = {f"refs/heads/{name}": commit for name, commit in branches.items()}
    tips = {}
    for commit, ref, points_to in (line.split(" ") for line in refs):
        if points_to and ref.startswith("refs/remotes/"):
            write(ref, f"ref: {points_to}\n")
        elif not _OTHER_RUNS.match(ref):
            tips[ref] = commit
    listing = lines(f"{commit} {ref}" for ref, commit in (tips | own).items())
    write("packed-refs", listing)
    write("dsh-sidecar/first-refs", listing)
    write("HEAD", f"ref: {next(iter(own))}\n")

    # An included file is read last, so it holds even after a tool such as husky sets `core.hooksPath`.
    write("dsh-sidecar/config", config_text(fixed))
    write("config", f"{config_text(config)}[include]\n\tpath = dsh-sidecar/config\n", "ab")
