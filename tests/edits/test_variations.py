"""The everyday variations: what each offers, and that every method can search them."""

import unicodedata
from dataclasses import replace

import pytest
import regex
import toys
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.edits.languages import ENGLISH
from seqfool.edits.variations import VARIATIONS
from seqfool.search.plan import FOR_ANY_UNIT

TEXT = 'It\'s a café, "fine" - do not go'


def varied(name, text, language=ENGLISH):
    slots = VARIATIONS[name].slots(text, language)
    return {text[: s.start] + new + text[s.end :] for s in slots for new in s.replacements}


def only(text):
    def model(texts):
        return ["same" if each == text else "other" for each in texts]

    return seqfool.from_function(model, returns="label")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("case", "Don't 12", {"don't 12", "DON'T 12"}),
        ("case", "好", set()),
        ("punctuation", "a, b", {"a b", "a,, b"}),
        ("punctuation", "-3.5% & 1,000", set()),
        ("quotes", '"a"', {'\u201ca"', '"a\u201d'}),
        ("quotes", "it 's", {"it \u2019s"}),
        ("quotes", "it\u2019s...", {"it's...", "it\u2019s\u2026"}),
        ("quotes", "a--b", {"a\u2013b", "a\u2014b"}),
        ("accents", "né ne\u0301", {"ne ne\u0301", "né ne"}),
        ("accents", "ёй が हिंदी ≠", {"\u0435й が हिंदी ≠"}),
        ("accents", "süß", {"suß", "süss"}),
        ("forms", "é²", {"e\u0301²"}),
        ("forms", "fi", {"\ufb01", "\uff46i", "f\uff49"}),
        ("spaces", "a b", {"ab", "a  b", "a\u00a0b", " a b", "a b "}),
        ("spaces", "1 2", {"1  2", "1\u00a02", " 1 2", "1 2 "}),
        ("contractions", "It is not so", {"It's not so", "It isn't so"}),
        ("contractions", "WON'T", {"WILL NOT"}),
        ("contractions", "I\u2019m, ca n't", {"I am, ca n't", "I\u2019m, cannot"}),
        ("contractions", "Bob's, he'd, it's been, as it is.", set()),
        ("ocr", "rn0", {"m0", "rri0", "ru0", "rno", "rnO"}),
    ],
)
def test_what_each_offers(name, text, expected):
    assert varied(name, text) == expected


def test_some_follow_the_language():
    german = replace(ENGLISH, code="de")
    assert varied("accents", "für", german) == {"fur", "fuer"}
    assert varied("contractions", "do not", german) == set()


def test_confusables_are_those_of_unicode_in_both_directions():
    assert {"\u0430", "\u03b1", "\U0001d41a"} <= varied("confusables", "a")
    assert {"a", "\u03b1"} <= varied("confusables", "\u0430")
    assert not any(unicodedata.bidirectional(each[0]) == "R" for each in varied("confusables", "o"))


@given(st.text("aIfi'\"-. *é\u0301\u200d\ufe0f\u20e3👍🏽🇩🇪\r\n好", max_size=12))
def test_none_splits_a_grapheme_or_changes_nothing(text):
    ends = {0, *(found.end() for found in regex.finditer(r"\X", text))}
    for name, kind in VARIATIONS.items():
        assert all({slot.start, slot.end} <= ends for slot in kind.slots(text, ENGLISH))
        assert text not in varied(name, text)
    same = unicodedata.normalize("NFKC", text)
    assert all(unicodedata.normalize("NFKC", each) == same for each in varied("forms", text))


@pytest.mark.parametrize("name", VARIATIONS)
def test_an_exhaustive_search_tries_every_string(name):
    seen = set()

    def steady(texts):
        seen.update(texts)
        return [[0.9, 0.1]] * len(texts)

    (result,) = seqfool.attack(steady, TEXT, edits=name, method="exhaustive")
    assert result.status == "robust"
    assert seen >= varied(name, TEXT) != set()


@pytest.mark.parametrize("method", FOR_ANY_UNIT)
@pytest.mark.parametrize("model", ["ptb-lstm", "bert"])
def test_every_method_searches_them(method, model):
    options = {"edits": list(VARIATIONS), "method": method, "max_edits": 1, "max_queries": 2000}
    (result,) = seqfool.attack(toys.model(model), "the company", **options)
    assert result.queries > 0
    if model == "ptb-lstm":
        assert result.status == "success"
    if result.status == "success":
        assert any(result.adversarial in varied(name, result.text) for name in VARIATIONS)


def test_they_mix_with_the_other_kinds():
    def model(texts):
        return ["other" if text == "FINE flm" else "same" for text in texts]

    options = {"edits": "case,delete", "method": "exhaustive", "max_edits": 2, "returns": "label"}
    for alphabet in ("letters", "human"):
        (result,) = seqfool.attack(model, "fine film", alphabet=alphabet, **options)
        assert (result.adversarial, result.measures) == ("FINE flm", {})


@pytest.mark.parametrize("name", ["punctuation", "quotes", "accents", "contractions"])
def test_a_row_with_no_place_for_them_is_untested(name):
    assert seqfool.attack(only("plain"), "plain", edits=name)[0].status == "untested"


def test_a_corrector_is_not_kept_to_non_words():
    (result,) = seqfool.attack(toys.model("spell-lstm"), "Yes, sir.", edits="punctuation")
    assert result.queries > 0


def test_they_are_edits_of_characters():
    with pytest.raises(seqfool.InputError, match="--edits case is for char edits"):
        seqfool.attack(only("a"), "a", edits="case", unit="word")


def test_a_run_resumes(cli, tmp_path):
    command = ("attack", "toys:count_good", "good, fine", "--edits", "case,ocr", "--json")
    first, second = (cli(*command, "--out", tmp_path, "--no-figures") for _ in range(2))
    assert (first.status, second.status) == (0, 0)
    assert "letter case, OCR confusions" in (tmp_path / "run.json").read_text()
