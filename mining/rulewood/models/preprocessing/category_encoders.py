"""Reading the look-up tables of the category_encoders package, by giving each column all its labels."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from rulewood.models.preprocessing.columns import Lookup

# These map each label that they were fitted on by itself, and all others alike.
_KINDS = "Binary CatBoost Count JamesStein LeaveOneOut MEstimate OneHot Ordinal Quantile Target WOE"
# With one of these, a label's output also depends on tables that are not probed.
_EXTRAS = ("hierarchy", "composite_members_", "min_group_lumping_")


def is_lookup(step: Any) -> bool:
    return (
        type(step).__module__.startswith("category_encoders.")
        and type(step).__name__.removesuffix("Encoder") in _KINDS.split()
        and not any(len(extra) for name in _EXTRAS if (extra := getattr(step, name, None)) is not None)
    )


def probe_outputs(step: Any) -> list[tuple[int, Lookup | None]]:
    """Give each output's input position and table; None for a column that passes through.

    Raises ValueError where the step refuses unseen or missing labels, or an output follows several columns.
    """
    names, known = list(step.feature_names_in_), _known_labels(step)
    cells = {name: [*labels, np.nan, None, _unseen(labels)] for name, labels in known.items()}
    usual = {name: known[name][0] if name in known else 0.0 for name in names}
    outputs: dict[Any, tuple[int, Lookup | None]] = {}
    for name, probes in cells.items():
        rows = pd.DataFrame({other: [cell] * len(probes) for other, cell in usual.items()})
        rows[name] = pd.Series(probes, dtype=object)
        with warnings.catch_warnings(action="ignore"):
            result = step.transform(rows, override_return_df=True)
        codes = {cell: code for code, cell in enumerate(probes[:-1])}
        for output, column in result.items():
            if output in usual and output not in known:
                outputs[output] = names.index(output), None
                continue
            *values, unseen = column.astype(np.float64).tolist()
            entry = names.index(name), Lookup(codes, {**dict(enumerate(values)), -1: unseen})
            earlier = outputs.setdefault(output, entry)[1]
            if earlier is not entry[1] and column.nunique(dropna=False) > 1:
                if earlier and len(np.unique(list(earlier.outputs.values()))) > 1:
                    raise ValueError(f"{output!r} follows several columns")
                outputs[output] = entry
    return list(outputs.values()) if known else [(position, None) for position in range(len(names))]


def _known_labels(step: Any) -> dict[Any, list[Any]]:
    mapping = (getattr(step, "ordinal_encoder", None) or step).mapping
    tables: dict[Any, Any] = (
        mapping if isinstance(mapping, dict) else {entry["col"]: entry["mapping"] for entry in mapping}
    )
    return {
        name: [label for label in getattr(table, "index", table) if not pd.isna(label)]
        for name, table in tables.items()
    }


def _unseen(labels: list[Any]) -> Any:
    if all(isinstance(label, int | float) and not isinstance(label, bool) for label in labels):
        return max(labels, default=0) + 1
    return "?" * (1 + max(len(str(label)) for label in labels))
