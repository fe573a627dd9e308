"""How often the default call marks a rule reliable when the labels are noise: `python -m benchmarks.chance`."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from rulewood.config import RulesConfig
from rulewood.mine import mine_dataset
from rulewood.mining_result import MiningResult
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.operations.add_model import build_content
from rulewood_sql.sources.intake import take_in
from rulewood_sql.sources.planning import make_plan
from rulewood_sql.store.catalog import Entry
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel, write_model

# A true rate of 5% stays within 28 of 400 runs 97 times in 100.
MOST_RELIABLE = 28 / 400


def noise(random: Generator, n_rows: int, positive_share: float) -> pd.DataFrame:
    columns = {
        "score": random.normal(size=n_rows),
        "amount": random.lognormal(3, 1, n_rows),
        "tenure": random.integers(0, 60, n_rows),
        "balance": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
        "region": pd.Categorical.from_codes(random.integers(0, 6, n_rows), pd.Index(list("ABCDEF"))),
    }
    return pd.DataFrame(columns).assign(label=random.permutation(n_rows) < positive_share * n_rows)


def repeated_customers(random: Generator) -> pd.DataFrame:
    """Each customer has one label and near-equal rows: most have a few, and some have dozens."""
    customers = noise(random, 400, 0.2).rename_axis("customer").reset_index()
    n_rows = np.ceil(random.lognormal(0.7, 1, len(customers))).astype(int)
    rows = customers.take(np.repeat(np.arange(len(customers)), n_rows))
    moved = {name: rows[name] + random.normal(0, 0.01, len(rows)) for name in ("score", "amount", "balance")}
    return rows.assign(**moved)


CASES: dict[str, Callable[[Generator], AddModelSpec]] = {
    "20% positives": lambda random: AddModelSpec(noise(random, 1_000, 0.2), "label"),
    "0.2% positives": lambda random: AddModelSpec(noise(random, 50_000, 0.002), "label"),
    "repeated customers": lambda random: AddModelSpec(
        repeated_customers(random), "label", group_column="customer"
    ),
}


def customers_over_time(random: Generator) -> AddModelSpec:
    rows = repeated_customers(random)
    return AddModelSpec(
        rows.assign(day=random.random(len(rows))), "label", group_column="customer", time_column="day"
    )


CASES["customers over time"] = customers_over_time


def default_call(request: AddModelSpec) -> MiningResult:
    """What `add_model` and `get_rules` do, short of publishing the tables."""
    record, *content = build_content(make_plan(take_in(request)), lambda step, done: None)
    with tempfile.TemporaryDirectory() as folder:
        model = StoredModel(Store(Path(folder)), Entry(name="case", content_id="case"), record)
        model.path.mkdir(parents=True)
        write_model(model.path, record, *content)
        return mine_dataset(model.dataset("business"), RulesConfig())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--case", choices=list(CASES), action="append")
    options = parser.parse_args()
    missed = False
    print("| Table | Runs | Rules tested a run | Runs with a rule that holds up | With a reliable rule |")
    print("|---|---|---|---|---|")
    for name in options.case or CASES:
        results = (default_call(CASES[name](np.random.default_rng(seed))) for seed in range(options.seeds))
        runs = [[rule for ruleset in result.rulesets for rule in ruleset] for result in results]
        holding = sum(any(rule.holds_up == "holds_up" for rule in rules) for rules in runs)
        reliable = sum(any(rule.reliable for rule in rules) for rules in runs)
        tested = np.mean([len(rules) for rules in runs])
        print(f"| {name} | {len(runs)} | {tested:.1f} | {holding} | {reliable} |", flush=True)
        missed |= reliable > MOST_RELIABLE * len(runs)
    sys.exit(missed)


if __name__ == "__main__":
    main()
