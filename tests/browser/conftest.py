import os
from contextlib import ExitStack

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.browser.tab import CHROMIUM, Tab, open_browser
from tests.browser.web import Web
from tests.support.dsh import NEWEST, OLDEST


# Not for the whole session: Playwright's event loop would keep other tests from starting theirs.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("chromium is not on PATH; on Debian, `apt-get install chromium`")
    with open_browser() as browser:
        yield browser


# The oldest feeds the panel through its settings, the newest through the plugin's route.
@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def web(request, browser, tmp_path_factory):
    """One dsh for the module's tests, with the plugin's config from the module's CONFIG."""
    config = getattr(request.module, "CONFIG", {})
    with Web(request.param, tmp_path_factory.mktemp("web"), **config) as web:
        yield web.start()


@pytest.fixture
def open_tab(browser, web):
    """Opens dsh in a fresh browser profile. The test fails if the page throws."""
    tabs = []

    def open_tab(morning=None, **options):
        options = {"locale": "en-US", "reduced_motion": "reduce", **options}
        context = stack.enter_context(browser.new_context(**options))
        if morning:
            morning.serve(context)
        tabs.append(Tab(context, web))
        return tabs[-1]

    web.baro.script(Scenario())
    web.sidecar.start()
    with ExitStack() as stack:
        stack.callback(web.empty_the_inbox)
        yield open_tab
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(open_tab):
    return open_tab()
