"""The measures that the peers can take part in."""

import random
import subprocess
import time
from functools import partial

from dsh_sidecar.baro.fold import fold
from dsh_sidecar.baro.state import Folded
from tests.bench.peers import meters
from tests.bench.peers.supervisors import BIN
from tests.support.repository import git
from tests.support.waiting import until

AWAITING_REVIEW = 30
NODE_LOOP = """
const began = performance.now()
const lines = require('readline').createInterface({ input: require('fs').createReadStream(process.argv[1]) })
lines.on('line', line => { try { JSON.parse(line) } catch {} })
lines.on('close', () => console.log(performance.now() - began))
"""


def submit_ms(supervisor, submit=None):
    stamp = supervisor.job.stamp
    stamp.unlink(missing_ok=True)
    # pueue starts jobs on a timer, and a steady rhythm would meet it in the same phase each time.
    time.sleep(random.random())
    began = time.time_ns()
    submit() if submit else supervisor.run(supervisor.submit)
    until(stamp.exists)
    supervisor.settle()
    return (int(stamp.read_text()) - began) / 1e6


def output_cpu_ms(supervisor, submit=None):
    before = meters.cpu_ms(supervisor.pid)
    submit() if submit else supervisor.run(supervisor.submit)
    until(supervisor.has_taken_all, 300)
    used = meters.cpu_ms(*supervisor.workers()) - before
    supervisor.job.open_gate()
    supervisor.settle()
    return used


def status_cpu_ms(supervisor):
    return meters.command_cpu_ms(supervisor.status, supervisor.env, supervisor.pid)


def fold_ms(path):
    state, rest = Folded(), b""
    with path.open("rb") as file:
        began = time.perf_counter()
        while piece := file.read(96 * 1024):
            block, _, rest = (rest + piece).rpartition(b"\n")
            fold(state, block, 0)
        return (time.perf_counter() - began) * 1000


def node_ms(path):
    return float(
        subprocess.run([BIN / "node", "-e", NODE_LOOP, path], capture_output=True, check=True).stdout
    )


def report(ours, peers, lines, rounds):
    job, everyone, rows = ours.job, [ours, *peers], []

    def each(measure, count=rounds, **overrides):
        return meters.interleaved({s.name: partial(measure, s) for s in everyone} | overrides, count)

    def add(measure, values, target, against, limit, mine=ours.name):
        """`against` names the peers of the target. The best of them is the divisor."""
        rivals = [values[name] for name in against if name in values]
        ratio = values[mine] / min(rivals) if rivals else None
        judged = ratio if against else values[mine]
        verdict = None if None in (judged, limit) else judged <= limit
        shown = None if ratio is None else f"{ratio:.2f}"
        rows.append([measure, values[mine], *map(values.get, names), target, shown, verdict])

    names = [peer.name for peer in peers]
    job.stamps_its_start()
    by_socket = {s.name: partial(submit_ms, s, s.start) for s in everyone if s.start}
    add("Submit to job started, by socket, ms", meters.interleaved(by_socket, rounds * 3), None, names, None)
    add("Submit to job started, by CLI, ms", each(submit_ms, rounds * 3), "≤ 1 × the fastest", names, 1)
    half = "≤ 0.5 × supervisord and pm2", ["supervisord", "pm2"], 0.5
    add("`status`, CPU ms", each(status_cpu_ms), *half)
    job.commits_and_stamps_its_exit()
    for number in range(AWAITING_REVIEW):
        ours.finished()
        if number % 10 == 9:
            git(ours.runs.repo, "commit", "--allow-empty", "-m", "The branch moves on")
    add(f"The same, with {AWAITING_REVIEW} runs awaiting review", each(status_cpu_ms), *half)

    with_key = partial(ours.start, env={"API_KEY": "sk-bench-4f9a7c21d8e3b6054a1f"})
    for manner, line_by_line in (("a write a line", True), ("in bulk", False)):
        job.prints(lines, line_by_line=line_by_line)
        used = each(output_cpu_ms, max(3, rounds // 2), masking=partial(output_cpu_ms, ours, with_key))
        add(f"200,000 lines, {manner}, CPU ms", used, "≤ 0.5 × pm2", ["pm2"], 0.5)
        add("The same, masking a credential", used, "≤ 0.5 × pm2", ["pm2"], 0.5, "masking")

    woken = dict(zip([ours.name, *names], meters.wakeups_a_minute(*([s.pid] for s in everyone)), strict=True))
    add("Idle after all that, wake-ups a minute", woken, "0", [], 0)
    add("Idle after all that, MiB resident", each(lambda s: meters.resident_mib(s.pid), 1), "≤ 35", [], 35)
    meters.print_table("Beside the peers", ["Measure", ours.name, *names, "Target", "Ratio", ""], rows)

    file = job.folder / "lines"
    times = meters.interleaved({"ours": partial(fold_ms, file), "node": partial(node_ms, file)}, rounds)
    speedup = times["node"] / times["ours"]
    row = ["200,000 lines, ms", times["ours"], times["node"], "≥ 2 × as fast", speedup, speedup >= 2]
    meters.print_table(
        "Decoding",
        ["Measure", "Decode and fold", "Node: `readline`, `JSON.parse`", "Target", "Ratio", ""],
        [row],
    )
