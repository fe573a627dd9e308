"""What a model's record keeps of its sources: the trees, the held-out rows, and any table that stays outside."""

from typing import Literal

from pydantic import BaseModel

# Raise it when an earlier version would misread a workspace. Records of every earlier format are read as they are.
FORMAT_VERSION = 2
Trees = Literal["own", "imported"]
Basis = Literal["provided", "split", "split_model_may_have_seen", "none"]
SPLITS = ("train", "test", "gap")
"""Of a model's own rows. A `gap` row is in the tables, but in no search and no Train or Test number."""


class EventLog(BaseModel, frozen=True, defer_build=True):
    """What the user said of rows that are events in time."""

    entity_columns: tuple[str, ...]
    label_delay: int | None
    """In seconds."""
    test_from: str
    """The time at which Test starts, in ISO 8601."""


class SourceFile(BaseModel, frozen=True, defer_build=True):
    path: str
    n_rows: int
    digest: str
    stamp: tuple[int, int, int]
    """While its size and times are these, the file need not be hashed again."""


class SourcePart(BaseModel, frozen=True, defer_build=True):
    """The Parquet files of one folder or glob. A Spark table or DataFrame is one file with no path."""

    pattern: str
    """The folder or glob, or the table's name. Empty for a DataFrame."""
    files: tuple[SourceFile, ...]
    columns: tuple[str, ...]

    @property
    def n_rows(self) -> int:
        return sum(file.n_rows for file in self.files)


class HistoryInputs(BaseModel, frozen=True, defer_build=True):
    """What history reads of a row in a table that stays where it is, as `select_sql` takes it."""

    time_sql: str | None = None
    positive_sql: str | None = None


class LargeSource(BaseModel, frozen=True, defer_build=True):
    """A table that stays where it is. The model's folder holds a weighted sample of its rows."""

    parts: tuple[SourcePart, ...]
    """The data, and any holdout."""
    is_test_sql: str
    label_sql: str
    """A row's position among the classes; NULL if it has no label."""
    hash_probe: str
    sample_rows: int
    engine: Literal["duckdb", "spark"] = "duckdb"
    has_copies: bool | None = None
    """Whether many Test rows are copies of one another; None if that was not recorded."""
    is_gap_sql: str | None = None
    history_inputs: HistoryInputs | None = None

    @property
    def file_digests(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """Each part's pattern, with the path and digest of each of its files."""
        return [(part.pattern, [(file.path, file.digest) for file in part.files]) for part in self.parts]

    @property
    def _sample(self) -> str:
        return f"sample of {self.sample_rows:,} of the {sum(part.n_rows for part in self.parts):,} rows"

    @property
    def note(self) -> str:
        return (
            f"Rules are searched on a weighted {self._sample}, and their Train and Test numbers are counted on all "
            "rows. The row tables hold only the sample. The model's own AP, and so AP kept, is estimated from it."
        )

    @property
    def row_tables_note(self) -> str:
        return (
            f"Train and Test rows here are only a {self._sample}, in which rare classes are over-represented, so "
            "counts and rates on them are not the source's. The rules table has the exact numbers, and get_rules "
            "gives the Parquet files of all fired rows."
        )
