"""The handlers of `hello` and `run.*`."""

import os

from dsh_sidecar import __version__
from dsh_sidecar.protocol import methods
from dsh_sidecar.protocol.rpc import PROTOCOL_VERSION, Caller, Empty, Endpoint, Hello
from dsh_sidecar.protocol.runs import ListRuns, RunList, WatchRuns
from dsh_sidecar.runs.supervisor import Supervisor


def endpoints(supervisor: Supervisor) -> list[Endpoint]:
    async def hello(params: Empty, caller: Caller) -> Hello:
        return Hello(PROTOCOL_VERSION, __version__, os.getpid())

    async def list_runs(params: ListRuns, caller: Caller) -> RunList:
        return RunList(await supervisor.list(params))

    async def watch(params: WatchRuns, caller: Caller) -> RunList:
        run = await supervisor.get(params.run_id) if params.run_id else None
        watcher = supervisor.feed.watch(run.run_id if run else None)

        async def relay() -> None:
            with watcher:
                async for update in watcher:
                    await caller.notify(methods.RUN_CHANGED, update)

        caller.attach(relay)
        # A run that finished long ago has left the feed.
        return RunList(watcher.snapshot or ([run] if run else []))

    return [
        methods.HELLO.served_by(hello),
        methods.RUN_START.served_by(lambda params, caller: supervisor.start(params, caller.environ())),
        methods.RUN_GET.served_by(lambda params, caller: supervisor.get(params.run_id)),
        methods.RUN_WAIT.served_by(lambda params, caller: supervisor.wait(params.run_id)),
        methods.RUN_CANCEL.served_by(lambda params, caller: supervisor.cancel(params.run_id)),
        methods.RUN_RETRY.served_by(lambda params, caller: supervisor.retry(params, caller.environ())),
        methods.RUN_LIST.served_by(list_runs),
        methods.RUN_ANSWER.served_by(lambda params, caller: supervisor.answer(params.run_id, params.text)),
        methods.RUN_SEND.served_by(
            lambda params, caller: supervisor.send(params.run_id, params.story_id, params.text)
        ),
        methods.RUN_WATCH.served_by(watch),
        methods.RUN_CLEAN.served_by(lambda params, caller: supervisor.clean(params.older_than_days)),
    ]
