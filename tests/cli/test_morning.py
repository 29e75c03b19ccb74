"""What `status`, `show`, `logs`, `lanes` and `usage` say about a night of mixed fates."""

import json
import re
from types import SimpleNamespace

import pytest

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro, Story
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sidecar import Sidecar
from tests.support.terminal import Terminal

LONG_GOAL = "Add CSV export. " + "Mind the details. " * 30 + "The end."
ONE = [Story("S1", "Do it")]


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    acme, globex = (make_repository(folder / owner / "api") for owner in ("acme", "globex"))
    (acme / "src").mkdir()
    (acme / "src/kept").touch()
    limited = Scenario(intake_error="You've hit your limit · resets 3am")
    when = {
        ("CSV", "claude"): Scenario(stories=ONE, ending="goal_rejected", cost_usd=1),
        "CSV": Scenario(stories=ONE, cost_usd=2),
        "Broken": Scenario(stories=ONE, ending="goal_rejected", cost_usd=None),
        "Asking": Scenario(question="Cents or dollars?"),
        "Limited": limited,
    }
    with Sidecar() as sidecar, SimulatedBaro(folder / "bin", when=when) as baro:
        sidecar.configure(lanes={name: {"args": ["--llm", name]} for name in ("claude", "codex")})
        runs = Runs(sidecar.start(), acme, baro)
        commands = {"setup": "echo installing", "check": "echo all is well"}
        ids = {"oldest": runs.wait(runs.queue(LONG_GOAL, **commands))["runId"]}
        ids["broken"] = runs.wait(runs.queue("Broken", cwd=str(globex), lane="codex"))["runId"]
        idle = runs.program("emit(**DONE)")
        for _ in range(10):
            runs.wait(runs.start("Nothing to do", command=idle, cwd=str(globex), lane="codex"))
        ids["refused"] = runs.wait(runs.start("Limited", lane="claude"))["runId"]
        ids["held"] = runs.queue("Limited", lane="claude", cwd=str(acme / "src"))
        ids["asking"] = runs.queue("Asking", lane="codex", questionTimeoutMs=3_600_000)
        runs.until(ids["asking"], lambda run: run["question"])
        yield SimpleNamespace(
            **ids, acme=acme, env=sidecar.env, say=lambda *args: sidecar.cli(*args, cwd=acme).stdout
        )


def test_status_sorts_runs_by_what_they_need_and_hides_no_old_work(night):
    sections = {part.partition(" (")[0]: part for part in night.say("status").split("\n\n")}

    assert re.search(
        f"{night.asking} +waiting .*Cents or dollars.*answer {night.asking}", sections["Needs you"], re.S
    )
    assert re.search(
        f"{night.broken} +goal_rejected +globex/api +codex .*revise {night.broken}",
        sections["Needs you"],
        re.S,
    )
    assert re.search(f"{night.refused} +rate_limit ", sections["Needs you"])
    assert re.search(
        f"{night.held} +held .*\n +claude is at its usage limit until .* left", sections["Queued"]
    )
    assert re.search(
        rf"{night.oldest} +succeeded +acme/api +codex +\w+s +\$6.00 +Add CSV", sections["Awaits review"]
    )


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["--grep", "the END"], ["oldest"]),
        (["--repo", "src"], ["asking", "held", "refused", "oldest"]),
        (["--cwd", "src"], ["held"]),
        (["--cwd", ".", "--finished", "0"], ["asking", "held"]),
        (["--review", "pending"], ["broken", "oldest"]),
        (["--failed"], ["refused", "broken"]),
        (["--since", "1h", "--repo", "."], ["asking", "held", "refused", "oldest"]),
        (["--since", "2999-01-01"], ["asking", "held"]),
        (["--until", "1h"], []),
    ],
)
def test_status_filters(night, args, expected):
    listed = json.loads(night.say("status", *args, "--json"))["runs"]

    assert [run["runId"] for run in listed] == [getattr(night, name) for name in expected]


def test_status_counts_the_work_that_a_filter_leaves_out(night):
    assert "Not listed: 2 runs awaiting review" in night.say("status", "--grep", "nothing to do")


def test_show_has_the_whole_goal_the_dates_the_base_the_attempts_and_the_files(night):
    shown = night.say("show", night.oldest)

    assert LONG_GOAL in shown
    for line in (
        r"Finished +\d{4}-\d\d-\d\d ",
        r"Base +main at \w{8}",
        r"Attempt 1, in claude: goal_rejected, \$2.00",
        r"Attempt 2, in codex: succeeded, \$4.00",
        r"\+1 +-0  story-",
    ):
        assert re.search(line, shown), shown


def test_logs_covers_each_attempt_with_its_setup_and_check(night):
    titles = re.findall(r"^== Attempt (\d), in \w+: (\w+)", night.say("logs", night.oldest), re.M)

    assert titles == [("1", "setup"), ("1", "baro"), ("2", "setup"), ("2", "baro"), ("2", "check")]
    assert night.say("logs", night.oldest, "--attempt", "2", "--check") == "all is well\n"
    events = map(json.loads, night.say("logs", night.oldest, "--json").splitlines())
    assert [event["success"] for event in events if event["type"] == "done"] == [False, True]


def test_lanes_says_which_is_paused_and_until_when(night):
    said = night.say("lanes")

    assert re.search(
        r"^claude +paused +0 .*^codex +ready +1 .*^claude is at its usage limit", said, re.M | re.S
    )


def test_usage_says_what_is_unknown_and_draws_bars_only_in_a_terminal(night):
    said = night.say("usage", "--since", "7d", "--by", "lane")

    costs = dict(re.findall(r"^(claude|codex|total) .* (\$[\d.]+)(?: \+ \?)?$", said, re.M))
    assert costs == {"claude": "$2.00", "codex": "$4.00", "total": "$6.00"}
    assert ("baro reported $6.00" in said, "is unknown" in said, "█" in said) == (True, True, False)
    with Terminal(["usage", "--by", "lane"], night.env) as terminal:
        assert terminal.exit_code() == 0
        assert sorted(map(len, re.findall("█+", terminal.output))) == [12, 24]
    assert "No run" in night.say("usage", "--until", "2001-01-01")
