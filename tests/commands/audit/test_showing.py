"""An audit's reports start with its verdict, and show only what was measured."""

import json
import re
from html import unescape

import pytest
from lxml import etree

import seqfool
from seqfool.commands.audit.built_in import LINES

ROWS = [("a good film", "glad"), ("a dull film", "sad"), ("so good", "glad"), ("fine", "glad")]
FRUIT = "apple banana cherry damson orange papaya quince tomato".split()


def mood(text):
    return "glad" if "good" in text.split() else "sad"


def text_of(page):
    body = page.read_text().partition("<main>")[2].partition("</main>")[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body.replace("<wbr>", ""))).split())


@pytest.fixture
def audited(cli, tmp_path):
    def run(*options):
        (tmp_path / "rows.json").write_text(json.dumps(ROWS))
        given = ["--input", tmp_path / "rows.json", "--out", tmp_path / "a", "--advice-share", 0]
        return cli("audit", f"{__name__}:mood", *given, *options)

    return run


@pytest.mark.parametrize(
    ("options", "status", "start"),
    [
        ((), 0, "No gate was set, so nothing passes or fails. On 4 rows, accuracy is 75.0% on"),
        (("--fail-under", 0.25), 0, "Pass: accuracy under one typo is proved to be 25.0%."),
        (("--fail-under", 0.6, "--only", "typos"), 1, "Fail: accuracy under one typo is at most"),
        (("--fail-under", 0.25, "--minutes", 1e-9), 1, "Undecided: accuracy under one typo lies"),
    ],
)
def test_every_report_starts_with_the_same_verdict(options, status, start, audited, tmp_path):
    outcome = audited(*options)
    first = outcome.out.split("\n")[0]
    assert (outcome.status, first[: len(start)]) == (status, start)
    assert text_of(tmp_path / "a/report.html").startswith(first)
    assert text_of(seqfool.report(tmp_path / "a", tmp_path / "again.html")).startswith(first)
    for _ in range(2):
        markdown = seqfool.report(tmp_path / "a", tmp_path / "a.md").read_text()
    assert re.sub(r"\\|<!---->", "", markdown.split("\n")[0]) == f"**{first}**"


@pytest.mark.parametrize(
    "name", ["natural_typos", "random_typos", "human_typos", "case", "accents"]
)
def test_one_line_is_shown_alone(name, audited, tmp_path):
    outcome, page = audited("--only", name), tmp_path / "a/report.html"
    for shown in (outcome.out, text_of(page)):
        assert LINES[name].title[:10] in shown
        assert not re.search(r"n/a|None|attacker's|within the budget", shown)
    suites = etree.parse(seqfool.report(tmp_path / "a", tmp_path / "a.xml")).getroot()
    assert [each.get("name") for each in suites][2:] == [f"seqfool.{name}"]
    comparison = seqfool.compare(tmp_path / "a", tmp_path / "a")
    assert comparison["headline"] in comparison["figures"].keys() <= {"clean", name}


def test_an_interrupted_audit_claims_nothing_of_the_lines_that_it_did_not_reach(tmp_path):
    calls = []

    def model(text):
        if len(calls) > 150:
            raise KeyboardInterrupt
        calls.append(text)
        return mood(text)

    seqfool.load(model)
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        seqfool.audit(model, ROWS, out=tmp_path)
    shown = text_of(tmp_path / "report.html")
    assert "since the audit was interrupted" in shown.partition("seqfool report")[0]
    done = json.loads((tmp_path / "audit.json").read_text())["measured"].get("typos", 0)
    assert done < len(ROWS)
    assert (f"(on {done} of the rows) under one typo" if done else "one typo not measured") in shown
    xml = etree.parse(seqfool.report(tmp_path, tmp_path / "a.xml"))
    assert len(xml.xpath("//testcase[@classname='seqfool.typos'][not(skipped)]")) <= done


def test_behind_a_guard_there_are_three_shares(audited, tmp_path):
    outcome = audited("--defence", "guard", "--only", "typos,natural_typos", "--rate", 1)
    shares = json.loads((tmp_path / "a/audit.json").read_text())["shares"]
    assert shares["natural_typos"]["flagged"] > 0
    shown = text_of(tmp_path / "a/report.html")
    titles = ("Clean text", "Natural typos in 100% of the words", "An attacker's one typo at most")
    for title, name in zip(titles, ("clean", "natural_typos", "typos"), strict=True):
        assert " ".join([title, *(f"{each:.1%}" for each in shares[name].values())]) in shown
    assert "silently wrong" in outcome.out.split("\n")[0]


def test_many_classes_show_which_label_turns_into_which(tmp_path):
    def router(text):
        return next((f"<{word}>_" for word in text.split() if word in FRUIT), "other")

    rows = [(f"one {name}", f"<{name}>_") for name in [*FRUIT, "apple"]]
    audit = seqfool.audit(router, rows, out=tmp_path, only="typos", advice_share=0)
    pairs = [(each["label"], each["becomes"], each["rows"]) for each in audit["confusions"]]
    assert pairs == [(f"<{name}>_", "other", 1 + (name == "apple")) for name in FRUIT]
    shown = text_of(tmp_path / "report.html")
    assert (
        "Which label turns into which Label Turns into As with Rows <apple>_ other apple" in shown
    )
    assert "By class" not in shown
    assert not seqfool.audit(mood, ROWS, only="typos", advice_share=0)["confusions"]


def test_a_row_in_error_hides_no_line_from_a_comparison(tmp_path):
    seqfool.audit(mood, [*ROWS, (" ", "sad")], out=tmp_path, only="typos", advice_share=0)
    assert list(seqfool.compare(tmp_path, tmp_path)["figures"]) == ["clean", "typos"]


def test_the_warning_of_errors_names_the_first_row_and_its_cause():
    audit = seqfool.audit(mood, [*ROWS, ("", "sad"), (" ", "sad")], only="case", advice_share=0)
    (warning,) = (each for each in audit["warnings"] if "2 rows gave an error" in each)
    assert "Row 4: The text is empty." in warning
