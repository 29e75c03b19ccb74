"""Runs dsh-sidecar beside supervisord, pm2 and pueue, and prints Markdown tables."""

import argparse
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.bench.peers import features, history, meters, queueing, review, scale, side_by_side
from tests.bench.peers.supervisors import Ours, Pm2, Pueue, Supervisord
from tests.bench.peers.workloads import Job, recorded_lines

PARTS = ("queue", "history", "peers", "scale", "review", "features")


@contextmanager
def new_job():
    with tempfile.TemporaryDirectory() as scratch:
        yield Job(scratch)


@contextmanager
def fresh():
    with new_job() as job, Ours(job) as ours:
        yield ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--recordings", type=Path, required=True, help="a folder of baro's stdout, as *.jsonl"
    )
    parser.add_argument("--pm2", default=shutil.which("pm2"), help="left out if it is not given or on PATH")
    parser.add_argument("--pueue", default=shutil.which("pueue"), help="the same; pueued must be beside it")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    recordings = options.recordings

    if "queue" in options.only:
        with new_job() as job:
            measures = (
                queueing.eight_goals,
                queueing.exit_to_answer,
                queueing.submitting,
                queueing.many_queued,
                queueing.idling,
            )
            meters.print_targets("The queue", *(measure(job) for measure in measures))
    if "history" in options.only:
        with new_job() as job:
            meters.print_targets(
                "A long history", history.large_store(job, options.rounds), history.taking_over(job)
            )
    if "peers" in options.only:
        with fresh() as ours, ExitStack() as stack:
            peers = [stack.enter_context(Supervisord(ours.job))]
            for kind, program in ((Pm2, options.pm2), (Pueue, options.pueue)):
                peers += [stack.enter_context(kind(ours.job, program))] if program else []
            side_by_side.report(ours, peers, recorded_lines(recordings, 200_000), options.rounds)
    if "scale" in options.only:
        with fresh() as ours:
            meters.print_targets(
                "At scale",
                scale.many_runs(ours, recordings),
                scale.long_run(ours, recordings),
                scale.during_a_large_route(ours),
            )
    if "review" in options.only:
        with new_job() as job:
            review.report(job, options.rounds)
    if "features" in options.only:
        with fresh() as ours:
            features.report(ours, options.rounds)


main()
