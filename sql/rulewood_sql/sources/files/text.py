"""The lines of a text file, and JSON Lines as a table of text."""

import gzip
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from rulewood.rules.series import is_series
from rulewood_sql.sources import limits
from rulewood_sql.sources.files.sizes import Unreadable, check_shape, check_size

_JSON_ROWS = 20_000
_NAME_THE_ENCODING = (
    "Save it as UTF-8, or add its encoding to its name: FILE#windows-1252 for Excel's CSV in Western "
    "languages, FILE#utf-16-le for UTF-16 with no byte-order mark."
)


class TextFile:
    """A file in the encoding that the user names, or else that its byte-order mark proves, or else UTF-8."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.is_gzipped = path, path.suffix.lower() == ".gz"
        with self._open() as file:
            # Given three bytes, this goes by the mark alone.
            self.encoding = encoding or json.detect_encoding(file.read(3)).removesuffix("-sig").upper()

    def _open(self) -> gzip.GzipFile | io.BufferedReader:
        return gzip.GzipFile(self.path) if self.is_gzipped else self.path.open("rb")

    def measure(self, n_columns: int) -> None:
        """Count bytes and lines without keeping them, unless the file is too small to pass a limit."""
        check_shape(0, n_columns)
        if not self.is_gzipped and self.path.stat().st_size <= 2 * limits.MAX_ROWS:
            return
        size, n_rows = 0, -1
        with self._open() as file:
            while block := file.read(1 << 20):
                size, n_rows = size + len(block), n_rows + block.count(b"\n")
                check_size(size, limits.MAX_FILE_BYTES, "bytes unpacked")
                check_shape(n_rows, n_columns)

    def lines(self) -> Iterator[str]:
        try:
            # With this handler a bad byte becomes a lone surrogate, so that its line can be named.
            with self._open() as raw, io.TextIOWrapper(raw, self.encoding, "surrogateescape") as file:
                for number, line in enumerate(iter(lambda: file.readline(limits.MAX_LINE_BYTES + 1), ""), 1):
                    check_size(len(line), limits.MAX_LINE_BYTES, f"bytes in one line, at line {number:,}")
                    if bad := re.search("[\0\udc80-\udcff]" if number == 1 else "[\udc80-\udcff]", line):
                        near = (
                            line[max(0, bad.start() - 20) : bad.end() + 20].encode(errors="replace").decode()
                        )
                        raise Unreadable(
                            f"Line {number:,} is not {self.encoding}, at {near!r}. {_NAME_THE_ENCODING}"
                        )
                    yield line.removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise Unreadable(f"It is not text in {self.encoding!r}: {error}. {_NAME_THE_ENCODING}") from None


def read_json_lines(file: TextFile) -> pa.Table:
    file.measure(1)
    lines = ((number, line) for number, line in enumerate(file.lines(), 1) if line.strip())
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
        if cells.str.startswith("[", na=False).any():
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
