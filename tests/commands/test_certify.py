"""Certificates agree with brute force and with closed forms."""

import json
import math
import zlib
from functools import cache
from itertools import compress, product

import pytest
import toys
from scipy.stats import beta

import seqfool
from seqfool.core.inputs import Input
from seqfool.defences.smoothing import ABSTAINED, certified_radius


@pytest.mark.parametrize("name", toys.NAMES)
def test_an_exact_certificate_agrees_with_brute_force(name):
    model, text = toys.model(name), "is good"
    (record,) = seqfool.certify(model, text, unit="char", edits="delete,swap")
    near = sorted(toys.one_edit_away(text, letters=""))
    clean, *others = toys.outputs(model, [text, *near])
    breaking = {each for each, output in zip(near, others, strict=True) if output != clean}
    assert (record["certified"], record["radius"]) == (not breaking, int(not breaking))
    assert not breaking or record["counterexample"]["text"] in breaking
    assert "character edits" in record["covers"]
    assert "(delete, swap)" in record["covers"]


def test_the_radius_is_what_was_proved():
    rows = ["good a b good", "a good", " "]
    found = seqfool.certify(toys.count_good, rows, radius=2, edits="delete")
    assert [(r["certified"], r["radius"]) for r in found] == [(False, 1), (False, 0), (False, 0)]
    assert found[2]["error"]
    assert seqfool.certify(toys.count_good, rows[0])[0]["certified"]


@pytest.mark.usefixtures("real_pictures")
def test_a_wrong_answer_is_certified_but_not_counted(tmp_path, cli):
    rows = tmp_path / "rows.csv"
    rows.write_text("text,label\ngood a b good,1\ngood b a good,0\ngood,1\nbad,0\n")
    outcome = cli("certify", "toys:count_good", "--input", rows, "--out", tmp_path / "c", "--json")
    assert [r["certified"] for r in outcome.records] == [True, True, False, True]
    summary = json.loads((tmp_path / "c/summary.json").read_text())
    assert summary["certified_accuracy"] == {"0": 0.75, "1": 0.5}
    assert (tmp_path / "c/certified.png").exists()


def test_a_counterexample_is_printed_as_an_attack_prints_it(cli):
    def edit_lines(command, *flags):
        lines = cli(command, "toys:count_good", "a good", "--edits", "delete", *flags).out
        return [line for line in lines.splitlines() if line.startswith(("  text", "  edit"))]

    shown = edit_lines("certify")
    assert shown == edit_lines("attack", "--method", "exhaustive")
    assert " \u2192 " in shown[1]


def test_the_radius_formula():
    assert certified_radius(0.99, 0.01, 0.9) == math.floor(math.log(0.51) / math.log(0.9)) == 6
    assert certified_radius(0.6, 0.4, 0.8) == 0
    assert certified_radius(0.5, 0.5, 0.9) is None


def test_the_bounds_are_clopper_pearson_on_fresh_samples():
    options = {"method": "deletion", "samples": 200, "alpha": 0.1}
    (record,) = seqfool.certify(lambda text: [0.0, 1.0], "a b c", **options)
    assert record["bounds"]["lower"] == pytest.approx(beta.ppf(0.05, 200, 1))
    assert record["bounds"]["upper"] == pytest.approx(beta.ppf(0.95, 1, 200))


def test_without_a_label_the_smoothed_answer_is_held_against_the_bare_one():
    found = seqfool.certify(toys.count_good, ["a good film", "a dull film"], method="deletion")
    assert [(each["output"], each["correct"]) for each in found] == [("0", False), ("0", None)]


def test_an_even_vote_is_an_abstention():
    (record,) = seqfool.certify(toys.count_good, "good", method="deletion", deletion_rate=0.5)
    assert (record["abstained"], record["certified"], record["output"]) == (True, False, None)


def lookup(text):
    """Classify arbitrarily into three classes, leaning on `a`."""
    return 0 if "a" in text and "b" not in text else zlib.crc32(text.encode()) % 3


@pytest.mark.parametrize("unit", ["char", "word"])
def test_deletion_certificates_are_sound_by_brute_force(unit):
    rate, glue = 0.7, " " * (unit == "word")
    model = seqfool.from_function(lookup, labels=["0", "1", "2"], batched=False)

    @cache
    def smoothed(units):
        shares = [0.0] * 3
        for kept in product((0, 1), repeat=len(units)):
            chance = (1 - rate) ** sum(kept) * rate ** (len(units) - sum(kept))
            shares[lookup(glue.join(compress(units, kept)) or ".")] += chance
        return str(shares.index(max(shares)))

    def one_away(units):
        cuts = [(units[:at], units[at:]) for at in range(len(units) + 1)]
        return {a + new + b[skip:] for a, b in cuts for new in ("", *"abc") for skip in (0, 1)}

    texts = ["aaaaaa", "aacaca", "aaaa", "acb", "bbbb", "ab", "cccc", "aaaab"]
    options = {"method": "deletion", "unit": unit, "deletion_rate": rate, "samples": 3000}
    found = seqfool.certify(model, [glue.join(text) for text in texts], alpha=0.001, **options)
    assert {record["radius"] for record in found} >= {0, 1}
    for text, record in zip(texts, found, strict=True):
        ball = {text} - {text * record["abstained"]}
        for _ in range(record["radius"]):
            ball = set().union(*map(one_away, ball))
        assert all(smoothed(each) == record["output"] for each in ball), text


def test_the_deployed_defence_gives_the_certified_answer_or_abstains():
    def praised(text):
        return "good" in text and "bad" not in text

    deployed, answers = seqfool.defend(praised, "deletion"), set()
    texts = ["good " * 6 + "film", "a good " * 6, "good " * 8]
    for text, record in zip(texts, seqfool.certify(praised, texts, method="deletion"), strict=True):
        assert (record["output"], record["radius"]) == (deployed(text), 1)
        words = text.split()
        for at, skip in product(range(len(words)), (0, 1)):
            answers.add(deployed(" ".join([*words[:at], "bad", *words[at + skip :]])))
    assert answers == {"1", ABSTAINED}


@pytest.mark.parametrize("defence", ["deletion", "deletion:word:0.8:3", "unicode,deletion"])
def test_a_vote_is_the_exact_majority_or_an_abstention(defence):
    model = seqfool.defend(lambda text: "good" in text, defence)
    # With n of the word, its exact share is 1 - 0.8^n: 0.2, 0.36, 0.488, 0.59 and 0.67.
    texts = ["good " * n for n in range(1, 6)]
    assert model(texts) == ["0", "0", ABSTAINED, "1", "1"]
    margins = model.rate(list(map(Input.of, texts)), [model.answer("1")] * 5).margins[:, 0]
    assert margins.tolist() == sorted(margins.tolist())
    assert margins[2] < 0 < margins[3]


def test_an_abstention_is_never_right_or_robust():
    model, text = seqfool.defend(lambda text: "good" in text, "deletion"), "good good good"
    assert seqfool.evaluate(model, [{"text": text, "label": 0}])["accuracy"] == 0
    assert not seqfool.certify(model, text, edits="delete", position=4)[0]["certified"]
    (result,) = seqfool.attack(model, "good " * 4, method="exhaustive", edits="swap", position=0)
    assert (result.status, result.adversarial_output) == ("success", ABSTAINED)


def test_a_smoothed_model_is_asked_again_and_is_not_smoothed_twice():
    liked = {"good"}
    model = seqfool.defend(lambda text: not liked.isdisjoint(text.split()), "deletion")
    assert model("good " * 9) == "1"
    liked.clear()
    assert model("good " * 9) == "0"
    with pytest.raises(seqfool.InputError, match="smoothed twice"):
        seqfool.certify(model, "good", method="deletion")


def test_the_deletion_defence_is_the_majority_and_never_wavers():
    model = seqfool.defend(toys.count_good, "deletion:word:0.5:400")
    texts = ["good good good x", "x y z", "good x"]
    found = seqfool.predict(model, texts)
    assert [each.output for each in found[:2]] == ["1", "0"]
    assert found[0].top[0]["probability"] == pytest.approx(1 - 0.5**3, abs=0.05)
    again = seqfool.predict(toys.count_good, texts[::-1], defence="deletion:word:0.5:400")
    assert [each.top for each in again[::-1]] == [each.top for each in found]


def test_the_smoothed_classifier_can_be_attacked():
    options = {"defence": "deletion:word:0.3:20"}
    (result,) = seqfool.attack(toys.model("module"), "the film is good", **options)
    assert result.status == "success"
    outputs = toys.outputs(toys.model("module"), [result.text, result.adversarial], **options)
    assert outputs == [result.output, result.adversarial_output]
    assert result.gradients


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ptb-lstm", "--method", "deletion"], "for classifiers"),
        (["ptb-lstm", "--radius", "3"], "the limit is"),
        (["toys:count_good", "--radius", "0"], "at least 1"),
        (["toys:count_good", "--samples", "9"], "not for --method exact"),
        (["toys:count_good", "--method", "deletion", "--alphabet", "ascii"], "not for --method"),
        (["toys:count_good", "--method", "deletion", "--alpha", "0"], "between 0 and 1"),
        (["toys:count_good", "--method", "deletion", "--defence", "unicode,deletion"], "first"),
    ],
)
def test_bad_options_are_explained(arguments, message, cli):
    outcome = cli("certify", arguments[0], "it is good", *arguments[1:])
    assert outcome.status == 2
    assert message in outcome.err
