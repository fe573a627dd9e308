"""Reading a split column, whose values say which rows are Train and which are Test."""

import re
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.align import label_meaning
from rulewood.rules import Label

# `dev` is in none of these: it is Train in credit risk, and held out in language work.
_TRAIN = {"train", "training", "trn", "fit", "learn", "learning", "insample"}
_TEST = {"test", "testing", "tst", "holdout", "heldout", "oot", "outoftime", "oos", "outofsample"}
_VALIDATION = {"val", "valid", "validate", "validation", "eval", "evaluation"}


def find_test_rows(
    column: "pd.Series[Any]", test_value: Label | None = None, n_empty: int | None = None
) -> Bools:
    """Which rows are Test: those with `test_value`, or without one, those with a word for it.

    Validation rows are Test only where no row is marked as test, since models are tuned on them. `n_empty` is
    given where `column` holds each value only once.
    """
    codes, found = pd.factorize(column)
    values = found.tolist()
    if test_value is None:
        chosen = _by_words(column, values, n_empty or int(column.isna().sum()))
    else:
        chosen = [_meaning(value) == _meaning(test_value) for value in values]
        if not any(chosen):
            raise RulewoodError(
                f"split_column {column.name!r} never holds the test_value {test_value!r}."
                f"{suggestion(str(test_value), map(str, values))} Use one of {listing(values)}."
            )
    is_test: Bools = np.array([*chosen, False])[codes]
    if is_test.all() or not is_test.any():
        raise RulewoodError(
            f"split_column {column.name!r} marks no row as {'Train' if is_test.any() else 'Test'}: it holds "
            f"only {listing(values)}. Mark rows of both sides, or leave split_column out."
        )
    return is_test


def _meaning(value: object) -> Label:
    return label_meaning(str(value).strip().casefold())


def _by_words(column: "pd.Series[Any]", values: list[Any], n_empty: int) -> list[bool]:
    words = [re.sub(r"[\W_]", "", str(value).casefold()).removesuffix("set") for value in values]
    known = _TRAIN | _TEST | _VALIDATION
    if unknown := [value for value, word in zip(values, words, strict=True) if word not in known]:
        raise RulewoodError(
            f"split_column {column.name!r} holds {listing(unknown)}, which could mean either side. Pass "
            "test_value, the mark of the Test rows, or mark the rows 'train' and 'test'."
        )
    if n_empty:
        raise RulewoodError(
            f"split_column {column.name!r} is empty on {n_empty:,} rows. Mark them, or pass test_value, "
            "the mark of the Test rows, to make all others Train."
        )
    held_out = _TEST if _TEST.intersection(words) else _VALIDATION
    return [word in held_out for word in words]
