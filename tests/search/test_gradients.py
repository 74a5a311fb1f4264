"""Gradients and steps, against finite differences, closed forms and brute force."""

import math

import numpy as np
import pytest
import torch
import toys

import seqfool
from seqfool.commands.attack.network_figures import plane_problems
from seqfool.core.example import Example
from seqfool.search.attack import start_search
from seqfool.search.continuous import deepfool_path
from seqfool.search.gradients import EmbeddingDeltas, take_gradient
from seqfool.search.protocol import Gradient

TEXT = "the film is good"
CONTEXT = "no it was n't"


def search_of(model, text=TEXT, **options):
    return start_search(model, Example(0, text), toys.plan(model, **options)).search


@pytest.mark.parametrize("name", toys.DIFFERENTIABLE)
def test_gradients_match_finite_differences(name):
    model = toys.model(name)
    search = search_of(model)
    answer = search.screen.answer
    request = Gradient(
        search.space.original, lambda logits: logits[0, :2] - logits[0, answer.tokens[0]] / 2
    )
    result = take_gradient(model, answer, request)
    assert len(result.gradients) == 2
    for value, gradient in enumerate(result.gradients):
        step = 3e-3 * gradient / gradient.norm()
        up, down = (take_gradient(model, answer, request._replace(offset=s)) for s in (step, -step))
        difference = (up.values[value] - down.values[value]) / 2
        assert float(difference) == pytest.approx(float((gradient * step).sum()), rel=0.05)


def test_first_order_gain_is_exact_on_an_affine_model():
    model = seqfool.from_torch(toys.Bag(classes=2), toys.to_bytes)
    search = search_of(model, edits="substitute,swap", prefix="see: ")
    clean, screen = search.space.clean, search.screen
    result = take_gradient(model, screen.answer, search.objective_gradient(clean))
    deltas = EmbeddingDeltas(search.space.slots, clean, result)
    inputs = [clean.input.edited([deltas.edit(move)]) for move in range(len(deltas))]
    ratings = model.rate(inputs, [screen.answer] * len(inputs))
    exact = screen.objective(ratings, inputs) - result.values.numpy()
    assert len(inputs) == search.space.size(1)
    assert np.allclose(deltas.along(result.gradients[0]), exact, atol=1e-4)


@pytest.mark.parametrize("name", ["ptb-lstm", "spell-lstm", "bert", "gpt", "t5"])
def test_deltas_name_the_tokens_that_really_change(name):
    """Special tokens, a prefix and an earlier edit must not move them by one."""
    model = toys.model(name)
    search = search_of(model, prefix="a ", unit="char", non_word=True, alphabet="keyboard")
    base = search.space.build([search.space.slots[0].edit(0)])
    result = take_gradient(model, search.screen.answer, search.objective_gradient(base))
    deltas = EmbeddingDeltas(search.space.open_slots(base), base, result)
    built = {n: search.space.build([*base.moves, deltas.edit(n)]) for n in range(len(deltas))}
    legal = [move for move, candidate in built.items() if candidate]
    assert len(legal) > 10
    for move in legal[::5]:
        ids = list(result.tokens.ids)
        ids[deltas._firsts[move] : deltas._lasts[move]] = deltas.change(move)[1]
        assert ids == model.tokenise(built[move].input).ids


def plain_treebank_gradient():
    """The loss gradient at `was`, from the bare network."""
    model = toys.model("ptb-lstm")
    network = model.network
    ids = torch.tensor([[model.index[word] for word in ["<eos>", *CONTEXT.split()]]])
    vectors = network.embedding(ids).requires_grad_()
    logits = network.logits(network.lstm(vectors)[0][:, -1])
    loss = torch.nn.functional.cross_entropy(logits, logits.argmax(dim=1))
    return vectors[0, 3].detach(), torch.autograd.grad(loss, vectors)[0][0, 3]


def nearest_allowed_word(vector):
    model = toys.model("ptb-lstm")
    order = (model.embedding.weight - vector).norm(dim=1).argsort()[:5].tolist()
    return next(model.labels[n] for n in order if model.labels[n] not in ("<unk>", "<eos>", "N"))


@pytest.mark.parametrize(("method", "shape"), [("fgsm", lambda g: g), ("fgsm-sign", torch.sign)])
def test_fgsm_takes_the_words_along_its_ray(method, shape, monkeypatch):
    model, (vector, gradient) = toys.model("ptb-lstm"), plain_treebank_gradient()
    direction = shape(gradient)
    steps = (torch.logspace(-1, 3, 500) / direction.norm()).tolist()
    scanned = list(dict.fromkeys(nearest_allowed_word(vector + e * direction) for e in steps))
    tried, rate = [], model.rate
    monkeypatch.setattr(model, "rate", lambda inputs, a: tried.extend(inputs) or rate(inputs, a))
    monkeypatch.setattr("seqfool.tasks.next_word.OtherWord.is_met", lambda *_: False)
    seqfool.attack(model, CONTEXT, method=method, position=2, max_edits=1)
    assert (scanned.pop(0), len(scanned) > 1) == ("was", True)
    assert [strings.text.split()[2] for strings in tried][: len(scanned)] == scanned


def test_a_fixed_epsilon_takes_the_nearest_word_or_says_that_it_did_not_move():
    vector, gradient = plain_treebank_gradient()
    options = {"method": "fgsm", "position": 2, "max_edits": 1}
    (small,) = seqfool.attack("ptb-lstm", CONTEXT, epsilon=0.01, **options)
    assert (small.status, small.queries) == ("failed", 0)
    assert "did not move" in small.notes[0]
    (large,) = seqfool.attack("ptb-lstm", CONTEXT, epsilon=10, **options)
    assert large.edits[0].replacement == nearest_allowed_word(vector + 10 * gradient)


@pytest.mark.parametrize("seed", range(5))
def test_deepfool_matches_the_closed_form_on_an_affine_classifier(seed):
    generator = torch.Generator().manual_seed(seed)
    weights = torch.randn(6, 9, generator=generator)
    gaps = -torch.rand(6, generator=generator) - 0.1
    (*_, step), crossed = deepfool_path(torch.zeros(9), lambda r: (gaps + weights @ r, weights))
    nearest = (gaps.abs() / weights.norm(dim=1)).argmin()
    expected = 1.02 * gaps[nearest].abs() / weights[nearest].square().sum() * weights[nearest]
    assert crossed
    assert torch.allclose(step, expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 5])
def test_continuous_steps_on_an_affine_model(classes):
    module = toys.Bag(classes).eval()
    logits = module(torch.tensor([toys.to_bytes("ok")]))[0].detach()
    own, weight = int(logits.argmax()), module.out.weight.detach()
    distance = min(
        float((logits[own] - logits[k]) / (weight[own] - weight[k]).norm())
        for k in range(classes)
        if k != own
    )
    (sizes,) = seqfool.continuous(seqfool.from_torch(module, toys.to_bytes), "ok", position=1)
    assert sizes["deepfool"] == pytest.approx(1.02 * distance, rel=1e-3)
    assert sizes["fgsm_sign"] >= distance
    assert sizes["fgsm"] >= distance * 0.999
    if classes == 2:
        assert (sizes["fgsm"], sizes["cosine"]) == pytest.approx((distance, 1), rel=1e-3)


def test_the_plane_paths_end_on_the_boundary():
    two, three = plane_problems()
    x, y = two["paths"]["FGSM, raw gradient"][-1]
    assert 1.4 * x + 0.6 * y == pytest.approx(1, abs=1e-3)
    lengths = {name: math.dist(path[0], path[-1]) for name, path in three["paths"].items()}
    assert min(lengths, key=lengths.get) == "DeepFool"


def test_a_flat_model_is_reported():
    module = toys.Bag()
    torch.nn.init.zeros_(module.out.weight)
    (result,) = seqfool.attack(seqfool.from_torch(module, toys.to_bytes), "ok", method="fgsm")
    assert result.status == "failed"
    assert "gradient was zero" in result.notes[0]


@pytest.mark.parametrize("text", ["my caf\u00e9 is", "it isn\u2019t on"])
def test_a_continuous_attack_takes_the_chosen_letter_or_says_that_it_is_not_read(text):
    def token_at(position):
        try:
            (steps,) = seqfool.continuous(toys.model("spell-lstm"), text, position=position)
        except seqfool.InputError as error:
            assert "reads no token there" in str(error)  # noqa: PT017
            return None
        return steps["token"], steps["offset"]

    assert [token_at(at) for at in (4, 5, len(text) - 1)] == [None, None, (text[-1], len(text) - 1)]
