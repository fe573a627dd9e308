"""Writes `format_N/`: a small workspace of generated rows, and what it showed when it was made.

Run `python -m tests.sql.store.make_stored_workspace` once for each released format. The older folders stay as they are.
"""

import json
import shutil
from pathlib import Path

import pandas as pd

from rulewood_sql import Workspace
from rulewood_sql.store.catalog import FORMAT_VERSION
from tests.sql.helpers import customers, fit_lightgbm, read

SHOWN = {
    "rules": "SELECT rule_id, engine, text, sql, points, train_support, train_tp, test_support, test_tp, "
    "p_adjusted, reliable FROM {0}__rules ORDER BY ALL",
    "rows": "SELECT _split, _label, count(*) AS n, sum(tenure) AS tenure, max(_score) AS score "
    "FROM {0}__rows GROUP BY ALL ORDER BY ALL",
    "fired": "SELECT rule_id, split, count(*) AS n, sum(row_id) AS ids FROM {0}__rules_fired "
    "GROUP BY ALL ORDER BY ALL",
}


def shown(workspace):
    return {
        f"{name} {what}": [list(row.values()) for row in read(workspace, sql.format(name))]
        for name in ("own", "imported")
        for what, sql in SHOWN.items()
    }


def noted_models():
    """The rows and arguments of models with notes, which format 1 hashed into their ids."""
    table = customers(80).drop(columns="customer_id")
    days = table.assign(
        day=pd.date_range("2024-01-01", periods=80, unit="us"), churn=table["churn"].mask(table.index < 5)
    )
    return {"copies": (pd.concat([table[:30]] * 4), {}), "days": (days, {"time_column": "day"})}


def main():
    folder = Path(__file__).with_name(f"format_{FORMAT_VERSION}")
    folder.mkdir()
    workspace, table = Workspace(folder / "workspace"), customers(300)
    workspace.add_model("own", table, "churn")
    model = fit_lightgbm(customers(300, seed=1), n_estimators=5)
    workspace.add_model("imported", table, "churn", model=model, model_saw_rows=False)
    engines = ["positive_miner", "sequential", "scorecard", "all_class"]
    workspace.get_rules("own", engine=engines, max_rules=3)
    workspace.get_rules("imported", engine="sequential", max_rules=3)
    workspace.score_data("own", customers(100, seed=2), "march")
    workspace.test_rule("own", "tenure < 20 AND plan = 'monthly'", keep=True)
    (folder / "shown.json").write_text(json.dumps(shown(workspace)))
    noted = Workspace(folder / "noted")
    for name, (rows, arguments) in noted_models().items():
        noted.add_model(name, rows, "churn", **arguments)
    for derived in (workspace.database, noted.database, *folder.rglob("*.lock")):
        derived.unlink()
    for each in (workspace, noted):
        shutil.rmtree(each.folder / "tmp")


if __name__ == "__main__":
    main()
