"""What `stop` and `uninstall` leave behind them."""

from dsh_sidecar.cli.overview import MOST_RUNS
from dsh_sidecar.client.connection import call_if_up
from dsh_sidecar.protocol.methods import RUN_LIST
from dsh_sidecar.protocol.runs import ListRuns, Run
from dsh_sidecar.text import plain

_MOST_NAMED = 10


def live_runs() -> list[Run] | None:
    """None with no daemon to ask: starting one would start queued runs."""
    listed = call_if_up(RUN_LIST, ListRuns(state="live", limit=MOST_RUNS, brief=True))
    return listed.runs if listed else None


def print_fates(runs: list[Run] | None, *, credentials: str) -> None:
    """`credentials` says what becomes of those of queued runs."""
    running = "go on within their limits. Their work is collected when a daemon next starts."
    queued = f"stay on disk, and go on when a daemon next starts, as one does for almost any command.\n{credentials}"
    if runs is None:
        print(f"Any runs under way {running}\nAny queued runs {queued}")
        return
    for is_queued, subject, fate in ((False, "Runs under way", running), (True, "Queued runs", queued)):
        if group := [run for run in runs if (run.state == "queued") == is_queued]:
            print(f"\n{subject} ({len(group)}) {fate}")
            for run in group[:_MOST_NAMED]:
                print(plain(f"  {run.run_id}  {run.label}"))
            if len(group) > _MOST_NAMED:
                print(f"  and {len(group) - _MOST_NAMED} more")
    if runs:
        print("\nNothing was cancelled. `dsh-sidecar cancel RUN` does that.")
