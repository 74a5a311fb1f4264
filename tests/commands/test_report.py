"""Two runs are compared on the same rows, and audits fit into tests, notebooks and documents."""

import doctest
import json
import pickle
import re
from importlib import import_module
from math import comb

import pytest
import toys
from markdown_it import MarkdownIt

import seqfool
from seqfool.testing import assert_robust

MARKUP = "<script>x</script> [a](b) ``` | @team #12 $x$ 50% _{\\end{table}"


def audited(folder, fragile, order=1):
    """Audit a model that one typo breaks on the rows `fragile`."""
    names = "apple berry cherry damson elder grape lemon mango olive peach".split()
    weak = set("0123456789"[fragile])

    def model(text):
        return [0.5, float(text[-1] not in weak or text.split()[0] in names)]

    rows = [{"text": f"{name} {number}", "label": 1} for number, name in enumerate(names)]
    seqfool.audit(model, rows[::order], out=folder, advice_share=0)
    return folder


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    return (
        audited(folder / "old", slice(0, 9)),
        audited(folder / "new", slice(9, 10), order=-1),
        audited(folder / "near", slice(0, 7)),
    )


def test_the_paired_test_is_mcnemars_and_names_the_rows_that_got_worse(versions):
    old, new, near = versions
    comparison = seqfool.compare(old, new)
    assert comparison["figures"]["typos"] == {
        "before": 0.1,
        "after": 0.9,
        "better": 9,
        "worse": 1,
        "p_value": pytest.approx(2 * (comb(10, 0) + comb(10, 1)) / 2**10),
        "significant": True,
    }
    assert comparison["worse"] == [{"id": 0, "text": "peach 9", "figure": "human_typos"}]
    assert comparison["figures"]["clean"]["p_value"] == 1
    assert not seqfool.compare(old, near)["figures"]["typos"]["significant"]


def test_a_change_under_a_variation_alone_is_seen(tmp_path):
    def model(text):
        return "good" if text.isascii() else "bad"

    rows = [f"film number {n}" for n in range(8)]
    for name, defence in (("old", None), ("new", "unicode")):
        seqfool.audit(model, rows, out=tmp_path / name, defence=defence, advice_share=0)
    gain = seqfool.compare(tmp_path / "old", tmp_path / "new")["figures"]
    assert (gain["forms"]["better"], gain["forms"]["significant"]) == (8, True)
    assert (gain["typos"]["better"], gain["natural_typos"]["after"]) == (0, 1)
    assert "accents" not in gain
    assert len(seqfool.compare(tmp_path / "new", tmp_path / "old")["worse"]) == 8


def test_every_report_starts_with_the_comparison(versions, cli, tmp_path):
    for name in ("a.html", "a.md", "a.tex", "a.md", "a.tex"):
        outcome = cli("report", *versions, "--out", tmp_path / name)
        text = (tmp_path / name).read_text()
        assert text.index("more than noise") < text.index("within the noise")
        assert "peach 9" in outcome.out
    assert "new is not right under the worst human typo" in (tmp_path / "a.html").read_text()
    (record,) = cli("report", *versions[:2], "--out", tmp_path / "b.md", "--json").records
    assert record["comparisons"] == [seqfool.compare(*versions[:2])]


@pytest.mark.parametrize("ending", ["html", "md"])
def test_a_report_names_the_better_model_and_shows_both_answers(versions, tmp_path, ending):
    old, new, near = versions
    forward, backward, level = (
        seqfool.report(runs, tmp_path / f"{number}.{ending}").read_text()
        for number, runs in enumerate([(old, new), (new, old), (old, near)])
    )
    assert "The better of the two is new." in forward
    assert "The better of the two is new." in backward
    assert "Neither old nor near is clearly better." in level
    assert "Rows where new is worse than old" in forward
    cells = re.sub(r"</td><td>| \| ", "|", forward)
    assert "peach 9|the worst human typo|1, withstood|1 \u2192 0" in cells


def test_a_pipeline_s_report_has_a_name_that_its_user_knows(tmp_path, monkeypatch):
    (tmp_path / "own_router.py").write_text(
        "from sklearn.feature_extraction.text import CountVectorizer\n"
        "from sklearn.naive_bayes import MultinomialNB\n"
        "from sklearn.pipeline import make_pipeline\n"
        "model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(['good', 'bad'], [1, 0])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    seqfool.audit("own_router:model", ["good"], out=tmp_path / "a", only="typos", advice_share=0)
    assert "<h1>Audit of own_router:model</h1>" in (tmp_path / "a" / "report.html").read_text()
    assert seqfool.load(import_module("own_router").model).name == "CountVectorizer + MultinomialNB"


@pytest.mark.parametrize("name", ["notes.md", "paper.tex"])
def test_a_report_does_not_replace_the_users_file(name, versions, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(seqfool.InputError, match="is not a report"):
        seqfool.report(versions[0], tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


def test_runs_that_differ_in_rows_or_attacker_say_so():
    one = seqfool.attack(toys.count_good, ["good", "so good"])
    other = seqfool.attack(toys.count_good, ["good", "too good"], max_edits=1)
    comparison = seqfool.compare(one, other)
    assert (comparison["rows"], comparison["headline"]) == (1, "attack")
    assert "leaves out 2 rows" in comparison["warnings"][0]
    assert "--max-edits" in comparison["warnings"][1]
    with pytest.raises(seqfool.InputError, match="no text in common"):
        seqfool.compare(one, seqfool.attack(toys.count_good, ["very good"]))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    model = seqfool.from_function(toys.count_good)
    model.name = MARKUP
    rows = [{"text": f"good {MARKUP}", MARKUP: MARKUP}]
    return folder, seqfool.audit(model, rows, by=MARKUP, out=folder, advice_share=0)


def test_users_text_stays_text_in_markdown(hostile, tmp_path):
    text = seqfool.report(hostile[0], tmp_path / "card.md").read_text()
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert {each.content for each in inline if each.type == "html_inline"} == {"<!---->"}
    assert not {"link_open", "code_inline", "em_open"} & {each.type for each in inline}
    assert [each.content for each in tokens if each.type == "html_block"] == [
        text.split("\n")[2] + "\n"
    ]
    assert f"Audit of {MARKUP}" in "".join(e.content for e in inline if e.type.startswith("text"))
    assert not any("@team" in each.content or "#12" in each.content for each in inline)
    assert f"good {MARKUP}" in next(each.content for each in tokens if each.type == "fence")


def test_users_text_stays_text_in_latex(hostile, tmp_path):
    text = seqfool.report(hostile[0], tmp_path / "table.tex").read_text()
    assert r"\#12 \$x\$ 50\% \_\{\textbackslash{}end\{table\}" in text
    assert text.count(r"\end{table}") == 1
    assert r"An attacker's one typo & 0.0\% (0 to 79) \\" in text


def test_an_audit_displays_in_a_notebook_and_is_still_a_dict(hostile):
    audit = hostile[1]
    html = audit._repr_html_()
    assert "<script" not in html
    assert "Will my users hit this?" in html
    assert isinstance(audit, dict)
    assert json.loads(json.dumps(audit)) == audit == pickle.loads(pickle.dumps(audit))


def test_assert_robust_fails_with_the_accuracy_and_broken_rows():
    rows = ["good", "good good", "so good", "good and good"]
    assert assert_robust(toys.count_good, rows, at_least=0.5)["accuracy"]["typos"]["1"] == 0.5
    with pytest.raises(AssertionError, match=r"(?s)is at most 0\.750.*Row 0\. An attacker's typo"):
        assert_robust(toys.count_good, rows, at_least=0.8)  # The first break settles it.
    with pytest.raises(AssertionError, match=r"accuracy under one typo is 0\.500") as failure:
        seqfool.testing.assert_robust(toys.count_good, rows, at_least=0.8, only="all")
    assert "Row 0. An attacker's typo:\n  text:   good\n" in str(failure.value)
    assert "Row 2. An attacker's typo:" in str(failure.value)
    assert_robust(toys.count_good, rows, at_least=0.8, gate="natural_typos")
    with pytest.raises(seqfool.InputError, match="`at_least` must be a fraction"):
        assert_robust(toys.count_good, rows, at_least=80)
    assert doctest.testmod(seqfool.testing).failed == 0


def test_assert_robust_does_not_pass_on_rows_that_were_not_tested():
    with pytest.raises(AssertionError, match="no row could be tested"):
        assert_robust(toys.count_good, ["12 345"], at_least=0)


@pytest.mark.usefixtures("real_pictures")
def test_several_runs_are_compared(tmp_path, cli):
    for method in ("guided", "random"):
        rows = ["good", "so good"]
        seqfool.attack(toys.count_good, rows, method=method, out=tmp_path / method, figures=False)
    assert (
        cli("report", tmp_path / "guided", tmp_path / "random", "--out", tmp_path / "a.html").status
        == 0
    )
    assert re.findall(
        r"<tr><td>(\w+)</td><td>2</td><td>100.0%", (tmp_path / "a.html").read_text()
    ) == ["guided", "random"]
