"""CSV and its kin, as tables of text. Arrow does all the parsing."""

import codecs
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from rulewood_sql.sources import limits
from rulewood_sql.sources.files.layout import HEAD_ROWS, header_position, is_numeral
from rulewood_sql.sources.files.sizes import Unreadable, check_shape
from rulewood_sql.sources.files.text import TextFile

_HEAD_CHARACTERS = 1 << 18
_SPACED_QUOTES = r'^ +"([^"]*)"$'
_WORD = re.compile(r'"[^"]*"|\S+')
_DECIMAL_CELL = re.compile(r"(?<![^;\t|\n])-?[\d.]+,\d+(?=[;\t|])|(?<=[;\t|])-?[\d.]+,\d+$", re.MULTILINE)


def read_delimited(file: TextFile, has_header: bool) -> tuple[list[str], pa.Table, str]:
    """The table's first row, the rows from below any header, and the delimiter."""
    head = _head(file)
    delimiter = _delimiter(head)
    if (delimiter == "\t" or delimiter not in head) and _is_lined_up(head):
        return _read_lined_up(file, has_header)
    wide, single = _split(head, delimiter)
    rows = _cells(wide, delimiter) + [[cell] for cell in single]
    position = header_position(rows)
    width = len(rows[position])
    if width == 1:
        _refuse_lined_up(rows[position][0])
        raise Unreadable(
            f"It has a single column, {rows[position][0][:80]!r}. Put , or ; or a tab between the cells, "
            "and close any open quote."
        )
    if not has_header:
        position = [len(row) for row in rows].index(width)
    text = wide[position].text
    n_above = head.count("\n", 0, max(f"\n{head}\n".find(f"\n{text}\n"), 0))
    file.measure(width)
    body = _body(file, delimiter, n_above + has_header * (text.count("\n") + 1), width)
    _check_quotes(file, body, delimiter)
    # After a space, Arrow takes quotes for text.
    if any(re.match(_SPACED_QUOTES, cell) for row in rows[position : position + 2] for cell in row):
        unquoted = [pc.replace_substring_regex(column, _SPACED_QUOTES, r"\1") for column in body.columns]
        body = pa.table(unquoted, body.column_names)
    return [re.sub(_SPACED_QUOTES, r"\1", cell) for cell in rows[position]], body, delimiter


def _is_lined_up(head: str) -> bool:
    """Whether runs of spaces set the cells apart, and every line has as many, so that none can be empty."""
    lines = [line for line in head.splitlines() if line.strip()]
    widths = {len(_WORD.findall(line)) for line in lines}
    return len(widths) == 1 and 2 * sum(bool(re.search(r"\S {2,}\S", line)) for line in lines) > len(lines)


def _read_lined_up(file: TextFile, has_header: bool) -> tuple[list[str], pa.Table, str]:
    file.measure(1)
    with tempfile.TemporaryDirectory() as folder:
        barred = Path(folder, "cells.psv")
        with barred.open("w", encoding="utf-8") as written:
            written.writelines("|".join(_WORD.findall(line)) + "\n" for line in file.lines())
        return read_delimited(TextFile(barred, "utf-8"), has_header)


def _head(file: TextFile) -> str:
    lines, size = [], 0
    for line in islice(file.lines(), HEAD_ROWS):
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(lines) > 2:
            break
    return "".join(lines)


def _parse(source: Any, delimiter: str, width: int, on_misfit: Callable[[Any], Any], **read: Any) -> pa.Table:
    """The rows of `width` cells. The others are left out, and go to `on_misfit`, which returns true to stop."""
    names = [str(place) for place in range(width)]
    return csv.read_csv(
        source,
        csv.ReadOptions(column_names=names, **read),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if on_misfit(row) else "skip",
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )


def _parse_text(text: str, delimiter: str, width: int, misfits: list[Any]) -> pa.Table:
    data = pa.py_buffer(f"{text}\n".encode())
    return _parse(data, delimiter, width, misfits.append, use_threads=False, block_size=data.size + 1)


def _split(head: str, delimiter: str) -> tuple[list[Any], list[str]]:
    """The rows of several cells, each with its `text` and its count of `actual_columns`, and the lone cells."""
    wide: list[Any] = []
    return wide, _parse_text(head, delimiter, 1, wide)[0].to_pylist()


def _cells(rows: list[Any], delimiter: str) -> list[list[str]]:
    parsed = {}
    for width in {row.actual_columns for row in rows}:
        check_shape(0, width)
        text = "\n".join(row.text for row in rows if row.actual_columns == width)
        parsed[width] = zip(*_parse_text(text, delimiter, width, []).to_pydict().values(), strict=True)
    return [list(next(parsed[row.actual_columns], ())) for row in rows]


def _delimiter(head: str) -> str:
    """The mark that gives the most rows one width, and then the most columns."""

    def fit(delimiter: str) -> tuple[float, int]:
        wide, single = _split(_DECIMAL_CELL.sub("0", head) if delimiter == "," else head, delimiter)
        widths = Counter(row.actual_columns for row in wide)
        return max(((n / (len(wide) + len(single)), width) for width, n in widths.items()), default=(0, 0))

    best = max(",;\t|", key=fit)
    # Spaces that line columns up do not say which cell is empty.
    return " " if best not in head and "  " not in head and fit(" ")[0] == 1 else best


def _body(file: TextFile, delimiter: str, n_skipped: int, width: int) -> pa.Table:
    misfits = []

    def is_fault(row: Any) -> bool:
        if is_filled := bool(row.text.strip(" \t\x1a,;")):
            misfits.append(row)
        return is_filled

    read = {"block_size": limits.MAX_LINE_BYTES, "encoding": codecs.lookup(file.encoding).name}
    try:
        with pa.input_stream(file.path, compression="gzip" if file.is_gzipped else None) as stream:
            return _parse(stream, delimiter, width, is_fault, skip_rows=n_skipped, **read)
    except (pa.ArrowInvalid, UnicodeError):
        # Arrow knows no line numbers. Going through the lines also names one that is not text, or too long.
        if misfits:
            if delimiter == "\t":
                _refuse_lined_up(misfits[0].text)
            raise _misfit_error(file, misfits[0], delimiter, n_skipped) from None
        if number := _last_open_quote(file)[0]:
            raise _quote_error(number) from None
        raise


def _refuse_lined_up(line: str) -> None:
    """Name the cause where a line that did not split has its cells set apart by runs of spaces."""
    if len(re.findall(r"\S {2,}(?=\S)", line)) > 2:
        raise Unreadable(
            f"Its columns are lined up with spaces, and not every line has as many cells: {line.strip()[:80]!r}. "
            "Split the columns in a spreadsheet or in pandas, and save it as CSV."
        ) from None


def _misfit_error(file: TextFile, row: Any, delimiter: str, n_skipped: int) -> Unreadable:
    first, *more = re.split(r"\r\n?|\n", row.text)
    lines = islice(enumerate(file.lines(), 1), n_skipped, None)
    number = next((number for number, line in lines if line.rstrip("\n") == first), n_skipped + 1)
    if more and (row.text.count('"') % 2 or delimiter in more[0]):
        return _quote_error(number)
    return Unreadable(
        f"Line {number:,} has {row.actual_columns:,} cell{'s' * (row.actual_columns > 1)}, but the table has "
        f"{row.expected_columns:,} columns: {row.text[:80]!r}. Delete the line if it is a footer. Otherwise "
        f"complete it, and put double quotes around a cell that holds {delimiter!r}."
    )


def _quote_error(number: int) -> Unreadable:
    return Unreadable(
        f"The row on line {number:,} opens a double quote that takes in the rows below it. Close it or delete "
        'it. A quote that is part of the text is written twice, in a quoted cell: "27"" screen".'
    )


def _last_open_quote(file: TextFile) -> tuple[int, str]:
    return max((each for each in enumerate(file.lines(), 1) if each[1].count('"') % 2), default=(0, ""))


def _check_quotes(file: TextFile, body: pa.Table, delimiter: str) -> None:
    """Refuse a cell that runs to the end of the file, or that holds rows of the table. Arrow accepts both."""

    def opening(cell: str) -> str:
        return '"' + re.split("[\r\n]", cell)[0].replace('"', '""') + "\n"

    if len(body) and re.search("[\r\n]", last := body[-1][-1].as_py()):
        number, line = _last_open_quote(file)
        if line.endswith(delimiter + opening(last)):
            raise _quote_error(number)
    for place, column in enumerate(body.columns):
        # Searching the bytes is far quicker than searching cell by cell.
        texts = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk))
        if not any(b"\n" in text or b"\r" in text for text in texts):
            continue
        usual = [set(cells) for cells in body.slice(0, HEAD_ROWS).to_pydict().values()]
        suspects = column.filter(pc.greater_equal(pc.count_substring(column, delimiter), len(usual) - 1))
        for cell in suspects.to_pylist():
            if _holds_rows(cell, place, usual, delimiter):
                end = opening(cell)
                raise _quote_error(
                    next((n for n, line in enumerate(file.lines(), 1) if line.endswith(end)), 1)
                )


def _holds_rows(cell: str, place: int, usual: list[set[str]], delimiter: str) -> bool:
    """Whether a cell's lines have the table's width, and cells like the `usual` ones of the other columns."""
    lines = re.split("[\r\n]+", delimiter * place + cell + delimiter * (len(usual) - 1 - place))
    rows = [row for line in lines if len(row := line.split(delimiter)) == len(usual)]
    if len(rows) < max(2, 0.8 * len(lines)):
        return False
    fits = [
        text in usual[other] or (is_numeral(text) and any(map(is_numeral, usual[other])))
        for row in rows[:HEAD_ROWS]
        for other, text in enumerate(row)
        if text and other != place
    ]
    # Prose does not keep one count of commas for long.
    return len(rows) > 10 or 2 * sum(fits) >= max(len(fits), 1)
