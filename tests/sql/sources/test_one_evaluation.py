"""A rule gets the same numbers and verdict on the same Test rows, whichever way the rows are given."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeClassifier

import rulewood_sql
from rulewood import RulesConfig, measure_holdout, mine_rules
from rulewood_sql import Workspace
from rulewood_sql.sqltext.predicates import predicate

FEATURES = list("abc")
CONFIG = RulesConfig(engine=("positive_miner", "sequential", "scorecard"), max_rules=3)
SHAPES = ["plain", "copies", "copies on both sides", "groups", "remembered groups"]


def make_rows(shape):
    rng, n = np.random.default_rng(0), 900
    rows = pd.DataFrame(rng.integers(1000, size=(n, 3)).astype(float), columns=FEATURES)
    rate = np.where(rows.a > 700, 0.8, np.where(rows.b > 800, 0.6, 0.1))
    rows = rows.assign(y=(rng.random(n) < rate).astype(int), customer=np.arange(n))
    rows = rows.loc[rows.index.repeat(1 if shape == "plain" else 4)].reset_index(drop=True)
    is_test = rows.customer % 2 == 1
    if shape in ("copies on both sides", "remembered groups"):
        is_test |= (rows.customer % 4 == 0) & (rows.index % 4 < 2)
    if "groups" in shape:
        rows["c"] = rng.random(len(rows))
    else:
        rows = rows.drop(columns="customer")
    return rows[~is_test].reset_index(drop=True), rows[is_test].reset_index(drop=True)


def mined(path, request, model, train, test, group):
    if path == "python":
        held_out = {"X_holdout": test.drop(columns="y"), "y_holdout": test.y, "group_column": group}
        return mine_rules(model, train.drop(columns="y"), train.y, config=CONFIG, **held_out).rulesets
    if path == "spark":
        spark = request.getfixturevalue("spark")
        train, test = (spark.createDataFrame(pa.Table.from_pandas(rows)) for rows in (train, test))
        return rulewood_sql.mine_spark(
            model, train, "y", holdout=test, group_column=group, config=CONFIG
        ).rulesets
    folder = request.getfixturevalue("tmp_path")
    if path == "folder":
        for name, rows in (("train", train), ("test", test)):
            (folder / name).mkdir()
            rows.to_parquet(folder / name / "part.parquet", index=False)
        train, test = folder / "train", folder / "test"
    workspace = Workspace(folder / "mined")
    workspace.add_model("m", train, "y", model=model, holdout=test, group_column=group)
    workspace.get_rules("m", config=CONFIG)
    return workspace.rulesets("m")


@pytest.mark.parametrize(
    ("path", "shape"),
    [(path, shape) for path in ("python", "workspace", "folder") for shape in SHAPES]
    + [("spark", "copies on both sides"), ("spark", "remembered groups")],
)
def test_every_path_agrees_with_a_later_holdout_and_a_manual_rule(request, tmp_path, path, shape):
    train, test = make_rows(shape)
    group = "customer" if "groups" in shape else None
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(train[FEATURES], train.y)
    rulesets = mined(path, request, model, train, test, group)
    for ruleset in rulesets:
        later = measure_holdout(ruleset, test, test.y, X_train=train, y_train=train.y)
        assert ruleset.rules
        for rule, again in zip(ruleset, later, strict=True):
            assert rule.holds_up == again.holds_up
            assert astuple(rule.test) == pytest.approx(astuple(again.test))
            for name in ("p_value", "p_added"):
                assert (getattr(rule, name) or 0) == pytest.approx(getattr(again, name) or 0, rel=1e-4, abs=0)
        is_set_aside = any("rest on the other Test rows" in note for note in ruleset.notes)
        assert is_set_aside == (shape in ("copies on both sides", "remembered groups"))

    rule = rulesets[0].rules[0]
    workspace = Workspace(tmp_path / "manual")
    workspace.add_model("m", train, "y", model=model, holdout=test, group_column=group)
    by_hand = workspace.test_rule("m", predicate(rule))
    assert by_hand.p_value == pytest.approx(rule.p_value, rel=1e-3, abs=0)
    assert by_hand.test.precision_lower == pytest.approx(rule.test.precision_lower, abs=1e-4)


def test_copies_are_worth_one_row():
    train, test = make_rows("copies")
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(train[FEATURES], train.y)
    ruleset = mine_rules(model, train[FEATURES], train.y, config=CONFIG).rulesets[1]
    copied, once = (measure_holdout(ruleset, rows, rows.y) for rows in (test, test.drop_duplicates()))
    assert [rule.p_value for rule in copied] == pytest.approx(
        [rule.p_value for rule in once], abs=0, rel=1e-6
    )


def test_a_folder_of_copied_noise_confirms_nothing(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 5)), columns=list("abcde")).assign(y=rng.random(400) < 0.3)
    (tmp_path / "rows").mkdir()
    rows.loc[rows.index.repeat(6)].sample(frac=1, random_state=0).to_parquet(
        tmp_path / "rows/p.parquet", index=False
    )
    workspace = Workspace(tmp_path / "workspace")
    workspace.add_model("m", tmp_path / "rows", "y")
    result = workspace.get_rules("m")
    assert result.message.startswith("No rule was confirmed")
    assert any("Copies stay on one side" in note for note in result.notes)
