"""Columns whose labels have an order, such as grades and bands."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import label_meaning
from rulewood.rules.columns import Columns, Label, plain_label

Orders = Mapping[str, Sequence[Label]]
"""The labels of some columns, lowest first."""

_EXAMPLE = "{'size': ['small', 'medium', 'large']}"


def check_orders(orders: Any) -> None:
    """Refuse an `ordered_columns` that is wrong whatever the rows hold."""
    if not isinstance(orders, Mapping):
        raise RulewoodError(f"ordered_columns must give each column its labels, lowest first: {_EXAMPLE}.")
    for name, labels in orders.items():
        if not isinstance(labels, list | tuple | np.ndarray | pd.Index) or len(labels) < 2:
            raise RulewoodError(
                f"ordered_columns needs a list of at least two labels for {name!r}, lowest first: {_EXAMPLE}."
            )
        if any(not str(label).strip() for label in labels) or pd.Series(list(labels)).hasnans:
            raise RulewoodError(
                f"ordered_columns lists a blank label for {name!r}. A missing value has no place in an order."
            )
        _check_no_repeats(name, [plain_label(label) for label in labels])


def typed_orders(frame: pd.DataFrame) -> dict[str, tuple[Label, ...]]:
    """The orders that the frame's own ordered Categoricals declare."""
    columns = Columns(frame)
    orders = {name: columns.order(name) for name in frame.columns}
    return {name: order for name, order in orders.items() if order and isinstance(order[0], Label)}


def spelled_order(name: str, listed: Sequence[Label], column: "pd.Series[Any]") -> tuple[Label, ...]:
    """The listed labels as the column spells them, which may be in another type or letter case."""
    held = _held(column)
    spellings = {_likeness(label): label for label in held if label not in listed}
    is_text = all(isinstance(label, str) for label in held)

    def spelled(label: Label) -> Label:
        if label in held:
            return held[label]
        return spellings.get(_likeness(label), str(label) if is_text else label_meaning(label))

    order = tuple(spelled(plain_label(label)) for label in listed)
    _check_no_repeats(name, order)
    return order


def check_all_listed(name: str, order: Sequence[Label], column: "pd.Series[Any]") -> None:
    listed = set(order)
    if strangers := [label for label in _held(column) if label not in listed]:
        raise RulewoodError(
            f"Column {name!r} holds {listing(strangers)}, which ordered_columns does not list. Give every label "
            "its place, or empty the cells of one that has none."
        )


def number_column_error(name: str) -> RulewoodError:
    return RulewoodError(
        f"ordered_columns names {name!r}, which holds no labels. Numbers and dates have their own order, so "
        "leave it out."
    )


def with_orders(frame: pd.DataFrame, orders: Orders) -> pd.DataFrame:
    """The frame with those of the columns that it has as ordered Categoricals. An unlisted label is missing."""
    ordered = frame.copy(deep=False)
    for name in orders.keys() & set(frame.columns):
        codes, labels = Columns(frame).labels(name)
        place = {label: position for position, label in enumerate(orders[name])}
        places = np.array([*(place.get(label, -1) for label in labels), -1])
        categories: Any = pd.Index(list(place))
        ordered[name] = pd.Categorical.from_codes(places[codes], categories, ordered=True)
    return ordered


def _held(column: "pd.Series[Any]") -> dict[Label, Label]:
    """Each label under itself, so that 1 finds 1.0."""
    return {label: label for label in map(plain_label, column.dropna().unique().tolist())}


def _likeness(label: Label) -> Label:
    meaning = label_meaning(label)
    return meaning.strip().casefold() if isinstance(meaning, str) else meaning


def _check_no_repeats(name: str, labels: Collection[Label]) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise RulewoodError(f"ordered_columns lists {listing(repeated)} twice for {name!r}. List each once.")
