"""Times workspaces, review and landing beside git alone, and prints a Markdown table."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import anyio

from dsh_sidecar.git.repository import open_repository
from dsh_sidecar.workspaces import bases, branches, changes, collection, creation, landing, merged
from dsh_sidecar.workspaces.records import Work
from tests.workspaces.project import TEN_LINES, Project, wait, write

TIMES = defaultdict(list)


@contextmanager
def timed(name):
    started = time.perf_counter()
    yield
    TIMES[name].append((time.perf_counter() - started) * 1000)


def ms(name):
    return statistics.median(TIMES[name])


def source_files(count, folder="src", note=""):
    return {
        f"{folder}/{n // 500}/{n // 20}/{n}.js": f"// {folder} {n}{note}\n{TEN_LINES * 10}"
        for n in range(count)
    }


@contextmanager
def project_of(count):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), {".gitignore": "node_modules/\n"})
        project.git("config", "gc.auto", "0")
        project.commit(source_files(count))
        project.git("gc", "-q")
        write(project.top, source_files(count, "node_modules"))
        yield project


async def longest_stall(name, call):
    """How late a 1 ms timer gets while `call` runs, which is how long another client would wait."""
    stalls = [0.0]

    async def tick():
        while True:
            started = time.perf_counter()
            await anyio.sleep(0.001)
            stalls.append((time.perf_counter() - started) * 1000)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(tick)
        await call()
        tasks.cancel_scope.cancel()
    TIMES[name].append(max(stalls))


async def submit(project, count):
    with timed(f"submit {count}"):
        repository = await open_repository(str(project.top), project.env)
        return await bases.fix_base(repository, "abc", "head", project.env)


def making(project, count, rounds):
    """Nothing is deleted between rounds, because ext4 is slow to reuse the places of deleted files."""
    repository = project.repository
    for number in range(rounds):
        path = f"{project.folder}/copy-{number}"
        project.sh("sync")
        with timed(f"git and cp {count}"):
            project.sh(f"git worktree add -q --detach {path}-git && cp -a node_modules {path}-git")
        project.sh("sync")
        base = wait(submit, project, count)

        async def create(path=path, base=base):
            with timed(f"create {count}"):
                await creation.create(repository, path, base, project.env, copy_ignored_mb=2000)

        wait(longest_stall, f"stall {count}", create)


def reviewing(project, count, rounds):
    work = project.work(source_files(count, note=" changed"), copy_ignored_mb=0)
    moved = project.commit({"other.txt": "the user's\n"})
    for _ in range(rounds):
        with timed("git diff"):
            project.git("diff", work.base.commit, work.commit)
        with timed("diff"):
            assert len(project.call(changes.diff, work).files) == count
        for how, tip in ("fast-forward", work.base.commit), ("merge", moved):
            project.sh(f"git reset -q --hard {tip} && sleep 1 && git status && sync")
            with timed(f"git {how}"):
                project.git("merge", "-q", "--no-edit", work.commit)
            project.sh(f"git reset -q --hard {tip} && sleep 1 && git status && sync")
            with timed(how):
                assert project.land(work).how == how


async def finish(project, attempt):
    repository, env = project.repository, project.env
    with timed("finish"):
        collected = await collection.collect(attempt.workspace, attempt.run_id, 1, env)
        work = Work(attempt.run_id, attempt.base, collected.commit)
        await branches.publish_branch(repository, work, "Add it", env)
        await changes.changed_files(repository, work, env)
        await landing.land(
            repository, work, env, message="", scratch=f"{project.folder}/s", copy_ignored_mb=0
        )
        await creation.remove(attempt.workspace.path)


def small(project, rounds):
    for number in range(rounds):
        wait(submit, project, "small")
        with timed("start"):
            attempt = project.start()
        project.git("switch", "-qc", "baro/goal", cwd=attempt.path)
        project.commit({f"{number}.txt": ""}, attempt.path)
        wait(finish, project, attempt)
    works = [project.work({f"waiting/{number}": ""}) for number in range(30)]
    for number in range(rounds):
        # An answer is remembered until the branch moves.
        project.commit({"other.txt": str(number)})
        with timed("merged"):
            project.call(merged.merged_runs, works)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=40_000, help="tracked files, and as many ignored ones")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    many, few, changed = options.files, options.files // 10, options.files // 8
    with project_of(20) as tiny, project_of(few) as middling, project_of(many) as project:
        small(tiny, options.rounds * 3)
        making(middling, few, options.rounds)
        making(project, many, options.rounds)
        reviewing(project, changed, options.rounds)
    large = f"A workspace, with {many:,} tracked and {many:,} ignored files"
    print("| Measure | dsh-sidecar, ms | Beside | ms | Ratio |\n| --- | --- | --- | --- | --- |")
    for measure, ours, beside, theirs in [
        (large, f"create {many}", "`git worktree add`, then `cp -a`", f"git and cp {many}"),
        ("The same", f"create {many}", "ours at a tenth of the files", f"create {few}"),
        ("The longest stall of other work meanwhile", f"stall {many}", "", ""),
        ("Fixing the base from HEAD there", f"submit {many}", "ours at 20 files", "submit small"),
        (f"`diff` of {changed:,} files there", "diff", "`git diff`", "git diff"),
        ("`land` of those, a fast-forward", "fast-forward", "`git merge`", "git fast-forward"),
        ("`land` of those, a merge, with no check", "merge", "`git merge`", "git merge"),
        ("20 files: fix the base and make a workspace", "start", "", ""),
        ("20 files: collect, publish, land and remove", "finish", "", ""),
        ("20 files: ask whether 30 runs were merged by hand, after a commit", "merged", "", ""),
    ]:  # fmt: skip
        other = f"{ms(theirs):,.0f} | {ms(ours) / ms(theirs):.2f}" if theirs else " | "
        print(f"| {measure} | {ms(ours):,.0f} | {beside} | {other} |")


if __name__ == "__main__":
    main()
