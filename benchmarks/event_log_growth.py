"""How the cost of an event log grows: with its rows, with one busy entity, and for a batch with its past.

With `file` or `folder`, it gives the peak memory of the whole job on 10 million rows instead.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.event_log import table
from benchmarks.measuring import cost, megabytes, show
from rulewood_sql import Workspace
from rulewood_sql.computed.computing import compute
from rulewood_sql.computed.definitions import Computed, HistoryColumn

HISTORY = {"time_column": "time", "entity_columns": ["card", "terminal"], "label_delay": "7d"}
START = pd.Timestamp("2024-01-01")


def payments(n_rows, days=120, busy_share=0.0):
    """Cards that pay twice a day. A stolen one pays five times as much, and some terminals are compromised."""
    random = np.random.default_rng(0)
    n_cards = n_rows // (2 * days)
    day = np.sort(random.uniform(0, days, n_rows))
    card = np.where(random.random(n_rows) < busy_share, 0, random.integers(0, n_cards, n_rows))
    terminal = random.integers(0, 2 * n_cards, n_rows)
    stolen = random.random(n_rows) < 0.005
    since_compromise = day - random.uniform(0, 30 * days, 2 * n_cards)[terminal]
    amount = random.lognormal(3, 1, n_cards)[card] * random.lognormal(0, 0.4, n_rows) * (1 + 4 * stolen)
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta((day * 86_400).astype(np.int64), unit="s"),
            "card": card,
            "terminal": terminal,
            "amount": amount.round(2),
            "fraud": stolen | ((since_compromise > 0) & (since_compromise < 28)),
        }
    )


def job(data):
    """Give the number of columns that were computed."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.add_model("log", data, "fraud", **HISTORY)
        workspace.get_rules("log", engine="scorecard")
        return len(table(folder, "FROM log__rows LIMIT 0").filter(regex="^[^_].*_.*_").columns)


def growth(n_rows=100_000):
    job(payments(10_000))  # Loads the libraries.
    rows = {}
    for name, busy_share in (("Even", 0.0), ("One card has half of the rows", 0.5)):
        small, large = (cost(job, payments(size, busy_share=busy_share)) for size in (n_rows, 10 * n_rows))
        rows[name] = {
            f"{n_rows:,} rows, CPU s": f"{small.cpu:.1f}",
            f"{10 * n_rows:,} rows": f"{large.cpu:.1f}",
            "Ratio": f"{large.cpu / small.cpu:.1f}",
            "Columns": f"{small.result}, {large.result}",
        }
    show("Whole job", rows)


def busy_window(n_rows=100_000):
    """One column alone, since the job's fixed costs hide how a crowded window grows."""
    computed = Computed(columns=(HistoryColumn.named("mean", ("card",), 30 * 86_400, "amount"),))
    logs = (payments(size, busy_share=0.5) for size in (n_rows, 10 * n_rows))
    small, large = (cost(compute, computed, log, log.time).cpu for log in logs)
    print(
        f"A 30-day mean, if one card has half of the rows: {large / small:.1f} ({large:.2f} s / {small:.2f} s)\n"
    )


def batches(rows_a_day=1_000):
    """The same week, after pasts of two lengths, with the same columns."""
    log = payments(1_007 * rows_a_day, days=1_007)
    week_from = START + pd.Timedelta(days=1_000)
    derive = {
        "usual": "over_mean(amount) by card over 30d",
        "recent": "count by card over 1d",
        "risk": "label_rate by terminal over 7d",
    }
    rows = {}
    # The shortest past only loads the libraries.
    for days in (60, 100, 1_000):
        past = log[log.time.between(week_from - pd.Timedelta(days=days), week_from, "left")]
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(folder)
            settings = {"time_column": "time", "label_delay": "7d", "exclude_columns": ["card", "terminal"]}
            workspace.add_model("log", past, "fraud", derive=derive, **settings)
            workspace.get_rules("log", engine="sequential")
            scored = cost(workspace.score_data, "log", log[log.time >= week_from], "week")
        rows[f"{days:,} days"] = {"Stored rows": f"{len(past):,}", "CPU s": f"{scored.cpu:.2f}"}
    show("A week's batch after", dict(list(rows.items())[1:]))


def peak(path):
    spent = cost(job, path)
    return {"Columns": spent.result, "CPU s": round(spent.cpu), "Peak RSS, MB": round(megabytes("VmHWM"))}


def memory(source, n_rows=10_000_000):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "log.parquet"
        payments(n_rows).to_parquet(file)
        # A fresh process, which never held the generated rows.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            figures = pool.submit(peak, folder if source == "folder" else file).result()
    show(f"{n_rows:,} rows", {source: figures})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        memory(sys.argv[1])
    else:
        growth()
        busy_window()
        batches()
