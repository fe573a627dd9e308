"""The report's sections for a rules committee, against DuckDB's counts of the SQL as written."""

import html
import re
from dataclasses import replace
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulewood.report.old_and_new import changed_rules
from rulewood.report.over_time import Timeline, period_for
from rulewood.review.findings import Backtest, Series
from rulewood.rules import Interval, Rule, RuleSet
from rulewood_sql import Workspace
from rulewood_sql.store.model import StoredModel
from tests.sql.exports.test_report import MARKUP

OLD = {"big": "amount > 900", "fading": "shop = 1", "noise": "shop = 2"}
NEW = {"big": "amount > 800", "fading": "shop = 1", "<b>inside": f"amount > 950 AND note <> '{MARKUP}'"}


def flags(book):
    return "(" + " OR ".join(f"({where})" for where in book.values()) + ")"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    random, age = np.random.default_rng(0), np.linspace(0, 1, 3000)
    rows = pd.DataFrame({"amount": random.integers(0, 1000, 3000), "shop": random.integers(0, 8, 3000)})
    rows["note"] = random.choice(["a", MARKUP], 3000)
    rows["time"] = pd.Timestamp("2025-01-06") + pd.to_timedelta((age * 83 * 24).round(), "h")
    rows["fraud"] = random.random(3000) < 0.02 + 0.6 * (rows.amount > 800) + 0.9 * (rows.shop == 1) * (
        1 - age
    )
    workspace = Workspace(tmp_path_factory.mktemp("committee"))
    workspace.add_model("m", rows, "fraud", time_column="time")
    for book in (OLD, NEW):
        workspace.save_rules("m", "live", [{"name": name, "where": where} for name, where in book.items()])
    return workspace, rows[StoredModel(workspace._store, workspace._store.catalog().entry("m")).is_test]


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_the_sections_show_a_recount(workspace):
    workspace, test = workspace

    def counted(where):
        return duckdb.from_df(test).filter(where).aggregate("count(*), count(*) FILTER (fraud)").fetchall()[0]

    page = words(workspace.report("m"))
    old, new = flags(OLD), flags(NEW)
    parts = {"Old": old, "out": f"{old} AND NOT {new}", "in": f"{new} AND NOT {old}", "New": new}
    for name, where in parts.items():
        assert "{} {} {} ".format(name, *counted(where)) in page
    for name, where in NEW.items():
        alerts, catches = counted(f"({where}) AND NOT {flags({k: v for k, v in NEW.items() if k != name})}")
        row = page.split("What each rule contributes")[1].split(f". {name} ")[1]
        assert re.search(rf"\d+ of \d+ [\d.]+% {f'{catches} of {alerts}' if alerts else 'none'} ", row)
    assert "big rewritten amount > 900 amount > 800" in page and "noise removed shop = 2" in page
    assert re.findall(r"\d\. (\S+) decaying precision", page) == ["fading"]
    assert "By week" in page

    message = workspace.review_rules("m", "live", against="live@1", period="month").message
    assert re.search(r"It is better \(paired .*?\)", message)[0] in page
    assert "By month" in words(workspace.report("m"))


def test_a_report_counts_no_try_and_follows_the_last_against(workspace):
    workspace, rows = workspace
    workspace.add_model("n", rows.drop(columns="time"), "fraud")
    workspace.save_rules("n", "one", ["amount > 900"])
    (mined,) = workspace.get_rules("n", engine="sequential", max_rules=2).rulesets

    def ledger():
        return {path: path.read_bytes() for path in (workspace.folder / "ledger").glob("*.json")}

    before, page = ledger(), words(workspace.report("n"))
    assert ledger() == before
    assert page.count("What each rule contributes") == 2
    assert "Old against new" not in page and "Over time" not in page
    workspace.review_rules("n", mined.ruleset_id, against="one")
    assert ledger() != before
    assert "The old set: Rule book one, version 1" in words(workspace.report("n"))


def test_markup_stays_text(workspace):
    page = workspace[0].report("m")
    assert "&lt;b&gt;inside" in page and "&lt;img" in page
    assert "<b>inside" not in page and "<img" not in page


def test_changes_are_found_by_name_or_conditions_and_one_move_marks_one_rule():
    a, b, c, d, e = (Rule((Interval(name, low=1.0),), 1, name=name, action="block") for name in "abcde")
    old = RuleSet("old", "business", "book", 1, (a, b, c, d, e), True)
    new = replace(old, rules=(replace(b, name="z"), replace(c, action="allow"), replace(d, locked=True), a))
    assert [(change.kinds, change.old_rank, change.new_rank) for change in changed_rules(old, new)] == [
        (("renamed",), 2, 1),
        (("new action",), 3, 2),
        (("locked",), 4, 3),
        (("moved",), 1, 4),
        (("removed",), 5, None),
    ]


def test_a_period_without_rows_or_labels_leaves_a_gap():
    series = Series((10, 5, 5, 10), (10, 5, 0, 10), (5, 1, 0, 4), (0.5, 0.2, None, 0.4), (), None, False)
    starts = tuple(date(2025, month, 1) for month in (1, 2, 3, 5))
    timeline = Timeline(Backtest("month", starts, (9,) * 4, (), (), (9, 0, 0, 0), series, ()))
    trend = timeline.trend(series)
    assert (trend.line, trend.dots) == ("M0.5 0L1.5 60M4.5 20", "M4.5 20h0")
    assert trend.bars == "M0.5 100v-100M1.5 100v-50M2.5 100v-50M4.5 100v-100"
    assert [period_for(days, "day") for days in (150, 400, 900)] == ["day", "week", "month"]
