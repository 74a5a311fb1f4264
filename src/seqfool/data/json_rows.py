"""Read JSON Lines, and JSON documents with their rows at the top or under a key."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

from seqfool.core.errors import InputError
from seqfool.data.cells import as_list, is_strings, records_from
from seqfool.data.columns import PAIRS, SURE_NAMES, USUAL_NAMES, Columns, Fields, plain_name
from seqfool.data.conversations import is_a_turn
from seqfool.data.files import BLOCK, LONGEST_DOCUMENT, LONGEST_LINE
from seqfool.data.options import Contents, Request, Unreadable
from seqfool.data.shapes import are_tags, is_tokens, preset_for, shaped, text_name

_DEEPEST_KEY = 4
_MOST_VALUES = 10_000_000
_USUAL_KEYS = ("data", "rows", "examples", "records", "items", "results", "instances")
_ROW_NAMES = frozenset(SURE_NAMES).union(USUAL_NAMES["label"], *PAIRS)
_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"\s*")
_AFTER_AN_ITEM = re.compile(r"\s*[,\]]")
_TOO_LONG = f"a row of more than {LONGEST_LINE // 1_000_000} MB"


def parse(text: str) -> Any:
    """Return the JSON value, or the error."""
    try:
        return _DECODER.decode(text.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        return error


def _not_json(name: str, cause: object) -> InputError:
    cause = "it is nested too deeply" if isinstance(cause, RecursionError) else cause
    return InputError(
        f"{name} is not valid JSON: {cause}. Correct it there, or write one object a line."
    )


def starts_like_json(first_line: str) -> bool:
    if first_line in ("[", "{") or first_line.startswith(('{"', '[{"')):
        return True
    may_be_json = first_line.startswith(("{", '["', "[{", "[ "))
    return may_be_json and isinstance(parse(first_line), dict | list)


def read_json(file: TextIO, request: Request, is_named_lines: bool = False) -> Contents:
    """Read JSON or JSON Lines. The content decides which, since files are often misnamed."""
    lines = filter(None, map(str.strip, iter(partial(file.readline, LONGEST_LINE + 1), "")))
    first, second = next(lines, ""), next(lines, "")
    file.seek(0)
    may_be_one_row = is_named_lines and not second
    if not _is_one_document(first, second):
        return Contents("JSON Lines", _lines(file, request.name))
    if not first.startswith("["):
        return _from_document(_whole_document(file, request.name), request, may_be_one_row)
    if may_be_one_row and is_tokens(tokens := parse(first)) and len(tokens) > 1:
        return Contents("JSON Lines", [tokens])
    return _from_list(_items(file, request.name), [])


def _is_one_document(first: str, second: str) -> bool:
    """Tell whether the first two lines begin one JSON document, and not (damaged) JSON Lines."""
    if not second or len(first) > LONGEST_LINE:
        return first.startswith(("[", "{"))
    if not isinstance(parse(first), Exception):
        return False
    if first.startswith("[") or first.endswith("[") or second in ("[", "{"):
        return True
    goes_on = first.startswith("{") and first.endswith(("{", ",", ":"))
    return goes_on and not isinstance(parse(second), dict)


def _lines(file: TextIO, name: str) -> Iterator[Any]:
    for line, text in enumerate(iter(partial(file.readline, LONGEST_LINE + 2), ""), 1):
        if len(text) > LONGEST_LINE + 1:
            raise InputError(f"{name} has {_TOO_LONG} at line {line}. Split it.")
        if not isinstance(row := parse(text), Exception):
            yield row
        elif text.strip():
            problem = f"Line {line} is not valid JSON. Write one object a line, with a text field."
            yield Unreadable(problem, text.rstrip("\n"))


def _items(file: TextIO, name: str) -> Iterator[Any]:
    """Yield the items of the list that is the whole file, in flat memory."""
    line = 1 + sum(character == "\n" for character in iter(partial(file.read, 1), "["))
    text, at = "[", 1
    while text[at - 1] != "]":
        try:
            item, end = _DECODER.raw_decode(text, _SPACE.match(text, at).end())  # type: ignore[union-attr]
            if not (after := _AFTER_AN_ITEM.match(text, end)):
                raise json.JSONDecodeError("Expecting a comma, or the end of the list", text, end)
        except json.JSONDecodeError as error:  # The rest of the item may not have been read yet.
            cause = f"{error.msg}: line {line + error.lineno - 1}"
            if len(text) - at > LONGEST_LINE:
                raise _not_json(f"{name} has {_TOO_LONG}, or", cause) from error
            more = file.read(max(BLOCK, min(len(text) - at, LONGEST_LINE - len(text) + at)))
            if not more and "".join(text.split()) == "[]":
                return
            if not more:
                raise _not_json(name, cause) from error
            line += text.count("\n", 0, at)
            text, at = text[at - 1 :] + more, 1
        except (ValueError, RecursionError) as error:
            raise _not_json(name, error) from error
        else:
            yield item
            at = after.end()
    if any(map(str.strip, chain([text[at:]], iter(partial(file.read, BLOCK), "")))):
        last_line = line + text.count("\n", 0, at)
        raise _not_json(name, f"more follows the list that ends on line {last_line}")


def _whole_document(file: TextIO, name: str) -> Any:
    """Parse the file. That takes some hundred bytes for each value, so those are counted first."""
    size = values = 0
    while block := file.read(BLOCK):
        size += len(block.encode(errors="replace"))
        values += sum(map(block.count, "{[,"))
        if size > LONGEST_DOCUMENT or values > _MOST_VALUES:
            raise InputError(
                f"{name} has more than {LONGEST_DOCUMENT // 1_000_000} MB or {_MOST_VALUES:,} "
                "values, which is too much to hold whole. Save the rows as JSON Lines, or as a "
                "list at the top of the file."
            )
    file.seek(0)
    if isinstance(document := parse(file.read()), Exception):
        raise _not_json(name, document)
    return document


def _from_document(document: dict[str, Any], request: Request, is_one_line: bool) -> Contents:
    """Read an object as one row, as a table that pandas wrote, or as a wrapper of rows."""
    columns, lists = request.columns, dict(_lists_in(document))
    likely = _likely_keys(document, lists, columns)
    if request.part is None:
        if _is_a_conversation(document):
            return Contents("JSON Lines" if is_one_line else "JSON", [document])
        table = _as_table(document, columns)
        is_a_wrapper = any(map(_is_usual, likely))
        has_rows = _holds_rows([lists[key] for key in likely], columns)

        def has_text() -> bool:
            return text_name(shaped(document, columns), columns) is not None

        # The only line of a JSON Lines file is a row, as it would be in a longer file.
        if is_one_line and not is_a_wrapper and (has_text() or (not has_rows and table is None)):
            return Contents("JSON Lines", [document])
        if table is not None:
            return Contents("JSON", table)
        # Otherwise the lists may be one row's tokens, candidates or annotations.
        is_a_wrapper |= any(_is_squad(lists[key]) for key in likely)
        is_a_wrapper |= has_rows and not preset_for(document, columns.named)
        is_a_wrapper |= len(document) == 1 and "tokens" not in document
        if not likely or (not is_a_wrapper and has_text()):
            return Contents("JSON", [document])
    key = request.choose_part("key", list(lists), likely)
    return _from_list(iter(lists[key]), [f"rows under {key!r}"])


def _is_a_conversation(document: dict[str, Any]) -> bool:
    """Tell a row with messages from an object that holds such rows."""
    own = document["body"] if isinstance(document.get("body"), dict) else document
    if is_strings(own.get("turns") or None):
        return True
    lists = [own.get(name) for name in ("messages", "conversations", "conversation")]
    lists += as_list(own.get("question"))[:1]
    return any(isinstance(each, list) and each and is_a_turn(each[0]) for each in lists)


def _from_list(rows: Iterator[Any], details: list[str]) -> Contents:
    first = list(islice(rows, 1))
    if _is_squad(first):
        return Contents("JSON in SQuAD's layout", _questions(chain(first, rows)), details)
    return Contents("JSON", chain(first, rows), details)


def _lists_in(document: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each list that could be rows, with the keys that lead to it joined by dots."""
    for key, value in document.items():
        if isinstance(value, list) and value and _may_be_a_row(value[0]):
            yield ".".join((*above, key)), value
        elif isinstance(value, dict) and len(above) < _DEEPEST_KEY:
            yield from _lists_in(value, (*above, key))


def _may_be_a_row(item: Any) -> bool:
    if isinstance(item, list):
        return any(isinstance(cell, str) or is_tokens(cell) for cell in item)
    return isinstance(item, dict | str)


def _is_usual(key: str) -> bool:
    return key.rpartition(".")[2] in _USUAL_KEYS


def _likely_keys(document: dict[str, Any], lists: dict[str, Any], columns: Columns) -> list[str]:
    """Return the keys that may hold the rows. There are none if the document is itself one row."""
    own_names = [name for name, value in document.items() if not isinstance(value, list | dict)]
    usual = list(filter(_is_usual, lists))
    records = [key for key, rows in lists.items() if isinstance(rows[0], dict)]
    with_text = [
        key for key in records if columns.finds_text(lists[key][0]) or _is_squad(lists[key])
    ]
    if not columns.finds_text(own_names):
        return with_text or usual or records or list(lists)
    if "text" in columns.named or not _ROW_NAMES.isdisjoint(map(plain_name, own_names)):
        return list(filter(_is_usual, with_text))
    return with_text or usual


def _as_table(document: dict[str, Any], columns: Columns) -> list[Any] | None:
    """Return the rows of a table as pandas writes one: split, by index, or by column."""
    values = list(document.values())
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        is_split = is_strings(names) and all(isinstance(row, list) for row in data)
        return [Fields(names, row) for row in data] if is_split else None
    if values and all(isinstance(value, dict) for value in values):
        if columns.finds_text(values[0]):
            return values if all(map(columns.finds_text, values)) else None
        is_an_index = len(values) > 1 or all(map(str.isdecimal, values[0]))
        is_an_index &= all(cells.keys() == values[0].keys() for cells in values)
        if is_an_index and columns.finds_text(document):
            return [{name: cells[at] for name, cells in document.items()} for at in values[0]]
    if not all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return None
    is_a_sentence = any("O" in cells and are_tags(cells, len(cells)) for cells in values)
    if is_a_sentence or not columns.finds_text(document) or _holds_rows(values, columns):
        return None
    return records_from(document)


def _holds_rows(lists: list[list[Any]], columns: Columns) -> bool:
    return any(rows and isinstance(rows[0], dict) and columns.finds_text(rows[0]) for rows in lists)


def _is_squad(rows: list[Any]) -> bool:
    paragraphs = rows[0].get("paragraphs") if rows and isinstance(rows[0], dict) else None
    return isinstance(paragraphs, list) and any(
        isinstance(paragraph, dict) and "qas" in paragraph for paragraph in paragraphs
    )


def _questions(articles: Iterable[Any]) -> Iterator[dict[str, Any] | Unreadable]:
    for number, article in enumerate(articles, 1):
        try:
            title = {"title": article["title"]} if "title" in article else {}
            for paragraph in article["paragraphs"]:
                for asked in paragraph["qas"]:
                    yield {"answers": None, **asked, "context": paragraph["context"], **title}
        except (KeyError, TypeError):
            yield Unreadable(
                f"Article {number} is not in SQuAD's layout. Give it paragraphs, each with a "
                "context and qas."
            )
