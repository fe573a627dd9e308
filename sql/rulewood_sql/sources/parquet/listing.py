"""Which Parquet files a folder or glob names, and whether they are still as they were."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rulewood.durable import file_digest, file_stamp
from rulewood.errors import Keyword, RulewoodError
from rulewood_sql.sources.files.names import PARQUET, split_part

# The server imports this module before it lists its tools.
if TYPE_CHECKING:
    from rulewood.rules import RuleSet
    from rulewood_sql.sources.records import SourceFile, SourcePart

_TABLE_FORMATS = {"Delta": "_delta_log", "Iceberg": "metadata/[v0-9]*.metadata.json*", "Hudi": ".hoodie"}
"""What each keeps at the root of a table."""


@dataclass(frozen=True)
class ParquetFiles:
    """A folder or glob, listed once, so that the files that were checked are the ones that are read."""

    pattern: str
    paths: tuple[Path, ...]
    """Real paths, in the order of the names that lead to them."""


def names_many(path: Path) -> bool:
    """A file that exists is itself, whatever its name holds."""
    file = split_part(path)[0]
    return os.path.isdir(path) or (glob.has_magic(str(file)) and not os.path.isfile(file))


def list_files(pattern: str) -> ParquetFiles:
    """Names that start with `.` or `_` are a writer's own, such as Spark's `_temporary`, and are left out."""
    root = next(place for place in (Path(pattern), *Path(pattern).parents) if os.path.isdir(place))
    inner = Path(pattern).relative_to(root)
    # Unlike the glob module's, pathlib's `**` follows no links, so it can neither loop nor wander off.
    try:
        matched = list(root.glob(str(inner))) if inner.parts else [root]
    except ValueError as error:
        raise RulewoodError(f"{pattern!r} is not a glob. {error}.") from None
    found = {
        file
        for match in matched
        for file in (match.rglob("*") if match.is_dir() else [match])
        if file.suffix.lower() in PARQUET
        and not file.is_dir()
        and not any(part.startswith((".", "_")) for part in file.relative_to(root).parts)
    }
    # A link to a listed file must not have its rows counted twice.
    real = dict.fromkeys(Path(os.path.realpath(file)) for file in sorted(found))
    return ParquetFiles(pattern, tuple(real))


def parquet_files(given: object) -> ParquetFiles | None:
    """None for a table that is read whole."""
    if isinstance(given, str | Path) and names_many(Path(given)):
        given = list_files(os.path.abspath(given))
    if not isinstance(given, ParquetFiles):
        return None
    if not given.paths:
        raise RulewoodError(f"{given.pattern!r} names no .parquet file. Check the folder or glob.")
    return given


def check_no_table_format(files: ParquetFiles) -> None:
    """Refuse the files of a table whose log, and not its folder, says which rows are current."""
    for folder in sorted({folder for path in files.paths for folder in path.parents}):
        for name, pattern in _TABLE_FORMATS.items():
            if glob.glob(os.path.join(glob.escape(str(folder)), pattern)):
                raise RulewoodError(
                    f"The files belong to the {name} table {folder.name!r}, whose folder also holds rows that "
                    f"were replaced or deleted. Write its current version to plain Parquet files elsewhere, or from "
                    f"Python pass spark.read.format({name.lower()!r}).load(path), or its rows as a pandas DataFrame."
                )


def check_unchanged(parts: Sequence[SourcePart], model: str) -> None:
    for part in parts:
        listed = [str(path) for path in list_files(part.pattern).paths]
        if listed != [file.path for file in part.files]:
            fault = "Files were added or removed"
        elif changed := next((file for file in part.files if not _is_same(file)), None):
            fault = f"The file {Path(changed.path).name!r} has changed"
        else:
            continue
        raise RulewoodError(
            f"{fault} in {part.pattern!r} since {model!r} was added, and the workspace holds no copy. "
            "Add the files again, with ",
            Keyword("replace"),
            ".",
        )


def _is_same(file: SourceFile) -> bool:
    try:
        stamp = file_stamp(file.path)
        return (stamp and stamp[1:]) == file.stamp or file_digest(file.path) == file.digest
    except OSError:
        return False


def unwritten(rulesets: Sequence[RuleSet], folder: Path) -> list[RuleSet]:
    """The sets whose fired rows the folder lacks."""
    return [each for each in rulesets if each.rules and not (folder / f"{each.ruleset_id}.parquet").exists()]
