"""A target that is a yes/no condition on the rows, such as `price > 500000`."""

import re
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.frames.cells import stray_words
from rulewood.frames.features import Feature, feature_for
from rulewood.frames.targets import MAX_CLASSES
from rulewood.numerals.parsing import is_text
from rulewood.rules import Columns, Label, Rule
from rulewood.rules.text import number_text
from rulewood.text import TEXT
from rulewood_sql.sqltext.names import named_columns
from rulewood_sql.sqltext.parsing import Where, read_where
from rulewood_sql.sqltext.predicates import quote_name

_OPERATOR = re.compile(r"[<>=]|\b(in|is|not|between|and|or|like)\b", re.IGNORECASE)
_FEW_AMOUNTS = 20


def looks_like_condition(target: object) -> bool:
    """Tell a condition from a misspelt column name."""
    return isinstance(target, str) and _OPERATOR.search(target) is not None


def read_condition(target: str, frame: pd.DataFrame) -> Where:
    """Parse a target as a condition on the frame's columns."""
    # Listing labels costs a pass over the column, so it is spared for those that the text cannot name.
    named = named_columns(target, frame.columns)
    columns = {
        name: described_column(frame[name]) if name in named else Feature(name, "label")
        for name in frame.columns
    }
    try:
        return read_where(target, columns)
    except RulewoodError as error:
        spoiled = [
            f" Column {name!r} holds numbers, but also {listing(words)}: empty or correct those cells."
            for name in named
            if (words := stray_words(frame[name]))
        ]
        raise RulewoodError(
            f"The target is no column's name, so it is read as a condition. {error}{''.join(spoiled)}"
        ) from None


def described_column(column: "pd.Series[Any]") -> Feature:
    """Describe a column to the parser of conditions, with the labels that it holds."""
    feature = feature_for(column)
    if feature.kind == "series":
        return feature
    kind = feature.kind
    # Of numbers, the parser needs to know only whether they are all 0 or 1, which the first rows often rule out.
    head = column.iloc[:1000]
    distinct = (head if kind == "number" and head.nunique() > 2 else column).dropna().unique()
    cells = (distinct[:3] if kind == "number" else distinct).tolist()
    return Feature(
        str(column.name), kind, tuple(cell if isinstance(cell, Label) else str(cell) for cell in cells)
    )


def condition_labels(condition: Where, frame: pd.DataFrame) -> "pd.Series[Any]":
    """Label each row true or false. It has no label where a column is missing, unless the text tests for that."""
    cells = frame[list(condition.columns)].copy(deep=False)
    for name, column in cells.items():
        if is_text(column):
            cells[name] = column.mask(column.str.strip() == "")
        elif column.dtype.kind in "MmO" and not isinstance(column.dtype, pd.CategoricalDtype):
            cells[name] = column.astype(TEXT).mask(column.isna())
    columns = Columns(cells)
    passes = pd.Series(Rule(condition.conditions, True).fires(columns), dtype="boolean")
    return passes.mask(cells[list(condition.undecided)].isna().any(axis="columns").to_numpy())


def check_both_answers(target: str, labels: "pd.Series[Any]") -> None:
    """Refuse a condition that is true on every row, or on none."""
    if labels.nunique() < 2:
        raise RulewoodError(
            f"The target {target!r} is true on {labels.sum():,} of the {labels.count():,} rows that it labels. "
            "Rules need rows of both kinds: change the condition."
        )


def check_not_an_amount(column: "pd.Series[Any]") -> None:
    """Refuse a target that is a quantity, and suggest a condition on it."""
    if feature_for(column).kind != "number":
        return
    numbers = column.dropna().to_numpy(dtype=np.float64)
    count = len(np.unique(numbers))
    has_fractions = bool((numbers != np.trunc(numbers)).any())
    if count > MAX_CLASSES or (count > _FEW_AMOUNTS and (has_fractions or 2 * count > len(numbers))):
        name = str(column.name)
        bound = number_text(float(f"{np.quantile(numbers, 0.75, method='lower'):.3g}"))
        raise RulewoodError(
            f"The target {name!r} is an amount, with {count:,} different values. Give a yes/no condition as the "
            f"target, such as: {name if name.isidentifier() else quote_name(name)} > {bound}"
        )
