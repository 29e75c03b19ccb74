"""The handlers of `hello`, and of the methods of runs, the queue, lanes and spending."""

import os

from dsh_sidecar import __version__
from dsh_sidecar.protocol import methods
from dsh_sidecar.protocol.rpc import PROTOCOL_VERSION, Caller, Empty, Endpoint, Hello
from dsh_sidecar.protocol.runs import RunList, WatchRuns
from dsh_sidecar.runs.service import Runs
from dsh_sidecar.store import history
from dsh_sidecar.store.database import Database


def endpoints(runs: Runs, database: Database) -> list[Endpoint]:
    async def hello(params: Empty, caller: Caller) -> Hello:
        return Hello(PROTOCOL_VERSION, __version__, os.getpid())

    async def watch(params: WatchRuns, caller: Caller) -> RunList:
        run = await runs.get(params.run_id) if params.run_id else None
        watcher = runs.feed.watch(run.run_id if run else None)

        async def relay() -> None:
            with watcher:
                async for update in watcher:
                    await caller.notify(methods.RUN_CHANGED, update)

        caller.attach(relay)
        # A run that finished long ago has left the feed.
        return RunList(watcher.snapshot or ([run] if run else []))

    return [
        methods.HELLO.served_by(hello),
        methods.RUN_START.served_by(lambda params, caller: runs.start(params, caller.submitter())),
        methods.RUN_GET.served_by(lambda params, caller: runs.get(params.run_id)),
        methods.RUN_WAIT.served_by(lambda params, caller: runs.wait(params.run_id)),
        methods.RUN_CANCEL.served_by(lambda params, caller: runs.cancel(params.run_id)),
        methods.RUN_RETRY.served_by(lambda params, caller: runs.retry(params, caller.submitter())),
        methods.RUN_LIST.served_by(lambda params, caller: runs.list(params)),
        methods.RUN_ANSWER.served_by(lambda params, caller: runs.answer(params)),
        methods.RUN_SEND.served_by(lambda params, caller: runs.send(params)),
        methods.RUN_WATCH.served_by(watch),
        methods.RUN_CLEAN.served_by(lambda params, caller: runs.clean(params.older_than_days)),
        methods.RUN_DIFF.served_by(lambda params, caller: runs.diff(params)),
        methods.RUN_LAND.served_by(lambda params, caller: runs.land(params, caller.submitter())),
        methods.RUN_DISCARD.served_by(lambda params, caller: runs.discard(params)),
        methods.RUN_REVISE.served_by(lambda params, caller: runs.revise(params, caller.submitter())),
        methods.QUEUE_PAUSE.served_by(lambda params, caller: runs.pause(params)),
        methods.QUEUE_RESUME.served_by(lambda params, caller: runs.resume(params, caller.submitter())),
        methods.LANE_LIST.served_by(lambda params, caller: runs.lanes()),
        methods.USAGE_GET.served_by(lambda params, caller: history.usage(database, params)),
    ]
