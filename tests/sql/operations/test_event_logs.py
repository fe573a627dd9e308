"""From a raw log to rules: the split, the computed columns in every answer, and bad input."""

import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from rulewood.errors import RulewoodError
from rulewood.frames.runs import entity_with_runs
from rulewood_sql import Workspace
from rulewood_sql.operations.report import published_report

DAY = pd.Timedelta(days=1)
START = pd.Timestamp("2024-01-01")
CALL = {"time_column": "time", "entity_columns": ["card_id"], "label_delay": "3d", "test_from": "2024-02-10"}
DERIVE = {"per_item": "amount / items", "late": "hour(time) >= 20"}


def events(n_rows=4000):
    """Fifty days in no order. A payment of over three times its card's usual amount is a fraud."""
    random = np.random.default_rng(0)
    card, fraud = random.integers(0, 40, n_rows), random.random(n_rows) < 0.08
    usual = np.geomspace(5, 500, 40)[card] * random.uniform(0.8, 1.2, n_rows)
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(random.integers(0, 50 * 86_400, n_rows), unit="s"),
            "card_id": card,
            "amount": (usual * np.where(fraud, 5, 1)).round(2),
            "items": random.integers(1, 5, n_rows),
            "fraud": fraud.astype(int),
        }
    )


def rows_of(workspace, name="log"):
    with duckdb.connect(workspace.list_models().database, read_only=True) as connection:
        return connection.sql(f"SELECT * FROM {name}__rows ORDER BY row_id").df()


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("log"))
    added = workspace.add_model("log", events(), "fraud", derive=DERIVE, **CALL)
    return workspace, added, workspace.get_rules("log", engine="sequential")


def test_rows_keep_their_place_and_the_gap_is_in_no_number(mined):
    workspace, added, rules = mined
    log, rows = events(), rows_of(workspace)
    assert (rows["amount"] == log["amount"]).all()
    assert np.allclose(rows["per_item"], log["amount"] / log["items"])
    train, test = (rows[rows["_split"] == side] for side in ("train", "test"))
    assert list(test.index) == list(log.index[log["time"] >= "2024-02-10"])
    assert list(train.index) == list(
        log.index[(log["time"] >= train["time"].min()) & (log["time"] < "2024-02-07")]
    )
    assert train["time"].min() >= START + DAY
    assert added.model.gap_rows == (rows["_split"] == "gap").sum() == len(log) - len(train) - len(test)
    assert (rules.rulesets[0].train.rows, rules.rulesets[0].test.rows) == (len(train), len(test))
    tested = workspace.test_rule("log", "per_item > 100")
    assert [tested.train.support, tested.test.support] == [
        (side["per_item"] > 100).sum() for side in (train, test)
    ]
    assert workspace.explain_row("log", row_id=len(log) - 1).split == rows["_split"].iloc[-1]


def test_the_planted_rule_is_found_and_its_column_is_said_in_words(mined):
    workspace, added, rules = mined
    (card,) = rules.rulesets
    assert "gives the target away" not in added.message + rules.message
    assert card.test.precision > 0.9 and card.test.recall > 0.8
    name = next(name for name in rules.computed_columns if name in card.rules[0].text)
    sentence = rules.computed_columns[name]
    assert sentence.startswith("amount over") and sentence in str(rules)
    comment = workspace.query(f"SELECT DISTINCT comment FROM duckdb_columns() WHERE column_name = '{name}'")
    assert comment.rows == [[f"{sentence}; NULL means no amount to compare"]]
    assert "amount over" in published_report(workspace._store, "log")


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_a_warehouses_export_translated_to_duckdb_flags_the_same_rows(mined, dialect):
    workspace = mined[0]
    export = workspace.export_rules("log", "sql", dialect=dialect, table="payments")
    (sql,) = sqlglot.transpile(Path(export.path).read_text(), read=dialect, write="duckdb")
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        database.register("payments", events().reset_index(names="place"))
        found = database.sql(sql).filter("rule_flagged").select("place").fetchall()
    with duckdb.connect(workspace.list_models().database, read_only=True) as database:
        flagged = database.sql("SELECT row_id FROM log__decisions WHERE flagged").fetchall()
    assert flagged and sorted(found) == sorted(flagged)


def test_labels_in_the_gap_before_test_change_no_train_number(mined, workspace):
    log = events()
    log.loc[log["time"].between("2024-02-07", "2024-02-10"), "fraud"] = 1
    workspace.add_model("log", log, "fraud", derive=DERIVE, **CALL)
    found, before = workspace.get_rules("log", engine="sequential").rulesets[0], mined[2].rulesets[0]
    assert [(rule.text, rule.train) for rule in found.rules] == [
        (rule.text, rule.train) for rule in before.rules
    ]


def test_only_the_same_call_is_unchanged(mined):
    workspace = mined[0]
    assert workspace.add_model("log", events(), "fraud", derive=DERIVE, **CALL).action == "unchanged"
    with pytest.raises(RulewoodError, match="is taken"):
        workspace.add_model("log", events(), "fraud", derive=DERIVE, **CALL | {"test_from": "2024-02-11"})


def test_values_must_hold_the_history(mined):
    workspace = mined[0]
    with pytest.raises(RulewoodError, match="history columns 'amount_over"):
        workspace.explain_row("log", values={"amount": 5})
    row = rows_of(workspace).query("fraud == 1 and _split == 'test'").iloc[0]
    given = workspace.explain_row("log", values=row.iloc[5:].drop(list(DERIVE)).to_dict())
    assert given.rulesets == workspace.explain_row("log", row_id=int(row["row_id"])).rulesets


def test_row_columns_are_computed_from_values(workspace):
    log = events(1000).drop(columns="card_id")
    log["fraud"] = (log["amount"] / log["items"] > 30) & (log["time"].dt.hour >= 20)
    workspace.add_model("log", log[:600], "fraud", holdout=log[600:], derive=DERIVE)
    workspace.get_rules("log", engine="sequential")
    for values, flagged in [
        ({"amount": 400, "items": 2, "time": "2024-05-01 22:00"}, True),
        ({"amount": 400, "items": 2, "time": "2024-05-01 12:00"}, False),
        ({"amount": 40, "items": 4, "time": "2024-05-01 22:00"}, False),
    ]:
        assert workspace.explain_row("log", values=values).rulesets[0].decision.flagged == flagged
    assert "'items'" in workspace.explain_row("log", values={"amount": 400}).notes[-1]


def test_labels_that_are_still_arriving_are_no_negatives(workspace):
    log = events()
    young = log["time"] > log["time"].max() - 3 * DAY
    log.loc[young, "fraud"] = 0
    log.loc[0, "time"] = pd.NaT
    # As text, which must give the same times.
    text = log.assign(time=log["time"].dt.strftime("%d.%m.%Y %H:%M:%S"))
    added = workspace.add_model(
        "log", text, "fraud", **CALL | {"entity_columns": None, "exclude_columns": "card_id"}
    )
    rows = rows_of(workspace)
    assert list(rows["_split"] == "test") == list((log["time"] >= "2024-02-10") & ~young)
    assert rows["_label"][young & log["time"].notna()].isna().all() and rows["_split"][0] == "gap"
    assert "not all known yet" in " ".join(added.model.notes)


def test_a_time_and_a_repeating_id_suggest_history(workspace):
    with pytest.raises(RulewoodError, match=r"time_column='time' and entity_columns=\['card_id'\]"):
        workspace.add_model("log", events(500), "fraud")
    added = workspace.add_model(
        "log", events(500).rename(columns={"card_id": "card"}), "fraud", time_column="time"
    )
    assert "entity_columns=['card']" in added.message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label_delay": "soon"}, "label_delay 'soon' is not a length of time"),
        ({"label_delay": "900d"}, "Give a longer log"),
        ({"test_from": "01/02/2024"}, "not a time"),
        ({"test_from": "2030-01-01"}, "Test would start"),
        ({"test_from": "2024-01-02"}, "Train would end"),
        ({"entity_columns": ["cardd"]}, "Did you mean 'card_id'"),
        ({"entity_columns": ["fraud"]}, "is the target"),
        ({"time_column": None}, "needs the time"),
        (
            {"time_column": "items"},
            r"unit is not known.*to_timestamp\(items \* 3600\).*time_column='event_time'",
        ),
        ({"time_column": "t", "derive": {"t": "items + 1"}}, "must be a timestamp"),
        ({"time_column": "t", "derive": {"t": "to_timestamp(fraud)"}}, "reads the target"),
        ({"derive": {"x": "fraud + 1"}}, "target"),
        ({"score_column": "amount", "derive": {"x": "amount * 2"}}, "reads the score column"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(workspace, change, message):
    with pytest.raises(RulewoodError, match=message):
        workspace.add_model("log", events(300), "fraud", **CALL | change)
    assert workspace.list_models().models == []


def test_a_file_with_blank_entities_and_zoned_times_gives_a_naive_recount(workspace, tmp_path):
    log = events(600)
    log["card_id"] = ("c" + log["card_id"].astype(str)).mask(log.index % 10 == 0)
    zoned = log["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    log.assign(time=zoned).to_csv(tmp_path / "log.csv", index=False)
    derive = {"seen": "count by card_id over 5d"}
    workspace.add_model(
        "log", tmp_path / "log.csv", "fraud = 1", group_column="card_id", derive=derive, **CALL
    )
    rows = rows_of(workspace)
    counts = [
        ((log["card_id"] == card) & log["time"].between(time - 5 * DAY, time, inclusive="left")).sum()
        for card, time in zip(log["card_id"].fillna(""), log["time"], strict=True)
    ]
    assert rows["seen"].astype(float).equals(pd.Series(counts, dtype=float).mask(log["card_id"].isna()))
    assert list(rows["_split"] == "test") == list(log["time"] >= "2024-02-10")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"exclude_columns": ["amount"]}, ["amount", "per_item"]),
        ({"weight_column": "amount"}, ["amount", "per_item"]),
        ({"exclude_columns": ["card_id"]}, ["card_id"]),
    ],
)
def test_what_is_computed_from_an_excluded_column_is_in_no_rule(workspace, setting, words):
    workspace.add_model("log", events(1500), "fraud", derive=DERIVE, **CALL)
    found = workspace.get_rules("log", engine="sequential", **setting)
    text = " ".join(rule.text for card in found.rulesets for rule in card.rules)
    assert not [word for word in words if word in text]


def test_excluding_the_time_leaves_history(workspace):
    log = events(1500)
    log["fraud"] |= log["time"].dt.hour >= 20
    workspace.add_model("log", log, "fraud", derive=DERIVE, **CALL)
    free, held = (
        workspace.get_rules("log", engine="sequential", exclude_columns=names) for names in ([], ["time"])
    )
    assert {"hour_of_day", "late"} & {*free.computed_columns}
    assert not {"hour_of_day", "late"} & {*held.computed_columns}
    assert any(name.startswith("amount_over") for name in held.computed_columns)


def test_a_value_that_rules_read_through_its_history_is_named(workspace):
    log = events(1500)
    # Only the cheaper cards are stolen, so that no bound on the amount itself finds the frauds.
    workspace.add_model("log", log[(log["card_id"] < 20) | (log["fraud"] == 0)], "fraud", **CALL)
    found = workspace.get_rules(
        "log", engine="sequential", value_column="amount", max_conditions=1, max_rules=1
    )
    assert "amount_over" in found.rulesets[0].rules[0].text
    notes = " ".join(found.notes)
    assert "use the value_column 'amount' through 'amount_over" in notes and "no rule uses" not in notes


def test_a_derived_column_can_be_only_a_step_to_another(workspace):
    derive = {"step": "amount * 2", "result": "step + items"}
    added = workspace.add_model(
        "log", events(300), "fraud", derive=derive, exclude_columns=["card_id", "step"]
    )
    assert added.model.unused_columns == {"time": "a date", "card_id": "excluded", "step": "excluded"}
    assert workspace.test_rule("log", "result > 100").train.support


def test_reading_label_history_on_test_rows_counts_as_reading_their_labels(workspace):
    derive = {"seen": "count by card_id over 5d", "bad": "label_count by card_id over 5d", "twice": "2 * bad"}
    workspace.add_model(
        "log",
        events(1000),
        "fraud",
        time_column="time",
        label_delay="1d",
        exclude_columns="card_id",
        derive=derive,
    )
    for column, is_read in [("seen", False), ("twice", True)]:
        notes = workspace.query(f"SELECT max({column}) FROM log__rows WHERE _split = 'test'").notes
        assert any("read held-out labels" in note for note in notes) == is_read


def test_a_score_is_mirrored_without_the_gap(workspace):
    log = events(1000).drop(columns="card_id").assign(score=lambda rows: rows["amount"].rank(pct=True))
    workspace.add_model("log", log, "fraud", score_column="score", **CALL | {"entity_columns": None})
    (card,) = workspace.get_rules("log", kind="model", engine="sequential").rulesets
    assert card.train.rows == (log["time"] < "2024-02-07").sum()


def stolen_cards(seed, n_rows=3000, n_cards=100):
    """Every payment of a card is a fraud for twenty days. Neither the shop nor the holder's age has a part in it."""
    random = np.random.default_rng(seed)
    card, day = random.integers(0, n_cards, n_rows), random.uniform(0, 90, n_rows)
    stolen_for = day - random.uniform(-60, 150, n_cards)[card]
    return pd.DataFrame(
        {
            "time": START + day * DAY,
            "card": card,
            "shop": random.integers(0, 40, n_rows),
            "age": random.integers(18, 80, n_cards)[card],
            "fraud": (stolen_for > 0) & (stolen_for < 20),
        }
    )


def test_only_an_entity_whose_labels_run_is_taken_for_the_group():
    for seed in range(30):
        log = stolen_cards(seed)
        labels = log.fraud.to_numpy(int)
        assert entity_with_runs(log, ["shop", "card"], labels) == "card"
        assert (
            entity_with_runs(log, ["shop", "card"], np.random.default_rng(seed).permutation(labels)) is None
        )


def given_as(source, log, folder):
    log.to_parquet(folder / "log.parquet", index=False)
    return log if source == "frame" else str(folder / "*.parquet")


@pytest.mark.parametrize("source", ["frame", "folder"])
def test_one_row_given_twice_does_not_answer_what_a_repeated_id_is(workspace, tmp_path, source):
    log = events(400).assign(ref=range(400))
    with pytest.raises(RulewoodError, match="card_id"):
        workspace.add_model(
            "log", given_as(source, pd.concat([log, log[:1]]), tmp_path), "fraud", id_column="ref"
        )


def test_an_id_with_runs_of_its_own_stays_the_group(workspace):
    log = stolen_cards(0)
    log["fraud"] |= log["shop"] < 4
    call = {"time_column": "time", "entity_columns": ["shop"]}
    assert workspace.add_model("shops", log, "fraud", **call).model.group_column == "shop"
    assert workspace.add_model("cards", log, "fraud", id_column="card", **call).model.group_column == "card"


@pytest.mark.parametrize(("source", "n_twice"), [*product(["frame", "folder"], [0, 1]), ("frame", 1500)])
def test_runs_on_one_card_are_not_independent_evidence(workspace, tmp_path, source, n_twice):
    log = stolen_cards(0).assign(ref=range(3000))
    data = given_as(source, pd.concat([log, log[:n_twice]]), tmp_path)
    workspace.add_model(
        "log", data, "fraud", time_column="time", entity_columns=["shop", "card"], id_column="ref"
    )
    tried = workspace.test_rule("log", "age > 50").test

    rows = rows_of(workspace).query("_split == 'test' and age > 50")
    by_card = (rows.fraud - rows.fraud.mean()).groupby(rows.card).sum()
    robust_error = np.sqrt((by_card**2).sum()) / len(rows)
    assert robust_error > 2 * rows.fraud.sem()
    assert tried.precision_upper - tried.precision_lower > 0.95 * 2 * 1.645 * robust_error


def test_entities_that_keep_their_risk_still_give_verdicts(workspace):
    log = events()
    risky = (log.card_id % 4 == 0) & (np.random.default_rng(1).random(len(log)) < 0.2)
    log["fraud"] = (risky | (log["items"] == 4) & (log.amount > 100)).astype(int)
    added = workspace.add_model("log", log, "fraud", time_column="time", entity_columns=["card_id"])
    assert added.model.group_column == "card_id"
    assert workspace.get_rules("log", engine="sequential").rulesets[0].rules[0].reliable
    workspace.save_rules("log", "new", [{"where": "items = 4 AND amount > 100"}])
    workspace.save_rules("log", "old", [{"where": "items = 1 AND amount > 100"}])
    assert workspace.test_rule("log", "items = 4 AND amount > 100").reliable
    assert workspace.review_rules("log", "new", against="old").against.outcome == "better"


def test_a_csv_gives_what_a_typed_table_does_and_exports_for_its_text(mined, tmp_path):
    typed = mined[0]
    log, path = events(), tmp_path / "log.csv"
    log.to_csv(path, index=False)
    workspace = Workspace(tmp_path / "from_text")
    added = workspace.add_model("log", path, "fraud", derive=DERIVE, **CALL)
    assert added.model.columns["time"] == "TIMESTAMP"
    pd.testing.assert_frame_equal(
        rows_of(workspace), rows_of(typed)[rows_of(workspace).columns].head(len(log))
    )

    workspace.save_rules("log", "night", [{"name": "odd", "where": "late OR hour(time) < 3"}])
    expected = ((log.time.dt.hour >= 20) | (log.time.dt.hour < 3)).tolist()
    sql = workspace.export_rules("log", "sql", ruleset_id="night", table="raw").content
    for as_text in (True, False):
        with duckdb.connect() as connection:
            connection.read_csv(str(path), all_varchar=as_text).create("raw")
            assert connection.sql(sql).df().rule_flagged.tolist() == expected
    module = {}
    exec(workspace.export_rules("log", "python", ruleset_id="night").content, module)
    assert [module["flagged"](row) for row in pd.read_csv(path).to_dict("records")] == expected
    assert "HOUR" in workspace.export_rules("log", "sql", ruleset_id="night", dialect="postgres").content

    later = log.head(50).assign(time=log.time + 60 * DAY)
    later.to_csv(tmp_path / "later.csv", index=False, date_format="%d %b %Y %H:%M:%S")
    scored = workspace.score_data("log", tmp_path / "later.csv", "later")
    assert scored.rulesets[0].rows == sum(expected[:50])


@pytest.mark.parametrize("spelled", [int, "T{}".format])
def test_a_terminal_number_is_no_measurement(tmp_path, spelled):
    rows = np.arange(7000)
    log = events(7000).assign(terminal=[*map(spelled, rows % 60)], loan=rows % 70 * 100)
    workspace, call = Workspace(tmp_path), {"time_column": "time", "entity_columns": ["card_id"]}
    added = workspace.add_model("log", log, "fraud", **call)
    assert added.model.unused_columns["terminal"] == "id-like" and "loan" not in added.model.unused_columns
    assert "entity_columns=['card_id', 'terminal'" in added.message.replace('"', "'")
    assert "label_delay" in added.message
    kept = workspace.add_model("kept", log, "fraud", feature_columns=["terminal"], **call)
    assert "terminal" not in kept.model.unused_columns


def test_a_merchants_code_stays_a_feature_outside_a_log(workspace):
    merchant = np.arange(7000) % 60
    rows = pd.DataFrame({"merchant": [*map("M{}".format, merchant)], "fraud": merchant < 3})
    workspace.add_model("m", rows.assign(amount=np.random.default_rng(0).random(7000)), "fraud")
    assert workspace.get_rules("m", engine="sequential").rulesets[0].test.recall == 1


def test_words_for_missing_and_odd_spaces_in_a_time_reach_the_exports(tmp_path):
    log = events(1000)
    text = log.time.astype(str)
    raw = log.assign(time=text.mask(log.index % 9 == 0, "\t" + text + "\xa0").mask(log.index % 50 == 1, "NA"))
    raw.to_csv(tmp_path / "log.csv", index=False)
    workspace = Workspace(tmp_path / "workspace")
    workspace.add_model("log", tmp_path / "log.csv", "fraud", **CALL)
    rows = rows_of(workspace)
    assert rows.time.equals(log.time.mask(raw.time == "NA").astype(rows.time.dtype))

    workspace.save_rules("log", "high", [{"where": "amount_over_card_id_negative_mean_7d > 0.9"}])
    sql = workspace.export_rules("log", "sql", ruleset_id="high", table="raw", dialect="sqlite").content
    with closing(sqlite3.connect(":memory:")) as connection:
        raw.to_sql("raw", connection, index_label="place")
        flagged = pd.read_sql(sql, connection).sort_values("place").rule_flagged
    assert flagged.astype(bool).tolist() == (rows.amount_over_card_id_negative_mean_7d > 0.9).tolist()

    workspace.save_rules("log", "early", [{"where": "hour(time) < 9"}])
    module = {}
    exec(workspace.export_rules("log", "python", ruleset_id="early").content, module)
    assert [module["flagged"](row) for row in raw.to_dict("records")] == (rows.time.dt.hour < 9).tolist()


@pytest.mark.parametrize("source", ["frame", "folder"])
def test_rows_with_a_blank_entity_are_no_group(workspace, tmp_path, source):
    log, tried = stolen_cards(0), []
    for name, blank in {"missing": None, "blank": " "}.items():
        data = log.assign(card=("c" + log.card.astype(str)).mask(log.index % 4 == 0, blank))
        data.to_parquet(tmp_path / f"{name}.parquet")
        data = data if source == "frame" else str(tmp_path / f"{name}*.parquet")
        added = workspace.add_model(name, data, "fraud", time_column="time", entity_columns=["card"])
        assert added.model.group_column == "card"
        tried.append(workspace.test_rule(name, "age > 50").test)
    assert tried[0] == tried[1]
