"""From a raw event log to rules, with default settings: quality, cost, and planted patterns.

With the path of the Fraud Detection Handbook's simulated transactions (time, card, terminal, amount, fraud),
it follows the protocol of that book's third chapter. Without, it looks for patterns in generated logs.
"""

import sys
import tempfile
import time
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.measuring import show
from rulewood_sql import Workspace

DAY = pd.Timedelta(days=1)
TEST_FROM = pd.Timestamp("2018-08-08")


def table(folder, sql):
    with duckdb.connect(Path(folder) / "rules.duckdb", read_only=True) as connection:
        return connection.sql(sql).df()


def judged_rows(rows, test_from):
    """A week of Test, less each day's cards that are already known to be compromised."""
    frauds = rows[(rows.fraud == 1) & (rows.time >= test_from - 14 * DAY)]
    known_from = rows.card.map(frauds.groupby("card").time.min().dt.floor("D") + 8 * DAY)
    return rows[rows.time.between(test_from, test_from + 7 * DAY, "left") & ~(rows.time >= known_from)]


def handbook(path, test_from=TEST_FROM):
    with tempfile.TemporaryDirectory() as folder:
        workspace, start = Workspace(folder), time.process_time()
        history = {"entity_columns": ["card", "terminal"], "label_delay": "7d", "test_from": str(test_from)}
        workspace.add_model("cards", path, "fraud", time_column="time", **history)
        added = time.process_time() - start
        workspace.get_rules("cards", engine="scorecard")
        job = time.process_time() - start
        rows = table(
            folder, "FROM cards__rows JOIN (SELECT row_id, score FROM cards__decisions) USING (row_id)"
        ).sort_values("row_id")  # A join keeps no order, and the peer's trees depend on it.
    roles = ("row_id", "time", "card", "terminal", "fraud", "score")
    columns = [name for name in rows if name not in roles and not name.startswith("_")]
    train, test = rows[rows["_split"] == "train"], judged_rows(rows, test_from)
    start = time.process_time()
    # One thread, since waiting threads would count as work.
    peer = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(train[columns].astype(float), train.fraud)
    fit = time.process_time() - start
    figures = {
        "Train rows": len(train),
        "Test rows": len(test),
        "Test frauds": test.fraud.sum(),
        "Scorecard AP": average_precision_score(test.fraud, test.score),
        "LightGBM AP": average_precision_score(
            test.fraud, peer.predict_proba(test[columns].astype(float))[:, 1]
        ),
        "add_model, CPU s": added,
        "Whole job, CPU s": job,
        "LightGBM's fit, CPU s": fit,
        "Job / fit": job / fit,
    }
    show("Handbook", {name: {"Value": round(value, 3)} for name, value in figures.items()})
    print("Columns:", ", ".join(columns))


def planted_log(n_rows=60_000, n_cards=1_500, n_attacks=80, days=90):
    """Honest cards on their own devices, and three kinds of attack, none of which shows in a single row."""
    random = np.random.default_rng(0)
    cards = random.integers(0, n_cards, n_rows)
    parts = [
        pd.DataFrame({"day": random.uniform(0, days, n_rows), "card": cards, "device": cards, "kind": ""})
    ]
    for number in range(n_attacks):
        starts, victim, new = random.uniform(0, days - 1, 3), random.integers(n_cards), n_cards + 2 * number
        night = np.floor(starts[2]) + random.uniform(0, 4 / 24, 3)
        attacks = {
            "Card testing within minutes": (starts[0] + random.uniform(0, 5 / 1440, 10), victim, victim),
            "Many cards on one device": (starts[1] + random.random(10), random.choice(n_cards, 10), new),
            "A new account at night": (night, new, new + 1),
        }
        for kind, (day, card, device) in attacks.items():
            parts.append(pd.DataFrame({"day": day, "card": card, "device": device, "kind": kind}))
        # Honest newcomers, who come by day.
        noon = random.integers(days) + random.uniform(8 / 24, 20 / 24, 3)
        parts.append(pd.DataFrame({"day": noon, "card": new + 1, "device": -1 - number, "kind": ""}))
    log = pd.concat(parts).sort_values("day", ignore_index=True)
    log["time"] = (pd.Timestamp("2024-01-01") + log.pop("day") * DAY).dt.floor("s")
    return log.assign(amount=random.lognormal(3, 1, len(log)).round(2), fraud=log.kind != "")


def planted():
    log = planted_log()
    kinds = log.pop("kind")
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.add_model("log", log, "fraud", time_column="time", entity_columns=["card", "device"])
        workspace.get_rules("log", engine="sequential")
        test = table(folder, "SELECT row_id, flagged FROM log__decisions WHERE split = 'test'")
        print(table(folder, "FROM log__rules").filter(regex="^(rule|text|test_precision)$").to_string())
    flagged = test.flagged.groupby(kinds.to_numpy()[test.row_id]).agg(["size", "mean"]).rename({"": "Honest"})
    cells = {
        kind: {"Test rows": size, "Flagged": f"{share:.2%}"} for kind, size, share in flagged.itertuples()
    }
    show("Planted", cells)


def shuffled(runs=100):
    """Count the runs in which labels that have nothing to do with the log give a reliable rule."""
    log, confirmed = planted_log(n_rows=3_000, n_cards=100, n_attacks=20).drop(columns="kind"), 0
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        for seed in range(runs):
            rows = log.assign(fraud=np.random.default_rng(seed).permutation(log.fraud))
            history = {"time_column": "time", "entity_columns": ["card", "device"], "label_delay": "2d"}
            workspace.add_model("log", rows, "fraud", replace=True, **history)
            confirmed += any(
                rule.reliable for each in workspace.get_rules("log").rulesets for rule in each.rules
            )
    print(f"{confirmed} of {runs} runs on shuffled labels gave a reliable rule.")


if __name__ == "__main__":
    job = sys.argv[1] if len(sys.argv) > 1 else None
    planted() if job is None else shuffled() if job == "--shuffled" else handbook(job)
