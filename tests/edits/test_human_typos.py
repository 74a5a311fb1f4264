"""`--alphabet human`, its likelihoods, and natural typos."""

import json
import math
import re
import string
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import regex
import toys
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

import seqfool
from seqfool.core.inputs import Input, apply_edits
from seqfool.edits.characters import ALPHABETS
from seqfool.edits.human_typos import every_typo, likelihoods, natural_typos, table
from seqfool.edits.languages import ENGLISH
from seqfool.edits.space import EditSpace
from seqfool.search.plan import FOR_ANY_UNIT

RUSSIAN = replace(
    ENGLISH,
    code="ru",
    letters="абвгдеёзийклмнопрст",
    neighbouring_keys={"л": "од"},
    real_words=lambda: frozenset(["тело", "тепло"]),
)
CHINESE = replace(
    ENGLISH,
    code="zh",
    negation="不",
    sound_alikes=lambda character: {"好": "号浩", "不": "步", "部": "不步"}.get(character, ""),
)


def typed(text, language=ENGLISH):
    """Every string of one typo, with its likelihood."""
    return {
        text[:start] + new + text[end:]: likelihood
        for kind in ALPHABETS["human"].own_kinds
        for (start, end, new), likelihood in kind.likelihoods(text, language).items()
    }


def spots(word):
    return lambda texts: [[0.1, 0.9] if word in text.split() else [0.9, 0.1] for text in texts]


@pytest.mark.parametrize("word", ["a", "good", "aaa", "banana", "bookkeeper"])
def test_the_model_spreads_all_of_its_chance_over_the_strings_one_edit_away(word):
    strings = [typo.typed(word) for typo in every_typo(word, string.ascii_lowercase)]
    assert len(strings) == len(set(strings))
    assert set(strings) - {""} == set(toys.one_edit_away(word)) - {word, ""}
    assert sum(likelihoods(word, table()["weights"]).values()) == pytest.approx(1)


def test_familiar_misspellings_are_allowed_among_a_quarter_of_the_edits():
    pairs = "recieve receive, seperate separate, occured occurred, untill until, teh the, "
    pairs += (
        "goverment government, beleive believe, definately definitely, finaly finally, dont don't"
    )
    allowed = possible = 0
    for wrong, right in map(str.split, pairs.split(", ")):
        assert wrong in typed(right)
        allowed += len(typed(right))
        possible += len(set(toys.one_edit_away(right)))
    assert allowed < possible / 4
    assert "sepxrate" not in typed("separate")


@pytest.mark.parametrize("word", ["good", "short", "note", "wonderful", "never", "bad"])
def test_a_typo_keeps_the_first_letter_and_makes_no_other_word(word):
    assert typed(word)
    for each in typed(word):
        assert OSA.distance(word, each) == 1
        assert each[0] == word[0]
        assert each not in ENGLISH.real_words()
    assert "shott" not in typed(word)


def test_short_words_and_negations_keep_all_their_letters():
    assert typed("it is a 12, ok?") == {}
    for word in ("bad", "not", "never", "isn't"):
        assert all(Counter(word.replace("'", "")) <= Counter(each) for each in typed(word))


def test_capitals_keep_their_case():
    assert {each.lower() for each in typed("WONDERFUL")} == set(typed("wonderful"))
    assert all(each.isupper() for each in typed("WONDERFUL"))
    assert all(each.istitle() for each in typed("Wonderful"))


@given(st.text("abeo \u0301\u200d\u0600'👍", max_size=12))
def test_no_typo_splits_a_grapheme(text):
    ends = {0, *(found.end() for found in regex.finditer(r"\X", text))}
    for kind in ALPHABETS["human"].own_kinds:
        assert all({slot.start, slot.end} <= ends for slot in kind.slots(text, ENGLISH))


def test_another_language_gets_the_habits_that_carry_over():
    found = typed("тепло", RUSSIAN)
    dropped, doubled, swapped, wrong_key, accent = "тепо теппло тпело тепдо тёпло".split()
    assert {dropped, doubled, swapped, wrong_key, accent} <= set(found)
    assert not {"тело", "тепзо", "епло"} & set(found)
    assert found[dropped] > found[doubled]
    assert sum(found.values()) < 1


def test_chinese_typos_sound_the_same_and_leave_negations_alone():
    assert set(typed("不好。部", CHINESE)) == {"不号。部", "不浩。部", "不好。步"}


@pytest.mark.parametrize("method", FOR_ANY_UNIT)
def test_every_method_finds_only_allowed_typos_and_gives_their_likelihood(method):
    text = "company"
    (result,) = seqfool.attack(
        toys.model("ptb-lstm"), text, alphabet="human", unit="char", method=method
    )
    assert result.status == "success"
    assert result.measures["likelihood"] == typed(text)[result.adversarial]


def test_several_typos_are_in_different_words_and_multiply():
    def either(texts):
        return ["kept" if {"bad", "fun"} & set(text.split()) else "lost" for text in texts]

    model = seqfool.from_function(either, returns="label")
    (result,) = seqfool.attack(model, "bad fun", alphabet="human", method="exhaustive", max_edits=2)
    first, second = result.adversarial.split()
    expected = typed("bad")[first] * typed("fun")[second]
    assert result.measures["likelihood"] == pytest.approx(expected)
    rules = toys.plan(model, alphabet="human").rules
    assert not list(
        EditSpace(model, Input.of_row(next(seqfool.read(["film"]))), rules).at_distance(2)
    )


def test_other_alphabets_have_no_likelihood_and_short_words_are_untested():
    assert seqfool.attack(spots("good"), "good")[0].measures == {}
    assert seqfool.attack(spots("ok"), "it is ok", alphabet="human")[0].status == "untested"


@pytest.mark.parametrize("max_queries", [5, 1000])
def test_random_edits_are_drawn_by_likelihood(max_queries):
    model, chances = seqfool.from_function(spots("funny")), typed("funny")
    options = {"alphabet": "human", "method": "random", "max_edits": 1, "max_queries": max_queries}
    drawn = [seqfool.attack(model, "funny", seed=n, **options)[0].adversarial for n in range(60)]
    assert len(chances) > 5
    assert drawn.count("funy") / 60 == pytest.approx(
        chances["funy"] / sum(chances.values()), abs=0.2
    )


def test_hardening_trains_on_them(tmp_path, monkeypatch):
    drawn, sample = [], EditSpace.sample

    def recorded(space, distance, random):
        candidate = sample(space, distance, random)
        drawn.append((space.original.text, candidate.input.text))
        return candidate

    monkeypatch.setattr(EditSpace, "sample", recorded)
    options = {"method": "typos", "alphabet": "human", "steps": 2, "audit_rows": 0}
    seqfool.harden(toys.model("bert"), [("the film is good", 1)], out=tmp_path, **options)
    assert drawn
    assert all(edited in typed(text) for text, edited in drawn)


@pytest.mark.parametrize("rate", [0, 0.1, 0.5])
def test_natural_typos_reach_their_share_of_all_the_words(rate):
    text, random = "it is a really wonderful little film", Random(0)
    copies = [apply_edits(text, natural_typos(text, rate, random, ENGLISH)) for _ in range(300)]
    pairs = [pair for copy in copies for pair in zip(text.split(), copy.split(), strict=True)]
    changed = [(old, new) for old, new in pairs if old != new]
    assert len(changed) / len(pairs) == pytest.approx(rate, abs=0.015)
    assert all(new in typed(old) for old, new in set(changed))


def test_the_script_learns_a_habit_and_stores_no_words(tmp_path):
    words = [word for word in ENGLISH.common_words() if re.fullmatch("[a-z]{3}e[a-z]{2}", word)]
    lines = [f"{word[:3]}q{word[4:]}->{word}\n" for word in words[:80]]
    (tmp_path / "pairs.txt").write_text("".join(lines))
    script = Path(__file__).parents[2] / "scripts/fit_human_typos.py"
    command = [sys.executable, script, tmp_path / "pairs.txt", "--out", tmp_path / "table.json"]
    subprocess.run(command, check=True)
    written = (tmp_path / "table.json").read_text()
    chances = likelihoods("zebra", json.loads(written)["weights"])
    assert max(chances, key=chances.get).typed("zebra") == "zqbra"
    assert not any(word in written for word in words[:80] if word not in ("letter", "insert"))


@pytest.mark.hub
def test_distilbert_is_broken_by_a_typo():
    model = toys.pretrained("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    text = "a sometimes tedious film ."
    (result,) = seqfool.attack(model, text, alphabet="human", effort="low")
    assert toys.outputs(model, [result.adversarial]) == ["POSITIVE"]
    pairs = zip(text.split(), result.adversarial.split(), strict=True)
    expected = math.prod(typed(old)[new] for old, new in pairs if old != new)
    assert result.measures["likelihood"] == pytest.approx(expected)
