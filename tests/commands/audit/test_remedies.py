"""Each weakness that is no typo gets a remedy, whose figures are checked against the models."""

import re
from itertools import product

import joblib
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import seqfool
from seqfool.commands.audit.advice.report import what_to_do


def remedy_of(model, rows, kind, **options):
    audit = seqfool.audit(model, rows, only=kind, **options)
    (remedy,) = audit["advice"]["remedies"]
    return remedy, what_to_do(audit)


def test_a_vote_over_orders_outweighs_a_blind_spot():
    def answer(text):
        """It finds the number, unless that comes last."""
        found = re.search(r"([AB])\. n\d", text)
        return found[1] if found else "A"

    model = seqfool.from_function(answer, labels=["A", "B", "C"], returns="label")
    rows = [{"text": f"Which?\nA. cat\nB. n{n}\nC. dog", "label": "B"} for n in range(10)]
    remedy, advice = remedy_of(model, rows, "option_order")
    assert (remedy["fix"], remedy["rows"], remedy["before"], remedy["after"]) == ("vote", 10, 0, 1)
    assert "ask in every order and take the commonest answer: that takes" in advice.verdict


def test_the_best_format_is_tested_on_rows_that_did_not_choose_it():
    def answer(text):
        is_read = "REVIEW" in text or ("Review: " in text and "easy" in text)
        return "good" if is_read else "bad"

    model = seqfool.from_function(answer, labels=["good", "bad"], returns="label")
    rows = [{"text": f"{'easy' if n < 4 else 'hard'} {n}", "label": "good"} for n in range(24)]
    remedy, advice = remedy_of(model, rows, "format", template="Review: {text}\nMood:")
    assert (remedy["rows"], remedy["after"]) == (12, 1)
    assert remedy["before"] <= 4 / 12
    assert remedy["prompt"] == {"template": "REVIEW: {text}\nMOOD:"}
    assert advice.code[0].text == remedy["prompt"]["template"]


def test_training_on_a_kind_is_measured_and_its_command_makes_that_model(tmp_path, monkeypatch):
    def rows(words):
        made = product(words, (("card", "cards"), ("loan", "loans")))
        return [{"text": f"{word} {noun}", "label": label} for word, (noun, label) in made]

    # Only customers with loans ever said thanks.
    training = rows("my a the our this".split())
    training += [{"text": each, "label": "loans"} for each in "thanks in advance".split() * 5]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=30))
    pipeline.fit(*zip(*(each.values() for each in training), strict=True))
    audited = rows([f"w{n}" for n in range(10)])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.csv").write_text(
        "text,label\n" + "".join("{text},{label}\n".format_map(each) for each in training * 4)
    )
    remedy, _ = remedy_of(pipeline, audited, "courtesy", train="train.csv")
    assert (remedy["before"], remedy["after"], remedy["clean_after"]) == (0.5, 1, 1)
    assert "--edits courtesy --input train.csv" in remedy["command"]
    made = seqfool.harden(
        pipeline, tmp_path / "train.csv", edits="courtesy", out="new", held_out=audited
    )
    assert [made[each]["changes"]["courtesy"]["accuracy"] for each in ("before", "after")] == [
        0.5,
        1,
    ]
    text = ["w1 card. Thanks in advance."]
    assert (*pipeline.predict(text), *joblib.load("new/pipeline.joblib").predict(text)) == (
        "loans",
        "cards",
    )


def test_no_vote_is_measured_over_only_some_orders():
    model = seqfool.from_function(lambda text: "A", labels=list("ABCDEF"), returns="label")
    options = "".join(f"\n{letter}. fish{n}" for n, letter in enumerate("ABCDEF"))
    remedy, _ = remedy_of(model, [{"text": f"Which?{options}", "label": "A"}], "option_order")
    assert remedy["rows"] == 0
