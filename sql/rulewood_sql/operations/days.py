"""How many days of traffic the Train rows and the Test rows stand for."""

from dataclasses import replace
from typing import Any

import pandas as pd

from rulewood.arrays import Bools
from rulewood.dataset import Dataset
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.cells import without_blanks
from rulewood.frames.strays import without_strays
from rulewood.frames.targets import NO_LABEL
from rulewood.frames.times import read_times
from rulewood.scoring.drift_amounts import days_spanned
from rulewood_sql.store.model import StoredModel


def with_days(dataset: Dataset, model: StoredModel) -> Dataset:
    """Give each side the days that its labelled rows span."""
    column, labelled = model.record.time_column, model.label_codes() != NO_LABEL
    cells = None if column is None else model.frame([column])[column]
    train, test = days_of_sides(model, cells, model.is_train & labelled, model.is_test & labelled)
    return replace(
        dataset,
        train=replace(dataset.train, days=train),
        test=dataset.test and replace(dataset.test, days=test),
    )


def days_of_sides(
    model: StoredModel, cells: "pd.Series[Any] | None", is_train: Bools, is_test: Bools
) -> tuple[float, float | None]:
    """The days that Train and Test stand for, from the cells of the model's time column."""
    if cells is None:
        raise RulewoodError(
            f"alerts_per_day needs to know when each row happened. Add {model.entry.name!r} again with ",
            Keyword("time_column", "COLUMN"),
            ", or give alert_budget.",
        )
    times = without_strays(read_times(without_blanks(cells)))
    train, test = (times[side].dropna() for side in (is_train, is_test))
    if train.nunique() < 2:
        raise RulewoodError(
            f"alerts_per_day needs Train rows at two or more times in {cells.name!r}. Give alert_budget."
        )
    if len(test) and test.min() < train.max() and train.min() < test.max():
        # The sides share their days, so each holds only its share of a day's rows.
        per_row = _days(pd.concat([train, test])) / (len(train) + len(test))
        train_days, test_days = per_row * len(train), per_row * len(test)
    else:
        train_days = _days(train)
        test_days = _days(test) if test.nunique() > 1 else train_days / train.nunique()
    return train_days, test_days if len(test) else None


def _days(times: "pd.Series[Any]") -> float:
    return days_spanned(times.to_numpy().view("int64"))
