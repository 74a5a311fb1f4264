"""The live page works in a real Chromium."""

import os
import shutil
import time

import pytest
from live_server import SECONDS, serving
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

import seqfool

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromedriver")

PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}


def sentiment(texts):
    return [{"bad": 0.5, "good": float(text.split().count("good"))} for text in texts]


class Page:
    def __init__(self, browser):
        self.browser = browser

    def until(self, condition):
        wait = WebDriverWait(self.browser, SECONDS, 0.05, [StaleElementReferenceException])
        return wait.until(lambda _: condition())

    def find(self, selector, text=""):
        def shown():
            found = self.browser.find_elements("css selector", selector)
            return next((e for e in found if e.is_displayed() and text in e.text), None)

        return self.until(shown)

    def type(self, text):
        self.find("#text").clear()
        self.find("#text").send_keys(text)

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def tab_to(self, selector):
        for _ in range(30):
            self.press(Keys.TAB)
            if self.browser.execute_script(f"return document.activeElement.matches('{selector}')"):
                return
        pytest.fail(f"The Tab key never reaches {selector}.")

    @property
    def text(self):
        return self.find("#text").get_property("value")


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    flags = ["--headless", "--window-size=1200,1000", *(f"--disable-{each}" for each in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    # No name resolves, as on a machine that is offline.
    for flag in [*flags, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    yield Page(browser)
    browser.get("about:blank")
    # A test's own server may have stopped while the page still asked.
    assert not [each for each in browser.get_log("browser") if "ERR_CONN" not in each["message"]]


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    with serving(sentiment, out=tmp_path_factory.mktemp("o")) as each:
        yield each.address


@pytest.fixture(scope="module")
def bundled():
    with serving() as client:
        yield client.address


def test_an_edit_is_chosen_applied_and_undone_by_keyboard_alone(page, counter):
    page.browser.get(counter)
    page.find("#model option")
    page.tab_to("#text")
    page.press("a good film")
    page.find("#bare .output", "good")
    page.find("#heat:not(.stale) button", "film")
    page.tab_to("#heat button")
    page.press(Keys.ARROW_RIGHT, Keys.ENTER)
    page.find("#edit-list button", "breaks it")
    page.tab_to("#edit-list button")
    page.press(Keys.ENTER)
    page.find("#bare .output", "bad")
    assert "good" not in page.text.split()
    page.press(Keys.ENTER)
    page.find("#bare .output", "good")
    assert page.text == "a good film"


def test_a_search_is_saved_and_markup_stays_text(page, counter):
    markup = "good <img src=x onerror='hacked=1'>"
    page.browser.get(counter)
    page.find("#model option")
    page.type(markup)
    page.find("#break").click()
    assert "<img src=x" in page.find("#results .card", "broken").text
    page.find("#heat:not(.stale) button", "<img")
    assert not page.browser.find_elements("css selector", "img")
    page.find("#save").click()
    folder = page.find("#saved p", "Saved").text.split(" in ")[1].split(",")[0]
    assert seqfool.load_run(folder)[0].text == markup


def test_two_tabs_keep_their_own_defence(page, counter):
    first = page.browser.current_window_handle
    page.browser.get(counter)
    page.find("#model option")
    page.type("a g\u043eod film")
    page.find("#defence option", "unicode").click()
    page.find("#defended .output", "good")
    page.browser.switch_to.new_window("tab")
    page.browser.get(counter)
    page.find("#model option")
    page.type("good good good")
    page.find("#prove").click()
    page.find("#results", "Proved.")
    assert not page.find("#defend").is_selected()
    page.browser.close()
    page.browser.switch_to.window(first)
    assert [page.find(f"#{name} .output").text for name in ("bare", "defended")] == ["bad", "good"]


def test_typing_goes_on_during_a_proof_until_it_is_stopped(page):
    def slow(texts):
        time.sleep(0.02 if len(texts[0]) > 100 else 0)
        return sentiment(texts)

    with serving(slow, "good film " * 30) as client:
        page.browser.get(client.address)
        page.find("#bare .output")
        page.find("#prove").click()
        page.find("#status", "tried")
        page.type("a dull film")
        page.find("#bare .output", "bad")
        page.find("#stop").click()
        page.find("#status", "Stopped")


def test_a_saved_row_opens_with_its_edit(page, tmp_path):
    (result,) = seqfool.attack("ptb-lstm", "he said it", out=tmp_path, figures=False)
    with serving(run=tmp_path) as client:
        page.browser.get(client.address)
        page.find("#row-list button", "broken").click()
        page.find("#bare .output", result.adversarial_output)
        assert page.text == result.adversarial


def test_the_slider_leads_from_no_change_to_a_new_prediction(page, bundled):
    page.browser.get(f"{bundled}#fgsm")
    assert page.find("#fgsm-steps", "raw step").text.count("The word is still") == 2
    page.find("#epsilon").send_keys(Keys.END)
    assert page.find("#fgsm-steps").text.count("The prediction changes") == 2


def test_deepfool_goes_step_by_step_until_the_corrector_is_fooled(page, bundled):
    page.browser.get(f"{bundled}#deepfool")
    seen = [page.find("#deepfool-step", "Before any step").text]
    while page.find("#step-on").get_attribute("aria-disabled") == "false":
        page.find("#step-on").click()
        seen.append(page.find("#deepfool-step").text)
    assert any("It is across" in each for each in seen)
    assert "The corrector is fooled" in seen[-1]


def test_every_screen_fits_a_phone(page, bundled):
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    try:
        for screen, ready in (("try", "#heat button"), ("fgsm", "h3"), ("deepfool", "h3")):
            page.browser.get(f"{bundled}#{screen}")
            page.find(f"#screen-{screen} {ready}")
            width = page.browser.execute_script("return document.documentElement.scrollWidth")
            assert width == PHONE["width"]
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
