"""The stored records: which models and rule sets a workspace shows, and what is known of each model."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any

import xxhash
from pydantic import AliasChoices, BaseModel, Field, model_validator

from rulewood.config import Kind
from rulewood.durable import with_checksum
from rulewood.errors import NotFoundError, RulewoodError, listing, suggestion
from rulewood.scope import Scope
from rulewood_sql.computed.definitions import Computed, RowColumn
from rulewood_sql.sources.records import FORMAT_VERSION as FORMAT_VERSION
from rulewood_sql.sources.records import Basis, EventLog, LargeSource
from rulewood_sql.sources.records import Trees as Trees
from rulewood_sql.store.book_records import Book, with_kept_rules_as_book
from rulewood_sql.store.book_records import Label as Label

if TYPE_CHECKING:
    from rulewood.rules import RuleSet
    from rulewood.rules.ruleset import Route

# Raise it when the same stored sets give other tables. An older rules.duckdb is then rebuilt.
TABLES_VERSION = 8
MAX_NAME_LENGTH = 48


class Published(BaseModel, frozen=True, defer_build=True):
    """A rule set in the tables. Adjusted p-values belong to a call, so they are here and not in the cache."""

    ruleset_id: str
    kind: str
    engine: str
    target_class: Label | None
    """None for a list over all classes."""
    p_adjusted: tuple[float | None, ...]
    reliable: tuple[bool | None, ...]
    name: str = ""
    purpose: str = ""
    scope: Annotated[Scope | None, Field(exclude_if=lambda scope: scope is None)] = None

    @classmethod
    def of(cls, ruleset: "RuleSet") -> "Published":
        return cls(
            ruleset_id=ruleset.ruleset_id,
            kind=ruleset.kind,
            engine=ruleset.engine,
            target_class=ruleset.target_class,
            p_adjusted=tuple(rule.p_adjusted for rule in ruleset),
            reliable=tuple(rule.reliable for rule in ruleset),
            name=ruleset.name,
            purpose=ruleset.purpose,
            scope=ruleset.scope,
        )

    @property
    def slot(self) -> tuple[str, str, Label | None, str, str, str]:
        """The tables hold one set for each of these."""
        batch = self.scope.batch if self.scope else ""
        return self.kind, self.engine, self.target_class, self.name.lower(), self.purpose, batch


class Batch(BaseModel, frozen=True, defer_build=True):
    """Rows that `score_data` added. Their ids run on from `first_row_id`."""

    name: str
    content_id: str
    """Names the folder of its rows, as they were read for the model."""
    first_row_id: int
    n_rows: int
    n_labelled: int
    source_id: str = ""
    """Names the folder of its cells as they were given, from which a new model reads them again."""
    rows_id: str = ""
    """Equal for the same rows in any order."""
    fractional_columns: tuple[str, ...] = ()
    """Columns of whole numbers in which this batch has fractions."""
    time_span: tuple[int, int] | None = None
    """Its first and last time in microseconds, if the model has history columns."""
    predates_model: bool = False
    """Whether it was carried over from a replaced model, whose successor's labels are then the newer."""
    lacking: tuple[str, ...] | None = None
    """Source columns that are null since it did not bring them, or not in their type. None if not recorded."""

    @property
    def row_ids(self) -> range:
        return range(self.first_row_id, self.first_row_id + self.n_rows)

    @property
    def version(self) -> str:
        """Stands for these very cells and labels, under these row ids."""
        return f"{self.content_id}-{self.first_row_id}"


class Reviewed(BaseModel, frozen=True, defer_build=True):
    """What one review put in one of the review tables."""

    table: str
    subject: str
    """A later review of the same subject takes its place."""
    rows_id: str
    """Stands for the rows that it counted."""
    content_id: str
    """Names its folder."""


class Entry(BaseModel, frozen=True, defer_build=True):
    """A name, the content that it stands for, its published sets, and what the user has added to it."""

    name: str
    content_id: str
    published: tuple[Published, ...] = ()
    batches: tuple[Batch, ...] = ()
    books: tuple[Book, ...] = ()
    next_row_id: int = 0
    """Past every id that a batch has had, so that a replaced batch's ids go to no other row."""
    reviews: Annotated[tuple[Reviewed, ...], Field(exclude_if=lambda held: not held)] = ()

    def review_rows_id(self, table: str) -> str:
        """Name the rows that a review table counts. Only a backtest reads the batches."""
        batches = [batch.content_id for batch in self.batches if table == "backtest"]
        return xxhash.xxh3_128_hexdigest(" ".join([self.fired_id, *batches]).encode())

    @property
    def current_reviews(self) -> list[Reviewed]:
        """Those whose rows have not changed since."""
        return [held for held in self.reviews if held.rows_id == self.review_rows_id(held.table)]

    @model_validator(mode="before")
    @classmethod
    def _read_kept_rules(cls, stored: Any) -> Any:
        return (
            with_kept_rules_as_book(stored) if isinstance(stored, dict) and stored.get("manual") else stored
        )

    @property
    def n_manual_rules(self) -> int:
        return sum(book.latest.n_rules for book in self.books if book.is_manual)

    @property
    def fractional_columns(self) -> set[str]:
        """The columns that the batches turn into DOUBLE in the tables."""
        return {name for batch in self.batches for name in batch.fractional_columns}

    @property
    def additions(self) -> str:
        """Its books, manual rules and batches, counted in words. Empty if it has none."""
        counts = (
            (sum(not book.is_manual for book in self.books), "rule book", "s"),
            (self.n_manual_rules, "manual rule", "s"),
            (len(self.batches), "batch", "es"),
        )
        return " and ".join(f"{n:,} {noun}{plural * (n > 1)}" for n, noun, plural in counts if n)

    def book(self, name: str) -> Book | None:
        return next((book for book in self.books if book.name.lower() == name.lower()), None)

    def with_book(self, book: Book) -> "Entry":
        by_name = {held.name: held for held in (*self.books, book)}
        return self.model_copy(update={"books": tuple(by_name.values())})

    def batch(self, name: str) -> Batch | None:
        return next((batch for batch in self.batches if batch.name.lower() == name.lower()), None)

    def holds(self, scope: Scope) -> bool:
        """Whether the model and the batches are still those that a set was mined on."""
        versions = {batch.version for batch in self.batches}
        return scope.model_id == self.content_id and versions.issuperset(scope.batch_versions)

    def without_outdated_sets(self) -> "Entry":
        """Unpublish the sets whose numbers rest on a batch that has changed since."""
        current = tuple(held for held in self.published if held.scope is None or self.holds(held.scope))
        return self.model_copy(update={"published": current})

    @property
    def fired_id(self) -> str:
        """Names the folder of its Parquet files of fired rows, whose rule ids hold the name."""
        return xxhash.xxh3_128_hexdigest(f"{self.name}-{self.content_id}".encode())

    def table(self, suffix: str) -> str:
        """A name is a plain identifier, so its tables need no quotes."""
        return f"{self.name}__{suffix}"

    def rule_id(self, ruleset_id: str, position: int) -> str:
        """Models with the same content share their sets, so it takes the name to make the id unique."""
        return f"{self.name}-{ruleset_id}-{position + 1}"


class Catalog(BaseModel, frozen=True, defer_build=True):
    """The only file of a workspace that changes. Everything else is immutable or derived from it."""

    format_version: int
    models: tuple[Entry, ...] = ()
    database_stamp: tuple[int, int] | None = None
    """The size and modification time of the rules.duckdb that shows this state."""
    tables_version: int = 1
    """The TABLES_VERSION that built that file."""

    def as_stored(self) -> bytes:
        """The file's content, in today's format whichever it was read in."""
        current = self.model_copy(update={"format_version": FORMAT_VERSION})
        return with_checksum(current.model_dump_json().encode())

    def find(self, name: str) -> Entry | None:
        """SQL ignores letter case, so names do too."""
        return next((entry for entry in self.models if entry.name.lower() == name.lower()), None)

    def entry(self, name: str) -> Entry:
        if found := self.find(name):
            return found
        names = [entry.name for entry in self.models]
        known = f"The models are {listing(names)}." if names else "The workspace is empty: add a model first."
        raise NotFoundError(f"There is no model {name!r}.{suggestion(name, names)} {known}")

    def with_entry(self, entry: Entry) -> "Catalog":
        by_name = {held.name.lower(): held for held in (*self.models, entry)}
        return self.model_copy(update={"models": tuple(by_name.values())})


class KindRecord(BaseModel, frozen=True, defer_build=True):
    """What one kind of rules is mined from."""

    trees: Trees
    holdout_basis: Basis
    fingerprint: str
    features: tuple[str, ...]
    score_classes: tuple[Label, ...]
    """What the stored scores speak for: the model's classes, unless the target is a condition on them."""
    barred_columns: tuple[str, ...]
    """Features of an imported model that the user keeps out of every rule."""
    notes: tuple[str, ...]
    """What every rule set of this kind repeats."""
    note_codes: tuple[str, ...] = ()

    @property
    def trained_on(self) -> tuple[str, ...]:
        """The features, if the trees were trained here."""
        return self.features if self.trees == "own" else ()


class ClassCount(BaseModel, defer_build=True):
    label: Label
    train: int
    test: int


class ModelRecord(BaseModel, frozen=True, defer_build=True):
    """`model.json`: all that can be said of a model without opening its rows."""

    format_version: int
    target: str
    target_column: str | None
    """None when the target is a condition."""
    classes: tuple[ClassCount, ...]
    positive_label: Label | None
    train_rows: int
    test_rows: int
    library: str
    imported: bool
    kinds: dict[Kind, KindRecord]
    column_types: dict[str, str]
    """The SQL type of each source column, by its name in the tables."""
    renamed_columns: dict[str, str]
    unused_columns: dict[str, str]
    id_column: str | None
    group_column: str | None
    groups_recur: bool = False
    """Whether the group is an entity that was taken for one, because its positives come in runs."""
    time_column: str | None
    split_column: str | None
    test_average_precision: float | None
    test_base_rate: float | None
    notes: tuple[str, ...]
    leakage: dict[str, str] = Field({}, validation_alias=AliasChoices("leakage", "giveaways"))
    """Features that leak the target on the Train rows, each with the reason. Format 1 has the other name."""
    ordered_columns: dict[str, tuple[Label, ...]] = {}
    """The labels, lowest first, of each feature that has an order."""
    protected_columns: tuple[str, ...] = ()
    """In no rule and no model of ours. Every set is measured by their groups."""
    reading_protected: tuple[str, ...] = ()
    """Computed columns that read a protected one, and so are in no rule either."""
    large: LargeSource | None = None
    score_column: str | None = None
    outputs_id: tuple[str, ...] = ()
    """The hash of the model's scores, if they do not follow from stored trees alone."""
    fitted_to_scores: bool = False
    """Whether the trees stored as the imported model's are ours, fitted to its scores."""
    has_labels: bool = True
    """False when the model's decisions stand in for labels."""
    gap_rows: int = 0
    event_log: EventLog | None = None
    computed: Computed | None = None
    derived_time: RowColumn | None = None
    """What gives the time column, which is stored like a source column, if the source has none."""
    """The columns that Rulewood added to the source's. They count among the source columns."""

    def source(self, kind: Kind) -> KindRecord:
        """What a kind is mined from. One that only describes has the features of `business`."""
        return self.kinds["model" if kind == "model" else "business"]

    def route(self, kind: Kind) -> "Route":
        """Say where the splits of one kind of rules come from."""
        if self.kinds[kind].trees == "own":
            return "fitted_to_labels"
        return "fitted_to_scores" if self.fitted_to_scores else "model_trees"

    @property
    def n_rows(self) -> int:
        return self.train_rows + self.test_rows + self.gap_rows

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(count.label for count in self.classes)

    def sentences(self, names: Collection[str]) -> dict[str, str]:
        """Say in words what each computed column among `names` is."""
        sentences = self.computed.sentences if self.computed else {}
        return {name: sentence for name, sentence in sentences.items() if name in names}

    def computed_from(self, names: Collection[str]) -> list[str]:
        """Name the computed columns that read any of `names`, also by way of a computed time."""
        if (time := self.derived_time) and not set(names).isdisjoint(time.reads):
            names = [*names, time.name]
        return self.computed.computed_from(names) if self.computed else []

    def stored_name(self, source_name: str) -> str:
        """A column's name in the tables, which differs where SQL could not keep the user's."""
        return self.renamed_columns.get(source_name, source_name)

    def outputs_among(self, names: Collection[str]) -> list[str]:
        """Pick the model's own `_predicted` and `_score`, unless a source column is meant by that name."""
        return [
            name for name in ("_predicted", "_score") if name in names and name not in self.renamed_columns
        ]

    def source_name(self, stored_name: str) -> str:
        return next(
            (own for own, stored in self.renamed_columns.items() if stored == stored_name), stored_name
        )

    def named_column(self, setting: str, name: str) -> str:
        """Find the source column that a setting names, by its own name or the one that it has in the tables."""
        if self.source_name(name) not in (columns := self.source_columns):
            raise RulewoodError(
                f"{setting} names {name!r}, which is not a column.{suggestion(name, columns)} "
                f"The columns are {listing(columns)}."
            )
        return self.source_name(name)

    @property
    def source_columns(self) -> dict[str, str]:
        """The SQL type of each source column, by the user's name for it."""
        return {self.source_name(name): kind for name, kind in self.column_types.items()}


def check_name(name: str) -> None:
    # A trailing underscore would run into the `__` that starts a table's suffix.
    if len(name) > MAX_NAME_LENGTH or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name):
        raise RulewoodError(
            f"{name[:100]!r} cannot name a model, whose tables are named after it. Start with a letter, and use "
            f"up to {MAX_NAME_LENGTH} ASCII letters and digits with single underscores between, as in 'churn_v2'."
        )
