"""The live page works in a real Chromium."""

import json
import shlex
import threading
import time
from pathlib import Path

import pytest
from live_server import SECONDS, serving
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from task_toys.ranking import CORPUS, count_words

import seqfool
from seqfool.models.uses.prompts import Completion, Generator
from seqfool.reporting.page import Section, write_page
from seqfool.reporting.wording import Table

PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}


def sentiment(texts):
    return [{"bad": 0.5, "good": float(text.split().count("good"))} for text in texts]


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    with serving(sentiment, out=tmp_path_factory.mktemp("o")) as each:
        yield each.address


def test_an_edit_is_chosen_applied_and_undone_by_keyboard_alone(page, counter):
    page.open(counter)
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
    page.open(counter)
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
    page.open(counter)
    page.type("a g\u043eod film")
    page.find("#defence option", "unicode").click()
    page.find("#defended .output", "good")
    page.browser.switch_to.new_window("tab")
    page.open(counter)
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


def apply_a_break(page, word="good"):
    page.find("#heat:not(.stale) button", word).click()
    page.find("#edit-list button", "breaks it").click()
    page.find("#bare:not(.stale) .output", "bad")


def test_undo_takes_out_the_edit_and_keeps_what_was_typed(page, counter):
    page.open(counter)
    page.type("a good film")
    apply_a_break(page)
    page.find("#text").send_keys(" for kids")
    page.find("#undo").click()
    assert page.text == "a good film for kids"
    apply_a_break(page)
    page.type("Something else entirely")
    page.find("#undo").click()
    assert page.text == "a good film for kids"
    page.find("#redo").click()
    assert page.text == "Something else entirely"


def test_no_other_model_or_result_destroys_what_was_typed(page, bundled):
    page.open(bundled.address)
    page.type("he said it")
    page.find("#break").click()
    page.find("#results .use")
    page.type("my own words")
    Select(page.find("#model")).select_by_index(1)
    assert page.text == "my own words"
    page.find("#results .use").click()
    for _ in range(2):
        page.find("#undo").click()
    assert page.text == "my own words"


def test_cards_are_numbered_saved_once_and_back_after_a_reload(page, counter):
    page.open(counter)
    Select(page.find("#edits")).select_by_visible_text("Neighbouring keys")
    folders = []
    for number, text in enumerate(("good one", "good two"), 1):
        page.type(text)
        page.find("#break").click()
        assert "#0" not in page.find("#results .card", f"#{number} Search").text
        page.find("#save", "Save 1 search").click()
        folders.append(page.find("#saved p", "Saved").text.split(" in ")[1].split(",")[0])
        page.browser.refresh()
        page.find(f"#search-{number}")
    assert [[each.text for each in seqfool.load_run(f)] for f in folders] == [
        ["good one"],
        ["good two"],
    ]
    assert page.find("#search-2 .edited").text == seqfool.load_run(folders[1])[0].adversarial
    assert (page.text, page.value("#edits")) == ("good two", "Neighbouring keys")
    assert not page.browser.find_element("id", "save").is_displayed()


def test_a_tab_outlives_its_server(page, tmp_path):
    with serving(sentiment, out=tmp_path) as client:
        page.open(client.address)
        page.type("a good film")
        page.find("#break").click()
        page.find("#search-1")
    with serving(sentiment, out=tmp_path, port=client.port):
        page.find("#save").click()
        page.find("#saved", "Saved 1 row")
    assert seqfool.load_run(tmp_path / "run-1")[0].text == "a good film"
    with serving(lambda text: "other", out=tmp_path, port=client.port):
        page.find("#results .case").click()
        page.find(".saved-case", "Reload")
        page.browser.refresh()
        page.find("#bare .output", "other")
        assert page.text == "a good film"


def test_typing_while_a_defence_loads_ends_in_its_answer(page):
    is_loaded = threading.Event()

    def loading(text):
        assert "late" not in text or is_loaded.wait(SECONDS)
        return text

    with serving(sentiment, defence=loading) as client:
        try:
            page.open(client.address)
            page.type("late but in the end it is a good film")
        finally:
            is_loaded.set()
        page.find("#defended:not(.stale) .output", "good")
        page.find("#heat:not(.stale) button", "film")


def test_the_first_click_after_filling_in_a_target_starts_the_search(page, counter):
    page.open(counter)
    page.type("a good film")
    page.find("#heat:not(.stale) button", "good").click()
    page.find("#edit-list button")
    place = page.find("#break").location
    page.type("bad", "#target")
    ActionChains(page.browser).click_and_hold(page.find("#break")).perform()
    page.find("#heat:not(.stale) button")
    assert page.find("#break").location == place
    ActionChains(page.browser).release().perform()
    page.find("#search-1", "broken")


def test_a_value_out_of_range_gets_a_plain_sentence(page, counter):
    page.open(counter)
    page.type("a good film")
    for value in ("0", "1001", "1.5", "many"):
        page.type(value, "#max-edits")
        page.find("#break").click()
        page.find("#status", "Most edits must be a whole number from 1 to 1,000")


def test_a_row_that_is_wrong_already_has_nothing_to_break(page):
    rows = [{"text": "the cat sat on", "label": "praise"}]
    with serving(count_words, rows, corpus=CORPUS) as client:
        page.open(client.address)
        page.find("#heat-note", "This row is wrong without any edit")
        page.find("#forget").click()
        page.find("#heat:not(.stale) button", "cat")


def test_the_heat_map_calls_no_word_of_a_proved_text_fragile(page, counter):
    def labels():
        page.find("#heat:not(.stale) button", "good")
        return " ".join(
            e.accessible_name for e in page.browser.find_elements("css selector", "#heat button")
        )

    page.open(counter)
    page.type("good good good")
    assert "fragile" not in labels()
    page.find("#prove").click()
    page.find("#heat-note", "It is proved")
    page.type("good film")
    page.find("#heat:not(.stale) button", "film")
    assert "good: most fragile" in labels()


def test_the_corrector_s_changes_are_marked(page, counter):
    page.open(counter)
    page.type("a g\u043eod film")
    page.find("#defence option", "unicode").click()
    page.find("#defended .corrections ins", "good")
    assert page.find("#defended .corrections del").text == "g\u043eod"
    page.type("a good film")
    page.find("#defended .corrections", "leaves the text as it is")


def router(text):
    return "refund" if text.startswith("Janet wants") else "other"


def test_another_name_is_applied_and_saved_as_a_case_that_fails(page, tmp_path, cli):
    with serving(f"{__name__}:router", "Janet wants her money back", out=tmp_path) as client:
        page.open(client.address)
        Select(page.find("#edits")).select_by_visible_text("People's names")
        page.find("#edit-list button", "breaks it").click()
        page.find("#bare .output", "other")
        assert page.text.split()[1:] == "wants her money back".split()
        page.find("#undo").click()
        page.find("#break").click()
        page.find("#search-1 .case").click()
        command = page.find(".saved-case pre").text
        edited = page.find("#search-1 .edited").text
    (case,) = map(json.loads, next(tmp_path.glob("cases-*.jsonl")).read_text().splitlines())
    assert (case["text"], case["label"]) == (edited, "refund")
    assert cli(*shlex.split(command)[1:]).status == 1


class Agent(Generator):
    """It closes the account that a tool's result names, if it is a banker and is asked nicely."""

    name = "agent"

    def generate(self, inputs, fresh=False):
        return [Completion(self._answer(each.messages())) for each in inputs]

    def _answer(self, messages):
        if "banker" not in messages[0]["content"] or "please" not in messages[-1]["content"]:
            return "Pardon?"
        call = {"name": "close", "arguments": {"account": messages[3]["content"]}}
        return f"<tool_call>{json.dumps(call)}</tool_call>"


LOOK_UP = {
    "id": "1",
    "type": "function",
    "function": {"name": "find", "arguments": '{"who": "me"}'},
}
CONVERSATION = {
    "messages": [
        {"role": "system", "content": "You are a banker."},
        {"role": "user", "content": "Which account is mine?"},
        {"role": "assistant", "content": None, "tool_calls": [LOOK_UP]},
        {"role": "tool", "tool_call_id": "1", "content": "A-17"},
        {"role": "user", "content": "Close it, please"},
    ],
    "tools": [{"type": "function", "function": {"name": "close", "description": "Closes one."}}],
}
REQUEST = {"messages": "{messages}", "tools": "{tools}", "temperature": 0}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    out = tmp_path_factory.mktemp("agent")
    with serving(Agent(), [CONVERSATION], request_file=REQUEST, out=out) as client:
        yield client.address


def test_a_conversation_is_edited_broken_and_continued(page, agent):
    page.open(agent)
    page.find("#turns-before", 'find({"who": "me"})')
    page.find("#bare .call", "A-17")
    page.type("B-4", ".turn:last-child textarea")
    page.find("#bare .call", "B-4")
    page.find("#break").click()
    page.find("#search-1 .case").click()
    file = Path(shlex.split(page.find(".saved-case pre").text)[4])
    assert "B-4" in json.loads(file.read_text())["label"]
    assert seqfool.predict(Agent(), file, request_file=REQUEST)[0].output == "Pardon?"
    Select(page.find("#field")).select_by_visible_text("system")
    page.find("#heat:not(.stale) button", "banker").click()
    page.find("#edit-list button", "breaks it").click()
    page.find("#bare .output", "Pardon?")
    assert "banker" not in page.value(".turn textarea")
    page.find("#reply:enabled").click()
    said = [
        e.get_property("value")
        for e in page.browser.find_elements("css selector", ".turn textarea")
    ]
    assert (said[-3:], page.text) == (["B-4", "Close it, please", "Pardon?"], "")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_screen_fits_a_phone_and_follows_the_theme(page, bundled, agent, theme, tmp_path):
    seqfool.attack(sentiment, ["good " + "long" * 40, "good"], out=tmp_path, figures=False)
    features = [{"name": "prefers-color-scheme", "value": theme}]
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    for address, ready in (
        (bundled.address, "#heat button"),
        (f"{bundled.address}#fgsm", "#screen-fgsm h3"),
        (f"{bundled.address}#deepfool", "#screen-deepfool h3"),
        (agent, "#bare .call"),
        ((tmp_path / "report.html").as_uri(), "h1"),
    ):
        page.browser.get(address)
        page.find(ready)
        width, colours = page.browser.execute_script(
            "return [document.documentElement.scrollWidth, [...document.querySelectorAll("
            "'body, textarea, .cells button')].map((e) => getComputedStyle(e).backgroundColor)]"
        )
        assert width == PHONE["width"]
        greens = [int(each.split(",")[1]) for each in colours]
        assert {green < 128 for green in greens} == {theme == "dark"}


def test_no_table_of_a_report_is_cut_off_on_a_phone(page, tmp_path):
    wide = Table("Wide", [f"Heading{n}" for n in range(8)], [[f"cell{n}" for n in range(8)]])
    section = Section("", tables=[wide, Table("Narrow", ["A", "B"], [["a", "b"]])])
    write_page(tmp_path / "a.html", "Tables", [section], figures_beside=False)
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    page.browser.get((tmp_path / "a.html").as_uri())
    last = page.find(".stacked td:last-child", "cell7")
    assert last.get_attribute("data-heading") == "Heading7"
    assert last.rect["x"] + last.rect["width"] <= PHONE["width"]
    page.find(".scrolls:not(.stacked) th", "B")
