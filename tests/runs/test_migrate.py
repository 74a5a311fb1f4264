"""Folders in older formats are read in today's shape, and are left as they are."""

import json
import shutil
from pathlib import Path

import pytest

import seqfool

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.usefixtures("real_pictures")
def test_a_run_folder_of_format_1_opens_whole(tmp_path):
    folder = FIXTURES / "run-format-1"
    run = seqfool.load_run(folder)
    for result, line in zip(run, (folder / "results.jsonl").read_text().splitlines(), strict=True):
        assert result.to_dict().items() >= json.loads(line).items()
    assert run.summary.items() >= json.loads((folder / "summary.json").read_text()).items()
    page = seqfool.report(folder, tmp_path / "page.html").read_text()
    assert page.count("<img") > len(json.loads((folder / "figures.json").read_text())["figures"])


def test_released_audits_and_calibrations_still_open(tmp_path):
    page = seqfool.report(FIXTURES / "audit-format-1", tmp_path / "audit.html").read_text()
    assert "from 100.0% to at most 50.0%" in page
    assert "Quality of the successes" in page
    saved = FIXTURES / "calibration-format-1.json"
    found = seqfool.detect("ptb-lstm", ["the company", "the compnay"], calibration=saved)
    assert [each["flagged"] for each in found] == [False, True]


def test_an_old_description_has_every_field_of_a_new_one(tmp_path):
    folder = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run")
    stored = (folder / "run.json").read_bytes()
    old, new = seqfool.load_run(folder).description, seqfool.attack(len, "good").description
    assert new.keys() - old.keys() == {"allowed_edits", "first_batch"}
    assert new["input"].keys() == old["input"].keys()
    assert new["model"].keys() - old["model"].keys() == {"unit"}
    assert (folder / "run.json").read_bytes() == stored


def test_an_old_row_that_was_robust_without_any_edit_is_warned_of(tmp_path, caplog):
    report = seqfool.report(FIXTURES / "run-format-1", tmp_path / "report.md").read_text()
    for text in (caplog.text, report):
        assert "calls 1 row robust on which no edit was possible" in text
