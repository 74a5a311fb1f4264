import shutil

import pytest
from browser import Page, start_chromium
from live_server import serving

# A test's own server may stop while the page still asks, or turn a request down.
EXPECTED = ("ERR_CONN", "status of 409", "status of 422", "status of 429")


@pytest.fixture(scope="session")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("needs chromedriver")
    with start_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Each test has a tab of its own, since a tab remembers its work."""
    first = browser.current_window_handle
    browser.switch_to.new_window("tab")
    yield Page(browser)
    errors = [each["message"] for each in browser.get_log("browser")]
    browser.close()
    browser.switch_to.window(first)
    assert not [each for each in errors if not any(sign in each for sign in EXPECTED)]


@pytest.fixture(scope="module")
def bundled():
    with serving() as client:
        yield client
