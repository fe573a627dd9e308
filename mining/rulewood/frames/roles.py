"""Choosing the columns that a model is trained on, and saying why each other is left out."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.cells import stray_words
from rulewood.frames.features import Feature, feature_for
from rulewood.frames.identifiers import (
    holds_split_values,
    is_date,
    is_id_like,
    is_time_of_day,
    may_group_rows,
)
from rulewood.numerals.parsing import is_text
from rulewood.rules.series import is_series

# Reasons are part of a stored model's content id, so their wording is fixed.
ID_LIKE = "id-like"
DATE = "a date"
CLOCK = "only counts time"
_MIXED = "numbers mixed with words"
_MOST_DESCRIBED = 5


def unfit_columns(
    data: pd.DataFrame, *, wanted: Collection[str] = (), categories: Collection[str] = ()
) -> dict[str, str]:
    """Find the columns that no model should train on, each with the reason.

    A `wanted` column is kept if a tree can split it at all. `categories` were typed as such by the user.
    """
    reasons = {
        name: _unfit_reason(data[name], is_category=name in categories)
        for name in data.columns
        if not (name in wanted and _is_splittable(data[name]))
    }
    return {name: reason for name, reason in reasons.items() if reason}


def check_unfit(
    parts: Sequence[pd.DataFrame], unfit: dict[str, str], *, has_groups: bool, has_model: bool
) -> None:
    """Refuse all columns that the user must decide on, at once. `parts` are the data and any holdout."""
    mixed = [name for name, reason in unfit.items() if reason == _MIXED and not has_model]
    ids = [
        name
        for name, reason in unfit.items()
        if reason == ID_LIKE and not has_groups and any(may_group_rows(part[name]) for part in parts)
    ]
    if mixed and ids:
        raise RulewoodError(*_mixed_refusal(parts[0], mixed), " ", *_id_refusal(ids))
    if mixed or ids:
        raise RulewoodError(*(_mixed_refusal(parts[0], mixed) if mixed else _id_refusal(ids)))


def _mixed_refusal(data: pd.DataFrame, names: list[str]) -> list[str | Keyword]:
    sentences = []
    for name in names[:_MOST_DESCRIBED]:
        words = stray_words(data[name])
        row = data[name].str.strip().isin(words).argmax() + 1
        sentences.append(f"Column {name!r} holds numbers, but also {listing(words)}, first in row {row:,}. ")
    if rest := names[_MOST_DESCRIBED:]:
        sentences.append(f"The same goes for {listing(rest)}. ")
    return [
        *sentences,
        "Empty or correct those cells. Or pass ",
        Keyword("label_columns", names),
        " to read codes as labels, or ",
        Keyword("exclude_columns", names),
        " to do without.",
    ]


def _id_refusal(names: list[str]) -> list[str | Keyword]:
    if len(names) == 1:
        found, which, them = f"Column {names[0]!r} looks like an id, and its values repeat.", "", "it"
    else:
        found = f"Columns {listing(names)} look like ids, and their values repeat."
        which, them = " or another of them, and the rest are left out", "them"
    return [
        f"{found} If rows with the same value belong together, as one customer's do, pass ",
        Keyword("group_column", names[0]),
        f"{which}: split by row, they would confirm false rules. To use {them} in rules, pass ",
        Keyword("label_columns", names),
        " for codes, or ",
        Keyword("feature_columns", names),
        f" for measurements. To leave {them} out, pass ",
        Keyword("exclude_columns", names),
        ".",
    ]


def candidate_features(rows: pd.DataFrame, n_data_rows: int, categories: Collection[str]) -> list[Feature]:
    """Describe each column that has a value in the data, which is the first `n_data_rows` of `rows`."""
    return [
        Feature(name, "label") if name in categories else feature_for(rows[name])
        for name in rows.columns
        if rows[name].iloc[:n_data_rows].notna().any()
    ]


def choose_features(candidates: Sequence[Feature], left_out: dict[str, str]) -> tuple[Feature, ...]:
    """Drop the candidates that are left out. Raises, with the reasons, if none remains."""
    features = tuple(feature for feature in candidates if feature.name not in left_out)
    if not features:
        reasons = ", ".join(f"{name!r} is {reason}" for name, reason in list(left_out.items())[:12])
        raise RulewoodError(
            f"No column is left to find rules in: {reasons or 'the data holds only the target'}. Add columns "
            "that describe the rows, or name those to use anyway in feature_columns."
        )
    return features


def _unfit_reason(column: "pd.Series[Any]", *, is_category: bool) -> str | None:
    if is_series(column):
        return None
    if is_date(column):
        return DATE
    if not _is_splittable(column):
        return "neither numbers nor labels"
    if holds_split_values(column):
        return "train/test marks"
    if not is_category and stray_words(column):
        return _MIXED
    if not is_id_like(column):
        return None
    return "a time of day" if is_time_of_day(column) else ID_LIKE


def _is_splittable(column: "pd.Series[Any]") -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories.inferred_type in ("string", "integer", "floating", "boolean")
    return is_text(column) or column.dtype.kind in "biuf"
