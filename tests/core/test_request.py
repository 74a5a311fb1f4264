"""A request gets a row's columns as JSON values, and nothing else in it changes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.core.example import Example
from seqfool.core.inputs import Edit
from seqfool.core.model import columns_of, input_of
from seqfool.models.uses.prompts import Completion, Generator


class Echo(Generator):
    def generate(self, inputs, fresh=False):
        return [Completion(each.sent()) for each in inputs]


def tool(name, description):
    return {"type": "function", "function": {"name": name, "description": description}}


def said(role, content):
    return {"role": role, "content": content}


def input_with(row, **options):
    return input_of(seqfool.load(Echo(), **options), next(seqfool.read([row])))


HISTORY = [said("system", "Be brief."), said("user", "Hello"), said("assistant", "Hi.")]
ROW = {
    "messages": [*HISTORY, said("user", "Where is it?")],
    "tools": [tool("find", "Finds it."), tool("lose", "Loses it.")],
    "passages": ["It is here.", {"id": 7, "text": "It is there."}],
    "account": "gold",
}
REQUEST = {
    "messages": [said("developer", "For {account} users:\n{passages}"), "{messages}"],
    "tools": "{tools}",
    "temperature": 0,
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('{}"\\ atex\n'),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("a{}"), inner, max_size=2),
    max_leaves=4,
)


@given(st.text('{}"\\ \ntex').map("{extra} {text}".__add__), VALUES)
def test_columns_are_filled_in_as_values(text, extra):
    fixed = {"schema": {"a": {"b": [1.5, None]}}, "shown": '{"a": {"b": 1}} {{ x }} {2}'}
    request = {"q": ["{text}", "<{text}>"], "extra": "{extra}", "{text}": "{{text}}", **fixed}
    model = seqfool.load(Echo(), request_file=request)
    body = input_of(model, Example(0, text, columns={"extra": extra})).body()
    expected = {"q": [text, f"<{text}>"], "extra": extra, "{text}": "{text}", **fixed}
    assert json.dumps(body) == json.dumps(expected)


def test_a_conversation_is_put_into_the_request():
    passages = 'It is here.\n{"id": 7, "text": "It is there."}'
    first = said("developer", f"For gold users:\n{passages}")
    expected = {"messages": [first, *ROW["messages"]], "tools": ROW["tools"], "temperature": 0}
    assert input_with(ROW, request_file=REQUEST).body() == expected
    plain = input_with({"text": "Hi", "account": 1, "passages": []}, request_file=REQUEST).body()
    assert plain["messages"][1:] == [said("user", "Hi")]
    assert "tools" not in plain


def test_no_message_is_sent_twice():
    request = {"system": "{system}", "messages": ["{messages}", said("user", "Q: {text}")]}
    messages = [*HISTORY[1:], said("user", "Q: Where is it?")]
    assert input_with(ROW, request_file=request).body() == {
        "system": "Be brief.",
        "messages": messages,
    }


def test_without_a_file_the_row_is_the_request():
    assert input_with({"text": "Hi", "tools": "a saw"}).body() is None
    body = input_with(ROW | {"tool_choice": "auto"}, system="Use {x}.", template="Q: {text}").body()
    messages = [said("system", "Use {x}."), *HISTORY, said("user", "Q: Where is it?")]
    assert body == {"messages": messages, "tools": ROW["tools"], "tool_choice": "auto"}


@pytest.mark.parametrize(
    ("field", "texts"),
    [
        ("text", ["Where is it?"]),
        ("system", ["Be brief."]),
        ("request.system", ["For gold users:"]),
        ("turn.2", ["Hi."]),
        ("turns", ["Hello", "Hi."]),
        ("tool.2", ["Loses it."]),
        ("tool.find", ["Finds it."]),
        ("tools", ["Finds it.", "Loses it."]),
        ("passages.2", ["It is there."]),
        ("passages", ["It is here.", "It is there."]),
        ("account", ["gold"]),
    ],
)
def test_an_edit_reaches_only_the_part_that_is_named(field, texts):
    clean = input_with(ROW, request_file=REQUEST)
    opened, expected = clean.opened(field), clean.sent()
    assert opened.sent() == expected
    for text in texts:
        expected = expected.replace(text, f"#{text}")
    assert opened.edited(Edit(n, 0, 0, "#") for n in opened.fields_for(field)).sent() == expected


def test_a_missing_part_is_refused_with_those_that_the_row_offers():
    with pytest.raises(seqfool.InputError, match=r"no turn\.9 to edit") as error:
        input_with(ROW, request_file=REQUEST).opened("turn.9")
    offered = str(error.value).rstrip(".").partition(": ")[2].split(", ")
    assert {"text", "system", "turn.1", "tool.find", "passages.2", "request.system"} <= {*offered}
    for name in offered:
        input_with(ROW, request_file=REQUEST).opened(name)


def test_the_file_has_parts_too_and_a_defence_leaves_them_alone():
    request = {"messages": [said("system", "Of {city}"), said("user", "{question}")]}
    request["tools"] = [tool("get", "Gets /users/{id}.")]
    strings = input_with({"question": "Far?", "city": "Rome"}, request_file=request)
    strings = strings.opened("system").opened("tools")
    assert strings.placeholders("request.system") == [(3, 9)]
    assert strings.mapped(str.upper).body() == request | {
        "messages": [said("system", "Of Rome"), said("user", "FAR?")]
    }


def test_rows_with_one_last_message_are_told_apart():
    other = ROW | {"messages": [said("user", "Where is it?")]}
    model, inputs = seqfool.load(Echo()), [input_with(ROW), input_with(other)]
    assert len(set(inputs)) == len(set(model.keys(inputs))) == 2
    assert columns_of(model, next(seqfool.read([ROW]))).keys() == {"messages", "tools"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"messages": {text}}', {}, "not JSON.*in quotes"),
        ('"{text}"', {}, "a JSON object"),
        ('{"prompt": "hello"}', {}, "has no {text}"),
        ('{"prompt": "{text} {contxt}"}', {}, "uses {contxt}"),
        ('{"prompt": "{text}"}', {"system": "Be brief."}, "Leave out --system"),
        ('{"prompt": "{text}"}', {"pair": "b"}, "Put {pair} in"),
    ],
)
def test_a_faulty_request_is_refused(content, options, message, tmp_path):
    (tmp_path / "request.json").write_text(content)
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.predict(Echo(), "hello", request_file=tmp_path / "request.json", **options)


def test_a_model_that_takes_no_request_says_so(caplog):
    with pytest.raises(seqfool.InputError, match="--request-file is for a chat model"):
        seqfool.load("spell-lstm", request_file=REQUEST)
    seqfool.predict("spell-lstm", [ROW])
    assert "only the last user message" in caplog.text


def test_a_chat_template_and_the_braces_of_a_schema_are_sent_as_they_are():
    fixed = {
        "chat_template": "{{bos_token}}{% for m in messages %}{{m.content}}{% endfor %}{{text}}",
        "tools": [tool("greet", "Fills in {{name}} or {name}.")],
    }
    request = {"messages": [said("user", "{text} {{name}}")], **fixed}
    body = input_with({"text": "Hi"}, request_file=request).body()
    assert body == {"messages": [said("user", "Hi {name}")], **fixed}


@pytest.mark.parametrize("name", ["text", "question"])
def test_a_message_of_the_requests_own_takes_the_place_of_just_the_rows_text(name):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    later = [said("assistant", None) | {"tool_calls": [call]}, said("tool", "In {text}.")]
    row = {name: "Where?", "messages": [*HISTORY, said("user", "Where?"), *later]}
    request = {"messages": ["{messages}", said("user", f"Q: {{{name}}}")]}
    strings = input_with(row, request_file=request)
    assert strings.messages() == [*HISTORY, said("user", "Q: Where?"), *later]
    assert strings.opened("results").with_values(["Where?", "Out."]).messages()[-1] == said(
        "tool", "Out."
    )


@pytest.mark.parametrize("field", ["tools", "account", "system"])
def test_a_function_of_messages_is_never_robust_to_edits_that_it_does_not_get(field):
    def assistant(messages):
        return "Here."

    request = {"messages": "{messages}", "tools": "{tools}", "user": "{account}"}
    options = {"field": field, "method": "exhaustive", "edits": "delete", "request_file": request}
    (result,) = seqfool.attack(assistant, [ROW], **options)
    assert result.status == ("robust" if field == "system" else "error")
    strings = input_of(seqfool.load(assistant, request_file=request), next(seqfool.read([ROW])))
    assert list(strings.lists) == ["messages"]
