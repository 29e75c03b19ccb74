"""The time of one route, in process, on generated catalogs."""

import random
import statistics
import time

SIZES = ((5, 3), (20, 6), (100, 12), (500, 20))
_WARM_UP_OUTCOMES = 30


def generate(agents, steps, seed, tasks):
    """A catalog, and tasks whose budget and deadline leave room for a team."""
    rng = random.Random(f"speed/{seed}")
    skills = [f"skill{number}" for number in range(max(steps, 5))]
    cards = [
        {
            "agentId": f"agent{number}",
            "skills": {skill: rng.uniform(0.3, 0.97) for skill in skills},
            "cost": rng.uniform(0.04, 0.11),
            "latencyMs": rng.uniform(700, 1400),
            "permissions": [],
        }
        for number in range(agents)
    ]

    def task():
        names = rng.sample(skills, steps)
        requirements = [
            {
                "name": name,
                "weight": rng.uniform(0.6, 1.4),
                "dependsOn": [rng.choice(names[:position])] if position and rng.random() < 0.5 else [],
            }
            for position, name in enumerate(names)
        ]
        return {"taskId": "t", "requirements": requirements, "budget": 0.5, "deadlineMs": 2400}

    return cards, [task() for _ in range(tasks)]


def route_ms(makers, agents, steps, tasks):
    """Each router's median processor time. They take turns, so that both meet the same load."""
    cards, cases = generate(agents, steps, 0, tasks)
    routers = [make(cards, "agent0", 0, {}) for make in makers]
    for router in routers:
        decision = router.route(cases[0])
        for number in range(_WARM_UP_OUTCOMES):
            router.record(decision, {"success": float(number % 4 > 0)})
    times = [[_timed(router.prepare(task)) for router in routers] for task in cases]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def _timed(call):
    start = time.process_time()
    call()
    return (time.process_time() - start) * 1000
