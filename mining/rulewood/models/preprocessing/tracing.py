"""Following each of the user's columns through scikit-learn's transformers."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, UnreadableModelError
from rulewood.hashing import content_hash
from rulewood.models.preprocessing.category_encoders import is_lookup, probe_outputs
from rulewood.models.preprocessing.columns import (
    FLOAT64,
    OBJECT,
    Arithmetic,
    Column,
    Curve,
    Fill,
    Lookup,
    Values,
    cell_key,
)
from rulewood.models.preprocessing.steps import flattened, is_a
from rulewood.rules.columns import plain_label

# The functions that are known to rise, each with the lowest number for which it has a value. No probe
# could show that of a function of the user's own.
_RISING = {
    np.log1p: -1.0,
    **dict.fromkeys((np.log, np.log2, np.log10, np.sqrt), 0.0),
    **dict.fromkeys((np.exp, np.expm1, np.cbrt, np.arcsinh, np.arctan, np.tanh), -np.inf),
}


@dataclass(frozen=True)
class TracedColumns:
    """What a step takes or gives."""

    columns: Sequence[Column]
    sparse: bool = False
    strict: tuple[Column, ...] = ()
    """An output of each encoder so far, for each column in which it refuses unknown labels."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the columns as one array."""
        return np.result_type(*{column.dtype for column in self.columns}) if self.columns else FLOAT64

    @property
    def float_dtype(self) -> np.dtype[Any]:
        return self.dtype if self.dtype.kind == "f" else FLOAT64


def trace(steps: Sequence[Any], table: TracedColumns) -> TracedColumns:
    for step in steps:
        table = _tracer(step)(step, table)
    return table


def check_step(step: Any) -> None:
    """Raise unless the step is fitted and of a kind that can be traced."""
    _tracer(step)


def _tracer(step: Any) -> Callable[[Any, TracedColumns], TracedColumns]:
    name = type(step).__name__
    # By exact class, since a subclass may transform in its own way.
    tracer = _TRACERS.get(name, _selector if is_a(step, "SelectorMixin") else None)
    if is_lookup(step):
        tracer = _category_encoder
    elif tracer is None or not type(step).__module__.startswith("sklearn."):
        raise _not_invertible(name)
    if tracer is not _function and not hasattr(step, "n_features_in_") and not hasattr(step, "prefit"):
        raise RulewoodError(f"The pipeline's {name} is not fitted. Call the pipeline's fit method first.")
    return tracer


def _not_invertible(what: str) -> RulewoodError:
    return UnreadableModelError(
        f"The pipeline's step {what} cannot be inverted, so rules cannot be stated in the raw columns. "
        "Pass the model that follows it, with the rows as that step gives them."
    )


def _output(step: Any, table: TracedColumns) -> TracedColumns:
    """An array has one type for all its columns, which decides how a later scaler rounds."""
    from sklearn.utils._set_output import _get_output_config

    if _get_output_config("transform", step)["dense"] != "default":
        return table
    dtype = table.dtype
    return replace(table, columns=[replace(column, dtype=dtype) for column in table.columns])


def _column_transformer(step: Any, table: TracedColumns) -> TracedColumns:
    columns: list[Column] = []
    strict = table.strict
    for name, transformer, _ in step.transformers_:
        chosen = [table.columns[position] for position in step._transformer_to_input_indices[name]]
        if not chosen or transformer == "drop":
            continue
        part = trace(flattened(transformer), TracedColumns(chosen, table.sparse))
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            if not weight > 0:
                raise _not_invertible(f"{name!r}, with its weight of {weight},")
            dtype = np.result_type(part.float_dtype, weight)
            weighting = Arithmetic(np.multiply, dtype.type(weight), dtype)
            part = replace(part, columns=[column.then(weighting, dtype) for column in part.columns])
        columns += map(_made_sparse, part.columns) if step.sparse_output_ else part.columns
        strict += part.strict
    return _output(step, TracedColumns(columns, bool(step.sparse_output_), strict))


def _made_sparse(column: Column) -> Column:
    return replace(column, sparse_after=len(column.operations)) if column.sparse_after is None else column


def _function(step: Any, table: TracedColumns) -> TracedColumns:
    table = _output(step, table) if step.validate else table
    if step.func is None:
        return table
    name = getattr(step.func, "__name__", type(step.func).__name__)
    if not isinstance(step.func, np.ufunc) or step.func not in _RISING or step.kw_args or table.sparse:
        raise _not_invertible(f"FunctionTransformer({name})")
    columns = []
    for column in table.columns:
        dtype = FLOAT64 if column.dtype == OBJECT else np.result_type(column.dtype, np.float16)
        columns.append(column.then(Curve(name, step.func, dtype, _RISING[step.func]), dtype))
    return replace(table, columns=columns)


def _power_or_quantile(step: Any, table: TracedColumns) -> TracedColumns:
    """Read a step that fits a rising curve to each column, by calling a copy of it that has only that one."""
    name, dtype, columns = type(step).__name__, table.float_dtype, []
    if table.sparse:
        raise _not_invertible(f"{name}, on a sparse matrix,")
    fitted = "lambdas_" if name == "PowerTransformer" else "quantiles_"
    kind = step.method if name == "PowerTransformer" else step.output_distribution
    lowest = float(np.finfo(dtype).tiny) if kind == "box-cox" else -np.inf
    for position, column in enumerate(table.columns):
        alone, numbers = copy.copy(step), getattr(step, fitted)[..., [position]]
        vars(alone).pop("feature_names_in_", None)
        vars(alone).update({fitted: numbers, "n_features_in_": 1, "standardize": False})
        curve = Curve(f"{kind} {content_hash(numbers)}", partial(_transform_column, alone), dtype, lowest)
        columns.append(column.then(curve, dtype))
    table = replace(table, columns=columns)
    return _scaler(step._scaler, table) if getattr(step, "standardize", False) else table


def _transform_column(step: Any, values: Values) -> Values:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(step.transform(values.reshape(-1, 1)))[:, 0]


def _selector(step: Any, table: TracedColumns) -> TracedColumns:
    columns = _output(step, table).columns
    return replace(table, columns=[columns[position] for position in step.get_support(indices=True)])


def _scaler(step: Any, table: TracedColumns) -> TracedColumns:
    dtype, columns = table.float_dtype, list(table.columns)
    for operation, operands in _scaler_operations(step, dtype, table.sparse):
        columns = [
            column.then(Arithmetic(operation, operand, dtype), dtype)
            for column, operand in zip(columns, np.broadcast_to(operands, len(columns)), strict=True)
        ]
    return replace(table, columns=columns)


def _scaler_operations(step: Any, dtype: np.dtype[Any], sparse: bool) -> list[tuple[np.ufunc, Any]]:
    """The scaler's operations in its own order and precision, on which the last bit depends."""
    name = type(step).__name__
    centre, scale = getattr(step, "center_", None), step.scale_
    if name == "StandardScaler":
        precision = dtype if _standardizes_in_float32() else np.float64
        centre = step.mean_.astype(precision) if step.with_mean else None
        scale = scale if scale is None or sparse else scale.astype(precision)
    operations: list[tuple[np.ufunc, Any]] = [] if centre is None else [(np.subtract, centre)]
    if name == "MinMaxScaler":
        operations = [(np.multiply, scale), (np.add, step.min_)]
    elif scale is not None:
        operations.append((np.multiply, 1 / scale) if sparse else (np.divide, scale))
    if getattr(step, "clip", False):
        low, high = getattr(step, "feature_range", (-1, 1))
        operations += [(np.maximum, dtype.type(low)), (np.minimum, dtype.type(high))]
    return operations


@cache
def _standardizes_in_float32() -> bool:
    """Whether StandardScaler rounds its mean and scale to the type of the rows, as scikit-learn 1.5 does not."""
    from sklearn import config_context
    from sklearn.preprocessing import StandardScaler

    with config_context(transform_output="default"):
        scaler = StandardScaler(with_std=False).fit([[1 + 2**-30]])
        return bool(scaler.transform(np.ones((1, 1), dtype=np.float32))[0, 0] == 0)


def _imputer(step: Any, table: TracedColumns) -> TracedColumns:
    dtype = table.float_dtype if step.strategy in ("mean", "median") else table.dtype
    dtype = OBJECT if step._fit_dtype.kind in "OU" else dtype
    missing, columns = step.missing_values, []
    for column, statistic in zip(table.columns, step.statistics_, strict=True):
        _note_missing(column, missing)
        if table.sparse and statistic == 0 and not column.is_encoded:
            # It would store zeros, which XGBoost tells from those that the matrix leaves out.
            column = replace(column, stores_zeros=True)
        if statistic == statistic or step.keep_empty_features:
            stored = np.array([statistic], dtype=getattr(step, "_fill_dtype", object))
            fill = (stored.astype(dtype) if dtype.kind == "f" else stored).tolist()[0]
            # Where None is the commonest cell, the imputer turns NaN into None.
            columns.append(column.then(Fill(missing, np.nan if fill is None else fill), dtype))
            if isinstance(fill, str) and column.keeps_values:
                column.source.labels.setdefault(fill)
    if step.add_indicator:
        columns += [table.columns[at].then(Fill(missing, None), dtype) for at in step.indicator_.features_]
    return replace(table, columns=columns)


def _indicator(step: Any, table: TracedColumns) -> TracedColumns:
    for column in table.columns:
        _note_missing(column, step.missing_values)
    marks = Fill(step.missing_values, None)
    columns = [table.columns[position].then(marks, np.dtype(bool)) for position in step.features_]
    return replace(table, columns=columns, sparse=table.sparse if step.sparse == "auto" else step.sparse)


def _note_missing(column: Column, missing: Any) -> None:
    source = column.source
    if column.is_encoded or cell_key(missing) is np.nan:
        return
    if missing is None:
        source.gaps.add(None)
    elif not column.keeps_values or source.stand_in not in (None, missing):
        raise _not_invertible(f"that imputes {missing!r} in column {source.name!r}, after another step,")
    elif column.operations:
        raise _not_invertible(f"that imputes column {source.name!r} a second time")
    else:
        source.stand_in = plain_label(missing)


def _encoder(step: Any, table: TracedColumns) -> TracedColumns:
    """Read an encoder by giving it each of its categories, and one that it does not know."""
    from scipy.sparse import csc_array

    name = type(step).__name__
    is_strict = getattr(step, "handle_unknown", None) == "error"
    n_rows = max(map(len, step.categories_)) + 1
    probes = pd.DataFrame(
        {at: _probe(known, n_rows, is_strict) for at, known in enumerate(step.categories_)}
    ).set_axis(getattr(step, "feature_names_in_", range(len(step.categories_))), axis=1)
    with warnings.catch_warnings(action="ignore"):
        result = step.transform(probes)
    outputs = csc_array(result if hasattr(result, "toarray") else np.asarray(result, dtype=np.float64))
    widths = getattr(step, "_n_features_outs", [outputs.shape[1] // len(table.columns)] * len(table.columns))
    dtype = np.dtype(getattr(step, "dtype", np.float64))
    columns: list[Column] = []
    strict = list(table.strict)
    for column, known, width in zip(table.columns, step.categories_, widths, strict=True):
        codes = {cell_key(cell): code for code, cell in enumerate(known.tolist())}
        _note_categories(column, codes, name)
        if is_strict:
            strict.append(column.then(Lookup(codes, {}), dtype))
        for position in range(len(columns), len(columns) + width):
            span = slice(*outputs.indptr[position : position + 2])
            given = dict(zip(outputs.indices[span].tolist(), outputs.data[span].tolist(), strict=True))
            by_code = {code: float(value) for code, value in given.items() if code < len(known)}
            refused = 0.0 if name == "OneHotEncoder" else np.nan
            by_code[-1] = refused if is_strict else float(given.get(len(known), 0.0))
            columns.append(column.then(Lookup(codes, by_code), dtype))
    return TracedColumns(columns, hasattr(result, "toarray"), tuple(strict))


def _category_encoder(step: Any, table: TracedColumns) -> TracedColumns:
    name, columns = type(step).__name__, []
    try:
        outputs = probe_outputs(step)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise _not_invertible(name) from error
    for position, lookup in outputs:
        column = table.columns[position]
        if lookup:
            labels = {cell: code for cell, code in lookup.codes.items() if not pd.isna(cell)}
            _note_categories(column, labels, name)
        columns.append(column.then(lookup, FLOAT64) if lookup else column)
    table = replace(table, columns=columns)
    return table if step.return_df else _output(step, table)


def _probe(known: Values, n_rows: int, is_strict: bool) -> "pd.Series[Any]":
    """The categories in order, then an unknown one if the encoder takes it."""
    unknown: Any
    if known.dtype.kind in "biuf":
        known = known.astype(np.float64 if known.dtype.kind == "f" else np.int64)
        unknown = np.setdiff1d(np.arange(len(known) + 1), known)[0]
    else:
        known = known.astype(object)
        unknown = "?" * (1 + max(len(str(cell)) for cell in known))
    cells = np.full(n_rows, known[0] if is_strict else unknown, dtype=known.dtype)
    cells[: len(known)] = known
    return pd.Series(cells, dtype=cells.dtype)


def _note_categories(column: Column, codes: dict[Any, int], encoder: str) -> None:
    if column.is_encoded or column.is_indicator:
        return
    source = column.source
    if not column.keeps_values:
        raise _not_invertible(f"{encoder}, on the scaled column {source.name!r},")
    source.gaps.update(cell for cell in codes if cell is None or cell is np.nan)
    labels = [plain_label(cell) for cell in codes if cell is not None and cell is not np.nan]
    fills = {step.fill for step in column.operations if isinstance(step, Fill)}
    if {label for label in labels if isinstance(label, str)} <= fills and not set(labels) <= fills:
        # A word that fills the gaps among numbers is none of the column's own labels.
        labels = [label for label in labels if not isinstance(label, str)]
        source.labels.clear()
    source.labels.update(dict.fromkeys(labels))


_TRACERS: dict[str, Callable[[Any, TracedColumns], TracedColumns]] = {
    "ColumnTransformer": _column_transformer,
    "FunctionTransformer": _function,
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    **dict.fromkeys(("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"), _encoder),
    **dict.fromkeys(("PowerTransformer", "QuantileTransformer"), _power_or_quantile),
    **dict.fromkeys(("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"), _scaler),
}
