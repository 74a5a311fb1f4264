"""Drive a real Chromium, and wait on what the page shows."""

import os
import shutil

import pytest
from live_server import SECONDS
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait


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

    def open(self, address):
        self.browser.get(address)
        self.until(lambda: self.value("#model"))

    def value(self, selector):
        return self.browser.find_element("css selector", selector).get_property("value")

    def type(self, text, selector="#text"):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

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
