"""Read CSV and TSV files as people save them, and find the header of any table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TextIO

from seqfool.core.errors import InputError
from seqfool.data.cells import is_number
from seqfool.data.columns import (
    KNOWN_NAMES,
    TEXT_NAMES,
    Fields,
    cells_in,
    count_words,
    plain_name,
    require_likeliest_text,
)
from seqfool.data.files import LONGEST_LINE
from seqfool.data.options import Contents, Request, Unreadable

ROWS_SEARCHED = 50
_CHARACTERS_SEARCHED = 1_000_000
_KINDS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_LONGEST_NAME = 3
"""A cell with more words than this is more likely a text than the name of a column."""

Rows = Sequence[list[str]]


class Layout(NamedTuple):
    delimiter: str
    start: int
    """This many rows stand above the table."""
    has_header: bool
    names: list[str]
    """Without a header, they are the columns' numbers from 1."""

    @property
    def first_data_row(self) -> int:
        return self.start + self.has_header

    def is_data(self, cells: list[str]) -> bool:
        """Tell whether the row is neither empty nor a repeat of the header."""
        filled = _trimmed(cells)
        return bool(filled) and not (self.has_header and len(filled) > 1 and filled == self.names)

    def details(self) -> list[str]:
        if not self.has_header:
            return ["no header"]
        return [f"header on line {self.start + 1}"] if self.start else []


def _trimmed(cells: list[str]) -> list[str]:
    """Return the row without the empty cells at its end."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def find_layout(parsed: Mapping[str, Rows], request: Request) -> Layout:
    """Find the table in its first rows as each delimiter splits them, the likeliest first."""
    columns, header = request.columns, request.header
    tables = {delimiter: list(map(_trimmed, rows)) for delimiter, rows in parsed.items()}
    if header and (found := _header_by_names(tables, columns.named)):
        start, delimiter = found
        return Layout(delimiter, start, True, tables[delimiter][start])
    delimiter = max(tables, key=lambda each: _regularity(tables[each])[0])
    rows, width = tables[delimiter], _regularity(tables[delimiter])[1]
    filled = list(filter(None, rows))
    if not filled:
        return Layout(delimiter, 0, header, [])
    start = next(number for number, cells in enumerate(rows) if len(cells) >= width)
    if header and not _starts_with_data(list(filter(None, rows[start:])), columns.named):
        return Layout(delimiter, start, True, rows[start])
    first, start = filled[0], rows.index(filled[0])
    is_mostly_whole = 2 * sum(len(cells) == 1 for cells in filled) > len(filled)
    if is_mostly_whole and len(first) == 2 and count_words(first[1]) > 1 and not columns.named:
        width = 1  # The delimiter in the first row is part of its text.
    else:
        # The first row's last cells may be empty, where the others have a value.
        width = max(len(first), min(len(parsed[delimiter][start]), width))
    names = [str(place) for place in range(1, width + 1)]
    if "text" not in columns.named:  # Then it is the first column that has no other role.
        free = [name for name in names if name not in columns.named.values()]
        columns.named = {"text": (free or names)[0], **columns.named}
        require_likeliest_text(names, filled, columns.locate(Fields(names, ())))
    return Layout(delimiter, start, False, names)


def _regularity(rows: Rows) -> tuple[int, int]:
    """Return how many rows have the commonest width, and that width. Most rows must have it."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return (count, width) if 2 * count > sum(map(bool, rows)) else (0, 1)


def _header_by_names(
    tables: Mapping[str, Rows], named: Mapping[str, str]
) -> tuple[int, str] | None:
    """Return the row number and delimiter of the header that names the text column, if any."""
    given = {plain_name(name) for name in named.values() if not name.isdecimal()}
    text = named.get("text", "")
    wanted = TEXT_NAMES if not text or text.isdecimal() else {plain_name(text)}
    # Where the text's column is given by its number, only a name in that place counts.
    place = slice(int(text) - 1, int(text)) if text.isdecimal() else slice(None)
    headers = []
    for rank, rows in enumerate(tables.values()):
        for number, cells in enumerate(rows):
            names = set(map(plain_name, cells))
            names_the_text = not wanted.isdisjoint(map(plain_name, cells[place]))
            if names_the_text and (names & given or not _is_inside_a_table(rows, number)):
                known = len(names & (KNOWN_NAMES | given))
                # Best first: more known names, several cells, higher up, a likelier delimiter.
                headers.append((-known, -min(len(cells), 2), number, rank))
    if not headers:
        return None
    earliest = min(number for _, _, number, _ in headers)
    # A title above the table may happen to be a column's name, so a later row can win. It needs
    # two known names for that, or a data row could be taken for the header.
    *_, number, rank = min(each for each in headers if each[0] < -1 or each[2] == earliest)
    return number, list(tables)[rank]


def _is_inside_a_table(rows: Rows, number: int) -> bool:
    """Tell whether a row is data, though one of its cells is a column's name such as "comment"."""
    cells, names = rows[number], [plain_name(cell) for cell in rows[number]]
    as_wide = [above for above in rows[:number] if len(above) >= len(cells)]
    below = [row for row in rows[number + 1 :] if row and row != cells]
    known = [at for at, name in enumerate(names) if name in KNOWN_NAMES | {"id", "idx", "index"}]
    if not as_wide or len(known) == len(cells) > 1:
        return False
    if any(cells[at] in cells_in([*as_wide[1:], *below], at) for at in known):
        return True
    if _heads_numbers(cells, below):
        return False
    if any(is_number(cell) or len(cell.split()) > _LONGEST_NAME for cell in cells):
        return True
    if len(as_wide) == 1 and any(_heads_sentences(cells, below, at) for at in known):
        return False
    is_set_apart = not rows[number - 1]
    return not (is_set_apart or len(known) > 1 or "text" in names or "sentence" in names)


def _starts_with_data(rows: Rows, named: Mapping[str, str]) -> bool:
    """Tell whether the first row is data, which it may be if all columns were given by number."""
    if "text" not in named or not all(
        name.isdecimal() or name == "none" for name in named.values()
    ):
        return False
    first, below, at = rows[0], rows[1:], int(named["text"]) - 1
    is_from_pandas = first == [str(place) for place in range(len(first))]
    if is_from_pandas or not 0 <= at < len(first) or _heads_numbers(first, below):
        return False
    has_a_name = not KNOWN_NAMES.isdisjoint(map(plain_name, first))
    has_a_number = any(map(is_number, first))
    if has_a_name and (count_words(first[at]) == 1 or not has_a_number):
        return False
    if any(cell in cells_in(below, place) for place, cell in enumerate(first)):
        return True
    if has_a_number and not _heads_sentences(first, below, at):
        return True
    if has_a_number or count_words(first[at]) > _LONGEST_NAME:
        raise InputError(
            f"The first row, with {first[at][:40]!r}, could be a header or data. Add --no-header "
            "if it is data, or give --text-column its heading in place of the number."
        )
    return False


def _heads_numbers(cells: list[str], below: Rows) -> bool:
    """Tell whether a word stands above a column of numbers, which marks its row as a header."""
    for at, cell in enumerate(cells):
        column = cells_in(below, at)
        is_word = plain_name(cell) not in ("", "na", "nan", "none", "null") and not is_number(cell)
        if is_word and column and all(map(is_number, column)):
            return True
    return False


def _heads_sentences(cells: list[str], below: Rows, at: int) -> bool:
    """Tell whether a single word stands over a column where most cells have several."""
    several = [count_words(cell) > 1 for cell in cells_in(below, at)]
    return count_words(cells[at]) == 1 and 2 * sum(several) > len(several)


def _first_lines(file: TextIO) -> list[str]:
    file.seek(0)
    lines = file.readlines(2 * _CHARACTERS_SEARCHED)[:ROWS_SEARCHED]
    return [line[:_CHARACTERS_SEARCHED] for line in lines]


def _split(lines: Iterable[str], delimiter: str) -> Rows:
    """Split each line alone, so that a stray quote spoils only its own."""
    csv.field_size_limit(2 * LONGEST_LINE)  # A quotation that never closes ends here.
    readers = (csv.reader([line], delimiter=delimiter, skipinitialspace=True) for line in lines)
    return [next(reader, []) for reader in readers]


def _as_tables(file: TextIO) -> Iterator[Rows]:
    """Yield the first lines that are not empty, as each delimiter splits them."""
    lines = [line for line in _first_lines(file) if line.strip()]
    return (_split(lines, delimiter) for delimiter in _KINDS if lines)


def starts_like_a_table(file: TextIO) -> bool:
    """Tell whether the first line is a header that names a text column.

    It must also name another known column, or else all the lines must have the same width.
    """
    for rows in _as_tables(file):
        names = set(map(plain_name, rows[0]))
        is_even = len(rows) > 2 and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
        is_bare = not any(" " in cell.strip() for cell in rows[0])
        if names & TEXT_NAMES and (len(names & KNOWN_NAMES) > 1 or (is_even and is_bare)):
            return True
    return False


def has_a_column_of_numbers(file: TextIO) -> bool:
    """Tell whether, below the first line, the first field or the last is always a number."""
    return any(
        len(rows) > 1 and all(len(cells) > 1 and is_number(cells[end]) for cells in rows[1:])
        for rows in _as_tables(file)
        for end in (0, -1)
    )


def read_table(usual_delimiter: str, file: TextIO, request: Request) -> Contents:
    lines = _first_lines(file)
    layout = find_layout(
        {each: _split(lines, each) for each in (usual_delimiter, *_KINDS)}, request
    )
    delimiter, names, skipped = layout.delimiter, layout.names, layout.first_data_row
    if not names:
        return Contents(_KINDS[delimiter], ())
    padded = layout.has_header and f"{delimiter} " in lines[layout.start]

    def body() -> Iterator[str]:
        file.seek(0)
        return islice(file, skipped, None)

    quote = '"' if _is_quoted(body, layout, padded, lines[layout.start]) else None
    reader = csv.reader(body(), delimiter=delimiter, quotechar=quote, skipinitialspace=padded)

    def row(cells: list[str]) -> Fields | Unreadable:
        if len(names) == 1:  # A table of one column has no delimiters: they are part of its text.
            return Fields(names, [delimiter.join(_trimmed(cells))])
        if len(cells) <= len(names) or len(_trimmed(cells)) <= len(names):
            return Fields(names, cells)
        problem = (
            f"Line {skipped + reader.line_num} has {len(cells)} fields, and the table has "
            f"{len(names)} columns. Put quotes around text that holds the delimiter."
        )
        return Unreadable(problem, cells[0])

    rows = map(row, filter(layout.is_data, reader))
    return Contents(_KINDS[delimiter], rows, layout.details(), names)


def _is_quoted(
    body: Callable[[], Iterable[str]], layout: Layout, padded: bool, first_line: str
) -> bool:
    """Tell whether a `"` that opens a field quotes it. In many TSV files it is just text."""
    delimiter, width = layout.delimiter, len(layout.names)

    def splits_plainly() -> bool:
        rows = (line.split(delimiter) for line in body() if line.replace(delimiter, "").strip())
        return all(len(_trimmed(cells)) <= width <= len(cells) for cells in rows)

    reader = csv.reader(body(), delimiter=delimiter, strict=True, skipinitialspace=padded)
    last_good_line = 0
    try:
        for _ in reader:
            last_good_line = reader.line_num
    except csv.Error as error:
        doubled = re.compile(rf'[^"{re.escape(delimiter)}]""')
        if splits_plainly() and (delimiter == "\t" or not any(map(doubled.search, body()))):
            return False
        raise InputError(
            f"Line {layout.first_data_row + last_good_line + 1} opens a quotation that does not "
            'close at the end of its field. Put the field in quotes and write each " inside it '
            'as "".'
        ) from error
    if delimiter != "\t" or first_line.startswith('"') or not splits_plainly():
        return True
    return _was_quoted_by_a_program(body(), width)


def _was_quoted_by_a_program(lines: Iterable[str], width: int) -> bool:
    """Tell whether the quotes in a TSV file were added by a CSV writer, and are not text.

    Such a writer leaves no stray quote, and quotes a field because it holds a quote, a line break
    or a comma. If it quotes one comma, it quotes them all.
    """
    has_reason = bare_comma = quoted_comma = False
    for field in (field for line in lines for field in line.rstrip("\n").split("\t")):
        if field.startswith('"') and re.fullmatch(r'"(?:[^"]|"")*"', field):
            has_reason |= '"' in field[1:-1]
            quoted_comma |= "," in field
        elif '"' in field and width > 1:
            return False
        else:
            has_reason |= field.startswith('"') and field.count('"') % 2 == 1
            bare_comma |= "," in field
    return has_reason or (quoted_comma and not bare_comma)
