"""`_score` and `_predicted` for new rows, from a model's score column or its stored trees.

The workspace keeps no model that it could call, and trees do not say how their leaves become a score. So each
usual way is tried on stored rows, and one is used only if it gives what the model itself gave there.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, logit, softmax

from rulewood.arrays import Floats
from rulewood.errors import RulewoodError
from rulewood.models import Ensemble, load_ensemble
from rulewood.models.leaf_sums import leaf_sums
from rulewood.models.training import chance_of, rounded_offsets
from rulewood.rules import Columns
from rulewood_sql.sources.columns import OUTPUT_COLUMNS, to_frame
from rulewood_sql.sources.outputs import Outputs
from rulewood_sql.store.catalog import ModelRecord

_CHECKED_ROWS = 1_000
# Some libraries add their leaves in 32 bits.
_TOLERANCE = 2e-6

Link = Callable[[Floats], Floats]


@dataclass(frozen=True)
class NewOutputs:
    """Computes those of the two columns that are in `names`, from the source columns in `reads`."""

    record: ModelRecord
    names: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    outputs: Callable[[pd.DataFrame], Outputs] | None = None

    def of(self, rows: pd.DataFrame) -> dict[str, pa.Array]:
        """Both columns. One that cannot be computed is null."""
        types = {"_predicted": pa.array(self.record.labels).type, "_score": pa.float64()}
        known = _columns(self.record, self.outputs(rows)) if self.outputs else {}
        return {
            name: known[name] if name in self.names else pa.nulls(len(rows), types[name]) for name in types
        }

    def of_row(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """As `of`, for one row, and without a name that a source column has."""
        found = self.of(pd.DataFrame({name: [cells[name]] for name in self.reads}, index=[0]))
        return {name: found[name][0].as_py() for name in self.record.outputs_among(found)}


def find_new_outputs(rows_file: Path, record: ModelRecord) -> NewOutputs:
    """Find the way that gives a model's stored outputs again, if there is one."""
    kind, folder = record.kinds["model"], rows_file.parent
    if record.score_column is None and record.fitted_to_scores:
        return NewOutputs(record)
    try:
        ensemble = None if record.score_column else load_ensemble(folder / f"{kind.trees}.ensemble")
    except RulewoodError:
        return NewOutputs(record)
    reads = ensemble.feature_names if ensemble else (str(record.score_column),)
    table = _spread_rows(rows_file, [*OUTPUT_COLUMNS, *map(record.stored_name, reads)])
    rows = to_frame(table.drop_columns(list(OUTPUT_COLUMNS))).set_axis(list(reads), axis="columns")
    if ensemble is None:
        ways = (partial(_from_column, record, is_turned) for is_turned in (False, True))
    else:
        scores = to_frame(_spread_rows(folder / f"{kind.trees}.scores.parquet", None)).to_numpy()
        links = _links(ensemble, leaf_sums(ensemble, rows), scores, is_own=kind.trees == "own")
        ways = (partial(_from_trees, record, ensemble, link) for link in links)
    for way in ways:
        again = _columns(record, way(rows))
        if _are_close(np.asarray(again["_score"]), np.asarray(table["_score"])):
            # A model with a cut of its own may agree on every checked row, and still differ on others.
            decides = not (folder / f"{kind.trees}.decisions.npy").exists()
            decides = decides and again["_predicted"].to_pylist() == table["_predicted"].to_pylist()
            return NewOutputs(record, OUTPUT_COLUMNS if decides else ("_score",), reads, way)
    return NewOutputs(record)


def _spread_rows(path: Path, names: list[str] | None) -> pa.Table:
    with pq.ParquetFile(path) as file:
        size = file.metadata.num_rows
        wanted, first, parts = np.unique(np.linspace(0, size - 1, _CHECKED_ROWS).astype(np.int64)), 0, []
        for part in file.iter_batches(columns=names):
            parts.append(part.take(wanted[(wanted >= first) & (wanted < first + len(part))] - first))
            first += len(part)
    table = pa.Table.from_batches(parts)
    return table.select(names) if names else table


def _columns(record: ModelRecord, outputs: Outputs) -> dict[str, pa.Array]:
    return dict(zip(OUTPUT_COLUMNS, outputs.as_columns(record.labels, record.positive_label), strict=True))


def _are_close(ours: Floats, theirs: Floats) -> bool:
    return bool((np.abs(ours - theirs) <= _TOLERANCE * max(1.0, np.abs(theirs).max())).all())


def _from_column(record: ModelRecord, is_turned: bool, rows: pd.DataFrame) -> Outputs:
    given, classes = Columns(rows).numbers(str(record.score_column)), record.kinds["model"].score_classes
    scores = np.column_stack([1 - given, given]) if len(classes) == 2 else given[:, None]
    return Outputs(classes, scores, shown=1 - given if is_turned else given)


def _from_trees(record: ModelRecord, ensemble: Ensemble, link: Link, rows: pd.DataFrame) -> Outputs:
    classes, scores = record.kinds["model"].score_classes, link(leaf_sums(ensemble, rows))
    return Outputs(classes, np.column_stack([1 - scores, scores]) if len(classes) == 2 else scores)


def _links(ensemble: Ensemble, sums: Floats, scores: Floats, *, is_own: bool) -> Iterator[Link]:
    """Ways from the sums of leaves to scores. Those with nothing fitted come first, as they keep ties exact."""
    if not (np.isfinite(sums).all() and np.isfinite(scores).all()):
        return
    if scores.shape[1] > 2:
        if sums.shape == scores.shape:
            offsets = np.log(scores.clip(1e-300)) - sums
            offsets = np.median(offsets - offsets[:, :1], axis=0)
            yield lambda new: softmax(new + offsets, axis=1)
        return
    if sums.shape[1] > 1:
        return
    own, wanted = sums[:, 0], scores[:, -1]
    if is_own:
        # Our LightGBM's log-odds are shifted if it trained on a sample.
        offset = rounded_offsets(np.median(logit(wanted) - own))
        yield lambda new: chance_of(new + offset)
    yield lambda new: new / ensemble.n_trees
    yield expit
    # A line through a few points would fit whatever the model does.
    if len(np.unique(own)) >= 8:
        line = np.polyfit(own, wanted, 1)
        yield lambda new: line[0] * new + line[1]
        if wanted.min() >= 0 and wanted.max() <= 1:
            odds = np.polyfit(own, logit(wanted.clip(1e-12, 1 - 1e-12)), 1, w=wanted * (1 - wanted) + 1e-9)
            yield lambda new: expit(np.polyval(odds, new))
