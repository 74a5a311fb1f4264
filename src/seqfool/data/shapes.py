"""Turning a row of any shape, such as a tuple or a nested record, into flat named fields.

Reaching into a nested row: by a dotted name, by JMESPath, or by a preset of expressions.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import chain, islice
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError

from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, PREFIXED_TAG, Example, place_tokens, spans_of
from seqfool.data.cells import json_value
from seqfool.data.columns import USUAL_NAMES, Columns, is_expression, matching, plain_name
from seqfool.data.options import Fields, Unreadable

Record = Mapping[Any, Any]
_WHOLE = ("answers", "label", "labels")


class Preset(NamedTuple):
    name: str
    keys: list[str]
    when: str
    columns: dict[str, str]


class Reached(NamedTuple):
    expression: str
    value: Any
    keys: list[str]
    """The row's own columns that the expression reads."""


@cache
def presets() -> list[Preset]:
    written = tomllib.loads((files("seqfool.data") / "presets.toml").read_text("utf-8"))
    return [Preset(**each) for each in written["presets"]]


def flattened(record: Record) -> dict[Any, Any]:
    """Lift the fields of nested records to the top, with names such as `translation.en`."""
    flat: dict[Any, Any] = {}
    for name, value in record.items():
        is_lifted = isinstance(value, Mapping) and plain_name(name) not in _WHOLE
        if not is_lifted or name == CHOICES:
            flat[name] = value
        if is_lifted:
            flat |= {f"{name}.{inner}": each for inner, each in value.items()}
    return flat


def _key(name: object) -> str:
    return str(name).strip().lower()


def search(expression: str, record: Record) -> Any:
    """What the expression finds, or None. `record` holds only JSON's types."""
    try:
        return jmespath.search(expression, {_key(n): v for n, v in record.items()} | dict(record))
    except (JMESPathError, TypeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:120].rstrip(":.")
        raise InputError(
            f"{expression[:60]!r} is no column, nor a JMESPath expression that fits the row: "
            f"{cause}. Mend the column option."
        ) from error


def cell_at(name: str, record: Record) -> Any:
    """The value of a column, a dotted name or an expression."""
    if name in record:
        return record[name]
    flat = flattened(record)
    return flat[name] if name in flat else search(name, record)


def preset_for(record: Record, named: Mapping[str, str]) -> Preset | None:
    keys = set(map(_key, record))
    for preset in presets():
        if keys.issuperset(preset.keys) and search(preset.when, json_value(record)):
            # A user who names a plain column as the text does not want the preset's.
            is_declined = "text" in preset.columns and isinstance(
                _own_cell(named.get("text"), record), str
            )
            return None if is_declined else preset
    return None


def _own_cell(name: str | None, record: Record) -> Any:
    cells = list(record.values())
    if name is not None and name.isdecimal() and 1 <= int(name) <= len(cells):
        return cells[int(name) - 1]
    return next((cells[at] for at in matching(name, record)), None) if name else None


def reached(
    record: Record, columns: Record, named: Mapping[str, str], preset: Preset | None
) -> dict[str, Reached]:
    """What expressions find for each role, where none of the row's `columns` has it."""
    expressions = {
        role: name
        for role, name in named.items()
        if (is_expression(name) or ("." in name and _is_valid(name)))
        and not matching(name, columns)
    }
    of_the_user = set(expressions)
    for role, expression in preset.columns.items() if preset else ():
        if role in named:  # A nested column that is named whole is read as the preset reads it.
            is_nested = isinstance(_own_cell(named[role], record), Mapping | list)
            applies = is_nested and _reads(expression, named[role])
        else:
            applies = role == "text" or not any(plain_name(n) in USUAL_NAMES[role] for n in record)
        if applies:
            expressions[role] = expression
    plain, found = json_value(record) if expressions else {}, {}
    for role, expression in expressions.items():
        value = search(expression, plain)
        if value is not None or not (role in of_the_user or role == "text"):
            found[role] = Reached(expression, value, keys_read(expression, record))
    return found


def keys_read(name: str, record: Record) -> list[str]:
    """The row's own columns that a column's name, or an expression, reads."""
    return [name] if name in record else [str(key) for key in record if _reads(name, key)]


def _is_valid(expression: str) -> bool:
    try:
        jmespath.compile(expression)
    except JMESPathError:
        return False
    return True


def _reads(expression: str, name: object) -> bool:
    word = re.escape(_key(name))
    return bool(word and re.search(rf"(?<![\w.]){word}(?![\w(])", expression, re.IGNORECASE))


TUPLE_NAMES = {1: ("text",), 2: ("text", "label"), 3: ("text", "pair", "label")}
TAG_NAMES = ("ner_tags", "tags", "labels", "label", "pos_tags", "upos")
PROMPT_NAMES = ("text", "sentence", "prompt", "question", "query", "input")
LISTS_SEARCHED = 1000
DEEPEST_MESSAGE = 4
CONVERSATION = (
    "These rows are conversations, made of messages or turns, and seqfool does not read those. "
    "Give each row one text, such as the user's message, and name it with --text-column."
)
_WRITTEN_MESSAGES = re.compile(
    r"""\[+\s*\{\s*["'](role|from|content)["']\s*:.*["'](role|value|content)["']"""
)

Row = Example | str | Fields | Unreadable


def shaped_rows(rows: Iterable[Any], columns: Columns) -> Iterator[Row]:
    """JSON has no tuples, so a row that is a list may be a text and its label, or tokens."""
    remaining = iter(rows)
    first = list(islice(remaining, 1))
    if first and isinstance(first[0], list):
        first += islice(remaining, LISTS_SEARCHED)
    are_tokens = "text" not in columns.named and _are_token_lists(first)
    for row in chain(first, remaining):
        if isinstance(row, list):
            yield shaped({"text": row} if are_tokens else tuple(row), columns)
        else:
            yield shaped(row, columns)


def _are_token_lists(rows: Sequence[Any]) -> bool:
    """Columns would be as many in every row, and would hold sentences."""
    lists = [row for row in rows if isinstance(row, list) and row]
    widths = set(map(len, lists))
    if len(widths) < 2 and not (len(lists) == 1 and widths.isdisjoint(TUPLE_NAMES)):
        return False
    return 10 * sum(map(is_tokens, lists)) >= 9 * len(lists)


def is_tokens(cell: Any) -> bool:
    """Whether it is a list of single words. Sentences in a list are not joined unasked."""
    return (
        isinstance(cell, list)
        and all(isinstance(each, str) for each in cell)
        and 10 * sum(len(each.split()) > 1 for each in cell) <= len(cell)
    )


def shaped(row: Any, columns: Columns) -> Row:
    if isinstance(row, Example | str | Unreadable):
        return row
    if isinstance(row, tuple) and hasattr(row, "_asdict"):
        row = row._asdict()
    if not isinstance(row, Fields | Mapping | tuple):
        return Unreadable(
            f"The row is {str(row)[:40]}. Give a string, a mapping with a text field, or in Python "
            "a (text, label) tuple."
        )
    try:
        fields = _fields_of(row, columns)
    except InputError as error:
        fields = Unreadable(str(error))
    _refuse_a_conversation(row, fields, columns)
    return fields


def _fields_of(row: Fields | Record | tuple[Any, ...], columns: Columns) -> Fields | Unreadable:
    if isinstance(row, tuple):
        row = _named_places(row, columns)
    record = dict(zip(row.names, row.values, strict=False)) if isinstance(row, Fields) else row
    if isinstance(row, Fields):
        fields = row
    elif _has_only_tokens(row, columns):
        return _from_tokens(row, json_value(row["tokens"]), columns)
    else:
        fields = _from_mapping(row, columns)
    preset = preset_for(record, columns.named)
    if found := reached(record, dict.fromkeys(fields.names), columns.named, preset):
        fuller = _with_reached(fields, found)
        if places_in(fuller, columns) or "text" in found:
            fields = replace(fuller, layout=preset.name if preset else None, original=record)
    return _with_tokens_joined(fields, record, columns)


def _with_reached(fields: Fields, found: Mapping[str, Reached]) -> Fields:
    added = {
        each.expression: each for each in found.values() if each.expression not in fields.names
    }
    values = [*fields.values, *[None] * len(fields.names)][: len(fields.names)]
    return replace(
        fields,
        names=[*fields.names, *added],
        values=[*values, *(each.value for each in added.values())],
        made_from={**fields.made_from, **{name: each.keys for name, each in added.items()}},
        roles={role: each.expression for role, each in found.items()},
        added=list(added),
    )


def _has_only_tokens(row: Record, columns: Columns) -> bool:
    is_text_named = columns.named.get("text", "text") != "text"
    if "tokens" not in row or is_text_named or columns.finds_text(list(row)):
        return False
    return _is_strings(json_value(row["tokens"]))


def _named_places(row: tuple[Any, ...], columns: Columns) -> Fields:
    if "text" in columns.named:
        return Fields([str(place) for place in range(1, len(row) + 1)], row)
    if len(row) in TUPLE_NAMES and (isinstance(row[0], str) or is_tokens(row[0])):
        return Fields(TUPLE_NAMES[len(row)], row)
    raise InputError(
        f"The row is {str(row)[:40]}. Give (text, label) or (text, pair, label), or name the "
        'places, as in read(rows, columns={"label": 1, "text": 2}).'
    )


def _from_mapping(row: Record, columns: Columns) -> Fields:
    is_dotted = any("." in name and name not in row for name in columns.named.values())
    if is_dotted or not columns.finds_text(list(row)):
        named = set(map(plain_name, columns.named.values()))
        flat = flattened(row) | {key: cell for key, cell in row.items() if plain_name(key) in named}
        if flat.keys() != row.keys():
            return Fields(list(flat), list(flat.values()), original=row)
    return Fields(list(row), list(row.values()))


def _is_strings(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(each, str) for each in cell)


def _from_tokens(row: Record, tokens: list[str], columns: Columns) -> Fields | Unreadable:
    """Tokens and tags, as Hugging Face keeps them, read as they would from a CoNLL file."""
    text, starts = place_tokens(tokens)
    fields = {**row, "text": text}
    name = columns.named.get("label") or next((each for each in TAG_NAMES if each in row), None)
    tags, made_from = json_value(row.get(name)), {"text": ["tokens"]}
    if isinstance(tags, list):
        if len(tags) != len(tokens):
            problem = f"The row has {len(tokens)} tokens and {len(tags)} tags. Give one tag each."
            return Unreadable(problem, text)
        if _is_strings(tags):
            tags = spans_of(text, tokens, starts, tags)
        label = name if "label" in columns.named else "label"
        fields[label], made_from[str(label)] = tags, [str(name)]
        columns.class_names[str(label)] = columns.class_names.get(str(name), ())
    return Fields(list(fields), list(fields.values()), made_from)


def _with_tokens_joined(fields: Fields, record: Record, columns: Columns) -> Fields:
    """Where the text is a list of tokens, so may the pair and the reference be."""
    places = places_in(fields, columns)
    if "text" not in places or isinstance(fields.values[places["text"]], str):
        return fields
    cells = {role: json_value(fields.values[at]) for role, at in places.items()}
    if not is_tokens(tokens := cells["text"]):
        return fields
    names, values = list(fields.names), list(fields.values)
    for role in cells.keys() & {"text", "pair", "reference"}:
        if is_tokens(cells[role]):
            values[places[role]] = place_tokens(cells[role])[0]
    text, starts = place_tokens(tokens)
    roles, tags = dict(fields.roles), cells.get("label")
    if "label" not in places and "label" not in columns.named:
        name = next((each for each in TAG_NAMES if each in names), None)
        tags = json_value(values[names.index(name)]) if name else None
        if name and are_tags(tags, len(tokens)):
            roles["label"], places = name, places | {"label": names.index(name)}
    if are_tags(tags, len(tokens)):
        if _is_strings(tags):
            values[places["label"]] = spans_of(text, tokens, starts, tags)  # type: ignore[arg-type]
        elif "tokens" not in names:  # Only the model can name tags that are numbers.
            names, values = [*names, "tokens"], [*values, tokens]
    return replace(fields, names=names, values=values, roles=roles, original=record)


def are_tags(cell: Any, tokens: int) -> bool:
    if not (isinstance(cell, list) and len(cell) == tokens > 0):
        return False
    return all(
        isinstance(tag, int) or tag == "O" or PREFIXED_TAG.fullmatch(str(tag)) for tag in cell
    )


def places_in(fields: Fields, columns: Columns) -> dict[str, int]:
    """The place of each role's cell. There are none if the row has no text column."""
    try:
        found = columns.locate(fields.names, fields.roles)
    except InputError:
        return {}  # The row becomes an error of its own.
    return {role: at for role, at in found.items() if at < len(fields.values)}


def text_name(row: Row, columns: Columns) -> str | None:
    """The column that gives the row its text, if one does."""
    if not isinstance(row, Fields):
        return None
    at = places_in(row, columns).get("text")
    if at is None or not isinstance(row.values[at], str) or _holds_messages(row.values[at], 0):
        return None
    return str(row.names[at])


def _refuse_a_conversation(row: Any, fields: Fields | Unreadable, columns: Columns) -> None:
    """It stops the whole job, unless the row has a text of its own beside its messages."""
    if isinstance(row, Fields):
        row = dict(zip(row.names, row.values, strict=False))
    if not _holds_messages(row, 0):
        return
    name = text_name(fields, columns)
    is_chosen = "text" in columns.named or plain_name(name) in PROMPT_NAMES
    if name is None or not is_chosen:
        raise InputError(CONVERSATION)


def _holds_messages(value: Any, depth: int) -> bool:
    if isinstance(value, str):
        return value.startswith("[") and _WRITTEN_MESSAGES.match(value[:10_000]) is not None
    if depth > DEEPEST_MESSAGE:
        return False
    if isinstance(value, Mapping):
        keys = value.keys()
        # A row of a table may have a role and a content too, beside its label.
        is_bare = depth > 0 or keys <= {"role", "content", "name", "parts", "from", "value"}
        has_speaker = "role" in keys and not keys.isdisjoint({"content", "parts"})
        is_a_turn = "value" in keys and str(value.get("from")) in ("human", "user", "gpt", "system")
        if (is_bare and (has_speaker or is_a_turn)) or (
            depth == 0 and _is_turns(value.get("turns"))
        ):
            return True
        return any(_holds_messages(each, depth + 1) for each in value.values())
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return any(_holds_messages(each, depth + 1) for each in value[:2])
    return False


def _is_turns(cell: Any) -> bool:
    return cell is not None and bool(turns := json_value(cell)) and _is_strings(turns)
