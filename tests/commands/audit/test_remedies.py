"""Each weakness that is no typo gets a remedy, whose figures are checked against the models."""

import re
import shlex
from itertools import permutations, product

import joblib
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import seqfool
from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.advice.commands import Invocation
from seqfool.commands.audit.advice.remedies import VOTING
from seqfool.commands.audit.advice.report import what_to_do
from seqfool.options.declaring import picked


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
    assert "ask in several orders and take the commonest answer: that takes" in advice.verdict
    assert advice.code[0].text == VOTING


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


def test_the_advised_code_gives_the_measured_accuracy_in_every_order_of_a_long_list():
    def answer(text):
        """It finds the number only among the first few options, and else says A."""
        found = re.search(rf"([A-{text[0]}])\. n\d", text)
        return found[1] if found else "A"

    def asked(reach, items):
        return f"{reach}: which?" + "".join(map("\n{}. {}".format, "ABCDEF", items))

    model = seqfool.from_function(answer, labels=list("ABCDEF"), returns="label")
    reaches, items = "ADDDEEEE", "cat dog eel fox owl".split()
    rows = [{"text": asked(r, [f"n{n}", *items]), "label": "A"} for n, r in enumerate(reaches)]
    remedy, advice = remedy_of(model, rows, "option_order")
    assert "costs 12.5 points on clean text, so it is not advised" in advice.verdict
    exec(VOTING, made := {})

    def is_right_in_every_order(reach):
        def ask(shown):
            return shown["ABCDEF".index(answer(asked(reach, shown)))]

        orders = list(permutations(["n1", *items]))[::37]
        return all(made["vote"](ask, order) == "n1" for order in orders)

    assert (remedy["rows"], remedy["before"]) == (8, 0)
    assert remedy["after"] == sum(map(is_right_in_every_order, reaches)) / 8 == 7 / 8


def test_the_best_markers_are_found_where_the_rows_hold_the_options():
    def answer(text):
        return "B" if "(B)" in text or ("B. " in text and "easy" in text) else "A"

    model = seqfool.from_function(answer, labels=["A", "B"], returns="label")
    questions = [f"{'easy' if n < 4 else 'hard'} {n}?\nA. cat\nB. cod" for n in range(24)]
    remedy, advice = remedy_of(model, [{"text": q, "label": "B"} for q in questions], "format")
    assert (remedy["rows"], remedy["after"]) == (12, 1)
    assert advice.code[0].text.endswith("?\n(A) cat\n(B) cod")


def thanked(text):
    return "thanks" if "Thank" in text else "ball" if "bus" in text else "other"


def test_one_command_answers_every_kind_and_runs_as_it_is_shown(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "TRAINING_ROWS").write_text("it is good\nit is bad\n")
    audit = seqfool.audit(thanked, ["my card"], only="courtesy,distractor", returns="label")
    (code,) = (advice := what_to_do(audit)).code
    assert "seqfool cannot train this model" in advice.verdict
    assert "augment --edits distractor,courtesy" in code.text
    assert cli(*shlex.split(code.text)[1:]).status == 0
    given = Invocation("toys:bag", [], picked(AuditOptions, {"template": "Say: {text}"}), {})
    command = given.training_command(["courtesy"], "TRAINING_ROWS", can_train=True)
    assert "--template 'Say: {text}'" in command
    assert cli(*shlex.split(command)[1:], "--steps", 1).status == 0
