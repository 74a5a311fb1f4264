"""Turn a row of any shape, such as a tuple, a list of tokens or a nested record, into flat fields.

A nested value is reached by a dotted name, by a JMESPath expression, or by a preset of expressions.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain, islice
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError

from seqfool.core.conversation import MESSAGES
from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, PREFIXED_TAG, Example, place_tokens, spans_of
from seqfool.data.cells import is_strings, json_value
from seqfool.data.columns import USUAL_NAMES, Columns, Fields, is_expression, matching, plain_name
from seqfool.data.conversations import as_conversation, has_tools, holds_messages
from seqfool.data.options import Unreadable

TAG_NAMES = ("ner_tags", "tags", "labels", "label", "pos_tags", "upos")
_TUPLE_NAMES = {1: ("text",), 2: ("text", "label"), 3: ("text", "pair", "label")}
_PROMPT_NAMES = ("text", "sentence", "prompt", "question", "query", "input")
_LISTS_SEARCHED = 1000
_INSTRUCTIONS = "an instruction and its input"

Record = Mapping[Any, Any]
Row = Example | str | Fields | Unreadable


def shaped_rows(rows: Iterable[Any], columns: Columns) -> Iterator[Row]:
    """Flatten each row. JSON has no tuples, so a list may be a text and its label, or tokens."""
    remaining = iter(rows)
    first = list(islice(remaining, 1))
    if first and isinstance(first[0], list):
        first += islice(remaining, _LISTS_SEARCHED)
    are_tokens = "text" not in columns.named and _are_token_lists(first)
    for row in chain(first, remaining):
        if isinstance(row, list):
            yield shaped({"text": row} if are_tokens else tuple(row), columns)
        else:
            yield shaped(row, columns)


def _are_token_lists(rows: Sequence[Any]) -> bool:
    """Tell tokens from columns, which would be as many in every row and would hold sentences."""
    lists = [row for row in rows if isinstance(row, list) and row]
    widths = set(map(len, lists))
    if len(widths) < 2 and not (len(lists) == 1 and widths.isdisjoint(_TUPLE_NAMES)):
        return False
    return 10 * sum(map(is_tokens, lists)) >= 9 * len(lists)


def shaped(row: Any, columns: Columns) -> Row:
    """Flatten one row. A conversation gets the columns `messages` and `tools`."""
    if isinstance(row, (str, Example, Unreadable)):
        return row
    if isinstance(row, tuple) and hasattr(row, "_asdict"):
        row = row._asdict()
    if not isinstance(row, (Fields, dict, tuple, Mapping)):
        return Unreadable(
            f"The row is {str(row)[:40]}. Give a string, a mapping with a text field, or in Python "
            "a (text, label) tuple."
        )
    record = _as_record(row) if isinstance(row, Fields) else row
    fields: Fields | Unreadable
    try:
        if isinstance(record, tuple):
            named = _from_tuple(record, columns)
            fields = _with_nested(named, _as_record(named), columns)
        elif isinstance(row, Fields):
            fields = _with_nested(row, record, columns)
        else:
            fields = _from_mapping(record, columns)
    except InputError as error:
        fields = Unreadable(str(error))
    is_an_instruction = isinstance(fields, Fields) and fields.preset == _INSTRUCTIONS
    has_messages = holds_messages(record)
    if isinstance(record, tuple):
        record = {MESSAGES: list(record)} if has_messages else {}
    if has_messages or is_an_instruction or has_tools(record):
        return _with_messages(record, fields, columns, has_messages)
    return fields


def _with_messages(
    record: Record, fields: Fields | Unreadable, columns: Columns, has_messages: bool
) -> Row:
    name = text_name(fields, columns)
    is_sure = not has_messages or "text" in columns.named or plain_name(name) in _PROMPT_NAMES
    own = fields if name is not None and is_sure and isinstance(fields, Fields) else None
    if own is None and not has_messages:
        return fields
    try:
        found = as_conversation(record, own, columns)
        return fields if found is None else found if own else _with_named(found, record, columns)
    except InputError as error:
        return Unreadable(str(error))


def _with_named(fields: Fields, record: Record, columns: Columns) -> Fields:
    """Find the roles that the user gave by a number or an expression, in the row as it came."""
    cells, roles = _as_record(fields), dict(fields.roles)
    for role, name in columns.named.items():
        if role == "text" or matching(name, cells):
            continue
        if name.isdecimal() and 1 <= int(name) <= len(record):
            roles[role] = str(list(record)[int(name) - 1])
        elif _reaches_inside(name) and (cell := _search(name, fields.original or {})) is not None:
            roles[role], cells[name] = name, cell
    added = [*fields.added, *(name for name in cells if name not in fields.names)]
    return replace(fields, names=list(cells), values=list(cells.values()), roles=roles, added=added)


def _as_record(row: Fields) -> dict[Any, Any]:
    return dict(zip(row.names, row.values, strict=False))


def _from_tuple(row: tuple[Any, ...], columns: Columns) -> Fields:
    if "text" in columns.named:
        return Fields([str(place) for place in range(1, len(row) + 1)], row)
    if len(row) in _TUPLE_NAMES and (isinstance(row[0], str) or is_tokens(row[0])):
        return Fields(_TUPLE_NAMES[len(row)], row)
    raise InputError(
        f"The row is {str(row)[:40]}. Give (text, label) or (text, pair, label), or name the "
        'places, as in read(rows, columns={"label": 1, "text": 2}).'
    )


def _from_mapping(row: Record, columns: Columns) -> Fields | Unreadable:
    named, has_text = columns.named, columns.finds_text(row)
    is_text_named = named.get("text", "text") != "text"
    if not (has_text or is_text_named) and is_strings(tokens := json_value(row.get("tokens"))):
        return _from_tokens(row, tokens, columns)
    fields = Fields(list(row), list(row.values()))
    if not has_text or any("." in name and name not in row for name in named.values()):
        wanted = set(map(plain_name, named.values()))
        flat = flattened(row) | {key: row[key] for key in row if plain_name(key) in wanted}
        if flat.keys() != row.keys():
            fields = Fields(list(flat), list(flat.values()), original=row)
    return _with_nested(fields, row, columns)


def flattened(record: Record) -> dict[Any, Any]:
    """Lift the fields of nested records to the top, with names such as `translation.en`."""
    flat: dict[Any, Any] = {}
    for name, value in record.items():
        is_a_label = plain_name(name) in ("answers", "label", "labels")
        is_lifted = isinstance(value, Mapping) and not is_a_label
        if not is_lifted or name == CHOICES:
            flat[name] = value
        if is_lifted:
            flat |= {f"{name}.{inner}": each for inner, each in value.items()}
    return flat


def text_name(row: Row, columns: Columns) -> str | None:
    """Return the column that gives the row its text, if one does."""
    if not isinstance(row, Fields) or (at := columns.places(row).get("text")) is None:
        return None
    is_text = isinstance(row.values[at], str) and not holds_messages(row.values[at])
    return str(row.names[at]) if is_text else None


# Tokens and their tags


def is_tokens(cell: Any) -> bool:
    """Tell whether a cell lists single words. Sentences in a list are not joined unasked."""
    return is_strings(cell) and 10 * sum(len(each.split()) > 1 for each in cell) <= len(cell)


def are_tags(cell: Any, tokens: int) -> bool:
    if not (isinstance(cell, list) and len(cell) == tokens > 0):
        return False
    return all(
        isinstance(tag, int) or tag == "O" or PREFIXED_TAG.fullmatch(str(tag)) for tag in cell
    )


def _from_tokens(row: Record, tokens: list[str], columns: Columns) -> Fields | Unreadable:
    """Read `tokens` and their tags, as Hugging Face keeps them, like a CoNLL file's."""
    text, starts = place_tokens(tokens)
    fields = {**row, "text": text}
    name = columns.named.get("label") or next((each for each in TAG_NAMES if each in row), "")
    tags, made_from = json_value(row.get(name)), {"text": ["tokens"]}
    if name and isinstance(tags, list):
        if len(tags) != len(tokens):
            problem = f"The row has {len(tokens)} tokens and {len(tags)} tags. Give one tag each."
            return Unreadable(problem, text)
        label = columns.named.get("label", "label")
        fields[label] = spans_of(text, tokens, starts, tags) if is_strings(tags) else tags
        made_from[label] = [name]
        columns.class_names[label] = columns.class_names.get(name, ())
    return Fields(list(fields), list(fields.values()), made_from)


def _with_tokens_joined(fields: Fields, record: Record, columns: Columns) -> Fields:
    """Join a text that is a list of tokens, and any such pair or reference. Tags become spans."""
    places = columns.places(fields)
    if "text" not in places or isinstance(fields.values[places["text"]], str):
        return fields
    cells = {role: json_value(fields.values[at]) for role, at in places.items()}
    if not is_tokens(tokens := cells["text"]):
        return fields
    names, values, roles = list(fields.names), list(fields.values), dict(fields.roles)
    for role in ("text", "pair", "reference"):
        if is_tokens(cells.get(role)):
            values[places[role]] = place_tokens(cells[role])[0]
    at = places.get("label")
    if at is None and "label" not in columns.named:
        at = next((names.index(each) for each in TAG_NAMES if each in names), None)
    if at is not None and are_tags(tags := json_value(values[at]), len(tokens)):
        if "label" not in places:
            roles["label"] = names[at]
        if is_strings(tags):
            text, starts = place_tokens(tokens)
            values[at] = spans_of(text, tokens, starts, tags)
        elif "tokens" not in names:  # Only the model can name tags that are numbers.
            names, values = [*names, "tokens"], [*values, tokens]
    return replace(fields, names=names, values=values, roles=roles, original=record)


# Expressions and presets


class Preset(NamedTuple):
    name: str
    keys: list[str]
    when: str
    columns: dict[str, str]


@cache
def _presets() -> list[Preset]:
    written = tomllib.loads((files("seqfool.data") / "presets.toml").read_text("utf-8"))
    return [Preset(**each) for each in written["presets"]]


@lru_cache(maxsize=64)
def _presets_with(names: tuple[Any, ...]) -> list[Preset]:
    return [each for each in _presets() if set(map(_key, names)).issuperset(each.keys)]


def preset_for(record: Record, named: Mapping[str, str]) -> Preset | None:
    for preset in _presets_with(tuple(record)):
        if _search(preset.when, json_value(record)):
            # A user who names a plain column as the text does not want the preset's.
            has_own_text = isinstance(_own_cell(named.get("text", ""), record), str)
            return None if has_own_text and "text" in preset.columns else preset
    return None


def _with_nested(fields: Fields, record: Record, columns: Columns) -> Fields:
    """Add a field for each role that an expression fills, and join any tokens."""
    preset = preset_for(record, columns.named)
    own = {
        role: name
        for role, name in columns.named.items()
        if _reaches_inside(name) and not matching(name, fields.names)
    }
    if own or preset:
        plain, expressions = json_value(record), own | _from_preset(preset, record, columns.named)
        found = {expression: _search(expression, plain) for expression in expressions.values()}
        roles = {
            role: expression
            for role, expression in expressions.items()
            if found[expression] is not None or not (role in own or role == "text")
        }
        added = [each for each in dict.fromkeys(roles.values()) if each not in fields.names]
        values = [*fields.values, *[None] * len(fields.names)][: len(fields.names)]
        fuller = Fields(
            [*fields.names, *added],
            [*values, *map(found.get, added)],
            {**fields.made_from, **{each: keys_read(each, record) for each in added}},
            roles,
            added,
            preset.name if preset else None,
            record,
        )
        if "text" in roles or (roles and columns.places(fuller)):
            fields = fuller
    may_hold_tokens = not {str, int}.issuperset(map(type, fields.values))
    return _with_tokens_joined(fields, record, columns) if may_hold_tokens else fields


def _from_preset(preset: Preset | None, record: Record, named: Mapping[str, str]) -> dict[str, str]:
    """Return the preset's expressions for the roles that neither the user nor a column fills."""

    def applies(role: str, expression: str) -> bool:
        if role not in named:
            return role == "text" or set(USUAL_NAMES[role]).isdisjoint(map(plain_name, record))
        # A nested column that is named whole is read as the preset reads it.
        is_nested = isinstance(_own_cell(named[role], record), Mapping | list)
        return is_nested and _reads(expression, named[role])

    expressions = preset.columns if preset else {}
    return {role: each for role, each in expressions.items() if applies(role, each)}


def _own_cell(name: str, record: Record) -> Any:
    cells = list(record.values())
    if name.isdecimal() and 1 <= int(name) <= len(cells):
        return cells[int(name) - 1]
    return next((cells[at] for at in matching(name, record)), None) if name else None


@lru_cache(maxsize=64)
def _reaches_inside(name: str) -> bool:
    with suppress(JMESPathError):
        return is_expression(name) or ("." in name and bool(jmespath.compile(name)))
    return False


def _key(name: object) -> str:
    return str(name).strip().lower()


def _search(expression: str, record: Record) -> Any:
    """Return what the expression finds, or None. `record` holds only JSON's types."""
    try:
        return jmespath.search(expression, {_key(n): v for n, v in record.items()} | dict(record))
    except (JMESPathError, TypeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:120].rstrip(":.")
        raise InputError(
            f"{expression[:60]!r} is no column, nor a JMESPath expression that fits the row: "
            f"{cause}. Correct the column option."
        ) from error


def cell_at(name: str, record: Record) -> Any:
    """Return the value of a column, a dotted name or an expression."""
    cells = record if name in record else flattened(record)
    return cells[name] if name in cells else _search(name, record)


def keys_read(name: str, record: Record) -> list[str]:
    """Return the row's own columns that a column's name, or an expression, reads."""
    return [name] if name in record else [str(key) for key in record if _reads(name, key)]


def _reads(expression: str, name: object) -> bool:
    word = re.escape(_key(name))
    return bool(word and re.search(rf"(?<![\w.]){word}(?![\w(])", expression, re.IGNORECASE))
