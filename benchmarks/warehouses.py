"""Count the same rules in DuckDB, Spark and PostgreSQL, and compare with memory. See docs/benchmarks.md."""

import argparse
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

from rulewood import mine_rules
from rulewood_sql.sources.tally_sql import counts_of, recounted, tally_query
from tests.sql.conftest import local_spark
from tests.sql.sqltext.postgres import running_postgres

FEATURES = [f"x{number}" for number in range(10)]


def generated(n_rows):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((n_rows, len(FEATURES))), columns=FEATURES)
    planted = (rows.x0 > 0.9) & (rows.x1 < 0.2) | (rows.x2 > 0.95) & (rows.x3 > 0.7) | (rows.x4 < 0.01)
    rows["y"] = (random.random(n_rows) < np.where(planted, 0.2 + 0.4 * rows.x5, 0.002)).astype(int)
    rows.loc[::20, "x1"] = np.nan
    return rows.assign(part=np.where(np.arange(n_rows) % 2, "test", "train"))


def counts(rulesets):
    rules = [rule for ruleset in rulesets for rule in ruleset.with_alternatives]
    return [(side.support, side.tp) for rule in rules for side in (rule.train, rule.test)]


def compare(dialect, run, rulesets, n_rows):
    query = tally_query(rulesets, "t", dialect=dialect, label_sql="y", split_sql="part")
    run(query)  # The first run pays for starting the engine's workers and compiling.
    start = time.perf_counter()
    cells = run(query)
    seconds = time.perf_counter() - start
    same = counts(map(recounted, rulesets, counts_of(rulesets, cells, (0, 1)))) == counts(rulesets)
    print(
        f"{dialect}: same counts {same}, {len(cells)} cells, {seconds:.2f} s, {n_rows / seconds:,.0f} rows/s"
    )
    return same


def in_duckdb(file, *job):
    with duckdb.connect() as connection:
        connection.read_parquet(str(file)).create_view("t")
        return compare("duckdb", lambda query: connection.sql(query).df(), *job)


def in_spark(file, *job):
    with local_spark(file.parent / "warehouse") as spark:
        spark.read.parquet(str(file)).createTempView("t")
        return compare("spark", lambda query: spark.sql(query).toArrow().to_pandas(), *job)


def in_postgres(file, *job):
    text = file.with_suffix(".csv")
    duckdb.read_parquet(str(file)).write_csv(str(text), header=False)
    with running_postgres() as connection:
        columns = ", ".join(f"{name} float8" for name in FEATURES)
        connection.execute(f"CREATE TABLE t ({columns}, y int, part text)")
        with connection.cursor().copy("COPY t FROM STDIN (FORMAT csv)") as copy:
            copy.write(text.read_bytes())
        connection.execute("ANALYZE t")

        def run(query):
            cursor = connection.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])

        return compare("postgres", run, *job)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = generated(parser.parse_args().rows)
    train, test = (rows[rows.part == side] for side in ("train", "test"))
    model = LGBMClassifier(n_estimators=20, verbose=-1).fit(train[FEATURES], train.y)
    rulesets = mine_rules(model, train, train.y, X_holdout=test, y_holdout=test.y).rulesets
    print(f"{len(rows):,} rows, {len(rulesets)} sets, {len(counts(rulesets)) // 2} rules and alternatives")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "rows.parquet"
        rows.to_parquet(file, row_group_size=125_000)
        same = [engine(file, rulesets, len(rows)) for engine in (in_duckdb, in_postgres, in_spark)]
    raise SystemExit(not all(same))


if __name__ == "__main__":
    main()
