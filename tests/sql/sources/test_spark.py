"""Mining and firing through Spark Connect, against a recount in pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeClassifier

import rulewood_sql
from rulewood import RulesConfig
from rulewood.errors import RulewoodError
from rulewood_sql.tables import schema

FEATURES = ["a.b", "c `d`"]


@pytest.fixture(scope="module")
def rows():
    random, n = np.random.default_rng(0), 20_000
    rows = pd.DataFrame(random.random((n, 3)), columns=[*FEATURES, "w"])
    planted = (rows["a.b"] > 0.95) | (rows["c `d`"] < 0.03)
    rows["y"] = np.where(random.random(n) < np.where(planted, 0.4, 0.003), "yes", "no")
    rows.loc[::40, "c `d`"] = np.nan
    rows.loc[::97, "y"] = None
    return rows.assign(id=np.arange(n) * 3, part=np.where(np.arange(n) % 2, "test", "train"))


@pytest.fixture(scope="module")
def frame(spark, rows):
    return spark.createDataFrame(pa.Table.from_pandas(rows)).repartition(2).cache()


@pytest.fixture(scope="module")
def model(rows):
    train = rows[(rows.part == "train") & rows.y.notna()]
    return DecisionTreeClassifier(max_depth=3, random_state=0).fit(train[FEATURES], train.y)


@pytest.fixture(scope="module")
def result(model, frame):
    return rulewood_sql.mine_spark(model, frame, "y", split_column="part", sample_rows=2000)


def test_numbers_are_those_of_all_rows(result, rows):
    for ruleset in result.rulesets:
        assert ruleset.holdout_basis == "provided" and ruleset.config.value.weight_column is None
        assert ruleset.rules[0].reliable
        for side, part in rows.groupby("part"):
            assert getattr(ruleset, side).unlabelled_rows == part.y.isna().sum()
            for rule in ruleset.with_alternatives:
                hits = part.y[rule.fires(part)].dropna() == "yes"
                assert (getattr(rule, side).support, getattr(rule, side).tp) == (len(hits), hits.sum())


def test_holdout_with_the_users_weights(model, frame, rows):
    train, test = (frame.where(frame.part == side) for side in ("train", "test"))
    config = RulesConfig(engine="sequential", weight_column="w")
    (ruleset,) = rulewood_sql.mine_spark(
        model, train, "y", holdout=test, config=config, sample_rows=2000
    ).rulesets
    covered = rows[ruleset.flags(rows) & (rows.part == "test") & rows.y.notna()]
    assert ruleset.config.value.weight_column == "w"
    assert ruleset.test.precision == pytest.approx(np.average(covered.y == "yes", weights=covered.w))


def test_no_rule_uses_a_column_that_counts_time(frame):
    dated = frame.selectExpr("id", "part", "w", "id / 300 AS day", "IF(id < 9000 OR w > 0.9, 1, 0) AS y")
    config = RulesConfig(engine="ripper")
    (ruleset,) = rulewood_sql.mine_spark(
        None, dated, "y", split_column="part", time_column="id", config=config, sample_rows=2000
    ).rulesets
    assert {column for rule in ruleset for column in rule.columns} == {"w"}
    assert any("only counting time: 'day'" in note for note in ruleset.notes)


def test_it_never_splits_unasked_and_repeats_itself(model, frame):
    config = RulesConfig(engine="sequential")
    first, again = (
        rulewood_sql.mine_spark(model, frame, "y", config=config, sample_rows=2000) for _ in range(2)
    )
    assert first.rulesets[0].holdout_basis == "none" and first.rulesets[0].test is None
    assert first.rulesets[0].ruleset_id == again.rulesets[0].ruleset_id
    with pytest.raises(RulewoodError, match="no column 'label'"):
        rulewood_sql.mine_spark(model, frame, "label")


def test_tables_hold_the_fired_rows_with_no_python_in_the_plan(result, frame, rows, capsys):
    rules, fired = rulewood_sql.spark_tables(result, frame, id_column="id", split_column="part")
    assert (rules.columns, fired.columns) == (list(schema.RULES), list(schema.FIRED))
    expected = [
        (
            rows.id[row],
            f"model-{each.ruleset_id}-{place + 1}",
            rows.part[row],
            first if each.ordered else None,
        )
        for each in result.rulesets
        for matrix in [each.fires(rows)]
        for row, place in np.argwhere(matrix)
        for first in [not matrix[row, :place].any()]
    ]
    assert sorted(map(tuple, fired.select("row_id", "rule_id", "split", "is_first").collect())) == sorted(
        expected
    )
    assert {rule.rule_id for rule in rules.collect()} == {pair[1] for pair in expected}
    fired.explain()
    plan = capsys.readouterr().out
    assert "Generate" in plan and "Python" not in plan


def test_true_false_labels_decimals_and_groups_with_no_model(frame, rows):
    typed = frame.selectExpr(
        "CAST(`a.b` AS DECIMAL(9, 4)) AS a",
        "y = 'yes' AS y",
        "nullif(id % 500, 0) AS shop",
        "part = 'test' AS held",
    )
    options = {"split_column": "held", "test_value": True, "group_column": "shop", "sample_rows": 2000}
    (ruleset,) = rulewood_sql.mine_spark(
        None, typed, "y", config=RulesConfig(engine="ripper"), **options
    ).rulesets
    test = rows[(rows.part == "test") & rows.y.notna()]
    assert ruleset.feature_columns == ("a",)
    predicted = ruleset.predict(pd.DataFrame({"a": test["a.b"].round(4)}))
    assert ruleset.test.accuracy == pytest.approx(np.mean(predicted == (test.y == "yes")))


def test_a_whole_decimal_is_a_label_and_a_classic_session_agrees(spark, classic_spark, workspace):
    query = "SELECT id % 10 AS a, CAST(IF(id % 10 > 6, 1, 0) AS DECIMAL(38, 0)) AS y FROM range(500)"
    for session in (spark, classic_spark):
        result = rulewood_sql.mine_spark(None, session.sql(query), "y", config=RulesConfig(engine="ripper"))
        rule = result.rulesets[0].rules[0]
        assert (repr(rule.target_class), rule.train.support, rule.train.tp) == ("1", 150, 150)
    workspace.add_model("m", classic_spark.sql(query), "y")
    tested = workspace.test_rule("m", "a > 6")
    assert tested.train.support + tested.test.support == 150


def test_an_ordered_column_gives_a_range_and_is_checked_on_all_rows(spark):
    sizes = ["S", "M", "L", "XL", "XXL"]
    rows = pd.DataFrame({"size": sizes * 100, "y": [0, 0, 0, 1, 1] * 100})
    frame, config = spark.createDataFrame(pa.Table.from_pandas(rows)), RulesConfig(engine="ripper")
    result = rulewood_sql.mine_spark(None, frame, "y", ordered_columns={"size": sizes}, config=config)
    rule = result.rulesets[0].rules[0]
    assert (rule.text, rule.train.support) == ('(size is "XL" or above) -> [1]', 200)
    with pytest.raises(RulewoodError, match="holds 'S', which ordered_columns does not list"):
        rulewood_sql.mine_spark(None, frame, "y", ordered_columns={"size": sizes[1:]}, config=config)
