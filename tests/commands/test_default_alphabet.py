"""An attack's default typos keep the meaning, and nothing that proves or gates rests on them."""

import json
from dataclasses import replace
from itertools import count

import pytest
import toys
from live_server import serving
from task_toys import TOYS

import seqfool
from seqfool.commands.attack.alphabet import ONLY_HUMAN_TYPOS
from seqfool.core.result import TOO_NOISY
from seqfool.core.words import is_plain_typo
from seqfool.edits.languages import ENGLISH

pytestmark = pytest.mark.usefixtures("default_alphabet")

TEXT = "a slow film"


def dazzled(text):
    """Only a typo that makes another word breaks it."""
    return "glow" in text.split()


def knows_slow(text):
    return "slow" in text.split()


def settings(model=dazzled, text=TEXT, **options):
    run = seqfool.attack(model, text, max_edits=1, max_queries=2, **options)
    return run.description["settings"]


def test_the_default_break_is_a_typo_that_makes_no_other_word():
    (result,) = seqfool.attack(knows_slow, TEXT)
    assert result.status == "success"
    assert result.adversarial.startswith("a s")
    assert is_plain_typo(TEXT, result.adversarial, ENGLISH.real_words())


def test_the_wider_set_is_tried_on_request_and_the_narrower_verdict_says_so(tmp_path):
    options = {"max_edits": 1, "effort": "max", "figures": False}
    (wide,) = seqfool.attack(dazzled, TEXT, alphabet="letters", **options)
    assert (wide.adversarial, wide.notes) == ("a glow film", [])
    (narrow,) = seqfool.attack(dazzled, TEXT, out=tmp_path / "run", **options)
    assert (narrow.status, narrow.notes) == ("robust", [ONLY_HUMAN_TYPOS])
    assert ONLY_HUMAN_TYPOS in seqfool.report(tmp_path / "run", tmp_path / "a.xml").read_text()
    assert "as people do" in seqfool.report(tmp_path / "run", tmp_path / "a.md").read_text()


def test_a_row_without_such_a_typo_is_untested_and_names_the_remedy():
    (result,) = seqfool.attack(dazzled, "it is 42")
    assert (result.status, result.notes[-1]) == ("untested", ONLY_HUMAN_TYPOS)


def test_no_proof_or_gate_passes_on_the_narrower_set():
    assert not seqfool.certify(dazzled, TEXT)[0]["certified"]
    assert seqfool.attack(dazzled, TEXT, method="exhaustive")[0].adversarial == "a glow film"
    assert not seqfool.audit(dazzled, [TEXT], only="any_edit", fail_under=0.01)["passed"]
    # No person is likely to make this typo, and an attacker may.
    odd = seqfool.audit(lambda text: "xlow" in text, [TEXT], only="typos", fail_under=0.01)
    assert odd["verdict"] == "failed"


@pytest.mark.parametrize(
    "options",
    [{"non_word": True}, {"non_word": False}, {"keep_ends": True}, {"position": 2}],
    ids=str,
)
def test_options_that_choose_the_edits_start_from_every_letter(options):
    assert settings(**options)["alphabet"] == "letters"


def test_the_classic_experiments_and_foreign_text_keep_every_letter():
    assert settings(toys.model("spell-lstm"))["alphabet"] == "letters"
    assert settings(toys.model("ptb-lstm"), unit="char", defence="unicode")["alphabet"] == "letters"
    assert settings(text="das ist ein sehr langsamer Film und nicht gut")["alphabet"] == "letters"


@pytest.mark.parametrize("name", TOYS)
def test_every_task_takes_the_default(name):
    toy = replace(TOYS[name])  # A model that another test loaded keeps that test's default.
    run = seqfool.attack(toy.model, toy.rows, field="text", max_queries=20, **toy.goal)
    assert run.description["settings"]["alphabet"] == "human"
    for row, result in zip(toy.rows, run, strict=True):
        assert result.status != "error"
        assert result.status != "success" or toy.is_broken(row, result.adversarial)


def test_the_page_attacks_with_human_typos_and_proves_with_every_letter():
    with serving(dazzled) as client:
        assert client.ask("break", row={"text": TEXT})["row"] is None
        assert client.ask("prove", row={"text": TEXT})["row"]["text"] == "a glow film"


def test_the_default_is_the_plan_that_naming_it_gives():
    by_default, named = (
        seqfool.attack(toys.model("bert"), ["the good film", "some cats"], edits="swap,case", **own)
        for own in ({}, {"alphabet": "human"})
    )
    assert by_default.description == named.description
    assert toys.without_time(by_default) == toys.without_time(named)
    assert not settings(edits="case")["one_per_word"]


@pytest.mark.parametrize(("alphabet", "status"), [("letters", "success"), ("human", "robust")])
def test_a_stored_run_resumes_with_its_own_edits(alphabet, status, tmp_path):
    options = {"max_edits": 1, "effort": "max", "figures": False, "out": tmp_path}
    seqfool.attack(dazzled, [TEXT, "so slow"], alphabet=alphabet, **options)
    path = tmp_path / "results.jsonl"
    path.write_text(path.read_text().splitlines(True)[0])
    resumed = seqfool.attack(dazzled, [TEXT, "so slow"], **options)
    assert [each.status for each in resumed] == [status] * 2
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["alphabet"] == alphabet


def test_a_row_that_is_too_noisy_to_test_does_not_blame_the_typos():
    replies = count()
    (result,) = seqfool.attack(lambda text: f"n{next(replies)}", TEXT, samples=8, returns="label")
    assert result.notes[-1] == TOO_NOISY
