import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from tests.sql.helpers import read


@pytest.fixture
def events():
    rows = pd.DataFrame(np.random.default_rng(0).random((900, 4)), columns=list("abcd"))
    return rows.assign(at=pd.date_range("2024-01-01", periods=900, freq="3h"), y=rows["a"] * rows["b"] > 0.4)


def test_a_backtest_counts_each_event_once_by_its_latest_label(workspace, events):
    workspace.add_model("m", events[:400], "y", time_column="at")
    workspace.save_rules("m", "live", ["a > 0.6"])
    batches = [events[380:500], events[500:600].assign(y=True), events[800:], events[500:800]]
    for number, rows in enumerate(batches):
        workspace.score_data("m", rows, f"b{number}")
    review = workspace.review_rules("m", "live", period="month")
    assert any(note.startswith("120 rows were given twice") for note in review.notes)
    sums = "SELECT sum(n_rows) AS n, sum(catches) AS caught FROM m__backtest WHERE rule_id IS NULL"
    assert read(workspace, sums) == [{"n": 900, "caught": ((events["a"] > 0.6) & events["y"]).sum()}]


@pytest.mark.parametrize("are_copies", [True, False])
def test_copies_are_rows_that_agree_in_every_feature(workspace, events, are_copies):
    rows = pd.concat([events[:200].drop(columns="at")] * 6, ignore_index=True)
    if not are_copies:
        rows["d"] = np.random.default_rng(1).random(len(rows))
    workspace.add_model("m", rows, "y")
    test = workspace.test_rule("m", "a > 0.6").test
    if_independent = binomtest(test.tp, test.support).proportion_ci(method="wilson").low
    assert (test.precision_lower < if_independent - 0.03) == are_copies
