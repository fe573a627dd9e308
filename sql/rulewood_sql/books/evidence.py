"""The rows that a manual rule can be judged on: a model's Test rows, or a labelled batch.

Wherever a function takes a batch, None stands for the Test rows.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.dataset import Rows
from rulewood.frames.repeats import row_hashes
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.rules import Columns, RuleSet
from rulewood.rules.columns import NumberFormats
from rulewood.rules.expression import SqlType
from rulewood.scoring.evaluate import Counts, RowCounter
from rulewood.scoring.truth import Side, coded_labels
from rulewood_sql.sqltext.names import named_columns
from rulewood_sql.store.book_records import TEST
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.model import StoredModel
from rulewood_sql.tables.schema import class_type

# When this share of the Test rows equals a Train row, equal cells no longer show that two rows are one.
_COMMON_REPEATS = 0.5

# By content ids, which never stand for other rows.
_rows_keys: dict[tuple[str, str | None], str] = {}


def name_of(batch: Batch | None) -> str:
    return TEST if batch is None else batch.name


def rows_key(model: StoredModel, batch: Batch | None) -> str:
    """Name some rows in the ledger by a hash of their label sequence.

    Another model, other columns or another spelling of a class leave that hash as it is.
    """
    content = model.entry.content_id, None if batch is None else batch.content_id
    # A damaged batch is read again, and so named, whatever this process remembers of it.
    if content not in _rows_keys or (batch and not is_whole(model.store.batches / batch.content_id)):
        labels = model.label_codes()[model.is_test] if batch is None else model.batch_rows(batch, ())[1]
        _rows_keys[content] = content_hash(pd.factorize(labels[labels != NO_LABEL])[0].astype(np.int16))
    return _rows_keys[content]


class Evidence:
    """One model's held-out rows. A batch is read only when a rule needs it, and then once."""

    def __init__(self, model: StoredModel) -> None:
        self.model, self.record = model, model.record
        self._columns: dict[str, pd.Series] = {}
        self._batches: dict[str, Rows] = {}
        self._counters: dict[object, RowCounter] = {}
        self._held_out: dict[object, tuple[Bools, Ints]] = {}

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The columns that mined rules may read."""
        kinds = self.record.kinds.values()
        barred = {name for kind in kinds for name in kind.barred_columns}
        return tuple(dict.fromkeys(name for kind in kinds for name in kind.features if name not in barred))

    @cached_property
    def readable(self) -> dict[str, SqlType]:
        """The SQL type of each column that a written rule may read, by the rule's name for it."""
        record = self.record
        outputs = {"_score": "DOUBLE", "_predicted": class_type(record)}
        types = outputs | record.source_columns
        return {
            name: cast(SqlType, kind)
            for name, kind in types.items()
            if record.stored_name(name) not in self.closed
        }

    @cached_property
    def closed(self) -> dict[str, str]:
        """Why no rule may read a column, by its name in the tables."""
        record = self.record
        in_target = (
            [record.target_column]
            if record.target_column
            else named_columns(record.target, record.source_columns)
        )
        outcome, bookkeeping = "is not known when a rule runs", "Rulewood gives, and new rows do not have"
        barred = (name for kind in record.kinds.values() for name in kind.barred_columns)
        reasons = dict.fromkeys(barred, "is kept out of every rule of this model")
        reasons |= dict.fromkeys(in_target, f"gives the target, and {outcome}")
        if record.large:
            converted = (
                name
                for name, each in self.model.schema().columns.items()
                if each.conversions and each.conversions.is_needed
            )
            reasons = (
                dict.fromkeys(converted, "holds untidy cells, and a large table is not converted") | reasons
            )
        reasons |= dict.fromkeys(record.reading_protected, "is computed from a protected column")
        reasons |= dict.fromkeys(record.protected_columns, "is protected, and so in no rule")
        if record.split_column:
            reasons[record.split_column] = "only says which rows are Test"
        closed = {record.stored_name(name): why for name, why in reasons.items() if name not in self.features}
        closed |= {"_label": f"is the target, and {outcome}", "_split": bookkeeping, "row_id": bookkeeping}
        for name in ("_score", "_predicted"):
            if name in record.renamed_columns:
                closed[name] = f"the data has too. Write {record.stored_name(name)} for the data's column"
            elif record.large:
                closed[name] = (
                    "is known only for a sample of this table. Read a column of scores in the table"
                )
        return closed

    @cached_property
    def number_formats(self) -> NumberFormats:
        columns = self.model.schema().columns
        return tuple((name, known) for name in self.features if (known := columns[name].number_format))

    @cached_property
    def labels(self) -> Ints:
        return self.model.label_codes()

    @cached_property
    def has_test(self) -> bool:
        """Whether there are Test labels that the model did not train on."""
        may_have_seen = self.record.kinds["business"].holdout_basis == "split_model_may_have_seen"
        return not may_have_seen and bool((self.labels[self.model.is_test] != NO_LABEL).any())

    def frame(self, names: Collection[str]) -> pd.DataFrame:
        """Read some columns of the model's stored rows, each column once."""
        if unread := [name for name in names if name not in self._columns]:
            self._columns |= {str(name): column for name, column in self.model.frame(unread).items()}
        return pd.DataFrame({name: self._columns[name] for name in names}, copy=False)

    def n_labelled(self, batch: Batch, weight_column: str | None) -> int:
        """Count the rows of a batch that are evidence. None are if one of them lacks its weight."""
        if not (n_fresh := int(self._fresh[batch.name].sum())) or weight_column is None:
            return n_fresh
        weights = Columns(self.model.batch_rows(batch, [weight_column])[0]).numbers(weight_column)
        weights = weights[self._fresh[batch.name]]
        return n_fresh if (np.isfinite(weights) & (weights >= 0)).all() and weights.any() else 0

    def rule_keys(self, ruleset: RuleSet, batch: Batch | None, counts: Counts) -> list[str]:
        """Name each rule's test in the ledger. Rules that pick the same rows for one class are one, however written.

        `counts` is of the set on all Train and Test rows.
        """
        all_fired, label = self.held_out(ruleset, batch)
        weight_column, keys = ruleset.config.value.weight_column, []
        for position, (rule, fired) in enumerate(zip(ruleset, all_fired.T, strict=True)):
            parts: list[object] = [fired, label]
            if weight_column is not None:
                parts.append(weight_column)
            if batch is None and self.record.large and (test := counts.test):
                # Two rules can agree on the stored sample and differ on the other rows.
                parts.append(np.bincount(test.label, test.rows * test.fired[:, position]))
            if rule.exempts:
                parts.append(["the other side"])
            keys.append(content_hash(*parts)[:16])
        return keys

    def held_out(self, ruleset: RuleSet, batch: Batch | None) -> tuple[Bools, Ints]:
        """Where a set's rules fire on the rows that may judge it, and 1 for each of those that has its class."""
        if (key := (name_of(batch), tuple(rule.conditions for rule in ruleset))) not in self._held_out:
            names = list(dict.fromkeys(name for rule in ruleset for name in rule.columns))
            if batch is None:
                frame, labels = self.frame(names), np.where(self.model.is_test, self.labels, NO_LABEL)
            else:
                frame, labels = (rows := self._rows(batch, names)).frame[names], rows.labels
            known = labels != NO_LABEL
            # Only the last is kept, as it may be large.
            self._held_out = {
                key: (ruleset.fires(Columns(frame[known].reset_index(drop=True))), labels[known])
            }
        fired, labels = self._held_out[key]
        return fired, coded_labels(labels, self.record.labels, ruleset.target_class)

    def count_batch(self, ruleset: RuleSet, batch: Batch) -> Counts:
        """Count a set on a batch's new rows, beside the stored rows, which are all that its author could see."""
        weight = ruleset.config.value.weight_column
        read = self._read_columns([weight, *(name for rule in ruleset for name in rule.columns)])
        key = batch.name, ruleset.target_class, weight, frozenset(read)
        if key not in self._counters:
            earlier, rows = Rows(self.frame(read), self.labels), self._rows(batch, read)
            train, test = (
                Side(each, ruleset.target_class, self.record.labels, self.record.group_column)
                for each in (earlier, rows)
            )
            self._counters[key] = RowCounter(train, test, ruleset.config, self.features)
        return self._counters[key].count(ruleset)

    def _rows(self, batch: Batch, names: Collection[str]) -> Rows:
        """A batch's new rows, with at least the features and these columns."""
        held = self._batches.get(batch.name)
        if held is None or not set(names) <= set(held.frame):
            read = self._read_columns([*names, *(held.frame if held else ())])
            frame, labels = self.model.batch_rows(batch, read)
            self._batches[batch.name] = Rows(frame, np.where(self._fresh[batch.name], labels, NO_LABEL))
        return self._batches[batch.name]

    def _read_columns(self, others: Collection[Any]) -> list[str]:
        return list(dict.fromkeys([*self.features, *filter(None, [self.record.group_column, *others])]))

    @cached_property
    def _fresh(self) -> dict[str, Bools]:
        """For each labelled batch, its labelled rows that neither the model nor an earlier batch holds."""
        names, is_test = self.features, self.model.is_test
        batches = [batch for batch in self.model.entry.batches if batch.n_labelled]
        parts = [(self.frame(names), self.labels), *(self.model.batch_rows(each, names) for each in batches)]
        hashes = [row_hashes(Columns(frame), names) for frame, _ in parts]
        labelled = np.concatenate([labels != NO_LABEL for _, labels in parts])
        sizes = [len(each) for each in hashes]
        fresh = labelled
        if not pd.Series(hashes[0][is_test]).isin(hashes[0][self.model.is_train]).mean() >= _COMMON_REPEATS:
            part = pd.Series(np.repeat(np.arange(len(parts)), sizes))
            fresh = np.asarray(part.where(labelled).groupby(np.concatenate(hashes)).transform("min") == part)
            fresh = fresh & labelled
        pieces = np.split(fresh, np.cumsum(sizes)[:-1])[1:]
        return {batch.name: piece for batch, piece in zip(batches, pieces, strict=True)}
