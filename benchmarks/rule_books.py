"""CPU time of saving and reviewing 500 rules on 1M rows, beside DuckDB counting the same predicates once."""

import tempfile

import duckdb
import numpy as np
import pandas as pd

from benchmarks.measuring import cost, show
from rulewood_sql import Workspace

ROWS, COLUMNS, RULES = 1_000_000, 10, 500


def rows(random):
    X = pd.DataFrame(random.random((ROWS, COLUMNS))).add_prefix("x")
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) * 15, "s")
    return X.assign(at=at, y=random.random(ROWS) < 0.005 + 0.5 * (X["x0"] * X["x1"]) ** 6)


def predicates(random):
    """Each has two or three conditions, and fires on 0.01% to 9% of the rows."""
    return [
        " AND ".join(
            f"x{column} > {random.uniform(0.7, 0.95):.3f}"
            for column in random.choice(COLUMNS, random.integers(2, 4), replace=False)
        )
        for _ in range(RULES)
    ]


def main():
    random = np.random.default_rng(0)
    table, wheres = rows(random), predicates(random)
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as connection:
        workspace = Workspace(folder)
        workspace.add_model("m", table, "y", time_column="at")
        workspace.save_rules("m", "small", [{"name": "one", "where": wheres[0]}])
        # This loads the compiled loops.
        workspace.review_rules("m", "small", period="month")
        connection.from_df(table).create("events")
        counts = ", ".join(f"count_if({sql})" for sql in wheres)
        base = min(cost(connection.execute, f"SELECT {counts} FROM events").cpu for _ in range(2))
        results = {"DuckDB, one count of each predicate": {"CPU, s": f"{base:.2f}"}}
        book = [{"name": f"r{at}", "where": sql} for at, sql in enumerate(wheres)]
        for name, (call, more) in {
            "save_rules": (workspace.save_rules, {"rules": book}),
            "review_rules": (workspace.review_rules, {}),
            "with period='week'": (workspace.review_rules, {"period": "week"}),
        }.items():
            spent = cost(call, "m", "live", **more)
            results[name] = {
                "CPU, s": f"{spent.cpu:.2f}",
                "Ratio": f"{spent.cpu / base:.2f}",
                "Peak MB": f"{spent.megabytes:.0f}",
                "Answer, bytes": len(spent.result.model_dump_json()),
            }
        show("Call", results)


if __name__ == "__main__":
    main()
