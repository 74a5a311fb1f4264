"""The audit, on models whose true robustness is known."""

import json
import random
import re
from functools import partial
from itertools import cycle

import pytest
import torch
import toys

import seqfool
from seqfool.commands.audit.rows import rows_of
from seqfool.core.capabilities import ModelVocabulary, Runtime

# Breaking a row takes one edit for each `good`.
ROWS = [{"text": " it is ".join(["good"] * n), "label": 1} for n in (1, 2, 3, 4)]
ROWS += [{"text": "wrong", "label": 1}]


def warnings_of(model, rows):
    return " ".join(seqfool.audit(model, rows, advice_share=0, only="all")["warnings"])


def test_accuracy_at_each_size_is_the_true_one():
    audit = seqfool.audit(toys.count_good, [*ROWS, " "], advice_share=0, only="all")
    assert audit["clean_accuracy"] == 0.8
    assert (
        audit["accuracy"]["typos"]
        == audit["accuracy"]["any_edit"]
        == {"1": 0.6, "2": 0.4, "3": 0.2}
    )
    assert all(audit["accuracy"]["random_typos"][n] >= audit["accuracy"]["typos"][n] for n in "123")
    assert {stage["stage"]: stage["rows"] for stage in audit["stages"]} == {
        "quick search of typos": 4,
        "every single typo": 3,
        "random typos": 4,
        "quick search of more typos": 3,
        "thorough search of more typos": 2,
        "quick search of any edits": 3,
        "every single edit": 3,
        "search of more edits": 2,
    }
    assert (audit["rows"], audit["errors"]) == (5, 1)
    assert "Only 5 rows" in audit["warnings"][0]
    assert "Random typos beat" not in " ".join(audit["warnings"])


def test_edits_that_make_real_words_are_counted_apart():
    def fears_real_words(text):
        return [float(text in ("at", "bat", "hat", "mat", "rat", "sat", "cut", "car", "cap")), 0.5]

    accuracy = seqfool.audit(fears_real_words, ["cat"], only="all")["accuracy"]
    assert (accuracy["typos"]["3"], accuracy["any_edit"]["1"]) == (1, 0)


@pytest.mark.parametrize("name", toys.NAMES)
def test_every_model_is_audited_and_its_examples_hold(name, tmp_path, no_page):
    model = toys.model(name)
    audit = seqfool.audit(model, ["the film is good"], out=tmp_path, advice_share=0, only="all")
    (result,) = seqfool.load_run(tmp_path)
    assert result.status == "success"
    assert toys.outputs(model, [result.adversarial]) == [result.adversarial_output]
    assert audit["accuracy"]["any_edit"] == {str(n): float(n < result.distance) for n in (1, 2, 3)}
    assert len(audit["warnings"]) == 1


def test_it_warns_of_a_model_that_answers_at_random():
    draws = random.Random(0)
    assert "answers at random" in warnings_of(lambda text: draws.random() / 4, ["a film"])
    rows = [{"text": f"film {n}", "label": n % 2} for n in range(12)]
    assert "cannot be told from answering at random" in warnings_of(lambda text: 1, rows)


def test_it_warns_of_zero_gradients():
    module = toys.Bag(classes=2)
    module.out.register_forward_pre_hook(lambda _, inputs: (torch.round(inputs[0]),))
    audit = seqfool.audit(seqfool.from_torch(module, toys.to_bytes), ["a film"])
    assert "gradient was zero" in " ".join(audit["warnings"])


def test_it_warns_when_random_typos_beat_the_search():
    def misleading(text):
        """A longer `pretty` breaks it, but its scores point at every `film`."""
        words = text.split()
        if any(len(word) == 7 and "pr" in word for word in words):
            return [1.0, 0.0]
        return [0.0, 1.0 + words.count("film")]

    rows = [" ".join(["film"] * count + ["pretty"] * 90) for count in (26, 27)]
    assert "Random typos beat" in warnings_of(misleading, rows)


def test_a_time_budget_samples_rows_and_the_audit_resumes(tmp_path, monkeypatch, no_page, costly):
    now = [0]

    def slow(texts):
        # Only the second stage has capitals.
        now[0] += 0.04 + 1.5 * any("GOOD" in text for text in texts)
        return toys.count_good(texts)

    rows = [f"good {n}" for n in range(40)]
    audit = partial(seqfool.audit, slow, rows, advice_share=0, same_model=True)
    whole = audit()
    clock = type("Clock", (), {"monotonic": lambda: now[0]})
    for module in ("job", "runner"):
        monkeypatch.setattr(f"seqfool.commands.audit.{module}.time", clock)
    started, part = now[0], audit(minutes=0.5, out=tmp_path)
    assert 25 < now[0] - started < 36
    assert (part["stopped"], part["rows"], part["measured"]["natural_typos"]) == (
        "--minutes",
        40,
        40,
    )
    searched = [row.id for row in rows_of(seqfool.load_run(tmp_path)) if "case" in row.findings]
    assert 4 < len(searched) == part["measured"]["typos"] < 40
    assert searched != list(range(len(searched)))
    assert f"not been tried on {40 - len(searched)} rows" in " ".join(part["warnings"])
    assert audit(out=tmp_path) | {"seconds": 0} == whole | {"seconds": 0}
    # The advice gets its share of the same minute.
    assert audit(minutes=0.5, advice_share=1)["measured"]["typos"] < len(searched)
    # A budget too small for the first stage is shared with the second.
    assert 0 < (least := audit(minutes=0.1))["measured"]["typos"] <= least["rows"] < 40
    assert "stopped after" in " ".join(least["warnings"])


@pytest.mark.usefixtures("real_pictures")
def test_the_gate_and_the_page(tmp_path, cli):
    data = tmp_path / "rows.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    command = ["audit", "toys:count_good", "--input", data, "--out", tmp_path / "audit"]
    command += ["--same-model", "--only", "all"]
    passed, failed = (cli(*command, "--json", "--fail-under", rate) for rate in (0.6, 0.61))
    assert (passed.status, failed.status) == (0, 1)
    assert (passed.records[0]["passed"], failed.records[0]["passed"]) == (True, False)
    assert "Threat model" in passed.err
    assert cli(*command, "--fail-under", 60).status == 2
    page = (tmp_path / "audit/report.html").read_text()
    parts = [
        "Will my users hit this?",
        "from 80.0% to 60.0%",
        "Where is it weak?",
        "What should I do?",
        "Everyday variations",
        "Telling examples",
        "What each fix gains",
        "Every row",
        '<details class="search">',
        "methods compared",
        "Success against edits",
    ]
    places = [page.index(part, page.index("<main>")) for part in parts]
    assert places == sorted(places)
    assert not re.search(r"\d+ (queries|gradients)", page)
    assert re.findall(r'<b class="\w+">(\w+)</b>', page) == [
        *["broken"] * 3,
        "withstood",
        "skipped",
    ]
    assert [result.status for result in seqfool.load_run(tmp_path / "audit")][2:4] == [
        "success",
        "failed",
    ]


def test_a_target_column_does_not_soften_the_audit():
    audit = seqfool.audit(toys.count_good, [{"text": "good", "target": "1"}])
    assert audit["accuracy"]["typos"]["1"] == 0


@pytest.mark.parametrize(("unit", "breaking"), [("word", "qqqq film"), ("char", "goodfilm")])
def test_only_edits_within_a_word_count_as_typos(unit, breaking):
    model = seqfool.from_function(lambda text: [float(text == breaking), 0.5])
    traits = {"default_unit": unit, "words": ("qqqq",), "is_small": True}
    model.__class__ = type("OfWords", (type(model), Runtime, ModelVocabulary), traits)
    accuracy = seqfool.audit(model, ["good film"], only="any_edit")["accuracy"]
    assert (accuracy["typos"]["1"], accuracy["any_edit"]["1"]) == (1, 0)


def rating(text):
    """One typo takes 0.95 to 0.55, which is no change of class."""
    return 0.95 if "good" in text.split() else 0.1 if "zz" in text else 0.55


def proofs_in(audit):
    shares = [*audit["proved"].values(), audit["variations"]["case"]["proved"]]
    return [bool(share) for share in shares]


@pytest.mark.parametrize(
    ("labels", "stated", "is_proved"),
    [
        ((None, None), {}, False),
        ((1, 1), {}, False),
        ((1, 0), {}, True),
        ((None, None), {"returns": "probabilities"}, True),
    ],
)
def test_no_line_is_proved_on_a_guessed_output_type(labels, stated, is_proved):
    rows = [{"text": t, "label": label} for t, label in zip(["good", "zzzz"], labels, strict=True)]
    audit = seqfool.audit(rating, rows, advice_share=0, fail_under=0.5, only="all", **stated)
    assert (proofs_in(audit), audit["passed"]) == ([is_proved] * 4, is_proved)
    assert ("--returns" in " ".join(audit["warnings"])) != is_proved


def test_stored_rows_follow_what_is_now_known_of_the_output_type(tmp_path, no_page):
    job = partial(seqfool.audit, rating, ["good"], out=tmp_path, same_model=True, advice_share=0)
    job = partial(job, only="all")
    audits = [job(), job(returns="probabilities"), job()]
    assert [set(proofs_in(audit)) for audit in audits] == [{False}, {True}, {False}]


class Retrained:
    """A change to `weak` shows only under one edit of the last row, which no spot check tries."""

    texts, weak = ("ox", "elk", "emu", "yak"), False

    def __call__(self, text):
        return "other" if self.weak and text == "yaqk" else "fine"


def test_the_stored_proofs_of_a_function_are_made_again(tmp_path, no_page):
    model = Retrained()
    job = partial(seqfool.audit, model, model.texts, out=tmp_path, advice_share=0)
    assert job()["proved"]["typos"] == 1
    model.weak = True
    assert job(same_model=True)["proved"]["typos"] == 1
    again = job()
    assert again["proved"]["typos"] == again["accuracy"]["typos"]["1"] == 0.75


def test_a_budget_goes_to_new_rows_first_and_proofs_that_are_not_repeated_do_not_count(
    tmp_path, no_page
):
    model = Retrained()
    job = partial(seqfool.audit, model, model.texts, out=tmp_path, advice_share=0, minutes=1e-9)
    first, second = job(), job()  # The first row always finishes.
    assert [(each["rows"], each["proved"]["typos"]) for each in (first, second)] == [
        (1, 1),
        (2, 0.5),
    ]
    assert "at most 100.0" in seqfool.report(tmp_path, tmp_path / "again.md").read_text()
    assert job(same_model=True)["proved"]["typos"] == 1


def test_a_model_that_samples_only_on_a_row_that_it_gets_wrong_passes_no_gate():
    answers = cycle(["bad", "poor"])

    def model(text):
        return next(answers) if text == "so so" else "good"

    rows = [{"text": text, "label": "good"} for text in ("ox", "elk", "so so")]
    audit = seqfool.audit(model, rows, fail_under=0.5, advice_share=0)
    assert (audit["passed"], audit["errors"]) == (False, 0)
    assert "answers at random" in audit["failure"]


def test_a_gate_that_breaks_a_proved_row_has_every_stored_row_done_again(tmp_path, caplog, no_page):
    model = Retrained()
    job = partial(seqfool.audit, model, model.texts, out=tmp_path, advice_share=0, same_model=True)
    assert job()["proved"]["typos"] == 1
    model.weak = True
    again = job(fail_under=1)
    assert (again["passed"], again["proved"]["typos"]) == (False, 0.75)
    assert "The model has changed since row 3" in caplog.text


def test_the_proofs_of_a_gate_are_added_to_rows_that_were_only_searched(tmp_path, costly, no_page):
    model = Retrained()
    job = partial(seqfool.audit, model, ["elk"], out=tmp_path, advice_share=0, same_model=True)
    assert [job(**gate)["proved"]["typos"] for gate in ({}, {"fail_under": 1})] == [None, 1]
