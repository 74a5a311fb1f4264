"""A backend that only writes replies gets templates, choices and patterns from the uses."""

import math

import pytest

import seqfool
from seqfool.models import loading
from seqfool.models.uses.prompts import Completion, Generator
from seqfool.models.uses.reply_choices import Step

SWEEP = {"method": "exhaustive", "edits": "delete"}


class Critic(Generator):
    def generate(self, inputs, fresh=False):
        return [self.review(each.seen()) for each in inputs]

    def review(self, prompt):
        verdict = "yes" if "good" in prompt else "no"
        if self.prompting.system == "Hedge.":
            odds = {"Well": 0.7, verdict: 0.2, "I": 0.01}
            return Completion("Well", (Step("Well", {t: math.log(p) for t, p in odds.items()}),))
        return Completion(f"{verdict}, for {prompt!r}", is_cut_off=self.max_new_tokens < 5)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    backend = loading.Backend(lambda given, request: given == "critic", lambda *_: Critic())
    monkeypatch.setattr(loading, "BACKENDS", [backend, *loading.BACKENDS])


@pytest.mark.parametrize(
    ("options", "output", "status"),
    [
        ({"template": "{text}?"}, "yes, for 'good?'", "success"),
        ({"choices": "no,yes"}, "yes", "success"),
        ({"choices": "no,yes", "system": "Hedge."}, "yes", "success"),
        ({"choices": "no,yes", "template": "Is {text} good?"}, "yes", "robust"),
        ({"answer_pattern": r"\w+", "template": "Is {text} good?"}, "yes", "robust"),
        ({"max_new_tokens": 3}, None, "error"),
    ],
)
def test_a_new_generator_has_every_use(options, output, status):
    (result,) = seqfool.attack("critic", ["good"], **options, **SWEEP)
    assert (result.output, result.status) == (output, status)


def test_every_backend_names_a_loader():
    assert all(callable(backend.loader()) for backend in loading.BACKENDS)
