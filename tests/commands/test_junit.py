"""A run is written as JUnit XML, which another parser reads."""

import pytest
from lxml import etree

import seqfool

HOSTILE = "good ]]> <![CDATA[ <a b='&amp;'/> \"\x00\x1b[1m\r\n\t\ufffe\uffff\x85 \U0001f600"
ROWS = [("so good", 1), ("dull film", 0), ("fine", 1), ("12 345", 0), (" ", 0)]


def mood(text):
    return int("good" in text.split())


def outcomes(path):
    """Map each suite to what its cases hold, and check the counts that it states."""
    root, found = etree.parse(path).getroot(), {}
    for suite in root:
        kinds = [next((e.tag for e in case if e.tag != "system-out"), "ok") for case in suite]
        stated = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
        assert stated == [len(kinds), *map(kinds.count, ("failure", "error", "skipped"))]
        found[suite.get("name").removeprefix("seqfool.")] = kinds
    assert int(root.get("failures")) == len(root.xpath("//failure"))
    return found


def test_an_audit_has_a_case_for_each_row_and_line(tmp_path, cli):
    audit = seqfool.audit(mood, ROWS, out=tmp_path, advice_share=0, fail_under=0.9)
    for _ in range(2):
        assert cli("report", tmp_path, "--out", tmp_path / "a.xml").status == 0
    found = outcomes(tmp_path / "a.xml")
    assert found.pop("gate") == ["failure"]
    assert found["clean"] == ["ok", "ok", "failure", "ok", "error"]
    assert found["typos"] == ["failure", "ok", "skipped", "skipped", "skipped"]
    assert found["typos"].count("ok") / audit["rows"] == audit["accuracy"]["typos"]["1"]
    assert {len(cases) for cases in found.values()} == {len(ROWS)}
    assert {"natural_typos", "case"} < found.keys()
    (tmp_path / "pom.xml").write_text("<project/>")
    assert cli("report", tmp_path, "--out", tmp_path / "pom.xml").status == 2


@pytest.mark.parametrize("job", [seqfool.attack, seqfool.audit])
def test_users_text_stays_text(job, tmp_path):
    model = seqfool.from_function(lambda text: HOSTILE * mood(text) + "!", returns="label")
    model.name = HOSTILE
    options = {"advice_share": 0} if job is seqfool.audit else {"figures": False}
    job(model, [HOSTILE, "good \ud800"], out=tmp_path, **options)
    root = etree.parse(seqfool.report(tmp_path, tmp_path / "a.xml")).getroot()
    seqfool.report(tmp_path, tmp_path / "a.xml")
    assert not root.xpath("//a")
    shown = "]]> <![CDATA[ <a b='&amp;'/> \"<U+0000><U+001B>[1m<U+000D>\\n\\t<U+FFFE><U+FFFF>"
    assert shown in root.get("name")
    assert shown in root.xpath("//testcase[failure]/@name")[0]
    assert shown in root.xpath("//failure/text()")[0]


def test_rows_that_a_job_did_not_reach_do_not_pass(tmp_path):
    for name in ("whole", "half"):
        seqfool.attack(mood, ROWS[:2], out=tmp_path / name, figures=False)
    results = tmp_path / "half/results.jsonl"
    results.write_text(results.read_text().splitlines(keepends=True)[0])
    found = outcomes(seqfool.report([tmp_path / "whole", tmp_path / "half"], tmp_path / "a.xml"))
    assert found["whole.attack"] == ["failure", "ok"]
    assert (found["half.clean"], found["half.attack"]) == (
        ["ok", "skipped"],
        ["failure", "skipped"],
    )
