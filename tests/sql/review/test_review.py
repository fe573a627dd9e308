"""`review_rules`, against a naive recount in DuckDB."""

import json
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rulewood.errors import RulewoodError
from rulewood_server.cli.main import app
from rulewood_sql import Workspace
from tests.sql.helpers import read

MONEY = {"weight_column": "w", "value_column": "amount", "cost_per_fp": 20}


def payments(n=3000, seed=0, start="2024-01-03"):
    """Fraud is dense where a is high, and until mid-March where b is."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, 100, (n, 3)).astype(float), columns=list("abc"))
    table["at"] = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(0, 120 * 86400, n)), "s")
    table = table.assign(amount=random.uniform(5, 200, n), w=random.integers(1, 4, n))
    risk = 0.02 + 0.8 * ((table["a"] > 85) | (table["b"] > 88) & (table["at"] < "2024-03-15"))
    table["c"] = table["c"].mask(random.random(n) < 0.05)
    return table.assign(y=pd.Series(random.random(n) < risk).astype("Int64").mask(random.random(n) < 0.05))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("review"))
    workspace.add_model("m", payments(), "y", time_column="at")
    return workspace


def random_book(random, size):
    def test():
        return (
            f"{random.choice(list('abc'))} {random.choice(['>', '<='])} {random.choice([10, 50, 70, 85, 90])}"
        )

    wheres = [f"{test()} AND {test()} AND {test()}" for _ in range(size)]
    rules = [
        {"name": f"r{at}", "where": where, "action": "allow" if random.random() < 0.15 else "review"}
        for at, where in enumerate([*wheres, wheres[0], "a > 60"])
    ]
    return [rules[at] for at in random.permutation(len(rules))]


def flags(rules):
    cases = " ".join(f"WHEN {rule['where']} THEN {rule.get('action') != 'allow'}" for rule in rules)
    return f"(CASE {cases} ELSE false END)" if rules else "false"


def followed(rules, advice):
    return [
        rule | {"where": row["new_where"] or rule["where"]}
        for rule, row in zip(rules, advice, strict=True)
        if row["advice"] != "retire"
    ]


class Recount:
    def __init__(self, workspace, model="m"):
        self.connection = duckdb.connect()
        path = str(workspace.database).replace("'", "''")
        self.connection.execute(f"ATTACH '{path}' AS held (READ_ONLY)")
        self.connection.execute(f"CREATE TABLE t AS FROM held.{model}__rows; DETACH held")

    def ask(self, sql):
        return self.connection.execute(sql).fetchall()

    def totals(self, where, side, money):
        w = "w" if money else "1"
        value = "coalesce(sum(w * if(_label = 1, amount, -20)) FILTER (hit), 0)" if money else "NULL"
        [found] = self.ask(
            f"SELECT count(*) FILTER (hit), count(*) FILTER (hit AND _label = 1), "
            f"sum({w} * _label) FILTER (hit) / sum({w}) FILTER (hit), "
            f"sum({w} * _label * hit::INT) / sum({w} * _label), {value} "
            f"FROM (SELECT *, coalesce({where}, false) AS hit FROM t WHERE _split = '{side}' AND _label NOTNULL)"
        )
        return found

    def check(self, row, prefix, where, money):
        for side in ("train", "test"):
            names = ("alerts", "catches", "precision", "recall", "net_value")
            found = [row[f"{side}_{prefix}{name}"] for name in names]
            assert found == pytest.approx(self.totals(where, side, money)), (prefix, where)


def table_of(workspace, suffix, result, rest="ORDER BY rank"):
    return read(workspace, f"FROM {result.model}__{suffix} WHERE ruleset_id = '{result.ruleset_id}' {rest}")


@pytest.mark.parametrize(("seed", "money"), [(0, {}), (1, MONEY)])
def test_every_figure_equals_a_recount(shop, seed, money):
    random = np.random.default_rng(seed)
    rules, old = random_book(random, 7), random_book(random, 3)
    shop.save_rules("m", f"new{seed}", rules)
    shop.save_rules("m", f"old{seed}", old)
    result = shop.review_rules("m", f"new{seed}", f"old{seed}", "week", **money)
    recount, rows = Recount(shop), table_of(shop, "review", result)
    new, other, advised = flags(rules), flags(old), flags(followed(rules, rows))
    for at, (rule, row) in enumerate(zip(rules, rows, strict=True)):
        recount.check(row, "", rule["where"], money)
        recount.check(row, "own_", f"{new} != {flags(rules[:at] + rules[at + 1 :])}", money)
        if row["advice"] == "retire":
            back = followed(rules, [*rows[:at], row | {"advice": "keep"}, *rows[at + 1 :]])
            recount.check(row, "stake_", f"{advised} != {flags(back)}", money)
        counts = [
            f"count(*) FILTER ({each['where']}) / count(*)"
            if each is not rule and each["action"] != "allow"
            else "0"
            for each in rules
        ]
        [shares] = recount.ask(
            f"SELECT {', '.join(counts)} FROM t WHERE _split = 'train' AND _label NOTNULL AND {rule['where']}"
        )
        largest = sorted((share for share in shares if share and share >= 0.1), reverse=True)[:3]
        assert row["covered_shares"] == pytest.approx(largest)
        assert [shares[rank - 1] for rank in row["covered_by"]] == pytest.approx(largest)
    for side in ("train", "test"):
        found = getattr(result.advised, side)
        assert (found.alerts, found.catches) == recount.totals(advised, side, money)[:2]
    parts = {"new": new, "old": other, "both": f"{new} AND {other}"}
    parts |= {"swapped_in": f"{new} AND NOT {other}", "swapped_out": f"{other} AND NOT {new}"}
    swaps = {row["part"]: row for row in table_of(shop, "swaps", result, "")}
    for part, where in parts.items():
        recount.check(swaps[part], "", where, money)
    check_backtest(shop, result, "week", [new, *(rule["where"] for rule in rules)])


def check_backtest(workspace, result, period, wheres):
    recount = Recount(workspace, result.model)
    rows = table_of(workspace, "backtest", result, f"AND period = '{period}' ORDER BY period_start")
    names = (
        "period_start",
        "n_rows",
        "positives",
        "alerts",
        "labelled_alerts",
        "catches",
        "precision",
        "recall",
    )
    for rank, where in enumerate(wheres):
        expected = recount.ask(
            f"SELECT date_trunc('{period}', \"at\")::DATE, count(*), count(*) FILTER (_label = 1) AS p, "
            f"count(*) FILTER ({where}), count(_label) FILTER ({where}) AS n, "
            f"count(*) FILTER (_label = 1 AND {where}) AS k, k / nullif(n, 0), k / nullif(p, 0) "
            "FROM t GROUP BY 1 ORDER BY 1"
        )
        assert [tuple(map(row.get, names)) for row in rows if (row["rank"] or 0) == rank] == expected


def advice_of(workspace, name, rules, **more):
    workspace.save_rules("m", name, rules)
    return {rule.name: rule for rule in workspace.review_rules("m", name, brief=False, **more).rules}


def test_advice_is_safe_and_ignores_the_order(shop):
    wheres = {"twin": "a > 85", "copy": "a > 85", "inside": "a > 95", "junk": "c < 20", "never": "a > 500"}
    rules = [{"name": name, "where": where} for name, where in (wheres | {"loose": "b > 60"}).items()]
    rules.append({"name": "law", "where": "c > 97", "locked": True})
    one, other = advice_of(shop, "forth", rules), advice_of(shop, "back", rules[::-1])
    expected = dict.fromkeys(wheres, "retire") | {"copy": "keep", "law": "keep", "loose": "retune"}
    assert {name: rule.advice for name, rule in one.items()} == expected
    assert all(one[name].reason == other[name].reason for name in one)
    assert one["loose"].new_where.startswith('(b > 60) AND "b" > 88')
    assert one["twin"].covered_by["copy"] == 1


def test_a_covered_rule_stays_if_it_decides_the_action(shop):
    rules = [
        {"name": "block", "where": "a > 95", "action": "block"},
        {"name": "look", "where": "a > 85", "action": "review"},
        {"name": "late", "where": "a > 97", "action": "hold"},
    ]
    found = advice_of(shop, "actions", rules)
    assert [found[rule["name"]].advice for rule in rules] == ["keep", "keep", "retire"]


def test_a_scorecards_own_rows_follow_its_cutoff(shop):
    shop.get_rules("m", engine="scorecard")
    [card] = [each for each in shop.rulesets("m") if each.engine == "scorecard"]
    rows = table_of(shop, "review", result := shop.review_rules("m", card.ruleset_id))
    terms = [f"if({row['sql']}, {row['points']}, 0)" for row in table_of(shop, "rules", result)]
    score, recount = " + ".join(terms), Recount(shop)
    for row, term in zip(rows, terms, strict=True):
        cutoff = card.score_cutoff
        recount.check(row, "own_", f"({score} >= {cutoff}) != ({score} - {term} >= {cutoff})", {})


def test_backtest_tables_and_tries(workspace):
    workspace.add_model("m", payments(), "y", time_column="at")
    rules = [{"name": "steady", "where": "a > 85"}, {"name": "fading", "where": "b > 88"}]
    workspace.save_rules("m", "live", rules)
    workspace.save_rules("m", "junk", [{"name": "junk", "where": "c > 75"}])
    result = workspace.review_rules("m", "live", "junk", "week")
    assert result.backtest.decaying_rules == ["fading"]
    assert (result.against.outcome, result.rules[0].name) == ("better", "fading")
    assert workspace.review_rules("m", "live", "junk").against.tries == result.against.tries == 2
    assert workspace.review_rules("m", "junk", "live").against.outcome == "worse"
    workspace.save_rules("m", "third", [{"name": "x", "where": "a > 70"}])
    assert workspace.review_rules("m", "live", "junk").against.tries == result.against.tries + 1
    assert workspace.test_rule("m", "a > 90").holds_up == "holds_up"

    def sizes(opened):
        return [len(read(opened, f"FROM m__{suffix}")) for suffix in ("review", "backtest", "swaps")]

    before = sizes(workspace)
    assert all(column[2] for column in map(tuple, read_comments(workspace)))
    workspace.get_rules("m")
    workspace.database.unlink()
    assert sizes(Workspace(workspace.folder)) == before == [3, 3 * result.backtest.n_periods, 10]

    later = payments(600, seed=1, start="2024-05-05")
    workspace.score_data("m", later.assign(y=None), "early")
    assert sizes(workspace) == [3, 0, 10]
    result = workspace.review_rules("m", "live", period="month")
    check_backtest(workspace, result, "month", [flags(rules), "a > 85", "b > 88"])
    workspace.score_data("m", later, "labels")
    labelled = workspace.review_rules("m", "live", period="month").backtest
    assert labelled.alerts == result.backtest.alerts
    assert result.backtest.precision[-2] is None and labelled.precision[-2] > 0

    workspace.query("SELECT avg(_label) FROM m__rows")
    workspace.save_rules("m", "peeked", [{"name": "x", "where": "a > 84"}])
    assert workspace.review_rules("m", "peeked", "junk").against.outcome == "no_verdict"
    workspace.add_model("m", payments(seed=5), "y", time_column="at", replace=True)
    assert not read_comments(workspace)


def read_comments(workspace):
    tables = "('m__review', 'm__backtest', 'm__swaps')"
    rows = read(
        workspace,
        f"SELECT table_name, column_name, comment FROM duckdb_columns() WHERE table_name IN {tables}",
    )
    return [row.values() for row in rows]


def test_labels_still_to_come_are_no_evidence(workspace):
    table = payments(seed=1)
    table.loc[table["at"] > table["at"].max() - pd.Timedelta(days=14), "y"] = 0
    workspace.add_model("m", table, "y", time_column="at", label_delay="14d")
    workspace.save_rules("m", "live", [{"name": "steady", "where": "a > 85"}])
    backtest = workspace.review_rules("m", "live", period="week").backtest
    assert backtest.alerts[-1] and backtest.precision[-2:] == [None, None]
    assert not backtest.decaying_rules and date.fromisoformat(backtest.starts[-1]).weekday() == 0


def test_a_folder_is_counted_on_all_rows(workspace, tmp_path):
    table = payments().assign(side=lambda rows: np.where(rows.index % 2, "test", "train"))
    (tmp_path / "parts").mkdir()
    table.to_parquet(tmp_path / "parts" / "0.parquet")
    found = []
    for name, data, more in (("m", table, {}), ("big", tmp_path / "parts", {"sample_rows": 1000})):
        workspace.add_model(name, data, "y", split_column="side", **more)
        workspace.save_rules(
            name, "live", [{"name": f"r{at}", "where": f"a > {at} AND b > 20"} for at in (85, 90)]
        )
        workspace.save_rules(name, "old", [{"name": "old", "where": "b > 80"}])
        result = workspace.review_rules(name, "live", "old", brief=False)
        found.append(result.model_dump(include={"rules", "whole", "advised"}) | {"p": result.against.p_value})
    assert found[0] == found[1]
    with pytest.raises(RulewoodError, match="no time_column"):
        workspace.review_rules("m", "live", period="week")


def test_a_long_book_gets_a_short_answer(shop):
    rules = [
        {"name": f"rule_{at}", "where": f"a > {at % 50 + 45} AND b > {at // 50 * 9}"} for at in range(120)
    ]
    shop.save_rules("m", "long", rules)
    result = shop.review_rules("m", "long", "long", "day", **MONEY)
    assert len(result.model_dump_json()) <= 6000
    assert 3 <= len(result.rules) < result.n_rules == len(table_of(shop, "review", result))
    command = ["review", "m", "long", "--all", "--workspace", str(shop.folder)]
    assert "Following all the advice" in CliRunner().invoke(app, command).output
    assert len(json.loads(CliRunner().invoke(app, [*command, "--json"]).output)["rules"]) == 120


def test_a_retuned_where_can_be_saved_as_it_is(shop):
    rules = [{"name": "top", "where": "a > 85"}, {"name": "either", "where": "b > 60 OR b < 5 -- both ends"}]
    where = advice_of(shop, "ends", rules)["either"].new_where
    advised = shop.review_rules("m", "ends").advised.train
    saved = shop.save_rules("m", "ends", [{"name": "either", "where": where}], from_ruleset="ends")
    assert saved.train.flagged == advised.alerts


def test_an_allow_rule_on_few_rows_of_a_rare_class_gets_no_blame(workspace):
    table = payments().assign(
        y=lambda rows: rows["a"] > 97, side=lambda rows: np.where(rows.index % 2, "test", "train")
    )
    workspace.add_model("m", table, "y", split_column="side")
    wheres = {
        "a < 4": "too_few_rows",
        "a < 50": "holds_up",
        "a > 95": "does_not_hold_up",
        "b < 50": "does_not_hold_up",
    }
    saved = workspace.save_rules(
        "m", "live", [*({"where": each, "action": "allow"} for each in wheres), "a > 9"]
    )
    assert saved.rules[0].test_support > 20
    assert [rule.holds_up for rule in saved.rules[:4]] == list(wheres.values())


def test_windows_that_are_filling_are_no_decay(workspace):
    table = payments(6000).assign(card=lambda rows: rows.index % 40, y=lambda rows: rows["a"] > 95)
    derive = {"seen": "count(*) by card over 30d"}
    workspace.add_model("m", table, "y", time_column="at", derive=derive)
    workspace.save_rules("m", "live", [{"name": "busy", "where": "a > 95 OR seen > 9"}])
    backtest = workspace.review_rules("m", "live", period="week", brief=False).backtest
    assert backtest.precision[0] == 1 and backtest.precision[-2] < 0.1
    assert not backtest.decaying_rules and not backtest.decaying
