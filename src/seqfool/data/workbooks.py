"""Excel and OpenDocument workbooks.

What calamine does not tell of a workbook: its errors, an .ods file's merges, and its size.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import PurePosixPath
from typing import IO
from xml.etree.ElementTree import Element, ParseError, iterparse

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from seqfool.core.errors import InputError
from seqfool.data.cells import ErrorCell
from seqfool.data.columns import Columns
from seqfool.data.files import LONGEST_DOCUMENT
from seqfool.data.options import Contents, Fields, choose_part
from seqfool.data.tables import ROWS_SEARCHED, Layout, find_layout

NOT_COMPUTED = "a formula that was never computed"
BYTES_A_CELL = 32

Place = tuple[int, int]
"""A row and a column, from 0."""


@dataclass
class SheetNotes:
    errors: dict[Place, str] = field(default_factory=dict)
    merged: list[tuple[Place, Place]] = field(default_factory=list)


def notes_on(raw: IO[bytes], name: str) -> dict[str, SheetNotes]:
    """By sheet. It refuses a huge workbook, since calamine holds a whole sheet in memory."""
    if not zipfile.is_zipfile(raw):
        return {}
    with zipfile.ZipFile(raw) as archive:
        _require_small(max((each.file_size for each in archive.infolist()), default=0), name)
        if "content.xml" in archive.namelist():
            return _of_open_document(archive, name)
        return _of_excel(archive, name) if "xl/workbook.xml" in archive.namelist() else {}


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


def _elements(archive: zipfile.ZipFile, member: str, *tags: str) -> Iterator[Element]:
    """Each is emptied once it has been looked at, so that memory stays low."""
    if member in archive.namelist():
        with archive.open(member) as file:
            for _, element in iterparse(file):
                if _local(element.tag) in tags:
                    yield element
                    element.clear()


def _of_excel(archive: zipfile.ZipFile, name: str) -> dict[str, SheetNotes]:
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    members = {each.get("Id"): PurePosixPath("/xl", each.get("Target", "")) for each in links}
    strings = _elements(archive, "xl/sharedStrings.xml", "si")
    # Any number of cells may repeat one long string, which the file holds only once.
    lengths = {str(n): sum(map(len, each.itertext())) for n, each in enumerate(strings)}
    found = {}
    for sheet in map(_attributes, _elements(archive, "xl/workbook.xml", "sheet")):
        notes, size, number = SheetNotes(), 0, -1
        for row in _elements(archive, str(members[sheet["id"]])[1:], "row"):
            number, column = int(row.get("r", number + 2)) - 1, -1
            for cell in row:
                column = _column_of(cell.get("r", "")) or column + 1
                kind, value = cell.get("t"), cell.findtext("{*}v")
                size += lengths.get(value or "", 0) if kind == "s" else 0
                if kind == "e":
                    notes.errors[number, column] = value or "an error"
                elif not value and kind != "str" and cell.find("{*}f") is not None:
                    notes.errors[number, column] = NOT_COMPUTED
            _require_small(size, name)
        found[sheet["name"]] = notes
    return found


def _column_of(reference: str) -> int:
    number = 0
    for letter in re.sub(r"[^A-Z]", "", reference):
        number = 26 * number + ord(letter) - ord("A") + 1
    return max(number - 1, 0)


def _of_open_document(archive: zipfile.ZipFile, name: str) -> dict[str, SheetNotes]:
    found, notes, number, size = {}, SheetNotes(), 0, 0
    for element in _elements(archive, "content.xml", "table-row", "table"):
        if _local(element.tag) == "table":
            found[_attributes(element)["name"]], notes, number = notes, SheetNotes(), 0
            continue
        rows, column = int(_attributes(element).get("number-rows-repeated", 1)), 0
        for cell in element:
            about, text = _attributes(cell), "".join(cell.itertext())
            columns = int(about.get("number-columns-repeated", 1))
            size += (len(text) + BYTES_A_CELL) * rows * columns if text else 0
            _require_small(size, name)
            if text and any(_local(k) == "value-type" and v == "error" for k, v in cell.items()):
                places = product(range(number, number + rows), range(column, column + columns))
                notes.errors |= dict.fromkeys(places, text)
            if (spanned := int(about.get("number-rows-spanned", 1))) > 1:
                notes.merged.append(((number, column), (number + spanned - 1, column)))
            column += columns
        number += rows
    return found


def read_workbook(
    raw: IO[bytes], name: str, columns: Columns, header: bool, part: str | None
) -> Contents:
    try:
        notes = notes_on(raw, name)
        raw.seek(0)
        workbook = CalamineWorkbook.from_filelike(raw)
        likely = _likely_sheets(workbook, columns) if part is None else []
        title = choose_part("sheet", workbook.sheet_names, likely, part)
        sheet = workbook.get_sheet_by_name(title)
    except InputError:
        raise
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        ParseError,
        ValueError,
    ) as error:
        raise InputError(
            f"{name} is not a text file, nor a workbook that can be opened ({error}). If it is "
            "an archive, unpack it. Otherwise save it again, with no password and no "
            "stray cell far from the table."
        ) from error
    layout = find_layout({"": list(islice(_rows(sheet), ROWS_SEARCHED))}, columns, header)
    rows = _data(sheet, layout, notes.get(title, SheetNotes()))
    details = [f"sheet {title!r}", *layout.details()]
    return Contents("a workbook", rows, layout.columns, details, layout.names or None)


def _data(sheet: CalamineSheet, layout: Layout, notes: SheetNotes) -> Iterator[Fields]:
    """A merged cell counts for each of its rows, though a row that holds nothing else is empty."""
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or notes.merged:
        merged.setdefault(top, []).append((column, bottom))
    carried: dict[int, tuple[str, int]] = {}
    for number, cells in islice(enumerate(_rows(sheet)), layout.first_data_row, None):
        is_data = layout.is_data(cells)
        cells.extend([""] * (len(layout.names) - len(cells)))
        for column in range(len(cells)):
            if error := notes.errors.get((number, column)):
                cells[column] = ErrorCell.at(number, column, error)
            elif column in carried and number <= carried[column][1]:
                cells[column] = carried[column][0]
        for column, bottom in merged.get(number, ()):
            carried[column] = cells[column] if column < len(cells) else "", bottom
        if is_data:
            yield Fields(layout.names, cells)


def _likely_sheets(workbook: CalamineWorkbook, columns: Columns) -> list[str]:
    """The visible sheets that name a text column, or else all that hold anything."""
    filled, with_text = [], []
    for each in workbook.sheets_metadata:
        if each.visible == SheetVisibleEnum.Visible:
            first = list(islice(_rows(workbook.get_sheet_by_name(each.name)), ROWS_SEARCHED))
            if first:
                filled.append(each.name)
            if any(map(columns.finds_text, first)):
                with_text.append(each.name)
    return with_text or filled


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    """As the cells would stand in a CSV file. Empty columns at the left keep their places."""
    if sheet.start is not None:
        for cells in sheet.iter_rows():
            missing = max(sheet.total_width + 1 - len(cells), 0)
            yield [""] * missing + [_written(cell) for cell in cells]


def _written(cell: object) -> str:
    if isinstance(cell, bool) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return str(cell).replace("\r\n", "\n")
