"""How often an attack that begins late in a batch comes back as the first rule on top of the rules in force.

Run `python -m benchmarks.new_attack [RUNS]`.
"""

import sys
import tempfile

import numpy as np
import pandas as pd

from rulewood_sql import Workspace

BATCH_ROWS, ATTACK_SHARE = 30_000, 0.002


def payments(n_rows: int, random: np.random.Generator, start: str) -> pd.DataFrame:
    """Thirty days. The rule in force catches large amounts, and misses a 1% background of fraud."""
    table = pd.DataFrame(random.uniform(0, 100, (n_rows, 10)).round(2), columns=[f"x{i}" for i in range(10)])
    table["channel"] = random.choice(list("abcdefgh"), n_rows)
    table["amount"] = random.uniform(0, 1_000, n_rows).round(2)
    table["time"] = pd.Timestamp(start) + pd.to_timedelta(
        np.sort(random.integers(0, 30 * 86_400, n_rows)), "s"
    )
    table["fraud"] = (random.random(n_rows) < np.where(table["amount"] > 950, 0.6, 0.01)).astype(int)
    return table


def with_attack(table: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    """Move some rows of the last third into a corner of three columns, as fraud. Returns their positions."""
    n_rows = len(table)
    hit = random.choice(np.arange(2 * n_rows // 3, n_rows), round(ATTACK_SHARE * n_rows), replace=False)
    low, high = (f"x{i}" for i in random.choice(10, 2, replace=False))
    table.loc[hit, low] = random.uniform(0, 8, len(hit)).round(2)
    table.loc[hit, high] = random.uniform(92, 100, len(hit)).round(2)
    table.loc[hit, "amount"] = random.uniform(0, 900, len(hit)).round(2)
    table.loc[hit, ["channel", "fraud"]] = "c", 1
    return hit


def main(n_runs: int) -> None:
    """An attack counts as found if the first rule covers 70% of it, and half of what that rule covers is it."""
    n_found = n_reliable = 0
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        first = payments(10_000, np.random.default_rng(0), "2025-01-01")
        workspace.add_model("m", first, "fraud", time_column="time")
        workspace.save_rules("m", "live", [{"where": "amount > 950"}])
        for seed in range(1, n_runs + 1):
            random = np.random.default_rng(seed)
            batch = payments(BATCH_ROWS, random, "2025-03-01")
            hit = with_attack(batch, random)
            workspace.score_data("m", batch, "new", replace=True)
            card = workspace.get_rules("m", batch="new", on_top_of="live").rulesets[0]
            for rule in workspace.rulesets("m", card.ruleset_id)[0].rules[:1]:
                fired = rule.fires(batch)
                is_found = fired[hit].mean() >= 0.7 and fired[hit].sum() >= fired.sum() / 2
                n_found, n_reliable = n_found + is_found, n_reliable + (is_found and bool(rule.reliable))
                print(f"{fired[hit].sum()} of {len(hit)} in {fired.sum()}, {rule.holds_up}: {rule.text}")
    print(f"Found as the first rule in {n_found} of {n_runs} runs, and reliable in {n_reliable}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
