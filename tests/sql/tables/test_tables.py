import datetime
import subprocess
import sys
from decimal import Decimal

import lightgbm
import numpy as np
import pandas as pd
import pytest

from tests.sql.helpers import assert_one_meaning, customers, fit_lightgbm, read


def test_one_meaning_on_the_published_telco_file(workspace, shared_data):
    path = shared_data / "telco-as-published.csv"
    added = workspace.add_model("telco", path, "Churn").model
    assert (added.unused_columns, added.columns["TotalCharges"]) == ({"customerID": "id-like"}, "DOUBLE")
    for kind in ("business", "model"):
        result = workspace.get_rules("telco", kind=kind)
        assert result.next_page is None
        assert len(result.model_dump_json()) < 12_000
    assert_one_meaning(workspace, "telco", pd.read_csv(path), "Churn")


@pytest.mark.parametrize("with_holdout", [False, True])
def test_one_meaning_with_an_imported_model(workspace, table, with_holdout):
    model = fit_lightgbm(table)
    holdout = customers(300, seed=1).replace({"plan": {"biennial": "unseen"}}) if with_holdout else None
    workspace.add_model("m", table, "churn", model=model, holdout=holdout)
    workspace.get_rules("m")
    workspace.get_rules("m", kind="model")
    everything = pd.concat([table, holdout], ignore_index=True)
    assert_one_meaning(workspace, "m", everything, "churn")

    X = everything[["tenure", "charge", "plan"]].astype({"plan": "category"})
    stored = pd.DataFrame(read(workspace, "SELECT _predicted, _score FROM m__rows ORDER BY row_id"))
    assert list(stored["_predicted"]) == list(model.predict(X))
    assert list(stored["_score"]) == list(model.predict_proba(X)[:, 1])


def test_one_meaning_with_odd_names_labels_and_types(workspace):
    random = np.random.default_rng(0)
    n = 1500
    odd = pd.DataFrame(
        {
            "row_id": random.normal(size=n).astype(np.float32),
            "Age": random.integers(0, 9, n),
            "age": pd.array(random.choice([1, 2, 3, None], n), dtype="Int8"),
            'a "b", {c}: [d]\n': random.choice(
                ["it's", '"; DROP --', "NA", "nan", "", "é\\", "a\0b", None], n
            ),
            "": pd.Categorical(random.choice([10, 20, 30], n)),
            "_label": random.choice([True, False, None], n),
            "select": random.choice([-np.inf, 0.1, np.inf, np.nan], n),
        }
    )
    signals = [odd["row_id"] > 1, odd["Age"] == 0, odd["age"].isna(), odd.iloc[:, 3].isin(["NA", "it's"])]
    signals += [odd[""] == 20, odd["_label"].isna(), odd["select"] > 1]
    odd["y"] = np.where(sum(signal.astype(int) for signal in signals) >= 3, 'o\'k "x"', "no")
    odd.loc[::50, "y"] = None
    added = workspace.add_model("odd", odd, "y", feature_columns=["row_id"]).model
    assert added.renamed_columns == {
        "row_id": "row_id_2",
        "age": "age_2",
        "": "column_2",
        "_label": "_label_2",
    }
    assert any("30 rows have no label" in note for note in added.notes)
    workspace.get_rules("odd", max_rules=20)
    used = {name for ruleset in workspace.rulesets("odd") for rule in ruleset for name in rule.columns}
    assert used == set(odd.columns) - {"y"}
    assert_one_meaning(workspace, "odd", odd, "y")
    stored = read(workspace, 'SELECT row_id_2, "select" IS NULL AS absent FROM odd__rows ORDER BY row_id')
    assert [row["row_id_2"] for row in stored] == odd["row_id"].astype(float).tolist()
    assert [row["absent"] for row in stored] == odd["select"].isna().tolist()


@pytest.mark.parametrize("labels", [(False, True), (0, 1), (0.5, 1.5), (0, 0.5), ("0", "1")])
def test_labels_keep_their_type(workspace, table, labels):
    table["churn"] = table["churn"].map(dict(zip(("No", "Yes"), labels, strict=True)))
    assert workspace.add_model("m", table, "churn").model.positive_label == labels[1]
    result = workspace.get_rules("m", max_rules=2)
    assert_one_meaning(workspace, "m", table, "churn")
    whole = result.rulesets[1].test
    assert workspace.query(result.example_query).rows[1] == [
        True,
        whole.flagged,
        pytest.approx(whole.precision, 1e-3),
    ]


def test_columns_that_no_rule_can_use_are_carried(workspace, table):
    extra = {
        "day": datetime.date(2024, 5, 1),
        "moment": pd.Timestamp("2024-05-01 10:00", tz="Europe/Oslo"),
        "text_day": "2024-05-01",
        "wait": pd.Timedelta(days=1),
        "nothing": None,
        "price": Decimal("19.99"),
        "long_id": [2**60 + row if row else None for row in range(len(table))],
    }
    table = table.assign(
        **{name: pd.Series(cells, table.index, object).infer_objects() for name, cells in extra.items()}
    )
    table["long_id"] = pd.array(extra["long_id"], dtype="Int64")
    added = workspace.add_model("m", table, "churn").model
    assert set(added.unused_columns) == {"customer_id", *extra} - {"price", "wait"}
    row = read(workspace, "SELECT * REPLACE (epoch(moment) AS moment) FROM m__rows WHERE row_id = 1")[0]
    assert (row["day"], row["moment"]) == (extra["day"], extra["moment"].timestamp())
    assert (row["price"], row["long_id"], row["nothing"]) == (19.99, 2**60 + 1, None)
    assert len(workspace.query("SELECT * FROM m__rows LIMIT 2").rows) == 2


def test_a_regressor_is_mined_for_a_yes_no_target(workspace, table):
    model = lightgbm.LGBMRegressor(n_estimators=10, verbosity=-1).fit(
        table[["tenure"]], table["tenure"] * 2.0
    )
    table["long"] = table["tenure"] > 45
    workspace.add_model("m", table, "long", model=model, model_saw_rows=False)
    workspace.get_rules("m")
    assert_one_meaning(workspace, "m", table, "long")
    stored = read(workspace, "SELECT _predicted, _score FROM m__rows WHERE row_id = 0")
    assert stored == [{"_predicted": None, "_score": model.predict(table[["tenure"]])[0]}]


def test_decisions_and_first_matches_follow_the_sets(churn, table):
    empty = churn.get_rules("churn", kind="model", engine="positive_miner", min_lift=1000).rulesets[0]
    assert (empty.n_rules, bool(empty.reason)) == (0, True)
    for ruleset in churn.rulesets("churn"):
        where = f"WHERE ruleset_id = '{ruleset.ruleset_id}'"
        fired = ruleset.fires(table)
        firsts = [f"churn-{ruleset.ruleset_id}-{row.argmax() + 1}" if row.any() else None for row in fired]
        decisions = read(churn, f"SELECT * FROM churn__decisions {where} ORDER BY row_id")
        assert [row["first_rule_id"] for row in decisions] == firsts
        assert [row["n_fired"] for row in decisions] == fired.sum(axis=1).tolist()
        assert [row["flagged"] for row in decisions] == fired.any(axis=1).tolist()
        for row in read(churn, f"SELECT * FROM churn__rules_fired {where}"):
            assert row["is_first"] == (row["rule_id"] == firsts[row["row_id"]] if ruleset.ordered else None)
            assert (row["split"], row["strength"]) == (decisions[row["row_id"]]["split"], 1)
    assert read(churn, "SELECT DISTINCT _split FROM churn__train") == [{"_split": "train"}]


def test_our_tables_and_columns_have_comments(churn):
    bare = read(
        churn, "SELECT DISTINCT column_name FROM duckdb_columns() WHERE NOT internal AND comment IS NULL"
    )
    assert {row["column_name"] for row in bare} == {"customer_id", "tenure", "charge", "plan"}
    commented = (
        "SELECT comment FROM duckdb_tables() UNION ALL SELECT comment FROM duckdb_views() WHERE NOT internal"
    )
    assert [bool(row["comment"]) for row in read(churn, commented)] == [True] * 12


def test_another_process_reads_while_we_publish(churn):
    script = """
import duckdb, sys
count = "SELECT count(*) FROM churn__rules JOIN churn__decisions ON rule_id = first_rule_id"
with duckdb.connect(sys.argv[1], read_only=True) as held:
    print(held.execute(count).fetchone()[0], flush=True)
    input()
    print(held.execute(count).fetchone()[0])
with duckdb.connect(sys.argv[1], read_only=True) as fresh:
    print(fresh.execute(count).fetchone()[0])
    print(fresh.execute("SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL").fetchone()[0])
"""

    def flagged():
        return sum(each.train.flagged.support + each.test.flagged.support for each in churn.rulesets("churn"))

    command = [sys.executable, "-c", script, churn.database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        before = flagged()
        assert int(reader.stdout.readline()) == before
        churn.get_rules("churn", alert_budget=0.05)
        assert reader.communicate("\n")[0].split() == [str(before), str(flagged()), "v1.0.0+"]
    assert flagged() != before
    assert churn.database.stat().st_mode & 0o777 == 0o444


def test_query_warns_of_double_counting(churn):
    first, second = (ruleset.ruleset_id for ruleset in churn.rulesets("churn"))
    one = f"ruleset_id = '{first}'"
    expected = {
        "SELECT count(*) FROM churn__decisions WHERE flagged": "mixes 2 rule sets",
        "SELECT count(*) FROM CHURN__decisions WHERE kind = 'business'": "mixes 2 rule sets",
        f"SELECT count(*) FROM churn__decisions WHERE {one} OR ruleset_id = '{second}'": "mixes 2 rule sets",
        "SELECT plan, count(*) FROM churn__rules_fired JOIN churn__rows USING (row_id) GROUP BY 1": "mixes 2",
        f"SELECT count(*) FROM churn__rules_fired WHERE {one}": "once for each rule",
        f"SELECT count(DISTINCT row_id) FROM churn__rules_fired WHERE {one}": None,
        f"SELECT count(*) FROM churn__decisions WHERE {one}": None,
        "SELECT count(*) FROM churn__decisions WHERE engine = 'sequential'": None,
        "SELECT engine, count(*) FROM churn__decisions GROUP BY ALL": None,
        "SELECT rule_id, count(*) FROM churn__rules_fired GROUP BY 1": None,
        "SELECT * FROM churn__rules_fired LIMIT 1": None,
        "DESCRIBE churn__decisions": None,
        "SELECT count(*) FROM churn__rules": None,
    }
    for sql, phrase in expected.items():
        assert [phrase in note for note in churn.query(sql).notes] == ([True] if phrase else []), sql
    assert churn.get_rules("churn", max_rules=1).replaced == [first, second]
    assert "no longer published" in churn.query(f"SELECT * FROM churn__decisions WHERE {one}").notes[0]


def test_replaced_rules_do_not_pile_up_in_the_file(churn):
    for max_rules in (1, 2):
        churn.get_rules("churn", max_rules=max_rules)
    stored = "SELECT sum(count) AS n FROM pragma_storage_info('churn__rules') WHERE column_path = '[0]'"
    assert read(churn, stored) == read(churn, "SELECT count(*) AS n FROM churn__rules")
