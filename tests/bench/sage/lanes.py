"""Replays recorded outcomes as one user meets them: a few lanes, and one verdict and one cost an attempt.

Each attempt is ranked and taught by `LaneLearning` on a real database, as the daemon does it.
"""

import csv
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
import numpy as np

from dsh_sidecar.learning.attempts import EndedAttempt
from dsh_sidecar.learning.lanes import LaneLearning
from dsh_sidecar.learning.learners import open_learning
from dsh_sidecar.sage.lane_order import Candidate
from dsh_sidecar.store.database import open_database

GOALS, WARM_UP = 100, 30
LANE_COUNTS = (2, 3, 4, 5)
# Dollars for one solved goal, as the router's default budget and weight of cost have it.
WORTH = 10 / 0.18


@dataclass
class User:
    """`solves`, `cost` and `luck` are of [goal, lane]. `rate` and `price` are the lanes' true means."""

    tasks: np.ndarray
    solves: np.ndarray
    cost: np.ndarray
    luck: np.ndarray
    rate: np.ndarray
    price: np.ndarray


def load_lanes(path):
    """Reads a complete CSV of model, task, resolved, cost. Models that solve under half are left out."""
    with open(path, newline="") as handle:
        rows = {(row["task"], row["model"]): row for row in csv.DictReader(handle)}
    tasks, models = (sorted(set(names)) for names in zip(*rows, strict=True))
    solves, cost = (
        np.array([[float(rows[task, model][column]) for model in models] for task in tasks])
        for column in ("resolved", "cost")
    )
    usable = solves.mean(0) >= 0.5
    return solves[:, usable], cost[:, usable]


def draw_users(solves, cost, each, seed):
    """`each` users for every number of lanes, with their lanes and goals in random order."""
    chance, users = np.random.default_rng(seed), []
    for count in np.repeat(LANE_COUNTS, each):
        lanes, tasks = chance.permutation(solves.shape[1])[:count], chance.permutation(len(solves))[:GOALS]
        cells = np.ix_(tasks, lanes)
        means = solves.mean(0)[lanes], cost.mean(0)[lanes]
        users.append(User(tasks, solves[cells], cost[cells], chance.random((GOALS, len(lanes))), *means))
    return users


def play(users, attempts, leak=0.0):
    """[solved, dollars] of each [user, goal], and (user, attempt, predicted, passed) after the warm-up.

    `leak` is the share of bad work that passes verification.
    """
    played = [anyio.run(partial(_play, user, attempts, leak)) for user in users]
    predictions = [(number, *row) for number, (_, rows) in enumerate(played) for row in rows]
    return np.stack([result for result, _ in played], 1), np.array(predictions)


def fixed(users, choose):
    """The same, for always using the one lane that `choose` names in hindsight."""
    return np.stack([(user.solves[:, choose(user)], user.cost[:, choose(user)]) for user in users], 1)


def strongest(user):
    return user.rate.argmax()


def best_value(user):
    return (user.rate - user.price / WORTH).argmax()


def greedy(users, seed):
    """One attempt in the lane of best mean utility so far, which starts from a card worth five goals.

    Each user is played with three kinds of card: all 0.9, nearly right, and in the reverse order.
    """
    chance, results = np.random.default_rng(seed), []
    for user in users:
        right = np.clip(user.rate + chance.normal(0, 0.05, len(user.rate)), 0.05, 0.95)
        wrong = np.sort(user.rate)[::-1][user.rate.argsort().argsort()]
        quote = user.price * chance.lognormal(0, 0.3, len(user.price))
        results.append(np.mean([_greedy(user, card, quote) for card in (0.9, right, wrong)], 0))
    return np.stack(results, 1)


def half_width(values, users):
    """Of the 95% interval of the mean of values[user, goal], allowing for shared users and shared tasks."""
    tasks, centred = np.array([user.tasks for user in users]), values - values.mean()
    by_user, by_task = (centred.sum(1) ** 2).sum(), (np.bincount(tasks.ravel(), centred.ravel()) ** 2).sum()
    return 1.96 * np.sqrt(max(by_user + by_task - (centred**2).sum(), by_user, by_task)) / values.size


def _greedy(user, card, quote):
    runs, wins, spent = np.zeros((3, len(quote)))
    result = np.zeros((2, GOALS))
    for goal in range(GOALS):
        lane = ((5 * card + wins) / (5 + runs) - (quote + spent) / (1 + runs) / WORTH).argmax()
        result[:, goal] = user.solves[goal, lane], user.cost[goal, lane]
        runs[lane] += 1
        wins[lane] += user.solves[goal, lane]
        spent[lane] += user.cost[goal, lane]
    return result


async def _play(user, attempts, leak):
    candidates = [Candidate(str(column)) for column in range(len(user.rate))]
    result, predictions = np.zeros((2, GOALS)), []
    with tempfile.TemporaryDirectory() as folder:
        async with open_database(Path(folder, "sidecar.db")) as database:
            lanes = LaneLearning(await open_learning(database))
            # One transaction, only to save waiting for the disk.
            async with database.transaction() as tx:
                for goal in range(GOALS):
                    failed = []
                    # A lane has one recorded result for a task, so it is not tried twice.
                    for number in range(1, min(attempts, len(candidates)) + 1):
                        choice = lanes.rank(candidates, failed, attempts - len(failed))[0]
                        cell = goal, int(choice.lane)
                        passed = user.solves[cell] or user.luck[cell] < leak
                        verdict, cost = "succeeded" if passed else "verification_failed", user.cost.item(cell)
                        ended = EndedAttempt(
                            str(goal), number, choice.lane, verdict, "work", cost, None, failed
                        )
                        await lanes.teach(tx, ended)
                        result[:, goal] += user.solves[cell], cost
                        if goal >= WARM_UP:
                            predictions.append((number, choice.success, passed))
                        if passed:
                            break
                        failed.append(choice.lane)
    return result, predictions
