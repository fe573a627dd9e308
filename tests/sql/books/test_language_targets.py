"""Written rules in exports, explanations, Parquet folders and batches."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from rulewood.errors import RulewoodError
from rulewood.models import leaf_sums
from rulewood.rules import Rule, RuleSet
from rulewood.rules.expression import Expression
from rulewood.rules.python.export import to_python
from rulewood_sql.books.language import read_rule
from rulewood_sql.exports.computed_python import expression_python
from rulewood_sql.sqltext.dialects import DIALECTS
from rulewood_sql.sqltext.predicates import predicate
from tests.sql.books.payments import BIG, NO_FEATURES, TESTS, payments, selected
from tests.sql.helpers import read

WHERE = f"(hour(seen) < 9 OR day(zoned) = 3 OR email LIKE '%.ru') AND card > {BIG + 5} AND amount / n > 5"


def in_python(rule, rows):
    written = {each: expression_python(each) for each in rule.conditions if isinstance(each, Expression)}
    module = {}
    exec(to_python(RuleSet("", "business", "book", 1, (rule,), False), written=written), module)
    return [place for place, row in enumerate(rows.to_dict("records")) if module["flagged"](row)]


def in_sqlite(rule, rows):
    with closing(sqlite3.connect(":memory:")) as connection:
        rows.select_dtypes(exclude=["datetime", "datetimetz"]).to_sql("t", connection, index_label="place")
        found = connection.execute(f"SELECT place FROM t WHERE {predicate(rule, 'sqlite')} ORDER BY 1")
        return [place for (place,) in found]


@pytest.mark.parametrize(("run", "least"), [(in_python, 25), (in_sqlite, 20)])
def test_an_export_selects_the_same_rows_or_refuses(paid, evidence, run, least):
    wheres = [f"NOT (({test}) OR amount / NULLIF(n, 0) > 40)" for test in TESTS]
    rows, n_run = evidence.frame(evidence.readable), 0
    for where, wanted in zip(wheres, selected(paid, wheres), strict=True):
        rule = Rule(read_rule(evidence, where), 1)
        try:
            found = run(rule, rows)
        except RulewoodError as error:
            assert "sqlite" in str(error) or "Python" in str(error)
            continue
        assert found == wanted, where
        n_run += 1
    assert n_run >= least


@pytest.mark.parametrize("dialect", sorted(DIALECTS.keys() - {"duckdb"}))
def test_what_may_differ_in_a_dialect_is_refused_by_name(evidence, dialect):
    named = {"amount / n > 2": "NULLIF", "country > 'C'": "order of text", "round(amount) > n": "ROUND"}
    for where, name in named.items():
        with pytest.raises(RulewoodError, match=name):
            predicate(Rule(read_rule(evidence, where), 1), dialect)


def test_a_kept_rule_is_scored_explained_and_exported(workspace):
    where = f"{WHERE} AND _score > 0.05 AND _score * 2 > 0"
    workspace.add_model("pay", payments(), "fraud", exclude_columns=NO_FEATURES)
    workspace.test_rule("pay", where, keep=True)
    batch = payments(200, seed=1)
    for spoilt in (batch.drop(columns="email"), batch.assign(card="none given")):
        with pytest.raises(RulewoodError, match="which the batch 'june' lacks"):
            workspace.score_data("pay", spoilt, "june")
    reply = workspace.score_data("pay", batch, "june")
    wanted, fired = selected(workspace, [where, "row_id IN (SELECT row_id FROM pay__rules_fired)"])
    assert fired == wanted
    assert reply.rules[0].rows == sum(row >= 400 for row in wanted) > 0
    for row_id in (wanted[0], wanted[-1], *range(395, 405)):
        assert workspace.explain_row("pay", row_id).rulesets[0].decision.flagged == (row_id in wanted)
    values = batch.to_dict("records")[wanted[-1] - 400]
    assert workspace.explain_row("pay", values=values).rulesets[0].decision.flagged
    assert not workspace.explain_row("pay", values=values | {"_score": 0}).rulesets[0].decision.flagged
    exports = {form: workspace.export_rules("pay", form) for form in ("sql", "python", "csv", "html")}
    assert "must hold the model's output" in exports["sql"].message


def test_a_rule_is_refused_if_a_stored_batch_lacks_its_column(workspace):
    workspace.add_model("pay", payments(), "fraud", exclude_columns=NO_FEATURES)
    workspace.score_data("pay", payments(50, seed=1).drop(columns="email"), "june")
    with pytest.raises(RulewoodError, match="'email', which the batch 'june' lacks"):
        workspace.test_rule("pay", "email = 'a@b.ru'")


def test_a_parquet_folder_is_counted_on_all_rows(workspace, tmp_path):
    table = payments(3000).assign(part=["train", "test"] * 1500)
    (folder := tmp_path / "parts").mkdir()
    table.to_parquet(folder / "0.parquet")
    settings = {"split_column": "part", "test_value": "test", "exclude_columns": NO_FEATURES}
    workspace.add_model("frame", table, "fraud", **settings)
    workspace.add_model("folder", folder, "fraud", sample_rows=1000, **settings)
    expected, found = workspace.test_rule("frame", WHERE), workspace.test_rule("folder", WHERE, keep=True)
    assert (found.train, found.test) == (expected.train, expected.test)
    scored = workspace.score_data("folder", folder, "again")
    assert scored.rules[0].rows == expected.train.support + expected.test.support
    with pytest.raises(RulewoodError, match="only for a sample"):
        workspace.test_rule("folder", "_score > 0.5")


def points(seed, n_classes=2):
    draw = np.random.default_rng(seed)
    rows = pd.DataFrame(draw.normal(size=(300, 2)), columns=["a", "b"])
    return rows, np.digitize(rows["a"] + rows["b"] + draw.normal(size=300), [0.5, 1.5][: n_classes - 1])


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LGBMClassifier(n_estimators=20, verbose=-1), 2),
        (LGBMClassifier(n_estimators=10, verbose=-1), 3),
        (XGBClassifier(n_estimators=20), 2),
        (RandomForestClassifier(10, random_state=0), 2),
    ],
)
def test_a_batch_gets_the_models_own_outputs(workspace, monkeypatch, model, n_classes):
    # The batch is summed by the compiled code, and the checked rows are too.
    monkeypatch.setattr(leaf_sums, "_PAIRS_AT_ONCE", 5_000)
    (rows, y), (held, held_y), (new, _) = (points(seed, n_classes) for seed in range(3))
    workspace.add_model("m", rows.assign(y=y), "y", model=model.fit(rows, y), holdout=held.assign(y=held_y))
    workspace.score_data("m", new, "new")
    found = pd.DataFrame(read(workspace, "FROM m__rows WHERE _split = 'new' ORDER BY row_id"))
    chances = model.predict_proba(new)
    wanted = chances[:, 1] if n_classes == 2 else chances.max(axis=1)
    np.testing.assert_allclose(found["_score"], wanted, atol=1e-6)
    assert found["_predicted"].tolist() == model.predict(new).tolist()


def test_a_score_comes_from_its_column_or_is_refused(workspace):
    (rows, y), (new, _) = points(0), points(1)
    model = LogisticRegression().fit(rows, y)
    workspace.add_model("called", rows.assign(y=y), "y", model=model)
    workspace.add_model("given", rows.assign(y=y, p=model.predict_proba(rows)[:, 1]), "y", score_column="p")
    for name, reason in (("called", "cannot be computed"), ("given", "needs 'p'")):
        workspace.test_rule(name, "_score > 0.6", keep=True)
        with pytest.raises(RulewoodError, match=reason):
            workspace.score_data(name, new, "new")
    scores = model.predict_proba(new)[:, 1]
    assert workspace.score_data("given", new.assign(p=scores), "new").rules[0].rows == (scores > 0.6).sum()
