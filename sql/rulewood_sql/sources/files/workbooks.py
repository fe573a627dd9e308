"""One sheet of an Excel file, as a table of text."""

import re
import zipfile
from datetime import datetime, time
from functools import reduce
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rulewood.errors import listing
from rulewood_sql.sources import limits
from rulewood_sql.sources.files.layout import HEAD_ROWS, header_position
from rulewood_sql.sources.files.names import chosen_part
from rulewood_sql.sources.files.sizes import Unreadable, check_shape, check_size


def read_sheet(path: Path, wanted: str, has_header: bool) -> tuple[list[str], pa.Table]:
    """The table's first row, and the rows from below any header."""
    if zipfile.is_zipfile(path):
        _measure(path)
    with CalamineWorkbook.from_path(path) as book:
        sheet = _sheet(book, path, wanted)
        check_shape(sheet.height, sheet.width)
        check_size(sheet.height * sheet.width, limits.MAX_SHEET_CELLS, "cells in a sheet")
        rows = sheet.to_python()
    head = [[_text(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    position = header_position(head)
    header, body = head[position], rows[position + 1 :] if has_header else rows
    columns = [
        pa.array([_text(row[place]) for row in body], pa.large_string()) for place in range(len(header))
    ]
    return header, pa.table(columns, header)


def _measure(path: Path) -> None:
    """The reader lays a sheet out in full, so one stray cell far from the rest would take all memory."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_size(sum(member.file_size for member in members), limits.MAX_WORKBOOK_BYTES, "bytes unpacked")
        for member in members:
            with archive.open(member) as file:
                corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', file.read(4096))
            if corner:
                width = reduce(lambda total, letter: total * 26 + letter - ord("A") + 1, corner[1], 0)
                unit = f"cells in a sheet, as one reaches {(corner[1] + corner[2]).decode()}"
                check_size(width * int(corner[2]), limits.MAX_SHEET_CELLS, unit)


def _sheet(book: CalamineWorkbook, path: Path, wanted: str) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if wanted or sheet.visible == SheetVisibleEnum.Visible]
    if not wanted and len(names) > 1:
        filled = [name for name in names if book.get_sheet_by_name(name, load_merged_cells=False).height]
        if not filled:
            raise Unreadable(f"Its sheets {listing(names)} are empty. Give a table with a header and rows.")
        names = filled
    return book.get_sheet_by_name(chosen_part(path, wanted, names, "sheet"), load_merged_cells=False)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)
