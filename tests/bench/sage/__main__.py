"""Prints the SAGE benchmark's tables, and exits 1 if a target is missed."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

from tests.bench.sage import tables
from tests.bench.sage.lanes import draw_users, load_lanes
from tests.bench.sage.populations import NAMES
from tests.bench.sage.replay import load_table
from tests.bench.sage.routers import Original, Ours, load_original

_PARTS = ("lanes", "worlds", "fresh", "recorded", "speed")


def main():
    options = _options()
    original = partial(Original, load_original(options.original)) if options.original else None
    fresh = range(options.first_seed, options.first_seed + 10)
    missed = []
    if "lanes" in options.parts:
        users = draw_users(*load_lanes(options.lanes), options.users, options.first_seed)
        missed += tables.lane_order(users, options.first_seed)
    if "worlds" in options.parts:
        theirs = _their_regrets(options.baseline, original)
        missed += tables.regret("The baseline's seeds", tables.BASELINE_SEEDS, Ours, theirs)
        missed += tables.published()
    if "fresh" in options.parts:
        missed += _fresh_worlds(fresh, original, options.plot)
    if "recorded" in options.parts:
        missed += _recorded(load_table(options.outcomes), options.baseline, original, fresh)
    if "speed" in options.parts:
        missed += tables.route_speed(original)
    print("\nMissed: " + "; ".join(missed) if missed else "\nEvery target is met.")
    return bool(missed)


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.sage", description=__doc__)
    parser.add_argument("--original", type=Path, help="a checkout of wang2122/sprix-sage-router at aed9785")
    parser.add_argument(
        "--baseline", type=Path, help="baseline.json, which saves measuring the original again"
    )
    parser.add_argument("--outcomes", type=Path, help="a CSV of task, category, agent, success, cost_usd")
    parser.add_argument("--lanes", type=Path, help="a CSV of model, task, resolved, cost")
    parser.add_argument("--users", type=int, default=150, help="users for each number of lanes")
    parser.add_argument("--plot", type=Path, help="where to save the plot of regret on the fresh seeds")
    parser.add_argument("--first-seed", type=int, default=1000, help="the first of ten fresh seeds")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, help="default: all that the given paths allow")
    options = parser.parse_args()
    compared = options.baseline or options.original
    allowed = (options.lanes, compared, options.original, compared and options.outcomes, options.original)
    possible = [part for part, has_paths in zip(_PARTS, allowed, strict=True) if has_paths]
    options.parts = options.parts or possible
    if not options.parts or set(options.parts) - set(possible):
        parser.error("lanes needs --lanes; the rest need --original or --baseline, and recorded --outcomes")
    return options


def _their_regrets(baseline, original):
    if baseline:
        results = json.loads(baseline.read_text())["worlds"]["results"]
    else:
        results = {name: tables.measure_original(name, tables.BASELINE_SEEDS, original) for name in NAMES}
    return {name: results[name]["regret"] for name in NAMES}


def _fresh_worlds(seeds, original, plot_path):
    theirs = {name: tables.measure_original(name, seeds, original) for name in NAMES}
    regrets = {name: result["regret"] for name, result in theirs.items()}
    missed = tables.regret("Fresh seeds, other units and other skill names", seeds, tables.disguised, regrets)
    if plot_path:
        from tests.bench.sage.plot import draw

        ours = {name: tables.measure(name, seeds, tables.disguised)["regretByTask"] for name in NAMES}
        draw(plot_path, ours, {name: result["regretByTask"] for name, result in theirs.items()})
    return missed


def _recorded(table, baseline, original, fresh):
    def theirs(worth, informed):
        if baseline:
            return json.loads(baseline.read_text())["replay"]["results"][f"worth={worth},informed={informed}"]
        return tables.replay_regret(table, original, tables.REPLAY_SEEDS, worth, informed)

    missed = tables.recorded("Recorded outcomes, the baseline's seeds", table, tables.REPLAY_SEEDS, theirs)
    if original:
        again = partial(tables.replay_regret, table, original, fresh)
        missed += tables.recorded("Recorded outcomes, fresh seeds", table, fresh, again)
    return missed


if __name__ == "__main__":
    sys.exit(main())
