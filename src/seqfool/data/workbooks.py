"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from seqfool.core.errors import InputError
from seqfool.data.columns import Columns
from seqfool.data.contents import Contents, Fields, choose_part
from seqfool.data.headers import ROWS_SEARCHED, find_layout
from seqfool.data.text import LONGEST_DOCUMENT


def read_workbook(
    raw: IO[bytes], name: str, columns: Columns, header: bool, part: str | None
) -> Contents:
    try:
        _require_bounded(raw, name)
        workbook = CalamineWorkbook.from_filelike(raw)
        likely = _likely_sheets(workbook, columns) if part is None else []
        title = choose_part("sheet", workbook.sheet_names, likely, part)
        sheet = workbook.get_sheet_by_name(title)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{name} is not a text file, nor a workbook that can be opened ({error}). If it is "
            "an archive, unpack it. Otherwise save it again, with no password and no "
            "stray cell far from the table."
        ) from error
    layout = find_layout({"": list(islice(_rows(sheet), ROWS_SEARCHED))}, columns, header)
    data = filter(layout.is_data, islice(_rows(sheet), layout.first_data_row, None))
    rows = (Fields(layout.names, cells) for cells in data)
    details = [f"sheet {title!r}", *layout.details()]
    return Contents("a workbook", rows, layout.columns, details, layout.names or None)


def _require_bounded(raw: IO[bytes], name: str) -> None:
    """Refuse a workbook that unpacks to a huge size, since a whole sheet is held in memory."""
    if zipfile.is_zipfile(raw):
        with zipfile.ZipFile(raw) as archive:
            if any(each.file_size > LONGEST_DOCUMENT for each in archive.infolist()):
                raise InputError(
                    f"{name} unpacks to more than {LONGEST_DOCUMENT // 1_000_000} MB. Save the "
                    "sheet as CSV, which is read a row at a time."
                )
    raw.seek(0)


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
