"""The demo's queue: three goals, of which one goes well, one fails its check and one meets a usage limit."""

from dsh_sidecar.testing.baro import Scenario, Story

CONFIG = """\
check = "sh test.sh"

[lanes.claude]
args = ["--llm", "claude"]

[lanes.codex]
args = ["--llm", "codex"]
"""
PROJECT = {
    "README.md": "# shop\n",
    "test.sh": "! grep -r 'round(' --include='*.py' . || { echo 'a cent is lost'; exit 1; }\n",
}
# Every goal's first attempt waits at this story, so that all three can be seen at work.
HELD = "S2"

CSV, ROUNDING, THEME = "Add CSV export", "Fix the rounding of totals", "Add a dark theme"
_LIMIT = "You've hit your limit · resets 3am"


def _work(first: dict[str, str | None], second: dict[str, str | None], limit: str | None = None) -> Scenario:
    stories = [
        Story("S1", "Write it", files=first),
        Story(HELD, "Test it", ["S1"], files=second, limit=limit),
    ]
    return Scenario(stories=stories, hold=[HELD], cost_usd=0.31)


SCRIPT = {
    CSV: [_work({"export.py": "import csv\n"}, {"test_export.py": "import export\n"})],
    ROUNDING: [
        _work({"totals.py": code}, {"test_totals.py": "import totals\n"})
        for code in ("cents = round(2.675 * 100)\n", "from decimal import Decimal\n")
    ],
    THEME: [
        _work({"dark.css": "body { background: #111 }\n"}, {"test_theme.py": "pass\n"}, limit)
        for limit in (_LIMIT, None)
    ],
}
MORALS = {
    ROUNDING: "baro said that it had succeeded, but the project's own check failed. The other lane began afresh.",
    THEME: "The lane reached its usage limit, and pauses until 3 am. The other went on from what had merged.",
}
