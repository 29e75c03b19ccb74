"""The panel itself, on runs that were started over the socket."""

import json
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.dsh import OLDEST
from tests.support.repository import make_repository

# For what does not depend on dsh's page. The oldest is the one that passes the text through YAML.
on_one_version = pytest.mark.parametrize("web", [OLDEST], indirect=True)

MARKUP = '<img src=x onerror="window.injected=1"><a href=/>{count}</a> **b** &amp;'
# A footer entry as greedy as dsh's own, which takes the whole row and will not shrink.
ADD_NEIGHBOUR = """panel => {
    const neighbour = Object.assign(document.createElement('button'), {textContent: 'Neighbour'})
    neighbour.style = 'flex: none; width: 100%'
    panel.after(neighbour)
}"""


def start(web, label, **params):
    return web.runs.start(label, label=label, **params)


def brightness(locator, css_property):
    colour = locator.evaluate("(element, name) => getComputedStyle(element)[name]", css_property)
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def tab_to(tab, target):
    for _ in range(6):
        tab.page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"Tab does not reach {target}")


@on_one_version
def test_a_failed_run_says_which_story_failed_and_why(web, tab):
    stories = [Story("S1", "Parse"), Story("S2", "Store", error="disk is full"), Story("S3", "Show", ["S2"])]
    web.baro.script(Scenario(stories=stories, cost_usd=None))
    start(web, "Import CSV")
    card = tab.card("Import CSV")
    expect(card).to_contain_text("Stories failed · 1/3")
    expect(card.locator(".baro-cause")).to_contain_text("disk is full")
    expect(card.locator(".baro-next")).to_contain_text(re.compile("Retry|Revise"))
    tab.open_card("Import CSV")
    expect(card).to_contain_text("≥ 30.1K tokens")
    expect(card.get_by_role("list", name="Stories").get_by_role("listitem")).to_have_text(
        ["StoreS2 · faileddisk is full", "ShowS3 · not started, needed S2", "ParseS1 · merged"]
    )
    card.get_by_text("Full report").click()
    expect(card.locator(".baro-report")).to_contain_text("disk is full", use_inner_text=True)


@on_one_version
def test_a_queued_run_a_warning_and_the_expected_duration_show(web, tab):
    for number in range(3):
        web.runs.wait(start(web, f"Make history {number}"))
    web.baro.script(Scenario(hold=["S2"]))
    web.sidecar.configure(maxRuns=1)
    (web.repo / "README.md").write_text("Edited, and not committed.\n")
    warning = web.runs.until(start(web, "First in line"), lambda run: run["warnings"])["warnings"][0]
    start(web, "Second in line")
    expect(tab.card("First in line")).to_contain_text(warning["text"])
    expect(tab.card("First in line")).to_contain_text("Usually about 1 min")
    expect(tab.card("Second in line")).to_contain_text("QueuedIt starts when another run ends.")
    expect(tab.button("2 active")).to_be_visible()
    web.sidecar.configure()


@on_one_version
def test_hostile_text_stays_text_and_only_web_addresses_are_links(web, tab):
    stories = [Story("S1", MARKUP + "W" * 300, says=MARKUP), Story("S2", "Second", ["S1"])]
    scenario = Scenario(stories=stories, question=MARKUP, hold=["S1"], pr_url="javascript:window.injected=1")
    web.baro.script(scenario)
    run_id = start(web, MARKUP, localOnly=False)
    card = tab.open_card(MARKUP)
    expect(card.get_by_role("alert")).to_contain_text(MARKUP)
    web.runs.call("run.answer", runId=run_id, text=MARKUP)
    expect(card.locator(".baro-activity")).to_contain_text(MARKUP)
    expect(card.get_by_role("list", name="Stories")).to_contain_text(MARKUP)
    web.baro.release("S1", web.record_of(MARKUP))

    expect(card).to_contain_text("Succeeded")
    expect(card.locator("a, img, b, strong")).to_have_count(0)
    assert tab.page.evaluate("window.injected") is None
    assert card.evaluate("card => card.scrollWidth <= card.clientWidth")
    assert card.bounding_box()["width"] <= tab.panel.bounding_box()["width"] < 300


@on_one_version
def test_the_keyboard_alone_answers_opens_and_stops_a_run(web, tab):
    web.baro.script(Scenario(question="Tabs or spaces?", hold=["S2"]))
    start(web, "Format the code")
    card, keys = tab.card("Format the code"), tab.page.keyboard
    heading = card.get_by_role("button").first
    expect(card.get_by_role("textbox")).to_be_visible()
    tab.toggle.focus()
    tab_to(tab, card.get_by_role("textbox"))
    keys.type("Spaces")
    keys.press("Shift+Enter")
    keys.type("always")
    keys.press("Enter")

    expect(heading).to_be_focused()
    keys.press("Enter")
    expect(card).to_contain_text("S3 · waits on S2")
    assert json.loads(web.record_of("Format the code").stdin[0])["text"] == "Spaces\nalways"
    tab_to(tab, card.get_by_role("button", name="Stop"))
    for key, name in [("Space", "Confirm stop"), ("Escape", "Stop"), ("Space", "Confirm stop")]:
        keys.press(key)
        expect(card.get_by_role("button", name=name, exact=True)).to_be_focused()
    keys.press("Space")
    expect(card).to_contain_text("Stopped")
    expect(heading).to_be_focused()


@on_one_version
def test_a_refused_answer_is_explained_and_kept(web, tab):
    web.baro.script(Scenario(question="Which licence?"))
    start(web, "Add a licence")
    card, essay = tab.card("Add a licence"), "x" * 8001
    card.get_by_role("textbox").fill(essay)
    tab.button("Answer").click()
    expect(card.get_by_role("alert").last).to_contain_text("8000")
    expect(card.get_by_role("textbox")).to_have_value(essay)
    assert web.record_of("Add a licence").stdin == []


@on_one_version
def test_a_settings_file_that_cannot_be_written_does_not_freeze_a_live_run(web, tab):
    tab.page.clock.install()
    web.baro.script(Scenario(hold=["S2"]))
    run_id = start(web, "Survive a typo")
    expect(tab.card("Survive a typo")).to_contain_text("1/3 stories")
    settings = web.dsh.home / "settings.yaml"
    intact = settings.read_text()
    try:
        settings.write_text("[unclosed")
        web.baro.release("S2", web.record_of("Survive a typo"))
        web.runs.wait(run_id)
        tab.page.clock.fast_forward(30_000)
        expect(tab.card("Survive a typo")).to_contain_text("Succeeded")
    finally:
        settings.write_text(intact)


def test_a_hidden_tab_stops_following_and_catches_up_when_shown(web, open_tab):
    hidden, shown = open_tab(), open_tab()
    hidden.set_hidden(True)
    start(web, "Finish unseen")
    expect(shown.card("Finish unseen")).to_contain_text("Succeeded")
    assert hidden.card("Finish unseen").count() == 0
    hidden.set_hidden(False)
    expect(hidden.card("Finish unseen")).to_contain_text("Succeeded")


def test_the_panel_follows_the_browsers_language_and_colour_scheme(web, open_tab):
    web.baro.script(Scenario(hold=["S2"]))
    start(web, "添加辅助函数")
    tab = open_tab(locale="zh-CN", color_scheme="dark")
    card = tab.open_card("添加辅助函数")
    for words in ("执行 · 1/3 个子任务", "S3 · 等待 S2", "停止"):
        expect(card).to_contain_text(words)
    expect(tab.toggle).to_have_accessible_name("baro 运行: 1 个进行中")
    assert brightness(card, "backgroundColor") < 60 < 200 < brightness(card, "color")

    tab.page.emulate_media(color_scheme="light")
    expect(tab.page.locator("body[data-ds-dark-theme]")).to_have_count(0)
    assert brightness(card, "color") < 60 < 200 < brightness(card, "backgroundColor")


def test_the_collapsed_sidebar_shows_a_badge_and_opens_the_runs_beside_it(web, tab):
    web.baro.script(Scenario(question="Which port?"))
    start(web, "Add a server")
    card = tab.card("Add a server")
    card.get_by_role("textbox").fill("8080")
    tab.button("Collapse sidebar").click()
    expect(tab.toggle).to_have_text("1")
    expect(card).to_be_hidden()

    tab.toggle.click()
    expect(card).to_be_in_viewport(ratio=1)
    card.get_by_role("button", name="Stop").click()
    tab.page.keyboard.press("Escape")
    expect(card.get_by_role("button", name="Stop", exact=True)).to_be_visible()
    tab.button("Answer").click()
    expect(card).to_contain_text("Succeeded")
    tab.page.keyboard.press("Escape")
    expect(card).to_be_hidden()
    expect(tab.toggle).to_be_focused()


def test_the_panel_shares_the_footer_and_remembers_being_folded(web, tab):
    start(web, "Tidy up")
    expect(tab.card("Tidy up")).to_contain_text("Succeeded")
    alone = tab.panel.bounding_box()
    tab.panel.evaluate(ADD_NEIGHBOUR)
    panel, neighbour = tab.panel.bounding_box(), tab.button("Neighbour").bounding_box()
    assert panel["width"] == neighbour["width"] == alone["width"]
    assert neighbour["x"] == panel["x"]
    expect(tab.page.get_by_role("treeitem", name="calc")).to_be_in_viewport(ratio=1)

    tab.toggle.click()
    tab.page.reload()
    expect(tab.toggle).to_have_attribute("aria-expanded", "false")
    expect(tab.card("Tidy up")).to_be_hidden()


def test_an_unreachable_daemon_is_reported_and_can_be_started(web, tab):
    web.baro.script(Scenario(hold=["S2"]))
    start(web, "Outlive the daemon")
    card = tab.card("Outlive the daemon")
    expect(card).to_contain_text("1/3 stories")
    web.sidecar.stop()
    expect(tab.panel.get_by_role("status")).to_contain_text("The daemon is unreachable")
    expect(tab.button("Offline")).to_be_visible()
    expect(card.get_by_role("button", name="Stop")).to_have_count(0)

    web.baro.release("S2", web.record_of("Outlive the daemon"))
    tab.button("Start the daemon").click()
    expect(card).to_contain_text("Succeeded · 3/3")
    expect(tab.panel.get_by_role("status")).to_have_count(0)


@on_one_version
def test_a_daemon_that_stops_answering_is_reported_until_it_answers_again(web, tab):
    web.baro.script(Scenario(hold=["S2"]))
    start(web, "Outlive a freeze")
    expect(tab.card("Outlive a freeze")).to_contain_text("1/3 stories")
    os.kill(web.sidecar.pid, signal.SIGSTOP)
    try:
        expect(tab.panel.get_by_role("status")).to_contain_text("The daemon is not answering")
    finally:
        os.kill(web.sidecar.pid, signal.SIGCONT)
    expect(tab.panel.get_by_role("status")).to_have_count(0)


@on_one_version
def test_a_draft_and_its_countdown_survive_a_daemon_restart_and_a_reload(web, tab):
    web.baro.script(Scenario(question="Which colour?"))
    run_id = start(web, "Paint it")
    box = tab.card("Paint it").get_by_role("textbox")
    box.fill("Half an ans")
    expires_at = web.runs.get(run_id)["question"]["expiresAt"]
    web.sidecar.stop()
    expect(tab.button("Answer")).to_be_disabled()
    web.sidecar.start()
    expect(tab.button("Answer")).to_be_enabled()
    expect(box).to_be_focused()
    assert web.runs.get(run_id)["question"]["expiresAt"] == expires_at
    tab.page.reload()
    expect(box).to_have_value("Half an ans")


@on_one_version
def test_a_failure_stays_first_and_counted_until_it_is_dismissed(web, tab):
    web.baro.script(Scenario(), when={"Slow": Scenario(hold=["S1"], ending="verification_failed")})
    slow = web.runs.queue("Slow")
    web.record_of("Slow")
    for number in range(5):
        web.runs.wait(start(web, f"Quick {number}"))
    web.baro.release("S1", web.record_of("Slow"))
    first = tab.panel.get_by_role("article").first
    expect(first).to_contain_text(re.compile("^Slow.*Verification failed"))
    web.runs.wait(slow)
    for number in range(5):
        web.runs.wait(start(web, f"Later {number}"))
    expect(tab.card("Later 4")).to_contain_text("Landed")
    expect(first).to_have_accessible_name("Slow")
    expect(tab.badge).to_have_text("1 needs you")

    first.get_by_role("button", name="Dismiss").click()
    expect(tab.panel.get_by_role("heading").first).to_have_text("To review · 1")


@on_one_version
def test_one_goal_in_two_repositories_gives_cards_that_differ(web, tab):
    for owner in ("acme/services", "globex/services"):
        start(web, "Same goal", cwd=str(make_repository(web.repo.parent / owner / "api")))
    expect(tab.card("Same goal")).to_contain_text(["globex/services/api", "acme/services/api"])


@on_one_version
def test_an_orchestration_past_its_deadline_says_so_in_words(web, tab):
    web.baro.script(Scenario(hold=["S1"]))
    lane = {"agentId": "lane", "skills": {"code": 0.9}, "cost": 1, "latencyMs": 1, "subagentProvider": "baro"}
    config = {"autoOrchestrate": True, "incumbentId": "lane", "agents": [lane]}
    steps = [{"name": "slow", "skill": "code"}, {"name": "next", "skill": "code", "dependsOn": ["slow"]}]
    for_baro = {name: value for name, value in web.runs.params().items() if name != "goal"}
    task = {"taskId": "late", "goal": "Be late", "requirements": steps, "deadlineMs": 1500}
    route_id = web.runs.call("sage.route", config=config | {"exploration": False}, task=task)["routeId"]
    web.runs.call("sage.orchestrate", routeId=route_id, config=config, **for_baro)
    card = tab.open_card("late")
    expect(card).to_contain_text("It passed its deadline.")
    expect(card).not_to_contain_text("SAGE_")
    card.get_by_role("button", name="Dismiss").click()
    expect(card.get_by_role("button", name="Dismiss")).to_have_count(0)


def test_an_orchestration_shows_its_requirements_and_can_be_stopped(web, tab):
    web.baro.script(Scenario(), when={"the second step": Scenario(hold=["S2"])})
    lane = {
        "agentId": "lane",
        "skills": {"code": 0.9},
        "cost": 1,
        "latencyMs": 1000,
        "subagentProvider": "baro",
    }
    requirements = [
        {"name": "index", "skill": "code", "description": "the first step"},
        {"name": "query", "skill": "code", "description": "the second step", "dependsOn": ["index"]},
        {"name": "page", "skill": "code", "description": "the third step", "dependsOn": ["index", "query"]},
    ]
    client = web.sidecar.connect()
    config = {"autoOrchestrate": True, "incumbentId": "lane", "agents": [lane]}
    task = {"goal": "Add search", "requirements": requirements}
    route_id = client.call("sage.route", config=config, task=task)["routeId"]
    for_baro = {name: value for name, value in web.runs.params().items() if name != "goal"}
    orchestration = client.send("sage.orchestrate", routeId=route_id, config=config, **for_baro)
    card = tab.open_card("index, query, page")
    expect(card.get_by_role("listitem")).to_have_text(
        ["indexlane · completed", "querylane · running", "pagelane · waits on query"]
    )
    expect(card).to_contain_text("SAGE · running · 1/3")
    card.get_by_role("button", name="Stop").click()
    tab.button("Confirm stop").click()
    expect(card).to_contain_text("SAGE · stopped · 1/3")
    assert client.result(orchestration)["status"] == "aborted"
