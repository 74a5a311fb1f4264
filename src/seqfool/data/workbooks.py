"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import IO
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from seqfool.core.errors import InputError
from seqfool.data.cells import ErrorCell
from seqfool.data.columns import Columns
from seqfool.data.contents import Contents, Fields, choose_part
from seqfool.data.headers import ROWS_SEARCHED, Layout, find_layout
from seqfool.data.workbook_xml import SheetNotes, notes_on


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
