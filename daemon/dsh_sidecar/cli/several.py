"""One verb for several runs."""

import sys
from collections.abc import Callable
from typing import NoReturn

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.output import print_error, print_json
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.text import plain


def for_each(run_ids: list[str], act: Callable[[str], None], *, as_json: bool) -> NoReturn:
    """Goes in order, and on past a run that is refused."""
    codes = set()
    for run_id in dict.fromkeys(run_ids):
        try:
            act(run_id)
        except SidecarError as error:
            message = error.message if as_json or len(run_ids) == 1 else f"{run_id}: {error.message}"
            print_error(SidecarError(error.code, message, **{"runId": run_id} | error.data), as_json=as_json)
            codes.add(error.exit_code)
        else:
            codes.add(0)
    # 2 promises that nothing was done.
    sys.exit(1 if len(codes) > 1 else max(codes, default=0))


def print_review(run: Run, *, as_json: bool) -> None:
    if as_json:
        print_json(run)
    else:
        lines = [f"{run.run_id}  {run.label}", *describe.review_lines(run)]
        print(plain("\n".join(lines).replace("\n", "\n  ")), flush=True)
