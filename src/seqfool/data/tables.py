"""CSV and TSV files as people save them.

Where a table starts, and whether its first row is a header.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TextIO

from seqfool.core.errors import InputError
from seqfool.data.cells import is_number
from seqfool.data.columns import (
    KNOWN_NAMES,
    TEXT_NAMES,
    Columns,
    count_words,
    plain_name,
    require_likeliest_text,
)
from seqfool.data.files import LONGEST_LINE
from seqfool.data.options import Contents, Fields, Unreadable

ROWS_SEARCHED = 50
LONGEST_NAME = 3
"""In words. A longer cell is more likely a text than the name of a column."""
_OTHER_NAMES = frozenset(["id", "idx", "index"])
_NO_VALUE = frozenset(["", "na", "nan", "none", "null"])

Rows = Sequence[list[str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    start: int
    """The number of rows above the table."""
    has_header: bool
    names: list[str]
    """Without a header, the columns' numbers from 1."""
    columns: Columns

    @property
    def first_data_row(self) -> int:
        return self.start + 1 if self.has_header else self.start

    def is_data(self, cells: list[str]) -> bool:
        """Whether the row is neither empty nor a repeat of the header."""
        is_header = self.has_header and len(self.names) > 1 and trimmed(cells) == self.names
        return bool(trimmed(cells)) and not is_header

    def details(self) -> list[str]:
        if not self.has_header:
            return ["no header"]
        return [f"header on line {self.start + 1}"] if self.start else []


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def find_layout(parsed: Mapping[str, Rows], columns: Columns, header: bool) -> Layout:
    """`parsed` holds the first rows as each delimiter splits them, the likeliest first."""
    tables = {delimiter: [trimmed(cells) for cells in rows] for delimiter, rows in parsed.items()}
    if header and (found := _header_by_names(tables, columns)):
        start, delimiter = found
        return Layout(delimiter, start, True, tables[delimiter][start], columns)
    delimiter = max(tables, key=lambda each: _regularity(tables[each])[0])
    rows, width = tables[delimiter], _regularity(tables[delimiter])[1]
    if not any(rows):
        return Layout(delimiter, 0, header, [], columns)
    start = next(number for number, cells in enumerate(rows) if len(cells) >= width)
    if header and not _starts_with_data([cells for cells in rows[start:] if cells], columns):
        return Layout(delimiter, start, True, rows[start], columns)
    start = next(number for number, cells in enumerate(rows) if cells)
    first = rows[start]
    is_mostly_whole = 2 * sum(len(cells) == 1 for cells in rows) > _count_filled(rows)
    if is_mostly_whole and len(first) == 2 and count_words(first[1]) > 1 and not columns.named:
        width = 1  # The delimiter in the first row is part of its text.
    else:
        # The first row's last cells may be empty, where the others have a value.
        width = max(len(first), min(len(parsed[delimiter][start]), width))
    names = [str(place) for place in range(1, width + 1)]
    return Layout(delimiter, start, False, names, _with_text(columns, names, rows))


def _with_text(columns: Columns, names: list[str], rows: Rows) -> Columns:
    """Without a header, the text is the first column that has no other role."""
    if "text" in columns.named:
        return columns
    free = [name for name in names if name not in columns.named.values()]
    columns = replace(columns, named={"text": (free or names)[0], **columns.named})
    require_likeliest_text(names, [row for row in rows if row], columns.locate(names))
    return columns


def _count_filled(rows: Rows) -> int:
    return len([cells for cells in rows if cells])


def _regularity(rows: Rows) -> tuple[int, int]:
    """How many rows have the commonest width, and that width. (0, 1) unless most rows have it."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return (count, width) if 2 * count > _count_filled(rows) else (0, 1)


def _header_by_names(tables: Mapping[str, Rows], columns: Columns) -> tuple[int, str] | None:
    """The row number and delimiter of the header that names the text column, if there is one."""
    named = {plain_name(name) for name in columns.named.values() if not name.isdecimal()}
    text = columns.named.get("text", "")
    wanted = TEXT_NAMES if not text or text.isdecimal() else {plain_name(text)}
    # Where the text's column is given by its number, only a name in that place counts.
    place = slice(int(text) - 1, int(text)) if text.isdecimal() else slice(None)
    headers = []
    for rank, rows in enumerate(tables.values()):
        for number, cells in enumerate(rows):
            names = set(map(plain_name, cells))
            names_the_text = not wanted.isdisjoint(map(plain_name, cells[place]))
            if names_the_text and (names & named or not _is_inside_a_table(rows, number)):
                known = len(names & (KNOWN_NAMES | named))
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
    """Whether a row is data, though one of its cells is a column's name such as "comment"."""
    cells, names = rows[number], [plain_name(cell) for cell in rows[number]]
    as_wide = [above for above in rows[:number] if len(above) >= len(cells)]
    below = [row for row in rows[number + 1 :] if row and row != cells]
    if not as_wide:
        return False
    known = [at for at, name in enumerate(names) if name in KNOWN_NAMES | _OTHER_NAMES]
    if len(known) == len(cells) > 1:
        return False
    if any(cells[at] in _column([*as_wide[1:], *below], at) for at in known):
        return True
    if _heads_numbers(cells, below):
        return False
    if any(is_number(cell) or len(cell.split()) > LONGEST_NAME for cell in cells):
        return True
    if len(as_wide) == 1 and any(_heads_sentences(cells, below, at) for at in known):
        return False
    is_set_apart = not rows[number - 1]
    return not (is_set_apart or len(known) > 1 or "text" in names or "sentence" in names)


def _starts_with_data(rows: Rows, columns: Columns) -> bool:
    """Whether the first row is data. This is only asked if all columns were given by number."""
    places = [name for name in columns.named.values() if name != "none"]
    if "text" not in columns.named or not all(place.isdecimal() for place in places):
        return False
    first, below, at = rows[0], rows[1:], int(columns.named["text"]) - 1
    if first == [str(place) for place in range(len(first))]:  # As pandas heads unnamed columns.
        return False
    if not 0 <= at < len(first) or _heads_numbers(first, below):
        return False
    has_a_name = not KNOWN_NAMES.isdisjoint(map(plain_name, first))
    if has_a_name and (count_words(first[at]) == 1 or not any(map(is_number, first))):
        return False
    if any(cell and cell in _column(below, place) for place, cell in enumerate(first)):
        return True
    if any(map(is_number, first)) and not _heads_sentences(first, below, at):
        return True
    if count_words(first[at]) > LONGEST_NAME or any(map(is_number, first)):
        raise InputError(
            f"The first row, with {first[at][:40]!r}, could be a header or data. Add --no-header "
            "if it is data, or give --text-column its heading in place of the number."
        )
    return False


def _heads_numbers(cells: list[str], below: Rows) -> bool:
    """Whether a word stands above a column of numbers, which marks its row as a header."""
    for at, cell in enumerate(cells):
        column = _column(below, at)
        is_word = plain_name(cell) not in _NO_VALUE and not is_number(cell)
        if is_word and column and all(map(is_number, column)):
            return True
    return False


def _heads_sentences(cells: list[str], below: Rows, at: int) -> bool:
    """Whether a single word stands over a column where most cells have several."""
    several = [count_words(cell) > 1 for cell in _column(below, at)]
    return count_words(cells[at]) == 1 and 2 * sum(several) > len(several)


def _column(rows: Rows, at: int) -> list[str]:
    return [cells[at] for cells in rows if at < len(cells) and cells[at].strip()]


KINDS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
DELIMITERS = "".join(KINDS)
LONGEST_SEARCHED = 1_000_000


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _first_lines(file: TextIO) -> list[str]:
    csv.field_size_limit(2 * LONGEST_LINE)  # A quotation that never closes ends here.
    file.seek(0)
    lines, size = [], 0
    for line in islice(file, ROWS_SEARCHED):
        lines.append(line[:LONGEST_SEARCHED])
        size += len(lines[-1])
        if size > 2 * LONGEST_SEARCHED:
            break
    return lines


def _as_tables(file: TextIO) -> Iterator[list[list[str]]]:
    """The first lines that are not empty, as each delimiter splits them."""
    lines = [line for line in _first_lines(file) if line.strip()]
    return ([_cells(line, each) for line in lines] for each in DELIMITERS if lines)


def starts_like_a_table(file: TextIO) -> bool:
    """Whether the first line is a header that names a text column.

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
    """Whether, below the first line, the first field or the last is always a number."""
    return any(
        all(len(cells) > 1 and is_number(cells[end]) for cells in rows[1:])
        for rows in _as_tables(file)
        for end in (0, -1)
        if len(rows) > 1
    )


def read_table(file: TextIO, usual_delimiter: str, columns: Columns, header: bool) -> Contents:
    lines = _first_lines(file)
    delimiters = usual_delimiter + DELIMITERS.replace(usual_delimiter, "")
    parsed = {each: [_cells(line, each) for line in lines] for each in delimiters}
    layout = find_layout(parsed, columns, header)
    delimiter, names, skipped = layout.delimiter, layout.names, layout.first_data_row
    if not names:
        return Contents(KINDS[delimiter], (), columns)
    first_line = lines[layout.start]
    padded = layout.has_header and f"{delimiter} " in first_line

    def body() -> Iterator[str]:
        file.seek(0)
        return islice(file, skipped, None)

    quoted = _is_quoted(body, delimiter, padded, first_line, len(names), skipped)

    def rows() -> Iterator[Fields | Unreadable]:
        reader = csv.reader(
            body(),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=padded,
        )
        for cells in filter(layout.is_data, reader):
            if len(names) == 1:
                # A table of one column has no delimiters: they are part of its text.
                yield Fields(names, [delimiter.join(trimmed(cells))])
            elif len(trimmed(cells)) > len(names):
                yield Unreadable(
                    f"Line {skipped + reader.line_num} has {len(cells)} fields, and the table has "
                    f"{len(names)} columns. Put quotes around text that holds the delimiter.",
                    cells[0],
                )
            else:
                yield Fields(names, cells)

    return Contents(KINDS[delimiter], rows(), layout.columns, layout.details(), names)


def _is_quoted(
    body: Callable[[], Iterable[str]],
    delimiter: str,
    padded: bool,
    first_line: str,
    width: int,
    skipped: int,
) -> bool:
    """Whether a `"` that opens a field quotes it. In many TSV files it is just text."""
    splits_plainly = all(
        len(trimmed(cells := line.split(delimiter))) <= width <= len(cells)
        for line in body()
        if line.replace(delimiter, "").strip()
    )
    reader = csv.reader(body(), delimiter=delimiter, strict=True, skipinitialspace=padded)
    last_good_line = 0
    try:
        for _ in reader:
            last_good_line = reader.line_num
    except csv.Error as error:
        if splits_plainly and (delimiter == "\t" or not _doubles_quotes(body(), delimiter)):
            return False
        raise InputError(
            f"Line {skipped + last_good_line + 1} opens a quotation that does not close at the end "
            'of its field. Put the field in quotes and write each " inside it as "".'
        ) from error
    if delimiter != "\t" or first_line.startswith('"') or not splits_plainly:
        return True
    return _quotes_look_like_csv_quoting(body(), width)


def _doubles_quotes(lines: Iterable[str], delimiter: str) -> bool:
    return any(re.search(rf'[^"{re.escape(delimiter)}]""', line) for line in lines)


def _quotes_look_like_csv_quoting(lines: Iterable[str], width: int) -> bool:
    """Whether the quotes in a TSV file were added by a CSV writer, and are not part of the text.

    Such a writer leaves no stray quote, and quotes a field because it holds a quote, a line break
    or a comma. If it quotes one comma, it quotes them all.
    """
    has_reason = bare_comma = quoted_comma = False
    for field in (field for line in lines for field in line.rstrip("\n").split("\t")):
        if re.fullmatch(r'"(?:[^"]|"")*"', field):
            if '"' in field[1:-1]:
                has_reason = True
            if "," in field:
                quoted_comma = True
        elif '"' in field and width > 1:
            return False
        else:
            if field.count('"') % 2 == 1 and field.startswith('"'):
                has_reason = True
            if "," in field:
                bare_comma = True
    return has_reason or (quoted_comma and not bare_comma)
