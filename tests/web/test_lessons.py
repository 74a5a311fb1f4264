"""Both lessons lead somewhere, on any sentence that is typed."""

import pytest
from selenium.webdriver import Keys


def open_lesson(page, bundled, name, text=None):
    page.browser.get(f"{bundled.address}#{name}")
    page.find(f"#{name}-places button")
    if text:
        page.type(text, f"#{name}-text")
        page.find(f"#{name}-places:not([inert]) button")


def frames(page):
    seen = [page.find("#deepfool-step:not(.stale)", "Before any step").text]
    while page.find("#step-on").get_attribute("aria-disabled") == "false":
        page.find("#step-on").click()
        seen.append(page.find("#deepfool-step").text)
    return seen


def test_the_slider_leads_from_no_change_to_a_new_prediction(page, bundled):
    open_lesson(page, bundled, "fgsm")
    assert page.find("#fgsm-steps", "raw step").text.count("The word is still") == 2
    page.find("#epsilon").send_keys(Keys.END)
    assert page.find("#fgsm-steps").text.count("The prediction changes") == 2


def test_fgsm_starts_on_a_word_that_works_and_explains_an_unknown_one(page, bundled):
    open_lesson(page, bundled, "fgsm", "Yesterday my labradoodle went to the")
    page.find("#fgsm-notes", "reads \u201clabradoodle\u201d as <unk>")
    page.find("#fgsm-next button", "Raise").click()
    page.find("#fgsm-steps", "The prediction changes")
    page.find("#fgsm-places button", "Yesterday").click()
    page.find("#fgsm-next button", "Find a word that works").click()
    page.find("#fgsm-next", "Next: DeepFool")
    page.browser.refresh()
    page.find("#fgsm-places button", "labradoodle")


def test_deepfool_goes_step_by_step_until_the_corrector_is_fooled(page, bundled):
    open_lesson(page, bundled, "deepfool")
    seen = frames(page)
    assert any("It is across" in each for each in seen)
    assert "The corrector is fooled" in seen[-1]


def test_deepfool_attacks_the_chosen_letter_after_an_accent_or_an_apostrophe(page, bundled):
    open_lesson(page, bundled, "deepfool", "The caf\u00e9 isn\u2019t open")
    for offset, letter in ((6, "f"), (13, "t")):
        page.find(f'#deepfool-places [data-offset="{offset}"]', letter).click()
        assert f"at first, \u201c{letter}\u201d" in frames(page)[0]
        page.find("#deepfool-step .conclusion")


def test_each_letter_s_steps_go_forwards_and_say_truly_what_happens(bundled):
    text = "I saw a dog"
    for place in bundled.ask("deepfool", text=text, offset=0)["places"]:
        found = bundled.ask("deepfool", text=text, offset=place["offset"])
        assert found["token"] == place["text"]
        lengths = [each["length"] for each in found["steps"] + found["stops"]]
        assert lengths == sorted(lengths)
        assert found["works"] == any(each["output"] != found["output"] for each in found["stops"])


@pytest.mark.parametrize("name", ["fgsm", "deepfool"])
def test_bad_input_gets_the_page_s_own_words(page, bundled, name):
    for text in ("", "  ", "?!", "\U0001f600", "a" * 201):
        message = bundled.outcome(name, text=text)["error"]
        assert message.startswith(("The model reads no", "A lesson takes"))
    open_lesson(page, bundled, name)
    page.type("?!", f"#{name}-text")
    page.find(f"#screen-{name} .warning", "Type a few words")
