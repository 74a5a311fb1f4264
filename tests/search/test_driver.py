"""The driver, against methods and models that misbehave."""

import pytest
import toys

import seqfool
from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit, Input
from seqfool.search import driver
from seqfool.search.protocol import Probe, Try


def attack_with(requests, model=toys.count_good, **options):
    class Custom(seqfool.Method):
        def run(self, search):
            return requests(search)

    return seqfool.attack(model, ["so good"], method=Custom, **options)[0]


def test_a_probe_is_charged_but_cannot_succeed():
    def method(search):
        yield Probe([Input.of("so"), Input.of("bad")])

    result = attack_with(method)
    assert (result.status, result.queries) == ("failed", 2)


def test_a_candidate_outside_the_space_is_refused():
    def method(search):
        edits = (Edit("text", 3, 7, "bad"),)
        yield Try([Candidate(edits, edits, Input.of("so bad"))])

    with pytest.raises(seqfool.SeqfoolError, match="outside its space"):
        attack_with(method)


def test_a_method_cannot_overspend():
    def method(search):
        yield Probe([Input.of(f"good {n}") for n in range(100)])

    assert attack_with(method, max_queries=7).queries == 7


def test_strings_that_tokenise_alike_are_scored_once():
    def method(search):
        yield Probe([Input.of("so  good"), Input.of("the cat"), Input.of("the   cat ")])
        yield Probe([Input.of(" the cat")])

    assert attack_with(method, model=toys.model("bert")).queries == 1


def test_queries_are_the_strings_that_the_model_scored():
    seen = set()

    def model(texts):
        seen.update(texts)
        return toys.count_good(texts)

    loaded = seqfool.load(model)
    for method in ("guided", "charmer", "random"):
        seen.clear()
        (result,) = seqfool.attack(loaded, "a good and good film", method=method)
        assert (result.status, result.queries) == ("success", len(seen) - 1)


def test_a_success_that_only_a_batch_gives_is_not_one():
    def model(texts):
        return [[float(len(texts) > 1), 0.5] for _ in texts]

    # Nor is it a proof, since the model's answers depend on more than its text.
    assert seqfool.attack(model, "good", method="exhaustive")[0].status == "failed"


def test_sparing_decoding_checks_only_the_best_candidate(monkeypatch):
    model, decoded, finished = toys.model("t5"), [], []
    predict = model.predict
    monkeypatch.setattr(model, "predict", lambda inputs: decoded.extend(inputs) or predict(inputs))

    def method(search):
        candidates = list(search.space.at_distance(1))[::9]
        scores = yield Try(candidates, decode_above=float("inf"))
        assert (len(decoded), any(score.broken for score in scores)) == (1, False)
        yield Try(candidates, decode_above=-float("inf"))
        assert decoded[1:] == [candidates[scores.index(max(scores))].input]
        finished.append(True)

    assert attack_with(method, model=model).error is None
    assert finished


def test_robust_needs_the_whole_space():
    def attack(**options):
        return seqfool.attack(toys.count_good, "good a a good", **options)[0]

    assert attack(method="exhaustive").status == "robust"
    assert attack(method="exhaustive", max_queries=50).status == "failed"
    assert attack(max_edits=1).status == "failed"
    assert attack(max_edits=1, effort="max").status == "robust"
    assert attack(method="exhaustive").queries == len(toys.one_edit_away("good a a good"))


def test_minimal_needs_a_proof():
    text = "good a a good"
    found = [
        seqfool.attack(toys.count_good, text, **options)[0]
        for options in (
            {},
            {"effort": "max"},
            {"method": "exhaustive", "max_edits": 2, "edits": "delete"},
        )
    ]
    assert [(r.distance, r.minimal) for r in found] == [(2, False), (2, True), (2, True)]


def test_needless_edits_are_dropped():
    def decoyed(texts):
        """Breaking `lure` looks like progress, but only `good` decides."""
        return [[0, 0.1 + 5 * ("lure" in t) if "good" in t else -1] for t in texts]

    text = "lure one two three four five six seven good"
    (result,) = seqfool.attack(decoyed, text, effort="low")
    assert result.distance == 1


def test_a_proof_survives_a_full_memory(monkeypatch):
    monkeypatch.setattr(driver, "CACHED_CHARACTERS", 50)
    assert seqfool.attack(toys.count_good, "good a good", method="exhaustive")[0].status == "robust"


def test_a_huge_exhaustive_search_is_refused_before_it_starts():
    with pytest.raises(seqfool.InputError, match="limit is 10,000,000"):
        seqfool.attack("ptb-lstm", "no it was n't", method="exhaustive", max_edits=2)


def test_the_top_effort_keeps_its_success_when_a_proof_is_out_of_reach(monkeypatch):
    monkeypatch.setattr("seqfool.search.methods.greedy.MAX_EXHAUSTIVE", 10)
    (result,) = seqfool.attack(toys.count_good, "good a a good", effort="max")
    assert (result.distance, result.minimal) == (2, False)
    assert "too many" in result.notes[0]


def test_running_out_of_memory_halves_the_batch():
    refused = []

    def cramped(texts):
        if len(texts) > 5:
            refused.append(len(texts))
            raise RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")
        return toys.count_good(texts)

    results = [
        seqfool.attack(m, "good a good", method="exhaustive") for m in (cramped, toys.count_good)
    ]
    assert refused
    assert results[0][0].status == "robust"
    assert toys.without_time(results[0]) == toys.without_time(results[1])


def test_one_rows_exception_spares_the_rows_pooled_with_it():
    def touchy(texts):
        if any("z" in text and "bomb" in text for text in texts):
            raise ConnectionError("boom")
        return toys.count_good(texts)

    rows = ["good a good", "good bomb good", "good"]
    results = seqfool.attack(touchy, rows, method="exhaustive", pool=3)
    assert [r.status for r in results] == ["robust", "error", "success"]
    assert results[1].error == "ConnectionError: boom"


def test_rows_already_wrong_or_on_target_are_skipped():
    rows = [
        {"text": "good", "label": 0},
        {"text": "good", "target": 1},
        {"text": "good", "label": 1},
    ]
    run = seqfool.attack(toys.count_good, rows)
    assert [r.status for r in run] == ["skipped", "skipped", "success"]
    assert run.summary["success_rate"] == 1
    assert run.summary["clean_accuracy"] == pytest.approx(2 / 3)
    assert run.summary["accuracy_under_attack"] == pytest.approx(1 / 3)


def test_a_long_black_box_text_is_narrowed_down():
    words = ["plain"] * 400
    words[287] = "good"
    (result,) = seqfool.attack(toys.count_good, " ".join(words))
    assert (result.distance, result.queries < 120) == (1, True)
