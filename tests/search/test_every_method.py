"""One table: every method on every kind of model."""

import pytest
import toys
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA, Levenshtein
from sacrebleu import sentence_chrf

import seqfool
from seqfool.search.methods import greedy
from seqfool.search.plan import FOR_ANY_UNIT

TEXT = "the film is good"
TARGETS = {
    "ptb-lstm": "the",
    "spell-lstm": "in",
    "bert": "good",
    "gpt": "the",
    "t5": "bad",
    "module": "1",
    "scores": "0",
    "strings": "IS",
}
# Texts and positions. A method must reach the target from one: on random weights, none suits all.
NEAR_THE_TARGET = {name: [(TEXT, None)] for name in toys.NAMES} | {
    "ptb-lstm": [("because", None)],
    "bert": [("he said", None), (TEXT, None), ("bad movie", None)],
    "t5": [(TEXT, 12), ("the cat", None), (TEXT, None)],
    "module": [("thc film is good", None)],
    "strings": [("he iz good", None)],
}
METHODS = list(FOR_ANY_UNIT)
NEED_GRADIENTS = ["fgsm", "fgsm-sign", "deepfool", "deepfool-top5", "hotflip"]
TABLE = [
    (name, method)
    for name in toys.NAMES
    for method in METHODS
    if not (method in NEED_GRADIENTS and name in toys.BLACK_BOXES)
]


@pytest.fixture
def _long_strides(monkeypatch):
    """DeepFool's variant crosses the same ground in a fifth of the backward passes."""
    monkeypatch.setattr(greedy, "STRIDE", 5 * greedy.STRIDE)
    monkeypatch.setattr(greedy, "MAX_STEPS", greedy.MAX_STEPS // 5)


def goal(name):
    """The toy `strings` only copies its text, so no typo changes what its reply means."""
    return {"chrf": 50} if name == "strings" else {}


def check(model, result, max_edits, max_queries, any_change=False):
    assert result.status != "error", result.error
    assert result.queries <= max_queries
    assert result.output == toys.outputs(model, [result.text])[0]
    if result.status != "success":
        assert (result.adversarial, result.adversarial_output, result.edits) == (None, None, [])
        return
    assert toys.applied(result.text, result.edits) == result.adversarial
    assert all(a.end <= b.start for a, b in zip(result.edits, result.edits[1:], strict=False))
    assert 1 <= result.distance == len(result.edits) <= max_edits
    assert result.levenshtein == Levenshtein.distance(result.text, result.adversarial)
    (again,) = toys.outputs(model, [result.adversarial])
    assert again == result.adversarial_output != result.output
    if result.crash:  # The tiny translator repeats itself without end on some texts.
        assert "cut off" in result.crash
        return
    if result.target:
        assert result.target.lower() in again.lower().split()
    elif model.task.writes_text and not (model.task.copies_its_input or any_change):
        assert sentence_chrf(again, [result.output]).score < 50


@pytest.mark.parametrize(("name", "method"), TABLE)
def test_untargeted_attack_succeeds_and_holds(name, method):
    model = toys.model(name)
    max_edits = 1 if method == "exhaustive" else 10
    text = {"strings": "good", "module": "ok"}.get(name, TEXT)
    options = {"method": method, "max_edits": max_edits, "max_queries": 3000} | goal(name)
    (result,) = seqfool.attack(model, text, **options)
    assert result.status == "success"
    check(model, result, max_edits, 3000)
    assert (result.gradients > 0) == (
        method in NEED_GRADIENTS or (method == "guided" and name not in toys.BLACK_BOXES)
    )


@pytest.mark.parametrize(("name", "method"), TABLE)
def test_targeted_attack_reaches_only_its_target(name, method):
    model = toys.model(name)
    max_edits = 1 if method == "exhaustive" else 4
    options = {"target": TARGETS[name], "max_edits": max_edits, "max_queries": 3000}
    for text, position in NEAR_THE_TARGET[name]:
        (result,) = seqfool.attack(model, text, method=method, position=position, **options)
        check(model, result, max_edits, 3000)
        if result.status == "success":
            break
    assert (result.status, result.target) == ("success", TARGETS[name])


@pytest.mark.parametrize("name", toys.NAMES)
@pytest.mark.parametrize("effort", ["low", "high", "max"])
def test_every_effort_succeeds(name, effort):
    (result,) = seqfool.attack(toys.model(name), TEXT, effort=effort, **goal(name))
    assert result.status == "success"
    check(toys.model(name), result, 10, 5000)


@pytest.mark.parametrize("name", toys.NAMES)
def test_guided_reaches_a_target(name):
    text = "he iz good" if name == "strings" else TEXT
    options = {"target": TARGETS[name], "max_queries": 2000, "max_edits": 6}
    (result,) = seqfool.attack(toys.model(name), text, **options)
    assert result.status == "success"
    check(toys.model(name), result, 6, 2000)


# Two such edits are too few for these, or they take no notice of order or of added words.
MAY_WITHSTAND = {
    *(("module", "char", kind) for kind in ("insert", "delete", "swap")),
    *((name, "word", "swap") for name in ("module", "scores", "t5")),
    ("scores", "word", "insert"),
}


@pytest.mark.parametrize("name", toys.NAMES)
@pytest.mark.parametrize("unit", ["char", "word"])
@pytest.mark.parametrize("kind", ["substitute", "insert", "delete", "swap"])
def test_every_kind_of_edit_on_every_model(name, unit, kind):
    model = toys.model(name)
    options = {"unit": unit, "edits": kind, "max_edits": 2, "max_queries": 100}
    (result,) = seqfool.attack(model, TEXT, **options, any_change=True)
    assert result.queries > 0
    assert result.status == "success" or (name, unit, kind) in MAY_WITHSTAND
    check(model, result, 2, 100, any_change=True)
    if result.status == "success":
        before, after = (t.split() if unit == "word" else t for t in (TEXT, result.adversarial))
        growth = {"insert": 1, "delete": -1}.get(kind, 0)
        assert len(after) - len(before) == growth * result.distance
        assert OSA.distance(before, after) <= result.distance


ODD = [
    "x",
    "?!",
    "\u4f60\u597d\u4e16\u754c",
    "one\ntwo  three ",
    "e\u0301a \U0001f600 ok",
    "[b]=1+1",
    "\u200b",
    "he said the theme",
]


@pytest.mark.parametrize(("name", "method"), TABLE)
@pytest.mark.usefixtures("_long_strides")
def test_odd_text_is_ordinary_input(name, method):
    model = toys.model(name)
    position = 0 if method.startswith("deepfool") else None
    options = {"max_edits": 1, "max_queries": 3, "position": position}
    run = seqfool.attack(model, ODD, method=method, **options)
    assert len(run) == len(ODD)
    assert any(result.queries for result in run)
    for result in run:
        check(model, result, 1, 3)


def attack_beside_a_proof(name, text, method, unit, max_queries):
    model = toys.model(name)
    method = method if (name, method) in TABLE else "guided"
    space = {"unit": unit, "position": -1, "edits": "substitute,insert,delete,swap"}
    space |= {"vocabulary": ["the", "good", "cat"]} if unit == "word" else {"alphabet": "keyboard"}
    space |= goal(name)
    (result,) = seqfool.attack(
        model, text, method=method, max_edits=2, max_queries=max_queries, **space
    )
    check(model, result, 2, max_queries)
    (proof,) = seqfool.attack(model, text, method="exhaustive", max_edits=2, **space)
    # A keyboard has nothing to put in beside punctuation or an emoji.
    is_untested = proof.status == "untested" and "no edit" in proof.notes[-1].lower()
    assert proof.status in ("success", "robust") or is_untested
    if result.status == "success":
        assert proof.minimal
        assert proof.distance <= result.distance
    return result


@pytest.mark.parametrize("name", toys.NAMES)
@pytest.mark.usefixtures("_long_strides")
def test_budgets_hold_and_nothing_beats_a_proof(name):
    statuses = set()

    @settings(max_examples=12)
    @given(
        text=st.text("abot hg,.\n\u00e9\U0001f600", min_size=1, max_size=14).filter(str.strip),
        method=st.sampled_from(METHODS),
        unit=st.sampled_from(["char", "word"]),
        max_queries=st.integers(1, 20),
    )
    @example(text="good", method="guided", unit="word", max_queries=20)
    def compare(text, method, unit, max_queries):
        assume("cut off" not in (seqfool.predict(toys.model(name), [text])[0].error or ""))
        statuses.add(attack_beside_a_proof(name, text, method, unit, max_queries).status)

    compare()
    assert "success" in statuses


@pytest.mark.parametrize("name", toys.NAMES)
def test_exhaustive_agrees_with_brute_force(name):
    model = toys.model(name)
    for text in ["is good", "good good"]:
        (clean,) = toys.outputs(model, [text])
        deletions = {text[:at] + text[at + 1 :] for at in range(len(text))}
        options = {"chrf": 100} if model.task.writes_text else {}
        (result,) = seqfool.attack(
            model, text, method="exhaustive", unit="char", edits="delete", non_word=False, **options
        )
        changed = [out for out in toys.outputs(model, deletions) if out != clean]
        if model.task.writes_text:
            changed = [out for out in changed if sentence_chrf(out, [clean]).score < 100]
        assert result.status == ("success" if changed else "robust")


@pytest.mark.parametrize("name", toys.NAMES)
@pytest.mark.parametrize("method", ["guided", "random"])
def test_answers_do_not_depend_on_order_batch_size_or_pooling(name, method):
    model, texts = toys.model(name), [TEXT, "a bad dull story", "good", "the cat sat on a good mat"]
    options = {"method": method, "max_queries": 16, "max_edits": 2, "seed": 3} | goal(name)

    def found(rows, **compute):
        results = seqfool.attack(model, rows, **options, **compute)
        assert all(result.queries for result in results)
        assert any(result.status == "success" for result in results)
        return {r.text: (r.status, r.adversarial, r.queries) for r in results}

    assert found(texts) == found(texts[::-1], pool=3) == found(texts, batch_size=1)


@pytest.mark.parametrize("method", NEED_GRADIENTS)
def test_a_gradient_method_on_a_black_box_names_one_that_works(method):
    with pytest.raises(seqfool.InputError, match=r"black box.*guided"):
        seqfool.attack(toys.count_good, TEXT, method=method)
