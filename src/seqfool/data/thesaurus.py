"""Read the user's own table of synonyms, which has a word and its substitutes on each line."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize

from seqfool.core.errors import InputError
from seqfool.core.words import find_words, plain_word
from seqfool.data.columns import Columns, Fields, listed, plain_name
from seqfool.data.files import open_bytes, read_text
from seqfool.data.formats import binary_format, open_contents
from seqfool.data.json_rows import parse
from seqfool.data.options import Request, Unreadable
from seqfool.data.shapes import shaped_rows
from seqfool.options.editing import WORDNETS, Thesaurus

log = logging.getLogger("seqfool.data")

_WORD_COLUMN = "word"
_SUBSTITUTES = re.compile(r"(?:synonym|substitute|replacement)s?\d*")
_SEPARATOR = re.compile(r"[\t,;|]")
# A large table has entries for `word` and `substitute`, which are no header.
_LINES_FOR_A_HEADER, _MOST_COLUMNS = 5, 10
_REMEDY = (
    "Give a word and its substitutes on each line, with tabs or commas between them, or the "
    "columns word and synonyms."
)

Entry = tuple[Any, Any]
"""An entry is a word, and its substitutes in a list or in one string."""


def read_thesaurus(given: Thesaurus | None) -> Thesaurus | None:
    """Return a file or a mapping as a sorted table, which is the same however it was written."""
    if given is None or (isinstance(given, str) and given in WORDNETS):
        return given
    if isinstance(given, Mapping):
        return _table(given.items(), "--synonyms")
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"--synonyms is wordnet, a path or a dict, not a {type(given).__name__}.")
    if not os.path.exists(given) or os.path.isdir(given):
        raise InputError(
            f"There is no file {os.fspath(given)!r}. Give --synonyms wordnet or a file."
        )
    return _table(_entries_in(Path(given)), os.fspath(given))


def _entries_in(path: Path) -> Iterable[Entry]:
    with open_bytes(path) as raw:
        if binary_format(raw, str(path)):
            return _by_columns(path)
    text = read_text(path)
    if text.lstrip().startswith(("{", "[")):
        document = parse(text)
        if not isinstance(document, dict):
            return _by_columns(path)
        has_columns = len(document) <= _MOST_COLUMNS and _is_a_header(list(document))
        return _by_columns(path) if has_columns else document.items()
    split = _cells if _SEPARATOR.search(text) else str.split
    rows = [cells for line in text.splitlines() if any(cells := split(line))]
    header = next(filter(_is_a_header, rows[:_LINES_FOR_A_HEADER]), None)
    if header is None:
        if rows and not {"synonym", "synonyms"}.isdisjoint(map(plain_name, rows[0])):
            raise InputError(f"The header of {path} has no column named word. {_REMEDY}")
    else:
        first, *others = map(plain_name, header)
        if first != _WORD_COLUMN or not all(map(_SUBSTITUTES.fullmatch, filter(None, others))):
            return _by_columns(path)
        rows = [cells for cells in rows[rows.index(header) :] if cells != header]
    return [(word, substitutes) for word, *substitutes in rows]


def _cells(line: str) -> list[str]:
    """Split at every separator, inside quotes too, since no word has one in it."""
    cells = [cell.strip().strip('"').strip() for cell in _SEPARATOR.split(line)]
    if any(cell.startswith("[") for cell in cells):  # As pandas saves a list in a cell.
        return [cell.strip("[]'\" ") for cell in cells]
    return cells


def _is_a_header(cells: Iterable[str]) -> bool:
    names = list(map(plain_name, cells))
    return _WORD_COLUMN in names and any(map(_SUBSTITUTES.fullmatch, names))


def _by_columns(path: Path) -> Iterator[Entry]:
    """Read a table with named columns, in any format that examples may have."""
    request = Request(Columns({"text": _WORD_COLUMN}))
    with open_contents(path, request) as contents:
        for row in shaped_rows(contents.rows, Columns()):
            if isinstance(row, Unreadable):
                raise InputError(f"Cannot read {path}. {row.problem}")
            if not (isinstance(row, Fields) and _is_a_header(row.names)):
                raise InputError(f"{path} has no columns named word and synonyms. {_REMEDY}")
            cells = list(zip(map(plain_name, row.names), row.values, strict=False))
            word = next((cell for name, cell in cells if name == _WORD_COLUMN), "")
            for name, cell in cells:
                if _SUBSTITUTES.fullmatch(name) and cell:
                    yield word, cell


def _table(entries: Iterable[Entry], source: str) -> dict[str, list[str]]:
    table: dict[str, set[str]] = {}
    left_out = []
    for given, substitutes in entries:
        if not isinstance(given, str):
            raise InputError(f"{given!r} in {source} is no word. {_REMEDY}")
        word = plain_word(given.strip())
        found = {normalize("NFC", each) for each in _substitutes(word, substitutes, source)}
        found -= {word, ""}
        if found and _is_one_word(word):
            table.setdefault(word, set()).update(found)
        elif found:
            left_out.append(word)
    if not table:
        raise InputError(f"{source} gives no single word a substitute. {_REMEDY}")
    if left_out:
        log.warning(
            "Only single words are replaced, so not these in %s: %s.", source, listed(left_out)
        )
    return {word: sorted(table[word]) for word in sorted(table)}


def _substitutes(word: str, given: Any, source: str) -> list[str]:
    if isinstance(given, str):
        return _cells(given)
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        items = list(given)
        if all(isinstance(each, str) for each in items):
            return [each.strip() for each in items]
    raise InputError(f"The substitutes of {word!r} in {source} must be a list of words.")


def _is_one_word(text: str) -> bool:
    """Tell whether it has no spaces, nor punctuation at its ends. Chinese may be several words."""
    words = find_words(text)
    return len(text.split()) == 1 and (words[0].start, words[-1].end) == (0, len(text))
