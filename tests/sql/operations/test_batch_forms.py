"""A batch gets the same history and figures in any row order, and however its ids and dates are written."""

import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood.frames.schema import CellFormat, TableSchema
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


def given(rows, form, path):
    if form == "frame":
        return rows
    if form == "file":
        rows.to_csv(path.with_suffix(".csv"), index=False)
        return path.with_suffix(".csv")
    path.mkdir()
    rows.to_parquet(path / "part.parquet")
    return path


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


@pytest.mark.parametrize(
    ("form", "lost", "entities"),
    [("frame", float, ["card"]), ("file", int, ["card"]), ("file", float, []), ("folder", int, [])],
)
def test_ids_that_lost_their_zeros_continue_their_history(tmp_path, form, lost, entities):
    log, workspace = payments(), Workspace(tmp_path / "w")
    log["card"] += 10**11
    padded = log.assign(card=log["card"].map("{:014d}".format), id=log["id"].map("{:05d}".format))
    role = {"entity_columns": entities} if entities else {"exclude_columns": ["card"]}
    workspace.add_model("m", days(padded, 0, 21), "fraud", **role, **CALL)
    # It overlaps the model's rows, and its new cards come again with their zeros.
    bare = days(log, 19, 26).astype({"card": lost})
    workspace.score_data("m", given(bare, form, tmp_path / "bare"), "bare")
    workspace.score_data("m", days(padded, 26, 30), "padded")
    assert_history_is_whole(workspace)
    assert {row["card"] for row in read(workspace, "SELECT card FROM m__rows")} == set(padded["card"])


def test_ids_that_differ_by_a_last_zero_keep_their_own_history(tmp_path):
    log, workspace = payments(), Workspace(tmp_path / "w")
    log["card"] = log["card"].map("1.{}".format)
    own = given(days(log, 0, 21), "file", tmp_path / "own")
    workspace.add_model("m", own, "fraud", entity_columns=["card"], **CALL)
    workspace.score_data("m", given(days(log, 21, 30), "file", tmp_path / "new"), "new")
    assert_history_is_whole(workspace)


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        (["007", "012", "1234"], [7, 8, 1234, None], ["007", "008", "1234", None]),
        (["007", "05", "12"], ["7", "5", "8"], ["007", "05", "8"]),
        (["007", "05", "12"], ["7", "05"], ["7", "05"]),
        (["007", "7"], ["7"], ["7"]),
        (["+4930", "+331"], [4930], ["+4930"]),
        (["12", "A7"], ["12.0", "A7"], ["12", "A7"]),
        (["1.0", "1.10"], ["1.0", "2.0"], ["1.0", "2.0"]),
        (["007", "7"], [7], "could be any of '007', '7'"),
        (["007", "07"], ["7"], "could be any of"),
        ([str(10**17 + 1)], [1e17], "lost their last digits"),
    ],
)
def test_a_number_finds_the_one_id_that_it_can_stand_for(known, cells, expected):
    schema, cells = (
        TableSchema.of(pd.DataFrame({"card": known}), keys=["card"]),
        pd.Series(cells, name="card"),
    )
    if isinstance(expected, str):
        with pytest.raises(RulewoodError, match=expected):
            schema.read(cells, CellFormat())
    else:
        assert [None if pd.isna(cell) else cell for cell in schema.read(cells, CellFormat())] == expected


@pytest.mark.parametrize(
    ("spelling", "form"),
    [("%d.%m.%Y %H:%M", "file"), ("%m/%d/%Y %H:%M", "frame"), ("%d/%m/%y %H:%M", "folder")],
)
def test_dates_are_read_in_the_order_of_the_models_own(tmp_path, spelling, form):
    log, workspace = payments(), Workspace(tmp_path / "w")
    log.loc[log["time"].dt.day_of_week == 4, "fraud"] = "yes"
    written = log.assign(time=log["time"].dt.strftime(spelling))
    call = CALL | {"entity_columns": ["card"], "label_delay": "1d", "test_from": "2025-04-27"}
    workspace.add_model("m", given(days(written, 0, 21), "file", tmp_path / "own"), "fraud", **call)
    workspace.save_rules("m", "live", ["day_of_week = 5 AND amount > 150"])
    for name, first, last in (("rest", 22, 30), ("first", 21, 22)):
        workspace.score_data("m", given(days(written, first, last), form, tmp_path / name), name)
    assert_history_is_whole(workspace)

    workspace.review_rules("m", "live", period="day")
    found = read(workspace, "SELECT min(period_start) AS first, max(period_start) AS last FROM m__backtest")
    assert [str(day)[:10] for day in found[0].values()] == ["2025-04-10", "2025-05-09"]
    mined = workspace.get_rules("m", batch="rest", engine="sequential", test_from="2025-05-06")
    assert f"{len(days(log, 26, 30))} are Test" in " ".join(mined.notes)
    assert workspace.get_rules("m", kind="change", batch="rest").message.startswith("No segment")
    friday = {"time": pd.Timestamp("2025-05-02").strftime(spelling), "amount": 199}
    assert workspace.explain_row("m", values=friday, ruleset_id="live").rulesets[0].decision.flagged


def test_dates_stay_ambiguous_if_the_models_own_do_not_settle_them(tmp_path):
    log, workspace = payments(), Workspace(tmp_path / "w")
    workspace.add_model("m", given(days(log, 0, 21), "file", tmp_path / "own"), "fraud", **CALL)
    with pytest.raises(RulewoodError, match="day first or month first"):
        workspace.score_data("m", days(log.assign(time=log["time"].dt.strftime("%d/%m/%Y")), 21, 30), "b")
