"""From a prompt in dsh's page, through the daemon and baro, to the panel and back."""

import json
import re

from playwright.sync_api import expect

from dsh_sidecar.testing.baro import Scenario
from tests.support.dsh import NEWEST
from tests.support.waiting import until

CONFIG = {"localOnly": False}


def tool_results(web):
    return [result for request in web.dsh.model.requests for result in request.tool_results]


def test_an_approved_run_goes_through_its_phases_to_a_pull_request(web, tab):
    holds = ["intake", "architect", "planning", "S2", "finalizing"]
    web.baro.script(Scenario(hold=holds, cost_usd=0.25))
    tab.delegate("Add the helpers")
    expect(tab.button("Allow once")).to_be_visible()
    assert not any(record.goal == "Add the helpers" for record in web.baro.runs())
    tab.approve()

    card, record = tab.open_card("Add the helpers"), web.record_of("Add the helpers")
    stories = card.get_by_role("list", name="Stories").get_by_role("listitem")
    for hold, phase in zip(
        holds, ["Intake", "Architect", "Planning", "Executing", "Finalizing"], strict=True
    ):
        expect(card.locator(".baro-status")).to_contain_text(phase)
        expect(card.locator("[aria-current=step]")).to_have_attribute("title", phase)
        if phase == "Executing":
            expect(stories).to_contain_text(["S2 · running", "S3 · waits on S2", "S1 · merged"])
            expect(card).to_contain_text("1/3 stories")
            expect(card).to_contain_text("≥ $0.75")
            expect(card.get_by_role("list", name="Milestones")).to_contain_text(re.compile("S1.*merged"))
            expect(card.locator(".baro-time")).not_to_have_text(card.locator(".baro-time").inner_text())
        web.baro.release(hold, record)

    expect(card).to_contain_text("Succeeded · 3/3")
    branch = web.record_of("Add the helpers").branch
    expect(card.get_by_role("definition")).to_contain_text([branch, "7"])
    expect(card.get_by_role("link")).to_have_attribute("href", Scenario.pr_url)
    expect(card.get_by_role("button", name="Stop")).to_have_count(0)
    until(lambda: any(branch in result for result in tool_results(web)))
    streamed = any(each.url.endswith("dsh-sidecar.stream") for each in tab.requested)
    assert streamed == (web.dsh.version == NEWEST), "the settings are the feed wherever dsh allows it"


def test_a_denied_run_never_starts(web, tab):
    answered = len(tool_results(web))
    tab.delegate("Delete everything", prompt="Tidy the helpers. " * 300 + "Then drop the production table.")
    expect(tab.page.get_by_text(re.compile("read to the end.*drop the production table.$"))).to_be_visible()
    tab.button("Reject").click()
    refusal = until(lambda: tool_results(web)[answered:])[0]
    assert "NOT_APPROVED" in refusal
    assert "Delete everything" not in [run["label"] for run in web.runs.call("run.list")["runs"]]


def test_a_question_is_answered_in_the_panel(web, tab):
    web.baro.script(Scenario(question="Should the helpers accept BigInt?"))
    tab.delegate("Widen the helpers")
    tab.approve()
    card = tab.card("Widen the helpers")
    expect(card.get_by_role("alert")).to_contain_text("Should the helpers accept BigInt?")
    expect(card).to_contain_text(re.compile(r"baro decides in \d:\d\d"))
    expect(tab.badge).to_have_text("1 needs you")
    expect(tab.button("Answer")).to_be_disabled()
    card.get_by_role("textbox").fill('Yes, "BigInt" too\n是的')
    tab.button("Answer").click()

    expect(card).to_contain_text("Succeeded")
    (line,) = web.record_of("Widen the helpers").stdin
    assert json.loads(line)["text"] == 'Yes, "BigInt" too\n是的'


def test_a_run_is_stopped_by_a_second_press_and_not_by_a_double_click(web, tab):
    web.baro.script(Scenario(hold=["S2"]))
    tab.delegate("Rewrite the parser")
    tab.approve()
    card = tab.open_card("Rewrite the parser")
    expect(card).to_contain_text("1/3 stories")
    card.get_by_role("button", name="Stop").dblclick()
    tab.button("Confirm stop").click()

    expect(card).to_contain_text("Stopped · 1/3")
    expect(card).to_contain_text("S2 · stopped")
    assert web.record_of("Rewrite the parser").survivors() == []
    until(lambda: any("cancelled" in result for result in tool_results(web)))


def test_a_background_run_is_back_in_the_open_page_after_dsh_restarts(web, tab):
    web.baro.script(Scenario(hold=["S2", "S3"]))
    tab.delegate("Port the docs", run_in_background=True)
    tab.approve()
    card = tab.card("Port the docs")
    expect(card).to_contain_text("1/3 stories")

    web.stop()
    try:
        expect(tab.panel).to_contain_text("The connection to dsh is lost")
        web.baro.release("S2", web.record_of("Port the docs"))
    finally:
        web.start()
    expect(card).to_contain_text("2/3 stories")
    expect(tab.panel).not_to_contain_text("The connection to dsh is lost")
    web.baro.release("S3", web.record_of("Port the docs"))
    expect(card).to_contain_text("Succeeded · 3/3")
