"""Computed columns in the warehouses' SQL, against those that the workspace holds."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from rulewood_sql import Workspace
from rulewood_sql.computed.rendering import COMPUTED
from rulewood_sql.exports.computed_sql import Computing
from rulewood_sql.exports.own_table import OwnTable
from rulewood_sql.operations.publishing import open_model
from rulewood_sql.sqltext.dialects import DIALECTS
from tests.sql.sqltext.trino_client import TRINO_PORT, Trino

MEASURES = [
    *("count", "time_since", "first_seen", "sum(amount)", "mean(amount)", "max(amount)", "over_mean(amount)"),
    *("distinct(shop)", "label_count", "label_rate", "last_label", "time_since_positive"),
    *("time_since_negative", "over_negative_mean(amount)"),
]
HISTORY = {f"m{at}": f"{measure} by card over 8h" for at, measure in enumerate(MEASURES)}
HISTORY |= {"ever": "count by card, shop", "bad": "label_count by card"}
ROW = {
    "ratio": "amount / (shop - 1) / 3",
    "night": "extract(hour FROM time) IN (1, 2) AND card LIKE 'a%'",
    "days": "10 * dayofweek(time) + isodow(time) + minute(time)",
}
TIMES = {
    "TIMESTAMP(6)": lambda times: times,
    "TIMESTAMP(6) WITH TIME ZONE": lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Etc/GMT-9"),
    "VARCHAR": lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
}


@pytest.fixture(scope="module", params=TIMES)
def logged(request, tmp_path_factory):
    """A model and its rows as SQL. Times lie on, and a microsecond beside, the windows' edges."""
    random, n_rows = np.random.default_rng(0), 150
    micros = random.integers(0, 90, n_rows) * 3_600_000_000 + random.integers(-1, 2, n_rows)
    log = pd.DataFrame(
        {
            "time": TIMES[request.param](
                pd.Series(pd.to_datetime(micros + 1_704_500_000_000_000, unit="us"))
            ),
            "card": random.choice(["a", "b", "c"], n_rows),
            "shop": random.integers(0, 4, n_rows),
            "amount": random.integers(1, 9999, n_rows) / 100,
        }
    )
    log = log.mask(random.random(log.shape) < 0.07).assign(fraud=random.integers(0, 2, n_rows))
    workspace = Workspace(tmp_path_factory.mktemp("log"))
    derive = HISTORY if request.param == "VARCHAR" else HISTORY | ROW
    workspace.add_model("log", log, "fraud", time_column="time", label_delay="5h", derive=derive)
    types = ["BIGINT", request.param, "VARCHAR", "DOUBLE", "DOUBLE", "BIGINT"]
    rows = (", ".join("NULL" if pd.isna(cell) else f"'{cell}'" for cell in row) for row in log.itertuples())
    names = ["place", *log]
    cells = ", ".join(
        f'CAST("{name}" AS {kind}) AS "{name}"' for name, kind in zip(names, types, strict=True)
    )
    values = f"(VALUES {', '.join(f'({row})' for row in rows)}) AS cells({', '.join(names)})"
    return open_model(workspace._store, "log"), f"SELECT {cells} FROM {values}"


def computing_sql(model, dialect):
    computed, sql = model.record.computed, DIALECTS[dialect]
    own = OwnTable(sql, {name: name for name in model.record.source_columns})
    steps = Computing(model, computed, own, None).steps("log")
    return f"{steps} SELECT {', '.join(map(sql.quote, computed.names))} FROM {COMPUTED} ORDER BY {sql.quote('place')}"


def check(model, rows):
    names = list(model.record.computed.names)
    found = pd.DataFrame(np.array(rows, dtype=float), columns=names)
    pd.testing.assert_frame_equal(found, model.frame(names)[names].astype(float), check_exact=True)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_translated_to_duckdb(logged, dialect):
    model, log = logged
    (sql,) = sqlglot.transpile(computing_sql(model, dialect), read=dialect, write="duckdb")
    with duckdb.connect() as database:
        database.execute(f"SET TimeZone = 'UTC'; CREATE TABLE log AS {log.replace('(6)', '')}")
        check(model, database.execute(sql).fetchall())


@pytest.mark.skipif(not TRINO_PORT, reason="run by .ci/trino")
def test_trino(logged):
    model, log = logged
    database = Trino()
    database.execute("SET TIME ZONE 'America/St_Johns'")
    database.execute("DROP TABLE IF EXISTS log")
    database.execute(f"CREATE TABLE log AS {log}")
    check(model, database.execute(computing_sql(model, "trino")).fetchall())
