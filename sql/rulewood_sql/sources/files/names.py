"""The name of a table's file, which may go on to name a part: `book.xlsx#Sheet2`, `data.csv#utf-16`."""

import re
from collections.abc import Sequence
from pathlib import Path

from rulewood.errors import RulewoodError, listing, suggestion

DELIMITED = (".csv", ".tsv", ".txt")
JSON_LINES = (".jsonl", ".ndjson")
EXCEL = (".xlsx", ".xlsm", ".xls")
PARQUET = (".parquet", ".pq")
DUCKDB = (".duckdb", ".ddb", ".db")

_SUFFIXES = "|".join(map(re.escape, (*DELIMITED, *JSON_LINES, *EXCEL, *DUCKDB, ".gz")))
_WITH_PART = re.compile(f"(.+?(?:{_SUFFIXES}))#(.+)", re.IGNORECASE)


def split_part(path: Path) -> tuple[Path, str]:
    """The file and the part. The disk has no say, so that the file that was checked is the one that is read."""
    match = _WITH_PART.fullmatch(path.name)
    return (path.with_name(match[1]), match[2]) if match else (path, "")


def chosen_part(path: Path, wanted: str, names: Sequence[str], kind: str) -> str:
    """The sheet or table that the user named, or the only one."""
    if wanted in names:
        return wanted
    matches = [name for name in names if not wanted or name.strip().casefold() == wanted.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    if not names:
        raise RulewoodError(f"{path.name!r} holds no {kind}. Give another file.")
    wrong = f" It has no {wanted!r}.{suggestion(wanted, names)}" if wanted else ""
    raise RulewoodError(
        f"{path.name!r} holds the {kind}s {listing(names, 30)}.{wrong} Choose one, as in "
        f"{f'{path.name}#{names[0]}'!r}."
    )
