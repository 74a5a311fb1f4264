"""Read a row that is a conversation into the columns `messages` and `tools`, in OpenAI's form.

The last user message is the row's text, and a final turn of the assistant is its right answer.
"""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

from seqfool.core.conversation import (
    MESSAGES,
    SYSTEM,
    TOOLS,
    Path,
    is_system,
    last_user_turn,
    text_path,
    value_at,
)
from seqfool.core.errors import InputError
from seqfool.core.request import ROW_SETTINGS
from seqfool.data.cells import is_strings, json_value
from seqfool.data.columns import NO_COLUMN, USUAL_NAMES, Columns, Fields, listed, plain_name
from seqfool.data.tools import as_tools, expected_calls

Record = Mapping[Any, Any]
Message = dict[str, Any]

_USUAL_COLUMNS = (MESSAGES, "conversations", "conversation", "question", "turns", "prompt")
_TOOL_COLUMNS = (TOOLS, "function", "functions")
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function_response"), "tool"),
    **{role: role for role in (SYSTEM, "developer", "function", "function_call")},
}
_MESSAGE_KEYS = {"role", "content", "name", "parts", "from", "value"}
_DEEPEST_MESSAGE = 4
_WRITTEN_MESSAGES = re.compile(
    r"""\s*(\[\s*)+\{.*?["'](role|from|content)["']\s*:.*["'](role|value|content)["']""", re.DOTALL
)


def holds_messages(value: Any, depth: int = 0) -> bool:
    if isinstance(value, str):
        return "[" in value[:8] and _WRITTEN_MESSAGES.match(value[:2_000]) is not None
    if depth > _DEEPEST_MESSAGE or isinstance(value, int):
        return False
    if isinstance(value, (dict, Mapping)):
        # A row of a table may have a role and a content too, beside its label.
        if is_a_turn(value) and (depth or value.keys() <= _MESSAGE_KEYS):
            return True
        if not depth and "turns" in value and is_strings(_parsed(value["turns"]) or None):
            return True
        inner = value.values()
    elif isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0:
        inner = value[:2]
    else:
        return False
    return any(map(holds_messages, inner, repeat(depth + 1)))


def is_a_turn(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    has_speaker = "role" in value and not value.keys().isdisjoint(
        ("content", "parts", "tool_calls")
    )
    return has_speaker or ("value" in value and str(value.get("from")).strip().lower() in _ROLES)


def _parsed(cell: Any) -> Any:
    """Return a cell in JSON's types. A table holds a list as JSON, or as Python prints it."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        for parse in (json.JSONDecoder(strict=False).decode, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return json_value(parse(cell.strip()))
    return json_value(cell)


def has_tools(record: Record) -> bool:
    return any(name in record and as_tools(_parsed(record[name])) for name in _TOOL_COLUMNS)


class _Turn(NamedTuple):
    message: Message
    source: Path
    """The row, as it was given, has the message's text here."""


def _turns_of(cell: Any, place: Path) -> list[_Turn]:
    """Read any layout. BFCL's and MT-Bench's later turns need the model's own earlier replies."""
    if isinstance(cell, list) and cell and isinstance(cell[0], list):
        return _turns_of(cell[0], (*place, 0))
    if is_strings(cell) and cell:
        return [_Turn({"role": "user", "content": cell[0]}, (*place, 0))]
    if not isinstance(cell, list):
        raise InputError(f"The row's {place[0]} is no list of messages. Write it as valid JSON.")
    turns, open_calls = [], list[str]()
    for number, given in enumerate(cell):
        if not isinstance(given, dict):
            raise InputError(f"Message {number + 1} is {str(given)[:30]}. Give a role and content.")
        message, inside = _message(given, number, open_calls)
        turns.append(_Turn(message, (*place, number, *inside)))
    return turns


def has_later_turns(row: Record) -> bool:
    """Tell whether a row is MT-Bench's or BFCL's, and has turns that are left out."""
    turns, question = (_parsed(row.get(name)) for name in ("turns", "question"))
    is_nested = isinstance(question, list) and all(isinstance(each, list) for each in question)
    return (is_strings(turns) and len(turns) > 1) or (is_nested and len(question) > 1)


def _message(given: Message, number: int, open_calls: list[str]) -> tuple[Message, Path]:
    """Return a turn in OpenAI's form, and where its text stands within `given`."""
    speaker = given.get("role") or given.get("from")
    role = _ROLES.get(str(speaker).strip().lower(), speaker if "role" in given else None)
    if not isinstance(role, str):
        raise InputError(
            f"Message {number + 1} is from {str(speaker)[:30]!r}. Give it the role system, user, "
            "assistant or tool."
        )
    if "role" in given and "parts" not in given:
        # A table of messages gives each of them every key that any has.
        message = {key: v for key, v in given.items() if v is not None or key == "content"}
        if message.get("tool_calls") == []:
            del message["tool_calls"]
        inside = text_path(message) or ()
    else:
        key = "value" if "value" in given else "parts"
        message, inside = {"role": role, "content": given.get(key)}, (key,)
        if isinstance(parts := given.get("parts"), list):
            texts = [each.get("text") if isinstance(each, dict) else each for each in parts]
            message["content"] = texts[0] if len(texts) == 1 else list(map(_text_part, texts))
            inside = (key, len(parts) - 1, *["text"] * any(isinstance(p, dict) for p in parts[-1:]))
    message["role"] = role
    if role == "function_call":
        calls = expected_calls(_parsed(message.get("content")))
        open_calls[:] = [f"call_{number:02}{at:02}" for at in range(len(calls))]
        written = [
            {
                "id": id,
                "type": "function",
                "function": {**c, "arguments": json.dumps(c["arguments"])},
            }
            for id, c in zip(open_calls, calls, strict=True)
        ]
        message = {"role": "assistant", "content": None, "tool_calls": written}
    elif role == "tool" and open_calls:
        message.setdefault("tool_call_id", open_calls.pop(0))
    return message, inside


def _text_part(text: Any) -> Message:
    return {"type": "text", "text": text}


def _text_of(message: Message) -> str | None:
    inside = text_path(message)
    return str(value_at(message, inside)) if inside else None


def _whole_text(message: Message) -> str | None:
    if isinstance(parts := message.get("content"), list):
        return "".join(each.get("text") or "" for each in parts if isinstance(each, dict))
    return _text_of(message)


def _places(row: Record) -> dict[str, Path]:
    """Find the cells that hold a conversation, at the top of the row or one level down."""
    found: dict[str, Path] = {}
    for name, cell in row.items():
        if isinstance(cell, dict) and not is_a_turn(cell):
            found |= {f"{name}.{k}": (name, k) for k, v in cell.items() if holds_messages(v, 1)}
        elif holds_messages({name: cell}):
            found[name] = (name,)
    return found


def _chosen_place(row: Record, named: str | None) -> Path:
    places = _places(row)
    if named and named.isdecimal() and named not in row and 1 <= int(named) <= len(row):
        named = list(row)[int(named) - 1]
    wanted = (
        [named] if named else [name for name in _USUAL_COLUMNS if name in map(str.lower, places)]
    )
    for name, place in places.items():
        if plain_name(name) == plain_name(wanted[0]) if wanted else len(places) == 1:
            return place
    if places:
        raise InputError(f"Name the conversation with --text-column: {listed(list(places))}.")
    raise InputError(
        "These rows hold messages, but no column is a list of them. Put each whole conversation "
        'in one row, as in {"messages": [{"role": "user", "content": "Hello"}]}.'
    )


def _expression(path: Path) -> str:
    """Write a path as JMESPath, by which `augment` puts an edited text back."""
    steps = (
        f"[{step}]"
        if isinstance(step, int)
        else f".{step if step.isidentifier() else json.dumps(step)}"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def _split(turns: list[_Turn], text: str | None) -> tuple[list[_Turn], _Turn | None]:
    """Return what is sent, and the reply that is expected. `text` is the row's own, if any."""
    messages = [turn.message for turn in turns]
    last = last_user_turn(messages)
    if text is not None:
        same = [n for n, m in enumerate(messages) if m["role"] == "user" and _text_of(m) == text]
        if not same:
            return [*turns, _Turn({"role": "user", "content": text}, ())], None
        if same[-1] != last:
            turns, last = turns[: same[-1] + 2], same[-1]
            turns = turns[: last + 1 + (turns[-1].message["role"] == "assistant")]
    if last is None or _text_of(messages[last]) is None:
        raise InputError("The conversation has no text from the user. Give it a user message.")
    end = len(turns)
    while turns[end - 1].message["role"] == "assistant":
        end -= 1
    return turns[:end], turns[end] if turns[end:] else None


def _repeats(text: str, turns: list[_Turn]) -> bool:
    """Tell whether a text is the whole conversation over again, in some model's chat format."""
    said = [(turn.message["role"], (_text_of(turn.message) or "").strip()) for turn in turns]
    replies = [each for role, each in said if role == "assistant" and each]
    is_longer = len(text) > sum(len(each) for _, each in said)
    return bool(replies) and is_longer and all(each in text for each in replies)


def _earlier_turns(row: Record) -> list[_Turn]:
    """Read Alpaca's history, which is a list of instructions, each with its reply."""
    pairs = _parsed(row.get("history"))
    if not (isinstance(pairs, list) and all(is_strings(p) and len(p) == 2 for p in pairs)):
        return []
    roles = ("user", "assistant")
    return [
        _Turn({"role": role, "content": text}, ())
        for pair in pairs
        for role, text in zip(roles, pair, strict=True)
    ]


def as_conversation(record: Record, own: Fields | None, columns: Columns) -> Fields | None:
    """Return the row with its `messages` and `tools`, or None if it is no conversation.

    `own` is the row as it is read without them, if a column beside them gives it a text.
    """
    row = {str(name): json_value(cell) for name, cell in record.items()}
    if own is None:
        place: Path | None = _chosen_place(row, columns.named.get("text"))
    else:
        beside = (p for name, p in _places(row).items() if name.lower() in _USUAL_COLUMNS[:3])
        place = next(beside, None)
        if not (place or own.preset or has_tools(row)):
            return None
    if place:
        holder = value_at(row, place[:-1])
        holder[place[-1]] = _parsed(holder[place[-1]])
    else:
        holder = row
    text = str(own.values[columns.locate(own)["text"]]) if own else None
    turns = _turns_of(value_at(row, place), place) if place else _earlier_turns(row)
    if text and "text" not in columns.named and _repeats(text, turns):
        own = text = None
    sent, expected = _split(turns, text)
    messages = [turn.message for turn in sent]
    if isinstance(system := row.get(SYSTEM), str) and system and not any(map(is_system, messages)):
        messages.insert(0, {"role": SYSTEM, "content": system})

    cells = dict(zip(own.names, own.values, strict=False)) if own else dict(row)
    cells.pop(place[0] if place else "", None)
    cells |= {name: _parsed(holder[name]) for name in ROW_SETTINGS if holder.get(name)}
    cells[MESSAGES] = messages
    for name in (name for name in _TOOL_COLUMNS if name in holder):
        if tools := as_tools(_parsed(holder[name])):
            cells[TOOLS] = tools
            break
    fields = _Roles(cells, own, row, columns)
    asked = sent[last_user_turn([turn.message for turn in sent]) or 0]
    if asked.source:
        fields.add("text", asked.source, _text_of(asked.message))
    fields.add_answers(expected)
    return fields.made()


class _Roles:
    """Give a conversation's text and its right answer a field each."""

    def __init__(
        self, cells: dict[Any, Any], own: Fields | None, row: Record, columns: Columns
    ) -> None:
        self.cells, self.row, self.named = cells, row, columns.named
        self.preset = own.preset if own and own.preset else "conversations"
        self.roles: dict[str, str] = {}
        self.added, self.made_from = (
            list(own.added if own else ()),
            dict(own.made_from if own else {}),
        )
        self.has_own_text = own is not None
        if own:
            self.roles = {role: str(own.names[at]) for role, at in columns.locate(own).items()}

    def add(self, role: str, source: Path, value: Any) -> None:
        name = self.roles[role] = _expression(source)
        if name not in self.cells:
            self.added.append(name)
        self.cells[name], self.made_from[name] = value, [str(source[0])]

    def _is_free(self, role: str) -> bool:
        usual = set(USUAL_NAMES[role]) - {"category"}
        is_given = role in self.named or role in self.roles
        return not is_given and usual.isdisjoint(map(plain_name, self.cells))

    def add_answers(self, expected: _Turn | None) -> None:
        listed_answers = _parsed(self.row.get("reference"))
        if "turns" in self.row and is_strings(listed_answers):  # MT-Bench has one for each turn.
            self.add("reference", ("reference", 0), next(iter(listed_answers), None))
        calls = expected and (
            expected.message.get("tool_calls") or expected.message.get("function_call")
        )
        if self._is_free("label"):
            if isinstance(accepted := _parsed(self.row.get("ground_truth")), list):
                self.add("label", ("ground_truth",), accepted)
            elif expected and calls:
                self.add("label", expected.source[:2], expected_calls(calls))
            elif not self.has_own_text:
                self.roles["label"] = NO_COLUMN  # A conversation's category is its topic.
        if expected and not calls and self._is_free("reference"):
            self.add("reference", expected.source, _whole_text(expected.message))

    def made(self) -> Fields:
        names, values = list(self.cells), list(self.cells.values())
        return Fields(names, values, self.made_from, self.roles, self.added, self.preset, self.row)
