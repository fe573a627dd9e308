"""Rules say a history column's missing value, and a true/false column, in words."""

import numpy as np
import pandas as pd
import pytest

from rulewood_sql import Workspace
from rulewood_sql.computed.definitions import Computed, HistoryColumn
from rulewood_sql.operations.report import published_report


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """A fraud is a payment abroad on a card that was idle for two days."""
    random = np.random.default_rng(0)
    hours = np.sort(random.choice(2400, 1500, replace=False))
    rows = pd.DataFrame({"time": pd.to_datetime(hours, unit="h"), "card": random.integers(0, 30, 1500)})
    rows["abroad"] = random.random(1500) < 0.5
    rows["fraud"] = rows["abroad"] & ~(rows.groupby("card")["time"].diff() <= pd.Timedelta(days=2))
    workspace = Workspace(tmp_path_factory.mktemp("log"))
    derive = {"idle": "time_since by card over 2d", "last": "last_label by card over 7d"}
    workspace.add_model(
        "log", rows, "fraud", time_column="time", label_delay="1d", exclude_columns="card", derive=derive
    )
    return workspace


def test_every_answer_has_the_same_words(log):
    words = "no earlier event in the last 2 days"
    for cached in (False, True):
        rules = log.get_rules("log", engine="sequential")
        text = rules.rulesets[0].rules[0].text
        assert rules.cached == cached and words in text and "(abroad is true)" in text
    assert log.query("SELECT text FROM log__rules WHERE rank = 1").rows == [[text]]
    (fired, *_) = log.explain_row("log", values={"abroad": True, "idle": None, "last": 0}).rulesets[0].fired
    assert " AND ".join(f"({check.condition})" for check in fired.met) + " -> [True]" == text
    assert log.test_rule("log", "idle IS NULL").similar[0].text == text
    assert words in published_report(log._store, "log")


@pytest.mark.parametrize(
    ("where", "text", "can_be_pasted"),
    [
        ("idle > 60 OR idle IS NULL", "idle > 60 or no earlier event in the last 2 days", False),
        (
            "idle < 5 OR idle > 60 OR idle IS NULL",
            "idle < 5 or idle > 60 or no earlier event in the last 2 days",
            False,
        ),
        ("last IS NULL", "last: no label from 1 to 8 days ago", False),
        ("last IS NOT NULL", "last has a value", False),
        ("last > 0", "last = 1", True),
        ("last <= 0.5", "last = 0", True),
        ("last <= 1", "last <= 1", True),
        ("abroad > 0", "abroad is true", True),
        ("NOT abroad", "abroad is false", True),
        ("abroad IS NOT TRUE", "abroad is false or missing", False),
    ],
)
def test_a_condition_in_words(log, where, text, can_be_pasted):
    tested = log.test_rule("log", where)
    assert tested.text == f"({text}) -> [True]"
    if can_be_pasted:
        assert log.test_rule("log", f"({text})").train == tested.train


@pytest.mark.parametrize(
    ("window", "delay", "period"),
    [
        (7 * 24, 48, "from 2 to 9 days ago"),
        (1, 24, "from 1 day to 25 hours ago"),
        (None, 48, "from at least 2 days ago"),
        (24, 0, "in the last day"),
    ],
)
def test_a_window_of_labels_is_said_with_its_delay(window, delay, period):
    column = HistoryColumn.named("label_count", ("card",), window and window * 3600)
    sentences = Computed(label_delay=delay * 3600, columns=(column,)).sentences
    assert sentences == {column.name: f"number of this card's positives {period}"}
