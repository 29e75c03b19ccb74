"""The table that `status` prints."""

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.output import print_json, print_table
from dsh_sidecar.client.connection import connect
from dsh_sidecar.text import plain

RECENT = 10
_ALL_LIVE = 1000


def print_overview(*, as_json: bool, finished: int = RECENT, cwd: str | None = None) -> None:
    """Every live run and orchestration, and the newest `finished` runs."""
    query = {"cwd": cwd, "brief": not as_json}
    with connect() as daemon:
        runs = daemon.call("run.list", query | {"state": "live", "limit": _ALL_LIVE})["runs"]
        ended = (
            daemon.call("run.list", query | {"state": "finished", "limit": finished})["runs"]
            if finished
            else []
        )
        orchestrations = daemon.call("sage.list", {"live": True})["orchestrations"]
    # A run that ended between the two calls is in both.
    runs = list({run["runId"]: run for run in runs + ended}.values())
    if as_json:
        print_json({"runs": runs, "orchestrations": orchestrations})
        return
    rows = [
        [
            run["runId"],
            describe.standing(run),
            describe.story_count(run),
            describe.elapsed(run),
            describe.dollars(run["usage"]["costUsd"]),
            run["label"],
        ]
        for run in runs
    ]
    if rows:
        print_table(
            ["RUN", "STATE", "STORIES", "TIME", "COST", "GOAL"], rows, optional=["COST", "TIME", "STORIES"]
        )
    else:
        print('No runs. Start one with: dsh-sidecar run "your goal"')
    if orchestrations:
        from dsh_sidecar.cli.orchestration import print_orchestrations

        print()
        print_orchestrations(orchestrations)
    for run in runs:
        for notice in describe.notices(run):
            print(plain(f"\n{run['runId']}: {notice}"))
