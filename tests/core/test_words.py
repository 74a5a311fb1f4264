"""Words are found in scripts without spaces, and in those with them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.core.words import find_words, occurrences

NOODLES = "这里的面条很好吃"


def tasty(texts):
    return [[0.1, 0.9] if "好吃" in text else [0.9, 0.1] for text in texts]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“我们”喜欢北京。 well-known", ["我们", "喜欢", "北京", "well-known"]),
        ("𠮷は東京が好き", ["𠮷", "は", "東京", "が", "好き"]),
        ("อาหารอร่อยมาก", ["อาหาร", "อร่อย", "มาก"]),
    ],
)
def test_words_without_spaces(text, words):
    assert [text[word.start : word.end] for word in find_words(text)] == words


@given(st.text("a'.,- \n好吃面条。のก\U0001f600\ud800\u0301"))
def test_runs_cover_all_but_white_space_once(text):
    words = find_words(text)
    assert "".join(text[word.run_start : word.run_end] for word in words) == "".join(text.split())
    assert all(word.run_start <= word.start < word.end <= word.run_end for word in words)


@given(st.text("ab'.-_1 \u0436\ud55c"), st.text("ab.", min_size=1, max_size=2))
def test_other_scripts_are_split_only_at_white_space(text, word):
    assert [text[w.run_start : w.run_end] for w in find_words(text)] == text.split()
    whole = re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", text)
    assert occurrences(word, text) == [found.span() for found in whole]


def test_a_word_is_found_beside_a_script_without_spaces():
    assert occurrences("phone", "买phone吧 phones") == [(1, 6)]


def test_a_protected_word_is_left_alone():
    options = {"method": "exhaustive", "max_edits": 1, "edits": ["delete"]}
    assert seqfool.attack(tasty, NOODLES, **options)[0].status == "success"
    assert seqfool.attack(tasty, NOODLES, protect=["好吃"], **options)[0].status == "robust"


def test_an_edit_of_a_word_leaves_the_rest_of_the_sentence():
    (result,) = seqfool.attack(tasty, NOODLES, unit="word", edits=["substitute"])
    assert (result.distance, result.adversarial[:5]) == (1, "这里的面条")
