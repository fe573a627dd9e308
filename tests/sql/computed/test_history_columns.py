import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql.computed import computing
from rulewood_sql.computed.computing import compute, microseconds
from rulewood_sql.computed.definitions import CALENDAR_MEASURES, WORDINGS, Computed, HistoryColumn
from rulewood_sql.computed.derive import parse_derive
from rulewood_sql.computed.previewing import preview
from rulewood_sql.computed.recipe import MAX_PROPOSED, propose_history
from rulewood_sql.computed.rendering import select_sql
from tests.sql.sqltext.postgres import running_postgres

HOUR = pd.Timedelta(hours=1)
DELAY = 5 * HOUR


def every_measure():
    columns = [HistoryColumn.named(measure) for measure in CALENDAR_MEASURES]
    for measure, words in WORDINGS.items():
        read = "shop" if measure == "distinct" else "amount" if "{column}" in words.name else None
        if measure not in CALENDAR_MEASURES:
            columns += [HistoryColumn.named(measure, ("card",), window, read) for window in (8 * 3600, None)]
    columns.append(HistoryColumn.named("count", ("card", "shop"), 86400))
    return Computed(time_column="time", label_delay=DELAY.seconds, columns=tuple(columns))


def small_log(seed, n_rows=90):
    """Whole hours around 1970, so that ties, windows' edges and negative times are common."""
    random = np.random.default_rng(seed)
    log = pd.DataFrame(
        {
            "time": pd.Timestamp("1969-12-31") + pd.to_timedelta(random.integers(0, 60, n_rows), "h"),
            "card": random.choice(["a", "b", "c"], n_rows),
            "shop": random.integers(0, 4, n_rows),
            "amount": random.integers(1, 9999, n_rows) / 100,
            "fraud": random.integers(0, 2, n_rows),
        }
    )
    return log.mask(random.random(log.shape) < 0.07)


def columns_of(log):
    return compute(every_measure(), log, log.time, log.fraud)


def recount(column, row, log):
    if pd.isna(row.time) or row[list(column.entities)].isna().any():
        return np.nan
    end = row.time - DELAY if column.reads_labels else row.time
    past = [
        other
        for other in log
        if other["time"] < row.time
        and other["time"] <= end
        and (column.window is None or other["time"] >= end - pd.Timedelta(seconds=column.window))
        and all(other[entity] == row[entity] for entity in column.entities)
    ]

    def values(name, label=None):
        return [each[name] for each in past if pd.notna(each[name]) and label in (None, each["fraud"])]

    def mean(numbers):
        return sum(numbers) / len(numbers) if numbers else np.nan

    def days_since(times):
        return (row.time - max(times)) / HOUR / 24 if times else np.nan

    labelled = [(each["time"], each["fraud"]) for each in past if pd.notna(each["fraud"])]
    return {
        "hour": row.time.hour,
        "weekday": row.time.isoweekday(),
        "count": len(past),
        "sum": sum(values("amount")),
        "mean": mean(values("amount")),
        "max": max(values("amount"), default=np.nan),
        "distinct": len(set(values("shop"))),
        "over_mean": row.amount / mean(values("amount")),
        "time_since": days_since(values("time")) * 1440,
        "first_seen": days_since([min(values("time"), default=row.time)]),
        "label_count": sum(values("fraud")),
        "label_rate": mean(values("fraud")),
        "last_label": max(labelled)[1] if labelled else np.nan,
        "time_since_positive": days_since(values("time", 1)),
        "time_since_negative": days_since(values("time", 0)),
        "over_negative_mean": row.amount / mean(values("amount", 0)),
    }[column.measure]


def test_every_measure_is_a_naive_recount():
    log = small_log(0, 60)
    found, records, rows = columns_of(log), log.to_dict("records"), [row for _, row in log.iterrows()]
    for column in every_measure().columns:
        expected = [recount(column, row, records) for row in rows]
        np.testing.assert_allclose(found[column.name], expected, rtol=1e-12, err_msg=column.name)


@pytest.mark.parametrize("seed", range(3))
def test_a_row_sees_no_later_or_equal_time_no_young_label_and_no_order(seed):
    log, other = small_log(seed), small_log(seed + 10)
    before = columns_of(log)
    pd.testing.assert_frame_equal(columns_of(log.sample(frac=1, random_state=seed)).sort_index(), before)
    now = log.time.dropna().sort_values().iloc[50]
    watched = [*log.index[log.time < now], log.index[log.time == now][0]]
    changed, rest = log.copy(), ~log.index.isin(watched)
    changed.loc[rest, ["card", "shop", "amount"]] = other.loc[rest, ["card", "shop", "amount"]]
    changed.loc[log.time > now - DELAY, "fraud"] = 1 - log.fraud.fillna(0)
    after = columns_of(pd.concat([changed, other.assign(time=now)], ignore_index=True))
    pd.testing.assert_frame_equal(after.loc[watched], before.loc[watched], check_exact=True)
    assert not after.loc[log.index].equals(before)


@pytest.mark.parametrize("seed", range(3))
def test_the_recipe_ranks_the_values_that_sql_gives(seed):
    log = small_log(seed).dropna(subset="time").sort_values("time")
    wanted = np.random.default_rng(seed).permutation(len(log))[:60]
    codes = {name: pd.factorize(log[name])[0] for name in ("card", "shop")}
    when, amounts = microseconds(log.time).to_numpy(np.int64), {"amount": log.amount.to_numpy()}
    found = preview(every_measure(), codes, amounts, when, log.fraud.to_numpy(), wanted)
    for values, (name, expected) in zip(found.T, columns_of(log).iloc[wanted].items(), strict=True):
        np.testing.assert_allclose(values, expected, rtol=1e-9, err_msg=name)


def test_a_log_computed_in_parts_has_the_same_columns(monkeypatch):
    log = small_log(0).assign(shop=lambda rows: rows.shop * np.resize([1, -1], len(rows)))  # 0.0 is -0.0.
    derive = {
        "usual": "mean(amount) by card over 1d",
        "risk": "label_rate by shop",
        "visits": "count by shop, card",
        "across": "max(usual) by shop",
        "size": "CASE WHEN amount > usual THEN 'big' END",
        "alike": "count by size",
    }
    columns = parse_derive(derive, list(log), target_columns=["fraud"], time_column="time", label_delay=60)
    computed = Computed(time_column="time", label_delay=60, columns=columns)
    whole = compute(computed, log, log.time, log.fraud)
    monkeypatch.setattr(computing, "_PART_ROWS", 20)
    pd.testing.assert_frame_equal(compute(computed, log, log.time, log.fraud), whole, check_exact=True)


def derived(derive, **keywords):
    names = ["time", "card", "shop", "amount", "fraud"]
    return parse_derive(derive, names, target_columns=["fraud"], time_column="time", **keywords)


def test_derive_reads_the_row_its_past_and_earlier_definitions():
    times = pd.to_datetime(["2024-01-01 03:00", "2024-01-02 04:00", "2024-01-20 05:00"])
    log = pd.DataFrame({"time": times, "card": "ab", "shop": [0, 2, 4], "amount": [1.0, 3.0, 6.0]})
    derive = {
        "each": "AMOUNT / shop -- a ratio",
        "night": "hour(time) IN (3, 4) AND card LIKE 'a%'",
        "week": "sum(amount) by card over 7d",
        "shops": 'count(distinct "shop") by card',
        "rise": "amount - week",
        "pairs": "amount // 2",
    }
    computed = Computed(time_column="time", columns=derived(derive))
    assert compute(computed, log, log.time).fillna(-1).to_dict("list") == {
        "each": [-1, 1.5, 1.5],
        "night": [True, True, False],
        "week": [0, 1, 0],
        "shops": [0, 1, 2],
        "rise": [1, 2, 6],
        "pairs": [0, 1, 3],
    }
    rise = computed.needed_by(["rise"])
    assert (rise.names, rise.look_back, computed.look_back) == (("week", "rise"), 7 * 86400, None)
    assert Computed.model_validate_json(computed.model_dump_json()) == computed


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("amount * Fraud", "the target"),
        ("mean(fraud) by card", "the target"),
        ("label_rate by card over 7d", "label_delay"),
        ("amount / avg(amount)", "other rows"),
        ("amount / geomean(amount)", "other rows"),
        ("lead(amount) OVER ()", "window"),
        ("amount + (SELECT 1)", "subquery"),
        ("amount FROM 'other.csv'", "a file"),
        ("amount; SELECT 1", "one expression"),
        ("hash(COLUMNS(*))", "COLUMNS"),
        ("amount * random()", "row alone"),
        ("now() - time", "row alone"),
        ("current_date - time", "row alone"),
        ("time > ago(INTERVAL 1 DAY)", "row alone"),
        ("amuont + 1", "Did you mean 'amount'"),
        ("count by card over 1M", "length of time"),
        ("sum by card", r"sum\(COLUMN\)"),
    ],
)
def test_what_reaches_beyond_the_row_is_refused(text, reason):
    with pytest.raises(RulewoodError, match=reason):
        derived({"new": text})


def test_the_recipe_finds_a_planted_column_and_reads_nothing_of_test():
    random = np.random.default_rng(0)
    card = random.integers(0, 40, 4000)
    fraud = random.random(4000) < 0.04
    times = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(4000) * 2500, "s"))
    log = pd.DataFrame({"card": card, "amount": 1.2**card * random.uniform(1, 2, 4000) * (1 + 4 * fraud)})
    is_train = np.arange(4000) < 3300
    chosen = propose_history(log, times, ["card"], fraud, is_train, None)
    assert Computed(columns=chosen).sentences[chosen[0].name] == "amount over this card's 30-day mean"
    assert len(chosen) <= MAX_PROPOSED
    assert not any(column.reads_labels for column in chosen)
    log.loc[~is_train, "amount"] = 1
    assert propose_history(log, times, ["card"], fraud ^ ~is_train, is_train, None) == chosen


def test_postgres_computes_the_very_same_numbers():
    log = small_log(0)
    derive = {
        "ratio": "AMOUNT / (shop - 1) / 3",
        "large": "amount > 50",
        "night": "extract(hour FROM time) IN (1, 2) AND card LIKE 'a%'",
        "days": "10 * dayofweek(time) + isodow(time) + minute(time)",
    }
    computed = every_measure().model_copy(update={"columns": every_measure().columns + derived(derive)})
    cells = log.assign(us=microseconds(log.time), place=log.index).astype(object)
    # A missing amount stays NaN.
    cells = cells.where(cells.notna(), None).assign(amount=log.amount)
    sql = select_sql(computed, "log", "postgres", time_sql="us", positive_sql="fraud", column_names=["place"])
    with running_postgres() as postgres:
        postgres.execute(
            "CREATE TEMP TABLE log (time TIMESTAMP, card TEXT, shop INT, amount FLOAT8, fraud INT, us INT8, place INT)"
        )
        postgres.cursor().executemany(
            f"INSERT INTO log VALUES ({', '.join(['%s'] * 7)})", cells.to_numpy().tolist()
        )
        found = np.array(postgres.execute(f"{sql} ORDER BY place").fetchall(), dtype=float)[:, 1:]
    np.testing.assert_array_equal(found, compute(computed, log, log.time, log.fraud).astype(float))
    with pytest.raises(RulewoodError, match="ROUND"):
        select_sql(Computed(columns=derived({"whole": "round(amount)"})), "log", "postgres")
