import math

import numpy as np
import pandas as pd
import pytest

from rulewood.monitoring.columns import MOST_ROWS, compare_columns


def draw(rng, n):
    return pd.DataFrame(
        {
            "amount": rng.lognormal(4, 1, n).round(2),
            "age": rng.normal(50, 10, n),
            "income": np.where(rng.random(n) < 0.15, np.nan, rng.normal(900, 100, n)),
            "refund": np.where(rng.random(n) < 0.97, 0, rng.lognormal(3, 0.5, n)),
            "visits": rng.poisson(2, n),
            "channel": pd.Categorical(rng.choice(["web", "app", "shop", None], n, p=[0.5, 0.3, 0.1, 0.1])),
            "merchant": [f"m{k}" for k in rng.zipf(1.2, n)],
            "branch": rng.integers(60, size=n).astype(str),
            "abroad": rng.random(n) < 0.02,
        }
    )


def alarms(test, batch, **options):
    return [each for each in compare_columns(test, batch, list(test), alpha=0.05, **options) if each.alarm]


def in_part(cells, value, every=4):
    return cells.mask(np.arange(len(cells)) % every == 0, value)


@pytest.mark.parametrize(
    ("name", "broken", "kind", "words"),
    [
        ("amount", lambda c: None, "newly_missing", "missing in 100.0% of rows, against 0.0% on Test"),
        ("merchant", lambda c: in_part(c, None), "newly_missing", "missing in 25.0% of rows"),
        ("abroad", lambda c: in_part(c.astype("boolean"), pd.NA), "newly_missing", "25.0%"),
        ("age", lambda c: 0, "constant", "it is 0 in every row"),
        ("abroad", lambda c: False, "constant", "it is False in every row"),
        ("amount", lambda c: c * 100, "rescaled", "about 100 times"),
        ("refund", lambda c: c / 1000, "rescaled", "about 1/1,000 of"),
        ("visits", lambda c: c * 60, "rescaled", "about 60 times"),
        ("income", lambda c: c.fillna(0), "filled", "hold 0 where it was missing"),
        ("income", lambda c: c.fillna(-999), "filled", "hold -999 where it was missing"),
        ("channel", lambda c: c.astype(object).fillna("n/k"), "filled", "hold 'n/k' where"),
        ("age", lambda c: in_part(c, -1), "filled", "exactly -1 in 25.0% of rows"),
        (
            "channel",
            lambda c: in_part(c.astype(object).dropna(), "tv", 10),
            "new_labels",
            "a new label ('tv')",
        ),
        ("merchant", lambda c: c.str.upper(), "new_labels", "such as 'M1', 'M2'"),
        ("age", lambda c: c + 6, "shifted", "shifted up"),
        ("age", lambda c: c + 1000, "shifted", "shifted up"),
        ("age", lambda c: c - 6, "shifted", "shifted down"),
        ("age", lambda c: 2 * c - 50, "shifted", "wider spread"),
        ("visits", lambda c: c + 3, "shifted", "shifted up"),
        ("income", lambda c: c.ffill().bfill(), "shifted", "missing in only 0.0%"),
        ("channel", lambda c: c.mask(c == "app", "shop"), "shifted", "'app' in 0.0% of rows"),
        ("abroad", lambda c: in_part(c, True), "shifted", "it is True in 2"),
    ],
)
def test_a_planted_fault_is_named_and_is_the_only_alarm(name, broken, kind, words):
    rng = np.random.default_rng(1)
    test, batch = draw(rng, 3000), draw(rng, 2000)
    batch[name] = broken(batch[name])
    (found,) = alarms(test, batch)
    assert (found.column, found.kind) == (name, kind)
    assert words in found.sentence


def test_psi_equals_a_naive_count():
    rng = np.random.default_rng(2)
    test, batch = draw(rng, 1001), draw(rng, 700)
    batch["age"] += 4
    deciles = test["age"].quantile(np.arange(1, 10) / 10).round(9) + 1e-8
    naive = {"age": lambda cell: sum(cell > cut for cut in deciles), "channel": str, "abroad": str}
    found = {each.column: each.psi for each in compare_columns(test, batch, list(naive), alpha=0.05)}
    for name, bin_of in naive.items():
        old, new = ([bin_of(cell) for cell in side[name]] for side in (test, batch))
        shares = [(old.count(each) / len(old), new.count(each) / len(new)) for each in set(old)]
        assert found[name] == pytest.approx(sum((b - a) * math.log(b / a) for a, b in shares))


@pytest.mark.parametrize(("n_test", "n_batch"), [(1500, 25), (60, 1000), (400, 400)])
def test_batches_drawn_like_test_are_seldom_beyond_chance(n_test, n_batch):
    rng = np.random.default_rng(3)
    runs = [(draw(rng, n_test), draw(rng, n_batch)) for _ in range(60)]
    least = [min(each.p_value for each in compare_columns(*run, list(run[0]), alpha=0.05)) for run in runs]
    assert np.mean(np.array(least) <= 0.05) <= 0.05


@pytest.mark.parametrize("key", [{"group_column": "card"}, {"entity_columns": ["card"]}])
def test_rows_of_one_group_are_not_independent_evidence(key):
    rng = np.random.default_rng(4)

    def cards(n):
        own = draw(rng, n).assign(card=rng.integers(10**9, size=n).astype(str))
        return own.iloc[np.repeat(np.arange(n), rng.geometric(0.05, n))]

    runs = [(cards(100), cards(40)) for _ in range(20)]
    assert all(alarms(*run) for run in runs[:3])
    assert sum(bool(alarms(*run, **key)) for run in runs) <= 1
    test, batch = runs[0]
    assert [each.kind for each in alarms(test, batch.assign(age=np.nan), **key)] == ["newly_missing"]


def test_a_certain_but_small_change_is_no_alarm_and_large_inputs_are_sampled():
    rng = np.random.default_rng(5)
    test, batch = (pd.DataFrame(rng.normal(size=(2 * MOST_ROWS, 2)), columns=["a", "b"]) for _ in range(2))
    batch["a"] += 0.15
    batch.loc[MOST_ROWS:, "b"] = np.nan
    late, small = compare_columns(test, batch, ["a", "b"], alpha=0.05)
    assert small.p_value < 1e-6
    assert not small.alarm
    assert late.kind == "newly_missing"
    assert "in a sample" in late.sentence


def test_a_computed_column_comes_after_its_source():
    rng = np.random.default_rng(6)
    test, batch = draw(rng, 1000), draw(rng, 1000)
    batch = batch.assign(amount=in_part(batch["amount"], np.nan), age=np.nan, visits=0)
    found = alarms(test, batch, sources={"visits": ["age"], "age": ["amount", "channel"]})
    assert (found[0].column, found[0].follows) == ("amount", None)
    assert [each.follows for each in found[1:]] == ["amount", "amount"]


def test_odd_columns_are_compared_or_left_out():
    n = 200
    test = pd.DataFrame(
        {
            "empty": np.nan,
            "same": 1,
            "code": np.arange(n) % 4,
            "flag": np.arange(n) % 2 == 0,
            "ratio": np.where(np.arange(n) % 2, np.inf, np.arange(n)),
            "when": pd.date_range("2024", periods=n),
            "lists": [[1.0, 2.0]] * n,
            "gone": 1.0,
        }
    )
    batch = test.drop(columns="gone").assign(code=(test["code"] + 0.0).replace(3, 7), flag=test["flag"] * 1.0)
    found = compare_columns(test, batch, list(test), alpha=0.05, coded_columns=["code"])
    assert (found[0].column, found[0].kind, found[0].examples) == ("code", "new_labels", ("7",))
    assert {each.column: each.psi for each in found[1:]} == {"empty": 0, "same": 0, "flag": 0, "ratio": 0}
    assert compare_columns(test, batch[:0], list(test), alpha=0.05) == []
    assert not alarms(test, batch[:1])
