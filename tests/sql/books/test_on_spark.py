from tests.sql.helpers import customers, read

GOOD = "tenure < 25 AND plan = 'monthly'"


def test_a_rule_is_counted_and_kept_on_all_rows_of_a_dataframe(workspace, spark):
    table = customers(3000).dropna().reset_index(drop=True)
    table["part"] = ["test" if number % 2 else "train" for number in range(len(table))]
    split = {"split_column": "part", "test_value": "test"}
    workspace.add_model("frame", table, "churn", **split)
    workspace.add_model("m", spark.createDataFrame(table), "churn", sample_rows=1000, **split)
    expected, found = workspace.test_rule("frame", GOOD), workspace.test_rule("m", GOOD, keep=True)
    assert (found.train, found.test, found.p_value) == (expected.train, expected.test, expected.p_value)
    assert read(workspace, "FROM m__rules")[0]["test_tp"] == expected.test.tp
    assert workspace.explain_row("m", len(table) - 1).split in ("train", "test")


def test_a_rule_that_stays_sql_is_counted_in_spark(workspace, spark):
    table = customers(600).assign(part=["train", "test"] * 300)
    split = {"split_column": "part", "test_value": "test"}
    workspace.add_model("frame", table, "churn", **split)
    workspace.add_model("m", spark.createDataFrame(table), "churn", **split)
    where = "NOT (charge / NULLIF(tenure, 0) < 3) OR customer_id LIKE '%7'"
    expected, found = (workspace.test_rule(name, where) for name in ("frame", "m"))
    assert (found.train, found.test) == (expected.train, expected.test)
