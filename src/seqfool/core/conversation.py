"""Find the texts of a conversation in OpenAI's form, and give each a plain name.

A row holds its conversation in the columns `messages` and `tools`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

from seqfool.core.example import CHOICES, Example, choices_in

MESSAGES, TOOLS, SYSTEM = "messages", "tools", "system"
TURN, TOOL = "turn", "tool"
ORDER = ".order"
"""A field such as `tools.order` lists the places of a list's items, from 1, as in "2 1 3"."""
_SYSTEM_ROLES = (SYSTEM, "developer")
_TEXT_KEYS = ("text", "content", "page_content", "passage", "body")

Path = tuple[str | int, ...]
"""A path leads through JSON by keys and indices."""


class Part(NamedTuple):
    """A part is one string of a request that `--field` can name."""

    name: str
    path: Path
    other_names: tuple[str, ...] = ()
    """Several parts may share one of these, which then names them all."""


def value_at(document: Any, path: Path) -> Any:
    for step in path:
        document = document[step]
    return document


def put_at(document: Any, path: Path, value: Any) -> None:
    value_at(document, path[:-1])[path[-1]] = value


def order_text(places: Iterable[int]) -> str:
    return " ".join(str(place + 1) for place in places)


def reordered(items: Sequence[Any], order: str) -> list[Any]:
    return [items[int(place) - 1] for place in order.split()]


def tool_name(name: str) -> str:
    """Return a tool's name as OpenAI allows it. BFCL's names have dots."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role"), str)


def is_system(message: Any) -> bool:
    return is_message(message) and message["role"] in _SYSTEM_ROLES


def are_messages(value: Any) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and bool(value) and all(map(is_message, value))


def text_path(message: Any) -> Path | None:
    """Return the path to a message's content or, if that is a list, to its last text."""
    content = message.get("content") if isinstance(message, dict) else None
    if not isinstance(content, list):
        return ("content",) if isinstance(content, str) else None
    for number, part in reversed(list(enumerate(content))):
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            return ("content", number, "text")
    return None


def last_user_turn(messages: list[Any]) -> int | None:
    users = (n for n, each in enumerate(messages) if is_message(each) and each["role"] == "user")
    return max(users, default=None)


def path_of_the_text(messages: Any) -> Path | None:
    """Return the path to the last user message's text, if this is a conversation with one."""
    if not are_messages(messages) or (number := last_user_turn(messages)) is None:
        return None
    inside = text_path(messages[number])
    return inside and (number, *inside)


def has_context(columns: Mapping[str, Any]) -> bool:
    """Tell whether a row is a conversation with more in it than one message."""
    messages = columns.get(MESSAGES)
    return are_messages(messages) and bool(messages[1:] or columns.get(TOOLS))


def message_parts(messages: list[Any], place: Path, skipped: int | None) -> Iterator[Part]:
    """Name the first system message, and number the others. `skipped` holds the row's text."""
    turn, has_system = 0, False
    for number, message in enumerate(messages):
        if not is_message(message):
            continue
        others: tuple[str, ...] = ()
        if is_system(message) and not has_system:
            name, has_system = SYSTEM, True
        else:
            turn += 1
            name, others = f"{TURN}.{turn}", ("turns", *["results"] * (message["role"] == TOOL))
        if number != skipped and (inside := text_path(message)):
            yield Part(name, (*place, number, *inside), others)


def tool_parts(tools: Any, place: Path) -> Iterator[Part]:
    """Name each tool's description, by the tool's place and by its name."""
    for number, tool in enumerate(tools if isinstance(tools, list) else []):
        inside = ("function",) if isinstance(tool, dict) and "function" in tool else ()
        declared = value_at(tool, inside)
        if isinstance(declared, dict) and isinstance(declared.get("description"), str):
            names = (TOOLS, f"{TOOL}.{declared.get('name')}")
            yield Part(f"{TOOL}.{number + 1}", (*place, number, *inside, "description"), names)


def _column_parts(name: str, cell: Any) -> Iterator[Part]:
    if isinstance(cell, str):
        yield Part(name, (name,))
    for number, item in enumerate(cell if isinstance(cell, list) else []):
        inside: Path | None = ()
        if isinstance(item, dict):
            keys = (key for key in _TEXT_KEYS if isinstance(item.get(key), str))
            inside = next(((key,) for key in keys), None) or text_path(item)
        if inside is not None and isinstance(value_at(item, inside), str):
            yield Part(f"{name}.{number + 1}", (name, number, *inside), (name,))


def parts_of_row(columns: Mapping[str, Any]) -> dict[str, Part]:
    """Find the parts in a row's columns.

    A result keeps each edited part as a column of that name too, so a nested part comes first.
    """
    found = list(tool_parts(columns.get(TOOLS), (TOOLS,)))
    if are_messages(messages := columns.get(MESSAGES)):
        found[:0] = message_parts(messages, (MESSAGES,), last_user_turn(messages))
    for name, cell in columns.items():
        if name not in (MESSAGES, TOOLS):
            found += _column_parts(name, cell)
    nested = {part.name for part in found if len(part.path) > 1}
    return {part.name: part for part in found if len(part.path) > 1 or part.name not in nested}


def with_texts(
    columns: Mapping[str, Any], text: str, edited: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Return a copy of the columns with `text` as the last user message, and parts `edited`."""
    own: dict[str, Any] = json.loads(json.dumps(dict(columns)))
    if path := path_of_the_text(own.get(MESSAGES)):
        put_at(own[MESSAGES], path, text)
    parts = parts_of_row(own) if edited else {}
    orders = {n: new for n, new in (edited or {}).items() if n.removesuffix(ORDER) in {*own} - {n}}
    for name, new in (edited or {}).items():
        path = parts[name].path if name in parts else (name,)
        put_at(own, path, new)
        if path != (name,) or name in orders:
            own.pop(name, None)
    for name, order in orders.items():
        column = name.removesuffix(ORDER)
        items = choices_in(Example(0, text, columns=own)) if column == CHOICES else own[column]
        own[column] = reordered(items, order)
    return own


def earlier_turns(columns: Mapping[str, Any]) -> str:
    """Return what was said around a row's text. It tells apart rows that have the same text."""
    if not (path := path_of_the_text(messages := columns.get(MESSAGES, []))):
        return ""
    others = [each for n, each in enumerate(messages) if n != path[0] and not is_system(each)]
    return json.dumps(others, sort_keys=True) if others else ""
