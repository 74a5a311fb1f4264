"""The guard's candidates, and the test of what they cover, against brute force."""

import re
import unicodedata
from dataclasses import replace
from itertools import combinations
from random import Random

import pytest
import regex

import seqfool
from seqfool.core.inputs import Input
from seqfool.defences.guard.candidates import Candidates
from seqfool.edits.languages import CHINESE, FRENCH

WORDS = ["a", "an", "at", "cat", "cats", "not", "note", "to", "too", "café", "isn't", "Otto"]
SMALL = replace(seqfool.Language.from_words("Small", WORDS), real_words=lambda: frozenset(WORDS))
WRITTEN = [
    *WORDS, "Cat", "NOTE", "nOte", "cat's", "isn\u2019t", "cafe\u0301", "'s", "toot,", "(at)", "x9",
    "7", "to-note", "'cat'", "好",
]  # fmt: skip
TYPED = "atoT \n.'-7é\u200c\u043e好"
"""Letters, white space, signs, a digit, an invisible joiner, and letters of other scripts."""
ONE, TWO = Candidates(SMALL, {}, 1), Candidates(SMALL, {}, 2)


def texts(count, length):
    random = Random(0)
    return [" ".join(random.choices(WRITTEN, k=length)) for _ in range(count)]


def typos(text, typed=TYPED):
    """Every edit of one grapheme, or swap of two, as its start, its end and what is typed."""
    cuts = [0, *(found.end() for found in regex.finditer(r"\X", text))]
    for number, at in enumerate(cuts):
        yield from ((at, at, new) for new in typed)
        for end in cuts[number + 1 : number + 2]:
            yield from ((at, end, new) for new in ["", *typed] if new != text[at:end])
            for last in cuts[number + 2 : number + 3]:
                yield at, last, text[end:last] + text[at:end]


def typed_as(text, *edits):
    for start, end, new in reversed(edits):
        text = text[:start] + new + text[end:]
    return text


def is_listed(word):
    word = unicodedata.normalize("NFC", word).replace("\u2019", "'").removesuffix("'s")
    return word in WORDS or word.lower() in WORDS


def tried(candidates, text):
    listing = candidates.of(Input.of(text), 10**6)
    return {each.text for each in listing.inputs}


def covers(candidates, clean, edited, count=2):
    return candidates.include(Input.of(clean), Input.of(edited), count)


@pytest.mark.parametrize("text", texts(15, 3))
def test_an_edit_is_covered_just_if_the_guard_tries_the_clean_text(text):
    for edited in {typed_as(text, edit) for edit in typos(text)} - {text}:
        assert covers(ONE, text, edited) == (text in tried(ONE, edited)), edited


@pytest.mark.parametrize("word", [each for each in WRITTEN if is_listed(each)])
def test_every_typo_that_leaves_an_unlisted_word_is_covered(word):
    promised = 0
    for edit in typos(word):
        edited = typed_as(word, edit)
        pieces = [each.strip("'\u2019") for each in re.split(r"[\s.\-好]", edited)]
        if any(regex.search(r"\p{L}", each) and not is_listed(each) for each in pieces):
            is_a_clitic = re.search(r"(?<![a-z])['\u2019]s$|^n't$", edited)
            assert is_a_clitic or covers(ONE, f"x9 {word}, at", f"x9 {edited}, at"), edited
            promised += 1
    assert promised > 10


@pytest.mark.parametrize(
    ("clean", "edited"),
    [
        ("not cats", "notcats"),
        ("not cats", "notxcats"),
        ("not cats", "no tcats"),
        ("note", "no te"),
        ("77 cats", "77cats"),
        ("77 cats", "77c ats"),
        ("cats 7", "catsx7"),
        ("cats", "cat s"),
        ("an", "a-n"),
        ("isn't", "isn'"),
        ("Otto", "otto"),
        ("cat 's", "cat 'x"),
    ],
)
def test_split_and_joined_words_are_covered(clean, edited):
    assert covers(ONE, clean, edited)
    assert clean in tried(ONE, edited)


@pytest.mark.parametrize(
    ("clean", "edited"),
    [
        ("cat", "at"),
        ("not cats", "not-cats"),
        ("a cat", " cat"),
        ("a cat", "7 cat"),
        ("toot", "toxt"),
        ("cat.", "catx"),
        ("cat\ncat", "catcat"),
        ("toot cat", "tootcat"),
        ("cat note", "cxt nxte"),
    ],
)
def test_what_the_manual_leaves_out_is_not_covered(clean, edited):
    assert not covers(ONE, clean, edited)


def test_a_restored_letter_is_tried_in_both_cases():
    assert tried(ONE, "nxte") == {"note", "nOte"}
    assert tried(ONE, "XOTE") == {"NOTE", "nOTE"}
    assert tried(ONE, "xtto") == {"Otto"}


@pytest.mark.parametrize("text", texts(10, 2))
def test_two_typos_are_covered_just_if_the_guard_tries_the_clean_text(text):
    pairs = [(a, b) for a, b in combinations(typos(text, "ao .T"), 2) if a[1] <= b[0]]
    for edited in {typed_as(text, *pair) for pair in Random(0).sample(pairs, 25)} - {text}:
        assert covers(TWO, text, edited) == (text in tried(TWO, edited)), edited


def test_two_typos_in_one_word_or_two_are_covered():
    text = "Note cats"
    edits = [edit for edit in typos(text, "x") if " " not in text[edit[0] : edit[1]]]
    for first, second in combinations(edits, 2):
        edited = typed_as(text, first, second)
        changed = set(edited.split()) - set(text.split())
        if first[1] <= second[0] and changed and not any(map(is_listed, changed)):
            assert covers(TWO, text, edited), edited
    assert not covers(TWO, text, "Nxte cxts", count=1)


def test_a_pair_may_hold_one_typo_each():
    clean, edited = Input.of("cat", "note"), Input.of("cxt", "nxte")
    assert TWO.include(clean, edited, 2)
    assert clean in TWO.of(edited, 100).inputs
    assert not ONE.include(clean, edited, 2)


def test_french_restores_accents_and_elisions():
    french = Candidates(FRENCH, {}, 1)
    for clean, edited in [("très", "trxs"), ("l'été", "lété"), ("l'été", "l'étx"), ("À", "X")]:
        assert covers(french, clean, edited)
        assert clean in tried(french, edited)


def test_chinese_restores_homophones():
    chinese, text = Candidates(CHINESE, {}, 1), "这部电影非常精彩"
    edits = [(n, n + 1, new) for n, old in enumerate(text) for new in CHINESE.sound_alikes(old)[:6]]
    edits += [(n, n, old) for n, old in enumerate(text)]
    verdicts = []
    for edited in (typed_as(text, edit) for edit in edits):
        verdicts.append(covers(chinese, text, edited))
        assert verdicts[-1] == (text in tried(chinese, edited)), edited
    assert sum(verdicts) > 0.6 * len(verdicts)
    assert covers(chinese, text, "这部电映非常精彩")


def test_a_script_without_spaces_or_homophones_restores_its_letters():
    kana = seqfool.Language.from_words("Kana", ["すし", "さかな"], letters="すしさかな")
    for edited in ("すしさな", "すしさしな", "すしかさな"):
        assert "すしさかな" in tried(Candidates(kana, {}, 1), edited)
