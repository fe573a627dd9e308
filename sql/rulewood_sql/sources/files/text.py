"""CSV, TSV and JSON Lines, as tables of text. A file is UTF-8 unless its name is followed by another encoding."""

import codecs
import csv
import gzip
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, chain, dropwhile, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from rulewood.rules.series import is_series
from rulewood_sql.sources import limits
from rulewood_sql.sources.files.layout import HEAD_ROWS, header_position
from rulewood_sql.sources.files.sizes import Unreadable, check_shape, check_size

_HEAD_CHARACTERS = 1 << 18
_JSON_ROWS = 20_000
_END = "\ufdd0"
_NAME_THE_ENCODING = (
    "Save it as UTF-8, or add its encoding to its name: FILE#windows-1252 for Excel's CSV in Western "
    "languages, FILE#utf-16 for its Unicode text."
)

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))


def read_delimited(path: Path, encoding: str) -> tuple[list[str], pa.Table, str]:
    """The header, the rows below it, and the delimiter."""
    head, size = [], 0
    for line in islice(_lines(path, encoding), HEAD_ROWS):
        head.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(head) > 2:
            break
    delimiter = _delimiter(head)
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows = [(row, reader.line_num) for row in reader]
    header, header_line = rows[header_position([row for row, _ in rows])]
    if len(header) == 1:
        raise Unreadable(
            f"It has a single column, {header[0][:80]!r}. Put , or ; or a tab between the cells."
        )
    _measure(path, len(header))
    try:
        body = _body(path, encoding, delimiter, header_line, len(header))
    except (pa.ArrowInvalid, UnicodeError):
        _name_the_fault(path, encoding, delimiter, header_line, len(header))
        raise
    # To Arrow, a quote that is never closed makes one last cell of all that follows.
    if len(body) and "\n" in body[-1][-1].as_py():
        _name_the_fault(path, encoding, delimiter, header_line, len(header))
    return header, body, delimiter


def read_json_lines(path: Path, encoding: str) -> pa.Table:
    _measure(path, 1)
    lines = ((number, line) for number, line in enumerate(_lines(path, encoding), 1) if line.strip())
    parts: list[pa.Table] = []
    names: dict[str, None] = {}
    while records := [_record(*numbered) for numbered in islice(lines, _JSON_ROWS)]:
        names |= {name: None for record in records for name in record}
        check_shape(len(parts) * _JSON_ROWS + len(records), len(names))
        columns = {name: [_json_text(record.get(name)) for record in records] for name in names}
        parts.append(pa.table(columns, pa.schema(dict.fromkeys(names, pa.large_string()))))
    if not names:
        raise Unreadable("It is empty. Give one JSON object on each line.")
    table = pa.concat_tables(parts, promote_options="default")
    return pa.table([column.fill_null("") for column in table.columns], table.column_names)


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _measure(path: Path, n_columns: int) -> None:
    """Count bytes and lines without keeping them, unless the file is too small to pass a limit."""
    check_shape(0, n_columns)
    if path.suffix.lower() != ".gz" and path.stat().st_size <= 2 * limits.MAX_ROWS:
        return
    size, n_rows = 0, -1
    with _open(path) as file:
        while block := file.read(1 << 20):
            size, n_rows = size + len(block), n_rows + block.count(b"\n")
            check_size(size, limits.MAX_FILE_BYTES, "bytes unpacked")
            check_shape(n_rows, n_columns)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        # With this handler a bad byte becomes a lone surrogate, so that its line can be named.
        with io.TextIOWrapper(_open(path), encoding, "surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(limits.MAX_LINE_BYTES + 1), ""), 1):
                check_size(len(line), limits.MAX_LINE_BYTES, f"bytes in one line, at line {number:,}")
                if not line.isascii() and (bad := re.search("[\udc80-\udcff]", line)):
                    near = line[max(0, bad.start() - 20) : bad.end() + 20].encode(errors="replace").decode()
                    raise Unreadable(f"Line {number:,} is not {encoding}, at {near!r}. {_NAME_THE_ENCODING}")
                yield line.removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise Unreadable(f"It is not text in {encoding!r}: {error}. {_NAME_THE_ENCODING}") from None


def _delimiter(head: list[str]) -> str:
    # The sniffer takes its first line for the header, so plain titles are kept from it.
    head = list(dropwhile(lambda line: not re.search("[,;\t|]", line), head)) or head
    if head:
        # The sniffer's time and memory grow with the columns.
        check_shape(0, max(map(head[0].count, ",;\t|")) + 1)
    # The sample must not end inside a quoted cell.
    quotes = list(accumulate(line.count('"') for line in head))
    whole = max((place + 1 for place, count in enumerate(quotes) if count % 2 == 0), default=len(head))
    with TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as connection:
        sample = Path(folder, "head.csv")
        sample.write_text("".join(head[:whole]), encoding="utf-8", newline="")
        found = connection.execute(
            """SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true, quote = '"',
            escape = '"', comment = '', strict_mode = false, max_line_size = ?)""",
            [str(sample), limits.MAX_LINE_BYTES],
        ).fetchall()
    return str(found[0][0])


def _body(path: Path, encoding: str, delimiter: str, header_line: int, width: int) -> pa.Table:
    names = [str(place) for place in range(width)]
    with pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None) as stream:
        return pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(
                block_size=limits.MAX_LINE_BYTES,
                skip_rows=header_line,
                column_names=names,
                encoding=codecs.lookup(encoding).name,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(" \t\x1a,;") else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )


def _name_the_fault(path: Path, encoding: str, delimiter: str, header_line: int, width: int) -> None:
    """Arrow reads in parallel, and so knows no line numbers."""
    # A line after the end is a row of its own, unless a quote is still open.
    reader = csv.reader(chain(_lines(path, encoding), ["\n", _END]), delimiter=delimiter)
    start = 1
    for row in reader:
        if row == [_END]:
            return
        if row and row[-1].endswith(_END):
            raise Unreadable(
                f"The row on line {start:,} opens a double quote that is never closed. Close it."
            )
        if start > header_line and len(row) != width and "".join(row).strip():
            raise Unreadable(
                f"Line {start:,} has {len(row):,} cells, but the header on line {header_line} has {width:,}: "
                f"{delimiter.join(row)[:80]!r}. Delete the line if it is a footer. Otherwise complete it, and "
                f"put double quotes around a cell that holds {delimiter!r}."
            )
        start = reader.line_num + 1


class _Spelled(str):
    """A number as it is spelled, so that a column may mix numbers with text and long ids keep their digits."""


_JSON = json.JSONDecoder(parse_float=_Spelled, parse_int=_Spelled, parse_constant=_Spelled)


def _record(number: int, line: str) -> dict[str, Any]:
    try:
        record = _JSON.decode(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise Unreadable(
            f"Line {number:,} is not a JSON object: {line.strip()[:80]!r}. Put one whole object on each line, "
            "and nothing else."
        )
    return record


def with_json_series(frame: pd.DataFrame) -> pd.DataFrame:
    """Each column of text that spells only lists of numbers, as those lists."""
    for position, (_, cells) in enumerate(frame.items()):
        if cells.str.startswith("[").any():
            with suppress(ValueError, RecursionError):
                lists = pd.Series(
                    [json.loads(cell or "null", parse_int=float) for cell in cells], dtype=object
                )
                if is_series(lists):
                    frame.isetitem(position, lists.to_numpy())
    return frame


def _json_text(value: Any) -> str:
    if isinstance(value, list) and all(each is None or isinstance(each, _Spelled) for each in value):
        return f"[{', '.join(each or 'null' for each in value)}]"
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
