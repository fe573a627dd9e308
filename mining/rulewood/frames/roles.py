"""Choosing the columns that a model is trained on, and saying why each other is left out."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.frames.cells import is_text, stray_words
from rulewood.frames.features import Feature, feature_for
from rulewood.frames.identifiers import holds_split_values, is_date, is_id_like, repeats
from rulewood.rules.series import is_series

# Reasons are part of a stored model's content id, so their wording is fixed.
ID_LIKE = "id-like"
CLOCK = "only counts time"
_MIXED = "numbers mixed with words"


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
    """Refuse the first column that the user must decide on. `parts` are the data and any holdout."""
    for name, reason in unfit.items():
        if reason == _MIXED and not has_model:
            words = stray_words(parts[0][name])
            row = parts[0][name].str.strip().isin(words).argmax() + 1
            raise RulewoodError(
                f"Column {name!r} holds numbers, but also {listing(words)}, first in row {row:,}. Empty or "
                "correct those cells. "
                "Or name it in feature_columns to read it as labels, or in exclude_columns to leave it out."
            )
        if reason == ID_LIKE and not has_groups and any(repeats(part[name]) for part in parts):
            raise RulewoodError(
                f"Column {name!r} looks like an id, and its values repeat. If rows with the same value belong "
                f"together, as one customer's do, pass group_column={name!r}: split by row, they would confirm "
                f"false rules. If it is a real feature, pass feature_columns=[{name!r}]. To leave it out, pass "
                f"exclude_columns=[{name!r}]."
            )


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
        return "a date"
    if not _is_splittable(column):
        return "neither numbers nor labels"
    if holds_split_values(column):
        return "train/test marks"
    if not is_category and stray_words(column):
        return _MIXED
    return ID_LIKE if is_id_like(column) else None


def _is_splittable(column: "pd.Series[Any]") -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories.inferred_type in ("string", "integer", "floating", "boolean")
    return is_text(column) or column.dtype.kind in "biuf"
