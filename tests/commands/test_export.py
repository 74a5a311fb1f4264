"""A run is exported as CSV."""

import csv
import json

import pytest
import toys

import seqfool


def test_export_keeps_formulas_as_text(tmp_path):
    texts = ["=1+1 good", " @cmd good", "-2 good", "caf\u00e9,\ngood"]
    run = seqfool.attack(toys.count_good, texts)
    with seqfool.export(run, tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [*(f"'{text}" for text in texts[:3]), texts[3]]
    assert json.loads(rows[0]["edits"])[0]["field"] == "text"


def test_an_export_with_a_row_in_error_is_replaced_but_a_longer_one_is_not(tmp_path):
    rows, path = ["good", " ", "so good"], tmp_path / "a.csv"
    for limit in (2, 3):
        seqfool.export(seqfool.attack(toys.count_good, rows, limit=limit), path)
    with pytest.raises(seqfool.InputError, match="not an export of this run"):
        seqfool.export(seqfool.attack(toys.count_good, rows, limit=2), path)
    assert "so good" in path.read_text("utf-8-sig")


def test_an_export_replaces_only_an_export_of_the_same_run(tmp_path):
    data, exported = tmp_path / "rows.csv", tmp_path / "results.csv"
    data.write_text("text\n=good\nso good\n")
    run = seqfool.attack(toys.count_good, data)
    seqfool.export(run, exported)
    before = data.read_bytes(), exported.read_bytes()
    seqfool.export(run, exported)
    for other, path in (
        (run, data),
        (seqfool.attack(toys.count_good, ["a good film", "so good"]), exported),
    ):
        with pytest.raises(seqfool.InputError, match="not an export of this run"):
            seqfool.export(other, path)
    assert (data.read_bytes(), exported.read_bytes()) == before
