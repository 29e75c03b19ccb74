"""A user who works on, and a caller that is killed."""

import os
import random
import signal
import subprocess
import sys

import anyio
import msgspec
import pytest

from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.workspaces import creation
from tests.support.waiting import until
from tests.workspaces.project import Project, edited, files_in, needs_git, script, wait, write

LAND = """
import os, sys, anyio, msgspec
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.workspaces.landing import land
from dsh_sidecar.workspaces.records import Work
repository, work = msgspec.json.decode(sys.argv[1], type=tuple[Repository, Work])
anyio.run(lambda: land(repository, work, dict(os.environ), message="Add it", scratch=sys.argv[2], copy_ignored_mb=1))
"""


def is_quiet(shop):
    return shop.sh("flock -n .git true", check=False).returncode == 0


@pytest.mark.parametrize("wanted", ["head", "working"])
@pytest.mark.parametrize(
    ("step", "is_begun"),
    [("merge-recursive", False), ("diff-tree -r", False), ("update-ref -m", True), ("read-tree -m", True)],
)
def test_a_landing_whose_caller_is_killed_is_whole_or_not_begun(shop, wanted, step, is_begun):
    write(shop.top, {"notes.txt": "mine\n"})
    work = shop.work({"a.txt": edited(l0="run"), "b.txt": None, "new/c.txt": "c\n"}, wanted)
    tip = shop.commit({"a.txt": edited(l9="user")})
    before, gate = shop.seen(), shop.folder / "gate"
    # This git waits, at the chosen step, until the caller is dead.
    os.mkfifo(gate)
    real = shop.sh("command -v git").stdout.decode().strip()
    script(
        shop.folder / "bin/git",
        f'case "$*" in *"{step}"*) ! [ -p {gate} ] || read go < {gate};; esac\nexec {real} "$@"',
    )
    env = shop.env | {"PATH": f"{shop.folder}/bin:{shop.env['PATH']}"}
    scratch = shop.folder / "workspaces" / f"landing-{work.run_id}"
    argv = [sys.executable, "-c", LAND, msgspec.json.encode((shop.repository, work)), scratch]
    with subprocess.Popen(argv, env=env, start_new_session=True) as caller, open(gate, "w"):
        os.killpg(caller.pid, signal.SIGKILL)
        caller.wait()
        gate.unlink()
    until(lambda: is_quiet(shop))
    after_kill = shop.seen()

    landed = shop.land(work)

    assert after_kill == (shop.seen() if is_begun else before)
    assert shop.read("a.txt") == edited(l0="run", l9="user")
    assert shop.land(work) == landed
    assert shop.git("rev-list", "--count", "--first-parent", f"{tip}..main") == str(int(wanted == "head"))
    assert not shop.seen()["litter"]


@pytest.mark.parametrize(("first", "then"), [("main", "other"), ("other", "main")])
def test_a_switch_at_the_last_moment_still_leaves_branch_and_files_together(shop, first, then):
    work = shop.work({"c.txt": "c\n"})
    shop.sh(f"git branch other && git switch -q {first}")
    real = shop.sh("command -v git").stdout.decode().strip()
    script(
        shop.folder / "bin/git",
        f'case "$*" in *commit-tree*) {real} switch -q {then};; esac\nexec {real} "$@"',
    )
    shop.env["PATH"] = f"{shop.folder}/bin:{shop.env['PATH']}"
    shop.land(work)
    assert shop.git("rev-parse", "main", "other").split() == [work.commit, work.base.commit]
    assert shop.git("status", "--porcelain", "--branch") == f"## {then}"


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a tmpfs needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("wanted", ["head", "working"])
@pytest.mark.parametrize("refs", ["files", pytest.param("reftable", marks=needs_git(2, 47))])
def test_however_little_space_is_left_a_landing_is_whole_or_not_begun(shop, small_disk, wanted, refs):
    shop.git("-c", f"init.defaultRefFormat={refs}", "clone", "-q", ".", str(small_disk / "shop"))
    shop.move_to(small_disk / "shop")
    write(shop.top, {"notes.txt": "mine\n"})
    work = shop.work({"a.txt": "run\n" * 5000, "b.txt": None, "new/c.txt": "c\n" * 10_000}, wanted)
    before, refusals = shop.seen(), 0
    shop.sh("cat /dev/zero > ../filler", check=False)
    while True:
        try:
            shop.land(work)
            break
        except SidecarError as error:
            assert (error.code, "Free some space" in error.message) == ("LAND_BLOCKED", True), error  # noqa: PT017
        assert shop.seen() == before
        refusals += 1
        shop.sh("truncate -s -4096 ../filler")
    assert refusals > 5
    assert shop.read("new/c.txt") == "c\n" * 10_000


class User:
    """Every line that they write is unique, and is never knowingly deleted."""

    def __init__(self, shop, seed):
        self.shop, self.random = shop, random.Random(seed)
        self.written = set()

    def act(self):
        def edit():
            name = self.random.choice(["a.txt", "b.txt", "new0.txt", "new1.txt", ".env"])
            self.written.add(line := f"mine {len(self.written)}.")
            with open(self.shop.top / name, "a") as file:
                file.write(f"{line}\n")

        commands = [
            "add -A",
            "add a.txt",
            "commit -qm Mine",
            "commit -qam Mine",
            "stash -q",
            "switch -q main",
        ]
        command = self.random.choice([None] * 5 + commands + ["switch -q side"])
        self.shop.sh(f"git {command}", check=False) if command else edit()

    def state(self):
        """Their lines in the files, the index and the stash, and where their branches are."""
        git = self.shop.sh
        places = {
            "files": b"".join(files_in(self.shop.top).values()),
            "index": git("git grep -h --cached mine", check=False).stdout,
            "stash": git("git stash list -p").stdout,
        }
        lines = {
            place: {line for line in self.written if line.encode() in text} for place, text in places.items()
        }
        tips = dict(zip(["main", "side"], self.shop.git("rev-parse", "main", "side").split(), strict=True))
        return lines, tips, self.shop.git("branch", "--show-current")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
def test_a_user_who_works_on_loses_nothing_and_no_branch_moves_but_by_a_landing(tmp_path, seed):
    shop = Project(tmp_path)
    shop.git("branch", "side")
    user, choose = User(shop, seed), random.Random(-seed)
    attempts, works, expected, landings = [], [], None, 0

    async def check(workspace):
        nonlocal expected
        user.act()
        expected = user.state()

    while landings < 3 and shop.runs < 12:
        for _ in range(choose.randrange(4)):
            user.act()
        before = shop.seen()
        if not (attempts or works) or choose.random() < 0.2:
            attempts.append(shop.start(choose.choice(["head", "working"])))
        elif attempts:
            attempt = attempts.pop(0)
            name = choose.choice(["a.txt", "b.txt", "new0.txt", ".env", f"{attempt.run_id}.txt"])
            old = (
                (attempt.path / name).read_text() if name != ".env" and (attempt.path / name).exists() else ""
            )
            write(attempt.path, {name: f"run {attempt.run_id}\n{old}"})
            shop.git("add", "-f", name, cwd=attempt.path)
            works.append((shop.finish(attempt, {}), name))
        else:
            (work, name), expected = works.pop(0), user.state()
            try:
                landed = shop.land(work, check=check, squash=choose.random() < 0.3)
            except SidecarError as error:
                assert error.code in ("LAND_CONFLICT", "LAND_BLOCKED")  # noqa: PT017 - either ending is right
                assert user.state() == expected
                continue
            landings += 1
            lines, tips, branch = expected
            assert user.state() == (lines, tips | {landed.into: landed.commit}, branch)
            shop.git("merge-base", "--is-ancestor", tips[landed.into], landed.commit)
            where = shop.read(name) if landed.work_tree else shop.git("show", f"{landed.into}:{name}")
            assert f"run {work.run_id}" in where
            continue
        assert shop.seen() == before
    assert landings
    for attempt in attempts:
        wait(creation.remove, attempt.workspace.path)
    assert not shop.seen()["litter"]


def test_a_program_that_fails_raises_with_its_stderr():
    with pytest.raises(ProgramError, match="no good") as raised:
        wait(
            run_program,
            ["sh", "-c", "cat; echo no good >&2; exit 3"],
            cwd="/",
            env={},
            stdin=b"x" * 1_000_000,
        )
    assert raised.value.code == 3
    with pytest.raises(ProgramError, match="could not be started"):
        wait(run_program, ["/nowhere"], cwd="/", env={})


def test_a_cancelled_program_may_tidy_up_before_it_is_killed(tmp_path):
    async def cancel():
        command = "trap 'touch tidied' TERM; echo $$ > started; while :; do sleep 0.05; done"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: run_program(["sh", "-c", command], cwd=tmp_path, env=os.environ))
            await anyio.to_thread.run_sync(until, (tmp_path / "started").exists)
            tasks.cancel_scope.cancel()

    wait(cancel)
    assert (tmp_path / "tidied").exists()
    assert not os.path.exists(f"/proc/{(tmp_path / 'started').read_text().strip()}")
