"""Every operation and guard on a frame, a Parquet folder and a Spark DataFrame, against a recount in pandas."""

from dataclasses import astuple
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulewood import measure_holdout
from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from rulewood_sql.sources import opening, sql_splitting
from rulewood_sql.sqltext.predicates import predicate
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.sources import open_sql_source

SOURCES = ["frame", "folder", "spark"]
OPTIONS = {"plain": {}, "copies": {}, "groups": {"group_column": "key"}, "time": {"time_column": "key"}}


@pytest.fixture(params=SOURCES)
def source(request):
    return request.param


@pytest.fixture
def given(source, request, tmp_path):
    """Turns a pandas frame into this kind of source."""
    folders = (tmp_path / f"rows{number}" for number in count())

    def given(rows):
        if source == "spark":
            return request.getfixturevalue("spark").createDataFrame(pa.Table.from_pandas(rows))
        if source == "frame":
            return rows
        (folder := next(folders)).mkdir()
        for number, part in enumerate((rows[:700], rows[700:])):
            part.to_parquet(folder / f"{number}.parquet", index=False)
        return folder

    return given


def make_rows(shape, n=1500, seed=0):
    """The rows, and for each the customer that it belongs to."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.random((n, 3)).round(4), columns=list("abc"))
    rows["y"] = (random.random(n) < np.where(rows.a > 0.7, 0.8, 0.1)).astype(int)
    customer = random.permutation(np.repeat(np.arange(n), 3 if shape in ("copies", "groups") else 1))
    rows = rows.iloc[customer].reset_index(drop=True)
    if shape == "groups":
        rows = rows.assign(c=random.random(len(rows)), key=customer)
    if shape == "time":
        rows["key"] = pd.to_datetime(customer, unit="h", utc=True)
    return rows, customer


def add(workspace, source, data, **options):
    thin = {} if source == "frame" else {"sample_rows": 600}
    return workspace.add_model("m", data, "y", **thin, **options)


def is_test_of(folder):
    store = Store(folder)
    model = StoredModel(store, store.catalog().entry("m"))
    if not model.record.large:
        return model.is_test
    rows = open_sql_source(model)
    return rows.table.fetch(f"{rows.is_test_sql} AS held", "ORDER BY row_id")["held"].to_numpy()


@pytest.mark.parametrize("shape", OPTIONS)
def test_mined_manual_and_later_rules_pass_the_same_guards(tmp_path, monkeypatch, source, given, shape):
    monkeypatch.setattr(sql_splitting, "_ROWS_CHECKED_FOR_COPIES", 500)
    (rows, customer), workspace = make_rows(shape), Workspace(tmp_path / "w")
    add(workspace, source, given(rows), **OPTIONS[shape])
    is_test = is_test_of(tmp_path / "w")
    assert 0.4 < is_test.mean() < 0.6 and not set(customer[is_test]) & set(customer[~is_test])
    assert shape != "time" or rows.key[is_test].min() > rows.key[~is_test].max()

    workspace.get_rules("m", engine="sequential")
    (ruleset,) = workspace.rulesets("m")
    train, test, rule = rows[~is_test], rows[is_test], ruleset.rules[0]
    assert (rule.test.support, rule.test.tp) == (rule.fires(test).sum(), test.y[rule.fires(test)].sum())
    later = measure_holdout(ruleset, test, test.y, X_train=train, y_train=train.y).rules[0]
    by_hand = workspace.test_rule("m", predicate(rule))
    assert astuple(later.test) == pytest.approx(astuple(rule.test))
    assert [later.p_value, by_hand.p_value] == pytest.approx([rule.p_value] * 2, rel=1e-3, abs=0)
    if shape == "copies":
        once = test.drop_duplicates()
        assert rule.p_value == pytest.approx(measure_holdout(ruleset, once, once.y).rules[0].p_value, abs=0)


def test_three_classes_are_mined_explained_and_scored(tmp_path, source, given):
    def three_classes(seed):
        rows = make_rows("plain", seed=seed)[0]
        return rows.assign(y=np.where(rows.y == 1, "high", np.where(rows.b > 0.5, "it's mid", "low")))

    rows, new, workspace = three_classes(0), three_classes(1), Workspace(tmp_path / "w")
    add(workspace, source, given(rows))
    workspace.get_rules("m", engine="all_class")
    (ruleset,) = workspace.rulesets("m")
    test = rows[is_test_of(tmp_path / "w")]
    assert ruleset.test.accuracy == pytest.approx(np.mean(ruleset.predict(test) == test.y))

    stored = {row_id for (row_id,) in workspace.query("SELECT row_id FROM m__rows WHERE row_id < 50").rows}
    row_id = max(set(range(50)) - stored, default=49)
    by_id, by_values = (
        workspace.explain_row("m", **asked)
        for asked in ({"row_id": row_id}, {"values": rows.loc[row_id, list("abc")].to_dict()})
    )
    assert by_id.rulesets == by_values.rulesets

    new.loc[:99, "y"], new.loc[100:149, "y"] = "unheard of", None
    first = ruleset.rules[0]
    covered = new.y[first.fires(new)].dropna()
    for name, batch in (("stored", new), ("as given", given(new))):
        scored = workspace.score_data("m", batch, name)
        assert [change.rows for change in scored.rules] == ruleset.fires(new).sum(axis=0).tolist()
        assert scored.rules[0].precision.batch == pytest.approx(
            (covered == first.target_class).mean(), abs=1e-4
        )
        assert scored.rules[0].precision.test == pytest.approx(first.test.precision, abs=1e-4)
        assert scored.n_labelled == len(new) - 150 and "100 rows have a target that is none" in scored.message
    if scored.fired_rows:
        fired = pd.read_parquet(scored.fired_rows).query("is_first").sort_values("row_id")
        assert fired.target_class.tolist() == ruleset.predict(new)[fired.row_id].tolist()
        assert fired.row_id.tolist() == np.flatnonzero(ruleset.fires(new).any(axis=1)).tolist()


def test_a_later_process_serves_what_is_published_and_asks_for_the_dataframe(tmp_path, spark, monkeypatch):
    rows, workspace = make_rows("plain")[0], Workspace(tmp_path)
    data, holdout = (spark.createDataFrame(pa.Table.from_pandas(part)) for part in (rows[:900], rows[900:]))
    ids = "CAST(round(b * 10000) AS DECIMAL(38, 0)) + 9007199254740993 AS id"
    data, holdout = (
        part.selectExpr("a", "b", "CAST(y AS DECIMAL(38, 0)) AS y", ids) for part in (data, holdout)
    )
    workspace.add_model("m", data, "y", holdout=holdout, exclude_columns="id")
    stored = workspace.query("SELECT id - 9007199254740993 FROM m__train ORDER BY row_id LIMIT 9").rows
    assert stored == [[round(b * 10000)] for b in rows.b[:9]]
    assert is_test_of(tmp_path).tolist() == [False] * 900 + [True] * 600
    workspace.get_rules("m", engine="sequential")

    monkeypatch.setattr(opening, "_SPARK_TABLES", {})
    assert workspace.get_rules("m", engine="sequential").cached
    assert workspace.export_rules("m", "sql")
    for needs_rows in (
        lambda: workspace.get_rules("m", engine="positive_miner"),
        lambda: workspace.test_rule("m", "a > 0.7"),
        lambda: workspace.score_data("m", rows, "later"),
    ):
        with pytest.raises(RulewoodError, match="give add_model that DataFrame again"):
            needs_rows()
    assert workspace.query("SELECT count(*) FROM m__rows").rows == [[len(rows)]]
    assert workspace.add_model("m", data, "y", holdout=holdout, exclude_columns="id").action == "unchanged"
    assert workspace.test_rule("m", "a > 0.7").test.support == (rows.a[900:] > 0.7).sum()


def test_rows_that_are_equal_by_nature_are_no_copies(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(3, size=(3000, 3)), columns=list("abc")).eval("y = a == 2")
    (tmp_path / "rows").mkdir()
    rows.to_parquet(tmp_path / "rows/0.parquet")
    Workspace(tmp_path / "w").add_model("m", tmp_path / "rows", "y", sample_rows=600)
    assert len(rows[is_test_of(tmp_path / "w")].drop_duplicates()) == 27


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-9c12.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, name, marker):
    table, workspace = tmp_path / "table", Workspace(tmp_path / "w")
    for folder in (table / "data", (table / marker).parent):
        folder.mkdir(parents=True)
    (table / marker).touch()
    make_rows("plain")[0].to_parquet(table / "data/0.parquet")
    for path in (table, table / "data", tmp_path / "**/*.parquet"):
        with pytest.raises(RulewoodError, match=f"the {name} table 'table'"):
            workspace.add_model("m", path, "y")
