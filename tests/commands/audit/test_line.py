"""A new line is one class and one entry in the table, and it then appears everywhere."""

import json
import re
from functools import partial

import pytest

import seqfool
from seqfool.commands.audit.built_in import LINES, TYPOS
from seqfool.commands.audit.line import Line, SampledLine
from seqfool.options.shared import SearchOptions

audit = partial(seqfool.audit, advice_share=0)
ROWS = ["a zebra", "ox"]


class Invisible(Line):
    name, title, under = "invisible", "One invisible character", "one invisible character"
    edits = SearchOptions(unit="char", alphabet="invisible", edits="insert")


class RandomInvisible(SampledLine):
    name, title, under = "random_invisible", "Invisible characters at random", "random ones"
    edits = Invisible.edits


@pytest.fixture
def register(monkeypatch):
    return lambda line: monkeypatch.setitem(LINES, line.name, line)


def zebras(text):
    """Only an invisible character breaks it, and only in the longer row."""
    return "odd" if len(text) > 7 and not text.isprintable() else "plain"


def test_a_new_line_is_in_the_record_the_terminal_the_page_and_the_gate(register, cli, tmp_path):
    register(Invisible())
    (tmp_path / "rows.txt").write_text("\n".join(ROWS))
    command = ["audit", f"{__name__}:zebras", "--input", tmp_path / "rows.txt", "--advice-share", 0]
    command += ["--gate", "invisible"]
    failed = cli(*command, "--fail-under", 0.6, "--out", tmp_path / "audit")
    assert failed.status == 1
    assert "accuracy under one invisible character is" in " ".join(failed.err.split())
    record = json.loads((tmp_path / "audit/audit.json").read_text())
    assert (record["accuracy"]["invisible"], record["proved"]["invisible"]) == ({"1": 0.5}, 0.5)
    assert record["examples"][0]["figure"] == "invisible"
    assert zebras(record["examples"][0]["result"]["adversarial"]) == "odd"
    for shown in (failed.out, (tmp_path / "audit/report.html").read_text()):
        assert shown.count("One invisible character") == 3  # In two tables, and over the example.
    assert cli(*command, "--fail-under", 0.5).status == 0


def test_a_gate_proves_the_lines_that_its_own_includes(register, costly):
    class InvisibleOrTypo(Invisible):
        includes = (TYPOS,)

    register(InvisibleOrTypo())
    found = audit(lambda text: str(text == "a zebrqa"), ROWS, gate="invisible", fail_under=1)
    assert (found["passed"], found["proved"]["typos"] == 1) == (False, False)


def test_the_help_of_the_gate_names_only_real_lines(cli):
    text = " ".join(cli("audit", "--help-all").out.split())
    named = re.search(r"such as (typos, .*?) or (\w+)\.", text)
    assert {*named[1].split(", "), named[2]} <= set(LINES)


def test_a_line_named_without_a_threshold_is_said_to_be_no_gate(cli, tmp_path, caplog):
    (tmp_path / "rows.txt").write_text("ox")
    command = ["audit", f"{__name__}:zebras", "--input", tmp_path / "rows.txt", "--advice-share", 0]
    outcome = cli(*command, "--gate", "case")
    assert outcome.status == 0
    assert outcome.err.endswith("No gate was held. Add --fail-under RATE to hold one on case.\n")
    assert "No gate" not in cli(*command, "--fail-under", 1).err
    assert audit(zebras, ["ox"], gate="case")["passed"] is None
    assert "No gate is held" in caplog.text


def test_a_new_sampled_line_is_measured_and_gated_by_draws(register):
    register(RandomInvisible())
    found = audit(zebras, ROWS, gate="random_invisible", fail_under=0.2, only="all")
    assert found["accuracy"]["random_invisible"] == {"1": 0.5, "2": 0.5, "3": 0.5}
    assert (found["verdict"], found["draws"]) == ("passed", 64)
    assert "Invisible characters at random" in found._repr_html_()


def test_a_new_line_is_added_to_an_older_folder_and_changes_no_other(register, tmp_path, no_page):
    job = partial(audit, zebras, ROWS, same_model=True)
    before = job(out=tmp_path / "old")
    register(Invisible())
    assert "nvisible" not in seqfool.report(tmp_path / "old", tmp_path / "old.md").read_text()
    searched = seqfool.load_run(tmp_path / "old").summary["seconds"]
    fresh = job(out=tmp_path / "new")
    assert "invisible" not in seqfool.compare(tmp_path / "old", tmp_path / "new")["figures"]
    completed = job(out=tmp_path / "old")
    assert seqfool.load_run(tmp_path / "old").summary["seconds"] == searched
    assert completed | {"seconds": 0} == fresh | {"seconds": 0}
    assert completed["accuracy"] == before["accuracy"] | {"invisible": {"1": 0.5}}
    assert (
        seqfool.compare(tmp_path / "old", tmp_path / "new")["figures"]["invisible"]["after"] == 0.5
    )


def test_a_row_that_allows_no_edit_of_a_new_line_is_not_withstood(register):
    line = Invisible()
    line.edits = SearchOptions(unit="char", edits="accents")
    register(line)
    found = audit(zebras, ["ox"], gate="invisible", fail_under=0.5)
    assert (found["accuracy"]["invisible"], found["passed"]) == ({"1": 0}, False)
    assert "No edit of invisible is possible in 1 row" in " ".join(found["warnings"])
