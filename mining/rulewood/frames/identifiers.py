"""Telling the columns that name a row, or give its split, from those that measure something.

Taking a measurement for an id would hide real rules, so numbers need a telling name or must count the rows.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

# With fewer values, a `region_id` is a category.
_MANY_VALUES = 21
_MANY_CODES = 50
_SAMPLE = 200

_PEOPLE = "customer|cust|client|user|member|patient|subject|person|employee|applicant|borrower|subscriber"
_THINGS = (
    "account|acct|order|transaction|txn|session|device|card|loan|policy|invoice|merchant|row|record|case"
)
_ID_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid)( .*)?|index|unnamed \d+"
    rf"|{_PEOPLE}|(.* )?({_PEOPLE}|{_THINGS}) ?(id|key|no|nr|num|number)"
)
_CODE = re.compile(r"\S*[\d@]\S*")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d)?\d\d)([ T]\d\d?:\d\d.*)?")
_MAIN_SPLIT_VALUES = {"train", "training", "test", "testing"}
_SPLIT_VALUES = _MAIN_SPLIT_VALUES | {"valid", "validation", "val", "dev", "eval", "holdout"}


def is_id_like(column: "pd.Series[Any]") -> bool:
    """Whether the values name things. They may repeat, as a customer's id does over her orders."""
    cells = column.dropna()
    named_so = _ID_NAME.fullmatch(_words(str(column.name))) is not None
    if pd.api.types.is_numeric_dtype(cells):
        return _is_id_number(cells, named_so)
    distinct = cells.unique()
    if len(distinct) < _MANY_VALUES:
        return named_so and len(distinct) == len(cells)
    if named_so or 2 * len(distinct) > len(cells):
        return True
    return len(distinct) >= max(_MANY_CODES, len(cells) // 100) and _mostly_match(_CODE, distinct)


def is_date(column: "pd.Series[Any]") -> bool:
    if pd.api.types.is_numeric_dtype(column):
        return False
    return pd.api.types.is_datetime64_any_dtype(column) or _mostly_match(_DATE, column.dropna().array)


def holds_split_values(column: "pd.Series[Any]") -> bool:
    """Whether the column only says which rows were for training and which for testing."""
    if re.fullmatch(r"(is|in) (train|training|test|holdout)( set)?", _words(str(column.name))):
        return column.nunique() <= 2
    if pd.api.types.is_numeric_dtype(column):
        return False
    values = {str(cell).strip().casefold() for cell in column.dropna().unique()[:_SAMPLE]}
    return values <= _SPLIT_VALUES and bool(values & _MAIN_SPLIT_VALUES)


def repeats(column: "pd.Series[Any]") -> bool:
    return not column.dropna().is_unique


def _is_id_number(cells: "pd.Series[Any]", named_so: bool) -> bool:
    numbers = cells.to_numpy(dtype=np.float64)
    if not len(numbers) or (numbers != np.trunc(numbers)).any():
        return False
    if named_so:
        return cells.nunique() >= min(_MANY_VALUES, len(cells))
    # Measurements collide long before they fill half of their range.
    return len(cells) >= _MANY_VALUES and float(np.ptp(numbers)) < 2 * len(cells) and cells.is_unique


def _mostly_match(pattern: re.Pattern[str], cells: Any) -> bool:
    sample = list(cells[:_SAMPLE])
    return sum(pattern.fullmatch(str(cell)) is not None for cell in sample) > 0.9 * len(sample)


def _words(name: str) -> str:
    """`customerID` and `CUSTOMER_ID` both give `customer id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
