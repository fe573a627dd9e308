import threading
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest


def customers(n=600, seed=0):
    """Churn is dense among new customers on a monthly plan."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{number:05}" for number in range(n)],
            "tenure": random.integers(0, 60, n),
            "charge": np.where(random.random(n) < 0.1, np.nan, random.normal(70, 20, n)),
            "plan": random.choice(["monthly", "yearly", "biennial"], n),
        }
    )
    risk = 0.05 + 0.7 * ((table["tenure"] < 25) & (table["plan"] == "monthly")) + 0.2 * (table["charge"] > 90)
    return table.assign(churn=np.where(random.random(n) < risk, "Yes", "No"))


def fit_lightgbm(table, **settings):
    import lightgbm

    X = table[["tenure", "charge", "plan"]].astype({"plan": "category"})
    return lightgbm.LGBMClassifier(**{"n_estimators": 20, "verbosity": -1} | settings).fit(X, table["churn"])


def read(workspace, sql):
    """Ask a DuckDB of the test's own, so that nothing of ours stands between it and the file."""
    database, path = _analysts_duckdb(threading.get_ident()), str(workspace.database).replace("'", "''")
    database.execute(f"ATTACH '{path}' AS analyst (READ_ONLY)")
    try:
        with database.cursor() as cursor:
            cursor.execute("USE analyst").execute(sql)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    finally:
        database.execute("DETACH analyst")


@cache
def _analysts_duckdb(thread):
    """Starting DuckDB takes longer than most of the queries do."""
    return duckdb.connect()


def snapshot(workspace):
    files = [path for path in workspace.folder.rglob("*") if path.suffix != ".lock"]
    return {path: path.is_file() and path.read_bytes() for path in files}


def texts(result):
    return [[rule.text for rule in ruleset.rules] for ruleset in result.rulesets]


def assert_one_meaning(workspace, name, table, target):
    """Each published rule's SQL, fired rows, mask and numbers agree with one another and with `table`."""
    stored = read(workspace, f"SELECT row_id, _split FROM {name}__rows ORDER BY row_id")
    assert [row["row_id"] for row in stored] == list(range(len(table)))
    splits = np.array([row["_split"] for row in stored])
    labels = [None if pd.isna(label) else label for label in table[target]]
    rules = read(workspace, f"SELECT * FROM {name}__rules")
    rulesets = {ruleset.ruleset_id: ruleset for ruleset in workspace.rulesets(name)}
    assert len(rules) == sum(map(len, rulesets.values())) > 0

    selects = " UNION ALL ".join(
        f"SELECT '{rule['rule_id']}' AS rule_id, row_id FROM {name}__rows WHERE {rule['sql']}"
        for rule in rules
    )
    by_sql, by_table = (
        {row["rule_id"]: row["ids"] for row in read(workspace, f"{_ROW_LISTS} FROM {source} GROUP BY 1")}
        for source in (f"({selects})", f"{name}__rules_fired")
    )
    assert by_sql == by_table
    for row in rules:
        rule = rulesets[row["ruleset_id"]].rules[row["rank"] - 1]
        assert np.flatnonzero(rule.fires(table)).tolist() == by_sql[row["rule_id"]]
        assert (row["text"], row["p_adjusted"], row["reliable"]) == (
            rule.text,
            rule.p_adjusted,
            rule.reliable,
        )
        for side in ("train", "test"):
            counted = {i for i in np.flatnonzero(splits == side) if labels[i] is not None}
            positives = {i for i in counted if labels[i] == row["target_class"]}
            covered = counted.intersection(by_sql[row["rule_id"]])
            hits = len(covered & positives)
            assert [row[f"{side}_{n}"] for n in ("support", "tp", "fp")] == [
                len(covered),
                hits,
                len(covered) - hits,
            ]
            assert row[f"{side}_precision"] == (pytest.approx(hits / len(covered)) if covered else None)
            assert row[f"{side}_recall"] == pytest.approx(hits / len(positives))


_ROW_LISTS = "SELECT rule_id, list(row_id ORDER BY row_id) AS ids"
