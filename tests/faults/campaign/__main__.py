"""Kills the daemon at seeded random moments under several busy clients, then audits everything.

    python -m tests.faults.campaign --kills 1000 --seed 1

The seed fixes what the clients do and what each kill aims at. Where a kill lands is up to the
scheduler, so every run of a seed explores new interleavings.
"""

import argparse
import collections

from tests.faults.campaign.rounds import play_round

KILLS_PER_ROUND = 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    totals = collections.Counter()
    for done in range(0, options.kills, KILLS_PER_ROUND):
        totals += play_round(f"{options.seed}.{done}", min(KILLS_PER_ROUND, options.kills - done))
        print(", ".join(f"{count} {name}" for name, count in sorted(totals.items())), flush=True)
    print("Every invariant held.")


if __name__ == "__main__":
    main()
