"""The benchmark's tables. Each function prints one, and returns the names of the targets that it missed."""

from functools import cache, partial
from itertools import product

import numpy as np

from tests.bench.sage import lanes, speed
from tests.bench.sage.play import play
from tests.bench.sage.populations import NAMES, build
from tests.bench.sage.replay import replay
from tests.bench.sage.routers import Disguised, Ours

PUBLISHED_SEEDS = (3, 7, 11, 19, 23)
BASELINE_SEEDS = (*PUBLISHED_SEEDS, 41, 42, 43, 44, 45)
REPLAY_SEEDS = range(12)

REGRET_TARGETS = dict(zip(NAMES, (0.15, 0.25, 0.5, 0.25, 0.5, 0.75, 0.5, 0.35), strict=True))
_SUM_TARGET, _REPLAY_TARGET = 0.3, 0.6
_LANE_TARGETS = {(2, 0): (5, 0.70), (3, 0): (7, 0.85)}
_UTILITY_TARGETS = {"classic": 0.533, "geometric": 0.465}
_SPEED_TARGETS = dict(zip(speed.SIZES, (2, 10, 50, 50), strict=True))

_world = cache(build)
disguised = partial(Disguised, Ours)


@cache
def _played(name, seed, make):
    return play(_world(name, seed), make)


def measure(name, seeds, make):
    results = [_played(name, seed, make) for seed in seeds]
    return {key: np.mean([result[key] for result in results], 0) for key in results[0]}


def measure_original(name, seeds, original):
    """With the settings of its own benchmark, and exploration on or off, whichever is better."""
    makers = [partial(original, max_collaborators=3, beam_width=10, exploration=on) for on in (False, True)]
    return min((measure(name, seeds, make) for make in makers), key=lambda result: result["regret"])


def regret(title, seeds, make, theirs):
    """`theirs` maps each world to the original's regret."""
    _heading(title, "World", "Regret", "First 100", "SAGE 0.2", "Ratio", "Target", "Misses", "Avoidable")
    missed, total = [], 0.0
    for name, target in REGRET_TARGETS.items():
        ours = measure(name, seeds, make)
        total += ours["regret"]
        ratio = ours["regret"] / theirs[name]
        regrets = (f"{value:.4f}" for value in (ours["regret"], ours["regretFirst100"], theirs[name]))
        _row(name, *regrets, f"{ratio:.2f}", target, f"{ours['miss']:.1%}", f"{ours['avoidableMiss']:.1%}")
        if ratio > target:
            missed.append(f"{title}: regret in {name}")
        if ours["avoidableMiss" if name == "geometric" else "miss"] > (0.02 if name == "binary" else 0.01):
            missed.append(f"{title}: misses in {name}")
    their_total = sum(theirs.values())
    _row("sum", f"{total:.4f}", "", f"{their_total:.4f}", f"{total / their_total:.2f}", _SUM_TARGET, "", "")
    return missed + [f"{title}: summed regret"] * int(total > _SUM_TARGET * their_total)


def published():
    _heading(
        "SAGE's published benchmarks", "World", "Utility", "Target", "Oracle", "Alone when refused", "2 peers"
    )
    missed = []
    for name, target in _UTILITY_TARGETS.items():
        makers = Ours, partial(Ours, runs_nearest=False), partial(Ours, maxCollaborators=2)
        ours, *variants = (measure(name, PUBLISHED_SEEDS, make) for make in makers)
        utilities = ours["utility"], target, ours["oracle"], *(variant["utility"] for variant in variants)
        _row(name, *(f"{utility:.3f}" for utility in utilities))
        missed += [f"utility in {name}"] * int(ours["utility"] < target)
    return missed


def recorded(title, table, seeds, theirs):
    """`theirs(worth, informed)` is the original's regret."""
    _heading(title, "A success is worth", "Cards", "Regret", "SAGE 0.2", "Ratio")
    totals = np.zeros(2)
    for worth, informed in product((20, 5), (False, True)):
        both = replay_regret(table, Ours, seeds, worth, informed), theirs(worth, informed)
        totals += both
        _row(f"${worth}", "true rates" if informed else "all 0.7", *_compared(*both))
    _row("sum", "", *_compared(*totals))
    return [title] * int(totals[0] > _REPLAY_TARGET * totals[1])


def replay_regret(table, make, seeds, worth, informed):
    return np.mean([replay(table, make, seed, worth, informed=informed) for seed in seeds])


def lane_order(users, seed):
    """Against always using the lane that is strongest in hindsight, once."""

    def interval(values, scale=100, form="+.1f"):
        return (
            f"{scale * values.mean():{form}} ± {scale * lanes.half_width(values, users):{form.lstrip('+')}}"
        )

    _heading("The order of lanes", "Attempts", "Bad work that passes", "Points solved", "Cost", "Target")
    solved, dollars = lanes.fixed(users, lanes.strongest)
    missed, played = [], {}
    for attempts, leak in ((1, 0), (2, 0), (3, 0), (2, 0.25), (3, 0.25)):
        (ours, spent), _ = played[attempts, leak] = lanes.play(users, attempts, leak)
        ratio, target = spent.mean() / dollars.mean(), _LANE_TARGETS.get((attempts, leak))
        cost = interval(ratio + (spent - ratio * dollars) / dollars.mean(), 1, ".2f")
        _row(
            attempts,
            f"{leak:.0%}",
            interval(ours - solved),
            cost,
            "+{} at {:.2f}".format(*target) if target else "",
        )
        if target and (100 * (ours - solved).mean() < target[0] or ratio > target[1]):
            missed.append(f"lanes with {attempts} attempts")

    _heading("Regret with one attempt, in points", "Ours", "Greedy", "Difference")
    results = lanes.fixed(users, lanes.best_value), played[1, 0][0], lanes.greedy(users, seed)
    best, ours, greedy = (solved - dollars / lanes.WORTH for solved, dollars in results)
    _row(*(interval(each, form=".2f") for each in (best - ours, best - greedy, greedy - ours)))
    missed += ["regret with one attempt"] * int(ours.mean() < greedy.mean())

    _heading("Predicted success after 30 goals", "Attempt", "Predicted", "Passed", "A user's mean gap")
    predictions = played[2, 0][1]
    for name, numbers in (("first", [1]), ("second", [2]), ("any", [1, 2])):
        user, _, predicted, passed = predictions[np.isin(predictions[:, 1], numbers)].T
        gap = np.mean([abs((predicted - passed)[user == each].mean()) for each in np.unique(user)])
        _row(name, f"{predicted.mean():.1%}", f"{passed.mean():.1%}", f"{100 * gap:.1f} points")
    return missed + ["predicted success"] * int(gap > 0.1)


def route_speed(original):
    _heading("One route", "Agents x steps", "Peers", "Ours, ms", "SAGE 0.2, ms", "Times faster", "Target")
    missed = []
    for ((agents, steps), target), peers in product(_SPEED_TARGETS.items(), (3, 2)):
        makers = partial(Ours, maxCollaborators=peers), partial(original, max_collaborators=peers)
        ours, theirs = speed.route_ms(makers, agents, steps, tasks=max(1500 // agents, 7))
        _row(f"{agents} x {steps}", peers, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", target)
        missed += [f"speed at {agents} x {steps} with {peers} peers"] * (theirs < target * ours)
    return missed


def _compared(ours, theirs):
    return f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs:.2f}"


def _heading(title, *columns):
    print(f"\n## {title}\n")
    _row(*columns)
    _row(*["---"] * len(columns))


def _row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
