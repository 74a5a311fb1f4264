"""One table: every method and every command on a tiny model of every task."""

import json
import pickle

import pytest
import toys
from task_toys import TOYS

import seqfool
from seqfool.reporting.figures import Figure
from seqfool.search.plan import FOR_ANY_UNIT

NEED_GRADIENTS = ["fgsm", "fgsm-sign", "deepfool", "deepfool-top5", "hotflip"]
TABLE = [
    (name, method)
    for name, toy in TOYS.items()
    for method in FOR_ANY_UNIT
    if toy.has_gradients or method not in NEED_GRADIENTS
]
ONE_OF_EACH_TASK = {
    "classifier in a template", "multilabel", "number", "tagger", "reader", "retrieval",
    "ranking by a function", "prompted reply", "prompted function with a pattern",
}  # fmt: skip
"""Rendering figures and trying defences for an audit's advice are slow, and depend on the task."""
assert TOYS.keys() >= ONE_OF_EACH_TASK


def attacked(toy, rows, **options):
    return seqfool.attack(toy.model, rows, **toy.goal, **options)


@pytest.mark.parametrize(("name", "method"), TABLE)
def test_every_method_finds_a_break_that_the_plain_model_confirms(name, method):
    toy = TOYS[name]
    max_edits = 1 if method == "exhaustive" else 10
    options = {"method": method, "field": "text", "max_edits": max_edits, "max_queries": 3000}
    (result,) = attacked(toy, toy.rows[:1], **options)
    assert result.status == "success", result
    assert toys.applied(result.text, result.edits) == result.adversarial
    assert toy.is_broken(toy.rows[0], result.adversarial)
    assert not toy.is_broken(toy.rows[0], result.text)
    if method in (*NEED_GRADIENTS, "guided"):
        assert (result.gradients > 0) == toy.has_gradients


@pytest.mark.parametrize("name", TOYS)
def test_a_proof_agrees_with_brute_force(name):
    toy, verdicts = TOYS[name], set()
    for number, row in enumerate(toy.rows):
        text = row["text"]
        for at in range(number % 2, len(text), 2):
            options = {"method": "exhaustive", "edits": "delete", "position": at}
            (result,) = attacked(toy, [row], **options)
            is_broken = toy.is_broken(row, text[:at] + text[at + 1 :])
            assert result.status == ("success" if is_broken else "robust"), (text, at)
            verdicts.add(is_broken)
    assert verdicts == {True, False}


@pytest.mark.parametrize("name", [name for name, toy in TOYS.items() if toy.target])
def test_a_target_is_reached(name):
    toy = TOYS[name]
    (result,) = seqfool.attack(toy.model, toy.rows[:1], target=toy.target, max_queries=2000)
    assert (result.status, result.target) == ("success", toy.target)
    assert result.adversarial_output != result.output


@pytest.mark.parametrize("name", TOYS)
def test_results_do_not_depend_on_pooling_or_on_a_copy_of_the_model(name):
    toy, options = TOYS[name], {"max_edits": 2, "max_queries": 24}

    def found(model, **compute):
        run = seqfool.attack(model, toy.rows, **toy.goal, **options, **compute)
        assert all(result.queries for result in run)
        return [(result.status, result.adversarial) for result in run]

    sent_to_a_worker = pickle.loads(pickle.dumps(toy.model))
    assert found(toy.model) == found(sent_to_a_worker, pool=3)


@pytest.mark.parametrize("name", TOYS)
def test_a_run_is_saved_shown_resumed_and_replayed(name, tmp_path, caplog, monkeypatch, request):
    saved_blank = Figure.render
    if name in ONE_OF_EACH_TASK:
        request.getfixturevalue("real_pictures")
    toy, folder = TOYS[name], tmp_path / "run"
    options = {**toy.loading, **toy.goal, "out": folder}
    first = toys.without_time(seqfool.attack(toy.build(), toy.rows, **options))
    assert "some figures are not" not in caplog.text
    assert "<ins>" in (page := (folder / "report.html").read_text()) or "<del>" in page
    lines = (folder / "results.jsonl").read_text().splitlines(keepends=True)
    (folder / "results.jsonl").write_text(lines[0])
    monkeypatch.setattr(Figure, "render", saved_blank)
    resumed = seqfool.attack(toy.build(), toy.rows, **options, figures=False)
    assert toys.without_time(resumed) == first
    assert toys.without_time(seqfool.load_run(folder)) == first
    (cell,) = seqfool.transfer(folder, toy.model)
    assert cell["transferred"] == cell["rows"] == cell["successes"] > 0
    assert seqfool.export(folder, tmp_path / "run.csv").exists()


@pytest.mark.parametrize("name", TOYS)
def test_evaluate_audit_and_certify_agree(name, tmp_path):
    toy = TOYS[name]
    scores = seqfool.evaluate(toy.model, toy.rows)
    assert (scores["rows"], scores.get("accuracy", 1)) == (len(toy.rows), 1)
    advice = {} if name in ONE_OF_EACH_TASK else {"advice_share": 0}
    audit = seqfool.audit(toy.model, toy.rows, **toy.goal, **advice, out=tmp_path, fail_under=1)
    assert (audit["clean_accuracy"], audit["errors"], audit["passed"]) == (1, 0, False)
    assert list(audit["metrics"]) == list(toy.model.task.metrics)
    for key, metric in audit["metrics"].items():
        assert metric["clean"] == pytest.approx(scores[key], abs=1e-4)
    assert json.loads((tmp_path / "audit.json").read_text())["metrics"] == audit["metrics"]
    (certificate,) = seqfool.certify(toy.model, toy.rows[:1], **toy.goal, field="text")
    assert not certificate["certified"]
    assert toy.is_broken(toy.rows[0], certificate["counterexample"]["text"])


@pytest.mark.parametrize("name", TOYS)
def test_a_defence_stands_before_every_task(name):
    toy = TOYS[name]
    options = {"alphabet": "invisible", "method": "exhaustive", "field": "text"}
    (result,) = attacked(toy, toy.rows[:1], defence="unicode", **options)
    assert result.status == "robust"


@pytest.mark.parametrize("name", TOYS)
def test_hardening_trains_the_model_or_says_why_not(name, tmp_path):
    toy = TOYS[name]
    options = {"out": tmp_path, "steps": 2, "audit_rows": 1, "learning_rate": 1e-3}
    if name.startswith("estimator"):  # tests/commands/harden has rows enough to refit these.
        with pytest.raises(seqfool.InputError, match=r"too few rows|train"):
            seqfool.harden(toy.model, toy.rows, out=tmp_path)
        return
    if name in ("retrieval", "similarity"):
        assert seqfool.harden(toy.model, toy.rows, **options)["trials"][0]["rows"] == 1
        assert seqfool.load(tmp_path, **toy.loading).fingerprint() != toy.model.fingerprint()
        return
    if not toy.can_be_hardened:
        with pytest.raises(seqfool.InputError, match="train"):
            seqfool.harden(toy.model, toy.rows, **options)
        return
    record = seqfool.harden(toy.model, toy.rows, **options)
    before, after = (seqfool.load_run(tmp_path / each).description for each in ("before", "after"))
    assert record["after"]["rows"] == 1
    assert before["model"]["fingerprint"] != after["model"]["fingerprint"]
    assert before["model"]["reading"] == after["model"]["reading"]
