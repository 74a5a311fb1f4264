"""A verdict says what it rests on, and nothing passes that was not tested."""

import json
import math
import sys
from functools import partial
from itertools import count

import pytest
import toys

import seqfool

RUSSIAN = "\u0445\u043e\u0440\u043e\u0448\u0438\u0439 \u0444\u0438\u043b\u044c\u043c"
CHINESE = "\u5f88\u597d\u5403"

# No verdict rests on the advice, which attacks every row again behind each defence.
quick_audit = partial(seqfool.audit, advice_share=0)


def spam(texts):
    return ["spam" if "prize" in text.split() else "not spam" for text in texts]


def steady(texts):
    return [[0.0, 2.0]] * len(texts)


def fails_on(word, failure):
    """Steady, but for a text that has `film` and has lost `word`."""

    def model(texts):
        def answer(text):
            return failure() if "film" in text and word not in text.split() else [0.0, 2.0]

        return [answer(text) for text in texts]

    return model


def raising(error):
    def failure():
        raise error

    return failure


FAILURES = {
    "raises": raising(KeyError("no known word")),
    "nan": lambda: [0.0, math.nan],
    "none": lambda: None,
    "exits": lambda: sys.exit(0),
}


def always_raises(texts):
    if any("row" in text for text in texts):
        raise KeyError("row")
    return steady(texts)


def exits(texts):
    sys.exit(0)


def stars(texts):
    return [5.0 if "good" in text.split() else 3.0 for text in texts]


@pytest.fixture
def rows_file(tmp_path):
    def write(*rows):
        path = tmp_path / "rows.txt"
        path.write_text("\n".join(rows), "utf-8")
        return path

    return write


def test_labels_are_audited_as_labels_and_every_output_says_so(cli, rows_file, tmp_path):
    rows, out = rows_file("win a prize", "my prize"), tmp_path / "audit"
    outcome = cli("audit", f"{__name__}:spam", "--input", rows, "--fail-under", 0.9, "--out", out)
    assert outcome.status == 1
    assert "accuracy under one typo is 0.0%" in outcome.err
    description = json.loads((out / "run.json").read_text())
    assert description["model"]["reading"].startswith("a label")
    assert description["broken_when"] == "the label changes"
    for shown in (outcome.err, (out / "report.html").read_text()):
        assert "The output is read as a label" in shown
        assert "A row is broken when the label changes" in shown


def test_an_attack_states_its_goal(cli, tmp_path):
    outcome = cli("attack", "toys:count_good", "good", "--target", "0", "--out", tmp_path)
    assert "broken when the label becomes '0'" in outcome.err
    assert "the label becomes &#39;0&#39;" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("method", ["guided", "exhaustive", "random", "charmer"])
def test_an_edit_that_crashes_the_model_breaks_the_row(method, failure):
    model = fails_on("good", FAILURES[failure])
    run = seqfool.attack(model, ["good film", "no crash"], method=method, max_edits=1, pool=2)
    crashed, other = run
    assert (crashed.status, crashed.outcome, crashed.distance) == ("success", "crashed", 1)
    assert crashed.adversarial in toys.one_edit_away("good film")
    assert "film" in crashed.adversarial
    assert "good" not in crashed.adversarial.split()
    assert crashed.crash
    assert other.status == ("robust" if method == "exhaustive" else "failed")
    assert run.summary["outcomes"] == {"crashed": 1}


def test_one_crashing_string_among_thousands_is_found():
    def model(texts):
        return [[0.0, 1 / (text != "the fiwm is good")] for text in texts]

    (record,) = seqfool.certify(model, "the film is good")
    assert not record["certified"]
    assert record["counterexample"]["text"] == "the fiwm is good"
    assert "ZeroDivisionError" in record["counterexample"]["crash"]


def test_a_tokeniser_that_raises_is_a_crash():
    def tokenize(text):
        return toys.to_bytes(text) if "q" not in text else {}[text]

    module = toys.Bag(classes=2)
    module.out.bias.data[0] = 1000
    (result,) = seqfool.attack(seqfool.from_torch(module, tokenize), "film", method="exhaustive")
    assert (result.outcome, "q" in result.adversarial) == ("crashed", True)


@pytest.mark.parametrize("error", [ConnectionError("down"), TimeoutError("slow"), MemoryError()])
def test_an_outage_is_an_error_and_no_break(error):
    (result, _) = seqfool.attack(fails_on("good", raising(error)), ["good film", "other"])
    assert (result.status, result.adversarial) == ("error", None)


def test_a_model_that_goes_down_is_not_broken_by_the_edit_that_came_next():
    calls = count()

    def model(texts):
        if any("film" in text for text in texts) and next(calls) > 1:
            raise RuntimeError("status 503")
        return steady(texts)

    assert seqfool.attack(model, ["film film", "other"])[0].status == "error"


@pytest.mark.parametrize("failure", FAILURES)
def test_crashes_fail_an_audit_and_fool_a_transfer(failure, tmp_path):
    model = fails_on("good", FAILURES[failure])
    audit = seqfool.audit(model, ["good film", "fine"], fail_under=0.9, out=tmp_path)
    assert (audit["accuracy"]["typos"]["1"], audit["crashed"], audit["passed"]) == (0.5, 1, False)
    assert "the model crashed" in (tmp_path / "report.html").read_text()
    assert seqfool.transfer(tmp_path, model)[0]["transferred_ids"] == [0]


def test_rows_in_error_count_against_the_gate():
    rows = ["fine", "good", "bad row", "worse row"]
    assert quick_audit(always_raises, rows, fail_under=0.5)["passed"] is True
    audit = quick_audit(always_raises, rows, fail_under=0.51)
    assert (audit["passed"], audit["errors"]) == (False, 2)
    assert "0.500, counting 2 rows in error" in audit["failure"]


def test_rows_in_error_count_against_a_transfers_gate():
    run = seqfool.attack(toys.count_good, ["good", "good row"])
    (cell,) = seqfool.transfer(run, always_raises, fail_under=0.9)
    assert (cell["rows"], cell["errors"], cell["passed"]) == (1, 1, False)


def test_a_model_that_answers_at_random_passes_no_gate():
    scores = count()
    audit = quick_audit(lambda text: [0.0, 1.0 + next(scores) % 3], ["a film"], fail_under=0.5)
    assert (audit["accuracy"]["typos"]["1"], audit["passed"]) == (1, False)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RUSSIAN, {"alphabet": "keyboard", "edits": "substitute,insert"}),
        (CHINESE, {"alphabet": "homoglyph"}),
        ("good", {"protect": "good"}),
        ("a", {"edits": "delete"}),
        ("no", {"edits": "swap", "non_word": True}),
    ],
)
def test_a_row_without_a_legal_edit_is_untested(text, options):
    for method in ("exhaustive", "guided", "random"):
        run = seqfool.attack(steady, [text, "the film"], method=method, **options)
        assert run[0].status == "untested"
        assert (run.summary["attacked"], run.summary["accuracy_under_attack"]) == (1, 0.5)
    (record,) = seqfool.certify(steady, text, **options)
    assert (record["certified"], record["radius"], record["untested"]) == (False, 0, True)


def test_a_certificate_says_when_no_key_could_be_pressed():
    (record,) = seqfool.certify(steady, RUSSIAN, alphabet="keyboard")
    assert "No edit here can substitute or insert" in record["notes"][0]


def test_untested_rows_do_not_pass_an_audit():
    audit = quick_audit(steady, ["a film", "12 345", "!!!"], fail_under=0.5)
    assert (audit["untested"], audit["passed"]) == (2, False)
    assert audit["accuracy"]["typos"]["1"] == pytest.approx(1 / 3)
    assert quick_audit(steady, ["12 345"], fail_under=0)["passed"] is False


def test_a_row_that_was_stored_as_robust_without_an_edit_is_flagged_and_redone(tmp_path, caplog):
    def attack():
        return seqfool.attack(steady, ["good", "fine"], protect="good", out=tmp_path, figures=False)

    attack()
    path = tmp_path / "results.jsonl"
    stored = path.read_text().replace('"untested"', '"robust"')
    path.write_text(stored.replace('"fell_short": false, ', ""))
    assert seqfool.load_run(tmp_path)[0].status == "robust"
    assert "calls 1 row robust on which no edit was possible" in caplog.text
    assert "That is untested" in seqfool.report(tmp_path, tmp_path / "page.html").read_text()
    assert attack()[0].status == "untested"


@pytest.mark.parametrize(
    "command",
    [["attack"], ["audit"], ["certify"], ["certify", "--method", "deletion", "--samples", 5],
     ["predict"], ["detect", "--judge", "ptb-lstm"]],
    ids=lambda command: " ".join(map(str, command[:3])),
)  # fmt: skip
@pytest.mark.parametrize("model", ["always_raises", "exits"])
def test_a_job_with_no_usable_row_does_not_exit_0(command, model, cli, rows_file):
    rows = rows_file("row " * 30, "row " * 40)
    outcome = cli(command[0], f"{__name__}:{model}", "--input", rows, *command[1:])
    assert outcome.status > 0
    assert {"always_raises": "KeyError", "exits": "sys.exit"}[model] in outcome.out + outcome.err


@pytest.mark.parametrize("command", ["attack", "certify", "audit"])
def test_a_job_with_only_untested_rows_does_not_exit_0(command, cli, rows_file):
    options = [] if command == "audit" else ["--non-word"]
    outcome = cli(command, f"{__name__}:steady", "--input", rows_file("1 2", "3 4"), *options)
    assert (outcome.status, "no row could be" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    "job", [seqfool.attack, seqfool.audit, seqfool.certify, seqfool.predict, seqfool.evaluate]
)
def test_an_output_that_contradicts_the_output_type_stops_the_job(job):
    rows = [{"text": text, "label": 0} for text in ("fine", "zebra", "fine too")]
    with pytest.raises(seqfool.InputError, match="returns="):
        job(lambda text: 1.5 if "zebra" in text else 0.3, rows)


def test_the_summary_counts_changes_that_fell_short():
    def echo(text):
        return f"The text that you sent, which is repeated here in full for you, was: {text}"

    run = seqfool.attack(echo, ["film", "book"], max_edits=1, chrf_only=True)
    assert (run.summary["counts"]["failed"], run.summary["fell_short"]) == (2, 2)
    assert "changed the output, but by too little" in " ".join(
        quick_audit(echo, ["ok"], chrf_only=True)["warnings"]
    )
    assert seqfool.attack(steady, ["a film", "a book"]).summary["fell_short"] == 0


def test_a_label_other_than_the_target_falls_short():
    def three(text):
        return [2.0, 0.0, 1.0] if "good" in text else [0.0, 2.0, 1.5]

    (result,) = seqfool.attack(three, "good", target="2", method="exhaustive", returns="logits")
    assert (result.status, result.fell_short) == ("robust", True)


def test_a_number_is_broken_when_it_moves_enough(cli):
    options = {"returns": "number", "method": "exhaustive"}
    (moved,) = seqfool.attack(stars, "a good day", min_change=2, **options)
    assert (moved.output, moved.adversarial_output, moved.measures) == ("5.0", "3.0", {"change": 2})
    (held,) = seqfool.attack(stars, "a good day", min_change=2.5, **options)
    assert (held.status, held.fell_short) == ("robust", True)
    assert quick_audit(stars, ["a good day"], returns="number")["accuracy"]["typos"]["1"] == 0
    assert not seqfool.certify(stars, "a good day", returns="number")[0]["certified"]
    outcome = cli("attack", f"{__name__}:stars", "a good day", "--returns", "number")
    assert "broken when the number moves by 0.75 or more" in outcome.err


def test_a_pair_and_a_function_as_a_defence():
    model = seqfool.from_function(lambda pair: pair[0] == pair[1], pairs=True, batched=False)
    (result,) = seqfool.attack(model, "same", pair="same")
    assert (result.pair, result.status) == ("same", "success")
    with pytest.raises(seqfool.InputError, match="one text"):
        seqfool.predict(model, ["same"], pair="same")

    def letters_only(text):
        return "".join(filter(str.isascii, text))

    options = {"alphabet": "invisible", "method": "exhaustive"}
    assert seqfool.attack(toys.count_good, "good", **options)[0].status == "success"
    run = seqfool.attack(toys.count_good, "good", defence=letters_only, **options)
    assert run[0].status == "robust"
    assert run.description["model"]["name"] == "count_good behind letters_only"


def in_a_sentence(text):
    verdict = "yes" if "good" in text.split() else "no"
    return f"I have read all {len(text) // 100} hundred letters of {text[:2]!r}, and say {verdict}."


def repeated(text):
    return f"You wrote: {text}"


@pytest.mark.parametrize(
    ("function", "stated"),
    [(stars, {"returns": "logits"}), (repeated, {"returns": "text"})],
)
def test_an_inferred_output_type_passes_no_gate_until_it_is_stated(function, stated, tmp_path):
    rows = ["good"]
    audit = quick_audit(function, rows, fail_under=0.5, out=tmp_path)
    assert (audit["passed"], audit["accuracy"]["typos"]["1"]) == (False, 1)
    assert "may be misread" in (tmp_path / "report.html").read_text()
    assert quick_audit(function, rows, fail_under=0.5, **stated)["passed"]
    loaded = seqfool.load(function)
    assert quick_audit(loaded, rows, fail_under=0.5, **stated)["passed"]
    assert not quick_audit(loaded, rows, fail_under=0.5)["passed"]


def test_inferred_text_that_changes_too_little_passes_no_gate_until_it_is_stated():
    job = partial(quick_audit, in_a_sentence, ["good"], fail_under=0.5, chrf_only=True)
    assert "misread" in job()["failure"]
    assert job(returns="text", chrf=50)["passed"]


@pytest.mark.parametrize("form", [dict, lambda label, score: (label, score)])
@pytest.mark.parametrize("usual", [0.1, 0.6])
def test_a_fixed_label_beside_a_moving_score_is_never_robust(form, usual):
    def toxicity(text):
        score = 0.9 if "fool" in text.split() else 0.1 if "you" in text.split()[:1] else usual
        return form(label="toxic", score=score)

    with pytest.raises(seqfool.InputError, match='returns="probabilities"'):
        seqfool.attack(toxicity, "you fool", method="exhaustive")
    (result,) = seqfool.attack(toxicity, "you fool", returns="probabilities")
    assert (result.output, result.adversarial_output) == ("toxic", "not toxic")


def test_a_break_that_does_not_repeat_is_no_proof():
    seen = set()

    def fickle(text):
        is_new = text not in seen
        seen.add(text)
        return "b" if is_new and text == "a god film" else "a"

    (result,) = seqfool.attack(fickle, "a good film", method="exhaustive", returns="label")
    assert result.status == "failed"
    assert "answers at random" in result.notes[-1]


def test_a_crash_on_a_thinned_copy_is_the_certificates_counterexample():
    model = fails_on("good", FAILURES["raises"])
    (record,) = seqfool.certify(model, "a good film", method="deletion", samples=20)
    assert (record["certified"], record["abstained"]) == (False, True)
    assert "KeyError" in record["counterexample"]["crash"]
    assert record["counterexample"]["text"] in ("film", "a film")


def test_a_row_that_meets_the_goal_unedited_has_withstood_nothing():
    audit = quick_audit(steady, ["a film"], goal=lambda clean, edited: True, fail_under=0.5)
    assert (audit["passed"], audit["untested"], audit["accuracy"]["typos"]["1"]) == (False, 1, 0)


def test_a_pattern_that_never_matches_passes_no_gate():
    audit = quick_audit(toys.shout, ["a film"], answer_pattern=r"\d+", fail_under=0.5)
    assert (audit["passed"], audit["accuracy"]["typos"]["1"]) == (False, 0)
