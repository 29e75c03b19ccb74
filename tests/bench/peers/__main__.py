"""Runs dsh-sidecar beside supervisord, pm2 and pueue, and prints Markdown tables."""

import argparse
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.bench.peers import features, scale, side_by_side
from tests.bench.peers.supervisors import Ours, Pm2, Pueue, Supervisord
from tests.bench.peers.workloads import Job, recorded_lines

PARTS = ("peers", "scale", "store", "features")


@contextmanager
def fresh():
    with tempfile.TemporaryDirectory() as scratch, Ours(Job(scratch)) as ours:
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

    if "peers" in options.only:
        with fresh() as ours, ExitStack() as stack:
            peers = [stack.enter_context(Supervisord(ours.job))]
            for kind, program in ((Pm2, options.pm2), (Pueue, options.pueue)):
                peers += [stack.enter_context(kind(ours.job, program))] if program else []
            side_by_side.report(ours, peers, recorded_lines(recordings, 200_000), options.rounds)
    if "scale" in options.only:
        with fresh() as ours:
            scale.report(
                "At scale",
                scale.exit_to_answer(ours),
                scale.many_runs(ours, recordings),
                scale.long_run(ours, recordings),
                scale.during_a_large_route(ours),
            )
    if "store" in options.only:
        with fresh() as ours:
            scale.report("With a large store", scale.large_store(ours))
    if "features" in options.only:
        with fresh() as ours:
            features.report(ours, options.rounds)


main()
