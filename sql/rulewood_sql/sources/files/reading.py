"""Reading a user's table. The cells of a text file or a sheet stay text here; the schema decides what they mean."""

import shutil
import zipfile
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from rulewood.errors import RulewoodError
from rulewood.frames.schema import CellFormat
from rulewood.notes import Note, code_of
from rulewood.numerals.written_numbers import DecimalMark, decimal_mark
from rulewood.rules.columns import as_frame
from rulewood_sql.sources import limits
from rulewood_sql.sources.columns import to_frame
from rulewood_sql.sources.files.delimited import read_delimited
from rulewood_sql.sources.files.layout import check_header, trimmed_table
from rulewood_sql.sources.files.names import (
    DELIMITED,
    DUCKDB,
    EXCEL,
    JSON_LINES,
    PARQUET,
    chosen_part,
    split_header,
    split_part,
    table_suffix,
)
from rulewood_sql.sources.files.sizes import Unreadable, check_cells, check_shape, check_size
from rulewood_sql.sources.files.text import TextFile, read_json_lines, with_json_series
from rulewood_sql.sources.files.typed import read_duckdb, read_parquet
from rulewood_sql.sources.files.workbooks import read_sheet

_FIXES = {
    DELIMITED: "Save it as CSV in UTF-8, with a header and rows",
    JSON_LINES: "Save it as JSON Lines in UTF-8",
    EXCEL: "Save it as an Excel workbook with no password",
    (".zip",): "Unzip it, and give the table's own file",
    PARQUET: "Save it as Parquet",
    DUCKDB: "Name a table, or a view that reads no other file, in a DuckDB file that nothing is writing",
}
_LIBRARY_ERRORS = (pa.ArrowException, duckdb.Error, CalamineError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class Source:
    frame: pd.DataFrame
    is_text_file: bool
    decimal: DecimalMark = "unknown"
    notes: tuple[str, ...] = ()

    @property
    def form(self) -> CellFormat:
        return CellFormat(self.is_text_file, self.decimal)


def read_source(given: Any, role: str) -> Source:
    """A file or a DataFrame, with text column names and its rows numbered from 0. `role` names it in errors."""
    is_file = isinstance(given, str | PathLike)
    try:
        source = _read_file(*split_part(Path(given)), role) if is_file else Source(as_frame(given), False)
        frame = as_frame(source.frame)
        check_shape(*frame.shape)
    except Unreadable as error:
        named = f"{role} file {Path(given).name!r}" if is_file else role
        raise RulewoodError(f"The {named} cannot be read. {error}") from None
    # A named index is a column to its owner, often the id.
    keeps_index = all(isinstance(name, str) and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not keeps_index)
    if frame.empty:
        raise RulewoodError(f"The {role} has no rows. Give a table with a header and labelled rows.")
    notes = tuple(Note(f"In the {role}: {note}", code_of(note)) for note in source.notes)
    return Source(frame, source.is_text_file, source.decimal, notes)


def _read_file(path: Path, part: str, role: str) -> Source:
    if not path.is_file():
        raise RulewoodError(f"There is no {role} file {str(path)!r}. Check the path.")
    suffix = table_suffix(path.name)
    fix = next((fix for suffixes, fix in _FIXES.items() if suffix in suffixes), None)
    if fix is None:
        raise Unreadable(
            "Save it as .csv, .tsv or .jsonl, which may be zipped or gzipped, or as .xlsx, .parquet or .duckdb."
        )
    try:
        # Only one table of a database is read.
        if suffix in DUCKDB:
            return Source(to_frame(read_duckdb(path, part)), False)
        check_size(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        if suffix in PARQUET:
            return Source(to_frame(read_parquet(path)), False)
        return _read_zipped(path, part, role) if suffix == ".zip" else _read_untyped(path, suffix, part)
    except MemoryError:
        raise
    except (*_LIBRARY_ERRORS, OSError, EOFError, UnicodeError) as error:
        raise Unreadable(f"{str(error)[:300].rstrip('.')}. {fix}.") from None


def _read_zipped(path: Path, part: str, role: str) -> Source:
    """The archive's only table, or the one that `part` starts with."""
    tables = (*DELIMITED, *JSON_LINES, *EXCEL, *PARQUET)
    named, rest = split_part(Path(part))
    wanted, rest = (named.name, rest) if table_suffix(named.name) in tables else ("", part)
    with zipfile.ZipFile(path) as archive, TemporaryDirectory(prefix="rulewood-") as folder:
        # A slash would end the archive's own name.
        members = {
            member.filename.replace("/", ":"): member
            for member in archive.infolist()
            if table_suffix(member.filename) in tables and not Path(member.filename).name.startswith(".")
        }
        names = [name for name in members if wanted or "readme" not in name.lower()]
        member = members[chosen_part(path, wanted, names, "table")]
        check_size(member.file_size, limits.MAX_FILE_BYTES, "bytes unpacked")
        unpacked = Path(folder, Path(member.filename).name)
        try:
            with archive.open(member) as packed, unpacked.open("wb") as file:
                shutil.copyfileobj(packed, file)
        except RuntimeError as error:  # A password, or a compression that zipfile lacks.
            raise zipfile.BadZipFile(error) from None
        return _read_file(unpacked, rest, role)


def _read_untyped(path: Path, suffix: str, part: str) -> Source:
    delimiter = None
    part, has_header = split_header(part)
    if suffix in EXCEL:
        header, body = read_sheet(path, part, has_header is not False)
    elif suffix in JSON_LINES:
        body = read_json_lines(TextFile(path, part))
        header, has_header = body.column_names, True
    else:
        header, body, delimiter = read_delimited(TextFile(path, part), has_header is not False)
    if has_header is None:
        check_header(header, body)
    elif not has_header:
        header = [f"column_{place + 1}" for place in range(len(header))]
    table, notes = trimmed_table(header, body)
    check_cells(table)
    frame = to_frame(table)
    decimal = decimal_mark(frame, delimiter)
    return Source(with_json_series(frame) if suffix in JSON_LINES else frame, True, decimal, notes)
