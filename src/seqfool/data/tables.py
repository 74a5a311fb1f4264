"""CSV and TSV files as people save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TextIO

from seqfool.core.errors import InputError
from seqfool.data.cells import is_number
from seqfool.data.columns import KNOWN_NAMES, TEXT_NAMES, Columns, plain_name
from seqfool.data.contents import Contents, Fields, Unreadable
from seqfool.data.headers import ROWS_SEARCHED, find_layout, trimmed
from seqfool.data.text import LONGEST_LINE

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
