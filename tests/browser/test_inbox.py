"""The panel's layout, on a made-up morning."""

import re

import pytest
from playwright.sync_api import expect

from dsh_sidecar.protocol.orchestration import Orchestration, RequirementView
from tests.browser.morning import Morning
from tests.support.dsh import NEWEST

# Its sidebar leaves the panel the least room.
pytestmark = pytest.mark.parametrize("web", [NEWEST], indirect=True)
FITS = "element => [element, ...element.querySelectorAll('div')].every(e => e.scrollWidth <= innerWidth)"


def test_what_needs_the_person_comes_first_and_older_work_is_fetched_in_pages(open_tab):
    morning = Morning()
    for number in range(20):
        morning.finish(f"Old {number}", "acme/api", 1000 + number)
    step = RequirementView("build", "subagent", [], "paused", None, None, None)
    morning.orchestrations = [
        Orchestration(
            "r1", "task", None, "paused", None, "handoff", 0, [step], 0, 1, 1, 0, None, title="build"
        )
    ]
    tab = open_tab(morning)
    cards = tab.panel.get_by_role("article")

    expect(tab.panel.get_by_role("heading")).to_have_text(
        ["Needs attention · 4", "To review · 28", "In progress · 2"]
    )
    expect(tab.badge).to_have_text("32 need you")
    expect(cards).to_contain_text(
        ["Migrate", "Rewrite", "Lane gemini", "subagent · paused", "Export reports"]
    )
    tab.button("Show older (9)").click()
    expect(tab.card("Old 19")).to_be_visible()
    tab.button("2 active").click()
    expect(tab.card("Add OAuth login")).to_be_in_viewport()


def test_the_badge_leads_to_the_answer_box_of_a_long_question_in_a_low_window(open_tab):
    morning = Morning()
    morning.runs[0].question.text = "Which of these many things do you mean? " * 50
    tab = open_tab(morning, viewport={"width": 1366, "height": 650})
    box = tab.panel.get_by_role("textbox")
    for get_lost in (tab.card("Fix the flaky upload test").scroll_into_view_if_needed, tab.toggle.click):
        get_lost()
        expect(box).not_to_be_in_viewport()
        tab.badge.click()
        expect(box).to_be_focused()
        expect(box).to_be_in_viewport(ratio=1)
        expect(tab.button("Answer")).to_be_in_viewport(ratio=0.9)


def test_names_that_differ_only_at_their_end_are_shown_whole(open_tab):
    morning = Morning()
    morning.runs[4].label = "Migrate the customer billing and invoicing service to the new API, in Europe"
    label = open_tab(morning).card(morning.runs[4].label).locator(".baro-label")
    assert label.evaluate("e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight")


def test_a_huge_diff_is_drawn_in_bounded_parts_and_stays_text(open_tab):
    morning = Morning()
    morning.patches = {
        "<img src=x onerror=alert(1)>": "@@ -0,0 +1 @@\n+<img src=x onerror=alert(1)> \u202e\n",
        "one-line.js": "@@ -0,0 +1 @@\n+" + "x" * 3_000_000 + "\n",
        "long.txt": "@@ -0,0 +1,100000 @@\n" + "+line\n" * 100_000,
        "logo.png": "diff --git a/logo.png b/logo.png\nGIT binary patch\nliteral 3\nKcmZQzWC8#H2LJ>B\n",
    } | {f"generated/{number}.txt": f"@@ -0,0 +1 @@\n+number {number}\n" for number in range(5000)}
    review = open_tab(morning).review("Export reports as CSV")

    for words in (
        "5004 files",
        "onerror=alert(1)> <U+202E>",
        "more characters",
        "Show more lines",
        "A binary file",
    ):
        expect(review).to_contain_text(words)
    expect(review.locator("img")).to_have_count(0)
    assert review.locator("*").count() < 5000
    assert len(review.inner_text()) < 50_000
    review.get_by_role("searchbox").fill("/4999")
    review.get_by_role("button", name="generated/4999.txt").click()
    expect(review).to_contain_text("+number 4999")


def test_a_phone_in_chinese_reviews_with_the_keyboard(open_tab):
    morning = Morning()
    tab = open_tab(morning, locale="zh-CN", viewport={"width": 390, "height": 800})
    keys = tab.page.keyboard
    tab.toggle.click()
    expect(tab.card("Rewrite the query parser")).to_contain_text(re.compile("验证未通过.*请修订"))
    expect(tab.card("Split the billing module")).to_contain_text("claude 已达用量上限")
    tab.card("Export reports as CSV").get_by_role("button", name="查看 3 个改动的文件").press("Enter")
    review = tab.panel.get_by_role("dialog")
    expect(review.get_by_role("heading", name="Export reports as CSV")).to_be_focused()
    expect(review).to_contain_text("+import csv")
    assert review.evaluate(FITS)

    for key in ("Tab", "Tab", "Enter"):
        keys.press(key)
    keys.type("引号")
    keys.press("Enter")
    expect(tab.button("开始修订")).to_be_enabled()
    assert morning.actions == [{"action": "revise", "runId": morning.runs[4].run_id, "text": "引号"}]
    tab.button("下一个").click()
    expect(review.get_by_role("heading", name="Add rate limiting")).to_be_focused()
    keys.press("Escape")
    expect(review).to_have_count(0)
