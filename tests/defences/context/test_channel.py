"""The channel and the priors, against the model of human typos and plain counting."""

import math
from collections import Counter
from itertools import pairwise

import pytest

from seqfool.defences.context.candidates import likeliest_correction
from seqfool.defences.context.channel import log_prob_of_typing
from seqfool.defences.context.lexicon import plain_lexicon
from seqfool.defences.context.priors import LetterModel
from seqfool.edits.human_typos import likelihoods, table
from seqfool.edits.languages import ENGLISH, SPANISH


@pytest.mark.parametrize("word", ["a", "good", "separate"])
def test_typos_of_one_kind_are_ordered_as_the_model_of_human_typos_orders_them(word):
    human = likelihoods(word, table()["weights"])
    for kind in ("insert", "delete", "substitute", "swap"):
        typos = sorted((typo for typo in human if typo.kind == kind), key=human.get)
        found = [log_prob_of_typing(typo.typed(word), word, ENGLISH) for typo in typos]
        assert all(first <= second + 1e-9 for first, second in pairwise(found))
    every = [log_prob_of_typing(typo.typed(word), word, ENGLISH) for typo in human]
    assert 0.001 < sum(map(math.exp, every)) < 0.1


def test_each_further_typo_is_less_likely_and_four_are_impossible():
    typed = ["wonderful", "wqnderful", "wqndqrful", "wqndqrfql", "wqndqrqql"]
    found = [log_prob_of_typing(each, "wonderful", ENGLISH) for each in typed]
    assert found == sorted(set(found), reverse=True)
    assert (found[0], found[-1]) == (0, -math.inf)


def test_an_accent_is_left_off_more_often_than_a_key_is_missed():
    found = [log_prob_of_typing(each, "también", SPANISH) for each in ("tambien", "tambirn")]
    assert found[0] > found[1] + math.log(50)


@pytest.mark.parametrize("word", ["banana", "nab", "ñ", "bandana"])
def test_letters_are_scored_as_by_plain_counting(word):
    words = ["banana", "band", "ana", "nab"]
    text = "    " + "    ".join(words) + " "
    counts = Counter(text[at : at + n] for n in range(1, 6) for at in range(len(text) - n + 1))
    counts[""], padded, expected = len(text), f"    {word} ", 0.0
    for end in range(4, len(padded)):
        prob = 1 / 27
        for start in range(end, end - 5, -1):
            prob = (counts[padded[start : end + 1]] + 10 * prob) / (counts[padded[start:end]] + 10)
        expected += math.log(prob)
    assert LetterModel(words).log_prob(word) == pytest.approx(expected)


def test_a_likely_typo_outweighs_a_commoner_word():
    lexicon = plain_lexicon(ENGLISH)
    assert lexicon.log_freq("fired") < lexicon.log_freq("field")
    assert likeliest_correction("firred", ["field", "fired"], lexicon) == "fired"
