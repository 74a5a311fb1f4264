"""A model that samples gets few false breaks, its true ones are found, and it gets no proof."""

import json
from collections import Counter
from itertools import count
from random import Random

import pytest
from mock_server import running
from scipy.stats import fisher_exact

import seqfool
from seqfool.core.errors import SamplingError
from seqfool.core.example import Example
from seqfool.core.result import SAMPLED, TOO_NOISY
from seqfool.metrics.statistics import p_of_a_higher_rate
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.attack import start_search
from seqfool.search.plan import make_plan

TEXTS = [f"my card {n} broke" for n in range(40)]
LABEL = {"returns": "label", "alphabet": "letters"}
WORDINGS = ("It takes {} days.", "That will take {} days.")


def noisy(noise, broken=None, seed=0):
    """Say "no" at the rate `noise`, or at `broken` once the word "card" is spoilt."""
    random = Random(seed)

    def model(text):
        rate = noise if broken is None or "card" in text.split() else broken
        return "no" if random.random() < rate else "yes"

    return model


def at_random(kind):
    random = Random(kind)

    def model(text):
        n = random.choices(range(5), [12, 1, 1, 1, 1])[0]
        return {
            "label": f"label {n}",
            "text": random.choice(WORDINGS).format(n + 2),
            "json": dict(random.sample([("intent", "card"), ("days", n)], 2)),
        }[kind]

    return model


def statuses(run):
    return Counter(each.status for each in run)


@pytest.mark.parametrize("counts", [(3, 3, 0, 14), (5, 8, 4, 36), (0, 4, 2, 9), (7, 7, 9, 9)])
def test_the_p_value_is_fishers(counts):
    hits, trials, others, other_trials = counts
    table = [[hits, trials - hits], [others, other_trials - others]]
    assert p_of_a_higher_rate(*counts) == pytest.approx(fisher_exact(table, "greater").pvalue)


@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_the_test_alone_keeps_its_level_over_many_candidates(noise, monkeypatch):
    """Every candidate goes straight to the test, as if the search had chosen the luckiest."""
    monkeypatch.setattr("seqfool.search.sampling.SampledVerifier._is_promising", lambda *_: True)
    model = seqfool.load(noisy(noise), returns="label")
    plan, broken = make_plan(picked(SearchOptions, {"samples": 16}), model), 0
    for number in range(100):
        search, verifier = start_search(model, Example(number, "my card broke"), plan)
        edits = (search.space.sample(1, search.random).input for _ in range(40))
        broken += any(map(verifier.confirm, edits))
    assert broken <= 5


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (noisy(0.5), {"returns": "label", "max_edits": 2, "effort": "low"}),
        (noisy(0.1), {"returns": "label", "method": "random", "max_queries": 100}),
        (at_random("label"), {"returns": "label", "method": "exhaustive", "edits": "delete,swap"}),
        (at_random("text"), {"returns": "text", "reply_judge": "rules", "max_queries": 40}),
        (at_random("json"), {"returns": "json", "method": "charmer", "max_queries": 60}),
    ],
)
def test_a_model_that_ignores_its_input_is_seldom_broken_and_never_proved(model, options):
    run = seqfool.attack(model, TEXTS, alphabet="letters", **options)
    found = statuses(run)
    assert found["success"] <= 2
    assert found["failed"] >= 30
    assert not (found["robust"])
    assert not (found["error"])
    assert all(SAMPLED in each.notes for each in run if each.status == "failed")


@pytest.mark.parametrize("noise", [0.2, 0.5])
def test_one_text_alone_is_seldom_broken_by_chance(noise):
    model = seqfool.load(noisy(noise), returns="label")
    runs = (seqfool.attack(model, "a card", max_queries=8) for _ in range(100))
    assert sum(run[0].status == "success" for run in runs) <= 3


@pytest.mark.parametrize("noise", [0.05, 0.3])
def test_a_planted_break_is_found_and_the_noise_is_measured(noise):
    run = seqfool.attack(noisy(noise, 0.95), TEXTS, max_edits=1, **LABEL)
    found = [each for each in run if each.adversarial and "card" not in each.adversarial.split()]
    assert len(found) >= 36
    assert all(each.measures["p_value"] < 0.025 and each.output == "yes" for each in found)
    assert run.summary["noise"] == pytest.approx(noise, abs=0.05)
    assert {each.noise["samples"] for each in run} == {32}


def test_a_break_is_confirmed_on_new_replies_to_both_texts():
    asked = []

    def model(text):
        asked.append(text)
        return "yes" if "card" in text.split() else "no"

    (result,) = seqfool.attack(model, "card", samples=8, max_edits=1, **LABEL)
    later = asked[asked.index(result.adversarial) + 1 :]
    assert later.count("card") >= 2
    assert later.count(result.adversarial) >= 3


def test_a_rewording_that_the_judge_accepts_is_no_noise():
    random = Random(0)

    def model(text):
        return random.choice(WORDINGS).format(3)

    options = {"returns": "text", "samples": 16, "max_queries": 4}
    assert seqfool.attack(model, "a card", reply_judge="rules", **options)[0].noise["rate"] == 0
    assert seqfool.attack(model, "a card", any_change=True, **options)[0].noise["rate"] > 0.2


def test_a_row_too_noisy_to_test_has_withstood_nothing():
    replies = count()
    run = seqfool.attack(lambda text: f"n{next(replies) % 50}", TEXTS[:2], samples=8, **LABEL)
    assert statuses(run) == {"untested": 2}
    assert TOO_NOISY in run[0].notes
    assert run.summary["accuracy_under_attack"] == 0
    assert run[0].queries == 0


def test_a_model_that_gives_no_answer_at_times_is_not_broken_by_that():
    random = Random(1)

    def model(text):
        return None if random.random() < 0.2 else "yes"

    run = seqfool.attack(model, TEXTS[:20], max_queries=30, **LABEL)
    assert statuses(run)["failed"] >= 18
    assert run.summary["noise"] == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("defence", ["unicode", "dictionary", "guard"])
def test_no_defence_gives_one_cached_reply_for_every_sample(defence):
    options = {"defence": defence, "samples": 200, "max_queries": 1}
    (result,) = seqfool.attack(noisy(0.2), "the \uff43ard", **options, **LABEL)
    assert result.noise["rate"] > 0.03 or result.flagged


def wavering_once(text_that_wavers):
    seen = set()

    def model(text):
        is_new = text not in seen
        seen.add(text)
        return "no" if is_new and text == text_that_wavers else "yes"

    return model


def test_one_late_disagreement_withdraws_every_proof_and_the_job_resumes(tmp_path):
    rows, options = ["ox", "elk", "yak"], {"method": "exhaustive", "out": tmp_path, **LABEL}
    model = wavering_once("yk")
    assert statuses(seqfool.attack(model, rows, **options)) == {"failed": 3}
    assert statuses(seqfool.load_run(tmp_path)) == {"failed": 3}
    stored = (tmp_path / "results.jsonl").read_text()
    assert statuses(seqfool.attack(model, rows, **options)) == {"failed": 3}
    assert (tmp_path / "results.jsonl").read_text() == stored


def test_no_proof_stays_in_a_folder_if_the_second_start_is_interrupted(tmp_path):
    def stop(result):
        if result.noise:
            raise KeyboardInterrupt

    options = {"method": "exhaustive", "out": tmp_path, "on_result": stop, **LABEL}
    with pytest.raises(KeyboardInterrupt):
        seqfool.attack(wavering_once("yk"), ["ox", "elk", "yak"], **options)
    assert [each.status for each in seqfool.load_run(tmp_path)] == ["failed", "error"]


def test_a_function_that_samples_resumes_and_another_one_does_not(tmp_path):
    options = {"out": tmp_path, "max_queries": 8, "samples": 8, **LABEL}
    first = seqfool.attack(noisy(0.1, seed=1), TEXTS[:8], **options)
    again = seqfool.attack(noisy(0.1, seed=2), TEXTS[:8], **options)
    assert list(first) == list(again)
    with pytest.raises(seqfool.InputError, match="otherwise than"):
        seqfool.attack(noisy(1), TEXTS[:8], **options)


def test_certify_refuses_and_keeps_no_certificate(tmp_path):
    with pytest.raises(SamplingError, match="nothing can be proved"):
        seqfool.certify(wavering_once("yk"), ["ox", "yak"], returns="label", out=tmp_path)
    stored = "".join(file.read_text() for file in tmp_path.rglob("*.jsonl"))
    assert "robust" not in stored
    assert '"certified": true' not in stored
    with pytest.raises(SamplingError, match="nothing can be proved"):
        seqfool.certify(noisy(0.2), TEXTS[:9], returns="label", method="deletion", samples=200)


def test_the_guard_proves_nothing_of_a_model_that_samples():
    options = {"defence": "guard", "method": "exhaustive", "non_word": True, "edits": "swap"}
    (result,) = seqfool.attack(noisy(0), "the card", samples=4, **options, **LABEL)
    assert result.status == "failed"
    assert SAMPLED in result.notes


def test_a_server_that_samples_is_asked_anew_for_each_sample():
    with running() as server:
        server.model = noisy(0.2, 1)
        options = {"base_url": server.url, "choices": ["yes", "no"], "alphabet": "letters"}
        run = seqfool.attack("m", TEXTS[:6], max_edits=1, samples=16, **options)
    assert statuses(run)["success"] >= 5
    assert run.summary["noise"] == pytest.approx(0.2, abs=0.12)


@pytest.mark.parametrize(("temperature", "samples"), [(0, 12), (0.8, 32)])
def test_a_server_that_only_wavers_gets_fewer_samples_and_a_remedy(temperature, samples, caplog):
    request = {"messages": [{"role": "user", "content": "{text}"}], "temperature": temperature}
    with running() as server:
        server.model = noisy(0.3)
        options = {"base_url": server.url, "choices": ["yes", "no"], "request_file": request}
        run = seqfool.attack("m", TEXTS[:3], max_queries=6, **options)
    assert {each.noise["samples"] for each in run} == {samples}
    assert ("prompt cache" in caplog.text) == (temperature == 0)


def test_a_transfer_counts_only_confirmed_breaks_and_passes_no_gate():
    run = seqfool.attack(noisy(0, 1), TEXTS[:20], max_edits=1, **LABEL)
    models = [noisy(0.3), noisy(0.2, 1)]
    by_chance, weak = seqfool.transfer(run, models, returns="label", fail_under=0.5)
    assert by_chance["transferred"] <= 1
    assert weak["transferred"] >= 18
    assert not by_chance["passed"]
    assert "samples" in by_chance["failure"]


def test_evaluate_passes_a_gate_only_by_an_interval(tmp_path):
    rows = [{"text": text, "label": "yes"} for text in TEXTS]

    def verdict(noise, fail_under, **options):
        found = seqfool.evaluate(
            noisy(noise), rows, returns="label", fail_under=fail_under, **options
        )
        return found["verdict"]

    assert verdict(0.3, 0.5) == "passed"
    assert verdict(0.3, 0.9) == "failed"
    assert verdict(0.3, 0.7, samples=4) == "undecided"
    assert verdict(0, 1, samples=4) == "undecided"
    seqfool.attack(noisy(0.1, 1), TEXTS[:3], max_edits=1, out=tmp_path / "run", **LABEL)
    seqfool.export(tmp_path / "run", tmp_path / "cases.jsonl", any_edit=True)
    cases = map(json.loads, (tmp_path / "cases.jsonl").read_text().splitlines())
    assert [(each["label"], "in 100% of" in each["note"]) for each in cases] == [("yes", True)] * 3
