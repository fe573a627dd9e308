"""Recognising a stored model whose content id is not the one that its rows would get today.

An id also depends on the version that made it: on its training, and on what it hashed. So when the ids differ, the
stored record and rows are compared with the plan.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.frames.cells import without_blanks
from rulewood.frames.features import Feature
from rulewood.frames.times import iso_times
from rulewood.frames.zones import zoned_times
from rulewood.hashing import content_hash
from rulewood.models.storage import load_split_source
from rulewood_sql.sources.columns import to_arrow, to_frame
from rulewood_sql.sources.plan import Plan
from rulewood_sql.store.catalog import ModelRecord
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE

_ROLES = (
    "target",
    "positive_label",
    "id_column",
    "group_column",
    "time_column",
    "split_column",
    "score_column",
    "event_log",
    "computed",
    "protected_columns",
)


def has_settings_of(record: ModelRecord, plan: Plan) -> bool:
    """Whether the record has the plan's columns in the same roles, its classes, and its files or number of rows."""
    barred = {name for kind in record.kinds.values() for name in kind.barred_columns}
    features = {name for kind in record.kinds.values() for name in kind.features}
    files = plan.sampled.source.file_digests if plan.sampled else None
    return (
        all(getattr(record, role) == getattr(plan, role) for role in _ROLES)
        and list(record.source_columns) == list(plan.frame.columns)
        and record.labels == plan.classes
        and record.outputs_id == plan.outputs_id
        and record.unused_columns.keys() == plan.unused_columns.keys()
        and barred == features.intersection(plan.set_aside)
        and record.ordered_columns == plan.orders
        and {name: (kind.trees, kind.holdout_basis) for name, kind in record.kinds.items()} == plan.sources
        and (record.large.file_digests if record.large else None) == files
        and (files is not None or record.n_rows == len(plan.frame))
    )


def holds_content_of(model: StoredModel, plan: Plan) -> bool:
    """Whether the model is the plan's, but for the trees and the random split that Rulewood itself made."""
    return has_settings_of(model.record, plan) and _has_trees_of(model, plan) and _has_rows_of(model, plan)


def lacks_conversions_of(model: StoredModel, plan: Plan) -> bool:
    """Whether the plan's cells need conversions other than those that the model's exports make."""
    needed = plan.schema.needed_conversions()
    return bool(needed) and needed != model.schema().needed_conversions()


def _has_trees_of(model: StoredModel, plan: Plan) -> bool:
    if plan.imported and model.ensemble("imported").digest != plan.imported.ensemble.digest:
        return False
    fitted_here = model.path / f"{plan.sources['business'][0]}.ensemble"
    own = load_split_source(fitted_here)[0] if plan.own_features else ()
    return _kinds(own) == _kinds(plan.own_features)


def _kinds(features: Iterable[Feature]) -> dict[str, str]:
    return {feature.name: feature.kind for feature in features}


def _has_rows_of(model: StoredModel, plan: Plan) -> bool:
    row_ids = plan.sampled.row_ids if plan.sampled else np.arange(len(plan.frame))
    _, stored, given = np.intersect1d(model.row_ids(), row_ids, assume_unique=True, return_indices=True)
    same_split = np.array_equal(model.is_test[stored], plan.is_test[given])
    if not same_split and plan.sources["model"][1] == "provided":
        return False
    if plan.sampled:
        # The files are the same. A sample is drawn from each side, so only under one split is it comparable.
        return not same_split or np.array_equal(model.row_ids(), row_ids)
    with pq.ParquetFile(model.path / ROWS_FILE) as file:
        return all(
            _has_cells(file.read([model.record.stored_name(name)]).column(0), plan, name)
            for name in plan.frame.columns
        ) and np.array_equal(model.label_codes(), plan.labels)


def _has_cells(stored: pa.ChunkedArray, plan: Plan, name: str) -> bool:
    if plan.schema.columns[name].is_written_time and not pa.types.is_timestamp(stored.type):
        # Earlier versions kept a file's times as text.
        read = zoned_times if plan.frame[name].dt.tz else iso_times
        times = read(without_blanks(stored.to_pandas()))
        return times is not None and _cells_hash(to_arrow(times)) == _cells_hash(to_arrow(plan.frame[name]))
    return _cells_hash(stored) == _cells_hash(to_arrow(plan.frame[name]))


def _cells_hash(column: pa.Array | pa.ChunkedArray) -> str:
    """Arrow's own `equals` takes a NaN inside a series for a difference."""
    return content_hash(to_frame(pa.table({"cells": column})))
