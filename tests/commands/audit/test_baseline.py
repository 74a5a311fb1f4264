"""An audit fails if its model is significantly worse than that of its baseline."""

import json
import tarfile

import pytest
from released import c7a5b1e, jobs, models

import seqfool

FRUIT = "apple berry cherry damson elder grape lemon mango olive peach".split()
ROWS = [{"text": f"{name} {n}", "label": "ab"[n % 2]} for n, name in enumerate(FRUIT)]
QUICK = {"only": "typos,case", "advice_share": 0}


def fragile_on(rows):
    """Return a model that is right on clean text, and that a typo breaks on the first `rows`."""

    def model(text):
        word, _, digit = text.lower().rpartition(" ")
        if not digit.isdecimal():
            return "a"
        return "ab"[(int(digit) + (int(digit) < rows and word not in FRUIT)) % 2]

    return model


sound, worse = fragile_on(0), fragile_on(7)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    seqfool.audit(sound, ROWS, out=folder, **QUICK)
    return folder


def test_a_regression_fails_with_its_line_and_rows_in_every_report(baseline, cli, tmp_path):
    path, out = tmp_path / "rows.json", tmp_path / "new"
    path.write_text(json.dumps(ROWS[::-1]))
    options = ["--input", path, "--baseline", baseline, "--only", "typos,case", "--advice-share", 0]
    failed = cli("audit", f"{__name__}:worse", *options, "--out", out, "--fail-under", 0.1)
    first = (
        "Fail: the model is significantly worse than the baseline: accuracy under one typo fell "
        "from 100.0% to 30.0% (p = 0.00"
    )
    assert (failed.status, failed.out[: len(first)]) == (1, first)
    assert seqfool.report(out, tmp_path / "a.md").read_text().startswith(f"**{first}")
    record = json.loads((out / "audit.json").read_text())["baseline"]
    assert record["lines"]["typos"]["p_value"] == pytest.approx(2**-7, abs=0.002)
    assert {row["text"] for row in record["worse"]} == {row["text"] for row in ROWS[:7]}
    assert all(r["answers"][0].endswith("withstood") for r in record["worse"])
    assert {r["answers"][1] for r in record["worse"]} == {"a \u2192 b", "b \u2192 a"}
    assert "The baseline is the better of the two." in " ".join(failed.out.split())
    passed = cli("audit", f"{__name__}:sound", *options)
    assert (passed.status, passed.out[:48]) == (
        0,
        "Pass: the model is not significantly worse than ",
    )


def test_a_loss_within_the_noise_and_a_gain_pass_but_the_gate_still_counts(baseline, tmp_path):
    near = seqfool.audit(fragile_on(3), ROWS, baseline=baseline, **QUICK)
    assert (near["passed"], len(near["baseline"]["worse"])) == (True, 3)
    gated = seqfool.audit(fragile_on(3), ROWS, baseline=baseline, fail_under=0.9, **QUICK)
    assert (gated["verdict"], gated["baseline"]["verdict"]) == ("failed", "passed")
    seqfool.audit(worse, ROWS, out=tmp_path, **QUICK)
    assert (better := seqfool.audit(sound, ROWS, baseline=tmp_path, **QUICK))["passed"]
    assert "This model is the better of the two" in better._repr_html_()
    assert "Neither this model nor the baseline" in near._repr_html_()
    with pytest.raises(AssertionError, match="worse than the baseline"):
        seqfool.testing.assert_robust(worse, ROWS, 0.1, baseline=baseline)


def test_rows_that_crash_the_new_model_count_as_lost(baseline):
    def model(text):
        return sound(text) if text[-1] not in "012345" else 1 / 0

    assert seqfool.audit(model, ROWS, baseline=baseline, **QUICK)["verdict"] == "failed"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS[1:], {}, "has 1 row that the input lacks, such as 'apple 0'"),
        ([*ROWS, {"text": "quince 1", "label": "b"}], {}, "lacks row 10"),
        ([ROWS[0] | {"label": "b"}, *ROWS[1:]], {}, "has other labels"),
        ([row["text"] for row in ROWS], {}, "another right answer"),
        (ROWS, {"protect": "apple"}, "--protect was not given"),
        (ROWS, {"only": "typos,ocr"}, "lacks these lines: ocr. Give --only case,typos"),
        (ROWS, {"returns": "text"}, "its output was read as"),
    ],
)
def test_another_baseline_is_refused_before_the_work(rows, options, message, baseline, tmp_path):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.audit(sound, rows, baseline=baseline, out=tmp_path / "new", **QUICK | options)
    assert not (tmp_path / "new").exists()


def test_what_is_no_finished_audit_is_no_baseline(baseline, tmp_path):
    seqfool.attack(sound, ROWS[:1], out=tmp_path / "attack", figures=False)
    seqfool.audit(worse, ROWS, out=tmp_path / "gate", fail_under=0.9, **QUICK)
    for name, message in (("attack", "no audit"), ("none", "no audit"), ("gate", "unfinished")):
        with pytest.raises(seqfool.InputError, match=message):
            seqfool.audit(sound, ROWS, baseline=tmp_path / name, **QUICK)
    with pytest.raises(seqfool.InputError, match="would replace the baseline"):
        seqfool.audit(sound, ROWS, baseline=baseline, out=baseline, **QUICK)


def test_a_gate_that_stopped_at_its_pass_is_no_baseline_until_it_is_finished(tmp_path):
    quick = {"only": "typos", "advice_share": 0}
    assert seqfool.audit(sound, ROWS, out=tmp_path, fail_under=0.1, **quick)["passed"]
    with pytest.raises(seqfool.InputError, match="unfinished"):
        seqfool.audit(worse, ROWS, baseline=tmp_path, **quick)
    seqfool.audit(sound, ROWS, out=tmp_path, **quick)
    assert seqfool.audit(worse, ROWS, baseline=tmp_path, **quick)["verdict"] == "failed"


def test_compare_names_the_lines_that_one_audit_has_not_finished(baseline, tmp_path):
    seqfool.audit(worse, ROWS, out=tmp_path, only="case", advice_share=0)
    (warning,) = seqfool.compare(baseline, tmp_path)["warnings"]
    assert warning.endswith("has not finished them: typos.")


def test_a_line_that_is_not_compared_is_named(baseline):
    audit = seqfool.audit(worse, ROWS, baseline=baseline, only="case", advice_share=0)
    assert any("not compared" in each and "typos" in each for each in audit["warnings"])


def test_what_could_hide_a_regression_is_undecided(baseline, tmp_path):
    stopped = seqfool.audit(sound, ROWS, baseline=baseline, minutes=1e-9, **QUICK)
    assert (stopped["verdict"], stopped["passed"]) == ("undecided", False)
    texts = [row["text"] for row in ROWS]
    for name, rows, model in (("few", ROWS[:4], sound), ("constant", texts, lambda _: "a")):
        seqfool.audit(sound, rows, out=tmp_path / name, **QUICK)
        audit = seqfool.audit(model, rows, baseline=tmp_path / name, **QUICK)
        assert audit["verdict"] == "undecided"


def test_a_model_whose_batches_hide_its_breaks_is_undecided(baseline):
    def blurred(texts):
        return [(sound if len(texts) > 1 else worse)(text) for text in texts]

    model = seqfool.from_function(blurred, batched=True)
    audit = seqfool.audit(model, ROWS, baseline=baseline, only="case", advice_share=0)
    assert audit["verdict"] == "undecided"
    assert "in a batch" in audit["failure"]


def test_rows_that_an_earlier_model_stored_are_not_compared(baseline, tmp_path, monkeypatch):
    monkeypatch.setattr("seqfool.commands.audit.job.check_stored_rows", lambda *_: None)
    weights = [sound]

    def model(text):
        return weights[0](text)

    assert seqfool.audit(model, ROWS, baseline=baseline, out=tmp_path, **QUICK)["passed"]
    weights[0] = worse
    assert not seqfool.audit(model, ROWS, baseline=baseline, out=tmp_path, **QUICK)["passed"]


def test_the_audits_of_earlier_releases_serve_as_baselines(tmp_path):
    for release in (jobs, c7a5b1e):
        with tarfile.open(release.FIXTURES / "folders.tar.xz") as archive:
            archive.extractall(tmp_path / release.__name__, filter="data")
    folder = tmp_path / c7a5b1e.__name__ / "audit"
    audit = seqfool.audit(models.mood, c7a5b1e.ROWS, baseline=folder, advice_share=0)
    lines = audit["baseline"]["lines"]
    assert lines["typos"]["before"] == lines["typos"]["after"] == audit["accuracy"]["typos"]["1"]
    assert {"clean", "natural_typos", "case"} < lines.keys()
    with pytest.raises(seqfool.InputError, match="Give --only typos"):
        seqfool.audit(models.mood, c7a5b1e.ROWS, baseline=tmp_path / jobs.__name__ / "audit")


def test_a_quicker_machine_searches_as_the_baselines_did(tmp_path, monkeypatch):
    rows, quick = ROWS[:5], {"only": "typos", "advice_share": 0}
    with monkeypatch.context() as slow:
        slow.setattr("seqfool.commands.audit.job.CHEAP_SECONDS", 0)
        seqfool.audit(sound, rows, out=tmp_path, **quick)
    monkeypatch.setattr("seqfool.commands.audit.job.CHEAP_SECONDS", 60)
    audit = seqfool.audit(sound, rows, baseline=tmp_path, **quick)
    assert (audit["passed"], audit["proved"]["typos"]) == (True, None)
    gated = seqfool.audit(sound, rows, baseline=tmp_path, fail_under=1, **quick)
    assert any("tried every edit under: typos" in each for each in gated["warnings"])
