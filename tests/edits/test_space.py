import re
from itertools import pairwise
from random import Random

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.words import is_non_word
from seqfool.edits.languages import ENGLISH
from seqfool.edits.space import EditSpace


def space_of(text, model="scores", pair=None, **options):
    loaded = toys.model(model)
    return EditSpace(loaded, Input.of(text, pair), toys.plan(loaded, **options).rules)


def strings(text, distance=1, **options):
    return {each.input.text for each in space_of(text, **options).at_distance(distance)}


@given(st.text("ab \u00e1\U0001f600", min_size=1, max_size=6).filter(str.strip))
def test_one_edit_is_every_string_one_edit_away(text):
    assert strings(text) == {each for each in toys.one_edit_away(text) if each.strip()}


def test_two_edits_reach_every_string_within_that_distance():
    twice = {far for near in toys.one_edit_away("abc") for far in toys.one_edit_away(near)}
    expected = {each for each in twice if OSA.distance("abc", each) == 2}
    assert strings("abc", 2) - strings("abc") - {"abc"} == expected


def test_size_bounds_the_number_of_candidates():
    space = space_of("ab c", alphabet="keyboard")
    count = sum(1 for distance in (1, 2) for _ in space.at_distance(distance))
    assert count <= space.size(2) < 1.3 * count


@given(
    st.text("ab ,'\n", min_size=1, max_size=20).filter(str.strip),
    st.sampled_from(["char", "word"]),
    st.integers(1, 4),
    st.integers(),
)
def test_edits_are_sorted_apart_and_give_the_string(text, unit, distance, seed):
    words = {"vocabulary": ["x", "yy"]} if unit == "word" else {}
    space = space_of(text, unit=unit, edits="substitute,insert,delete,swap", **words)
    random = Random(seed)
    drawn = [space.sample(1, random), *(space.draw(distance, random) for _ in range(20))]
    assert drawn[0]
    for candidate in filter(None, drawn):
        edits = candidate.edits
        assert all(a.end <= b.start for a, b in pairwise(edits))
        assert toys.applied(text, edits) == candidate.input.text


@pytest.mark.parametrize(
    ("text", "kind", "position", "expected"),
    [
        ("he said the theme", "substitute", 2, "he said X theme"),
        ("he said the theme", "substitute", 0, "X said the theme"),
        ('No,  "it" wasn\'t!', "substitute", 1, 'No,  "X" wasn\'t!'),
        ('No,  "it" wasn\'t!', "substitute", -1, 'No,  "it" X!'),
        ("it 's <unk>", "substitute", 1, "it X <unk>"),
        ("it 's <unk>", "substitute", 2, "it 's X"),
        ("very good, yes", "delete", 1, "very, yes"),
        ("very good", "delete", 0, "good"),
        ("very good", "insert", 1, "very X good"),
        ("Yes, sir.", "swap", 0, "sir, Yes."),
    ],
)
def test_a_word_edit_leaves_all_else_in_place(text, kind, position, expected):
    assert strings(text, unit="word", edits=kind, position=position, vocabulary=["X"]) == {expected}


def test_any_two_words_can_be_deleted():
    assert strings("a b c", 2, unit="word", edits="delete") == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"protect": ["Good"]}, "good"),
        ({"protect_pattern": [r"\d+"]}, "42"),
        ({"keep_stop_words": True}, "the"),
    ],
)
@pytest.mark.parametrize("unit", ["char", "word"])
def test_protected_words_stay_whole(options, word, unit):
    edited = strings(
        "see the good 42 films", unit=unit, edits="substitute,insert,delete,swap", **options
    )
    assert edited
    assert all(word in text.split() for text in edited)


def test_first_and_last_letters_are_kept():
    edited = strings("a word, ok", 2, keep_ends=True, alphabet="keyboard")
    assert edited
    for text in edited:
        assert [(w[0], w.rstrip(",")[-1]) for w in text.split()] == [
            ("a", "a"),
            ("w", "d"),
            ("o", "k"),
        ]


def test_edits_can_be_kept_within_words():
    edited = strings("ab, 12 cd", within_words=True)
    assert {re.sub("[a-z]+", "w", text) for text in edited} == {"w, 12 w"}


def test_at_most_one_edit_a_word():
    edited = strings("ab cd", 2, one_per_word=True, edits="substitute")
    assert len(edited) == (2 * 25) ** 2
    assert not any(word in text for text in edited for word in ("ab", "cd"))


def test_the_corrector_allows_only_non_words_unless_told():
    allowed = strings("is", model="spell-lstm")
    assert "ib" in allowed
    assert not allowed & ENGLISH.real_words()
    assert "it" in strings("is", model="spell-lstm", non_word=False)
    assert strings("is", non_word=True, word_list=["ib"]) & {"it", "ib"} == {"it"}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("The", False), ("dog's", False), ("a way", False), ("teh", True), ("in\u200bto", True)],
)
def test_what_counts_as_a_non_word(typed, expected):
    assert is_non_word(typed, ENGLISH.real_words()) == expected


def test_alphabets():
    assert strings("G", alphabet="keyboard", edits="substitute") == set("TYFHVB")
    assert strings("ax", alphabet="homoglyph") == {"\u0430x", "\u0251x", "a\u0445"}
    hidden = strings("ab", alphabet="invisible")
    assert {"".join(filter(str.isprintable, text)) for text in hidden} == {"ab"}
    assert len(hidden) == 15
    assert len(strings("ab", alphabet="ascii", edits="substitute")) == 2 * 94


def test_no_edit_spells_or_breaks_a_special_token():
    edited = strings("[SEP a [CLS]", model="bert", alphabet="ascii")
    assert edited
    assert all("[SEP]" not in text and "[CLS]" in text for text in edited)


def test_treebank_markers_are_never_put_in():
    put_in = {text.split()[0] for text in strings("was it", model="ptb-lstm", position=0)}
    assert len(put_in) == 10_000 - 4
    assert not put_in & {"<unk>", "<eos>", "N", "was"}


def test_neighbours_are_the_nearest_embeddings():
    model = toys.model("ptb-lstm")
    table = model.embedding.weight
    order = (table - table[model.index["was"]]).norm(dim=1).argsort().tolist()
    nearest = [model.labels[n] for n in order if model.labels[n] in model.words][1:6]
    assert strings("was", model="ptb-lstm", neighbours=5) == set(nearest)


def test_either_sentence_of_a_pair_can_be_edited():
    model, row = toys.model("bert"), {"text": "the film is good", "pair": "a dull story"}
    for field, other in (("pair", "text"), ("text", "pair")):
        (result,) = seqfool.attack(model, [row], field=field)
        edited = {"text": result.adversarial, "pair": result.adversarial_pair}
        assert edited[field] == toys.applied(row[field], result.edits, field) != row[field]
        assert edited[other] == row[other]
        assert toys.outputs(model, [edited]) == [result.adversarial_output]
