"""All that happens to the user's rows before the trees get them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools
from rulewood.errors import RulewoodError, UnreadableModelError
from rulewood.frames.align import check_column_count, match_columns
from rulewood.models.preprocessing.columns import FLOAT64, OBJECT, Column, Curve, Source, Values, cell_key
from rulewood.models.preprocessing.dummies import find_dummies
from rulewood.models.preprocessing.tracing import TracedColumns, check_step, trace
from rulewood.models.reader import Reader
from rulewood.rules import Columns
from rulewood.rules.columns import as_frame

# Transformers refuse infinities. This goes the same way at every split, and leaves room to be scaled.
_HUGE = 1e30


@dataclass(frozen=True, eq=False)
class Preparation:
    steps: Sequence[Any]
    names: Sequence[str] | None
    """What the first step calls its columns."""
    given: TracedColumns
    """What the first step takes."""
    made: TracedColumns
    """What the trees take."""

    @property
    def sources(self) -> list[Source]:
        """The user's columns that reach the trees, in the order of the first step."""
        reaching = {column.source for column in self.made.columns}
        return list(
            dict.fromkeys(column.source for column in self.given.columns if column.source in reaching)
        )

    def example(self, frame: pd.DataFrame, names: Sequence[str], combinations: bool) -> pd.DataFrame:
        """Rows under the trees' `names` with every label that reaches them, for a reader to learn from.

        With `combinations`, the labels that pass through stay together in their rows.
        """
        rows, columns = Columns(frame), {}
        for name, column in zip(names, self.made.columns, strict=True):
            cells: Any = np.zeros(1)
            if column.is_encoded:
                cells = np.unique(column.of_cells(np.array([*column.source.labels, np.nan], dtype=object)))
                cells = cells.astype(column.dtype) if column.dtype.kind in "iu" else cells
            elif not column.operations:
                cells = rows.series(column.source.name)
                cells = cells if combinations else cells.drop_duplicates()
            elif column.keeps_values:
                codes, distinct = _distinct(rows, column.source)
                cells = column.of_cells(distinct)[np.append(codes, -1) if combinations else slice(None)]
            columns[name] = pd.Series(cells).infer_objects().array
        size = max(map(len, columns.values()))
        repeated = {name: cells.take(np.arange(size) % len(cells)) for name, cells in columns.items()}
        return pd.DataFrame(repeated, copy=False)

    def refusals(self, aligned: pd.DataFrame) -> dict[str, Bools]:
        """For each column with labels that an encoder refuses, the rows that hold them."""
        rows, sources, refused = Columns(aligned), self.sources, dict[str, Bools]()
        for column in self.made.strict:
            if column.source in sources:
                codes, cells = _distinct(rows, column.source)
                if (unknown := column.refuses(cells)[codes]).any():
                    refused[column.source.name] = unknown | refused.get(column.source.name, False)
        return refused

    def transform(self, aligned: pd.DataFrame) -> Any:
        """The rows after the pipeline's own transformers."""
        for name, refused in self.refusals(aligned).items():
            raise RulewoodError(
                f"Column {name!r} holds {aligned[name][refused].tolist()[0]!r}, which the pipeline's encoder "
                "never saw and refuses. Drop those rows, or fit the encoder with another handle_unknown."
            )
        rows = self._first_input(aligned)
        # The steps warn of unknown labels and empty columns, as they did when the user ran them.
        with warnings.catch_warnings(action="ignore"):
            for step in self.steps:
                try:
                    rows = step.transform(rows)
                except (ValueError, TypeError) as error:
                    raise RulewoodError(
                        f"The pipeline's {type(step).__name__} refuses the rows: {str(error).splitlines()[0]} "
                        "Prepare them as for training."
                    ) from error
        return rows

    def _first_input(self, aligned: pd.DataFrame) -> Any:
        rows, sources, columns = Columns(aligned), set(self.sources), []
        for column in self.given.columns:
            source = column.source
            if source not in sources:  # Any value that the steps take will do.
                filler = np.array([next(iter(source.labels), 0)], dtype=object)
                cells = np.repeat(column.of_cells(filler), len(rows))
            elif column.operations or source.is_text:
                codes, distinct = _distinct(rows, source)
                cells = column.of_cells(distinct)[codes]
            else:
                gap = source.stand_in if isinstance(source.stand_in, int | float) else np.nan
                cells = np.nan_to_num(rows.numbers(source.name), nan=gap, posinf=_HUGE, neginf=-_HUGE)
                if np.isnan(cells).any() and source.gap is not np.nan:
                    cells = np.where(np.isnan(cells), np.array(source.gap, dtype=object), cells)
                    columns.append(pd.Series(cells, dtype=object))
                    continue
            if column.operations or not source.is_text:
                cells = _narrowed(cells.astype(np.float64), column.dtype)
            columns.append(pd.Series(cells, dtype=cells.dtype, copy=False))
        frame = pd.DataFrame(dict(zip(self.names or range(len(columns)), columns, strict=True)), copy=False)
        if self.given.sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix(frame.to_numpy())
        return frame


def input_columns(steps: Sequence[Any], reader: Reader) -> tuple[tuple[str, ...] | None, int]:
    """The names, if any, and the number of the columns that the first step or else the model was fitted on."""
    for step in steps:
        check_step(step)
    first = next((step for step in steps if hasattr(step, "n_features_in_")), None)
    if first is None:
        return reader.names, reader.n_features
    # category_encoders lists positions as names when it was fitted on an array.
    names = tuple(name for name in getattr(first, "feature_names_in_", ()) if isinstance(name, str))
    return names or None, first.n_features_in_


def find_preparation(steps: Sequence[Any], reader: Reader, X: Any) -> tuple[Preparation, Any] | None:
    """The preparation and `X` as a frame; None when the trees read the columns of `X` themselves."""
    names, count = input_columns(steps, reader)
    frame = None if X is None else as_frame(X, names or ())
    dummies = {}
    if names and frame is not None:
        dummies = find_dummies(names, frame, lost_spaces=not steps and reader.library == "lightgbm")
    if not steps and not dummies:
        return None
    if frame is not None and not names:
        check_column_count(count, list(frame.columns))
    wanted = names or ([f"x{at}" for at in range(count)] if frame is None else list(frame.columns))
    columns = [dummies.get(name) or _plain_column(name, wanted, frame) for name in wanted]
    given = TracedColumns(columns, sparse=hasattr(X, "toarray"))
    preparation = Preparation(steps, names, given, trace(steps, given))
    if len(preparation.made.columns) != reader.n_features:
        raise RulewoodError(
            f"The pipeline's steps give {len(preparation.made.columns)} columns, but its model reads "
            f"{reader.n_features}. Fit the pipeline as a whole."
        )
    if frame is not None:
        match_columns([source.name for source in preparation.sources], list(frame.columns))
        _check_curves(preparation.made.columns, Columns(frame))
    return preparation, frame


def _check_curves(columns: Sequence[Column], rows: Columns) -> None:
    """Refuse rows that a step such as a logarithm turns into missing values, which no threshold can state."""
    for column in columns:
        if not column.is_encoded and any(isinstance(step, Curve) for step in column.operations):
            numbers = rows.numbers(column.source.name)
            if (outside := numbers[column.is_undefined(numbers)]).size:
                raise UnreadableModelError(
                    f"Column {column.source.name!r} holds {outside[0]}, for which a step of the pipeline has "
                    "no value. Drop those rows, or make such cells missing."
                )


def _plain_column(name: str, names: Sequence[str], frame: pd.DataFrame | None) -> Column:
    if frame is None:
        return Column(Source(name), FLOAT64)
    if name not in frame.columns:
        try:
            (name,) = match_columns([name], [column for column in frame.columns if column not in names])
        except RulewoodError:  # It is an error only if the column reaches the trees.
            return Column(Source(name), FLOAT64)
    cells = frame[name]
    dtype = getattr(cells.dtype, "numpy_dtype", cells.dtype)
    source = Source(name, dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else OBJECT)
    if cells.dtype == object:
        source.gaps.update(map(cell_key, cells[cells.isna()].tolist()))
    return Column(source, source.dtype)


def _distinct(rows: Columns, source: Source) -> tuple[Any, Values]:
    """A code for each row and the cell of each code, with the missing one last."""
    codes, labels = rows.labels(source.name)
    return codes, np.array([*labels, source.gap], dtype=object)


@np.errstate(over="ignore", invalid="ignore")
def _narrowed(numbers: Values, dtype: np.dtype[Any]) -> Values:
    """Numbers in the user's own type, if that type makes a scaler work in float32."""
    if dtype == np.float32 or (dtype.itemsize <= 2 and dtype.kind in "iuf"):
        narrow = numbers.astype(dtype)
        return narrow if dtype.kind == "f" or (narrow == numbers).all() else numbers
    return numbers
