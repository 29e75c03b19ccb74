"""The throttled feed: its pace against a clock that the test moves, and its contents over the socket."""

from types import SimpleNamespace

import anyio

from dsh_sidecar import throttle
from dsh_sidecar.runs.feed import Feed


def test_changes_within_a_second_travel_together_and_the_final_state_is_kept(monkeypatch):
    async def scenario():
        feed, updates, pauses = Feed(), [], []

        async def pause(seconds):
            pauses.append((seconds, anyio.Event()))
            await pauses[-1][1].wait()

        async def read(watcher):
            async for update in watcher:
                updates.append([(run.run_id, run.state) for run in update.runs])

        def change(run_id, state):
            feed.changed(run_id, lambda: SimpleNamespace(run_id=run_id, state=state))

        async with anyio.create_task_group() as tasks:
            monkeypatch.setattr(throttle, "anyio", SimpleNamespace(sleep=pause))
            tasks.start_soon(read, feed.watch())
            change("a", "queued")
            await anyio.wait_all_tasks_blocked()
            change("a", "running")
            change("b", "running")
            feed.finished(SimpleNamespace(run_id="a", state="finished"))
            await anyio.wait_all_tasks_blocked()
            assert updates == [[("a", "queued")]]
            assert pauses[0][0] == 1
            pauses[0][1].set()
            await anyio.wait_all_tasks_blocked()
            assert updates[1:] == [[("a", "finished"), ("b", "running")]]
            tasks.cancel_scope.cancel()

    anyio.run(scenario)


def test_every_final_state_arrives_and_five_finished_runs_are_kept_across_a_restart(runs):
    watcher = runs.sidecar.connect()
    assert watcher.call("run.watch") == {"runs": []}
    program = runs.program("emit(**DONE)")
    ids = [runs.start(command=program) for _ in range(12)]
    finished = []
    while len(finished) < len(ids):
        update = watcher.read()["params"]
        finished += [run["runId"] for run in update["runs"] if run["state"] == "finished"]
    assert sorted(finished) == sorted(ids)
    assert update["keep"] == ids[:-6:-1]
    runs.sidecar.kill()
    runs.sidecar.start()
    assert [run["runId"] for run in runs.call("run.watch")["runs"]] == ids[:-6:-1]
    assert [run["runId"] for run in runs.call("run.watch", runId=ids[0][:8])["runs"]] == ids[:1]
