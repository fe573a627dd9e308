"""Mining on top of a set, budgets in the user's terms, and the trade-off, against recounts in pandas and SQL."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig, extract_rules
from rulewood.errors import RulewoodError
from rulewood.rules import InSet, Interval, Rule, RuleSet
from rulewood.scoring.significance import fisher_p_value
from rulewood_sql import Workspace
from tests.sql.helpers import read

DAYS = 40


def payments(n=8_000, seed=0, attack=0.01):
    """Old fraud is in large amounts. A new attack sits in a corner of `age` and `hour`, on `attack` of the rows."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": random.uniform(0, 1_000, n).round(2),
            "age": random.uniform(0, 100, n).round(1),
            "hour": random.uniform(0, 100, n).round(1),
            "noise": random.normal(size=n).round(3),
            "tier": random.choice(["vip", "plain", "new"], n),
        }
    )
    corner = 100 * attack**0.5
    is_attack = (table["age"] < corner) & (table["hour"] < corner)
    risk = np.select([table["amount"] > 900, is_attack, table["noise"] > 1.3], [0.6, 0.9, 0.15], 0.01)
    return table.assign(fraud=(random.random(n) < risk).astype(int)), is_attack.to_numpy()


def old_book():
    rules = (
        Rule((InSet("tier", ("vip",)),), 1, name="vip", action="allow"),
        Rule((Interval("amount", low=900),), 1, name="large", action="block"),
    )
    return RuleSet("", "business", "book", 1, rules, ordered=True, name="old", version=1)


def on_top(table, model=None, **settings):
    X, y, half = table.drop(columns="fraud"), table["fraud"], len(table) // 2
    holdout = {"X_holdout": X[half:], "y_holdout": y[half:]}
    return extract_rules(
        model, X[:half], y[:half], config=RulesConfig(**settings), on_top_of=old_book(), **holdout
    )


@pytest.mark.parametrize("engine", ["sequential", "positive_miner", "scorecard"])
def test_what_is_added_equals_a_recount_and_keeps_the_budget(engine):
    table, _ = payments()
    found = on_top(table, engine=engine, alert_budget=0.02, value_column="amount", maximise_value=False)
    assert (found.purpose, found.on_top_of) == ("on_top_of", "old@1")
    for rows, whole in ((table[:4_000], found.train), (table[4_000:], found.test)):
        fraud, before = rows["fraud"] == 1, (rows["tier"] != "vip") & (rows["amount"] > 900)
        left = (rows["tier"] != "vip") & ~before
        new, added = found.flags(rows) & left, whole.addition.added
        assert (added.support, added.tp) == (new.sum(), (new & fraud).sum())
        assert added.net_value == pytest.approx(rows["amount"][new & fraud].sum())
        assert added.base_rate == pytest.approx(fraud[left].mean())
        assert whole.addition.before.recall == pytest.approx(before[fraud].mean())
        assert whole.addition.recall_after == pytest.approx((before | new)[fraud].mean())
    assert 15 < found.train.addition.added.support <= 80
    for rule in found:
        fired = rule.fires(rows)
        assert (rule.test.support, rule.test.tp) == (fired.sum(), (fired & fraud).sum())
        if not rule.speaks_against:
            inside, outside = (
                [(part & left & each).sum() for each in (fraud, ~fraud)] for part in (fired, ~fired)
            )
            assert rule.p_value == pytest.approx(fisher_p_value(inside, outside))


@pytest.mark.parametrize("seed", range(2))
def test_a_rare_attack_that_the_model_never_saw_is_found(seed):
    import lightgbm

    table, is_attack = payments(30_000, seed, attack=0.002)
    old = table[:5_000]
    columns = ["amount", "age", "hour", "noise"]
    model = lightgbm.LGBMClassifier(n_estimators=10, verbosity=-1).fit(
        old[columns], (old["amount"] > 900) * 1
    )
    found = on_top(table, model, alert_budget=40)
    wanted = is_attack & (table["tier"] != "vip") & (table["amount"] <= 900) & (table.index >= 15_000)
    assert found.flags(table)[wanted].mean() > 0.6


def test_no_gain_is_claimed_where_the_rows_left_are_shuffled():
    """The new rules may well overlap the old fraud, which would pass a test on all rows."""
    table, _ = payments(3_000)
    left, claims = table["amount"] <= 900, 0
    for seed in range(10):
        table.loc[left, "fraud"] = np.random.default_rng(seed).permutation(table["fraud"][left])
        claims += any(rule.reliable for rule in on_top(table, alert_budget=0.1))
    assert claims <= 1


@pytest.mark.parametrize("engine", ["sequential", "positive_miner", "scorecard"])
@pytest.mark.parametrize("rate", [0.002, 0.05])
def test_a_false_positive_rate_is_kept(engine, rate):
    table, _ = payments(4_000)
    table.loc[table["amount"] > 980, "fraud"] = 1
    config = RulesConfig(engine=engine, max_false_positive_rate=rate)
    flagged = extract_rules(None, table.drop(columns="fraud"), table["fraud"], config=config).flags(table)
    assert flagged[table["fraud"] == 0].mean() <= rate
    assert flagged[table["fraud"] == 1].sum() >= 30


def test_improving_gives_a_trade_off_without_the_budgets_that_locked_rules_exceed():
    table, _ = payments(3_000)
    book = old_book()
    book = replace(book, rules=tuple(replace(rule, locked=True) for rule in book))
    found = extract_rules(None, table.drop(columns="fraud"), table["fraud"], improve=book)
    alerts = book.flags(table).sum()
    assert [line.budget for line in found.trade_off.lines] == [alerts, round(1.5 * alerts)]
    same, more = found.trade_off.lines
    assert same.train.support == alerts < more.train.support <= more.budget
    assert more.train.tp > same.train.tp


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    table, _ = payments()
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.arange(len(table)) * DAYS // len(table), "D"
    )
    workspace = Workspace(tmp_path_factory.mktemp("log"))
    workspace.add_model("pay", table, "fraud", time_column="day")
    return workspace


def test_alerts_a_day_and_each_line_of_the_trade_off_is_what_its_budget_returns(log):
    card = log.get_rules("pay", engine="sequential", alerts_per_day=12).rulesets[0]
    days = {
        row["_split"]: row["n"]
        for row in read(log, "SELECT _split, count(DISTINCT day) AS n FROM pay__rows GROUP BY 1")
    }
    assert 6 < card.train.alerts_per_day <= 12
    for side in ("train", "test"):
        numbers = getattr(card, side)
        assert numbers.alerts_per_day == pytest.approx(numbers.flagged / days[side], rel=1e-3)
    assert (card.trade_off_by, [line.budget for line in card.trade_off]) == (
        "alerts_per_day",
        [6, 12, 18, 24],
    )
    for line in card.trade_off:
        asked = log.get_rules("pay", engine="sequential", alerts_per_day=line.budget).rulesets[0]
        assert line.train.alerts == asked.train.flagged <= line.budget * days["train"]
        assert (line.test.alerts, line.test.recall) == (asked.test.flagged, asked.test.recall)


def test_a_set_on_top_stands_beside_its_base_and_agrees_with_sql(log):
    base = log.get_rules("pay", engine="sequential", max_rules=1).rulesets[0].ruleset_id
    result = log.get_rules("pay", on_top_of=base, alerts_per_day=3)
    [card] = result.rulesets
    [caught] = read(log, "SELECT sum(_label)::INT AS n FROM pay__rows WHERE _split = 'test'")
    before = log.rulesets("pay", base)[0].test.flagged.tp
    for line in card.trade_off:
        assert line.test.recall is None
        assert line.test.recall_after == pytest.approx((before + line.test.catches) / caught["n"], rel=1e-3)
    assert len(card.trade_off) == 4
    assert base in {each.ruleset_id for each in log.rulesets("pay")} and not result.replaced
    [counted] = read(
        log,
        f"""SELECT count(*) AS support, sum(_label)::INT AS tp FROM pay__rows WHERE _split = 'test'
        AND row_id IN (SELECT row_id FROM pay__rules_fired WHERE ruleset_id = '{card.ruleset_id}')
        AND row_id NOT IN (SELECT row_id FROM pay__rules_fired WHERE ruleset_id = '{base}')""",
    )
    assert counted == {"support": card.adds.test.support, "tp": card.adds.test.tp}
    assert f"adds {counted['support']} alerts" in result.message
    assert sum(rule.adds.test.tp for rule in card.rules) == counted["tp"] > 0
    assert card.rules[-1].adds.test.recall_after == card.adds.test.recall_after
    for table in ("rules", "rulesets"):
        sql = f"SELECT sum(test_added_tp)::INT AS tp FROM pay__{table} WHERE ruleset_id = '{card.ruleset_id}'"
        assert read(log, sql) == [{"tp": counted["tp"]}]
    again = log.get_rules("pay", on_top_of=base, alerts_per_day=3)
    assert again.cached and again.rulesets == result.rulesets


def test_the_offered_call_joins_a_book_and_its_additions(log):
    allow, block = "tier LIKE 'v%' AND dayofweek(day) < 5", "amount * 2 > 1800 OR _score > 0.9"
    rules = [{"where": allow, "action": "allow"}, {"where": block, "action": "block"}]
    log.save_rules("pay", "live", rules)
    result = log.get_rules("pay", on_top_of="live", alert_budget=100)
    [card] = result.rulesets
    new = " OR ".join(
        f"({row['sql']})" for row in read(log, f"FROM pay__rules WHERE ruleset_id = '{card.ruleset_id}'")
    )
    [counted] = read(
        log,
        f"SELECT count(*) FILTER ({block}) AS before, count(*) FILTER (({new}) AND NOT ({block})) AS added "
        f"FROM pay__rows WHERE _split = 'test' AND NOT ({allow})",
    )
    assert card.adds.test.support == counted["added"] > 0
    sets = ["live@1", card.ruleset_id]
    assert f"save_rules(model='pay', name='live', from_ruleset={sets})" in result.notes[-1]
    log.save_rules(model="pay", name="live", from_ruleset=sets)
    [joined] = log.rulesets("pay", "live")
    assert joined.test.flagged.support == counted["before"] + counted["added"]


def test_a_folder_is_counted_on_all_its_rows(workspace, tmp_path):
    table, _ = payments(20_000)
    table["part"] = np.where(table.index % 2, "test", "train")
    (tmp_path / "rows").mkdir()
    table.to_parquet(tmp_path / "rows" / "0.parquet")
    workspace.add_model("big", tmp_path / "rows", "fraud", split_column="part", sample_rows=5_000)
    base_id = workspace.get_rules("big", engine="sequential", max_rules=1).rulesets[0].ruleset_id
    [card] = workspace.get_rules("big", on_top_of=base_id, max_false_positive_rate=0.01).rulesets
    [base], [found] = (workspace.rulesets("big", each) for each in (base_id, card.ruleset_id))
    for side in ("train", "test"):
        rows, added = table[table["part"] == side], getattr(card.adds, side)
        new = found.flags(rows) & ~base.flags(rows)
        assert (added.support, added.tp) == (new.sum(), rows["fraud"][new].sum())
        assert added.false_positive_rate == pytest.approx(new[rows["fraud"] == 0].mean(), rel=1e-3)
        assert added.tp > 40


def test_what_cannot_be_answered_is_refused(log, churn):
    base = log.get_rules("pay", engine="sequential", max_rules=1).rulesets[0].ruleset_id
    for settings, words in [
        ({"improve": base}, "not both"),
        ({"kind": "model"}, "true labels"),
        ({"target_class": 0}, "flags the class 1"),
        ({"engine": "ripper"}, "covers all classes"),
    ]:
        with pytest.raises(RulewoodError, match=words):
            log.get_rules("pay", on_top_of=base, **settings)
    with pytest.raises(RulewoodError, match="time_column"):
        churn.get_rules("churn", alerts_per_day=5)
