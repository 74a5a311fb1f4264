"""The cache gives the plain model's answers, asks for each once, and stays within its memory."""

import pickle
import tracemalloc

import numpy as np
import pytest
import toys

import seqfool
from seqfool.core.capabilities import checking
from seqfool.core.inputs import Input
from seqfool.core.model import full_fingerprint, scores_of
from seqfool.defences.cache import caching, uncached, with_cache

INPUTS = [Input.of(text) for text in ("the film is good", "a bad movie", "good", "a bad movie")]


def cache(model):
    return with_cache(model, toys.plan(model).goal)


def counting():
    asked = []

    def scores(texts):
        asked.extend(texts)
        return [[1.0, len(text) / 7] for text in texts]

    model = seqfool.from_function(scores, returns="logits")
    model.replies(INPUTS[:1])  # The first call tries out the function.
    asked.clear()
    return model, asked


@pytest.mark.parametrize("name", toys.NAMES)
def test_it_answers_and_rates_as_the_plain_model_does(name):
    plain = toys.model(name)
    cached, replies = cache(plain), plain.replies(INPUTS)
    for count in (2, 4, 4):
        assert [r.output for r in cached.replies(INPUTS[:count])] == [r.output for r in replies][
            :count
        ]
    if scores := scores_of(plain):
        answers = [replies[0].answer, replies[1].answer, replies[0].answer, replies[2].answer]
        truth = scores.rate(INPUTS, answers)
        for count in (1, 4, 4):
            found = scores_of(cached).rate(INPUTS[:count], answers[:count])
            for row in range(count):
                steps = slice(len(answers[row].tokens))
                np.testing.assert_allclose(
                    np.array(found)[:, row, steps], np.array(truth)[:, row, steps], atol=1e-3
                )


def test_a_prediction_also_serves_as_the_rating_of_its_answer():
    model, asked = counting()
    cached = cache(model)
    replies = cached.replies(INPUTS)
    scores_of(cached).rate(INPUTS, [reply.answer for reply in replies])
    assert sorted(asked) == sorted({each.text for each in INPUTS})


@pytest.mark.parametrize(("goal", "times"), [(None, 1), (lambda clean, edited: False, 2)])
def test_a_rating_serves_as_a_prediction_unless_the_goal_may_read_scores(goal, times):
    model, asked = counting()
    cached, kept, lost = with_cache(model, toys.plan(model, goal=goal).goal), INPUTS[0], INPUTS[2]
    scores_of(cached).rate([kept, lost], [model.answer("1")] * 2)
    assert [reply.output for reply in cached.replies([kept, lost])] == ["1", "0"]
    assert (asked.count(kept.text), asked.count(lost.text)) == (times, 2)


def test_a_check_reaches_the_model():
    model, asked = counting()
    cached, one = cache(model), INPUTS[0]
    with caching(cached, "all"):
        cached.reply(one), cached.reply(one), cached.replies([one])
    assert len(asked) == 1
    cached.reply(one)
    with checking():
        cached.replies([one])
    assert len(asked) == 3


def test_it_lies_under_the_defences_and_changes_no_fingerprint():
    model, asked = counting()
    defended = seqfool.defend(model, ["unicode", str.lower])
    cached = cache(defended)
    asked.clear()
    for text in ("Good", "GOOD", "g\uff4fod"):
        cached.replies([Input.of(text)])
    assert asked == ["good"]
    for each in (defended, uncached(cached)):
        each.replies([Input.of("good")])
    assert asked == ["good"] * 3
    assert full_fingerprint(cached) == full_fingerprint(defended)


def test_its_memory_is_bounded_and_keeps_what_is_in_use(monkeypatch):
    monkeypatch.setattr("seqfool.defences.cache.MOST_BYTES", 400_000)
    model, asked = counting()
    cached, times = cache(model), 0
    tracemalloc.start()
    for start in range(0, 4000, 50):
        cached.replies([INPUTS[0], *(Input.of(f"text {n}") for n in range(start, start + 50))])
        times += asked.count(INPUTS[0].text)
        asked.clear()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (times, held < 500_000) == (1, True)


def test_a_worker_is_sent_no_entries():
    cached = cache(toys.model("scores"))
    size = len(pickle.dumps(cached))
    cached.replies([Input.of(f"text {n}") for n in range(200)])
    assert len(pickle.dumps(cached)) < size + 1000
