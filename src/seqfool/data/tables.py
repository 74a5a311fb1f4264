"""CSV and TSV files as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from seqfool.core.errors import InputError
from seqfool.data.columns import KNOWN_NAMES, TEXT_NAMES, Columns, plain_name
from seqfool.data.text import LONGEST_LINE

DELIMITERS = ",\t;|"
LINES_SEARCHED = 50


@dataclass(frozen=True)
class Table:
    names: list[str]
    rows: Iterator[tuple[int, list[str]]]
    """Each row with the number of its last line."""


def _cells(line: str, delimiter: str) -> list[str]:
    return _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _first_lines(file: TextIO) -> list[str]:
    csv.field_size_limit(2 * LONGEST_LINE)  # A quotation that never closes ends here.
    file.seek(0)
    return list(islice(file, LINES_SEARCHED))


def starts_like_a_table(file: TextIO) -> bool:
    """For input without a file name: whether its first line is a header of two known names."""
    first = next((line for line in _first_lines(file) if line.strip()), "")
    headers = ({plain_name(cell) for cell in _cells(first, each)} for each in DELIMITERS)
    return any(names & TEXT_NAMES and len(names & KNOWN_NAMES) > 1 for names in headers)


def _find_start(lines: list[str], usual: str, columns: Columns, header: bool) -> tuple[int, str]:
    """The line where the table starts, under any title, and its delimiter."""
    delimiters = usual + DELIMITERS.replace(usual, "")
    parsed = {each: [_cells(line, each) for line in lines] for each in delimiters}
    named = {plain_name(name) for name in columns.named.values() if not name.isdecimal()}
    wanted = {plain_name(columns.named["text"])} & named if "text" in columns.named else TEXT_NAMES
    headers = [
        (-len(names & (KNOWN_NAMES | named)), -min(len(cells), 2), number, rank)
        for rank, rows in enumerate(parsed.values())
        for number, cells in enumerate(rows)
        if header and (names := set(map(plain_name, cells))) & wanted
    ]
    if headers:
        earliest = min(number for _, _, number, _ in headers)
        # A title may happen to be a column's name, but data far below is never the header.
        *_, number, rank = min(each for each in headers if each[0] < -1 or each[2] == earliest)
        return number, delimiters[rank]

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(cells) for cells in parsed[delimiter] if len(cells) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        return (count, width) if 2 * count > sum(map(bool, parsed[delimiter])) else (0, 1)

    delimiter = max(delimiters, key=lambda each: regularity(each)[0])
    least = regularity(delimiter)[1] if header else 1
    return next(
        (n for n, cells in enumerate(parsed[delimiter]) if len(cells) >= least), 0
    ), delimiter


def read_table(file: TextIO, usual_delimiter: str, columns: Columns, header: bool) -> Table:
    lines = _first_lines(file)
    start, delimiter = _find_start(lines, usual_delimiter, columns, header)
    first_line = lines[start] if lines else ""
    names = _cells(first_line, delimiter)
    if not names:
        return Table(["text"], iter(()))
    padded = header and f"{delimiter} " in first_line

    def body() -> Iterator[str]:
        file.seek(0)
        return islice(file, start + header, None)

    quoted = _is_quoted(body, delimiter, padded, first_line, start + header)

    def rows() -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            body(),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=padded,
        )
        for cells in reader:
            if _trimmed(cells[:]) and not (header and len(names) > 1 and cells == names):
                # A table of one column has no delimiters: they are part of its text.
                joined = [delimiter.join(_trimmed(cells))] if len(names) == 1 else cells
                yield start + header + reader.line_num, joined

    return Table(names if header else [str(n + 1) for n in range(len(names))], rows())


def _is_quoted(
    body: Callable[[], Iterable[str]], delimiter: str, padded: bool, first_line: str, skipped: int
) -> bool:
    """Whether a `"` that opens a field quotes it. In many TSV files it is just text."""
    width = len(_cells(first_line, delimiter))
    splits_plainly = all(
        len(_trimmed(cells := line.split(delimiter))) <= width <= len(cells)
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
    return _every_quote_is_a_writers(body(), width)


def _doubles_quotes(lines: Iterable[str], delimiter: str) -> bool:
    return any(re.search(rf'[^"{re.escape(delimiter)}]""', line) for line in lines)


def _every_quote_is_a_writers(lines: Iterable[str], width: int) -> bool:
    """A program that quotes fields leaves no quote or comma bare, and quotes for a reason."""
    has_reason = bare_comma = quoted_comma = False
    for field in (field for line in lines for field in line.rstrip("\n").split("\t")):
        if re.fullmatch(r'"(?:[^"]|"")*"', field):
            has_reason |= '"' in field[1:-1]
            quoted_comma |= "," in field
        elif '"' in field and width > 1:
            return False
        else:
            has_reason |= field.count('"') % 2 == 1 and field.startswith('"')
            bare_comma |= "," in field
    return has_reason or (quoted_comma and not bare_comma)
