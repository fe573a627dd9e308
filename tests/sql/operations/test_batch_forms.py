"""A batch gets the same history and figures in any row order, and however its ids and dates are written."""

import numpy as np
import pandas as pd
import pytest

from rulewood_sql import Workspace
from tests.sql.helpers import read

START = pd.Timestamp("2025-04-10")
CALL = {"time_column": "time", "id_column": "id", "derive": {"uses": "count by card over 3d"}}


def payments(n_rows=900):
    """Thirty days. The last nine are the 1st to the 9th of May, and only they have the cards from 30 up."""
    random = np.random.default_rng(0)
    minutes = np.sort(random.choice(30 * 1440, n_rows, replace=False))
    amount = random.uniform(1, 200, n_rows).round(2)
    return pd.DataFrame(
        {
            "id": range(n_rows),
            "time": START + pd.to_timedelta(minutes, unit="min"),
            "card": random.integers(1, np.where(minutes < 21 * 1440, 30, 35)),
            "amount": amount,
            "fraud": np.where(random.random(n_rows) < np.where(amount > 150, 0.8, 0.05), "yes", "no"),
        }
    )


def days(log, first, last):
    return log[(payments()["time"] - START).dt.days.between(first, last - 1)]


def recounted_uses(log):
    ages = log["time"].to_numpy()[:, None] - log["time"].to_numpy()
    is_same = log["card"].to_numpy()[:, None] == log["card"].to_numpy()
    return (is_same & (ages > np.timedelta64(0)) & (ages <= np.timedelta64(3, "D"))).sum(axis=1)


def assert_history_is_whole(workspace):
    stored = pd.DataFrame(read(workspace, "SELECT CAST(id AS INT) AS id, uses FROM m__rows"))
    assert stored["uses"].tolist() == recounted_uses(payments())[stored["id"]].tolist()


@pytest.mark.parametrize("replace", [False, True])
def test_a_batch_in_another_order_has_the_same_figures(tmp_path, replace):
    log, workspace = payments(), Workspace(tmp_path)
    log.loc[700::9, "fraud"] = "disputed"
    log.loc[701::9, "fraud"] = None
    workspace.add_model("m", days(log, 0, 21), "fraud", **CALL)
    workspace.save_rules("m", "live", ["amount > 150 AND uses > 1"], value_column="amount")
    batch = days(log, 21, 30)
    first = workspace.score_data("m", batch, "b")
    workspace.score_data("m", days(log, 19, 25).sample(frac=1, random_state=0), "overlap")
    again = workspace.score_data("m", batch.sample(frac=1, random_state=1), "b", replace=replace)

    fired = (batch["amount"] > 150) & (recounted_uses(log)[batch.index] > 1)
    is_fraud, (found,) = batch["fraud"] == "yes", again.rulesets
    assert found.recall.batch == pytest.approx(fired[is_fraud].mean(), abs=1e-3)
    assert found.precision.batch == pytest.approx(is_fraud[fired & batch["fraud"].notna()].mean(), abs=1e-3)
    assert found.value_missed.batch_amount == pytest.approx(batch["amount"][is_fraud & ~fired].sum())
    assert (again.rulesets, again.rules, again.score) == (first.rulesets, first.rules, first.score)
    assert_history_is_whole(workspace)
