"""A run's limits hold when no daemon is there, and when baro goes on after its verdict."""

import pytest

from tests.faults.support import Gated
from tests.support.sidecar import is_alive
from tests.support.waiting import until

DOLLAR = "cost_usd=1, input_tokens=1"
PRICED_DOLLAR = "input_tokens=250_000, output_tokens=50_000"
PRICES = {"input": 2, "output": 10}


def spending(dollars, each=DOLLAR):
    return f"for _ in range({dollars}): emit(type='token_usage', {each})\n"


def end_with_no_daemon(runs, baro, run_id, start=0):
    pid = until(lambda: baro.starts()[start:])[0]["pid"]
    runs.sidecar.stop()
    baro.release()
    until(lambda: not is_alive(pid))
    runs.sidecar.start()
    return runs.wait(run_id)


@pytest.mark.parametrize("each", [DOLLAR, PRICED_DOLLAR], ids=["reported", "priced from tokens"])
def test_the_cost_limit_holds_with_no_daemon(runs, each):
    runs.sidecar.configure(lanes={"only": {"tokenPrices": PRICES}})
    baro = Gated(runs, then=spending(10, each) + "time.sleep(600)")
    run = end_with_no_daemon(runs, baro, runs.queue(command=baro.command, maxCostUsd=10))
    assert (run["outcome"]["classification"], run["usage"]["costUsd"]) == ("limit_reached", 10)
    assert run["outcome"]["commits"] == 1


def test_a_run_that_stays_under_its_cost_limit_with_no_daemon_completes(runs):
    baro = Gated(runs, then=spending(9) + "time.sleep(0.3); emit(**DONE)")
    run = end_with_no_daemon(runs, baro, runs.queue(command=baro.command, maxCostUsd=10))
    assert (run["outcome"]["stopReason"], run["usage"]["costUsd"]) == ("completed", 9)


def test_a_second_attempt_has_only_what_the_first_left_with_no_daemon(runs):
    runs.sidecar.configure(lanes={"one": {}, "two": {}})
    fails_at_first = (
        "\nif '-' not in os.environ['BARO_RUN_ID']:\n    emit(type='done', success=False); sys.exit(1)"
    )
    baro = Gated(runs, first=spending(4) + fails_at_first, then=spending(2) + "time.sleep(600)")
    run = end_with_no_daemon(runs, baro, runs.queue(command=baro.command, maxCostUsd=10))
    assert [(each["classification"], each["costUsd"]) for each in run["attempts"]] == [
        ("failed", 4),
        ("limit_reached", 6),
    ]


@pytest.mark.parametrize(
    ("config", "params"),
    [({"exitTimeoutMs": 300}, {}), ({"exitTimeoutMs": 600_000}, {"maxCostUsd": 5})],
    ids=["exitTimeoutMs", "maxCostUsd"],
)
def test_a_baro_that_keeps_printing_after_done_is_stopped_and_its_result_stands(runs, config, params):
    runs.sidecar.configure(**config)
    baro = Gated(runs, then=f"emit(**DONE)\nwhile True: emit(type='token_usage', {DOLLAR}); time.sleep(0.02)")
    baro.release()
    assert runs.outcome(runs.start(command=baro.command, **params))["stopReason"] == "completed"
    assert not is_alive(baro.starts()[0]["pid"])
