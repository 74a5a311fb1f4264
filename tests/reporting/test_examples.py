"""A structured answer gets its own view on the page."""

import re

import pytest

from seqfool import Edit, Result


def shown(**fields):
    result = Result(id=0, method="guided", status="success", output="x", distance=1, **fields)
    return re.sub(r"</?(?:bdi|b)>", "", result._repr_html_())


def test_entities_are_marked_in_the_text_before_and_after():
    page = shown(
        text="<Ann> in Rome",
        value=[{"start": 1, "end": 4, "label": "PER"}, {"start": 9, "end": 13, "label": "<L>"}],
        edits=[Edit("text", 6, 7, "")],
        adversarial="<Ann> n Rome",
        adversarial_value=[{"start": 8, "end": 12, "label": "ORG"}],
    )
    assert "&lt;<mark>Ann<small>PER</small></mark>&gt; in <mark>Rome<small>&lt;L&gt;" in page
    assert "&lt;Ann&gt; n <mark>Rome<small>ORG" in page


def test_an_answer_is_marked_in_its_passage():
    passage = "x" * 1000 + " Ann met Bob. " + "y" * 1000
    page = shown(
        text="who?",
        pair=passage,
        value={"start": 1001, "end": 1004},
        edits=[Edit("text", 0, 1, "")],
        adversarial="ho?",
        adversarial_pair=passage,
        adversarial_value={"start": 1009, "end": 1012},
    )
    assert "x <mark>Ann</mark> met Bob" in page
    assert "x Ann met <mark>Bob</mark>" in page
    assert "x" * 200 not in page


@pytest.mark.parametrize(("expected", "marked"), [(None, "a"), (["b"], "b")])
def test_a_ranking_is_listed_with_the_rows_document_marked(expected, marked):
    a, b = ({"answer": n, "probability": 0.5, "score": 0.25, "text": f"<{n}>"} for n in "ab")
    page = shown(
        text="query",
        value=["a", "b"],
        top=[a, b],
        expected=expected,
        edits=[Edit("text", 0, 1, "")],
        adversarial="uery",
        adversarial_value=["b", "a"],
        adversarial_top=[b, a],
    )
    assert re.findall(r">(\w) 0.250 &lt;", page) == ["a", "b", "b", "a"]
    assert re.findall(r'"marked">(\w)', page) == [marked] * 2
