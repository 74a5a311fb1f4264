"""Read Excel and OpenDocument workbooks.

Calamine reads the cells. It gives an error as an empty cell, misses an .ods file's merged cells and
holds a whole sheet in memory, so the XML is scanned first for errors, merges and size.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import PurePosixPath
from typing import IO
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from seqfool.core.errors import InputError
from seqfool.data.cells import ErrorCell
from seqfool.data.columns import Columns, Fields
from seqfool.data.files import LONGEST_DOCUMENT
from seqfool.data.options import Contents, Request
from seqfool.data.tables import ROWS_SEARCHED, Layout, find_layout

_BYTES_A_CELL = 32

Place = tuple[int, int]
"""A place is a row and a column, from 0."""


@dataclass
class _Scan:
    errors: dict[Place, str] = field(default_factory=dict)
    merged: list[tuple[Place, Place]] = field(default_factory=list)


def read_workbook(raw: IO[bytes], request: Request) -> Contents:
    try:
        scans = _scan_sheets(raw, request.name)
        raw.seek(0)
        workbook = CalamineWorkbook.from_filelike(raw)
        likely = _likely_sheets(workbook, request.columns) if request.part is None else []
        title = request.choose_part("sheet", workbook.sheet_names, likely)
        sheet = workbook.get_sheet_by_name(title)
    except InputError:
        raise
    except (CalamineError, BadZipFile, zlib.error, KeyError, ParseError, ValueError) as error:
        raise InputError(
            f"{request.name} is not a text file, nor a workbook that can be opened ({error}). If "
            "it is an archive, unpack it. Otherwise save it again, with no password and no stray "
            "cell far from the table."
        ) from error
    layout = find_layout({"": list(islice(_rows(sheet), ROWS_SEARCHED))}, request)
    rows = _data(sheet, layout, scans.get(title, _Scan()))
    details = [f"sheet {title!r}", *layout.details()]
    return Contents("a workbook", rows, details, layout.names or None)


def _likely_sheets(workbook: CalamineWorkbook, columns: Columns) -> list[str]:
    """Return the visible sheets that name a text column, or else all that hold anything."""
    starts = {
        each.name: list(islice(_rows(workbook.get_sheet_by_name(each.name)), ROWS_SEARCHED))
        for each in workbook.sheets_metadata
        if each.visible == SheetVisibleEnum.Visible
    }
    with_text = [name for name, rows in starts.items() if any(map(columns.finds_text, rows))]
    return with_text or [name for name, rows in starts.items() if rows]


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    """Yield the cells as a CSV file would hold them, with any empty columns at the left."""
    if sheet.start is not None:
        for cells in sheet.iter_rows():
            yield [""] * (sheet.total_width + 1 - len(cells)) + list(map(_written, cells))


def _written(cell: object) -> str:
    if isinstance(cell, bool) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return str(cell).replace("\r\n", "\n")


def _data(sheet: CalamineSheet, layout: Layout, scan: _Scan) -> Iterator[Fields]:
    """Yield the rows. A merged cell counts for each of its rows that holds anything else."""
    bottoms = {top: bottom for top, (bottom, _) in sheet.merged_cell_ranges or scan.merged}
    carried: dict[int, tuple[str, int]] = {}
    for number, cells in islice(enumerate(_rows(sheet)), layout.first_data_row, None):
        is_data = layout.is_data(cells)
        cells.extend([""] * (len(layout.names) - len(cells)))
        for column in range(len(cells)):
            if error := scan.errors.get((number, column)):
                cells[column] = cell = ErrorCell(error)
                cell.place = f"{_letters(column)}{number + 1}"
            elif column in carried and number <= carried[column][1]:
                cells[column] = carried[column][0]
            if (number, column) in bottoms:
                carried[column] = cells[column], bottoms[number, column]
        if is_data:
            yield Fields(layout.names, cells)


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def _column_of(reference: str) -> int:
    number = 0
    for letter in re.sub(r"[^A-Z]", "", reference):
        number = 26 * number + ord(letter) - ord("A") + 1
    return max(number - 1, 0)


def _scan_sheets(raw: IO[bytes], name: str) -> dict[str, _Scan]:
    if not is_zipfile(raw):
        return {}
    with ZipFile(raw) as archive:
        _require_small(max((each.file_size for each in archive.infolist()), default=0), name)
        is_open_document = "content.xml" in archive.namelist()
        return (_scan_open_document if is_open_document else _scan_excel)(archive, name)


def _require_small(size: int, name: str) -> None:
    if size > LONGEST_DOCUMENT:
        raise InputError(
            f"{name} unpacks to more than {LONGEST_DOCUMENT // 1_000_000} MB. Save the sheet as "
            "CSV, which is read a row at a time."
        )


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {_local(name): value for name, value in element.items()}


def _elements(archive: ZipFile, member: str, *tags: str) -> Iterator[Element]:
    """Yield the elements with these tags, and empty each afterwards so that memory stays low."""
    if member in archive.namelist():
        with archive.open(member) as file:
            for _, element in iterparse(file):
                if _local(element.tag) in tags:
                    yield element
                    element.clear()


def _scan_excel(archive: ZipFile, name: str) -> dict[str, _Scan]:
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    members = {each.get("Id"): PurePosixPath("/xl", each.get("Target", "")) for each in links}
    strings = _elements(archive, "xl/sharedStrings.xml", "si")
    # Any number of cells may repeat one long string, which the file holds only once.
    lengths = {str(n): sum(map(len, each.itertext())) for n, each in enumerate(strings)}
    found: dict[str, _Scan] = defaultdict(_Scan)
    for sheet in map(_attributes, _elements(archive, "xl/workbook.xml", "sheet")):
        errors, size, number = found[sheet["name"]].errors, 0, -1
        for row in _elements(archive, str(members[sheet["id"]])[1:], "row"):
            number, column = int(row.get("r", number + 2)) - 1, -1
            for cell in row:
                column = _column_of(cell.get("r", "")) or column + 1
                kind, value = cell.get("t"), cell.findtext("{*}v")
                size += lengths.get(value or "", 0) if kind == "s" else 0
                if kind == "e":
                    errors[number, column] = value or "an error"
                elif not value and kind != "str" and cell.find("{*}f") is not None:
                    errors[number, column] = "a formula that was never computed"
            _require_small(size, name)
    return found


def _scan_open_document(archive: ZipFile, name: str) -> dict[str, _Scan]:
    found, scan, number, size = {}, _Scan(), 0, 0
    for element in _elements(archive, "content.xml", "table-row", "table"):
        if _local(element.tag) == "table":
            found[_attributes(element)["name"]], scan, number = scan, _Scan(), 0
            continue
        rows, column = int(_attributes(element).get("number-rows-repeated", 1)), 0
        for cell in element:
            about, text = _attributes(cell), "".join(cell.itertext())
            columns = int(about.get("number-columns-repeated", 1))
            size += (len(text) + _BYTES_A_CELL) * rows * columns if text else 0
            _require_small(size, name)
            if text and any(_local(k) == "value-type" and v == "error" for k, v in cell.items()):
                places = product(range(number, number + rows), range(column, column + columns))
                scan.errors |= dict.fromkeys(places, text)
            if (spanned := int(about.get("number-rows-spanned", 1))) > 1:
                scan.merged.append(((number, column), (number + spanned - 1, column)))
            column += columns
        number += rows
    return found
