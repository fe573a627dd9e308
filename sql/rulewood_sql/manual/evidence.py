"""The rows that a manual rule can be judged on: a model's Test rows, and each labelled batch."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.config import RulesConfig
from rulewood.dataset import Rows
from rulewood.frames.repeats import row_hashes
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.rules import Columns, Label
from rulewood.scoring.evaluate import RowCounter
from rulewood.scoring.truth import Side
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.model import StoredModel

TEST = "test"
MANUAL_CONFIG = RulesConfig()

# When this share of the Test rows equals a Train row, equal cells no longer show that two rows are one.
_COMMON_REPEATS = 0.5


@dataclass(frozen=True, eq=False)
class Evidence:
    batch: Batch | None
    """None for the Test rows."""
    key: str
    rows: Rows

    @property
    def name(self) -> str:
        return TEST if self.batch is None else self.batch.name


def _labels_key(labels: Ints) -> str:
    """Rows are known by their run of labels, which another model, column or spelling of a class leaves alone."""
    return content_hash(pd.factorize(labels[labels != NO_LABEL])[0].astype(np.int16))


class Judge:
    """One model's rows and batches, read on demand."""

    def __init__(self, model: StoredModel) -> None:
        self.store, self.entry, self.record, self.folder = model.store, model.entry, model.record, model
        self._fresh: dict[str, Bools] = {}
        self._counters: dict[tuple[str | None, Label], RowCounter] = {}

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The columns that a rule may read."""
        kinds = self.record.kinds.values()
        barred = {name for kind in kinds for name in kind.barred_columns}
        return tuple(dict.fromkeys(name for kind in kinds for name in kind.features if name not in barred))

    @cached_property
    def _labels(self) -> Ints:
        return self.folder.label_codes()

    @cached_property
    def _is_test(self) -> Bools:
        return np.asarray(self.folder.splits().to_pandas() == TEST)

    def sides(self, columns: Collection[str]) -> tuple[Rows, Rows]:
        """Train and Test."""
        frame = self.folder.frame(self._with_group(columns))
        return _some(frame, self._labels, ~self._is_test), _some(frame, self._labels, self._is_test)

    def key(self, batch: Batch | None) -> str:
        """The ledger's name for a batch, or with None for the Test rows."""
        if batch is None:
            return _labels_key(self._labels[self._is_test])
        return _labels_key(self.folder.batch_rows(batch, ())[1])

    def of_batch(self, batch: Batch, columns: Collection[str]) -> Rows:
        """The batch, with no label on a row that the model or an earlier batch already holds."""
        frame, labels = self.folder.batch_rows(batch, self._with_group(columns))
        return Rows(frame, np.where(self._is_fresh(batch), labels, NO_LABEL))

    def counter(self, batch: Batch | None, target_class: Label) -> RowCounter:
        """Counts rules on a batch, or with None on the Test rows, beside the rows that their author could see."""
        key = (batch.name if batch else None, target_class)
        if key not in self._counters:
            if batch is None:
                # Copies are told by the same columns as in mining, so that a rule gets the same p-value.
                features = self.record.kinds["business"].features
                earlier, rows = self.sides([*features, *self.features])
            else:
                features, rows = self.features, self.of_batch(batch, self.features)
                earlier = Rows(self.folder.frame(self._with_group(features)), self._labels)
            train, test = (self.side(each, target_class) for each in (earlier, rows))
            self._counters[key] = RowCounter(
                train, test if test.labelled.any() else None, MANUAL_CONFIG, features
            )
        return self._counters[key]

    def side(self, rows: Rows, target_class: Label) -> Side:
        return Side(rows, target_class, self.record.labels, self.record.group_column)

    def _is_fresh(self, batch: Batch) -> Bools:
        if not self._fresh:
            names = self.features
            seen = pd.Series(row_hashes(Columns(self.folder.frame(names)), names))
            tells = not seen[self._is_test].isin(seen[~self._is_test]).mean() >= _COMMON_REPEATS
            seen = seen[self._labels != NO_LABEL]
            for each in self.entry.batches:
                frame, labels = self.folder.batch_rows(each, names)
                hashes = pd.Series(row_hashes(Columns(frame), names))
                self._fresh[each.name] = ~(hashes.isin(seen).to_numpy() & tells)
                seen = pd.concat([seen, hashes[labels != NO_LABEL]])
        return self._fresh[batch.name]

    def _with_group(self, columns: Collection[str]) -> list[str]:
        group = self.record.group_column
        return list(dict.fromkeys([*columns, *([] if group is None else [group])]))


def _some(frame: pd.DataFrame, labels: Ints, chosen: Bools) -> Rows:
    return Rows(frame[chosen].reset_index(drop=True), labels[chosen])
