"""Generated tables for the demo and the guides. No row describes a real person or payment.

They use `RandomState`, whose stream NumPy has frozen, so every install gets the rows that the guides quote.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import RandomState

from rulewood.errors import RulewoodError

_FIRST_DAY = pd.Timestamp("2025-01-06")
_DAYS_IN_LOG = 70
_PAYMENTS_A_DAY = 300
_CARDS, _TERMINALS = 400, 150


def subscribers() -> pd.DataFrame:
    """6,000 broadband customers, and whether each `churned`.

    Three groups leave: new ones on a monthly contract, those who keep calling support, and idle ones who pay much.
    """
    random, n = RandomState(1), 6000
    plan = random.choice(3, n, p=[0.35, 0.4, 0.25])
    table = pd.DataFrame(
        {
            "customer_id": [f"C{number:05}" for number in range(1, n + 1)],
            "contract": random.choice(["monthly", "one year", "two years"], n, p=[0.5, 0.3, 0.2]),
            "plan": np.array(["basic", "plus", "premium"])[plan],
            "tenure_months": 1 + (72 * random.beta(1, 2, n)).astype(int),
            "monthly_charge": (30 + 25 * plan + random.normal(0, 6, n)).round(2),
            "support_calls": random.negative_binomial(2, 0.62, n),
            "days_since_login": random.exponential(18, n).round(),
            "payment_method": random.choice(["card", "direct debit", "invoice"], n, p=[0.4, 0.4, 0.2]),
            "region": random.choice(["north", "east", "south", "west"], n),
        }
    )
    new = (table["contract"] == "monthly") & (table["tenure_months"] <= 6)
    unhappy = (table["support_calls"] >= 4) & (table["contract"] != "two years")
    idle = (table["days_since_login"] > 30) & (table["monthly_charge"] > 70)
    log_odds = -3.3 + 3.5 * new + 3.8 * unhappy + 3.3 * idle + 0.6 * (table["payment_method"] == "invoice")
    return table.assign(churned=np.where(random.logistic(size=n) < log_odds, "yes", "no"))


def applicants() -> pd.DataFrame:
    """4,000 loans, of which the `bad` ones defaulted. Some people have no bureau record, and the women earn less."""
    random, n = RandomState(2), 4000
    sex = random.choice(["female", "male"], n)
    table = pd.DataFrame(
        {
            "sex": sex,
            "income": (random.lognormal(10.8, 0.4, n) * np.where(sex == "female", 0.5, 1)).round(-2),
            "debt_ratio": (100 * random.beta(3, 6, n)).round(),
            "late_payments": random.poisson(0.5, n),
            "years_at_job": random.exponential(6, n).round(),
        }
    )
    log_odds = (
        8.2
        - 1.1 * np.log(table["income"])
        + 0.05 * table["debt_ratio"]
        + 0.8 * table["late_payments"]
        - 0.08 * table["years_at_job"]
    )
    return table.assign(
        late_payments=table["late_payments"].mask(random.random_sample(n) < 0.08),
        bad=(random.logistic(size=n) < log_odds).astype(int),
    )


def payments() -> pd.DataFrame:
    """Ten weeks of card payments, and whether each was `fraud`.

    A stolen card pays far more than it usually does, and a terminal stays compromised for three weeks.
    """
    log = _card_log()
    return log[log["time"] < _time(_DAYS_IN_LOG)]


def payments_next_week() -> pd.DataFrame:
    """The week after `payments`, with a new attack: cards are tested on small online purchases abroad."""
    log = _card_log()
    return log[log["time"] >= _time(_DAYS_IN_LOG)].reset_index(drop=True)


def production_rules() -> pd.DataFrame:
    """A rule book for `payments`, with the flaws that one gathers over the years."""
    rules = [
        ("test cards", "card IN ('C001', 'C002')", "allow"),
        ("large amount", "amount > 250", "block"),
        ("very large amount", "amount > 600", "block"),
        ("online abroad", "channel = 'online' AND abroad AND amount > 40", "review"),
        ("fuel at night", "category = 'fuel' AND hour(time) < 6", "review"),
    ]
    return pd.DataFrame(rules, columns=["name", "where", "action"])


def write_samples(folder: Path) -> list[Path]:
    """Write each table as a CSV file. A file of the same name with other content is never overwritten."""
    tables = (subscribers, payments, payments_next_week, production_rules, applicants)
    files = {
        folder / f"{table.__name__}.csv": table().to_csv(index=False, lineterminator="\n").encode()
        for table in tables
    }
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise RulewoodError(f"{path} exists and is not the sample. Move it, or name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
    return list(files)


def _card_log() -> pd.DataFrame:
    random, days = RandomState(3), _DAYS_IN_LOG + 7
    n = days * _PAYMENTS_A_DAY
    day = np.sort(random.randint(0, days, n) + random.normal(14, 4.5, n) % 24 / 24)
    card, terminal = random.randint(0, _CARDS, n), random.randint(0, _TERMINALS, n)
    amount = random.lognormal(3.4, 0.7, _CARDS)[card] * random.lognormal(0, 0.4, n)

    stolen = random.random_sample(n) < 0.012
    days_since_breach = day - random.uniform(-21, 1200, _TERMINALS)[terminal]
    compromised = (days_since_breach > 0) & (days_since_breach < 21)
    tested = (day > _DAYS_IN_LOG + 1) & (random.random_sample(n) < 0.05)
    online = tested | (random.random_sample(n) < np.where(stolen, 0.8, 0.3))
    abroad = tested | (random.random_sample(n) < np.where(stolen, 0.5, 0.08))
    amount = np.where(stolen, amount * random.uniform(3, 8, n), amount)
    # Not every fraud is noticed, and a few follow no pattern.
    noticed = (stolen | compromised | tested) & (random.random_sample(n) < 0.95)
    return pd.DataFrame(
        {
            "time": _time(0) + pd.to_timedelta((day * 86_400).astype(np.int64), unit="s"),
            "card": [f"C{number + 1:03}" for number in card],
            "terminal": [f"T{number + 1:03}" for number in terminal],
            "category": random.choice(["groceries", "fuel", "restaurants", "clothes", "travel"], n),
            "channel": np.where(online, "online", "in store"),
            "abroad": abroad,
            "amount": np.where(tested, random.uniform(0.5, 5, n), amount).round(2),
            "fraud": (noticed | (random.random_sample(n) < 0.001)).astype(int),
        }
    )


def _time(day: int) -> pd.Timestamp:
    return _FIRST_DAY + pd.Timedelta(days=day)
