"""Whether planted shifts and attacks come back as the first rule, and how often a clean batch raises an alarm."""

import argparse
import tempfile
from collections import Counter
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
from sklearn.metrics import jaccard_score

from benchmarks.measuring import cost, show
from rulewood import RulesConfig
from rulewood.change.dataset import change_dataset
from rulewood.frames.features import feature_for
from rulewood.mine import mine_dataset
from rulewood_sql import Workspace

SHARES = (0.05, 0.01, 0.002)
GROWTH = 8
ATTACK_RATE = 0.8
SAME_ROWS = 0.6
BATCHES_PER_MODEL = 20


def generate(rng, n_rows):
    rows = pd.DataFrame(rng.normal(size=(n_rows, 7))).add_prefix("x")
    rows["x6"] = rows.x6.mask(rng.random(n_rows) < 0.1)
    return rows.assign(
        amount=rng.lognormal(4, 1, n_rows).round(2),
        channel=pd.Categorical.from_codes(rng.integers(8, size=n_rows), list("abcdefgh")),
        visits=rng.poisson(3, n_rows),
    )


def labelled(rng, n_rows):
    rows = generate(rng, n_rows)
    risky = (rows.x4 > 1.2) & (rows.amount > 80)
    return rows.assign(fraud=rng.random(n_rows) < np.where(risky, 0.6, 0.01))


def segment(rows, share):
    """One channel and the tails of two columns, which together hold this share of generated rows."""
    bound = -float(pd.Series(np.random.default_rng(0).normal(size=200_000)).quantile(np.sqrt(8 * share)))
    return (rows.channel == "c") & (rows.x0 > bound) & (rows.x1 < -bound)


def grown(rng, n_rows, share):
    """A batch in which a segment holds `share` of the rows, GROWTH times its usual share."""
    usual, extra = share / GROWTH, []
    n_extra = round(n_rows * (share - usual) / (1 - usual))
    while sum(map(len, extra)) < n_extra:
        pool = generate(rng, 4 * n_rows)
        extra.append(pool[segment(pool, usual)])
    return pd.concat([generate(rng, n_rows - n_extra), pd.concat(extra).head(n_extra)])


def changes(train, batch):
    dataset = change_dataset(train, batch, [feature_for(train[name]) for name in train], "benchmark")
    return mine_dataset(dataset, RulesConfig(kind="change", engine="positive_miner")).rulesets


def is_recovered(rules, rows, planted):
    """Whether the first rule is reliable, and fires on much the planted rows."""
    return bool(rules and rules[0].reliable and jaccard_score(planted, rules[0].fires(rows)) >= SAME_ROWS)


def planted_shifts(runs, n_rows):
    found = {"Alone": {}, "Beside a broad shift": {}}
    for name, cells in found.items():
        for share in SHARES:
            hits = 0
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                train, batch = generate(rng, n_rows), grown(rng, n_rows, share)
                if name != "Alone":
                    batch["x3"] = abs(batch.x3) * np.where(rng.random(n_rows) < 0.62, 1, -1)
                hits += is_recovered(changes(train, batch)[0].rules, batch, segment(batch, share / GROWTH))
            cells[f"{share:.1%}"] = f"{hits} of {runs}"
    show(f"Shift in {n_rows:,} rows", found)


def unequal_sizes():
    rng = np.random.default_rng(0)
    changes(generate(rng, 1_000), generate(rng, 1_000))  # Loads the kernels.
    batch = grown(rng, 500, 0.2)
    spent = cost(changes, generate(rng, 1_000_000), batch)
    recovered = is_recovered(spent.result[0].rules, batch, segment(batch, 0.2 / GROWTH))
    show("Rows", {"500 against 1,000,000": {"CPU seconds": f"{spent.cpu:.1f}", "Recovered": recovered}})


def false_changes(runs):
    wrong = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        rulesets = changes(generate(rng, 2_000), generate(rng, (300, 2_000)[seed % 2]))
        wrong += any(rule.reliable for ruleset in rulesets for rule in ruleset)
    show("Clean batches", {"A reliable change": {"Runs": f"{wrong} of {runs}"}})


class Log(NamedTuple):
    """The shape of a log in which nothing changes. Each card has its own usual amount and its own country."""

    cards: int
    shops: int = 0
    visits: bool = False
    """Whether a card is active for about a day and never again."""
    weekends: bool = False
    """Whether amounts and channels differ at the weekend."""
    batch_days: int = 7


LOGS = {
    "60 cards": Log(60),
    "3,000 cards": Log(3_000),
    "200 cards and 120 shops": Log(200, 120),
    "1,500 cards that come and go, and 40 shops": Log(1_500, 40, visits=True),
    "A weekend, of 400 cards with other habits then": Log(400, weekends=True, batch_days=2),
}
LOG_DAYS, EVENTS_A_DAY = 54, 220
FIRST_MONDAY = pd.Timestamp("2025-01-06")


def steady_log(rng, shape):
    """The batch starts on a Saturday, LOG_DAYS after the log does."""
    days = LOG_DAYS + shape.batch_days
    n = days * EVENTS_A_DAY
    card, day = rng.integers(shape.cards, size=n), rng.uniform(0, days, n)
    if shape.visits:
        day = rng.uniform(-1, days, shape.cards)[card] + rng.random(n)
    weekend = shape.weekends & (day % 7 >= 5)
    amount = rng.lognormal(4, 0.7, shape.cards)[card] * rng.lognormal(0.5 * weekend, 0.5)
    rows = pd.DataFrame(
        {
            "time": FIRST_MONDAY + pd.to_timedelta((day * 86_400).astype(int), unit="s"),
            "card": card,
            "country": rng.choice(list("abcdef"), shape.cards)[card],
            "online": rng.random(n) < np.where(weekend, 0.6, 0.3),
            "amount": amount.round(2),
            "fraud": rng.random(n) < np.where(amount > 250, 0.5, 0.02),
        }
    )
    if shape.shops:
        rows["shop"] = rng.integers(shape.shops, size=n)
    return rows[(day >= 0) & (day < days)].sort_values("time", ignore_index=True)


def with_attack(rng, rows, n_cards):
    """Add 150 small online payments to the batch, which these cards make within an hour each."""
    attack, which = rows.sample(150, random_state=rng), rng.integers(n_cards, size=150)
    starts = rng.uniform(LOG_DAYS, LOG_DAYS + 1.9, n_cards)[which]
    cards = rows.drop_duplicates("card").sample(n_cards, random_state=rng).iloc[which]
    attack = attack.assign(
        time=FIRST_MONDAY
        + pd.to_timedelta((starts * 86_400 + rng.uniform(0, 3_600, 150)).astype(int), unit="s"),
        card=cards.card.to_numpy(),
        country=cards.country.to_numpy(),
        online=True,
        amount=rng.uniform(0.5, 3, 150).round(2),
    )
    return pd.concat([rows, attack]).sort_values("time", ignore_index=True)


def log_changes(rows, **settings):
    """The sets of kind `change` for a log's last days, and those rows with their history."""
    is_new = rows.time >= FIRST_MONDAY + pd.Timedelta(days=LOG_DAYS)
    entities = [name for name in ("card", "shop") if name in rows]
    settings = {"time_column": "time", "entity_columns": entities, "label_delay": "2d"} | settings
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.add_model("log", rows[~is_new], "fraud", **settings)
        workspace.score_data("log", rows[is_new], "next")
        cards = workspace.get_rules("log", kind="change", batch="next").rulesets
        with duckdb.connect(str(workspace.database), read_only=True) as database:
            batch = database.sql("FROM log__rows WHERE _split = 'next'").df()
        return [workspace.rulesets("log", card.ruleset_id)[0] for card in cards], batch


def steady_logs(runs):
    found = {}
    for name, shape in LOGS.items():
        answers = (log_changes(steady_log(np.random.default_rng(seed), shape))[0] for seed in range(runs))
        wrong = sum(any(rule.reliable for each in rulesets for rule in each) for rulesets in answers)
        found[name] = {"A reliable change": f"{wrong} of {runs}"}
    show("Steady log", found)


def attacked_logs(runs):
    found = {}
    for name in list(LOGS)[2:4]:
        for n_cards in (5, 50):
            first = reliable = 0
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                (grew, _), batch = log_changes(with_attack(rng, steady_log(rng, LOGS[name]), n_cards))
                planted = batch.online & (batch.amount <= 3)
                first += bool(grew.rules) and jaccard_score(planted, grew.rules[0].fires(batch)) >= SAME_ROWS
                reliable += is_recovered(grew.rules, batch, planted)
            found[f"{name}: {n_cards} cards"] = {
                "First": f"{first} of {runs}",
                "And reliable": f"{reliable} of {runs}",
            }
    show("Attack in a log", found)


def model_in_force(folder, rng):
    workspace = Workspace(folder)
    workspace.add_model("pay", labelled(rng, 8_000), "fraud")
    return workspace, workspace.get_rules("pay", engine="sequential").rulesets[0].ruleset_id


def false_alarms(runs):
    """Test is drawn anew now and then, since the batches that share one are not independent."""
    alarms = Counter(Any=0)
    for first in range(0, runs, BATCHES_PER_MODEL):
        rng = np.random.default_rng(first)
        with tempfile.TemporaryDirectory() as folder:
            workspace, _ = model_in_force(folder, rng)
            for _ in range(min(BATCHES_PER_MODEL, runs - first)):
                scored = workspace.score_data("pay", labelled(rng, 2_000), "next", replace=True)
                raised = {
                    "Rules": any(each.drifted for each in [*scored.rulesets, *scored.rules]),
                    "Columns": bool(scored.columns),
                    "Score": bool(scored.score and scored.score.drifted),
                }
                alarms.update({**raised, "Any": any(raised.values())})
    show("Clean batches", {"An alarm": {name: f"{count} of {runs}" for name, count in alarms.items()}})


def planted_attacks(runs, n_rows):
    hits = Counter()
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        with tempfile.TemporaryDirectory() as folder:
            workspace, in_force = model_in_force(folder, rng)
            for share in SHARES:
                batch = labelled(rng, n_rows)
                attacked = segment(batch, share)
                batch["fraud"] |= attacked & (rng.random(n_rows) < ATTACK_RATE)
                workspace.score_data("pay", batch, "next", replace=True)
                answer = workspace.get_rules("pay", batch="next", on_top_of=in_force)
                for card in answer.rulesets:
                    rules = workspace.rulesets("pay", card.ruleset_id)[0].rules
                    hits[card.engine, share] += is_recovered(rules, batch, attacked)
    cells = {engine: {f"{s:.1%}": f"{hits[engine, s]} of {runs}" for s in SHARES} for engine, _ in hits}
    show(f"Attack in {n_rows:,} rows", cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["shifts", "unequal", "changes", "logs", "log-attacks", "alarms", "attacks"],
    )
    parser.add_argument("--clean-runs", type=int, default=400)
    parser.add_argument("--log-runs", type=int, default=100)
    parser.add_argument("--planted-runs", type=int, default=5)
    parser.add_argument("--rows", type=int, default=60_000)
    asked = parser.parse_args()
    parts = {
        "shifts": lambda: planted_shifts(asked.planted_runs, asked.rows),
        "unequal": unequal_sizes,
        "changes": lambda: false_changes(asked.clean_runs),
        "logs": lambda: steady_logs(asked.log_runs),
        "log-attacks": lambda: attacked_logs(asked.planted_runs),
        "alarms": lambda: false_alarms(asked.clean_runs),
        "attacks": lambda: planted_attacks(asked.planted_runs, asked.rows),
    }
    for name in asked.parts:
        parts[name]()


if __name__ == "__main__":
    main()
