"""JSON Lines, and JSON documents with their rows at the top or under a key."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

from seqfool.core.errors import InputError
from seqfool.data.columns import PAIRS, SURE_NAMES, USUAL_NAMES, Columns, plain_name
from seqfool.data.files import LONGEST_DOCUMENT, LONGEST_LINE
from seqfool.data.options import Contents, Fields, Unreadable, choose_part
from seqfool.data.shapes import are_tags, is_tokens, preset_for, shaped, text_name

DEEPEST_KEY = 4
MOST_VALUES = 10_000_000
_BLOCK = 1 << 16
_LONGEST_NUMBER = 64
_SPACE = re.compile(r"[\s\ufeff]*")
USUAL_KEYS = ("data", "rows", "examples", "records", "items", "results", "instances")
_ROW_NAMES = frozenset(SURE_NAMES).union(USUAL_NAMES["label"], *PAIRS)


def parse(text: str) -> Any:
    """The JSON value, or the error."""
    try:
        return json.loads(text.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError) as error:
        return error


def starts_like_json(first_line: str) -> bool:
    if first_line in ("[", "{") or first_line.startswith(('{"', '[{"')):
        return True
    return first_line.startswith(("{", '["', "[{", "[ ")) and isinstance(
        parse(first_line), dict | list
    )


def read_json(
    file: TextIO, name: str, columns: Columns, part: str | None, is_named_lines: bool
) -> Contents:
    """Read JSON or JSON Lines. The content decides which, since files are often misnamed."""
    starts = (line.strip() for line in iter(partial(file.readline, LONGEST_LINE + 1), ""))
    lines = filter(None, starts)
    first, second = next(lines, ""), next(lines, "")
    file.seek(0)
    if not _is_one_document(first, second):
        if part is not None:
            raise InputError(f"{name} has a row on each line, and no parts. Leave out --part.")
        return Contents("JSON Lines", _lines(file, name), columns)
    if not first.startswith("["):
        document = _whole_document(file, name)
        if is_named_lines and not second and part is None and _is_one_line(document, columns):
            return Contents("JSON Lines", [document], columns)
        return _from_document(document, columns, part)
    if part is not None:
        raise InputError("The JSON is a list of rows, with no parts. Leave out --part.")
    if is_named_lines and not second and is_tokens(tokens := parse(first)) and len(tokens) > 1:
        return Contents("JSON Lines", [tokens], columns)
    return _from_list(_items(file, name), columns, [])


def _whole_document(file: TextIO, name: str) -> Any:
    """Parsing takes some hundred bytes for each value, so those are counted first."""
    size = values = 0
    while block := file.read(_BLOCK):
        size += len(block.encode(errors="replace"))
        values += sum(map(block.count, "{[,"))
        if size > LONGEST_DOCUMENT or values > MOST_VALUES:
            raise InputError(
                f"{name} has more than {LONGEST_DOCUMENT // 1_000_000} MB or {MOST_VALUES:,} "
                "values, which is too much to hold whole. Save the rows as JSON Lines, or as a "
                "list at the top of the file."
            )
    file.seek(0)
    document = parse(file.read())
    if isinstance(document, Exception):
        raise InputError(_why_not_json(name, document))
    return document


def _items(file: TextIO, name: str) -> Iterator[Any]:
    """Those of the list that is the whole file, in flat memory."""
    decoder, text, at, line, is_at_the_end = json.JSONDecoder(strict=False), "", 0, 1, False
    expected = "["  # The signs that may come next, with v for a value.
    while True:
        at = _SPACE.match(text, at).end()  # type: ignore[union-attr]
        try:
            if at == len(text) and is_at_the_end and not expected:
                return
            if text[at : at + 1] in set(expected) - {"v"}:
                at, expected = at + 1, {"[": "v]", ",": "v", "]": ""}[text[at]]
            elif "v" not in expected:
                raise json.JSONDecodeError("Expecting a comma, or the end of the list", text, at)
            else:
                item, end = decoder.raw_decode(text, at)
                if len(text) - end < _LONGEST_NUMBER and not is_at_the_end:
                    raise json.JSONDecodeError("Expecting the rest of the value", text, at)
                at, expected = end, ",]"
                yield item
        except json.JSONDecodeError as error:  # The rest of the value may not have been read yet.
            if is_at_the_end or len(text) - at > LONGEST_LINE:
                where = f"line {line + error.lineno - 1}"
                is_long = not is_at_the_end and (
                    error.pos > len(text) - _LONGEST_NUMBER or error.msg.startswith("Unterminated")
                )
                if is_long:
                    raise InputError(_too_long(name, where)) from error
                raise InputError(
                    _why_not_json(name, ValueError(f"{error.msg}: {where}"))
                ) from error
            more = file.read(max(_BLOCK, min(len(text) - at, LONGEST_LINE - len(text) + at)))
            line += text.count("\n", 0, at)
            text, at, is_at_the_end = text[at:] + more, 0, not more
        except (ValueError, RecursionError) as error:
            raise InputError(_why_not_json(name, error)) from error


def _too_long(name: str, where: str) -> str:
    return f"{name} has a row of more than {LONGEST_LINE // 1_000_000} MB at {where}. Split it."


def _is_one_document(first: str, second: str) -> bool:
    """Whether the first two lines begin one JSON document, and not (damaged) JSON Lines."""
    if not second or len(first) > LONGEST_LINE:
        return first.startswith(("[", "{"))
    if not isinstance(parse(first), Exception):
        return False
    if first.startswith("[") or first.endswith("[") or second in ("[", "{"):
        return True
    goes_on = first.startswith("{") and first.endswith(("{", ",", ":"))
    return goes_on and not isinstance(parse(second), dict)


def _why_not_json(name: str, error: Exception) -> str:
    cause = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
    return f"{name} is not valid JSON: {cause}. Mend it there, or write one object a line."


def _lines(file: TextIO, name: str) -> Iterator[Any]:
    for line, text in enumerate(iter(partial(file.readline, LONGEST_LINE + 2), ""), 1):
        if len(text) > LONGEST_LINE + 1:
            raise InputError(_too_long(name, f"line {line}"))
        if not text.strip():
            continue
        row = parse(text)
        if isinstance(row, Exception):
            problem = f"Line {line} is not valid JSON. Write one object a line, with a text field."
            yield Unreadable(problem, text.rstrip("\n"))
        else:
            yield row


def _from_document(document: Any, columns: Columns, part: str | None) -> Contents:
    if part is None and (table := _as_table(document, columns)) is not None:
        return Contents("JSON", table, columns)
    lists = dict(_lists_in(document))
    likely = _likely_keys(document, lists, columns)
    if part is None and (not likely or _is_one_row(document, lists, likely, columns)):
        return Contents("JSON", [document], columns)
    key = choose_part("key", list(lists), likely, part)
    return _from_list(lists[key], columns, [f"rows under {key!r}"])


def _from_list(rows: Iterable[Any], columns: Columns, details: list[str]) -> Contents:
    remaining = iter(rows)
    first = list(islice(remaining, 1))
    if _is_squad(first):
        questions = _questions(chain(first, remaining))
        return Contents("JSON in SQuAD's layout", questions, columns, details)
    return Contents("JSON", chain(first, remaining), columns, details)


def _lists_in(document: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each list that could be rows, with the keys that lead to it joined by dots."""
    for key, value in document.items():
        if isinstance(value, list) and value and _may_be_a_row(value[0]):
            yield ".".join((*above, key)), value
        elif isinstance(value, dict) and len(above) < DEEPEST_KEY:
            yield from _lists_in(value, (*above, key))


def _may_be_a_row(item: Any) -> bool:
    if isinstance(item, list):
        return any(isinstance(cell, str) or is_tokens(cell) for cell in item)
    return isinstance(item, dict | str)


def _likely_keys(document: dict[str, Any], lists: dict[str, Any], columns: Columns) -> list[str]:
    """The keys that may hold the rows. There are none if the document is itself one row."""
    own_names = [name for name, value in document.items() if not isinstance(value, list | dict)]
    has_text = columns.finds_text(own_names)
    is_sure = "text" in columns.named or not _ROW_NAMES.isdisjoint(map(plain_name, own_names))
    usual = [key for key in lists if key.rpartition(".")[2] in USUAL_KEYS]
    records = [key for key, rows in lists.items() if isinstance(rows[0], dict)]
    with_text = [
        key for key in records if columns.finds_text(list(lists[key][0])) or _is_squad(lists[key])
    ]
    if has_text and is_sure:
        return [key for key in with_text if key in usual]
    if has_text:
        return with_text or usual
    return with_text or usual or records or list(lists)


def _is_one_row(
    document: dict[str, Any], lists: dict[str, Any], likely: list[str], columns: Columns
) -> bool:
    """Whether the lists are a row's tokens, candidates or annotations, and not rows themselves."""
    if any(key.rpartition(".")[2] in USUAL_KEYS or _is_squad(lists[key]) for key in likely):
        return False
    has_rows = _holds_rows([lists[key] for key in likely], columns)
    if has_rows and not preset_for(document, columns.named):
        return False
    is_only_a_list = len(document) == 1 and "tokens" not in document
    return not is_only_a_list and text_name(shaped(document, columns), columns) is not None


def _is_one_line(document: dict[str, Any], columns: Columns) -> bool:
    """Whether the only line of a JSON Lines file is a row, as it would be in a longer file."""
    lists = dict(_lists_in(document))
    likely = _likely_keys(document, lists, columns)
    if any(key.rpartition(".")[2] in USUAL_KEYS for key in likely):
        return False
    if text_name(shaped(document, columns), columns) is not None:
        return True
    has_rows = _holds_rows([lists[key] for key in likely], columns)
    return not has_rows and _as_table(document, columns) is None


def _as_table(document: dict[str, Any], columns: Columns) -> list[Any] | None:
    """The rows of a table as pandas writes one: split, by column, or by index."""
    values = list(document.values())
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        if all(isinstance(row, list) for row in data) and all(isinstance(n, str) for n in names):
            return [Fields(names, row) for row in data]
        return None
    if values and all(isinstance(value, dict) for value in values):
        if columns.finds_text(list(values[0])):
            return values if all(columns.finds_text(list(each)) for each in values) else None
        if columns.finds_text(list(document)) and _is_an_index(values):
            return [{name: cells.get(at) for name, cells in document.items()} for at in values[0]]
    is_by_column = all(isinstance(value, list) and len(value) == len(values[0]) for value in values)
    is_by_column = is_by_column and not any(map(_are_entity_tags, values))
    if is_by_column and columns.finds_text(list(document)) and not _holds_rows(values, columns):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return None


def _are_entity_tags(cells: list[Any]) -> bool:
    """Whether a list makes its document one tagged sentence, and no table."""
    return "O" in cells and are_tags(cells, len(cells))


def _is_an_index(columns: list[dict[str, Any]]) -> bool:
    """Whether all the columns have the same keys, as pandas writes a table column by column."""
    return all(cells.keys() == columns[0].keys() for cells in columns) and (
        len(columns) > 1 or all(key.isdecimal() for key in columns[0])
    )


def _holds_rows(lists: list[list[Any]], columns: Columns) -> bool:
    firsts = (rows[0] for rows in lists if rows)
    return any(isinstance(first, dict) and columns.finds_text(list(first)) for first in firsts)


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
