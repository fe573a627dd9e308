"""Replacing a log's model keeps the history columns that its books read."""

import pytest

from tests.sql.operations.test_event_logs import CALL, DAY, START, events, given_as, rows_of

FIRST_CALL = CALL | {"test_from": "2024-01-13"}


def booked(workspace, give):
    """Save a book on all the columns of a log too short for the recipe's longer windows. Name one of them."""
    log = events(2000)
    short = give(log[log["time"] < START + 20 * DAY])
    workspace.add_model("log", short, "fraud", **FIRST_CALL)
    names = [name for name in rows_of(workspace) if name.endswith("_1d")]
    workspace.save_rules("log", "live", [f"{name} > 3" for name in names])
    assert workspace.add_model("log", short, "fraud", replace=True, **FIRST_CALL).action == "unchanged"
    return log, names


@pytest.mark.parametrize("source", ["frame", "folder"])
def test_a_book_stays_published_on_a_longer_log(workspace, tmp_path, source):
    log, names = booked(workspace, lambda rows: given_as(source, rows, tmp_path))
    whole = given_as(source, log, tmp_path)
    workspace.add_model("fresh", whole, "fraud", **CALL)
    assert "amount_over_card_id_mean_1d" in set(names) - set(rows_of(workspace, "fresh"))

    assert "not published" not in workspace.add_model("log", whole, "fraud", replace=True, **CALL).message
    workspace.export_rules("log", "sql", ruleset_id="live")
    naive = [
        amount
        / log["amount"][(log["card_id"] == card) & log["time"].between(time - DAY, time, "left")].mean()
        for time, card, amount in log[["time", "card_id", "amount"]][:200].to_numpy()
    ]
    assert list(rows_of(workspace)["amount_over_card_id_mean_1d"][:200]) == pytest.approx(naive, nan_ok=True)

    for replace in (True, False):
        assert workspace.add_model("log", whole, "fraud", replace=replace, **CALL).action == "unchanged"
    workspace.remove_model("log", book="live", confirm=True)
    assert workspace.add_model("log", whole, "fraud", **CALL).action == "unchanged"


@pytest.mark.parametrize("change", ["gone", "exclude_columns", "protected_columns"])
def test_no_history_is_kept_of_an_amount_that_may_not_be_read(workspace, change):
    log, _ = booked(workspace, lambda rows: rows)
    data, call = (log.drop(columns="amount"), {}) if change == "gone" else (log, {change: ["amount"]})
    assert "not published" in workspace.add_model("log", data, "fraud", replace=True, **CALL, **call).message
    assert {name for name in rows_of(workspace) if "amount" in name} <= {"amount"}
