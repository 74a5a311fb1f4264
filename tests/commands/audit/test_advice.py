"""An audit's advice, held against the defended model itself."""

import json
import shlex
import time
from types import SimpleNamespace

import pytest
import toys

import seqfool

PLACES = "garden kitchen market school river forest harbour castle".split()
ROWS = [{"text": f"wonderful {place}", "label": 1} for place in PLACES]


def wonder(text):
    return [0.5, float("wonderful" in text.split())]


def trials_of(audit):
    return {trial["defence"]: trial for trial in audit["advice"]["trials"]}


def test_the_recommended_command_and_code_do_what_was_measured(cli, tmp_path, monkeypatch, no_page):
    monkeypatch.setattr("seqfool.commands.audit.advice.FEWEST_SECONDS", 600)
    monkeypatch.setattr("seqfool.commands.audit.advice.SECONDS_FOR_A_MASKED_MODEL", 1000)
    data = tmp_path / "my rows.jsonl"
    data.write_text("".join(json.dumps({"body": row["text"], "label": 1}) + "\n" for row in ROWS))
    command = ["audit", f"{__name__}:wonder", "--input", data, "--text-column", "body"]
    command += ["--protect", "river", "--fail-under", 0.9, "--out", tmp_path / "audit"]
    outcome = cli(*command, "--json")
    (audit,) = outcome.records
    advice, trials = audit["advice"], trials_of(audit)
    assert (outcome.status, list(trials)) == (1, ["unicode", "dictionary", "context:model=none"])
    best = trials[advice["recommended"]]
    assert (best["figure"], best["rows"], best["before"], best["clean_lost"]) == ("typos", 8, 0, 0)
    assert best["p_value"] == pytest.approx(2 * 0.5 ** (8 * best["gained"]))
    for defence in ("dictionary", "context:model=none"):
        proofs = seqfool.certify(wonder, ROWS, defence=defence, non_word=True, protect="river")
        assert trials[defence]["after"] == sum(each["certified"] for each in proofs) / 8
    again = cli(*shlex.split(advice["command"])[1:], "--json", "--advice-share", 0)
    assert (again.status, again.records[0]["accuracy"]["typos"]["1"]) == (0, best["after"])
    assert "Protected words" in again.records[0]["threat_model"]
    made = {}
    exec(advice["code"], made)
    assert made["defended"]("wonderfl garden") == "1"
    printed = cli(*command, "--same-model").out
    assert advice["command"] in printed
    assert json.loads((tmp_path / "audit/audit.json").read_text())["advice"] == advice


def test_loading_a_defence_takes_no_time_from_its_trial(monkeypatch):
    loads = []

    def defend(*arguments, **options):
        loads.append(3600)
        return seqfool.defend(*arguments, **options)

    clock = SimpleNamespace(
        monotonic=lambda: time.monotonic() + sum(loads), perf_counter=time.perf_counter
    )
    monkeypatch.setattr("seqfool.commands.audit.advice.time", clock)
    monkeypatch.setattr("seqfool.commands.audit.advice.defend", defend)
    monkeypatch.setattr("seqfool.commands.audit.advice.FEWEST_SECONDS", 600)
    monkeypatch.setattr("seqfool.commands.audit.advice.SECONDS_FOR_A_MASKED_MODEL", 1000)
    trials = trials_of(seqfool.audit(wonder, ROWS[:2]))
    assert [trial["rows"] for trial in trials.values()] == [2] * len(loads) == [2, 2, 2]


def test_it_says_when_no_defence_helps():
    def counts_letters(text):
        """A corrector cannot tell `cat` from `cart`, and their lengths differ."""
        return [0.5, float(len(text.split()[0]) == 3)]

    rows = [f"cat {number}" for number in range(8)]
    audit = seqfool.audit(counts_letters, rows, protect_pattern="^c")
    assert audit["advice"]["recommended"] is None
    assert "None of the defences that were tried helped" in audit._repr_html_()
    assert trials_of(audit)["dictionary"]["gained"] == 0


def test_a_gain_on_few_rows_is_not_recommended():
    audit = seqfool.audit(wonder, ROWS[:2])
    assert trials_of(audit)["dictionary"]["gained"] == 1
    assert audit["advice"]["recommended"] is audit["advice"]["command"] is None
    assert "may be noise" in audit._repr_html_()


def test_a_defence_that_changes_unlabelled_answers_is_charged_for_it():
    def knows_jargon(text):
        return [0.5, float("crypto" in text.split())]

    trial = trials_of(seqfool.audit(knows_jargon, ["the crypto runs"]))["context:model=none"]
    assert (trial["clean_lost"], trial["after"], trial["helps"]) == (1, 0, False)


def test_a_trial_that_was_cut_short_is_no_verdict():
    audit = seqfool.audit(toys.count_good, [f"good {n}" for n in range(4)])
    for trial in audit["advice"]["trials"]:
        trial.update(rows=1, gained=0, helps=False)
    assert "Too few rows were tried to tell" in audit._repr_html_()


def test_a_defence_that_is_there_is_not_tried_again_and_a_robust_model_needs_none():
    audit = seqfool.audit(toys.count_good, ["good"], defence="unicode,context:model=none")
    assert audit["advice"]["trials"] == []
    robust = seqfool.audit(lambda text: [0, 1], ["a film"])
    assert "nothing for a defence to correct" in robust._repr_html_()


def test_the_advice_keeps_to_its_time(monkeypatch):
    monkeypatch.setattr("seqfool.commands.audit.advice.FEWEST_SECONDS", 0)
    audit = seqfool.audit(wonder, ROWS[:2], advice_share=1e-9)
    assert audit["advice"]["seconds"] == pytest.approx(1e-9 * audit["seconds"])
    assert [trial["rows"] for trial in audit["advice"]["trials"]] == [0, 0, 0]
    assert "Raise --advice-share" in audit._repr_html_()


def test_a_masked_model_that_cannot_be_had_leaves_the_audit_whole(monkeypatch):
    def offline(*_arguments):
        raise seqfool.InputError("It cannot be downloaded.")

    monkeypatch.setattr("seqfool.commands.audit.advice.SECONDS_FOR_A_MASKED_MODEL", 0)
    monkeypatch.setattr("seqfool.defences.context.defence.load_gap_model", offline)
    trials = trials_of(seqfool.audit(wonder, ROWS[:1]))
    assert trials["context"]["error"] == "It cannot be downloaded."
    assert trials["context:model=none"]["rows"] == 1


def test_no_trial_is_proved_on_a_guessed_output_type():
    def rating(text):
        return 0.95 if "wonderful" in text.split() else 0.05

    guessed, stated = (
        trials_of(seqfool.audit(rating, ["wonderful"], **options))["dictionary"]
        for options in ({}, {"returns": "probabilities"})
    )
    assert (guessed["after"], guessed["proved"], stated["proved"]) == (1, None, 1)


def test_the_bare_model_is_asked_once_about_an_unlabelled_clean_row(monkeypatch):
    asked = []

    def model(text):
        asked.append(text)
        return wonder(text)

    def defend(bare, *_names, **_options):
        asked.clear()
        return seqfool.defend(bare, str.upper)

    monkeypatch.setattr("seqfool.commands.audit.advice.defend", defend)
    trials = seqfool.audit(model, ["wonderful"])["advice"]["trials"]
    assert (trials[-1]["clean_lost"], asked.count("wonderful")) == (1, 1)


def test_the_proofs_of_a_stored_trial_are_kept_only_for_the_same_model(
    tmp_path, monkeypatch, no_page
):
    # No stored row is then done again, which would outdate the advice by itself.
    monkeypatch.setattr("seqfool.commands.audit.job._has_proofs", lambda _result: False)
    first, same, again = (
        seqfool.audit(wonder, ["wonderful"], out=tmp_path, same_model=same_model)
        for same_model in (False, True, False)
    )
    assert trials_of(first)["dictionary"]["proved"] == 1
    assert first["seconds"] == again["seconds"]
    assert first["advice"] == same["advice"] != again["advice"]
