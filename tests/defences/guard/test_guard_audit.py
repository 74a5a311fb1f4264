"""The audit, its gate and `evaluate` behind the guard, against brute force."""

import zlib
from collections import Counter

import pytest

import seqfool
from seqfool.commands.audit.built_in import LINES
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan

TEXTS = ["lovely", "joyful", "Zqa fun", "vqx joy", "kiwi jkq", "dull", "awfull", "quirky"]
ROWS = [{"text": text, "label": "no"} for text in TEXTS]


def erratic(text):
    """Most typos of "lovely" change its answer, and a few of any text's. One row is wrong."""
    if text in TEXTS:
        return "yes" if text == "dull" else "no"
    is_odd = text == "awful" or "lov" in text or zlib.crc32(text.encode()) % 150 == 0
    return "yes" if is_odd else "no"


@pytest.fixture(scope="module")
def model():
    return seqfool.defend(seqfool.from_function(erratic, ["no", "yes"], returns="label"), "guard")


def kind_of(reply):
    return "flagged" if reply.flagged else "right" if reply.output == "no" else "silently_wrong"


def brute_force(model, line):
    """Count the rows by the worst that any edit does. One with no edit is not withstood."""
    plan, counts = make_plan(picked(SearchOptions, {}), model), Counter()
    for text in TEXTS:
        if (clean := kind_of(model.reply(Input.of(text)))) != "right":
            counts["flagged when clean" if clean == "flagged" else clean] += 1
            continue
        edited = [each.input for each in line.space(model, Example(0, text), plan).at_distance(1)]
        kinds = set(map(kind_of, model.replies(edited))) or {"silently_wrong"}
        counts[next(each for each in ("silently_wrong", "flagged", "right") if each in kinds)] += 1
    return counts


@pytest.mark.parametrize("name", ["typos", "human_typos"])
def test_the_gate_counts_rows_that_are_right_and_never_silently_wrong(model, name):
    truth, rows = brute_force(model, LINES[name]), len(ROWS)
    share = (truth["right"] + truth["flagged"]) / rows
    assert 0 < share < 6 / rows or name == "human_typos"
    options = {"only": name, "advice_share": 0}
    assert seqfool.audit(model, ROWS, fail_under=share, **options)["passed"]
    assert not seqfool.audit(model, ROWS, fail_under=share + 0.01, **options)["passed"]
    audit = seqfool.audit(model, ROWS, **options)
    three = audit["shares"][name]
    assert audit["accuracy"][name]["1"] >= share >= audit["proved"][name]
    assert three["right"] + three["flagged"] == pytest.approx(
        audit["accuracy"][name]["1"] + truth["flagged when clean"] / rows
    )
    assert truth["right"] / rows <= three["right"] < audit["accuracy"][name]["1"]


def test_a_flag_is_neither_right_nor_wrong_on_clean_text_or_with_natural_typos(model):
    counts = Counter(map(kind_of, model.replies(list(map(Input.of, TEXTS)))))
    clean = {kind: count / len(ROWS) for kind, count in counts.items()}
    assert len(clean) == 3
    evaluation = seqfool.evaluate(model, ROWS)
    assert (evaluation["shares"], evaluation["accuracy"]) == (clean, clean["right"])
    assert seqfool.audit(model, ROWS, only="typos", advice_share=0)["shares"]["clean"] == clean

    fragile = seqfool.from_function(lambda text: text in TEXTS, returns="label")
    rows = [{"text": text, "label": 1} for text in ("lovely", "joyful")] + [
        {"text": "cold", "label": 1}
    ]
    options = {"defence": "guard", "only": "natural_typos", "rate": 1, "advice_share": 0}
    audit = seqfool.audit(fragile, rows, fail_under=0.5, **options)
    three = {"right": 0, "flagged": 2 / 3, "silently_wrong": 1 / 3}
    assert audit["shares"]["natural_typos"] == pytest.approx(three)
    assert (audit["accuracy"]["natural_typos"]["1"], audit["passed"]) == (0, True)
