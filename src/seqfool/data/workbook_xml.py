"""What calamine does not tell of a workbook: its errors, an .ods file's merges, and its size."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePosixPath
from typing import IO
from xml.etree.ElementTree import Element, iterparse

from seqfool.core.errors import InputError
from seqfool.data.text import LONGEST_DOCUMENT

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
