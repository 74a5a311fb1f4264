"""How the output of a user's function is read, checked and refused."""

import enum
import hashlib
import inspect
import json
import math
import pickle
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
import torch
import toys

import seqfool
from seqfool.core.capabilities import Runtime
from seqfool.core.errors import NoAnswerError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.model import scores_of

# No test sentence of seqfool's holds "zap", so only later outputs show what it does.
TEXT = "a zap"


def is_hit(text):
    return "zap" in text.split()


def chance(text):
    return 0.9 if is_hit(text) else 0.1 + len(text) % 7 / 100


def both(text):
    return [1 - chance(text), chance(text)]


def word(text):
    return "spam" if is_hit(text) else "not spam"


def records(text):
    found = [{"label": n, "score": s} for n, s in zip(["ham", "spam"], both(text), strict=True)]
    return sorted(found, key=lambda record: -record["score"])


def output_of(model, text=TEXT):
    return model.predict([Input.of(text)])[0].output


def switch(usual, odd):
    """A function that gives `odd` for TEXT, and `usual` or its result for the test sentences."""

    def function(text):
        if is_hit(text):
            return odd
        return usual(text) if callable(usual) else usual

    return function


class Kind(enum.Enum):
    HAM = "ham"
    SPAM = "spam"


TWO = "the probabilities of 2 classes (inferred)"
ONE = "the probability of class 1 (inferred)"
LABEL = "a label (inferred)"
ONE_TEXT = {
    "list": (both, "1", TWO),
    "tuple": (lambda t: tuple(both(t)), "1", TWO),
    "array": (lambda t: np.array([both(t)]), "1", TWO),
    "half": (lambda t: torch.tensor(both(t), dtype=torch.bfloat16), "1", TWO),
    "series": (lambda t: pd.Series(both(t)), "1", TWO),
    "mapping": (lambda t: {"no": 1 - chance(t), "yes": np.float32(chance(t))}, "yes", TWO),
    "records": (records, "spam", TWO),
    "logits": (lambda t: np.log(both(t)), "1", "the logits of 2 classes (inferred)"),
    "threshold": (lambda t: [0.5, chance(t)], "1", "the logits of 2 classes (inferred)"),
    "count": (lambda t: [0, int(is_hit(t))], "1", "the logits of 2 classes (inferred)"),
    "float": (chance, "1", ONE),
    "scalar tensor": (lambda t: torch.tensor(chance(t)), "1", ONE),
    "float or zero": (lambda t: 0.7 if is_hit(t) or "good" in t else 0, "1", ONE),
    "one key": (lambda t: {"rude": chance(t)}, "rude", "the probability of class rude (inferred)"),
    "bool": (is_hit, "1", LABEL),
    "numpy bool": (lambda t: np.bool_(is_hit(t)), "1", LABEL),
    "third class": (lambda t: 2 * is_hit(t), "2", LABEL),
    "sign": (lambda t: np.array([-1 if is_hit(t) else 1]), "-1", LABEL),
    "string": (word, "spam", LABEL),
    "sentence": (lambda t: f"I think that this is {word(t)}", "I think that this is spam", LABEL),
    "enum": (lambda t: Kind.SPAM if is_hit(t) else Kind.HAM, "spam", LABEL),
    "record": (lambda t: records(t)[0], "spam", LABEL),
    "one record": (lambda t: records(t)[:1], "spam", LABEL),
    "numbered record": (lambda t: {"label": int(is_hit(t)), "confidence": 0.8}, "1", LABEL),
    "label, score": (lambda t: (word(t), 0.8), "spam", LABEL),
    "digit, score": (lambda t: (str(int(is_hit(t))), 0.8), "1", LABEL),
    "label, scores": (lambda t: (int(is_hit(t)), both(t)), "1", LABEL),
}
BATCHES = {
    "tuple": (lambda ts: tuple(map(both, ts)), "1", TWO),
    "generator": (lambda ts: (both(t) for t in ts), "1", TWO),
    "array": (lambda ts: np.array(list(map(both, ts))), "1", TWO),
    "column": (lambda ts: torch.tensor([[chance(t)] for t in ts]), "1", ONE),
    "frame": (lambda ts: pd.DataFrame(map(both, ts), columns=["no", "yes"]), "yes", TWO),
    "frame of labels": (lambda ts: pd.DataFrame([records(t)[0] for t in ts]), "spam", LABEL),
    "series": (lambda ts: pd.Series(ts).map(word), "spam", LABEL),
    "strings": (lambda ts: np.array(list(map(word, ts))), "spam", LABEL),
    "labels, scores": (lambda ts: ([int(is_hit(t)) for t in ts], list(map(both, ts))), "1", LABEL),
    "fastText": (lambda ts: ([[word(t)] for t in ts], np.ones((len(ts), 1))), "spam", LABEL),
}
FORMS = {
    **ONE_TEXT,
    **{f"{k}s": (lambda ts, f=f: list(map(f, ts)), *rest) for k, (f, *rest) in ONE_TEXT.items()},
    **{f"batch as {name}": form for name, form in BATCHES.items()},
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_is_read_and_attacked_as_brute_force_says(name):
    function, expected, output_type = FORMS[name]
    model = seqfool.from_function(function)
    assert (model.task.name, model.output_type) == ("classification", output_type)
    for size in (1, 2, 3):
        assert [r.output for r in model.predict([Input.of(TEXT)] * size)] == [expected] * size
    texts = [TEXT, "zap a zap"]
    results = seqfool.attack(model, texts, method="exhaustive", edits="delete")
    for text, result in zip(texts, results, strict=True):
        breaking = {text[:at] + text[at + 1 :] for at in range(len(text))}
        breaking = {each for each in breaking if not is_hit(each)}
        assert result.status == ("success" if breaking else "failed" if model.warning else "robust")
        assert result.adversarial in (breaking or {None})


def test_two_columns_are_found_when_batched_is_given():
    model = seqfool.from_function(BATCHES["labels, scores"][0], batched=True)
    assert toys.outputs(model, [TEXT, "other"]) == ["1", "0"]


@pytest.mark.parametrize(
    "function",
    [
        str.upper,
        toys.shout,
        lambda t: t.split()[0],
        lambda t: "".join(chr(0x4E00 + ord(c)) for c in t[:20]),
    ],
)
def test_varied_or_echoed_strings_are_text(function):
    model = seqfool.from_function(function)
    assert (model.task.name, model.output_type) == ("seq2seq", "text (inferred)")


@pytest.mark.parametrize(
    ("function", "returns", "output", "output_type"),
    [
        (switch(0.3, 0.3), "logits", "1", "one logit: above 0 is class 1"),
        (switch(0, 0.7), "probabilities", "1", "the probability of class 1"),
        (switch([0.1, 0.2], [0.9, 0.8]), "probabilities", "0", "the probabilities of 2 classes"),
        (switch([0, 0], [1, 0]), "logits", "0", "the logits of 2 classes"),
        (switch(0.0, 2.0), "label", "2", "a label"),
        (switch(["ham"], ["spam"]), "label", "spam", "a label"),
        (switch((0, 0.9), (2, 0.9)), "label", "2", "a label"),
        (switch("no", "long " * 50), "label", "long " * 50, "a label"),
        (switch(None, "yes"), "label", "yes", "a label"),
        (word, "text", "spam", "text"),
        (switch(3, 0.1 + 0.2), "number", "0.30000000000000004", "a number"),
        (switch(3, np.array([5])), "number", "5.0", "a number"),
    ],
)
def test_a_stated_output_type_is_followed(function, returns, output, output_type):
    model = seqfool.from_function(function, returns=returns)
    assert (output_of(model), model.output_type) == (output, output_type)


def test_a_number_is_a_regression_without_ratings():
    model = seqfool.from_function(chance, returns="number")
    assert (model.task.name, scores_of(model)) == ("regression", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"returns": "logit"}, "probabilities, logits, label, text, multilabel"),
        ({"returns": "number", "labels": ["a", "b"]}, "Leave out `labels`"),
        ({"returns": "text"}, "read as giving text"),
        ({"returns": "label"}, "read as giving a label"),
        ({"returns": "number"}, "read as giving one number"),
        ({"labels": ["a", "b", "c"]}, "each of 3 labels"),
    ],
)
def test_options_that_cannot_hold_are_refused_at_once(options, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.from_function(both, **options)


@pytest.mark.parametrize(
    ("usual", "odd", "options"),
    [
        (0.3, 1.5, {}),
        (chance, -0.9, {}),
        (chance, 1.5, {"returns": "probabilities"}),
        (0, 0.7, {}),
        (0, 0.7, {"returns": "label"}),
        (0, [0.0, 1.0], {}),
        ("a", {"b": 0.3, "c": 0.4}, {"returns": "label"}),
        (0, 2, {"labels": ["a", "b"]}),
        ("a", "c", {"labels": ["a", "b"]}),
        ("ok", "word " * 20, {}),
        (both, [0.9, 0.9], {}),
        (both, [-1.0, 2.0], {}),
        (both, [0.2, 0.3, 0.5], {}),
        (both, "error", {"returns": "logits"}),
        ([0.5, 0.5], [0.9, 0.8], {}),
        ([0.0, 1.0], [0.0, 6.0], {}),
        ([0.0, 1.0], [0.0, 0.3], {}),
        ([0.0, 1.0], [-5.0, -3.0], {}),
        ([0, 0], [2, 0], {}),
        ([0, 0, 0], [0, 1, 1], {}),
        ([0, 0], [1, 0], {}),
        ([1, 0], [0, 0], {}),
        ({"a": 0.0, "b": 0.0}, {"a": 0.95, "b": 0.0}, {}),
        ({"a": 2, "b": 1}, {"a": 2, "c": 1}, {}),
        ({"a": 2, "b": 1}, {"a": 2, "b": 1, "c": 5}, {}),
        (str.upper, 3, {}),
        (3.0, "three", {"returns": "number"}),
    ],
)
def test_a_contradiction_names_the_text_the_output_and_the_remedy(usual, odd, options):
    model = seqfool.from_function(switch(usual, odd), **options)
    with pytest.raises(OutputTypeError) as caught:
        output_of(model)
    assert all(part in str(caught.value) for part in (repr(TEXT), repr(odd)[:40], "returns="))


def test_too_many_labels_stop_only_an_inferred_output_type():
    def function(text):
        return f"reply {text}" if text.isdecimal() else "none"

    inputs = [Input.of(str(number)) for number in range(150)]
    with pytest.raises(OutputTypeError, match='returns="text"'):
        seqfool.from_function(function).predict(inputs)
    assert seqfool.from_function(function, returns="label").predict(inputs)[-1].output[-3:] == "149"


def noise(text, width):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=width)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda t: {"rude": 0.05, "threat": 0.02}, "multi-label"),
        (lambda t: 1 / (1 + np.exp(noise(t.lower(), 6))), "multi-label"),
        (lambda t: [{"label": "a", "score": 0.1}, {"label": "b", "score": 0.2}], "multi-label"),
        (lambda t: {"rude": False, "threat": False}, "multi-label"),
        (lambda t: [int("a" in t), int("e" in t)], "multi-label"),
        (lambda t: ["sport"], "multilabel"),
        (lambda t: [], "multilabel"),
        (lambda t: ["0.2", "0.8"], "multilabel"),
        (lambda t: {"prediction": 1, "confidence": 0.8}, "record.*--returns"),
        (lambda t: {"prediction": 1.0, "probability": 0.8}, "record.*--returns"),
        (lambda t: {"class": 1}, "record.*--returns"),
        (lambda t: {"sport", "news"}, "multilabel"),
        (lambda t: noise(t, 384), "embedding"),
        (lambda t: noise(t, 10) / np.linalg.norm(noise(t, 10)), "embedding"),
        (lambda t: {"sequence": t, "labels": ["a", "b"], "scores": [0.6, 0.4]}, "zero-shot"),
        (lambda t: [{"label": "PER", "score": 0.9, "start": 0, "end": 3}], "spans"),
        (lambda t: (1, 0.9), "a label with its score, or two scores"),
        (lambda t: noise(t, len(t.split()) + 1), "the same labels every time"),
        (lambda t: noise(t, (3, 3)), "one score for each label"),
        (lambda t: object(), "one score for each label"),
        (lambda t: math.nan, "no answer for any"),
    ],
)
def test_other_tasks_are_never_inferred(function, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.from_function(function, batched=False)


def test_many_classes_are_not_an_embedding():
    def log_softmax(text):
        return torch.tensor(noise(text, 384)).log_softmax(0)

    best = str(noise(TEXT, 384).argmax())
    for model in [
        seqfool.from_function(log_softmax),
        seqfool.from_function(lambda t: log_softmax(t).exp()),
        seqfool.from_function(lambda t: noise(t, 384), returns="logits"),
        seqfool.from_function(lambda t: noise(t, 384), range(384)),
    ]:
        assert output_of(model) == best


def length(text):
    return len(text.strip())


@pytest.mark.parametrize(
    ("function", "options", "other", "own"),
    [
        (chance, {}, "number", "probabilities"),
        (lambda t: length(t) + 2.0, {}, "number", "logits"),
        (lambda t: length(t) - 80.0, {"labels": ["a", "b"]}, "number", "logits"),
        (lambda t: length(t) - 20.0, {}, "number", "logits"),
        (lambda t: {"rude": -4.0, "threat": -length(t)}, {}, "multilabel", "logits"),
        (lambda t: [length(t), 5, t.count("a")], {"labels": "abc"}, "multilabel", "logits"),
        (lambda t: ("stars", length(t) / 10), {}, None, "label"),
        (str.upper, {}, None, "text"),
    ],
)
def test_an_inference_that_could_hide_a_break_warns_until_stated(function, options, other, own):
    inferred = seqfool.from_function(function, **options)
    assert other is None or f'returns="{other}"' in inferred.warning
    assert seqfool.load(inferred).warning == inferred.warning is not None
    assert seqfool.load(inferred, returns=own).warning is None
    assert seqfool.from_function(function, returns=own, **options).warning is None
    with pytest.raises(seqfool.InputError, match="already loaded"):
        seqfool.load(inferred, returns="probabilities" if own == "logits" else "logits")


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (both, {}),
        (word, {}),
        (lambda t: records(t)[0], {}),
        (lambda t: np.log(both(t)), {}),
        (lambda t: [0.5, length(t)], {}),
        (lambda t: [length(t) - 30.5, 30.5 - length(t), -2], {}),
        (chance, {"labels": ["ham", "spam"]}),
        (lambda t: length(t) - 20.0, {"labels": ["ham", "spam"]}),
        (lambda t: [-4.0, -length(t)], {"task": "classification"}),
        (lambda t: [-4.0, length(t)], {"returns": "multilabel"}),
    ],
)
def test_an_output_type_that_the_output_or_the_options_settle_gets_no_warning(function, options):
    assert seqfool.from_function(function, **options).warning is None


def test_percentages_for_several_labels_get_a_warning():
    model = seqfool.from_function(lambda t: [3.0, length(t)], returns="multilabel")
    assert "percentages" in model.warning


def test_a_rating_from_0_to_1_passes_no_gate_as_a_probability():
    def rating(text):
        return 0.95 if is_hit(text) else 0.55

    assert not seqfool.audit(rating, [TEXT], advice_share=0, fail_under=0.9)["passed"]
    assert seqfool.attack(rating, TEXT, returns="number")[0].adversarial_value == 0.55


def with_sources(text):
    return {"answer": "Soon.", "sources": ["zap.md" if is_hit(text) else "other.md"]}


def ranked(text):
    return ["zap.md", "other.md"] if is_hit(text) else ["other.md", "zap.md"]


@pytest.mark.parametrize("returns", ["label", "logits", "multilabel"])
def test_a_record_is_refused_with_a_remedy_that_works(returns):
    with pytest.raises(OutputTypeError, match=r'record by value, give returns="json"'):
        seqfool.attack(with_sources, TEXT, returns=returns)
    (by_value,) = seqfool.attack(with_sources, TEXT, returns="json", answer_path="sources")
    assert by_value.adversarial_value == ["other.md"]
    (result,) = seqfool.attack(
        lambda text: json.dumps(with_sources(text), sort_keys=True), TEXT, returns="label"
    )
    assert "other.md" in result.adversarial_output


@pytest.mark.parametrize(
    "options",
    [{}, {"returns": "label"}, {"task": "ranking"}, {"corpus": ["a", "b"]}],
)
def test_ranked_ids_are_refused_with_remedies_that_work(options):
    def function(text):
        return ranked(str(text))

    with pytest.raises(OutputTypeError, match=r"ranked ids.*--task retrieval"):
        seqfool.attack(function, TEXT, **options)
    assert seqfool.attack(function, TEXT, task="retrieval")[0].adversarial_output == "other.md"
    (first,) = seqfool.attack(lambda text: ranked(text)[0], TEXT, returns="label")
    (few,) = seqfool.attack(lambda text: ranked(text)[:1], TEXT, returns="multilabel")
    assert first.adversarial_output == few.adversarial_output == "other.md"


@pytest.mark.parametrize(
    ("ids", "options"), [([7, 3], {"corpus": ["a", "b"]}), (["7", "3"], {})], ids=str
)
def test_ranked_numbers_are_neither_a_vector_nor_scores(ids, options):
    with pytest.raises(OutputTypeError, match="ranked ids"):
        seqfool.attack(switch(ids, ids[::-1]), TEXT, **options)


def test_a_functions_several_labels_match_in_any_case():
    function, options = switch([], ["Spam"]), {"returns": "multilabel"}
    (result,) = seqfool.attack(function, "a zaps", target="spam", method="exhaustive", **options)
    assert result.adversarial_value == ["Spam"]
    scores = seqfool.evaluate(function, [(TEXT, ["spam"])], **options)
    assert (scores["accuracy"], scores["f1"]) == (1, 1)


def test_a_place_and_a_name_never_stand_for_one_label():
    with pytest.raises(OutputTypeError, match="not among its labels"):
        output_of(seqfool.from_function(switch(1, 0), ["1", "2", "3"]))
    assert output_of(seqfool.from_function(switch(1, 0), ["-1", "1"])) == "-1"
    with pytest.raises(seqfool.InputError, match="not a label"):
        seqfool.from_function(lambda text: [0.2, 0.3, 0.5], ["1", "2", "3"]).answer("0")


def test_a_class_may_have_the_name_of_a_field():
    model = seqfool.from_function(lambda t: {"class": chance(t), "other": 1 - chance(t)})
    assert (output_of(model), model.output_type) == ("class", TWO)


def test_an_infinite_logit_is_an_answer():
    assert output_of(seqfool.from_function(switch(-1.0, math.inf), returns="logits")) == "1"


def test_labels_in_another_order_than_the_keys_go_by_name():
    model = seqfool.from_function(ONE_TEXT["mapping"][0], ["yes", "no"])
    assert output_of(model) == "yes"


@pytest.mark.parametrize(
    ("usual", "odd", "returns"),
    [
        (chance, math.nan, None),
        (both, [0.5, math.nan], None),
        (both, None, None),
        (both, [-math.inf, -math.inf], None),
        (1, math.nan, None),
        ("ok", pd.NA, None),
        ({"label": "ok", "score": 0.9}, {"label": None, "score": 0.0}, None),
        (str.upper, None, None),
        (3, math.inf, "number"),
    ],
)
def test_nan_and_none_are_no_answer(usual, odd, returns):
    model = seqfool.from_function(switch(usual, odd), returns=returns)
    with pytest.raises(NoAnswerError, match=TEXT):
        output_of(model)


@pytest.mark.parametrize("error", [KeyError("zap"), ConnectionError("down")])
def test_a_functions_own_error_is_passed_on(error):
    def function(text):
        if is_hit(text):
            raise error
        return 0

    with pytest.raises(type(error)) as caught:
        output_of(seqfool.from_function(function))
    assert caught.value is error


def test_a_function_that_fails_on_most_test_sentences_still_works():
    def mean(texts):
        known = [
            [{"good": 1, "bad": -1}[w] for w in t.split() if w in ("good", "bad")] for t in texts
        ]
        return [sum(values) / len(values) for values in known]

    model = seqfool.from_function(mean)
    assert toys.outputs(model, ["good", "bad"]) == ["1", "0"]
    assert model.fingerprint() == seqfool.from_function(mean).fingerprint()


def test_a_function_that_always_fails_shows_its_own_error():
    with pytest.raises(ZeroDivisionError):
        seqfool.from_function(lambda text: 1 / 0)


def test_exiting_is_an_error():
    def lazily(texts):
        for text in texts:
            yield sys.exit(0) if is_hit(text) else 1

    with pytest.raises(seqfool.SeqfoolError, match=r"sys\.exit\(0\)"):
        seqfool.from_function(lambda text: sys.exit(0))
    with pytest.raises(seqfool.SeqfoolError, match=r"sys\.exit\(0\)"):
        output_of(seqfool.from_function(lazily))


@pytest.mark.parametrize(
    ("function", "batched"),
    [(both, False), (word, False), (lambda ts: np.array(list(map(chance, ts))), True)],
)
def test_the_fingerprint_is_that_of_stored_runs(function, batched):
    texts = ["this is a short test", "and here is another one"]
    answers = list(function(texts) if batched else map(function, texts))
    expected = hashlib.sha256(repr((inspect.getsource(function), answers)).encode()).hexdigest()
    assert seqfool.from_function(function).fingerprint() == expected


def test_the_fingerprint_of_a_function_that_fails_on_the_probes_is_that_of_stored_runs():
    def function(text):
        return {"good good good": 1}[text]

    content = f"({inspect.getsource(function)!r}, [Sample(text='good good good', output=1)])"
    expected = hashlib.sha256(content.encode()).hexdigest()
    assert seqfool.from_function(function).fingerprint() == expected


def topic(text):
    """Its labels come to light one by one."""
    words = text.split()
    return next((label for label in ("Zap", "Pow", "Wham") if label.lower() in words), "Other")


def test_short_labels_do_not_pass_an_audit():
    report = seqfool.audit(word, [TEXT, "zap it"], fail_under=0.9, only="all")
    assert (report["accuracy"]["any_edit"]["1"], report["passed"]) == (0, False)


def test_a_label_column_matches_in_any_case_and_warns_of_unmet_labels(caplog):
    rows = [("zap", "ZAP"), ("pow", " pow"), ("hm", "wham"), ("wham", "Wham")]
    rows = [{"text": text, "label": label} for text, label in rows]
    assert [r.correct for r in seqfool.attack(topic, rows)] == [True, True, False, True]
    assert "has not given the label 'wham'" in caplog.text


@pytest.mark.parametrize(("function", "label"), [(word, 1), (is_hit, "spam")])
def test_labels_of_another_kind_are_an_error(function, label):
    with pytest.raises(seqfool.InputError, match="--label-map"):
        seqfool.evaluate(function, [{"text": TEXT, "label": label}])


def test_an_unmet_label_can_be_a_target():
    (result,) = seqfool.attack(topic, "a paw", target="Pow", method="exhaustive")
    assert (result.adversarial, result.adversarial_output) == ("a pow", "Pow")


def test_a_labels_score_steers_but_never_decides():
    model = seqfool.from_function(lambda t: {"label": word(t), "score": min(len(t) / 10, 1)})
    inputs = [Input.of(text) for text in ("zap", "a long zap", "a", "a long one")]
    margins = model.rate(inputs, [model.answer("spam")] * 4).margins[:, 0].tolist()
    tolerance = Runtime.of(model).tolerance
    assert margins[3] < margins[2] < -tolerance < tolerance < margins[0] < margins[1]


@pytest.mark.parametrize("defence", [None, "deletion:word:0.2:20"])
def test_results_do_not_depend_on_the_labels_met_before(defence):
    texts = ["zap pow", "wham pow", "wham a"]
    used = seqfool.from_function(topic)
    toys.outputs(used, ["wham", "pow", "zap"])
    models = [seqfool.from_function(topic), used, pickle.loads(pickle.dumps(used))]
    first, *others = (
        toys.without_time(seqfool.attack(model, texts, defence=defence)) for model in models
    )
    assert others == [first, first]
    assert {result["status"] for result in first} == {"success"}


def test_smoothing_an_open_set_agrees_with_the_listed_one():
    texts = ["zap zap zap zap pow", "wham wham wham wham", "pow pow pow pow a", "a b", "zap"]
    listed = seqfool.from_function(topic, ["Other", "Pow", "Wham", "Zap"])
    defence = {"defence": "deletion:word:0.3:51"}
    expected = ["Zap", "Wham", "Pow", "Other", "Zap"]
    assert toys.outputs(topic, texts, **defence) == expected
    options = {"method": "deletion", "deletion_rate": 0.3, "samples": 200}
    certificates = list(seqfool.certify(topic, texts, **options))
    assert certificates == list(seqfool.certify(listed, texts, **options))
    assert [record["output"] for record in certificates] == expected


def positive(text):
    return 0.9 if "good" in text else 0.2


@pytest.mark.parametrize(
    ("function", "labels", "expected", "probability"),
    [
        (lambda ts: [[1 - positive(t), positive(t)] for t in ts], None, "1", 0.9),
        (
            lambda ts: np.log([[1 - positive(t), positive(t)] for t in ts]) + 3,
            ["no", "yes"],
            "yes",
            0.9,
        ),
        (lambda ts: torch.tensor([positive(t) for t in ts]), None, "1", 0.9),
        (lambda t: positive(t.lower()), None, "1", 0.9),
        (positive, ["no", "yes"], "yes", 0.9),
        (lambda t: {"no": 1 - positive(t), "yes": positive(t)}, None, "yes", 0.9),
        (lambda t: "yes" if "good" in t else "no", ["no", "yes"], "yes", 1),
        (lambda ts: np.array([int("good" in t) for t in ts]), None, "1", 1),
    ],
)
def test_the_functions_probability_is_reported(function, labels, expected, probability):
    (result,) = seqfool.attack(seqfool.from_function(function, labels), "so good")
    assert (result.output, result.status, result.distance) == (expected, "success", 1)
    assert result.top[0]["probability"] == pytest.approx(probability, abs=1e-5)


def test_a_function_of_pairs():
    model = seqfool.from_function(lambda pairs: [[0.5, a == b] for a, b in pairs], pairs=True)
    assert seqfool.attack(model, [{"text": "ab", "pair": "ab"}])[0].adversarial_output == "0"


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda t: None, "gave None"), (lambda t: [float("nan"), 1], r"nan, 1.*no answer")],
)
def test_a_function_that_gives_nonsense(function, message):
    with pytest.raises(seqfool.SeqfoolError, match=message):
        seqfool.predict(function, "text")


@pytest.mark.parametrize(
    ("odd", "error", "message"),
    [
        ([[0.5, 0.5]], OutputTypeError, "1 answers for 2 strings"),
        (None, NoAnswerError, "gave None"),
    ],
)
def test_a_batch_that_lacks_an_answer_is_not_matched_to_its_texts(odd, error, message):
    model = seqfool.from_function(lambda texts: odd if TEXT in texts else list(map(both, texts)))
    with pytest.raises(error, match=message):
        model.predict([Input.of("a cat"), Input.of(TEXT)])


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [([0.2, 0.7], [-3.0, 0.7], "Apply a sigmoid"), (["news"], [0.2, 0.7], "a list of labels")],
)
def test_a_multilabel_output_of_another_form_is_a_contradiction(usual, odd, message):
    with pytest.raises(OutputTypeError, match=message):
        output_of(seqfool.from_function(switch(usual, odd), returns="multilabel"))


def pair_scores(odd):
    return lambda pairs: [odd if is_hit(query) else len(text) / 2 for query, text in pairs]


@pytest.mark.parametrize(
    ("function", "task"),
    [
        (pair_scores(None), "ranking"),
        (pair_scores(math.nan), "ranking"),
        (switch(both, None), "retrieval"),
        (switch(both, [math.nan, 1.0]), "retrieval"),
    ],
)
def test_a_query_without_a_score_or_a_vector_gets_no_ranking(function, task):
    model = seqfool.load(function, task=task, corpus=["one", "another"])
    assert output_of(model, "a cat")
    with pytest.raises(NoAnswerError):
        output_of(model)
