"""Reason codes, scaled scores and probabilities on every path, against a recount by hand; and advice."""

import math
import runpy
import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rulewood.errors import RulewoodError
from rulewood.rules import InSet, Interval, Missing, Rule, RuleSet
from rulewood.rules.near_misses import CellChange
from rulewood_server.cli.main import app
from rulewood_sql import Workspace
from rulewood_sql.operations.advice import agrees_with_directions
from tests.sql.helpers import read

NUMBERS, HOMES = ["income", "debt", "late", "age"], ["own", "rent", "it's"]
BOOK = [
    {"name": "huge", "where": "debt > 90", "action": "block"},
    {"name": "rich", "where": "income > 80", "action": "allow"},
    {"name": "unknown", "where": "late IS NULL"},
    {"name": "late", "where": "late > 1"},
    {"name": "young", "where": "age < 60"},
    {"name": "renting", "where": "home <> 'own'"},
    {"name": "owing", "where": "debt > 20"},
]
MINED = {
    "classic": {"engine": "scorecard", "max_conditions": 1, "base_score": 600},
    "by_rule": {"engine": "scorecard", "target_class": 0},
    "list": {"engine": "sequential"},
    "classes": {"engine": "all_class"},
}


def applicants(n=1500):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(0, 100, n).astype(float) for name in NUMBERS})
    table = table.assign(late=random.poisson(1, n).astype(float), home=random.choice(HOMES, n))
    log_odds = table.eval("(debt - income - age) / 25 + late") + 1.5 * (table.home == "rent")
    log_odds += 3 * ((table.debt > 60) & (table.age > 60))
    table["bad"] = (random.logistic(size=n) < log_odds).astype(int)
    return table.assign(late=table.late.mask(random.random(n) < 0.1))


def telling_values(rulesets):
    """For each column its bounds and their neighbours, or its labels and a new one."""
    values = {name: {0.0, 1.0, 2.0, 20.0, 60.0, 80.0, 90.0} for name in NUMBERS}
    for test in (test for ruleset in rulesets for rule in ruleset for test in rule.conditions):
        for bound in {test.low, test.high} - {None} if isinstance(test, Interval) else ():
            values[test.column] |= {math.nextafter(bound, -math.inf), bound, math.nextafter(bound, math.inf)}
    return {name: sorted(own) for name, own in values.items()} | {"home": [*HOMES, "new"]}


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("loans"))
    workspace.add_model("m", applicants(), "bad")
    ids = {name: workspace.get_rules("m", **asked).rulesets[0].ruleset_id for name, asked in MINED.items()}
    workspace.save_rules("m", "book", rules=BOOK)
    published = {each.name or each.ruleset_id: each for each in workspace.rulesets("m")}
    sets = {name: published[ids.get(name, name)] for name in [*MINED, "book"]}
    values, random = telling_values(sets.values()), np.random.default_rng(1)
    rows = pd.DataFrame(
        {name: random.permutation(np.resize([*own, None], 120)) for name, own in values.items()}
    )
    rows = rows.astype(dict.fromkeys(NUMBERS, float))
    workspace.score_data("m", rows, "edges")
    return workspace, sets, rows, values


def recounted(shape, ruleset, rows, values):
    """For each row, what each reason is about and the points that it costs, in order."""
    fired, rules = ruleset.fires(rows), ruleset.rules
    if shape == "classic":
        # What the row would gain from the best value of each column.
        columns = dict.fromkeys(rule.columns[0] for rule in rules)
        lost = {
            name: ruleset.score(rows)
            - np.min([ruleset.score(rows.assign(**{name: x})) for x in values[name]], 0)
            for name in columns
        }
        found = [[(name, own[at]) for name, own in lost.items() if own[at] > 0] for at in range(len(rows))]
    elif shape == "by_rule":
        found = [
            [((at,), abs(rule.points)) for at, rule in enumerate(rules) if row[at] == (rule.points > 0)]
            for row in fired
        ]
    else:
        found = []
        for row in fired:
            firing = [(at, rule) for at, rule in enumerate(rules) if row[at]]
            found.append(
                [
                    ((at,), None)
                    for at, rule in firing
                    if rule.conditions
                    and "allow" not in (rule.action, firing[0][1].action)
                    and rule.target_class == firing[0][1].target_class
                ]
            )
    return [sorted(row, key=lambda pair: -(pair[1] or 0))[:4] for row in found]


def run_sql(workspace, ruleset, dialect, rows):
    path = workspace.export_rules("m", "sql", ruleset_id=ruleset.ruleset_id, dialect=dialect).path
    with closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect()) as database:
        if dialect == "sqlite":
            rows.to_sql("your_table", database)
        else:
            database.register("your_table", rows)
        cursor = database.execute(Path(path).read_text(encoding="utf-8"))
        names = [column[0].removeprefix("rule_") for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


@pytest.mark.parametrize("shape", [*MINED, "book"])
def test_every_path_agrees_with_a_recount(loans, shape):
    workspace, sets, rows, values = loans
    ruleset, records = sets[shape], rows.to_dict("records")
    reasons = ruleset.reasons(rows)
    assert [
        [(each.code if shape == "classic" else each.fired + each.not_fired, each.points) for each in row]
        for row in reasons
    ] == recounted(shape, ruleset, rows, values)
    assert max(map(len, reasons)) >= (2 if shape in ("list", "classes") else 4)
    wanted = [[(each.code, each.text, each.points) for each in row] for row in reasons]

    where = f"WHERE ruleset_id = '{ruleset.ruleset_id}' AND split = 'edges' ORDER BY row_id"
    decisions = read(workspace, f"FROM m__decisions {where}")
    listed = {row["row_id"]: [] for row in decisions}
    for row in read(workspace, f"FROM m__reasons {where}, rank"):
        listed[row["row_id"]].append((row["code"], row["text"], row["points"]))
        assert row["rank"] == len(listed[row["row_id"]])
    assert list(listed.values()) == wanted

    module = runpy.run_path(workspace.export_rules("m", "python", ruleset_id=ruleset.ruleset_id).path)
    assert [[tuple(each.values()) for each in module["reasons"](row)] for row in records] == wanted

    exported = [run_sql(workspace, ruleset, dialect, rows) for dialect in ("duckdb", "sqlite")]
    ends = ["", "_text", "_points"] if ruleset.shape == "scorecard" else [""]
    for answer, (part, end) in product(exported, enumerate(ends)):
        assert [[row[f"reason_{rank}{end}"] for rank in range(1, 5)] for row in answer] == [
            [each[part] for each in row] + [None] * (4 - len(row)) for row in wanted
        ]

    explained = [
        workspace.explain_row("m", row["row_id"], ruleset_id=ruleset.ruleset_id).rulesets[0]
        for row in decisions[:8]
    ]
    assert [[(each.code, each.text, each.points) for each in one.reasons] for one in explained] == wanted[:8]

    for name in {"classic": ["probability", "scaled_score"], "by_rule": ["probability"]}.get(shape, []):
        right = getattr(ruleset, name)(rows).tolist()
        for answer in (decisions, *exported, [{name: module[name](row)} for row in records]):
            assert [row[name] for row in answer] == pytest.approx(right, rel=1e-12)
        shown = [getattr(one.decision, name) for one in explained]
        assert shown == pytest.approx(right[:8], rel=1e-3 * (name == "probability"))


def card(*scored):
    rules = tuple(Rule(tuple(conditions), 1, points=points) for *conditions, points in scored)
    return RuleSet("id", "business", "scorecard", 1, rules, ordered=False, score_cutoff=3)


def test_the_words_are_true_of_the_band_and_a_blank_is_never_the_best():
    classic = card(
        (Interval("debt", low=30), 4), (Missing("debt"), -9), (InSet("home", ("a", "b"), missing=True), 4)
    )
    rows = pd.DataFrame({"debt": [31, 30, None], "home": [None, "c", "c"]})
    assert [[(each.code, each.text, each.points) for each in row] for row in classic.reasons(rows)] == [
        [("debt", "debt is above 30", 4), ("home", 'home is "a" or "b", or missing', 4)],
        [],
        [],
    ]


def test_a_rules_code_outlasts_its_rank_and_points():
    both = (Interval("debt", low=30), Interval("age", high=25))
    one, other = card((*both, 2)), card((Missing("debt"), -1), (*reversed(both), 7))
    assert one.possible_reasons[0].code == other.possible_reasons[0].code == "RFA7D9F70"
    assert other.possible_reasons[1].text == "Not met: debt is missing"


def test_advice_leaves_blanks_and_fixed_and_protected_columns_alone(workspace):
    derive = {"burden": "debt / (income + 1)", "twice": "2 * burden"}
    workspace.add_model("m", applicants(300), "bad", derive=derive)
    wheres = {"blank": "late IS NULL", "debt": "debt > 90", "twice": "twice > 9", "late": "late > 3"}
    workspace.save_rules("m", "book", rules=[{"name": name, "where": sql} for name, sql in wheres.items()])
    values = {"late": 0, "debt": 10, "income": 50}

    def advised(*fixed):
        (shown,) = workspace.explain_row("m", values=values, fixed_columns=fixed).rulesets
        assert len(shown.near_misses) == len(wheres)
        assert all(miss.new_values or miss.change.startswith("no change") for miss in shown.near_misses)
        return {name for miss in shown.near_misses for name in miss.new_values}, shown.near_misses[0]

    assert advised()[0] == {"debt", "twice", "late"}
    assert not advised()[1].new_values
    assert advised("income")[0] == {"debt", "late"}
    assert advised("debt")[0] == advised("burden")[0] == {"late"}
    with pytest.raises(RulewoodError, match="fixed_columns names 'dbet'"):
        advised("dbet")
    given = [f"--value={name}={value}" for name, value in values.items()]
    command = ["explain", "m", *given, "--fixed-column", "debt", "--workspace", str(workspace.folder)]
    assert "no change is advised, since debt is fixed" in CliRunner().invoke(app, command).output


def test_advice_keeps_a_count_whole_and_sets_no_label_that_stands_for_a_blank(workspace):
    table = applicants(300).replace({"home": {"own": "Unknown", "it's": "?"}})
    workspace.add_model("m", table.assign(debt=table.debt / 8), "bad")
    wheres = ["late > 0", "debt > 2", "home <> 'rent'", "home = 'Unknown'"]
    workspace.save_rules("m", "book", rules=wheres)
    (shown,) = workspace.explain_row("m", values={"late": 0, "debt": 1, "home": "rent"}).rulesets
    advised = [miss.new_values for miss in shown.near_misses]
    assert advised == [{"late": 1}, {"debt": 2.001}, {}, {}]


@pytest.mark.parametrize(
    ("now", "points", "agrees"), [(5, 2, True), (25, 2, False), (25, -2, True), (None, 2, True)]
)
def test_advice_follows_a_direction(now, points, agrees):
    band = Interval("debt", low=10, high=20)
    rule, change = Rule((band,), 1, points=points), CellChange("", {"debt": 15})
    assert agrees_with_directions(change, {"debt": now}, rule, band, {"debt": "up"}) == agrees
