"""An audit does the cheap work first, does no work twice, and can be stopped at any point."""

import json
import shutil
import sys
import zlib
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import toys
from mock_server import running
from released import models

import seqfool
from seqfool.commands.audit.built_in import LINES
from seqfool.commands.audit.rows import rows_of
from seqfool.edits.variations import VARIATIONS
from seqfool.testing import assert_robust

audit = partial(seqfool.audit, advice_share=0)
WORDS = ("winter", "garden", "mirror", "yellow", "silver")
TEXTS = [f"good {first} {second}" for first in WORDS for second in WORDS if first != second]
CHECKS = (
    "confirm",
    "require_the_same_break",
    "check_consistency",
    "is_exact_in_any_batch",
    "seconds_a_string",
)
USUAL = {"typos", "random_typos", "natural_typos", "human_typos", *VARIATIONS}
USUAL |= set("option_order example_order format names numbers distractor courtesy speech".split())
EVERY = {name: max(LINES[name].sizes) for name in (*USUAL, "any_edit", "homophones")}


def is_weak(text):
    """A few scattered strings break it, so that what a search finds depends on how it goes."""
    return text not in TEXTS and zlib.crc32(text.encode()) % 40 == 0


class Recording:
    """Keep each batch of texts, and call `on_call` with the number of batches so far."""

    def __init__(self, label_only=False):
        self.batches, self.on_call, self._label_only = [], lambda _: None, label_only

    def __call__(self, texts):
        self.batches.append(list(texts))
        self.on_call(len(self.batches))
        if self._label_only:
            return ["no" if is_weak(text) else "yes" for text in texts]
        return [[2.0 * is_weak(text), 1 + zlib.crc32(text.encode()) % 9 / 10] for text in texts]

    def model(self):
        returns = "label" if self._label_only else "logits"
        return seqfool.from_function(self, ["no", "yes"], returns=returns, batched=True)


def findings(folder):
    rows = rows_of(seqfool.load_run(folder))
    return [(row.findings, row.stages, row.result.adversarial) for row in rows]


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ({}, dict.fromkeys(USUAL, 1)),
        ({"gate": "any_edit", "fail_under": 0.1}, dict.fromkeys({*USUAL, "any_edit"}, 1)),
        ({"only": "case, natural_typos"}, {"case": 1, "natural_typos": 1}),
        ({"only": ["any_edit"]}, {"typos": 1, "any_edit": 1}),
        ({"only": "all", "fail_under": 1}, EVERY),
    ],
)
def test_just_the_lines_and_sizes_that_are_asked_for_are_measured(options, lines):
    found = audit(toys.count_good, ["good, it's caf\u00e9"], **options)
    assert (found["lines"], found["measured"]) == (lines, dict.fromkeys(lines, 1))
    for name, line in LINES.items():
        measured = [size for size in line.sizes if line.score(found, size).accuracy is not None]
        occurs = name not in ("option_order", "example_order", "format", "names", "numbers")
        assert measured == [*range(1, lines.get(name, 0) + 1)] * occurs, name
    assert found["stopped"] is None


def test_the_gate_follows_only_unless_it_is_named(cli, tmp_path):
    (tmp_path / "rows.txt").write_text("good\n")
    command = ["audit", "toys:count_good", "--input", tmp_path / "rows.txt", "--json"]
    command += ["--only", "case", "--fail-under", 0.5]
    gates = [cli(*command, *named).records[0]["gate"] for named in ([], ["--gate", "typos"])]
    assert gates == ["case", "typos"]


def test_an_unknown_line_is_refused_before_the_model_runs():
    with pytest.raises(seqfool.InputError, match=r"Unknown line 'typo'\. Choose from: typos.*all"):
        audit(lambda text: pytest.fail("it ran"), ["a film"], only="case,typo")


def test_clean_text_and_natural_typos_are_reported_for_all_rows_before_any_search(caplog, costly):
    function, said_after = Recording(), []
    function.on_call = lambda count: said_after.append("under natural typos" in caplog.text)
    with caplog.at_level("INFO", "seqfool"):
        found = audit(function.model(), TEXTS)
    natural = f"{found['accuracy']['natural_typos']['1']:.1%} under natural typos"
    assert f"Accuracy on 20 rows: 100.0% on clean text, {natural}." in caplog.text
    before = {text for batch in function.batches[: said_after.index(True)] for text in batch}
    assert before >= set(TEXTS)
    assert len(before) < 0.15 * len({text for batch in function.batches for text in batch})


def is_a_check():
    """Tell whether the model is being run to verify a finding, or to be timed."""
    frame = sys._getframe()
    while frame and frame.f_code.co_name not in CHECKS:
        if Path(frame.f_code.co_filename).name == "latency.py":
            return True
        frame = frame.f_back
    return frame is not None


@pytest.mark.parametrize(
    ("label_only", "defence"), [(False, None), (True, None), (False, "unicode")]
)
def test_no_string_is_scored_twice_by_any_line_stage_gate_or_trial(label_only, defence):
    function, scored = Recording(label_only), Counter()
    model = function.model()
    function.on_call = lambda _: is_a_check() or scored.update(function.batches[-1])
    found = seqfool.audit(model, TEXTS[:3], only="all", fail_under=0.3, rate=0.3, defence=defence)
    assert found["advice"]["trials"]
    assert len(scored) > 200
    # A break is rated for the answer that it lost, and predicted for the one that it got.
    assert [text for text, times in scored.items() if times > 1 + is_weak(text)] == []


def test_a_break_settles_every_line_that_allows_it(tmp_path, no_page, costly):
    audit(lambda text: text == "definitely", ["definitely"], rate=1, only="all", out=tmp_path)
    (row,) = rows_of(seqfool.load_run(tmp_path))
    for name in ("typos", "human_typos", "any_edit"):
        assert (row.findings[name].edits, row.findings[name].queries) == (1, 0)
        assert row.findings[name].example["edits"] == row.findings["natural_typos"].example["edits"]
    assert row.findings["case"].queries > 0


@pytest.mark.parametrize("only", ["natural_typos", "case", "human_typos"])
def test_draws_variations_and_sweeps_of_several_rows_share_a_batch(only):
    function = Recording()
    function.on_call = lambda _: is_a_check() and function.batches.pop()
    audit(function.model(), [f"{text} {n}" for n, text in enumerate(TEXTS)], only=only, rate=0.5)
    assert max(len({text.split()[-1] for text in batch}) for batch in function.batches) >= 12


@pytest.mark.parametrize(
    ("label_only", "options"),
    [
        (True, {"only": "natural_typos,typos,ocr"}),
        (True, {"only": "typos", "fail_under": 0.3}),
        (False, {"only": "human_typos", "fail_under": 0.6}),
        (False, {"only": "natural_typos", "fail_under": 0.93, "rate": 0.3}),
    ],
)
def test_results_depend_on_neither_batches_nor_resuming(
    label_only, options, tmp_path, no_page, costly
):
    function = Recording(label_only)
    job = partial(audit, function.model(), TEXTS, **options)
    whole, calls = job(out=tmp_path / "whole") | {"seconds": 0}, len(function.batches)
    assert job(out=tmp_path / "alone", pool=1, batch_size=3) | {"seconds": 0} == whole
    stop_at, folder = len(function.batches) + int(0.8 * calls), tmp_path / "resumed"

    def interrupt(count):
        if count == stop_at:
            raise KeyboardInterrupt

    function.on_call = interrupt
    with pytest.raises(KeyboardInterrupt):
        job(out=folder)
    assert job(out=folder) | {"seconds": 0} == whole
    assert findings(folder) == findings(tmp_path / "alone") == findings(tmp_path / "whole")


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_interrupted_audit_reports_the_stages_that_are_done(is_killed, tmp_path, costly):
    function, live, copy = Recording(), tmp_path / "live", tmp_path / "copy"
    job = partial(audit, function.model(), TEXTS, only="natural_typos,typos", pool=1)
    whole = job()
    stop_at = 2 * len(function.batches) - len(function.batches) // 4

    def stop(count):
        if count == stop_at:
            shutil.copytree(live, copy)  # This is what a kill would leave.
            raise KeyboardInterrupt

    function.on_call = stop
    with pytest.raises(KeyboardInterrupt):
        job(out=live)
    folder = copy if is_killed else live
    stored = json.loads((folder / "audit.json").read_text())
    assert stored["stopped"] == "interrupted"
    assert stored["accuracy"]["natural_typos"] == whole["accuracy"]["natural_typos"]
    searched = [row for row in rows_of(seqfool.load_run(folder)) if "typos" in row.findings]
    assert stored["measured"].get("typos", 0) == (0 if is_killed else len(searched))
    page = seqfool.report(folder, tmp_path / "page.md").read_text()
    assert "interrupted" in page
    assert f"not been tried on {20 - len(searched)} rows: typos" in page
    assert job(out=folder) | {"seconds": 0} == whole | {"seconds": 0}


def stops_at_a_capital(text):
    if "G" in text:
        raise KeyboardInterrupt
    return "yes"


def test_ctrl_c_prints_what_is_done_even_without_a_folder(cli, tmp_path):
    (tmp_path / "rows.txt").write_text("good garden\n")
    command = ["audit", f"{__name__}:stops_at_a_capital", "--input", tmp_path / "rows.txt"]
    stopped = cli(*command, "--only", "natural_typos,case", "--json")
    (record,) = stopped.records
    assert (stopped.status, record["stopped"]) == (130, "interrupted")
    assert record["measured"] == {"natural_typos": 1}


def test_a_gate_alone_stops_at_its_verdict_and_takes_the_least_sure_rows_first(tmp_path, no_page):
    rows = ["good good good"] * 30 + [f"good {word}" for word in WORDS]
    found = audit(toys.count_good, rows, only="typos", fail_under=0.9, out=tmp_path)
    assert (found["verdict"], found["stopped"], found["bounds"]) == ("failed", "gate", [0, 31 / 35])
    searched = [row.id for row in rows_of(seqfool.load_run(tmp_path)) if row.stages]
    assert (len(searched), min(searched) >= 30) == (4, True)
    # The rows that were not searched have withstood nothing.
    assert (found["accuracy"]["typos"]["1"], len(found["examples"])) == (None, 3)
    assert seqfool.load_run(tmp_path).summary["counts"]["untested"] == 31


def test_a_gate_that_searched_every_row_gives_its_line_an_accuracy(costly):
    found = audit(
        toys.count_good, ["good", "good good", "good good ox"], only="typos", fail_under=0.3
    )
    assert (found["passed"], found["stopped"]) == (True, "gate")
    assert [found["proved"]["typos"], found["accuracy"]["typos"]["1"]] == [1 / 3, 2 / 3]


def test_assert_robust_runs_only_its_gate():
    function = Recording()
    found = assert_robust(function.model(), TEXTS, 0.5, gate="natural_typos")
    assert (found["lines"], found["stages"], found["advice"]) == ({"natural_typos": 1}, [], None)


@pytest.mark.parametrize("fail_under", [None, 0.6, 1])
def test_natural_typos_take_at_most_ten_requests_a_row(fail_under):
    with running() as server:
        server.model = lambda prompt: "yes" if "good" in prompt else "no"
        served = {"base_url": server.url, "choices": ["yes", "no"]}
        found = audit("m", TEXTS, only="natural_typos", rate=0.1, fail_under=fail_under, **served)
    assert found["passed"] == (fail_under and fail_under < 1)
    assert len(server.requests) <= 10 * len(TEXTS)


def test_rows_with_one_text_are_independent_trials_so_an_early_verdict_is_seldom_wrong():
    """The true accuracy is 0.6. Were the 30 rows drawn alike, four draws would often pass."""
    job = partial(audit, lambda text: text == "wonderful weather", ["wonderful weather"] * 30)
    options = {"only": "natural_typos", "rate": 0.2, "fail_under": 0.74}
    assert {job(seed=seed, **options)["verdict"] for seed in range(5)} == {"failed"}


def test_behind_a_guard_the_record_has_three_shares_and_a_flag_fails_no_gate():
    def model(text):
        return "yes" if {"wonderful", "zxqvjk"} & set(text.split()) else "no"

    rows = [
        {"text": "wonderful", "label": "yes"},  # Any typo is flagged.
        {"text": "yesterday", "label": "no"},  # No typo matters.
        {"text": "zxqvjk", "label": "yes"},  # The guard does not know this word.
        {"text": "wonderfull", "label": "no"},  # The clean text is flagged.
        {"text": "afternoon", "label": "yes"},  # The clean text is wrong.
    ]
    job = partial(audit, seqfool.from_function(model, ["yes", "no"]), rows, defence="guard", rate=1)
    found = job(fail_under=0.4)
    assert (found["verdict"], found["bounds"]) == ("passed", [0.4, 0.4])
    shares = {name: list(each.values()) for name, each in found["shares"].items()}
    assert shares["clean"] == pytest.approx([0.6, 0.2, 0.2])
    assert shares["typos"] == shares["natural_typos"] == pytest.approx([0.2, 0.4, 0.4])
    assert found["accuracy"]["natural_typos"]["1"] == 0.2
    assert "never silently wrong under one typo is 0.400" in job(fail_under=0.5)["failure"]
    verdicts = [job(only="natural_typos", fail_under=least)["passed"] for least in (0.3, 0.5)]
    assert verdicts == [True, False]
    assert audit(model, ["wonderful"], only="case")["shares"] is None


def stored_job(out):
    rows = ["good ox", "good good elk", "the emu", "so good"]
    return audit(models.mood, rows, only="natural_typos,typos,case", same_model=True, out=out)


def test_a_stored_audit_that_was_killed_in_its_second_stage_opens_and_resumes(tmp_path, no_page):
    folder = shutil.copytree(Path(__file__).parents[2] / "fixtures/audit-in-stages", tmp_path / "a")
    lines = map(json.loads, (folder / "audit.jsonl").read_text().splitlines())
    last = {line["id"]: line for line in lines}
    rows = rows_of(seqfool.load_run(folder))
    assert [json.loads(json.dumps(row.to_dict())) for row in rows] == [last[n] for n in range(4)]
    done = [row for row in rows if "typos" in row.findings]
    assert len(done) == 2
    assert "not been tried on 2 rows" in seqfool.report(folder, tmp_path / "a.md").read_text()
    resumed, fresh = stored_job(folder), stored_job(None)
    assert (resumed["stopped"], resumed["proved"]) == (None, fresh["proved"])
    assert [rows_of(seqfool.load_run(folder)).row(row.id) for row in done] == done
