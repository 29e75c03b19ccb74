"""Each feature through each interface, on a small and a large input."""

import itertools
import json
import random
import statistics
import time
from functools import partial

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro, Story
from dsh_sidecar.testing.model import call, script
from tests.bench.peers import meters
from tests.support.dsh import OLDEST, Dsh
from tests.support.runs import Runs

SIZES = {"small": (3, 4, 3), "large": (150, 100, 12)}  # stories, agents, requirements


def routing_problem(agents, requirements):
    chance, skills = random.Random(agents), [f"skill{n}" for n in range(requirements)]
    cards = [
        {
            "agentId": f"a{n}",
            "provider": "p",
            "skills": {skill: round(chance.uniform(0.2, 0.95), 2) for skill in skills},
            "cost": chance.uniform(0.1, 2),
            "latencyMs": chance.uniform(5e3, 5e4),
        }
        for n in range(agents)
    ]
    steps = [
        {"name": skill, "dependsOn": chance.sample(skills[:n], min(n, 1))} for n, skill in enumerate(skills)
    ]
    return {"incumbentId": "a0", "agents": cards}, {"taskId": "t", "requirements": steps}


def by_socket_and_cli(runs, config, task, rounds):
    client, quick = runs.sidecar.connect(), runs.program("emit(**DONE)")
    (file := runs.repo.parent / "task.json").write_text(json.dumps({"config": config, "task": task}))
    finished = runs.wait(runs.start())["runId"]

    def cli(*args):
        result = runs.sidecar.cli(*args, cwd=runs.repo)
        assert result.returncode == 0, result.stderr

    def held(state):
        run_id = runs.start(f"<{state}>")
        runs.until(
            run_id,
            lambda run: run["question"] or (run["stories"] and run["stories"][-1]["state"] == "running"),
        )
        return (run_id,)

    def steer(state, action):
        samples = []
        for _ in range(3):
            [run_id] = held(state)
            samples.append(meters.wall_ms(partial(action, run_id)))
            client.call("run.cancel", runId=run_id)
        return statistics.median(samples)

    def route():
        return (client.call("sage.route", config=config, task=task)["routeId"],)

    time_it = partial(meters.timed, rounds=rounds)
    return {
        "Delegate to a baro that ends at once": (
            time_it(lambda: runs.wait(runs.start(command=quick))),
            time_it(lambda: cli("run", "Go", "--command", quick)),
        ),
        "List runs": (time_it(lambda: client.call("run.list")), time_it(lambda: cli("status"))),
        "Show a run": (
            time_it(lambda: client.call("run.get", runId=finished)),
            time_it(lambda: cli("show", finished)),
        ),
        "Print its stream": (None, time_it(lambda: cli("logs", finished))),
        "Answer": (
            steer("asking", lambda run_id: client.call("run.answer", runId=run_id, text="Yes")),
            steer("asking", lambda run_id: cli("answer", run_id, "Yes")),
        ),
        "Cancel": (
            steer("working", lambda run_id: client.call("run.cancel", runId=run_id)),
            steer("working", lambda run_id: cli("cancel", run_id)),
        ),
        "Route": (time_it(route), time_it(lambda: cli("sage", "route", file))),
        "Report": (
            time_it(
                lambda route_id: client.call("sage.report", routeId=route_id, outcome=True), prepare=route
            ),
            time_it(lambda route_id: cli("sage", "report", route_id, "success"), prepare=route),
        ),
        "Statistics": (time_it(lambda: client.call("sage.stats")), time_it(lambda: cli("sage", "stats"))),
    }


def by_dsh(runs, config, task, rounds):
    """From the model's request before a tool call to its request after it, so dsh's own step is included."""
    steps = {
        "Delegate to a baro that ends at once": call("baro", description="d", prompt="Go"),
        "List runs": call("baro_control", action="status"),
        "Route": call("sage_route_task", task=task),
        "Report": call("sage_report_outcome", routeId="$ROUTE", outcome={"success": True}),
        "dsh's own step, with its `job_list` tool": call("job_list"),
    }
    with Dsh(OLDEST, runs.sidecar, runs.repo) as dsh:
        dsh.install("headless", command=runs.program("emit(**DONE)"), **config)
        process, arrivals = dsh.spawn("--profile", "headless", script(*[*steps.values()] * rounds)), []
        while process.poll() is None:
            arrivals += [time.perf_counter()] * (len(dsh.model.requests) - len(arrivals))
            time.sleep(0.001)
        results = dsh.model.requests[-1].tool_results
        assert len(results) == len(steps) * rounds
        assert not [text for text in results if text.startswith("Error")], results
    gaps = [(after - before) * 1000 for before, after in itertools.pairwise(arrivals)]
    return {name: statistics.median(gaps[number :: len(steps)]) for number, name in enumerate(steps)}


def report(ours, rounds):
    results = {}
    for size, (stories, agents, requirements) in SIZES.items():
        plan = [Story(f"S{n}", f"Story {n}", depends_on=[f"S{n - 1}"] if n else []) for n in range(stories)]
        when = {
            "<asking>": Scenario(question="Which?"),
            "<working>": Scenario(stories=plan[: 1 + stories // 10], hold=[f"S{stories // 10}"]),
        }
        with SimulatedBaro(ours.folder / size, Scenario(stories=plan, burst=100), when=when) as baro:
            problem = (
                Runs(ours.sidecar, ours.runs.repo, baro),
                *routing_problem(agents, requirements),
                rounds,
            )
            for feature, (socket, cli) in by_socket_and_cli(*problem).items():
                results.setdefault(feature, {}).update({("socket", size): socket, ("CLI", size): cli})
            for feature, tool in by_dsh(*problem).items():
                results.setdefault(feature, {})["dsh tool", size] = tool
    columns = [(interface, size) for interface in ("socket", "CLI", "dsh tool") for size in SIZES]
    rows = [[feature, *map(times.get, columns)] for feature, times in results.items()]
    meters.print_table("Each feature, in ms", ["Feature", *(", ".join(column) for column in columns)], rows)
