"""A model's own numbers decide, however large, small or close they are."""

import math
import pickle
from decimal import Decimal
from fractions import Fraction
from random import Random

import numpy as np
import pytest
import torch
import toys
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from torch import nn

import seqfool
from seqfool.models.probes import MORE_PROBES, PROBES

TEXT = "xyzw"
DELETIONS = [TEXT[:at] + TEXT[at + 1 :] for at in range(len(TEXT))]
SEEDS = range(25)


def near(random, centre):
    """Numbers at `centre`, or a few steps of double or of single precision from it."""
    step = math.ulp(centre) * random.choice([1, 1, 2**20, 2**31])
    return lambda: centre + step * random.choice([-2, -1, 0, 1, 2])


def table(random, row):
    """A function with a row for TEXT, and another for one of its deletions."""
    clean, odd, edited = row(), row(), random.choice(DELETIONS)
    return lambda text: odd if text == edited else clean


def best(row):
    return str(max(range(len(row)), key=row.__getitem__))


def probabilities(random):
    draw = near(random, random.choice([1e-300, 1e-40, 0.1, 1 / 3]))
    function = table(random, lambda: [draw(), draw(), random.choice([0.0, draw()])])
    return function, {"returns": "probabilities"}, lambda text: best(function(text))


def one_probability(random):
    function = table(random, near(random, 0.5))
    return function, {"returns": "probabilities"}, lambda text: str(int(function(text) > 0.5))


def logits(random):
    draw = near(random, random.choice([-1e300, -5000.0, 0.0, 1e-60, 1e35]))
    far = [-math.inf, -math.inf, math.inf]
    function = table(random, lambda: [draw(), draw(), random.choice([*far, draw()])])
    return function, {"returns": "logits"}, lambda text: best(function(text))


def one_logit(random):
    function = table(random, near(random, 0.0))
    return function, {"returns": "logits"}, lambda text: str(int(function(text) > 0))


def exact_scores(random):
    unit, start = random.choice([(Decimal("1e-500"), 1), (Fraction(1, 7**500), 1), (1, 10**30)])
    function = table(random, lambda: [unit * (start + random.randrange(3)) for _ in range(3)])
    return function, {"returns": "logits"}, lambda text: best(function(text))


def multilabel(random):
    threshold = random.choice([1e-60, 0.1, 0.3, 0.5, 0.999])
    draw = near(random, threshold)
    function = table(random, lambda: {"a": draw(), "b": random.choice([0.0, 1.0, draw()])})

    def labels_on(text):
        return ", ".join(n for n, p in function(text).items() if p > threshold) or "(no label)"

    return function, {"returns": "multilabel", "threshold": threshold}, labels_on


def numbers(random):
    function = table(random, near(random, random.choice([0.0, 1e-20, -4.0, 1.8e9, 1e200])))
    return function, {"returns": "number"}, lambda text: repr(function(text))


def integers(random):
    function = table(random, lambda: 10**30 + random.choice([1, 2]))
    return function, {"returns": "number"}, lambda text: repr(function(text))


class Table(nn.Module):
    """A module in double precision, which gives what `function` does."""

    def __init__(self, function):
        super().__init__()
        self.embedding, self.function = nn.Embedding(256, 1, dtype=torch.float64), function

    def forward(self, ids):
        rows = [self.function(bytes(row).decode()) for row in ids.tolist()]
        return torch.tensor(rows, dtype=torch.float64) + 0 * self.embedding(ids).sum(dim=1)


def module_logits(random):
    draw = near(random, random.choice([-5000.0, 1e-60, 3.0]))
    function = table(random, lambda: [draw(), draw()])
    model = seqfool.from_torch(Table(function), toys.to_bytes)
    return model, {"returns": "logits"} if model.warning else {}, lambda text: best(function(text))


def module_sigmoids(random):
    threshold = random.choice([1e-20, 1e-9, 0.5])
    draw = near(random, math.log(threshold / (1 - threshold)))
    function = table(random, lambda: [draw() + random.choice([-1e-9, 1e-9]), 50.0])
    module = nn.Sequential(Table(function), nn.Sigmoid())

    def labels_on(text):
        row = module(torch.tensor([toys.to_bytes(text)]))[0]
        return ", ".join(n for n, p in zip("ab", row, strict=True) if p > threshold)

    model = seqfool.from_torch(module, toys.to_bytes, ["a", "b"])
    return model, {"threshold": threshold}, labels_on


def module_number(random):
    draw = near(random, random.choice([1e-20, 4.0, 1.8e9]))
    function = table(random, lambda: [draw()])
    model = seqfool.from_torch(Table(function), toys.to_bytes)
    return model, {"task": "regression"}, lambda text: repr(function(text)[0])


KINDS = [
    probabilities, one_probability, logits, one_logit, exact_scores, multilabel, numbers, integers,
    module_logits, module_sigmoids, module_number,
]  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_a_certificate_agrees_with_brute_force_on_the_plain_model(kind):
    verdicts = set()
    for seed in SEEDS:
        model, options, answer = kind(Random(seed))
        (record,) = seqfool.certify(model, TEXT, edits="delete", **options)
        breaking = [text for text in DELETIONS if answer(text) != answer(TEXT)]
        assert (record["output"], record["certified"]) == (answer(TEXT), not breaking), seed
        assert not breaking or record["counterexample"]["text"] in breaking
        verdicts.add(record["certified"])
    assert verdicts == {True, False}


def test_a_ranking_agrees_with_brute_force_on_the_plain_function():
    verdicts = set()
    for seed in SEEDS:
        random = Random(seed)
        draw = near(random, random.choice([1e-60, -5000.0, 1e12]))
        scores = table(random, lambda draw=draw: {"p": draw(), "q": draw()})
        model = seqfool.from_function(
            lambda pair, scores=scores: scores(pair[0]).get(pair[1], 0.0),
            batched=False,
            task="ranking",
        )
        row = {"text": TEXT, "candidates": ["p", "q"], "label": 0}
        (record,) = seqfool.certify(model, [row], edits="delete")
        holds = all(scores(text)["p"] > scores(text)["q"] for text in [TEXT, *DELETIONS])
        assert record["certified"] == holds, seed
        verdicts.add(holds)
    assert verdicts == {True, False}


def test_a_module_that_ends_in_a_softmax_keeps_its_probabilities():
    module = nn.Sequential(toys.Bag(), nn.Softmax(dim=1)).eval()
    model = seqfool.from_torch(module, toys.to_bytes)
    own = module(torch.tensor([toys.to_bytes("a film")]))[0].tolist()
    (prediction,) = seqfool.predict(model, "a film")
    assert [each["probability"] for each in prediction.top] == pytest.approx(sorted(own)[::-1])
    (as_labels,) = seqfool.predict(model, "a film", task="multilabel", threshold=1 / 3)
    assert as_labels.value == [str(n) for n, p in enumerate(own) if p > 1 / 3]
    (result,) = seqfool.attack(model, "a film", method="hotflip")
    assert (result.status, result.gradients > 0) == ("success", True)


def test_a_rating_that_ends_in_a_sigmoid_is_the_modules_own_number():
    module = nn.Sequential(toys.Bag(classes=1), nn.Sigmoid()).eval()
    model = seqfool.from_torch(module, toys.to_bytes)
    (prediction,) = seqfool.predict(model, "a film", task="regression")
    assert prediction.value == pytest.approx(module(torch.tensor([toys.to_bytes("a film")])).item())
    assert seqfool.predict(model, "a film")[0].output == str(int(prediction.value > 0.5))


def test_a_module_in_double_precision_is_attacked_by_its_gradients():
    model = seqfool.from_torch(toys.Bag().double(), toys.to_bytes)
    for method in ("guided", "hotflip", "deepfool", "fgsm"):
        (result,) = seqfool.attack(model, "a film", method=method)
        assert (result.status, result.gradients > 0) == ("success", True)


@pytest.mark.parametrize("buffer", [[0.0, 0.0], np.zeros(2)])
def test_a_function_may_reuse_its_buffer(buffer):
    def function(text):
        buffer[:] = [0.5, float(text != DELETIONS[1])]
        return buffer

    (record,) = seqfool.certify(function, TEXT, edits="delete", returns="logits")
    assert record["counterexample"]["text"] == DELETIONS[1]


def rating(scale, offset):
    """A letter moves it by little, and losing `good` by much."""
    return lambda text: offset + scale * (len(text) / 1000 + ("good" in text.split()))


@pytest.mark.parametrize(("scale", "offset"), [(1, 4), (1e-12, 0), (1800, 1.8e9)])
def test_a_number_must_move_by_its_spread_at_any_scale(scale, offset):
    function = rating(scale, offset)
    run = seqfool.attack(function, ["a good film", "a film"], returns="number", max_edits=2)
    spread = float(f"{np.std([function(text) for text in (*PROBES, *MORE_PROBES)]):.2g}")
    assert f"moves by {spread:.15g} or more" in run.description["broken_when"]
    assert (run[0].status, "good" in run[0].adversarial.split()) == ("success", False)
    assert (run[1].status, run[1].fell_short) == ("failed", True)
    (result,) = seqfool.attack(function, "a film", returns="number", any_change=True)
    assert result.status == "success"


def test_the_spread_is_that_of_the_bare_model_whatever_the_job():
    def goal(model, texts, **options):
        return seqfool.attack(model, texts, max_queries=1, **options).description["broken_when"]

    pipeline = make_pipeline(CountVectorizer(), Ridge()).fit(["good", "bad", "the"], [5, 1, 3])
    spread = np.std(pipeline.predict([*PROBES, *MORE_PROBES]))
    goals = {
        goal(pipeline, ["good"]),
        goal(pipeline, ["bad", "a film"], batch_size=1),
        goal(pipeline, ["good"], defence=lambda text: "the"),
        goal(pickle.loads(pickle.dumps(seqfool.load(pipeline))), ["good"]),
    }
    assert len(goals) == 1
    assert f"moves by {spread:.2g} or more" in goals.pop()


def test_a_model_of_the_users_own_gets_a_spread():
    class Length(seqfool.Model):
        task = "regression"

        def predict(self, inputs):
            return [len(each.text) for each in inputs]

    (result,) = seqfool.attack(Length(), "a film", max_edits=1)
    assert (result.status, result.fell_short) == ("failed", True)


def test_without_a_spread_any_change_beyond_rounding_counts():
    def due(text):
        return 1.8e9 + (1800 if text == DELETIONS[0] else 0)

    def reordered(text):
        return 0.1 + 0.2 + 0.3 if text == DELETIONS[0] else 0.3 + 0.2 + 0.1

    options = {"returns": "number", "method": "exhaustive", "edits": "delete"}
    assert seqfool.attack(due, TEXT, **options)[0].adversarial == DELETIONS[0]
    (result,) = seqfool.attack(reordered, TEXT, **options)
    assert (result.adversarial, result.fell_short) == (None, True)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1800, 1.8e9), (1, 4)])
def test_a_real_change_is_not_taken_for_another_devices_rounding(scale, offset):
    task = seqfool.load(rating(scale, offset), returns="number").task
    assert not task.is_same_output(repr(offset + 0.1 * scale), repr(offset + 1.1 * scale))
    assert task.is_same_output(repr(offset + 0.1 * scale), repr(offset + 0.100001 * scale))


def test_a_comma_that_may_separate_thousands_is_not_guessed():
    assert seqfool.evaluate(len, [("abc", "3,5")], returns="number")["mean_error"] == 0.5
    with pytest.raises(seqfool.InputError, match="thousands"):
        seqfool.attack(len, "abc", returns="number", target="1,200")
