"""The guided search of synonyms, on models whose fewest edits are known."""

from itertools import accumulate
from random import Random

import pytest
import torch
import toys
from torch import nn

import seqfool
from seqfool.core.example import Example
from seqfool.core.model import gradients_of
from seqfool.search.attack import start_search
from seqfool.search.gradients import take_gradient
from seqfool.search.methods.guided.gradient_priors import sensitive_words


class Weights(nn.Module):
    """The second label's logit is the sum of the words' weights, plus a bonus for some sets."""

    def __init__(self, weights, needed, bonuses):
        super().__init__()
        self.ids = {word: number for number, word in enumerate(["", *weights])}
        self.embedding = nn.Embedding.from_pretrained(
            torch.tensor([0.0, *weights.values()])[:, None]
        )
        self.needed, self.bonuses = needed, bonuses

    def encode(self, text):
        return [self.ids.get(word, 0) for word in text.split()]

    def forward(self, ids):
        logits = self.embedding(ids).sum(dim=1) - self.needed
        for words, bonus in self.bonuses.items():
            has = torch.stack([(ids == each).any(dim=1) for each in self.encode(words)]).all(dim=0)
            logits = logits + bonus * has[:, None]
        return torch.cat([torch.zeros_like(logits), logits], dim=1)


def attack(gains, needed, bonuses=None, **options):
    """`gains` has the weights of each word's substitutes. Those of `w0` are `w0s0`, `w0s1`..."""
    table = {f"w{at}": [f"w{at}s{n}" for n in range(len(own))] for at, own in enumerate(gains)}
    weights = dict.fromkeys(table, 0.0)
    for substitutes, own in zip(table.values(), gains, strict=True):
        weights |= dict(zip(substitutes, own, strict=True))
    network = Weights(weights, needed, bonuses or {})
    model = seqfool.from_torch(network, network.encode)
    (result,) = seqfool.attack(model, " ".join(table), synonyms=table, **options)
    return result


@pytest.mark.parametrize("fewest", [1, 2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_one_gradient_and_few_queries_find_the_fewest_words(fewest, seed):
    random = Random(seed)
    gains = [[random.gauss(0, 1) for _ in range(20)] for _ in range(10)]
    reach = list(accumulate(sorted(map(max, gains), reverse=True)))
    result = attack(gains, reach[fewest - 1] - 0.001, effort="low")
    assert (result.distance, result.gradients) == (fewest, 1)
    assert result.queries < 20 * fewest


@pytest.mark.parametrize("effort", ["low", "medium"])
def test_a_first_choice_that_leads_nowhere_is_undone(effort):
    result = attack([[8, 5], [1]], 10, {"w0s1 w1s0": 5}, effort=effort)
    assert result.adversarial == "w0s1 w1s0"


def test_one_edit_is_put_in_the_place_of_two():
    result = attack([[5], [4], [3], [1]], 10, {"w1s0 w3s0": 6, "w0s0 w3s0": -9}, effort="low")
    assert result.adversarial == "w0 w1s0 w2 w3s0"


def test_an_edit_that_later_ones_made_needless_is_dropped():
    result = attack([[3], [2], [1]], 10, {"w1s0 w2s0": 8}, effort="low")
    assert result.adversarial == "w0 w1s0 w2s0"


def test_only_the_lowest_effort_gives_up_on_small_gains():
    gains, bonuses = [[0.04], [0.03], [0.02], [0.01]], {"w0s0 w1s0 w2s0 w3s0": 10}
    assert attack(gains, 10, bonuses, effort="low").status == "failed"
    assert attack(gains, 10, bonuses).distance == 4


def test_words_beyond_those_of_the_first_gradient_are_reached():
    result = attack([[1]] * 30, 27.5, effort="low", max_edits=30)
    assert (result.distance, result.gradients) == (28, 2)


def test_a_word_is_as_sensitive_as_all_its_tokens():
    model = toys.model("module")  # A token is a byte.
    plan = toys.plan(model, synonyms={"good": ["fine"]})
    search, _ = start_search(model, Example(id=0, text="so good"), plan)
    clean = search.space.clean
    result = take_gradient(
        gradients_of(model), search.screen.answer, search.objective_gradient(clean)
    )
    ((_, span, _),) = sensitive_words(search.space, clean, result, 1)
    assert bytes(result.tokens.ids[span]).strip() == b"good"
