"""How often `score_data` raises any alarm on a batch drawn like Test, and how often it sees a planted change.

Each run draws new Test rows and a new batch, and compares them as `score_data` does, without storing either.
"""

import tempfile

import numpy as np
import pandas as pd

from benchmarks.measuring import show
from rulewood_sql import Workspace
from rulewood_sql.operations.batch_comparison import compare, watched_sets
from rulewood_sql.operations.drift_sides import batch_side, side_of_test
from rulewood_sql.operations.publishing import open_model

START = pd.Timestamp("2025-01-06")
BOOK = [
    {"name": f"r{at}", "where": f"risk > {0.8 + at // 30 / 20:g} AND age = {at % 30}"} for at in range(60)
]


def payments(random, first_day, n_days):
    """Days differ by a tenth, weekends have half the rows, and amounts have a heavy tail."""
    days = np.arange(first_day, first_day + n_days)
    day = np.repeat(days, random.poisson(np.where(days % 7 < 5, 150, 75) * random.lognormal(0, 0.1, n_days)))
    n = len(day)
    rows = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.sort(day + random.random(n)), unit="D").round("s"),
            "risk": random.random(n),
            "age": random.integers(0, 100, n),
            "channel": random.choice(["web", "shop", "phone"], n),
            "amount": random.lognormal(3, 2, n),
        }
    )
    return rows.assign(fraud=random.random(n) < np.where((rows.risk > 0.8) & (rows.age < 30), 0.8, 0.018))


CASES = {
    "Drawn like Test": (400, lambda rows: rows),
    "A new attack on 4% of rows": (40, lambda rows: rows.assign(fraud=rows.fraud | (rows.age >= 96))),
    "A column null on 10% of rows": (40, lambda rows: rows.assign(risk=rows.risk.mask(rows.index % 10 == 0))),
}


def main():
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.add_model(
            "pay", payments(random, 0, 70), "fraud", time_column="time", test_from="2025-02-10"
        )
        workspace.get_rules("pay")
        workspace.save_rules("pay", "live", BOOK, value_column="amount")
        model = open_model(workspace._store, "pay")
        sets = watched_sets(model.published())
        stored = side_of_test(model, sets)

        def side(rows):
            labels = np.array([model.record.labels.index(label) for label in (False, True)])
            return batch_side(model, sets, stored, rows, labels[rows.fraud.to_numpy(int)])

        def alarms(change):
            found = compare(
                model, sets, side(payments(random, 35, 35)), side(change(payments(random, 70, 14)))
            )
            changes = [*found.rulesets, *found.rules]
            return bool(found.columns or found.score.drifted or any(each.drifted for each in changes))

        rows = {
            name: {"Runs": runs, "With an alarm": sum(alarms(change) for _ in range(runs))}
            for name, (runs, change) in CASES.items()
        }
    show("Two weeks against five of Test", rows)


if __name__ == "__main__":
    main()
