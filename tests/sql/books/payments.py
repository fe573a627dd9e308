"""Payments with gaps, long ids, times and awkward names, and tests that a rule might make of them."""

import duckdb
import numpy as np
import pandas as pd

BIG = 2**60
NO_FEATURES = ["card", "seen", "zoned", "email"]
TESTS = [
    *("amount > 40", "amount / n > 20", "amount / n > 1e300", "n // 2 = 1", "n % 3 = 0", "TRY(10 // n) > 2"),
    *("amount IS NULL", "amount BETWEEN 10 AND 60", "n NOT BETWEEN 1 AND 3", "n IN (1, NULL)", "n > '1.5'"),
    *("n >= 2.00000000000000000001", "n NOT IN (0, 2)", "CAST(amount AS TEXT) = '50'", "amount = 50"),
    *("country = 'BR'", "country IN ('DE', 'KP')", "country > 'C'", "country LIKE 'B%'", "country <> 'DE'"),
    *("is_new", "is_new IS NOT TRUE", "row_id_2 > 0.5", '"größe x" * 2 > ROW_ID_2', "_score > 0.3"),
    *(f"card > {BIG + 20}", f"card = {BIG + 7}", f"card NOT IN ({BIG + 1}, {BIG + 2})", "card % 2 = 1"),
    *("hour(seen) < 6", "seen >= '2024-01-10'", "dayofweek(seen) IN (0, 6)", "day(zoned) = 3"),
    *("seen > TIMESTAMP '2024-01-20' - INTERVAL 3 DAY", "email ILIKE '%.RU'", "length(email) > 8", "1 = 1"),
    *("CASE WHEN n > 1 AND is_new THEN amount > 30 ELSE n = 0 END", "n > 1 -- and more\n", "_predicted = 1"),
]


def payments(n_rows=400, seed=0):
    draw = np.random.default_rng(seed)
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(draw.integers(0, 30 * 86_400, n_rows), unit="s")
    table = pd.DataFrame(
        {
            "amount": draw.integers(0, 20, n_rows) * 5.0,
            "n": pd.array(draw.integers(0, 5, n_rows), "Int64"),
            "country": draw.choice(["BR", "DE", "NG"], n_rows),
            "is_new": pd.array(draw.random(n_rows) < 0.3, "boolean"),
            "row_id": draw.random(n_rows),
            "größe x": draw.random(n_rows),
            "card": pd.array(BIG + draw.integers(0, 40, n_rows), "Int64"),
            "seen": seen,
            "zoned": seen.tz_localize("Asia/Tokyo"),
            "email": draw.choice(["a@b.ru", "ann@mail.com", "12", "7"], n_rows),
        }
    )
    fraud = (draw.random(n_rows) < 0.1 + 0.6 * (table["amount"] > 70)).astype(int)
    return table.apply(lambda column: column.mask(draw.random(n_rows) < 0.15)).assign(fraud=fraud)


def selected(workspace, tests):
    with duckdb.connect(str(workspace.folder / "rules.duckdb"), read_only=True) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        queries = (f"SELECT row_id FROM pay__rows WHERE {test}\nORDER BY 1" for test in tests)
        return [[row for (row,) in connection.execute(query).fetchall()] for query in queries]
