"""What a user of the queue feels: its total time, its memory, and the waits at either end of a run."""

import statistics
import time
from functools import partial

import psutil

from tests.bench.peers import meters
from tests.bench.peers.supervisors import Ours
from tests.bench.peers.workloads import repository_of
from tests.support.release import RELEASE, install_release

GOALS, GOAL_SECONDS = 8, 10
QUEUED = 200
MANY_FILES = 40_000
LANES = {name: {"args": ["--llm", name]} for name in ("claude", "codex")}


def eight_goals(job):
    job.commits_and_stamps_its_exit(seconds=GOAL_SECONDS)

    def work_through(ours):
        for run in [ours.queue() for _ in range(GOALS)]:
            assert ours.runs.outcome(run["runId"])["commits"] == 1

    with Ours(job, "today") as today, Ours(job, "release", install_release(job.folder)) as release:
        new, old = (meters.wall_ms(partial(work_through, ours)) / 1000 for ours in (today, release))
    yield f"{GOALS} goals of {GOAL_SECONDS} s on one repository, s", new, None
    yield f"The same, × the {old:.1f} s of {RELEASE}", new / old, 0.3


def exit_to_answer(job):
    job.commits_and_stamps_its_exit()
    samples = []
    with Ours(job, "landing") as ours:
        for _ in range(30):
            run = ours.runs.wait(ours.start()["runId"])
            samples.append((time.time_ns() - int(job.stamp.read_text())) / 1e6)
            assert run["review"] == "landed"
    yield "baro's exit to the caller's answer, landing included, ms", statistics.median(samples), 150


def submitting(job):
    """Each run is cancelled before the next, so each submit meets an idle daemon with a free slot."""
    job.commits_and_stamps_its_exit()
    with Ours(job, "submitting") as ours:

        def submit_ms(repo):
            began = time.perf_counter()
            run = ours.queue(cwd=str(repo))
            taken = time.perf_counter() - began
            ours.runs.call("run.cancel", runId=run["runId"])
            time.sleep(0.2)
            return taken * 1000

        repos = {count: repository_of(ours.folder / str(count), count) for count in (20, MANY_FILES)}
        times = meters.interleaved({count: partial(submit_ms, repo) for count, repo in repos.items()}, 21)
        for count, taken in times.items():
            yield f"Submit from HEAD, acknowledged by socket, {count:,} files, ms", taken, 20

        job.stamps_its_start()
        job.stamp.unlink(missing_ok=True)
        ours.queue(cwd=str(repos[MANY_FILES]))
        slowest = meters.slowest_wait_ms(ours.sidecar.connect(), job.stamp.exists)
        yield (
            f"Another client's slowest request while a workspace of {MANY_FILES:,} files is made, ms",
            slowest,
            None,
        )
        ours.settle()


def many_queued(job):
    job.commits_and_stamps_its_exit()
    with Ours(job, "queued") as ours:

        def memory():
            daemon = psutil.Process(ours.pid)
            return sum(
                meters.proportional_mib(each.pid) for each in (daemon, *daemon.children(recursive=True))
            )

        ours.runs.call("queue.pause")
        before = memory()
        for number in range(QUEUED):
            ours.queue(goal=f"Goal {number}. " * 40)
        yield f"{QUEUED} queued runs without credentials, MiB added to all processes", memory() - before, 10


def idling(job):
    with Ours(job, "idling") as ours:
        ours.sidecar.configure(lanes=LANES)

        def measures(what):
            [woken] = meters.wakeups_a_minute([ours.pid, *ours.sidecar.standby_pids()])
            yield f"Idle {what}, MiB resident", meters.resident_mib(ours.pid), 35
            yield "The same, wake-ups a minute", woken, 0

        job.commits_and_stamps_its_exit()
        for _ in range(10):
            ours.runs.call("run.land", runId=ours.finished())
        yield from measures("after ten runs with two lanes")
        job.meets_a_limit_in("claude")
        held = ours.queue(lane="claude")["runId"]
        assert ours.runs.until(held, lambda run: run["hold"] or run["outcome"])["hold"]["until"]
        yield from measures("with a lane paused and a run held")
