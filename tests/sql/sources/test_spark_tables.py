"""Tables that are given by name, on a local Spark Connect server, against a recount in pandas."""

import asyncio
import socket
import sys
import traceback

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from mcp import Client, StdioServerParameters

from rulewood.errors import RulewoodError
from rulewood_server.runtime.paths import DataFolders
from rulewood_sql import Workspace
from rulewood_sql.sources.table_names import TableName

SECRET = "s3cret-of-the-operator"


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((1200, 2)).round(5), columns=["a", "b"])
    return rows.assign(y=(random.random(1200) < np.where(rows.a > 0.7, 0.8, 0.1)).astype(int))


def save(spark, rows, name, n_files=2):
    frame = spark.createDataFrame(pa.Table.from_pandas(rows, preserve_index=False))
    typed = frame.selectExpr("a", "b", "CAST(y AS DECIMAL(38, 0)) AS y")
    typed.repartition(n_files).write.saveAsTable(name, mode="overwrite")


def test_a_table_keeps_its_ids_and_split_until_its_rows_change(
    tmp_path, spark, spark_address, rows, monkeypatch
):
    monkeypatch.setattr(type(spark.range(1)), "localCheckpoint", None)
    address = f"{spark_address}/;user_id={SECRET}"
    save(spark, rows, "payments")
    Workspace(tmp_path, spark=address).add_model("m", "default.payments", "y", sample_rows=400)

    save(spark, rows[::-1], "payments", n_files=3)
    later = Workspace(tmp_path, spark=address)
    later.get_rules("m", engine="sequential")
    (ruleset,) = later.rulesets("m")
    rule, hits = ruleset.rules[0], rows.y[ruleset.rules[0].fires(rows)]
    assert (rule.train.support + rule.test.support, rule.train.tp + rule.test.tp) == (len(hits), hits.sum())
    # The sample was drawn before the table was rewritten, and the fired rows were numbered after.
    stored = later.query("SELECT row_id, _split, a, b FROM m__rows", max_rows=1000).rows
    sample = pd.DataFrame(stored, columns=["row_id", "split", "a", "b"])
    fired = pd.read_parquet(next(tmp_path.glob("fired/*/*.parquet")))
    fired = fired[fired.rule_id.str.endswith("-1") & fired.row_id.isin(sample.row_id)]
    expected = sample[rule.fires(sample)]
    assert len(expected) > 20
    assert set(zip(fired.row_id, fired.split, strict=True)) == set(
        zip(expected.row_id, expected.split, strict=True)
    )
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())

    with pytest.raises(RulewoodError, match="only with a Spark address"):
        Workspace(tmp_path).test_rule("m", "a > 0.7")
    save(spark, rows.assign(y=[1 - rows.y[0], *rows.y[1:]]), "payments")
    with pytest.raises(RulewoodError, match=r"'default\.payments' has changed"):
        later.test_rule("m", "a > 0.7")


def test_an_agent_mines_and_scores_tables_by_name(tmp_path, spark, spark_address, rows):
    save(spark, rows[:800], "earlier")
    save(spark, rows[800:], "held")
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "rulewood_server", "serve", "--workspace", str(tmp_path), "--wait", "300"],
        env={"RULEWOOD_SPARK": spark_address},
    )

    async def calls():
        async with Client(server) as client:
            for tool, arguments in [
                ("add_model", {"name": "m", "data": "earlier", "holdout": "default.`held`", "target": "y"}),
                ("get_rules", {"model": "m", "engine": "sequential"}),
                ("score_data", {"model": "m", "data": "earlier", "batch": "again"}),
            ]:
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
            return result.structured_content

    scored = asyncio.run(calls())
    rule = Workspace(tmp_path).rulesets("m")[0].rules[0]
    assert (rule.train.support, rule.test.support) == (
        rule.fires(rows[:800]).sum(),
        rule.fires(rows[800:]).sum(),
    )
    assert scored["n_rows"] == 800


@pytest.mark.parametrize(
    "name", ["parquet.`/x`", "parquet.`..`", "t; DROP TABLE t", "(SELECT 1)", "t\n", "a.b.c.d"]
)
def test_a_name_is_never_sql_or_a_path(tmp_path, name):
    with pytest.raises(RulewoodError, match="not a table's name"):
        TableName(name)
    with pytest.raises(RulewoodError, match="no file"):
        DataFolders([tmp_path], has_spark=True).resolve_rows(name)


def test_a_name_that_the_catalog_lacks_is_not_read_as_a_file(workspace, spark, spark_address):
    with pytest.raises(RulewoodError, match=r"no file or Spark table 'parquet\.docs'"):
        Workspace(workspace.folder, spark=spark_address).add_model("m", "parquet.docs", "y")


def test_without_an_address_a_table_name_says_what_is_missing(workspace, tmp_path):
    with pytest.raises(RulewoodError, match="only with a Spark address"):
        workspace.add_model("m", "sales.payments", "y")
    with pytest.raises(RulewoodError, match="only with a Spark address"):
        DataFolders([tmp_path]).resolve_rows("sales.payments")
    with pytest.raises(RulewoodError, match=r"no file 'payments\.csv'"):
        DataFolders([tmp_path], has_spark=True).resolve_rows("payments.csv")


@pytest.mark.parametrize("form", ["sc://{}/;token={}", "sc://{}/;{}", "http://{}/;token={}"])
def test_no_error_shows_the_address(tmp_path, spark, form):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(RulewoodError, match="did not answer") as caught:
            Workspace(tmp_path, spark=form.format(place, SECRET)).add_model("m", "payments", "y")
    shown = "".join(traceback.format_exception(caught.value))
    assert SECRET not in shown and place not in shown
