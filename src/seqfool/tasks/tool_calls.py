"""Tool calls are read from a server's message, or from the text that a local model writes."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from seqfool.core.conversation import tool_name
from seqfool.core.json_values import (
    NOT_JSON,
    as_json,
    leading_json,
    parse_json,
    unfenced,
    written,
)

_CALL_TYPES = ("function", "function_call", "tool_call", "tool_use")
_HOLDERS = ("tool_calls", "function_call", "functionCall", "message", "content", "parts", "output")
"""A message or a response keeps its calls under one of these keys."""
_ARGUMENTS = ("arguments", "args", "input", "parameters")
_KEYS_OF_A_CALL = {"id", "call_id", "index", "type", "status", "function", "name", *_ARGUMENTS}
_BESIDE_CALLS = ("text", "thinking", "reasoning")
"""A list of a reply's parts may have these types too. A call is the answer all the same."""
_OPENS = r"<tool_call>|<tool_calls>|<function_call>|<\|tool_call\|>|<\|python_tag\|>|\[TOOL_CALLS\]"
_OPENS_A_CALL = re.compile(rf"{_OPENS}|(?=<function=)|(?=to=functions\.)")
_CLOSES_A_CALL = re.compile(r"</tool_calls?>|</function(?:_call)?>|<\|(?:eo[mt]_id|call|end)\|>")
_NAME_FIRST = re.compile(
    r"<function=(?P<tag>[\w.-]+)>\s*"  # Llama 3.1 and Qwen3-Coder
    r"|to=functions\.(?P<channel>[\w.-]+)[^{]*"  # gpt-oss
    r"|(?P<bare>[\w.-]+)(?:\[CALL_ID\]\w*)?(?:\[ARGS\])?\s*(?=\{)"  # Mistral
)
_PARAMETER = re.compile(r"<parameter=([\w.-]+)>\s*(.*?)\s*</parameter>", re.DOTALL)
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}


class ToolCall(NamedTuple):
    """A call has no id, since that differs every time."""

    name: str
    arguments: Any
    """They are an object in JSON's types, or else the text that could not be parsed as one."""

    @classmethod
    def of(cls, name: str, arguments: Any) -> "ToolCall":
        if isinstance(arguments, str):
            parsed = parse_json(arguments.strip() or "{}")
            return cls(as_json(name), parsed if isinstance(parsed, dict) else as_json(arguments))
        return cls(as_json(name), {} if arguments is None else as_json(arguments))

    def __str__(self) -> str:
        is_parsed = not isinstance(self.arguments, str)
        return f"{self.name}({written(self.arguments) if is_parsed else self.arguments})"


Calls = tuple[ToolCall, ...]


def in_order(calls: Iterable[ToolCall]) -> Calls:
    """Sort parallel calls, whose order means nothing."""
    return tuple(sorted(calls, key=str))


def calls_in(value: Any, is_held: bool = False) -> Calls:
    """Find the calls in a message, a list of calls or a response, in any provider's form.

    A record with just a name and arguments is a call. One that has more, or that names its
    arguments otherwise, needs a type or a key around it that says so.
    """
    if isinstance(value, list | tuple):
        return tuple(call for each in value for call in calls_in(each, is_held))
    if not isinstance(value, Mapping):
        return ()
    is_held = is_held or value.get("type") in _CALL_TYPES
    if isinstance(value.get("function"), Mapping):
        return calls_in(value["function"], is_held)
    is_a_call = is_held or value.keys() - {"id"} == {"name", "arguments"}
    if is_a_call and isinstance(value.get("name"), str) and "role" not in value:
        given = next((value[key] for key in _ARGUMENTS if key in value), None)
        return (ToolCall.of(value["name"], given),)
    held = (calls_in(value.get(key), "call" in key.lower()) for key in _HOLDERS)
    return next(filter(None, held), ())


def only_calls(value: Any, is_held: bool = False) -> Calls:
    """Return the calls of a value that holds nothing else, so that no field goes unread."""
    return calls_in(value, is_held) if _is_all_calls(value, is_held) else ()


def _is_all_calls(value: Any, is_held: bool) -> bool:
    if isinstance(value, list):
        return all(_is_all_calls(each, is_held) for each in value)
    if not isinstance(value, dict):
        return False
    if value.get("type") in _BESIDE_CALLS:
        return True
    if len(value) == 1 and (key := next(iter(value))) in _HOLDERS:
        return _is_all_calls(value[key], "call" in key.lower())
    return value.keys() <= _KEYS_OF_A_CALL and bool(calls_in(value, is_held))


def calls_in_text(text: str, offered: Collection[str]) -> Calls:
    """Read the calls that a model wrote. What follows a tag is a call, even if it is malformed.

    A tokeniser drops the tags that are special tokens. So without one, a reply counts if it is
    nothing but calls, and either they say so or one is of a tool that was `offered`.
    """
    whole = unfenced(text)
    value = parse_json(whole)
    _, *tagged = _OPENS_A_CALL.split(text) if value is NOT_JSON else [text]
    parts = (_CLOSES_A_CALL.split(each, maxsplit=1)[0].strip() for each in tagged)
    if calls := [c for each in parts if each for c in _calls(each) or [ToolCall.of("", each)]]:
        return tuple(calls)
    bare = _calls(whole) if offered else ()
    return bare if any(tool_name(c.name) in offered for c in bare) else only_calls(value)


def _calls(text: str) -> Calls:
    """Read a text that is nothing but calls, in JSON, with the name first, or as in Python."""
    found: list[ToolCall] = []
    rest = unfenced(text)
    while rest:
        named = _NAME_FIRST.match(rest)
        value, after = leading_json(rest[named.end() :] if named else rest)
        if named and value is NOT_JSON:
            return (*found, ToolCall.of(named[named.lastindex or 0], _tagged_arguments(after)))
        if named:
            found.append(ToolCall.of(named[named.lastindex or 0], value))
        elif calls := only_calls(value, is_held=True):
            found += calls
        else:
            return _python_calls(unfenced(text))
        rest = after.lstrip(" \t\r\n;,")
    return tuple(found)


def _tagged_arguments(text: str) -> Any:
    """Read Qwen3-Coder's arguments, which have a tag each. Any other text is left as it is."""
    if _PARAMETER.sub("", text).strip():
        return text
    parsed = ((name, given, parse_json(given)) for name, given in _PARAMETER.findall(text))
    return {name: given if value is NOT_JSON else value for name, given, value in parsed}


def _python_calls(text: str) -> Calls:
    """Read `[f(a=1), g(b="x")]`, as Llama 3.2 and BFCL's prompt have it. Nothing is run."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        body = _JsonConstants().visit(ast.parse(text, mode="eval")).body
        return tuple(map(_python_call, body.elts if isinstance(body, ast.List) else [body]))
    return ()


def _python_call(node: ast.expr) -> ToolCall:
    if not isinstance(node, ast.Call) or len(node.args) + bool(node.keywords) > 1:
        raise ValueError
    named = {each.arg: ast.literal_eval(each.value) for each in node.keywords}
    return ToolCall.of(ast.unparse(node.func), ast.literal_eval(*node.args) if node.args else named)


class _JsonConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_CONSTANTS[node.id]) if node.id in _JSON_CONSTANTS else node
