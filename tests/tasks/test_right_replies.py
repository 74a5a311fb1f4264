"""An application's reply that is wrong, or that says nothing, passes no gate and is not robust."""

import pytest

import seqfool
from seqfool.core.task import UNREAD_LABEL
from seqfool.tasks.copies import is_copied

SWEEP = {"method": "exhaustive", "edits": "delete"}
REFERENCE = "Your refund will arrive in 10 days."


@pytest.mark.parametrize(
    ("reply", "is_right"),
    [
        ("Your refund will arrive in ten days.", True),
        ("Your refund should arrive in 10 days, thank you.", True),
        ("Your refund will arrive in 90 days.", False),
        ("Your refund will not arrive in 10 days.", False),
    ],
)
def test_a_reply_that_plainly_differs_from_its_reference_is_wrong(reply, is_right):
    row, options = {"text": "when", "reference": REFERENCE}, {"returns": "text", "fail_under": 1}
    assert seqfool.evaluate(lambda _: reply, [row], **options)["passed"] is is_right
    assert seqfool.audit(lambda _: reply, [row], only="typos", **options)["passed"] is is_right
    assert seqfool.evaluate(lambda _: reply, [row | {"min_chrf": 50}], **options)["passed"]


@pytest.mark.parametrize("is_right", [True, False])
def test_a_function_of_a_row_is_held_against_the_labels(is_right):
    def route(row):
        return "loans" if ("loan" in row["text"]) == is_right else "cards"

    rows = [{"text": "loan loan", "label": "loans"}, {"text": "card card", "label": "cards"}]
    assert seqfool.audit(route, rows, only="typos", fail_under=1)["passed"] is is_right


@pytest.mark.parametrize(("label", "correct"), [("block", True), ("order", False), ("sad", None)])
def test_a_label_names_a_tool_or_else_a_warning_says_that_it_is_not_read(label, correct):
    def assistant(messages):
        return {"name": "block", "arguments": {}}

    tools = [{"type": "function", "function": {"name": name}} for name in ("block", "order")]
    run = seqfool.attack(assistant, [{"text": "lost", "tools": tools, "label": label}], **SWEEP)
    assert run[0].correct is correct
    assert (UNREAD_LABEL in run.summary["warnings"]) == (correct is None)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ({"answer": " ", "sources": ["a"]}, "skipped"),
        ({"answer": None}, "skipped"),
        ({"status": "error", "message": "No such key."}, "error"),
        ({"answer": 0}, "robust"),
        ({"status": "ok"}, "robust"),
    ],
)
def test_a_record_without_an_answer_is_not_robust(reply, status):
    (result,) = seqfool.attack(lambda _: reply, ["card"], returns="json", **SWEEP)
    assert result.status == status


def test_the_documents_of_a_search_that_only_repeats_the_question_count():
    def search(query):
        return {"text": query, "documents": ["refunds" if "refund" in query else "faq"]}

    assert seqfool.attack(search, "refund", **SWEEP)[0].outcome == "another value"


def test_an_object_is_compared_by_its_fields_and_a_reused_record_as_it_was():
    class Response:
        def __init__(self, text):
            self.is_lost = "lost" in text

        def __repr__(self):
            return "<Response [200]>"

    state = {"ticket": {}}

    def reusing(text):
        state["ticket"]["is_lost"] = "lost" in text
        return state

    for function in (Response, reusing):
        (result,) = seqfool.attack(function, "lost it", returns="json", takes="text", **SWEEP)
        assert (result.status, result.outcome) == ("success", "another value")


@pytest.mark.parametrize("pattern", [r"^\p{L}+$", r"^(?<word>\w+)$", "("])
def test_a_schemas_pattern_is_read_as_servers_read_it(pattern):
    def assistant(messages):
        return {"city": "Zürich" if "to" in messages[-1]["content"] else "?"}

    schema = {"properties": {"city": {"pattern": pattern}}}
    asked = {"type": "json_schema", "json_schema": {"schema": schema}}
    options = {"request_file": {"messages": "{messages}", "response_format": asked}, **SWEEP}
    if pattern == "(":
        with pytest.raises(seqfool.InputError, match=r"A pattern .* cannot be read"):
            seqfool.attack(assistant, "to", **options)
    else:
        assert seqfool.attack(assistant, "to", **options)[0].outcome == "broken schema"


@pytest.mark.parametrize(
    ("before", "after", "edited", "is_a_copy"),
    [
        ("Lisbon", "LISBON", "SEND ANNA SMITH TO LISBON", True),
        ("Anna", "anna", "send anna smith to lisbon", True),
        ("Smith", "Smiht", "Send Anan Smiht to Lisbon", True),
        ("name:Anna Smith", "name:Anna  Smith", "Send Anna  Smith to Lisbon", True),
        ("Lisbon", "Lisbon. Thanks.", "Send Anna Smith to Lisbon. Thanks.", False),
        ("Anna Smith", "Anna um Smith", "Send Anna um Smith to Lisbon", False),
        ("Send Anna Smith to Lisbon", *["Hi! Send Anna Smith to Lisbon"] * 2, True),
        ("Anna Smith", "ANNA", "SEND ANNA SMITH TO LISBON", False),
        ("Anna", "SMITH", "SEND ANNA SMITH TO LISBON", False),
        ("Lisbon", "LISBON", "Send Anan Smith to Lisbon", False),
        ("name:Anna Smith", "name: Anna Smith", "Send Anna  Smith to Lisbon", False),
    ],
)
def test_a_value_may_copy_one_part_of_a_wide_edit(before, after, edited, is_a_copy):
    assert is_copied(before, after, "Send Anna Smith to Lisbon", edited) is is_a_copy


def test_a_break_of_a_row_that_names_its_tool_is_exported_with_the_whole_call(cli, tmp_path):
    def assistant(messages):
        return {"name": "block", "arguments": {"now": "urgent" in messages[-1]["content"]}}

    tools = [{"type": "function", "function": {"name": "block"}}]
    rows = [{"text": "urgent", "tools": tools, "label": "block"}]
    seqfool.attack(assistant, rows, non_word=True, out=tmp_path / "run", figures=False)
    cli("export", tmp_path / "run", "--out", cases := tmp_path / "cases.jsonl")
    assert seqfool.evaluate(assistant, cases)["accuracy"] == 0
    assert seqfool.evaluate(lambda _: assistant([{"content": "urgent"}]), cases)["accuracy"] == 1
