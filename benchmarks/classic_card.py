"""A classic card beside optbinning, and the decisions on hmeq that go against a lender's sense.

Run: python -m benchmarks.classic_card [--splits N]
"""

import argparse

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.baselines import score_figures
from benchmarks.measuring import show
from benchmarks.peers import BINNED_COLUMNS, OPTBINNING, run_peers
from benchmarks.quality import Trial, by_split, cell
from benchmarks.tables import SUITE, load_table

CLASSIC = {"engine": "scorecard", "max_conditions": 1, "monotone": "auto"}
DIRECTED = {"monotone": {"VALUE": "down", "DEROG": "up"}}
ON_HMEQ = {"free": {}, "directions": DIRECTED, "both settings": DIRECTED | {"missing_never_helps": True}}


def violations(card, rows):
    """How often a score falls when one number of a row moves by a random step in its column's direction."""
    rng, scores, count = np.random.default_rng(0), card.score(rows), 0
    for name, direction in card.directions.items():
        step = rows[name].std() * rng.exponential(size=len(rows)) * (1 if direction == "up" else -1)
        count += np.count_nonzero(card.score(rows.assign(**{name: rows[name] + step})) < scores)
    return count


def measure(name, split):
    trial = Trial(name, split)
    _, _, X_test, y_test = trial.table
    card, fired, cost = trial.mine(**CLASSIC)
    lines, columns = len(card.points_table()), {name for rule in card for name in rule.columns}
    return score_figures(y_test, fired @ np.array([rule.points for rule in card])) | {
        "method": "Rulewood",
        "split": split,
        # As for optbinning, one band of each column is its baseline.
        "conditions": lines - len(columns),
        "lines": lines,
        "seconds": cost["seconds"] + trial.fit_seconds,
        "violations": violations(card, X_test),
    }


def show_cards(runs):
    rows, peer_seconds = {}, runs.seconds[runs.method == OPTBINNING].sum()
    for method, its_runs in runs.groupby("method", sort=False):
        row = rows[method] = {}
        for title, some in zip(("Own split", "Fresh splits"), by_split(its_runs), strict=True):
            if len(some):
                row[title] = f"{cell(some, 'AP')}; {cell(some, 'conditions')}; {some.lines.mean():.1f}"
        row["CPU"] = f"{its_runs.seconds.sum() / peer_seconds:.2f}"
    show("Test AP; bands; lines", rows)
    print(f"Moves that lowered a score against a direction: {runs.violations.sum():.0f}\n")


def show_hmeq():
    trial, rows = Trial("hmeq", 0), {}
    X, _, X_test, y_test = trial.table
    applicants = pd.concat([X, X_test])
    for engine in ("scorecard", "sequential"):
        for title, settings in ON_HMEQ.items():
            ruleset, _, _ = trial.mine(engine=engine, **settings)
            declined = ruleset.flags(applicants)
            derogatory = declined & (applicants.DEROG > 0)
            blanked = {name: ruleset.flags(applicants.assign(**{name: X[name][:0]})) for name in X}
            richer = ruleset.flags(applicants.assign(VALUE=applicants.VALUE * 1.25))
            rows[f"`{engine}`, {title}"] = {
                "Test AP": cell(pd.DataFrame([score_figures(y_test, ruleset.score(X_test))]), "AP"),
                "Approved with DEROG blank": f"{(derogatory & ~blanked['DEROG']).sum()} of {derogatory.sum()}",
                "Approved with some one field blank": (declined & ~np.all([*blanked.values()], axis=0)).sum(),
                "Declined with VALUE 25% higher": (richer & ~declined).sum(),
            }
    show("hmeq", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=2, help="the tables' own split, then fresh ones")
    splits = parser.parse_args().splits
    with threadpool_limits(1):
        show_hmeq()
        measure("hmeq", 0)  # Keeps compiling off the clock.
        ours = [measure(name, split) for split in range(splits) for name in SUITE]
    baselines = {name: min(BINNED_COLUMNS, load_table(name).X.shape[1]) for name in SUITE}
    theirs = [
        run | {"lines": run["conditions"] + baselines[run["table"]]} for run in run_peers(splits, OPTBINNING)
    ]
    show_cards(pd.DataFrame(ours + theirs))


if __name__ == "__main__":
    main()
