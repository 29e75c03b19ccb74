"""dsh's page as a person uses it: by roles and visible words."""

import re
import shutil
from contextlib import contextmanager, suppress

from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect, sync_playwright

from dsh_sidecar.testing.model import call, say, script
from tests.support.waiting import until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_PATIENCE_MS = 60_000
# With loopback as the only interface, Chromium says that it is offline and dsh never connects.
_ALWAYS_ONLINE = "Object.defineProperty(Navigator.prototype, 'onLine', {get: () => true})"

_SET_HIDDEN = """hidden => {
    Object.defineProperty(document, 'hidden', {value: hidden, configurable: true})
    document.dispatchEvent(new Event('visibilitychange'))
}"""


@contextmanager
def open_browser():
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


class Tab:
    def __init__(self, context, web):
        context.add_init_script(_ALWAYS_ONLINE)
        context.set_default_timeout(_PATIENCE_MS)
        self.page = context.new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.requested = []
        self.page.on("request", lambda request: self.requested.append(request))
        self.page.goto(web.login_url)
        self.panel = self.page.locator(".baro-panel")
        self.toggle = self.panel.get_by_role("button").first
        self.badge = self.panel.get_by_role("button", name=re.compile(r"^\d+ needs? you$"))
        if web.is_first_visit:
            welcome = self.page.get_by_role("button", name=re.compile("^(Continue|继续)$"))
            welcome.click()
            expect(welcome).to_be_hidden()
            web.is_first_visit = False
        expect(self.toggle).to_be_visible()

    def card(self, label):
        return self.panel.get_by_role("article", name=label, exact=True)

    def card_of(self, run):
        return self.card(run["label"]).filter(has_text=f"· {run['runId'][:6]}")

    def review(self, label):
        self.card(label).locator(".baro-link").click()
        return self.panel.get_by_role("dialog")

    @property
    def actions(self):
        """What the panel's buttons have sent."""
        return [each.post_data_json["action"] for each in self.requested if each.url.endswith(".action")]

    def set_hidden(self, hidden):
        self.page.evaluate(_SET_HIDDEN, hidden)

    def open_card(self, label):
        self.card(label).get_by_role("button", expanded=False).click()
        return self.card(label)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def delegate(self, label, **arguments):
        """Sends a prompt on which the model hands `label` to baro as the goal."""
        prompt = script(call("baro", **{"description": label, "prompt": label} | arguments), say("Done."))
        until(lambda: self._sent(prompt))

    def _sent(self, prompt):
        # A page that has just loaded empties its composer once more, when it settles on a session.
        self.page.locator("[contenteditable=true]").last.fill(prompt)
        with suppress(PlaywrightTimeout):
            self.button("Send message").click(timeout=5000, no_wait_after=True)
            return True
        return False

    def approve(self):
        self.button("Allow once").click()
