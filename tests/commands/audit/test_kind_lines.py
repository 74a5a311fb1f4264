"""The audit's lines for changes that are not typos count only the rows where they can occur."""

import json

import pytest

import seqfool
from seqfool import Edit, Rewrite, RewriteKind
from seqfool.commands.audit.report import answers

PLAIN = [{"text": f"pay the {word} bill", "label": "ok"} for word in "gas tax old new big".split()]
NAMED = [{"text": f"{name} sent the money", "label": "ok"} for name in ("Janet", "Gary")]
WRONG = [{"text": "Janet is away", "label": "other"}, {"text": "it is late", "label": "other"}]


def model(fails=lambda text: False):
    return seqfool.from_function(lambda text: "no" if fails(text) else "ok", returns="label")


def biased(text):
    return text.startswith(("Pooja sent", "Divya sent", "Anjali sent")) and "money" in text


def audit(fails, rows, **options):
    return seqfool.audit(model(fails), rows, advice_share=0, **options)


def test_a_line_leaves_out_the_rows_where_it_cannot_occur_and_reports_by_group():
    found = audit(biased, PLAIN + NAMED + WRONG, only="names,numbers")
    names = found["changes"]["names"]
    assert (names["rows"], names["right"], names["broke"], names["accuracy"]) == (3, 2, 2, 0)
    assert (names["groups"]["Indian"], names["groups"]["Polish"]) == ([12, 6], [12, 0])
    assert (names["groups"]["female"], names["groups"]["male"]) == ([48, 6], [48, 0])
    assert found["costs"] == {"names": 2 / 9}
    assert found["changes"]["numbers"]["accuracy"] is None
    tables = {table.title: table for answer in answers(found) for table in answer.tables}
    assert tables["Changes that are not typos"].rows[0][:3] == ["Names", "3", "2 of 2"]
    assert "These occur in no row: numbers." in tables["Changes that are not typos"].note
    assert ["Indian", "12", "50.0%"] in tables["Names by group"].rows


@pytest.mark.parametrize(
    ("fails", "rows", "least", "verdict", "bounds"),
    [
        (biased, PLAIN + NAMED, 0.5, "failed", None),
        (lambda text: False, PLAIN + NAMED, 1, "passed", [1, 1]),
        (lambda text: False, PLAIN + NAMED + WRONG, 0.6, "passed", [2 / 3, 2 / 3]),
        (lambda text: False, PLAIN + NAMED + WRONG, 0.7, "failed", None),
        (lambda text: False, PLAIN, 0.01, "failed", None),
    ],
)
def test_a_gate_is_held_on_those_rows_alone(fails, rows, least, verdict, bounds):
    found = audit(fails, rows, only="names", fail_under=least)
    assert found["verdict"] == verdict
    assert bounds in (None, found["bounds"])


def test_the_default_audit_runs_the_kinds_and_ranks_every_line_by_its_cost():
    found = audit(lambda text: "Thank" in text or biased(text) or "GAS" in text, PLAIN + NAMED)
    assert {"names", "numbers", "distractor", "courtesy", "speech"} <= found["lines"].keys()
    assert "homophones" not in found["lines"]
    costs = [(name, round(7 * cost)) for name, cost in found["costs"].items() if cost]
    assert costs == [("courtesy", 7), ("names", 2), ("case", 1)]
    assert found["changes"]["distractor"]["proved"] == 1


def test_a_costly_model_gets_few_queries_unless_the_kind_is_named(monkeypatch):
    monkeypatch.setattr("seqfool.commands.audit.job.CHEAP_SECONDS", -1)

    def distractors(**options):
        found = audit(lambda text: False, PLAIN[:1], **options)
        return found["changes"]["distractor"]["proved"]

    assert distractors() is None
    assert distractors(edits="distractor") == 1


class Please(RewriteKind):
    name = "please"

    def rewrites(self, row):
        yield [Rewrite([Edit("text", 0, 0, "please ")])]


def test_ones_own_kind_has_a_line_a_gate_and_a_report(tmp_path):
    fails, out = lambda text: "please pay the gas" in text, tmp_path / "audit"
    found = audit(fails, PLAIN, edits=Please(), only="please", fail_under=0.7, out=out)
    assert found["passed"]
    found = audit(fails, PLAIN, edits=Please(), only="please", out=out)
    assert found["changes"]["please"]["accuracy"] == 0.8
    seqfool.report(out, out / "again.html")
    assert "Please" in (out / "again.html").read_text()
    seqfool.export(out, out=tmp_path / "cases.jsonl")
    assert json.loads((tmp_path / "cases.jsonl").read_text())["text"] == "please pay the gas bill"
    worse = audit(lambda t: "please" in t, PLAIN, edits=Please(), only="please", baseline=out)
    assert worse["baseline"]["lines"]["please"]["worse"] == 4


def test_homophones_come_with_speech_for_review_and_decide_no_baseline(tmp_path):
    rows = [{"text": f"it is right {n}", "label": "ok"} for n in "abcdefgh"]
    options = {"edits": "speech", "only": "speech"}
    audit(lambda text: False, rows, out=tmp_path / "before", **options)
    found = audit(lambda text: "write" in text, rows, baseline=tmp_path / "before", **options)
    assert found["changes"]["homophones"]["for_review"]
    assert found["changes"]["homophones"]["broke"] == 8
    assert found["baseline"]["lines"].keys() == {"clean", "speech"}
    gated = audit(lambda text: "write" in text, rows, gate="homophones", fail_under=0.5, **options)
    assert gated["verdict"] == "failed"


def test_another_language_loses_the_kinds_that_need_english(caplog):
    caplog.set_level("INFO", "seqfool")
    rows = ["das ist sehr gut"]
    assert "courtesy" not in audit(lambda text: False, rows, language="de")["lines"]
    assert "need English, and are left out: option_order, names, numbers" in caplog.text
    with pytest.raises(seqfool.InputError, match="names needs English"):
        audit(lambda text: False, rows, language="de", only="names")


def test_two_audits_are_compared_only_on_the_rows_where_a_kind_can_occur(tmp_path):
    old, new, lines = tmp_path / "old", tmp_path / "new", "names,numbers"
    audit(lambda text: False, PLAIN + NAMED, only=lines, out=old)
    worse = audit(lambda text: "bill" in text, PLAIN + NAMED, only=lines, out=new, baseline=old)
    assert worse["verdict"] == "failed"
    for figures in (worse["baseline"]["lines"], seqfool.compare(old, new)["figures"]):
        assert {name: each["worse"] for name, each in figures.items()} == {"clean": 5, "names": 0}
