"""An audit's gate: a search can fail it, and only a proof or a sample can pass it."""

import json
import math
import random
import string
import zlib
from functools import partial
from time import perf_counter

import numpy as np
import pytest
import toys
from mock_server import running

import seqfool
from seqfool.commands.audit import gate as gate_module
from seqfool.commands.audit.built_in import LINES
from seqfool.core.example import Example
from seqfool.metrics.statistics import anytime_interval
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan
from seqfool.testing import assert_robust

audit = partial(seqfool.audit, advice_share=0)
WORDS = ("cat", "dog", "sun", "map", "red", "tea")


def steady(text):
    return "yes" if text else "no"


def single_edits(text):
    """Every string one character's edit away, written here without seqfool's edit space."""
    cuts = [(text[:at], text[at:]) for at in range(len(text) + 1)]
    found = {a + b[1:] for a, b in cuts if b} | {a + b[1] + b[0] + b[2:] for a, b in cuts if b[1:]}
    for letter in string.ascii_lowercase:
        found |= {a + letter + b for a, b in cuts} | {a + letter + b[1:] for a, b in cuts if b}
    return found - {text}


def random_rules(draws, rows):
    """Each keyword is a piece of one rare edit of a row, so that a search is likely to miss it."""
    keywords = [draws.choice(sorted(single_edits(row))) for row in draws.sample(rows, 2)]
    keywords = [each[:4] for each in keywords]
    return lambda text: next((f"k{n}" for n, each in enumerate(keywords) if each in text), "none")


@pytest.mark.parametrize("seed", range(8))
def test_a_gate_passes_just_when_brute_force_does(seed, costly):
    draws = random.Random(seed)
    texts = [" ".join(draws.sample(WORDS, 2)) for _ in range(4)]
    rules = random_rules(draws, texts)
    rows = [
        {"text": text, "label": rules(text) if draws.random() < 0.9 else "k9"} for text in texts
    ]
    model = seqfool.from_function(rules, ["none", "k0", "k1", "k9"], returns="label")
    truth = np.mean(
        [
            all(rules(each) == row["label"] for each in {row["text"], *single_edits(row["text"])})
            for row in rows
        ]
    )
    for fail_under in {truth, truth + 0.25} - {0, 1.25}:
        found = audit(model, rows, gate="any_edit", fail_under=float(fail_under), minutes=5)
        assert found["verdict"] == ("passed" if truth >= fail_under else "failed")
        assert found["bounds"][0] <= truth <= found["bounds"][1]


TEXTS = ("It's the caf\u00e9.", 'I\'m "ill".', "Don't go!", "We're cold.")
CHANGES = (
    "option_order example_order format names numbers distractor courtesy speech homophones".split()
)
PROMPTS = [
    f"Q: up\nA: no\n\nQ: on\nA: yes\n\nQ: Janet has {n} cats. Right?\n(A) red\n(B) blue\nA:"
    for n in range(2, 6)
]
"""Every change that is not a typo can occur in each of these."""
RATE = 0.5
SAMPLED = ("natural_typos", "random_typos")


def edited_texts(text, gate, draws):
    """Every single edit that a gate allows or, for a sampled one, many draws. No search is run."""
    model = seqfool.from_function(steady, ["yes", "no"])
    line = LINES[gate]
    space = line.space(model, Example(0, text), make_plan(picked(SearchOptions, {}), model))
    found = line.draw(space, 1, 500, RATE, draws) if gate in SAMPLED else space.at_distance(1)
    return [each and each.input.seen() for each in found]


def passes(model, rows, at_least, **options):
    try:
        return assert_robust(model, rows, at_least, **options)["passed"]
    except AssertionError as error:
        if "robust enough" not in str(error):
            raise
        return False


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("gate", [*(n for n in LINES if LINES[n].table != "changes"), *CHANGES])
def test_every_gate_of_assert_robust_agrees_with_brute_force(gate, seed, costly):
    draws, given = random.Random(f"{gate} {seed}"), PROMPTS if gate in CHANGES else TEXTS
    edits = {text: edited_texts(text, gate, draws) for text in given}
    texts = sorted(draws.sample(given, 4), key=lambda text: not any(edits[text]))[:3]
    rare = draws.choice(edits[texts[0]])  # One string, which a search is likely to miss.

    def rules(text):
        is_weak = zlib.crc32(text.encode(), seed) % 3 == 0 if gate in SAMPLED else text == rare
        return "no" if is_weak and text not in texts else "yes"

    labels = ["yes", "yes", "no" if seed else "yes"]
    held = [
        [each is not None and rules(each) == label for each in edits[text] or [text]]
        if rules(text) == label
        else [False]
        for text, label in zip(texts, labels, strict=True)
    ]
    truth = float(np.mean([np.mean(row) if gate in SAMPLED else all(row) for row in held]))
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    model = seqfool.from_function(rules, ["yes", "no"], returns="label")
    job = partial(passes, model, rows, gate=gate, rate=RATE)
    # The margins allow for the error of 500 draws a row. Each case passes once, so it can fail.
    under, over = (0.1, 0.05) if gate in SAMPLED else (0, 0.01)
    assert 0.1 < truth < 0.95
    assert (job(truth - under), job(truth + over)) == (True, False)


def routes(text):
    return "billing" if "fee" in text else "other"


def test_a_typo_that_a_search_misses_fails_the_gate(costly):
    rows = ["I really need someone to look at this old order again today"]
    assert audit(routes, rows)["accuracy"]["typos"]["1"] == 1
    found = audit(routes, rows, fail_under=0.9)
    assert (found["verdict"], found["bounds"]) == ("failed", [0, 0])
    assert found["accuracy"]["typos"]["1"] == 0
    assert "fee" in found["examples"][0]["result"]["adversarial"]


def test_a_cheap_function_is_proved_without_a_gate():
    found = audit(routes, ["we need it", "my bag"])
    assert found["accuracy"]["typos"]["1"] == found["proved"]["typos"] == 0.5


def test_a_searched_accuracy_is_shown_as_at_most(costly, tmp_path, cli, no_page):
    audit(steady, ["some words"], out=tmp_path / "audit")
    seqfool.attack(steady, ["some words", "more"], out=tmp_path / "attack", figures=False)
    for name in ("audit", "attack"):
        for suffix in ("html", "md", "tex"):
            report = seqfool.report(tmp_path / name, tmp_path / f"{name}.{suffix}")
            assert "at most 100.0" in report.read_text()
    seqfool.attack(steady, ["more"], method="exhaustive", out=tmp_path / "proof", figures=False)
    assert "at most 100.0" not in (tmp_path / "proof/report.html").read_text()


def test_only_the_cheapest_rows_that_the_threshold_needs_are_proved(
    costly, tmp_path, caplog, no_page
):
    rows = ["a rather longer text", "short", "another longer text", "tiny"]
    with caplog.at_level("INFO", "seqfool"):
        found = audit(steady, rows, fail_under=0.5, out=tmp_path)
    assert (found["verdict"], found["bounds"]) == ("passed", [0.5, 1])
    assert "needs an exhaustive search of 2 rows" in caplog.text
    proved = [each.text for each in seqfool.load_run(tmp_path) if each.battery["proved"]]
    assert proved == ["short", "tiny"]
    assert (found["proved"]["typos"], found["accuracy"]["typos"]["1"]) == (0.5, 1)


def test_a_row_that_is_wrong_on_clean_text_fails():
    rows = [{"text": "tiny", "label": label} for label in ("yes", "no")]
    model = seqfool.from_function(steady, ["yes", "no"])
    assert audit(model, rows, fail_under=0.6)["bounds"] == [0.5, 0.5]
    assert not audit(model, rows, fail_under=0.6, gate="natural_typos")["passed"]


def test_when_time_runs_out_the_gate_is_undecided(tmp_path, monkeypatch, no_page):
    late = type("Clock", (), {"time": lambda: math.inf, "perf_counter": perf_counter})
    monkeypatch.setattr("seqfool.commands.audit.row.time", late)
    with pytest.raises(AssertionError, match=r"undecided.*--minutes.*search of 2 rows.*natural"):
        assert_robust(steady, ["some text", "more text"], 0.9, minutes=5, out=tmp_path)
    stored = json.loads((tmp_path / "audit.json").read_text())
    assert (stored["verdict"], stored["passed"], stored["bounds"]) == ("undecided", False, [0, 1])
    assert stored["cost_of_finishing"]["strings"] > 500
    assert ">Undecided: " in seqfool.report(tmp_path, tmp_path / "again.html").read_text()


@pytest.fixture
def server():
    with running() as started:
        started.model = lambda prompt: "yes"
        yield started


def test_at_the_cap_on_requests_it_names_a_gate_that_fits(server, tmp_path, cli):
    (tmp_path / "rows.txt").write_text("a good film\nsome other words\n")
    command = ["audit", "m", "--base-url", server.url, "--input", tmp_path / "rows.txt"]
    command += ["--choices", "yes,no", "--max-requests", 150, "--fail-under", 0.8]
    stopped = cli(*command, "--out", tmp_path / "audit")
    assert (stopped.status, len(server.requests)) == (1, 150)
    for part in ("Undecided: ", "--max-requests", "search of 2 rows", "--gate natural_typos"):
        assert part in stopped.err
    assert cli(*command, "--gate", "natural_typos").status == 0


def test_the_proofs_of_a_fingerprinted_model_are_kept(tmp_path, no_page):
    job = partial(audit, "spell-lstm", ["oxen"], gate="human_typos", fail_under=0.01, out=tmp_path)
    first = job()
    stored = (tmp_path / "audit.jsonl").read_bytes()
    assert job() == first
    assert stored == (tmp_path / "audit.jsonl").read_bytes() != b""


def test_no_gate_passes_on_the_stored_rows_of_a_retrained_function(tmp_path, no_page):
    weak = set()

    def served(text):
        return "other" if text in weak else "fine"

    job = partial(audit, served, ["ox", "elk", "emu", "yak"], fail_under=0.9, out=tmp_path)
    assert job()["passed"]
    weak.update({"elqk", "yaqk"})  # Not in the row that a resumed job searches again.
    again = job()
    assert (again["passed"], again["accuracy"]["typos"]["1"]) == (False, 0.5)


def test_the_interval_holds_at_every_look():
    draws, chances, missed = np.random.default_rng(0), [0.99, 0.95, 0.6, 0.7], 0
    for _ in range(200):
        kept = (draws.random((60, 4)) < chances).sum(axis=1).cumsum()
        ends = (anytime_interval(int(kept[n]), 4 * (n + 1)) for n in range(0, 60, 3))
        missed += any(not low <= np.mean(chances) <= high for low, high in ends)
    assert missed <= 0.05 * 200
    # With no failure the mixture is B(n + 1/2, 1/2) / pi, which gives the end in closed form.
    mixture = math.comb(200, 100) / 4**100
    assert anytime_interval(100, 100) == pytest.approx(((0.05 * mixture) ** 0.01, 1))


def spelt_right(text):
    return "right" if text == "wonderful weather" else "wrong"


@pytest.mark.parametrize(
    ("fail_under", "verdict"), [(0.4, "passed"), (0.6, "undecided"), (0.8, "failed")]
)
def test_a_sampled_gate_draws_until_its_interval_clears(fail_under, verdict, monkeypatch):
    monkeypatch.setattr("seqfool.commands.audit.gating.MOST_DRAWS", 1000)
    # A rate of 0.2 in two words gives a typo to 40% of the draws.
    found = audit(
        spelt_right, ["wonderful weather"], gate="natural_typos", rate=0.2, fail_under=fail_under
    )
    assert found["verdict"] == verdict
    assert found["bounds"][0] < 0.6 < found["bounds"][1]
    assert (found["draws"] == 1000) == (verdict == "undecided")


def promises(text):
    return f"Thank you. The money will be back with you in {10 if 'refund' in text else 90} days."


@pytest.mark.parametrize("gate", ["typos", "random_typos", "case"])
def test_a_small_change_of_a_text_passes_no_gate_until_it_is_allowed(gate):
    job = partial(audit, promises, ["refund"], returns="text", gate=gate, fail_under=0.5)
    found = job(chrf_only=True)
    assert found["verdict"] == "undecided"
    assert "--any-change" in found["failure"]
    assert job(chrf=50, chrf_only=True)["verdict"] == "passed"
    assert {job(**goal)["verdict"] for goal in ({}, {"any_change": True}, {"chrf": 50})} == {
        "failed"
    }


def test_a_small_change_of_a_text_is_no_proof():
    (result,) = seqfool.attack(
        promises, "refund", returns="text", chrf_only=True, method="exhaustive"
    )
    assert (result.status, result.fell_short) == ("failed", True)


def test_an_answer_with_another_number_is_broken():
    def reads(pair):
        return "10 days" if "refund" in pair[0] else "90 days"

    row = {"text": "refund?", "pair": "Refunds take 10 days, and loans 90 days."}
    (result,) = seqfool.attack(seqfool.from_function(reads, task="qa"), [row], field="text")
    assert result.adversarial_output == "90 days"


def pooled(texts):
    return ["yes" if "good" in " ".join(texts).split() else "no"] * len(texts)


def centred(texts):
    """A score that is normalised across the batch, by the wrong axis."""
    scores = np.array([[0.0, 3.0 * ("good" in text.split())] for text in texts])
    return (scores.max(axis=0, keepdims=True) - [0, 1]).repeat(len(texts), axis=0)


@pytest.mark.parametrize("function", [pooled, centred])
def test_a_model_whose_rows_leak_in_a_batch_gets_no_proof(function):
    (certificate,) = seqfool.certify(function, "a good film", alphabet="keyboard")
    assert not certificate["certified"]
    for gate in ("typos", "random_typos"):
        assert not audit(function, ["a good film"], gate=gate, fail_under=0.5)["passed"]


def test_a_break_is_not_blamed_on_an_edit_when_the_model_was_swapped(server):
    server.model = lambda prompt: "yes" if len(server.prompts) < 10 else "no"
    model = {"base_url": server.url, "choices": ["yes", "no"]}
    (result,) = seqfool.attack("m", "a good film", **model)
    assert (result.status, result.output) == ("failed", "no")
    server.prompts.clear()
    found = audit("m", ["a good film"], **model)
    assert (found["examples"], found["proved"]["typos"]) == ([], None)


@pytest.mark.parametrize(("only", "times"), [("typos", 3), (None, 5)])
def test_an_audit_sends_the_clean_text_once_and_checks_it_twice_a_stage(only, times, server):
    audit("m", ["oxen"], base_url=server.url, choices=["yes", "no"], only=only)
    assert server.prompts.count("oxen") == times


def blank(text):
    return "nothing"


def test_without_labels_a_defence_is_held_against_the_bare_model():
    rows, defended = ["good", "bad", "so good"], {"defence": blank}
    correct = [each["correct"] for each in seqfool.certify(toys.count_good, rows, **defended)]
    assert correct == [False, None, False]
    found = audit(toys.count_good, rows, fail_under=0.5, **defended)
    assert (found["clean_accuracy"], found["labelled"], found["passed"]) == (1 / 3, 0, False)
    run = seqfool.attack(toys.count_good, rows, **defended)
    assert run.summary["accuracy_under_attack"] == 1 / 3
    (cell,) = seqfool.transfer(seqfool.attack(toys.count_good, rows), toys.count_good, **defended)
    assert cell["accuracy"] == 0


def test_a_replay_counts_rows_that_are_wrong_on_clean_text_as_failed():
    rows = [{"text": text, "label": 1} for text in ("good", "a good day", "the good old days")]
    run = seqfool.attack(toys.count_good, rows)
    (cell,) = seqfool.transfer(run, lambda text: int(len(text) < 7), fail_under=0.9)
    assert (cell["wrong"], cell["accuracy"], cell["passed"]) == (2, 1 / 3, False)
    assert "2 rows wrong on clean text" in cell["failure"]


def test_an_attack_that_skips_every_row_fails(tmp_path, cli):
    (tmp_path / "rows.csv").write_text("text,label\nbad,1\ndull,1\n")
    assert cli("attack", "toys:count_good", "--input", tmp_path / "rows.csv").status == 1


def test_no_proof_is_kept_for_a_module_whose_tokeniser_may_change(tmp_path, no_page):
    refused = []

    def tokenise(text):
        if text in refused:
            raise ValueError("no such word")
        return toys.to_bytes(text)

    module = toys.Bag(classes=2)
    module.out.bias.data[0] += 100
    model = seqfool.from_torch(module, tokenise)
    job = partial(audit, model, ["ox"], only="case", fail_under=1, out=tmp_path, same_model=True)
    assert job()["passed"]
    refused.append("OX")
    assert not job()["passed"]


@pytest.mark.parametrize("returns", ["logits", "label"])
def test_a_longer_row_in_the_batch_hides_no_break(returns):
    def padded(texts):
        """Its mean forgets the padding, so a longer text hides that `nice Never` breaks it."""
        width = max(len(text.split()) for text in texts)
        means = [1 - 3 * text.split().count("Never") / width - 0.1 / width for text in texts]
        return [[0.0, each] if returns == "logits" else str(each > 0) for each in means]

    rows = ["nice never", "a far longer text of ever so many more words", "and one more like it"]
    case = audit(seqfool.from_function(padded, batched=True, returns=returns), rows)["variations"][
        "case"
    ]
    assert (case["broke"], case["proved"]) == (1, 2 / 3)


@pytest.mark.parametrize("gate", ["typos", "human_typos", "case"])
def test_a_break_that_does_not_repeat_passes_no_gate(gate):
    asked = set()

    def wavers(text):
        is_new = text not in asked
        asked.add(text)
        return "b" if is_new and text != "wonderful" and "erf" in text.lower() else "a"

    rows = ["wonderful", "nice day", "good film"]
    found = audit(wavers, rows, returns="label", only=gate, fail_under=1)
    assert "answers at random" in found["failure"]


def test_a_stored_break_of_a_function_that_was_mended_fails_no_gate(tmp_path, no_page, monkeypatch):
    weak = {"ELK"}
    job = partial(audit, lambda text: "no" if text in weak else "yes", ["elk"], out=tmp_path)
    assert job(only="case")["variations"]["case"]["broke"] == 1
    weak.clear()
    with pytest.raises(seqfool.InputError, match="no longer hold"):
        job(gate="case", fail_under=0.9)
    monkeypatch.setattr("seqfool.commands.audit.resuming.spread", lambda *_: [])  # It is missed.
    assert job(gate="case", fail_under=0.9)["passed"]


def test_no_gate_passes_on_the_proof_of_an_earlier_release(tmp_path, no_page, monkeypatch):
    monkeypatch.setattr("seqfool.runs.job.is_fingerprinted", lambda *_: True)
    job = partial(audit, promises, ["refund"], returns="text", chrf_only=True, out=tmp_path)
    job()
    (tmp_path / "audit.jsonl").unlink()
    result = json.loads((tmp_path / "results.jsonl").read_text())
    result["battery"]["everyday"]["variations"]["case"]["proved"] = True  # As c7a5b1e had it.
    (tmp_path / "results.jsonl").write_text(json.dumps(result) + "\n")
    found = job(gate="case", fail_under=1)
    assert (found["verdict"], found["variations"]["case"]["proved"]) == ("undecided", None)


def blurred(texts):
    scores = np.array([-3.0 if "gpod" in text else 1.0 for text in texts])
    return [[0.0, each] for each in 0.2 * scores + 0.8 * scores.mean()]


def test_a_break_that_a_batch_blurs_is_found():
    (certificate,) = seqfool.certify(blurred, "a good film", returns="logits")
    assert certificate["counterexample"]["text"] == "a gpod film"
    assert not audit(blurred, ["a good film"], returns="logits", fail_under=1)["passed"]


def test_a_threshold_that_was_worked_out_in_floats_is_reached():
    rows = [{"text": "ox", "label": "yes" if n < 7 else "no"} for n in range(10)]
    assert audit(seqfool.from_function(steady, ["yes", "no"]), rows, fail_under=0.8 - 0.1)["passed"]


def test_one_answer_to_rows_with_different_references_passes_no_gate():
    rows = [{"text": "oxen", "reference": "Ochse"}, {"text": "elk", "reference": "Elch"}]
    job = {"returns": "text", "fail_under": 0.5}
    for gate in ("typos", "case", "natural_typos"):
        assert "one answer to" in audit(lambda text: "Ochse", rows, gate=gate, **job)["failure"]
    run = seqfool.attack(lambda text: text, rows, returns="text")
    assert "one answer to" in seqfool.transfer(run, lambda text: "Ochse", **job)[0]["failure"]


def similarity(text):
    return 0.2 if len(text) < 7 else 0.8


def translation(text):
    return "Der Ochse steht im Stall." if len(text) < 7 else "Ein Elefant badet im Fluss."


def two_rows(column, *truths):
    return [
        {"text": t, column: each} for t, each in zip(("oxen", "elephants"), truths, strict=True)
    ]


NUMBER, TEXT = {"returns": "number", "min_change": 0.25}, {"returns": "text", "chrf": 50}
OX, ELEPHANT = "Der Ochse ist im Stall.", "Ein Elefant badet in dem Fluss."


@pytest.mark.parametrize(
    ("model", "options", "rows", "right", "cause"),
    [
        (similarity, NUMBER, two_rows("label", 0.3, 1), 1, None),
        (similarity, NUMBER, two_rows("label", 0.45, 1), 0.5, "0.25 or more from its label"),
        (similarity, NUMBER, two_rows("label", 1, 4), 0, "another scale"),
        (translation, TEXT, two_rows("reference", OX, ELEPHANT), 1, None),
        (translation, TEXT, two_rows("reference", ELEPHANT, OX), 0, "chrF under 25"),
    ],
)
def test_a_number_or_a_text_far_from_its_truth_fails(model, options, rows, right, cause, costly):
    found = audit(model, rows, **options)
    assert (found["clean_accuracy"], found["labelled"]) == (right, 2)
    assert found["accuracy"]["typos"]["1"] == right
    assert not cause or cause in " ".join(found["warnings"])
    verdicts = [
        audit(model, rows, gate=gate, fail_under=0.7, **options)
        for gate in ("human_typos", "random_typos", "case")
    ]
    brittle = (lambda text: float(len(text))) if model is similarity else (lambda text: text[::-1])
    run = seqfool.attack(brittle, rows, **options)
    assert run.summary["counts"]["success"] == 2  # A plain attack takes every row.
    replay = partial(seqfool.transfer, run, model, returns=options["returns"])
    assert replay()[0]["wrong"] == 0
    for verdict in [*verdicts, *replay(fail_under=0.7)]:
        assert cause in verdict["failure"] if cause else verdict["passed"]


def test_a_wrong_row_that_an_earlier_release_stored_is_graded_on_resuming(
    tmp_path, monkeypatch, no_page
):
    rows = [{"text": "ox", "reference": "Zebra"}]
    job = partial(audit, "spell-lstm", rows, gate="human_typos", fail_under=1, out=tmp_path)
    with monkeypatch.context() as earlier:
        earlier.setattr("seqfool.tasks.seq2seq.Seq2Seq.is_graded", False)
        assert job()["clean_accuracy"] == 1
    again = job()
    assert (again["clean_accuracy"], again["bounds"]) == (0, [0, 0])
    assert "chrF under 25" in again["failure"]


def test_a_defence_gains_nothing_on_a_number_that_stays_wrong():
    rows = [{"text": "we need it", "label": 5}, {"text": "we need it", "label": 0}]
    found = seqfool.audit(lambda text: float("fee" in text), rows, fail_under=0.5, **NUMBER)
    assert {trial["clean_lost"] for trial in found["advice"]["trials"]} == {0}


def test_a_replay_passes_no_model_whose_breaks_could_be_hidden():
    def failure(run, model, **options):
        return seqfool.transfer(run, model, fail_under=1, **options)[0]["failure"]

    unlabelled = seqfool.attack(toys.count_good, "good")
    assert failure(unlabelled, lambda text: 1) is None
    assert "counted as broken" in failure(unlabelled, lambda text: 0)
    assert "misread" in failure(unlabelled, lambda text: 0.95 if "good" in text else 0.55)
    labelled = seqfool.attack(toys.count_good, [{"text": "good", "label": 1}])
    assert "labels" in failure(labelled, lambda text: "Sorry.", returns="text")
    written = seqfool.attack(lambda text: text * 3, "refund", returns="text", chrf_only=True)
    assert "default threshold" in failure(written, promises, returns="text")


def test_a_replay_reaches_a_threshold_that_was_worked_out_in_floats():
    rows = [{"text": "good" if n < 7 else "so very good", "label": 1} for n in range(10)]
    run = seqfool.attack(toys.count_good, rows)
    (cell,) = seqfool.transfer(run, lambda text: int(len(text) < 7), fail_under=0.8 - 0.1)
    assert (cell["accuracy"], cell["passed"]) == (0.7, True)


def test_a_sampled_gate_sees_an_answer_change_between_its_rounds(monkeypatch):
    rounds, end_round = [], gate_module.Gate.end_round

    def model(text):
        return "other" if len(rounds) == 3 and text == "wonderful weather" else spelt_right(text)

    monkeypatch.setattr(gate_module.Gate, "end_round", lambda gate: rounds.append(end_round(gate)))
    found = audit(model, ["wonderful weather"], gate="natural_typos", rate=0.2, fail_under=0.6)
    # The audit starts again, and counts none of the draws that it had made.
    assert (found["noise"]["samples"], found["draws"]) == (32, 64)


@pytest.mark.parametrize(
    ("gate", "progress"),
    [("typos", "0 of 2 rows have been searched"), *zip(SAMPLED, ["0 draws"] * 2, strict=True)],
)
def test_a_gate_that_gets_no_time_is_undecided(gate, progress):
    found = audit(steady, ["some text", "more text"], gate=gate, fail_under=0.1, minutes=1e-9)
    assert (found["verdict"], found["bounds"]) == ("undecided", [0, 1])
    assert progress in found["failure"]


def test_a_row_that_allows_no_typo_counts_against_a_gate_on_any_edit():
    found = audit(steady, ["ox", "12"], gate="any_edit", fail_under=0.6)
    assert "counting 1 untested row" in found["failure"]


def test_a_small_change_that_takes_the_whole_text_prevents_a_variations_proof():
    def reply(text):
        return (
            "We will send you the parcel within "
            + ("nine" if text.isupper() else "five")
            + " days."
        )

    found = audit(reply, ["my parcel"], gate="case", fail_under=1, returns="text", chrf_only=True)
    assert (found["verdict"], found["variations"]["case"]["proved"]) == ("undecided", None)


def test_natural_typos_that_the_constraints_refuse_are_not_withstood():
    def one_word(before, after):
        return sum(a != b for a, b in zip(before.split(), after.split(), strict=False)) <= 1

    found = audit(steady, ["wonderful weather"], rate=1, constraints=[one_word])
    assert (found["accuracy"]["human_typos"]["1"], found["accuracy"]["natural_typos"]["1"]) == (
        1,
        0,
    )
    assert "allowed by one_word" in found["threat_model"]
