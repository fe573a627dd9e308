"""Dividing a protected column into groups, from its Train cells."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.frames.features import feature_for
from rulewood.frames.special_codes import special_codes
from rulewood.rules import Columns, InSet, Interval, Label, Missing
from rulewood.rules.columns import label_order, plain_label
from rulewood.rules.fairness import Group
from rulewood.rules.text import label_text, number_text

MISSING, OTHER = "(missing)", "(other)"

_MOST_LABELS = 24
# Numbers with no more values than this are codes.
_MOST_CODES = 12
# United States law protects workers from 40, and applicants for credit from 62.
_AGE_CUTS = (25.0, 40.0, 62.0)
_AGE_NAME = re.compile(r"(?<![a-z])age(?![a-z])|(?<![A-Z])(Age(?![a-z])|AGE(?![A-Z]))")
_OLDEST = 125


def groups_of(columns: Columns, name: str) -> tuple[Group, ...]:
    """Labels or bands, then the missing, then all else. Times and lists have none."""
    cells = columns.series(name)
    kind = feature_for(cells).kind
    known = cells.dropna()
    is_plain = known.empty or kind == "number" or isinstance(_plain(known.iloc[0]), Label)
    if kind == "series" or not is_plain:
        return ()
    if kind == "number" and known.nunique() > _MOST_CODES:
        # A code for "unknown" would join the youngest or the oldest, and blur their figures.
        codes = special_codes(numbers := columns.numbers(name))
        own = [*(_one_number(name, code) for code in codes), *_bands(name, numbers[~np.isin(numbers, codes)])]
    else:
        own = _labels(columns, name, are_numbers=kind == "number")
    return (*own, Group(MISSING, Missing(name)), Group(OTHER, None))


def group_codes(members: Sequence[Bools]) -> Ints:
    """Each row's place among the groups, from the masks of all but the last, which takes the rest."""
    return np.select(list(members), list(range(len(members))), len(members))


def codes_in(columns: Columns, groups: Sequence[Group]) -> Ints:
    return group_codes([each.condition.mask(columns) for each in groups if each.condition])


def _plain(cell: object) -> object:
    try:
        return plain_label(cell)
    except ValueError:
        return None


def _labels(columns: Columns, name: str, *, are_numbers: bool) -> list[Group]:
    if are_numbers:
        numbers = columns.numbers(name)
        values = np.unique(numbers[np.isfinite(numbers)]).tolist()
        return [_one_number(name, each) for each in values]
    codes, labels = columns.labels(name)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    present = [(plain_label(label), count) for label, count in zip(labels, counts, strict=True) if count]
    commonest = sorted(present, key=lambda pair: (-pair[1], label_order(pair[0])))[:_MOST_LABELS]
    return [
        Group(_label_name(label), InSet(name, (label,)))
        for label in sorted((label for label, _ in commonest), key=label_order)
    ]


def _one_number(name: str, value: float) -> Group:
    return Group(number_text(value), Interval(name, value, value, low_closed=True))


def _label_name(label: Label) -> str:
    return label if isinstance(label, str) and label not in (MISSING, OTHER, "") else label_text(label)


def _bands(name: str, numbers: Floats) -> list[Group]:
    """The usual bands for an age in years, and else quartiles at round numbers."""
    known = numbers[np.isfinite(numbers)]
    quartiles = np.quantile(known, [0.25, 0.5, 0.75])
    if _AGE_NAME.search(name) and _AGE_CUTS[0] <= quartiles[-1] <= _OLDEST:
        cuts = list(_AGE_CUTS)
    else:
        digits = 1 - int(np.floor(np.log10(quartiles[-1] - quartiles[0] or np.ptp(known))))
        cuts = sorted({round(float(each), digits) for each in quartiles})
        if cuts[0] <= known.min():
            # Where the least value is common, as 0 often is, it gets a band of its own.
            cuts = sorted({float(known[known > known.min()].min()), *(c for c in cuts if c > known.min())})
    edges: list[float | None] = [None, *cuts, None]
    return [
        Group(
            _band_name(low, high),
            Interval(name, low, high, low_closed=low is not None, high_closed=high is None),
        )
        for low, high in pairwise(edges)
    ]


def _band_name(low: float | None, high: float | None) -> str:
    start, end = ("" if edge is None else number_text(edge) for edge in (low, high))
    return f"{start} to under {end}" if start and end else f"{start} and over" if start else f"under {end}"
