"""Conversations are read as they are shipped, and written back in the same layout."""

import json

import jsonschema
import pandas as pd
import pytest

import seqfool

ASKED, SAID = "Is the harbour far?", "Not very."
USER, REPLY = {"role": "user", "content": ASKED}, {"role": "assistant", "content": SAID}
SYSTEM = {"role": "system", "content": "Answer briefly."}
EARLIER = [{"role": "user", "content": "Hello there"}, {"role": "assistant", "content": "Hello."}]
GO = {"name": "maps.go", "description": "Goes.", "parameters": {"type": "dict", "properties": {}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "go", "arguments": '{"to": "sea"}'}}


def shared(*turns):
    return [{"from": speaker, "value": value} for speaker, value in turns]


LAYOUTS = {
    "openai": ({"messages": [SYSTEM, *EARLIER, USER, REPLY]}, [SYSTEM, *EARLIER, USER], SAID),
    "no reply": ({"messages": [USER]}, [USER], None),
    "batch": ({"custom_id": "a", "body": {"messages": [USER, REPLY]}}, [USER], SAID),
    "in a cell": ({"content": json.dumps([USER, REPLY])}, [USER], SAID),
    "sharegpt": (
        {
            "source": "a forum post",
            "system": SYSTEM["content"],
            "conversations": shared(("human", ASKED), ("gpt", SAID)),
        },
        [SYSTEM, USER],
        SAID,
    ),
    "mt-bench": (
        {"category": "maps", "turns": [ASKED, "Why?"], "reference": [SAID, "So."]},
        [USER],
        SAID,
    ),
    "bfcl": ({"id": "a_0", "question": [[SYSTEM, USER]], "function": [GO]}, [SYSTEM, USER], None),
    "alpaca": (
        {
            "instruction": ASKED,
            "input": "",
            "output": SAID,
            "system": SYSTEM["content"],
            "history": [["Hello there", "Hello."]],
        },
        [SYSTEM, *EARLIER, USER],
        SAID,
    ),
    "text after history": ({"text": ASKED, "messages": EARLIER}, [*EARLIER, USER], None),
    "first of many": ({"prompt": ASKED, "messages": [USER, REPLY, *EARLIER]}, [USER], SAID),
    "with its text": ({"text": ASKED, "messages": [*EARLIER, USER]}, [*EARLIER, USER], None),
    "formatted": ({"text": f"<u>{ASKED}<a>{SAID}", "messages": [USER, REPLY]}, [USER], SAID),
}


def written(path, rows):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows if rows[1:] else rows[0], indent=1))
    else:
        getattr(pd.DataFrame(rows), f"to_{path.suffix[1:]}")(path, index=False)
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_from_any_file(layout, tmp_path):
    row, messages, reference = LAYOUTS[layout]
    files = {"1.jsonl": 1, "2.jsonl": 2, "1.json": 1, "2.json": 2}
    files |= {"2.parquet": 2} if layout != "bfcl" else {}  # It cannot hold an empty object.
    files |= {"2.csv": 2} if layout != "batch" else {}
    for name, count in files.items():
        rows = list(seqfool.read(written(tmp_path / name, [row] * count)))
        found = [(r.problem, r.text, r.columns.get("messages"), r.reference, r.label) for r in rows]
        assert found == [(None, ASKED, messages, reference, None)] * count, name


@pytest.mark.parametrize("layout", LAYOUTS)
def test_augment_edits_only_the_last_user_message_in_the_same_layout(layout, tmp_path):
    row, messages, reference = LAYOUTS[layout]
    seqfool.augment([row], out=tmp_path / "a.jsonl", rate=1)
    assert json.loads((tmp_path / "a.jsonl").read_text()).keys() == row.keys()
    (copy,) = seqfool.read(tmp_path / "a.jsonl")
    assert copy.text != ASKED
    assert copy.reference == reference
    assert copy.columns["messages"] == [*messages[:-1], {"role": "user", "content": copy.text}]


def test_parts_calls_and_results_are_kept_as_they_are(tmp_path):
    parts = [{"type": "text", "text": ASKED}, {"type": "image_url", "image_url": {"url": "data:"}}]
    calling = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    result = {"role": "tool", "tool_call_id": "c1", "content": "2 km"}
    sent = [{"role": "user", "content": parts}, calling, result]
    tools = [{"type": "function", "function": {**GO, "name": "go", "strict": True}}]
    rows = [{"messages": [*sent, REPLY], "tools": tools}, {"messages": [USER, calling]}]
    first, second = seqfool.read(rows)
    assert (first.text, first.reference) == (ASKED, SAID)
    assert first.columns == {"messages": sent, "tools": tools}
    assert second.label == [{"name": "go", "arguments": {"to": "sea"}}]
    seqfool.augment(rows, out=tmp_path / "a.jsonl", rate=1)
    assert [row.label for row in seqfool.read(tmp_path / "a.jsonl")] == [None, second.label]


def test_sharegpt_calls_become_openai_calls():
    call = json.dumps({"name": "go", "arguments": {"to": "sea"}})
    turns = shared(("human", ASKED), ("function_call", call), ("observation", "2 km"))
    rows = [{"conversations": each, "tools": json.dumps([GO])} for each in (turns, turns[:2])]
    whole, ending_in_a_call = seqfool.read(rows)
    _, calling, result = whole.columns["messages"]
    assert calling["tool_calls"] == [CALL | {"id": result["tool_call_id"]}]
    assert (result["role"], whole.columns["tools"][0]["type"]) == ("tool", "function")
    assert ending_in_a_call.label == [json.loads(call)]


def test_bfcl_gets_valid_tools_and_its_answers(tmp_path):
    properties = {
        "optional": {"type": "float", "optional": True},
        "type": {"type": "tuple", "items": {"type": "dict", "properties": {"a": {"type": "any"}}}},
        "names": {"type": "ArrayList"},
    }
    function = GO | {"parameters": {"type": "dict", "properties": properties, "optional": []}}
    rows = [{"id": f"a_{n}", "question": [[USER]], "function": [function]} for n in range(2)]
    truth = [{"maps.go": {"optional": ["", 1.5]}}]
    (tmp_path / "possible_answer").mkdir()
    answers = tmp_path / "possible_answer" / "a.json"
    answers.write_text(json.dumps({"id": "a_1", "ground_truth": truth}))
    (tmp_path / "a.json").write_text("\n".join(map(json.dumps, rows)))
    for read in (seqfool.read(tmp_path / "a.json"), seqfool.read(rows, answers_file=answers)):
        unanswered, row = read
        assert (unanswered.label, row.label) == (None, truth)
    tool = row.columns["tools"][0]["function"]
    jsonschema.Draft202012Validator.check_schema(tool["parameters"])
    jsonschema.validate({"optional": 1.5, "type": [{"a": 1}], "names": []}, tool["parameters"])
    assert tool["name"] == "maps_go"
    assert tool["parameters"]["properties"]["optional"] == {"type": "number"}
    with pytest.raises(seqfool.InputError, match="No row has an id"):
        list(seqfool.read(rows[:1], answers_file=answers))


@pytest.mark.parametrize("label", ["intent", "2", "meta.intent"])
def test_a_label_beside_a_conversation_may_be_named(label):
    row = {"conversations": [USER, REPLY], "intent": "far", "meta": {"intent": "far"}}
    assert [each.label for each in seqfool.read([row], columns={"label": label})] == ["far"]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"messages": [SYSTEM, REPLY]}, "no text from the user"),
        ({"messages": [USER, "hello"]}, "Message 2 is hello"),
        ({"conversations": shared(("human", "Hi"), ("narrator", "So"))}, "from 'narrator'"),
        ({"chosen": [USER], "rejected": [USER]}, "--text-column: 'chosen', 'rejected'"),
        (USER, "each whole conversation in one row"),
    ],
)
def test_a_faulty_conversation_is_an_error_of_its_row(row, problem):
    bad, good = seqfool.read([row, {"messages": [USER]}])
    assert problem in bad.problem
    assert good.text == ASKED


@pytest.mark.parametrize("turns", [1, 2])
@pytest.mark.parametrize("layout", ["MT-Bench", "BFCL"])
def test_one_warning_says_that_later_turns_are_left_out(layout, turns, caplog):
    def row(count):
        if layout == "MT-Bench":
            return {"turns": ["Hello"] * count}
        return {"question": [[{"role": "user", "content": "Hello"}]] * count, "function": []}

    assert len(list(seqfool.read([row(1), row(turns), row(turns), row(1)]))) == 4
    assert caplog.text.count("Only the first turn") == turns - 1
