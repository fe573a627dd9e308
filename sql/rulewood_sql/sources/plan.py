"""What is decided before anything is trained or written: the rows, their sides, and the features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import Kind
from rulewood.frames.features import Feature
from rulewood.frames.schema import TableSchema
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.models import FittedModel
from rulewood.models.training import TRAINING_VERSION, large_classes
from rulewood.notes import code_of
from rulewood.rules import Label
from rulewood_sql.computed.definitions import Computed, RowColumn
from rulewood_sql.sources.outputs import Outputs, column_outputs, cut_outputs
from rulewood_sql.sources.records import FORMAT_VERSION, Basis, EventLog, LargeSource, Trees


@dataclass(frozen=True, eq=False)
class Sampled:
    """How a plan's rows stand for those of a large source."""

    source: LargeSource
    row_ids: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class Plan:
    frame: pd.DataFrame
    target: str
    is_condition: bool
    true_classes: tuple[Label, ...] | None
    classes: tuple[Label, ...]
    labels: Ints
    positive_label: Label | None
    is_test: Bools
    is_gap: Bools
    id_column: str | None
    group_column: str | None
    time_column: str | None
    split_column: str | None
    set_aside: tuple[str, ...]
    unused_columns: dict[str, str]
    schema: TableSchema
    orders: dict[str, tuple[Label, ...]]
    """Of the features whose labels have one."""
    imported: FittedModel | None
    own_features: tuple[Feature, ...]
    """Those of the model that we train; empty if we train none."""
    sources: dict[Kind, tuple[Trees, Basis]]
    notes: tuple[str, ...]
    sampled: Sampled | None = None
    has_labels: bool = True
    """False when `labels` are the model's decisions."""
    score_column: str | None = None
    scores: Floats | None = None
    """Those of the score column."""
    predicted: Outputs | None = None
    """The model's, if it had to be called to make the plan."""
    event_log: EventLog | None = None
    computed: Computed | None = None
    unseen_columns: tuple[str, ...] = ()
    """The computed columns that the user's model is not known to read."""
    derived_time: RowColumn | None = None
    protected_columns: tuple[str, ...] = ()
    reading_protected: tuple[str, ...] = ()
    """Computed columns that read a protected one."""
    protected_in_model: tuple[str, ...] = ()
    """Those of either sort that the user's model is known to read."""
    groups_recur: bool = False
    advice: str = ""
    """A better call to make. It is no part of the content."""

    @cached_property
    def is_train(self) -> Bools:
        return ~(self.is_test | self.is_gap)

    @cached_property
    def outputs(self) -> Outputs | None:
        """What the user's model says, unless that is still to be had from its trees."""
        if self.scores is None or self.score_column is None:
            return self.predicted
        if not self.has_labels:
            return cut_outputs(self.scores, self.labels)
        return column_outputs(
            self.score_column, self.scores, self.classes, self.positive_label, self.train_labels
        )

    @property
    def fits_to_scores(self) -> bool:
        """Whether the user's model has no trees that can be read, so that ours stand in for them."""
        return self.imported is None and self.outputs is not None

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.imported.ensemble.features if self.imported else self.own_features

    @property
    def all_features(self) -> tuple[Feature, ...]:
        """With the computed columns that only our own model reads."""
        names = {feature.name for feature in self.features}
        return (*self.features, *(each for each in self.own_features if each.name not in names))

    @property
    def train_labels(self) -> Ints:
        """The labels, with NO_LABEL on every row that is not Train."""
        return np.where(self.is_train, self.labels, NO_LABEL)

    @property
    def outputs_id(self) -> tuple[str, ...]:
        """What `outputs` adds to an id. Nothing, for a model that is known by its trees."""
        return (self.outputs.digest,) if self.outputs else ()

    @property
    def weights(self) -> Floats:
        """How many rows of the source each row stands for."""
        return self.sampled.weights if self.sampled else np.ones(len(self.labels))

    @cached_property
    def rows_id(self) -> str:
        """A hash of all that mining reads, apart from the trees."""
        rows: list[Any] = [self.frame, self.labels, self.is_test]
        if self.orders:
            rows.append(self.orders)
        if self.event_log or self.computed:
            rows += [
                self.is_gap,
                [each and each.model_dump_json() for each in (self.event_log, self.computed)],
            ]
        if self.protected_columns:
            rows.append({"protected": self.protected_columns})
        if self.groups_recur:
            rows.append("groups_recur")
        if self.derived_time:
            rows.append(self.derived_time.model_dump_json())
        if self.sampled:
            source = self.sampled.source
            digests = [[file.digest for file in part.files] for part in source.parts]
            rows.append([digests, source.is_test_sql, source.label_sql, source.hash_probe])
        roles = [self.id_column, self.group_column, self.time_column, self.split_column]
        # A file that lost a footer must not share the record, and so the notes, of one that had none.
        has_footer = "footer" in map(code_of, self.notes)
        return content_hash(*rows, self.classes, self.positive_label, self.true_classes, roles, has_footer)

    @cached_property
    def content_id(self) -> str:
        """A hash of all that decides the model's folder. It needs no training, so a repeat is told quickly."""
        return content_hash(
            [FORMAT_VERSION, TRAINING_VERSION, self.rows_id, self.imported and self.imported.ensemble.digest],
            [self.target, self.set_aside, sorted(self.unused_columns), self.sources],
            [(feature.name, feature.kind) for feature in self.own_features],
            # Files that have moved are another model, which shares this one's rule sets.
            self.sampled and self.sampled.source.file_digests,
            *self.outputs_id,
            # Exports repeat the conversions, so an untidy file is another model than its clean twin.
            *filter(None, [self.schema.needed_conversions()]),
            # Trees that train on a sample are not those that an earlier version trained on all rows.
            *(large_classes(self.train_labels) if self.sources["business"][0] == "own" else ()),
        )
