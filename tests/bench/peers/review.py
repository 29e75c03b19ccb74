"""The verbs of review and of the queue, through the socket and the command line."""

import os
import time
from functools import partial

from tests.bench.peers import meters
from tests.bench.peers.supervisors import Ours
from tests.bench.peers.workloads import repository_of
from tests.support.repository import git

SIZES = {"small": (20, 3, 3), "large": (40_000, 5000, 190)}  # files, files of the work, queued runs


def times(ours, queued, rounds):
    """Yields each verb with its time by socket and by command."""
    client, repo, work = ours.sidecar.connect(), ours.runs.repo, ours.finished()
    base = git(repo, "rev-parse", "HEAD")

    def both(method, params, words, prepare=lambda: (work,)):
        """`prepare` gives a run, or nothing for a verb that takes none."""

        def by_socket(*run):
            client.call(method, **params, **({"runId": run[0]} if run else {}))

        def by_command(*run):
            ours.cli(words[0], *run, *words[1:])

        return [meters.timed(action, rounds, prepare) for action in (by_socket, by_command)]

    def unlanded(has_moved):
        git(repo, "reset", "-q", "--hard", base)
        if has_moved:
            git(repo, "commit", "--allow-empty", "-m", "The branch moves on")
        # Within a second of their writing, git does not trust the files' times, and reads them all.
        time.sleep(1)
        git(repo, "status")
        os.sync()
        return (work,)

    def revision():
        """A finished run that holds the work, and has had no review."""
        return (
            client.call("run.cancel", runId=client.call("run.revise", runId=work, text="More")["runId"])[
                "runId"
            ],
        )

    yield "`diff`", both("run.diff", {}, ["diff"])
    yield "`diff --stat`", both("run.diff", {"stat": True}, ["diff", "--stat"])
    yield "`show`, awaiting review", both("run.get", {}, ["show"])
    yield "`land`, a fast-forward", both("run.land", {}, ["land"], partial(unlanded, False))
    yield "`land`, a merge", both("run.land", {}, ["land"], partial(unlanded, True))
    yield (
        "`land --squash`",
        both("run.land", {"squash": True}, ["land", "--squash"], partial(unlanded, False)),
    )
    unlanded(False)
    client.call("queue.pause")
    yield "`discard`", both("run.discard", {}, ["discard"], revision)
    yield "`revise --detach`", both("run.revise", {"text": "More"}, ["revise", "More", "--detach"], revision)
    yield "`retry --detach`", both("run.retry", {}, ["retry", "--detach"], revision)
    for run in ours.live():
        client.call("run.cancel", runId=run["runId"])
    start = {"goal": "Go", "cwd": str(repo), "command": str(ours.job.path), "base": "working"}
    words = ["run", "Go", "--detach", "--command", ours.job.path, "--base", "working"]
    yield (
        "`run --detach --base working`",
        both("run.start", start | {"origin": {"background": True}}, words, tuple),
    )
    ours.sidecar.configure(lanes={"one": {}, "two": {}}, maxQueued=1000)
    for _ in range(queued):
        ours.queue()
    yield "`pause`", both("queue.pause", {"lane": "two"}, ["pause", "--lane", "two"], tuple)
    yield "`resume`", both("queue.resume", {"lane": "two"}, ["resume", "--lane", "two"], tuple)
    yield "`lanes`", both("lane.list", {}, ["lanes"], tuple)
    yield "`usage`", both("usage.get", {}, ["usage"], tuple)
    yield "`status`", both("run.list", {"brief": True, "limit": 1000}, ["status"], tuple)


def report(job, rounds):
    results = {}
    for size, (files, changed, queued) in SIZES.items():
        job.commits_and_stamps_its_exit(files=changed)
        with Ours(job, f"review-{size}") as ours:
            ours.runs.repo = repository_of(ours.folder / "project", files)
            for verb, pair in times(ours, queued, rounds):
                results.setdefault(verb, []).append(pair)
    rows = [[verb, small[0], large[0], small[1], large[1]] for verb, (small, large) in results.items()]
    header = ["Verb", *(f"{interface}, {size}" for interface in ("socket", "CLI") for size in SIZES)]
    meters.print_table("Review and the queue, in ms", header, rows)
