import numpy as np
import pandas as pd
import pytest

from rulewood import RulewoodError
from rulewood_sql import Workspace


def payments(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "amount": rng.lognormal(4, 1, n_rows).round(2),
            "age": rng.normal(40, 10, n_rows).round(1),
            "channel": rng.choice(["web", "shop", "phone", "app"], n_rows),
        }
    )


def workspace_with(folder, classes=(0, 1)):
    rows = payments(4_000, 0)
    workspace = Workspace(folder)
    workspace.add_model(
        "pay", rows.assign(fraud=np.where(rows.amount > 200, classes[1], classes[0])), "fraud"
    )
    return workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return workspace_with(tmp_path_factory.mktemp("change"))


def changes(workspace, rows, name, **settings):
    workspace.score_data("pay", rows, name)
    result = workspace.get_rules("pay", kind="change", batch=name, **settings)
    return result, {card.target_class: [r for r in card.rules if r.reliable] for card in result.rulesets}


@pytest.mark.parametrize("classes", [(0, 1), (False, True), ("no", "yes")])
def test_a_new_label_is_named_with_shares_that_the_query_recounts(tmp_path, classes):
    workspace, rows = workspace_with(tmp_path, classes), payments(1_000, 1)
    rows.loc[:399, "channel"] = "kiosk"
    result, found = changes(workspace, rows, "may")

    [rule] = found["grew"]
    assert "kiosk" in rule.text and rule.test is None
    assert (rule.shares.train_share, rule.shares.batch_share, rule.shares.change) == (0, 0.4, "is new")
    assert found["shrank"] == [], "the other channels shrank only because this one grew"
    assert "40.0% of the batch" in result.message and "Share of batch" in str(result)
    assert list(workspace.query(result.example_query).rows[0]) == ["grew", 1, rule.text, 0, 0.4]
    assert workspace.get_rules("pay", kind="change", batch="MAY").cached


@pytest.mark.parametrize("engine", ["all", "sequential"])
def test_a_label_that_fell_away_shrank_and_the_rest_did_not_grow(workspace, engine):
    rows = payments(2_000, 2)
    rows = rows[(rows.channel != "app") | (rows.index % 10 == 0)]
    result, found = changes(workspace, rows, "no app", engine=engine)

    [rule] = found["shrank"]
    [[share]] = workspace.query("SELECT avg((channel = 'app')::INT) FROM pay__train").rows
    assert found["grew"] == []
    assert rule.shares.train_share == pytest.approx(share, rel=1e-3)
    assert rule.shares.batch_rows == (rows.channel == "app").sum()
    assert "shrank by 8" in result.message


def test_a_feed_that_went_null_is_named_and_can_be_set_aside(workspace):
    rows = payments(600, 3).assign(age=np.nan)
    result, found = changes(workspace, rows, "null")
    assert [rule.text for rule in found["grew"] + found["shrank"]] == ["(age is missing) -> [grew]"]
    assert "exclude_columns" in result.message

    result, found = changes(workspace, rows, "null", exclude_columns=["age"])
    assert found == {"grew": [], "shrank": []}
    assert result.message.startswith("No segment")


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({}, "compares a batch with Train"),
        ({"batch": "june"}, "no stored batch"),
        ({"batch": "tiny"}, "has 30 rows"),
        ({"batch": "tiny", "engine": "ripper"}, "one engine"),
        ({"batch": "tiny", "alert_budget": 0.1}, "alert_budget"),
        ({"batch": "tiny", "on_top_of": "any"}, "on_top_of"),
    ],
)
def test_a_refusal_changes_nothing(workspace, asked, words):
    workspace.score_data("pay", payments(30, 4), "tiny")
    before = workspace.query("SELECT * FROM pay__rulesets").rows
    with pytest.raises(RulewoodError, match=words):
        workspace.get_rules("pay", kind="change", **asked)
    assert workspace.query("SELECT * FROM pay__rulesets").rows == before


def test_one_day_of_a_log_differs_only_in_what_really_changed(tmp_path):
    rng = np.random.default_rng(5)
    log = payments(9_000, 5).assign(
        time=pd.Timestamp("2025-01-01") + pd.to_timedelta(np.sort(rng.random(9_000)) * 30, "D"),
        card=rng.integers(300, size=9_000).astype(str),
    )
    log = log.assign(shift=log.time.dt.day_of_week, fraud=(log.amount > 200) | (log.time.dt.day_of_week == 2))
    is_last = log.time >= "2025-01-30"
    workspace = Workspace(tmp_path)
    workspace.add_model("pay", log[~is_last], "fraud", time_column="time", entity_columns=["card"])
    result, found = changes(workspace, log[is_last].drop(columns="fraud"), "thursday")
    assert "shift" in result.notes[1]
    assert found == {"grew": [], "shrank": []}
