"""Reading a user's table. The cells of a text file stay text here; `cells` decides what they mean."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from rulewood.errors import RulewoodError
from rulewood.rules.columns import as_frame
from rulewood_sql.columns import to_frame

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_PARQUET = (".parquet", ".pq")
# A row must fit in one block.
_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True, eq=False)
class Source:
    frame: pd.DataFrame
    is_text_file: bool
    """Whether no cell has a type yet, so that `NA` or `true` may stand for something else."""


def read_source(given: Any, role: str) -> Source:
    """A file or a DataFrame, with text column names and its rows numbered from 0. `role` names it in errors."""
    frame, is_text_file = (
        _read_file(Path(given), role) if isinstance(given, str | PathLike) else (given, False)
    )
    frame = as_frame(frame)
    # A named index is a column to its owner, often the id.
    keeps_index = all(isinstance(name, str) and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not keeps_index)
    if frame.empty:
        raise RulewoodError(f"The {role} has no rows. Give a table with a header and labelled rows.")
    return Source(frame, is_text_file)


def _read_file(path: Path, role: str) -> tuple[pd.DataFrame, bool]:
    if not path.is_file():
        raise RulewoodError(f"There is no {role} file {str(path)!r}. Check the path.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (*_DELIMITERS, *_PARQUET):
        raise RulewoodError(
            f"The {role} file {path.name!r} is of a type that cannot be read. Save it as .csv or .tsv, "
            "which may be gzipped, or as .parquet."
        )
    try:
        if suffix in _PARQUET:
            with pyarrow.parquet.ParquetFile(path) as file:
                return to_frame(file.read()), False
        return _read_text(path, _DELIMITERS[suffix]), True
    except (pa.ArrowException, OSError, UnicodeError) as error:
        form = (
            "Parquet"
            if suffix in _PARQUET
            else f"UTF-8, with one header row and {_DELIMITERS[suffix]!r} between cells"
        )
        raise RulewoodError(
            f"The {role} file {path.name!r} cannot be read: {str(error)[:300]}. Save it as {form}."
        ) from None


def _read_text(path: Path, delimiter: str) -> pd.DataFrame:
    options = {
        "read_options": pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES),
        "parse_options": pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
    }
    with pyarrow.csv.open_csv(path, **options) as head:
        names = head.schema.names
    if len(names) == 1:
        raise pa.ArrowInvalid(f"it has a single column, {names[0]!r}")
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    table = pyarrow.csv.read_csv(path, convert_options=as_text, **options)
    # The name that pandas gives an empty header is the one that a model trained on this file knows.
    return to_frame(table.rename_columns([name or f"Unnamed: {place}" for place, name in enumerate(names)]))
