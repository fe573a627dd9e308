"""What a call mines: which rows, with which outcome. Engines, verdicts, cache and tables are the same for all."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rulewood.config import RulesConfig
from rulewood.errors import NotFoundError, listing, suggestion
from rulewood.hashing import content_hash
from rulewood.rules import Label
from rulewood.scope import Scope
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import release_rows

# A cached answer needs a Subject, and must not wait for the code that reads trees.
if TYPE_CHECKING:
    from rulewood.dataset import Dataset, Rows
    from rulewood.frames.features import Feature


@dataclass(frozen=True, eq=False)
class Subject:
    """Rows and an outcome to mine. Making one reads no rows: only `load` does, and a cached answer skips it."""

    config: RulesConfig
    fingerprint: str
    classes: tuple[Label, ...]
    default_class: Label | None
    """None to mine each class."""
    load: Callable[[Collection[str]], Dataset]
    """Given the columns to carry beside the features."""
    scope: Scope | None = None


@dataclass(frozen=True, eq=False)
class Sides:
    """Train and Test rows, each with its `row_ids`, and with `labels` as positions in the subject's classes."""

    train: Rows
    test: Rows
    notes: tuple[str, ...] = ()
    """What every set repeats."""


def own_subject(model: StoredModel, config: RulesConfig) -> Subject:
    """The model's own Train and Test rows, with their labels."""
    record = model.record

    def load(carried: Collection[str]) -> Dataset:
        from rulewood_sql.operations.days import with_days

        dataset = model.dataset(config.kind, carried)
        release_rows()
        return dataset if config.value.alerts_per_day is None else with_days(dataset, model)

    return Subject(config, record.source(config.kind).fingerprint, record.labels, record.positive_label, load)


def scoped_subject(
    model: StoredModel,
    config: RulesConfig,
    *,
    rows: str,
    batches: Sequence[Batch],
    asked: Batch | None,
    classes: tuple[Label, ...],
    default_class: Label | None,
    sides: Callable[[Collection[str]], Sides],
    key: object = None,
) -> Subject:
    """Other rows or another outcome, on whose Train side our LightGBM is fitted for its splits.

    `rows` says in words which rows these are, and `batches` are all that `sides` reads. `key` is whatever else
    decides the sides or the outcome, beyond the model, the batches, the classes and the config.
    """
    versions = tuple(batch.version for batch in batches)
    scope = Scope(model.entry.content_id, rows, asked.name if asked else "", versions)
    fingerprint = content_hash(scope.model_id, scope.batch, versions, config.kind, classes, repr(key))

    def load(carried: Collection[str]) -> Dataset:
        from rulewood.dataset import Dataset, with_own_trees
        from rulewood.frames.orders import with_orders

        found = sides(carried)
        dataset = Dataset(
            features=mined_features(model),
            split_source=None,
            classes=classes,
            default_class=default_class,
            train=replace(found.train, frame=with_orders(found.train.frame, model.record.ordered_columns)),
            test=found.test,
            holdout_basis="split",
            fingerprint=fingerprint,
            group_column=model.record.group_column,
            groups_recur=model.record.groups_recur,
            scope=scope,
        )
        fitted = with_own_trees(dataset, config)
        # These trees are not the user's model, so their scores must not be measured as if they were.
        test = fitted.test and replace(fitted.test, scores=found.test.scores)
        return replace(fitted, test=test, fingerprint=fingerprint, notes=found.notes)

    return Subject(config, fingerprint, classes, default_class, load, scope)


def find_batch(model: StoredModel, name: str) -> Batch:
    """The stored batch of this name. Raises if there is none."""
    if batch := model.entry.batch(name):
        return batch
    names = [batch.name for batch in model.entry.batches]
    known = f"Its batches are {listing(names)}." if names else "Store one with score_data first."
    raise NotFoundError(
        f"The model {model.entry.name!r} has no stored batch {name[:100]!r}.{suggestion(name, names)} {known}"
    )


def mined_features(model: StoredModel) -> tuple[Feature, ...]:
    """The features of kind `business`, which every subject with a scope shares."""
    from rulewood.models.storage import load_split_source

    features, _ = load_split_source(model.path / f"{model.record.kinds['business'].trees}.ensemble")
    columns = model.schema().columns
    return tuple(replace(each, written=columns[each.name].number_format) for each in features)


def stored_rows(model: StoredModel, batch: Batch | None, carried: Collection[str] = ()) -> Rows:
    """All rows of a batch, or with None the model's own: the features, the group column and the `carried` columns.

    The labels are the true ones, and the ids those of the tables. The sample of a large source has its weights.
    """
    from rulewood.dataset import Rows
    from rulewood.frames.align import align_frame

    features, group = mined_features(model), model.record.group_column
    names = dict.fromkeys([*(each.name for each in features), *([group] if group else []), *carried])
    if batch is None:
        frame = align_frame(model.frame(names), features)
        return Rows(frame, model.label_codes(), row_ids=model.row_ids(), weights=model.sample_weights())
    model.check_batch_holds(batch, carried)
    frame, labels = model.batch_rows(batch, names)
    return Rows(align_frame(frame, features), labels, row_ids=np.arange(batch.n_rows) + batch.first_row_id)
