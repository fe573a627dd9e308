"""What `add_model` and `list_models` say of one model."""

from typing import Literal

from rulewood.formatting import TextTable
from rulewood_sql.results.replies import Answer, Result, Sparse, Status
from rulewood_sql.store.catalog import ClassCount, Label


class PublishedSet(Result):
    ruleset_id: str
    kind: str
    engine: str
    target_class: Label | None
    n_rules: int
    n_reliable: int


class BookInfo(Result):
    name: str
    version: int
    n_rules: int
    ruleset_id: str | None
    """None while it does not fit the model; the notes say why."""


class BatchInfo(Result):
    name: str
    first_row_id: int
    n_rows: int
    n_labelled: int


class ModelInfo(Result):
    """A stored model. Its columns and classes are given only when it is asked for by name."""

    name: str
    target: str
    library: str
    imported: bool
    """False when the workspace trained the model."""
    route: dict[str, str] = {}
    """For each kind of rules: model_trees, or our LightGBM fitted_to_scores or fitted_to_labels."""
    score_column: Sparse[str | None] = None
    positive_label: Label | None
    train_rows: int
    test_rows: int
    gap_rows: Sparse[int | None] = None
    """Rows of an event log that are neither Train nor Test."""
    holdout_basis: dict[str, str]
    """For each kind of rules."""
    tables: list[str]
    rulesets: list[PublishedSet] = []
    books: Sparse[list[BookInfo]] = []
    batches: Sparse[list[BatchInfo]] = []
    manual_rules: Sparse[list[str]] = []
    """Each as it was written, cut short if it is long."""
    classes: Sparse[list[ClassCount]] = []
    columns: Sparse[dict[str, str]] = {}
    """The source columns of `NAME__rows`, with their SQL types."""
    more_columns: Sparse[int | None] = None
    """How many columns are not listed; `DESCRIBE` gives them all."""
    unused_columns: Sparse[dict[str, str]] = {}
    """Source columns that no rule will use, each with the reason."""
    ordered_columns: Sparse[dict[str, list[Label]]] = {}
    """The labels, lowest first, of the columns that rules read in ranges."""
    renamed_columns: Sparse[dict[str, str]] = {}
    """For a source column whose name would clash in SQL, its name in the tables."""
    id_column: Sparse[str | None] = None
    group_column: Sparse[str | None] = None
    time_column: Sparse[str | None] = None
    entity_columns: Sparse[list[str]] = []
    protected_columns: Sparse[list[str]] = []
    split_column: Sparse[str | None] = None
    test_average_precision: float | None = None
    """The model's; with more than two classes, the mean over them."""
    test_base_rate: float | None = None
    notes: Sparse[list[str]] = []


class AddModelResult(Answer):
    message: str = ""
    status: Status = "done"
    action: Literal["added", "replaced", "unchanged"] | None = None
    model: ModelInfo | None = None

    def tables(self) -> list[TextTable]:
        notes = [note for note in self.model.notes if note not in self.message] if self.model else []
        return [TextTable("", notes=[self.message, *notes])]
