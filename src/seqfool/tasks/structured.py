"""A reply is read for what the application uses: tool calls, JSON, an answer with sources, or text.

Replies that are equal by value get the same output. One JSON object or array is always read as
JSON, and with a path or a schema any other reply is invalid.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from seqfool.core.conversation import tool_name
from seqfool.core.errors import JobError, NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.json_values import (
    NOT_JSON,
    as_json,
    json_in,
    leaves,
    parse_json,
    unfenced,
    written,
)
from seqfool.core.replies import Reply
from seqfool.core.words import is_unspaced
from seqfool.options.answers import WHOLE
from seqfool.tasks.messages import THINKING, Message, message_in
from seqfool.tasks.reply import NO_ANSWER, Written, answer_start
from seqfool.tasks.schemas import format_of, tools_of, violation
from seqfool.tasks.sources import ANSWER, SOURCES, with_sources
from seqfool.tasks.tool_calls import Calls, calls_in_text, in_order, only_calls

INVALID_JSON, BROKEN_SCHEMA, OTHER_TOOL = "invalid JSON", "broken schema", "another tool"
NOTHING_FOUND = "no answer"
TOOL_CALLS = "tool_calls"
WORDS_OF_FREE_TEXT = 6
_PROSE = (
    *(ANSWER, "reply", "response", "text", "content", "message"),
    *("summary", "explanation", "reason", "rationale", "description"),
)
_CODE = re.compile(r"[={}]|\w\(|\bSELECT\b|\b(?:INSERT INTO|DELETE FROM)\b|select \*|\s--?[a-z]")
_OF_AN_ERROR = {"error", "errors", "detail", "message", "code", "status", "type", "ok", "success"}
_PROJECTIONS = ("projection", "filter_projection", "value_projection", "flatten")


@dataclass(frozen=True, kw_only=True)
class Structured(Written):
    """This answer is more than prose. Its `value` is in JSON's types, and `text` shows that."""

    whole: Written = field(compare=False)
    """The reply is kept as it was written."""
    fault: str | None = None
    """If the application could not use the reply, this outcome says why."""
    detail: str = ""
    has_sources: bool = False
    path: str | None = None
    """This path picked the answer from the reply."""

    @property
    def is_picked(self) -> bool:
        return self.path is not None

    @property
    def key(self) -> str | None:
        return self.path and self.path.rpartition(".")[2]


def is_free_text(value: Any, key: object = None) -> bool:
    """Tell a sentence from a name, a label or code: by its length, its full stop, or its key."""
    if not isinstance(value, str) or _CODE.search(value):
        return False
    words = max(len(value.split()), sum(map(is_unspaced, value)) // 2)
    is_a_sentence = value.endswith((*".!?", "\u3002")) and words > 2
    return words >= WORDS_OF_FREE_TEXT or is_a_sentence or (key in _PROSE and words > 2)


def written_calls(calls: Calls, value: Any = None) -> Written:
    return Written("; ".join(map(str, in_order(calls))), (), calls=in_order(calls), value=value)


def written_from(given: Any) -> Written:
    """Read what a function or an endpoint gave: text, a chat's message or response, or JSON."""
    if isinstance(given, str):
        start = _answer_start(given)
        return Written(given[start:], (), thinking=given[:start])
    if isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str):
        is_a_list = isinstance(given[1], list | tuple | set | frozenset)
        given = {ANSWER: given[0], SOURCES: given[1]} if is_a_list else given
    try:
        value = as_json(given)
    except ValueError as error:
        raise NoAnswerError(f"{error} Return plain JSON.") from None
    is_an_error = isinstance(value, dict) and (
        value.get("error") or value.get("errors") or value.get("status") == "error"
    )
    if is_an_error and value.keys() <= _OF_AN_ERROR:
        # Or an endpoint that refuses every request, with the status 200, would look robust.
        raise NoAnswerError(f"The reply is only an error: {written(value)[:200]}")
    message = _message_in(value)
    if calls := only_calls(value) if message is None else message.calls:
        return written_calls(calls, value)
    if message is None:
        return Written(written(value), (), value=value, is_json=True)
    if not (text := message.text).strip():
        raise NoAnswerError("The reply has neither text nor a tool call.")
    start = _answer_start(text)
    return Written(
        text[start:].strip(), (), thinking=text[:start], value=value, sources=message.sources
    )


def _answer_start(text: str) -> int:
    start = answer_start(text)
    if start is None or (start and not text[start:]):
        raise NoAnswerError("The reply ends with its thinking. Raise the model's limit on tokens.")
    return start


def _message_in(value: Any) -> Message | None:
    """Find the assistant's message, and raise if it is not all of the model's answer."""
    message = message_in(value)
    if message and message.is_cut_off:
        raise NoAnswerError("The reply was cut off. Raise the model's limit on tokens.")
    if message and message.problem:
        raise NoAnswerError(message.problem)
    return message


def structured(whole: Written, strings: Input, path: str | None = None) -> Reply:
    """Read a reply to `strings`. With a `path` it must be JSON, and only that part counts."""
    answer = _read(whole, strings, wants_json=path is not None)
    if path not in (None, WHOLE):
        answer = replace(_picked(whole, answer, strings, str(path)), path=path)
    return Reply(answer, value=None if answer is whole or _is_prose(answer) else answer.value)


def as_given(reply: Reply) -> Any:
    """Return an answer as its application expects it, and not in the form that is compared."""
    answer = reply.answer
    whole = answer.whole if isinstance(answer, Structured) and not answer.is_picked else answer
    if isinstance(whole, Written) and whole.returned is not None:
        return whole.returned
    if whole is not answer and isinstance(whole, Written) and not (whole.calls or whole.is_json):
        return whole.text
    return reply.output if reply.value is None else reply.value


def _is_prose(answer: Written) -> bool:
    return (
        isinstance(answer, Structured)
        and answer.is_picked
        and is_free_text(answer.value, answer.key)
    )


def _as(whole: Written, text: str, value: Any, **rest: Any) -> Structured:
    return Structured(text, whole.tokens, value=value, whole=whole, **rest)


def with_its_sources(whole: Written) -> Structured:
    """Make a record of a message's prose and of the sources that it cites, if any."""
    value = {ANSWER: whole.text, SOURCES: list(whole.sources)}
    return _as(whole, written(value), value, has_sources=True)


def _read(whole: Written, strings: Input, wants_json: bool) -> Written:
    tools, schema = tools_of(strings), format_of(strings)
    if calls := whole.calls or (() if whole.is_json else calls_in_text(whole.text, tools)):
        return _of_calls(whole, calls, strings)
    value = parse_json(unfenced(whole.text))
    if value is NOT_JSON and wants_json and schema is None:
        value = json_in(whole.text)
    if not (wants_json or schema is not None or isinstance(value, dict | list)):
        return with_its_sources(whole) if whole.sources else whole
    if value is NOT_JSON:
        return _as(whole, whole.text, None, fault=INVALID_JSON)
    if detail := violation(value, schema or {}):
        return _as(whole, written(value), value, fault=BROKEN_SCHEMA, detail=detail)
    return _of_json(whole, value, strings)


def _of_calls(whole: Written, calls: Calls, strings: Input) -> Structured:
    calls, tools = in_order(calls), tools_of(strings)
    faults: list[tuple[str, str]] = []
    for call in calls:
        if not (call.name and isinstance(call.arguments, dict)):
            faults.append((INVALID_JSON, "the arguments of a call"))
        elif tools and tool_name(call.name) not in tools:
            faults.append((OTHER_TOOL, "the request offers none of that name"))
        elif detail := violation(call.arguments, tools.get(tool_name(call.name), {})):
            faults.append((BROKEN_SCHEMA, detail))
    fault, detail = faults[0] if faults else (None, "")
    text, value = written_calls(calls).text, [call._asdict() for call in calls]
    return _as(whole, text, value, calls=calls, fault=fault, detail=detail)


def _of_json(whole: Written, value: Any, strings: Input) -> Structured:
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if not (k in THINKING and isinstance(v, str))}
        value = kept or value
    value = _comparable(value)
    # Chains hand the question back beside the answer, and a search may hand back only that.
    record, asked = with_sources(value), (strings.text, strings.seen())
    if record and record[ANSWER] in asked and record[ANSWER] == value.get("text"):
        record = None
    if record:
        value = {key: each for key, each in record.items() if key == ANSWER or each not in asked}
    text = value if isinstance(value, str) else written(value)
    return _as(whole, text, value, has_sources=bool(record))


def _comparable(value: Any) -> Any:
    """Take out the thinking that a string opens with, and the ids of any calls within."""
    if isinstance(value, str):
        return value[_answer_start(value) :]
    if isinstance(value, list):
        return list(map(_comparable, value))
    if not isinstance(value, dict):
        return value
    own = {key: _comparable(each) for key, each in value.items() if key != "tool_call_id"}
    if calls := only_calls({TOOL_CALLS: own.get(TOOL_CALLS)}):
        own[TOOL_CALLS] = [call._asdict() for call in in_order(calls)]
    return own


def _picked(whole: Written, read: Written, strings: Input, path: str) -> Structured:
    """Look in all that an endpoint or a function gave, and then in the JSON of its text."""
    assert isinstance(read, Structured)  # A reply that must be JSON is never left as prose.
    found = None if whole.value is None else _search(path, whole.value)
    # A schema describes no envelope, and the text within one may be prose.
    is_prose = read.value is None and format_of(strings) is None
    if read.fault and not (whole.is_json or (is_prose and found is not None)):
        return read
    if found is None and not whole.is_json:
        found = _search(path, read.value if read.calls else json_in(whole.text))
    message = _message_in(found)
    calls = message.calls if message else only_calls(found)
    found = message.text if message else found
    if isinstance(found, str) and not calls:
        found = found[_answer_start(found) :].strip()
        calls, inner = calls_in_text(found, tools_of(strings)), parse_json(unfenced(found))
        found = inner if isinstance(inner, dict | list) else found
    if calls:
        return _of_calls(whole, calls, strings)
    if found in (None, ""):
        return _as(whole, NO_ANSWER, None, fault=NOTHING_FOUND)
    return _of_json(whole, found, strings)


def _search(path: str, value: Any) -> Any:
    """Return what the path finds, or None. A misspelt key gives nulls, or an empty projection."""
    expression = jmespath.compile(path)
    try:
        found = as_json(expression.search(value))
    except (JMESPathTypeError, TypeError):
        return None
    except JMESPathError as error:
        raise JobError(f"--answer-path {path!r} cannot be used: {error}. Correct it.") from None
    missing: tuple[Any, ...] = (None, [], {}) if _has_a_projection(expression.parsed) else (None,)
    return None if all(each in missing for _, each in leaves(found)) else found


def _has_a_projection(node: Any) -> bool:
    if not isinstance(node, dict):
        return False
    return node["type"] in _PROJECTIONS or any(map(_has_a_projection, node["children"]))
