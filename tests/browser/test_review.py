"""Work from background runs is read and decided on in the panel, and git agrees each time."""

import re

from playwright.sync_api import expect

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.baros import commit_files
from tests.support.repository import git
from tests.support.waiting import until


def writing(files, **options):
    return Scenario(stories=[Story("S1", "Write it", files=files)], **options)


def finished(web, label, scenario):
    web.baro.script(scenario)
    return web.runs.wait(web.runs.queue(label))


def press(part, name):
    part.get_by_role("button", name=name, exact=True).click()


def test_background_work_is_read_and_then_landed_once(web, tab):
    commit_files(web.repo, {"sum.js": "one\ntwo\n"})
    web.baro.script(writing({"sum.js": "one\nthree\n", "odd *name.txt": "<b>new</b>\n"}))
    tab.delegate("Count to three", run_in_background=True)
    expect(tab.page.get_by_text("The work waits for review on a new branch")).to_be_visible()
    tab.approve()
    expect(tab.card("Count to three")).to_contain_text("Ready to land on main.")
    expect(tab.badge).to_have_text("1 needs you")
    before = git(web.repo, "rev-parse", "HEAD")

    review = tab.review("Count to three")
    expect(review.locator("[data-sign='+'] code")).to_contain_text(["+<b>new</b>", "+three"])
    expect(review.locator("[data-sign='-']")).to_have_text(["2-two"])
    assert review.bounding_box()["width"] > 3 * tab.panel.bounding_box()["width"]
    assert (web.repo / "sum.js").read_text() == "one\ntwo\n"
    review.get_by_role("button", name="Land").dblclick()

    expect(review).to_contain_text("Landed on main")
    assert (web.repo / "sum.js").read_text() == "one\nthree\n"
    assert (git(web.repo, "rev-parse", "main@{1}"), git(web.repo, "status", "--short")) == (before, "")
    assert tab.actions == ["land"]
    tab.page.keyboard.press("Escape")
    expect(tab.card("Count to three")).to_contain_text("Landed on main")
    expect(tab.badge).to_have_count(0)
    assert "+three" not in str(web.dsh.stored_panel())


def test_a_conflicting_landing_changes_nothing_and_offers_the_revision(web, tab):
    commit_files(web.repo, {"price.txt": "1\n"})
    run = finished(web, "Raise the price", writing({"price.txt": "2\n"}))
    commit_files(web.repo, {"price.txt": "3\n"})
    before = git(web.repo, "for-each-ref", "refs/heads")
    card = tab.card_of(run)
    press(card, "Land")

    expect(card.get_by_role("alert")).to_have_text(re.compile("^Not landed: it conflicts.*price.txt", re.S))
    assert (git(web.repo, "for-each-ref", "refs/heads"), git(web.repo, "status", "--short")) == (before, "")
    web.baro.script(writing({"price.txt": "4\n"}))
    press(card, "Revise")
    expect(card.get_by_role("textbox")).to_have_value(re.compile("^Resolve the conflict"))
    card.get_by_role("button", name="Start revision").dblclick()

    expect(card).to_contain_text("Revised in a new run")
    revision = web.runs.wait(web.runs.get(run["runId"])["followedBy"])
    assert "price.txt" in web.record_of("Resolve the conflict").goal
    press(tab.card_of(revision), "Land")
    expect(tab.panel.get_by_role("status")).to_contain_text("Landed on main")
    assert git(web.repo, "show", "main:price.txt") == "4"
    assert tab.actions == ["land", "revise", "land"]


def test_the_keyboard_discards_and_two_pages_retry_only_once(web, open_tab):
    unwanted = finished(web, "Unwanted", writing({"unwanted.txt": "x\n"}))
    failed = finished(web, "Unlucky", Scenario(ending="planning_failed"))
    tab, stale = open_tab(), open_tab()
    tab.card_of(unwanted).get_by_role("button", name="Discard").focus()
    tab.page.keyboard.press("Enter")
    assert git(web.repo, "branch", "--list", unwanted["outcome"]["branch"])
    tab.page.keyboard.press("Enter")
    expect(tab.panel.get_by_role("status")).to_be_focused()
    assert git(web.repo, "branch", "--list", unwanted["outcome"]["branch"]) == ""
    assert not (web.repo / "unwanted.txt").exists()

    web.baro.script(Scenario())
    expect(stale.card_of(failed)).to_be_visible()
    stale.set_hidden(True)
    for page in (tab, stale):
        press(page.card_of(failed), "Retry")
        expect(page.panel.get_by_role("status")).to_contain_text("Retry started")
    assert len(web.runs.call("run.list", text="Unlucky")["runs"]) == 2


def test_a_foreground_run_lands_beside_the_sessions_uncommitted_edits(web, tab):
    commit_files(web.repo, {"notes.txt": "a\nb\nc\nd\ne\n"})
    (web.repo / "notes.txt").write_text("mine\nb\nc\nd\ne\n")
    (web.repo / "draft.txt").write_text("untracked\n")
    web.baro.script(Scenario(stories=[Story("S1", "Append", shell="echo theirs >> notes.txt")]))
    tab.delegate("Append a note")
    expect(tab.page.get_by_text(f"lands by itself, in the checkout {web.repo}")).to_be_visible()
    tab.approve()

    expect(tab.card("Append a note")).to_contain_text("Landed as uncommitted changes")
    assert (web.repo / "notes.txt").read_text() == "mine\nb\nc\nd\ne\ntheirs\n"
    assert (web.repo / "draft.txt").read_text() == "untracked\n"
    git(web.repo, "add", ".")
    git(web.repo, "commit", "-m", "Keep it")


def test_a_run_at_a_usage_limit_shows_its_wait_and_goes_on_after_resume(web, tab):
    web.baro.script([Scenario(intake_error="You've hit your limit · resets in 3 hours"), Scenario()])
    run_id = web.runs.queue("Wait it out")
    card = tab.card("Wait it out")
    expect(card).to_contain_text(re.compile(r"Usage limit reached on baro\. It tries again at .*\d\d:\d\d"))
    press(card, "Resume")

    expect(card).to_contain_text("Succeeded")
    attempts = tab.open_card("Wait it out").get_by_role("list", name="Attempts").get_by_role("listitem")
    expect(attempts).to_contain_text(["1, lane baroUsage limit reached", "2, lane baroSucceeded"])
    assert web.runs.get(run_id)["review"] == "pending"


def test_a_lost_login_needs_the_person_until_it_is_resumed(web, tab):
    web.baro.script([Scenario(ending="not_logged_in"), Scenario()])
    run_id = web.runs.queue("Log in first")
    expect(tab.card("Lane baro")).to_contain_text("Log in to baro again")
    expect(tab.badge).to_have_text("1 needs you")
    press(tab.card("Lane baro"), "Resume")
    expect(tab.card("Lane baro")).to_have_count(0)
    assert until(lambda: web.runs.get(run_id)["outcome"])["classification"] == "succeeded"
