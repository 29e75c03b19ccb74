"""How long a change in baro takes to show in the panel: `python -m tests.browser.latency`.

Stories merge at seeded random moments. Each is timed from baro's own stamp on the `progress` event
to the change in the page's DOM.
"""

import json
import random
import statistics
import tempfile
from datetime import datetime
from pathlib import Path

from playwright.sync_api import expect

from dsh_sidecar.testing.baro import Scenario, Story
from tests.browser.tab import Tab, open_browser
from tests.browser.web import Web
from tests.support.dsh import NEWEST, OLDEST

CHANGES = 20
CHATTY_RUNS = 10
_NOTE_CHANGES = """card => {
    window.shownAt = {}
    const note = () => { window.shownAt[card.textContent.match(/· (\\d+)\\//)?.[1]] ??= Date.now() }
    new MutationObserver(note).observe(card, {subtree: true, childList: true, characterData: true})
}"""


def measure(web, tab, label):
    stories = [Story(f"S{number}", "A story") for number in range(CHANGES + 1)]
    web.baro.script(Scenario(stories=stories, hold=[story.id for story in stories]))
    run_id = web.runs.start(label, label=label)
    card, record, moments = tab.card(label), web.record_of(label), random.Random(1)
    expect(card).to_contain_text(f"· 0/{len(stories)}")
    card.evaluate(_NOTE_CHANGES)
    for number in range(1, CHANGES + 1):
        tab.page.wait_for_timeout(moments.uniform(0, 2000))
        web.baro.release(f"S{number}", record)
        expect(card).to_contain_text(f"· {number}/")
    web.runs.call("run.cancel", runId=run_id)

    shown_at = tab.page.evaluate("window.shownAt")
    return [
        shown_at[str(event["completed"])] - datetime.fromisoformat(event["ts"]).timestamp() * 1000
        for event in map(json.loads, web.runs.stream(run_id).splitlines())
        if event["type"] == "progress" and event["completed"]
    ]


def start_chatty_runs(web):
    web.baro.script(Scenario(hold=["S1"], chatter=20))
    for number in range(CHATTY_RUNS):
        web.runs.start(f"Chatty {number}")
        web.record_of(f"Chatty {number}")


def report(version, load, delays):
    print(f"dsh {version}, {load}: median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms")


def main():
    for version in (OLDEST, NEWEST):
        with (
            open_browser() as browser,
            tempfile.TemporaryDirectory() as folder,
            Web(version, Path(folder)) as web,
        ):
            web.sidecar.configure(maxRuns=CHATTY_RUNS + 1)
            tab = Tab(browser.new_context(locale="en-US"), web.start())
            report(version, "one run", measure(web, tab, "Alone"))
            start_chatty_runs(web)
            report(version, f"beside {CHATTY_RUNS} chatty runs", measure(web, tab, "In a crowd"))
            web.empty_the_inbox()


if __name__ == "__main__":
    main()
