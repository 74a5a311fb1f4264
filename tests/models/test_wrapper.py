"""No check that a verdict rests on may vanish behind a wrapper, and no shortcut may pass one."""

import copy

import pytest
import toys
from task_toys import TOYS, prompted

import seqfool
from seqfool.commands.audit.advice.latency import Stopwatch
from seqfool.core.capabilities import ModelVocabulary, Runtime, Speedups, Window
from seqfool.core.example import Example
from seqfool.core.model import input_of
from seqfool.defences.cache import Cached
from seqfool.models.uses.prompts import Completion, Generator
from seqfool.models.wrapper import Wrapper

USES = [
    "multilabel",
    "number",
    "prompted reply",
    "prompted chat with choices",
    "prompted chat with a pattern",
    "zero-shot",
    "zero-shot pipeline of many labels",
    "retrieval",
    "similarity",
    "ranking",
    "ranking by a function",
]
VOTE = "context:model=none:votes=2"
DEFENCES = [("bert", "unicode"), ("bert", "deletion"), ("bert", VOTE), ("gpt", VOTE), ("bert", [])]
DEFENCES += [("bert", "guard")]
OF_A_GENERATOR = {
    "generator": {"choices": "yes,no"},
    "path": {"answer_path": "a"},
    "ranked ids": {"task": "retrieval"},
}
SEES_ALL = ["ranking", "ranking by a function", *OF_A_GENERATOR, *DEFENCES[1:4]]
"""Any part of a text may reach these, or they have no window."""


class Parrot(Generator):
    def generate(self, inputs, fresh=False):
        return [Completion("yes") for _ in inputs]


def built(case):
    """Return a wrapper of the test's own, and a row for it."""
    if str(case) in OF_A_GENERATOR:
        return seqfool.load(Parrot(), **OF_A_GENERATOR[case]), {"text": "a film"}
    if case == "cached":
        return Cached(copy.deepcopy(toys.model("bert")), needs_scores=False), {"text": "a film"}
    if case == "timed":
        return Stopwatch(copy.deepcopy(toys.model("bert"))), {"text": "a film"}
    if case in USES:
        return copy.deepcopy(TOYS[case].model), TOYS[case].rows[0]
    name, defence = case
    return seqfool.defend(copy.deepcopy(toys.model(name)), defence, prefix="so "), {
        "text": "a film"
    }


def layers(model):
    return [model, *layers(model.inner)] if isinstance(model, Wrapper) else [model]


def subclasses(kind):
    own = [each for each in kind.__subclasses__() if each.__module__.startswith("seqfool.")]
    return {*own, *(deeper for each in own for deeper in subclasses(each))}


@pytest.fixture(scope="module")
def wrappers():
    return {
        str(case): built(case) for case in [*USES, *OF_A_GENERATOR, "cached", "timed", *DEFENCES]
    }


@pytest.fixture(params=[*USES, *OF_A_GENERATOR, "cached", "timed", *DEFENCES], ids=str)
def case(request):
    return request.param


def input_with(model, row, **changes):
    row = row | changes
    return input_of(model, Example(0, row["text"], pair=row.get("pair"), columns=row))


def test_every_wrapper_is_tested(wrappers):
    met = {type(layer) for model, _ in wrappers.values() for layer in layers(model)}
    # This one never repeats itself, so uses/test_local_requests.py tests what it passes on.
    sampling = {"prompt": "{text}", "temperature": 1}
    met.add(type(seqfool.load(prompted.chat_llama(), request_file=sampling)))
    assert {
        kind for kind in subclasses(Wrapper) if not any(issubclass(m, kind) for m in met)
    } == set()


def test_a_model_that_varies_or_rounds_does_so_behind_a_wrapper(wrappers, case, monkeypatch):
    model, row = wrappers[str(case)]
    bare, strings = layers(model)[-1], input_with(model, row)
    if not isinstance(bare, Runtime):
        monkeypatch.setattr(bare, "__class__", type("Running", (type(bare), Runtime), {}))
    assert Runtime.of(model).is_repeatable(strings)
    monkeypatch.setattr(bare, "is_repeatable", lambda strings: False)
    assert not Runtime.of(model).is_repeatable(strings)
    monkeypatch.setattr(bare, "measure_noise", lambda: setattr(bare, "tolerance", 7.0))
    Runtime.of(model).measure_noise()
    assert model.tolerance >= 7


def test_the_window_is_kept_and_shown(wrappers, case):
    model, row = wrappers[str(case)]
    text = "the film is good " * 200
    strings = input_with(model, row, text=text)
    start, end = Window.of(model).visible(strings)["text"]
    assert (end - start == len(text)) == (case in SEES_ALL)
    if case not in SEES_ALL:
        assert any("window" in each for each in Window.of(model).warnings(strings))


def test_special_tokens_stay_reserved(wrappers, case):
    model, _ = wrappers[str(case)]
    bare = layers(model)[-1]
    tokenizer = getattr(getattr(bare, "network", None) or bare, "tokenizer", None)
    for token in tokenizer.all_special_tokens if tokenizer else ():
        assert ModelVocabulary.of(model).reserved.fullmatch(token)
        assert ModelVocabulary.of(model).protected(f"a {token}") == [(2, 2 + len(token))]
    assert tokenizer or case in (*OF_A_GENERATOR, "ranking by a function")


def test_no_shortcut_passes_a_wrapper(wrappers, case, monkeypatch):
    model, _ = wrappers[str(case)]
    bare, names = layers(model)[-1], ["bfloat16_copy", "approximate_scores", "can_batch_exactly"]
    bases = (type(bare),) if isinstance(bare, Speedups) else (type(bare), Speedups)
    monkeypatch.setattr(bare, "__class__", type("Quick", bases, dict.fromkeys(names, True)))
    assert all(getattr(Speedups.of(bare), name) for name in names)
    # A cache changes no answer, so the shortcuts still hold behind it.
    assert {bool(getattr(Speedups.of(model), name)) for name in names} == {case == "cached"}


@pytest.mark.parametrize("defence", ["unicode", "deletion", VOTE, []])
def test_an_inferred_output_type_still_warns_behind_a_defence(defence):
    inferred = seqfool.load(lambda text: 0.5 + len(text) / 1000)
    assert seqfool.defend(inferred, defence, prefix="so ").warning == inferred.warning is not None


def test_a_pattern_still_sees_that_a_defence_changed_the_clean_answer():
    def defence(text):
        return text.replace("7", "8")

    defended = seqfool.defend(seqfool.load(lambda text: text, returns="text"), defence)
    (result,) = seqfool.attack(defended, "it is 7", answer_pattern=r"\d", max_queries=5)
    assert (result.output, result.correct) == ("8", False)
