from typing import Annotated

import typer

from dsh_sidecar.cli.completing import run_ids as offered_runs
from dsh_sidecar.cli.options import Detach, Env, InLane, Json, Repository, Since, absolute
from dsh_sidecar.cli.output import print_aside
from dsh_sidecar.cli.overview import MOST_RUNS, RECENT_FAILURE_MS
from dsh_sidecar.cli.several import for_each
from dsh_sidecar.cli.submitting import submit, variables_again
from dsh_sidecar.client.connection import call
from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.methods import RUN_GET, RUN_LIST, RUN_RETRY
from dsh_sidecar.protocol.runs import ListRuns, Origin, RetryRun, RunRef
from dsh_sidecar.text import counted


def command(
    run_ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN...", autocompletion=offered_runs, help="Runs' ids, or unique prefixes."),
    ] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Retry the last three days' failures that nobody has dealt with.")
    ] = False,
    since: Since = None,
    repository: Repository = None,
    lane: InLane = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start over, not from what had merged.")] = False,
    env: Env = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Start finished runs' goals again.

    Each has the same settings. The values of its --env were not kept, so they are taken from this shell.
    Several runs, and those of --failed, are detached.

    Example: dsh-sidecar retry --failed --lane codex
    """
    if failed == bool(run_ids):
        raise typer.BadParameter("give either runs or --failed.")
    if not failed and (since is not None or repository):
        raise typer.BadParameter("--since and --repo go with --failed.")
    chosen = run_ids or _failures(since, repository)
    detach = detach or failed or len(chosen) > 1

    def retry(run_id: str) -> None:
        run = call(RUN_GET, RunRef(run_id))
        request = RetryRun(
            run.run_id,
            env=variables_again(run, env),
            lane=lane,
            fresh=fresh,
            origin=Origin(background=detach),
        )
        submit(RUN_RETRY, request, detach=detach, as_json=as_json)

    for_each(chosen, retry, as_json=as_json)


def _failures(since: int | None, repository: str | None) -> list[str]:
    """Oldest first. Each costs money, so long-forgotten ones are left unless `since` asks for them."""
    query = ListRuns(failed=True, repository=repository and absolute(repository), limit=MOST_RUNS, brief=True)
    failures = call(RUN_LIST, query).runs
    oldest = now_ms() - RECENT_FAILURE_MS if since is None else since
    chosen = [run.run_id for run in reversed(failures) if (run.finished_at or 0) >= oldest]
    if left := len(failures) - len(chosen):
        print_aside(f"Left alone: {counted(left, 'older failure')}. An earlier --since takes those too.")
    elif not chosen:
        print_aside("No failed run is left to retry.")
    return chosen
