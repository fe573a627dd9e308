"""The name of a table's file, which may go on to name a part: `book.xlsx#Sheet2`, `data.csv#no-header`."""

import re
from collections.abc import Sequence
from pathlib import Path

from rulewood.errors import RulewoodError, listing, suggestion

DELIMITED = (".csv", ".tsv", ".txt", ".data", ".dat", ".tab", ".psv")
JSON_LINES = (".jsonl", ".ndjson")
EXCEL = (".xlsx", ".xlsm", ".xls")
PARQUET = (".parquet", ".pq")
DUCKDB = (".duckdb", ".ddb", ".db")

_SUFFIXES = "|".join(map(re.escape, (*DELIMITED, *JSON_LINES, *EXCEL, *DUCKDB, ".gz", ".zip")))
_WITH_PART = re.compile(f"(.+?(?:{_SUFFIXES}))#(.+)", re.IGNORECASE)


def split_part(path: Path) -> tuple[Path, str]:
    """The file and the part. The disk has no say, so that the file that was checked is the one that is read."""
    match = _WITH_PART.fullmatch(path.name)
    return (path.with_name(match[1]), match[2]) if match else (path, "")


def table_suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def split_header(part: str) -> tuple[str, bool | None]:
    """The sheet or encoding, and whether the user says that there is a header: `Sheet2#no-header`."""
    said = {"has-header": True, "no-header": False}
    words = part.split("#")
    has_header = next((said[word] for word in words if word in said), None)
    return "#".join(word for word in words if word not in said), has_header


def chosen_part(path: Path, wanted: str, names: Sequence[str], kind: str) -> str:
    """The sheet, table or zipped file that the user named, or the only one."""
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
