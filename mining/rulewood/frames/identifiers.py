"""Telling the columns that name a row, or give its split, from those that measure something.

Taking a measurement for an id would hide real rules, so numbers need a telling name or must count the rows.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from rulewood.numerals.parsing import is_text
from rulewood.text import TEXT, fully_match

# With fewer values, a `region_id` is a category.
_MANY_VALUES = 21
_MANY_CODES = 50
_SAMPLE = 200
_NEARLY_ALL = 0.9
_FEW_ROWS = 3

_PEOPLE = "customer|cust|client|user|member|patient|subject|person|employee|applicant|borrower|subscriber"
_THINGS = (
    "account|acct|order|transaction|txn|session|device|card|loan|policy|invoice|merchant|row|record|case"
)
_NUMBERED = "card|terminal|merchant|device"
_ID_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|p?id(no|num))( .*)?|index|unnamed \d+"
    rf"|{_PEOPLE}|(.* )?({_PEOPLE}|{_THINGS}) ?(id|key|no|nr|num|number)"
)
_MEASURES = (
    "count|counts|cnt|nunique|freq|frequency|sum|total|avg|mean|median|std|min|max"
    "|amount|risk|rate|ratio|score|age|days|window"
)
# What was measured for each id, as in `CUSTOMER_ID_NB_TX_7DAY`, `card_id_count` or `n_device_id`.
_MEASURE_NAME = re.compile(
    rf"(.* )?id (.* )?({_MEASURES}|\d+ ?(d|day|h|hour|hours)|(n|nb|num) .+)( .*)?"
    r"|(n|nb|num|count|cnt|nunique|days) (.+ id|id .+|.+ id .+)"
)
_TIME_OF_DAY = re.compile(r"\s*[0-2]?\d:[0-5]\d(:[0-5]\d(\.\d+)?)?\s*([ap]\.?m\.?)?\s*", re.IGNORECASE)
_SENTENCE = re.compile(r"\s*(\S+\s+){3}\S.*", re.DOTALL)
_PLAIN_CODE = r"\s*(-?(0|[1-9]\d*)(\.0+)?)?\s*"
_CODE = re.compile(r"\S*[\d@]\S*")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d)?\d\d)([ T]\d\d?:\d\d.*)?")
_MONTH_NAME = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|(nov|dec)(ember)?"
)
_MONTH = re.compile(
    rf"(\d\d?[-/ ])?({_MONTH_NAME})[-/ ']+(\d\d)?\d\d|(\d\d)?\d\d[-/ ]({_MONTH_NAME})"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])[-/](19|20)\d\d",
    re.IGNORECASE,
)
_MAIN_SPLIT_VALUES = {"train", "training", "test", "testing"}
_SPLIT_VALUES = _MAIN_SPLIT_VALUES | {"valid", "validation", "val", "dev", "eval", "holdout"}


def is_id_like(column: "pd.Series[Any]") -> bool:
    """Whether the values name things. They may repeat, as a customer's id does over her orders."""
    cells = column.dropna()
    named_so = has_id_name(column)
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
    if pd.api.types.is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return True
    cells = column.dropna().array
    return _mostly_match(_DATE, cells) or _mostly_match(_MONTH, cells)


def is_time_of_day(column: "pd.Series[Any]") -> bool:
    return _mostly_match(_TIME_OF_DAY, column.dropna().array)


def holds_split_values(column: "pd.Series[Any]") -> bool:
    """Whether the column only says which rows were for training and which for testing."""
    if re.fullmatch(r"(is|in) (train|training|test|holdout)( set)?", _words(str(column.name))):
        return column.nunique() <= 2
    if pd.api.types.is_numeric_dtype(column):
        return False
    values = {str(cell).strip().casefold() for cell in column.dropna().unique()[:_SAMPLE]}
    return values <= _SPLIT_VALUES and bool(values & _MAIN_SPLIT_VALUES)


def loses_spelling(codes: "pd.Series[str]", numbers: "pd.Series[Any]") -> bool:
    """Whether some of the codes that were read as `numbers` say more as text, as `007` and `250.10` do."""
    return not fully_match(pd.Series(codes[numbers.notna()].unique(), dtype=TEXT), _PLAIN_CODE).all()


def repeats(column: "pd.Series[Any]") -> bool:
    return not column.dropna().is_unique


def may_group_rows(column: "pd.Series[Any]") -> bool:
    """Whether an id-like column repeats by more than the namesakes that names and free text have."""
    if not repeats(column):
        return False
    if pd.api.types.is_numeric_dtype(column):
        return True
    is_nearly_unique = column.nunique() >= _NEARLY_ALL * column.count()
    if has_id_name(column):
        # A few busy accounts among many that appear once may still hold most of a rare class.
        return not is_nearly_unique or int(column.value_counts().max()) > _FEW_ROWS
    return not is_nearly_unique and not _mostly_match(_SENTENCE, column.dropna().array)


def names_an_entity(column: "pd.Series[Any]") -> bool:
    """Whether a column such as `card` holds many codes for the thing that it is named after. It is only a hint."""
    if not re.fullmatch(f"{_PEOPLE}|{_THINGS}|{_NUMBERED}", _words(str(column.name))):
        return False
    return (column.dtype.kind in "iu" or is_text(column)) and column.nunique() >= _MANY_VALUES


def is_numbered_entity(column: "pd.Series[Any]", *, codes_too: bool) -> bool:
    """Whether many whole numbers or codes bear the name of a thing that, unlike a `loan`, is never an amount."""
    if not re.fullmatch(_NUMBERED, _words(str(column.name))):
        return False
    cells = column.dropna()
    if is_text(cells):
        return codes_too and len(distinct := cells.unique()) >= _MANY_CODES and _mostly_match(_CODE, distinct)
    return cells.dtype.kind in "iuf" and _is_id_number(cells, named_so=True)


def has_id_name(column: "pd.Series[Any]") -> bool:
    words = _words(str(column.name))
    return _ID_NAME.fullmatch(words) is not None and _MEASURE_NAME.fullmatch(words) is None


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
