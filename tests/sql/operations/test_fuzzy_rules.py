"""A fuzzy rule means the same in Python, in DuckDB, in the exports and in an explanation."""

import itertools
from dataclasses import replace
from fractions import Fraction
from math import inf, nan

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from rulewood.config import RulesConfig
from rulewood.errors import RulewoodError
from rulewood.report.page import render_report
from rulewood.rules import Fuzzy, FuzzyLabel, InSet, Interval, Missing, Rule, RuleSet, merge_conditions
from rulewood.rules.evidence import combine_evidence
from rulewood_server.cli.main import app
from rulewood_sql import Workspace, predicate, strength_sql, to_python, to_sql
from tests.sql.exports.test_exports import load, run_sql
from tests.sql.helpers import customers, read
from tests.sql.operations.test_explaining import GIVEN, use_sets

CORNERS = [-1e300, -7.3, -0.1, 0.0, 5e-324, 1e-7, 0.1, 0.1 + 0.2, 1 / 3, 2.0, 123456.789012345678, 1e22]


def as_set(rules):
    return RuleSet(
        "id", "business", "ferl", None, tuple(rules), True, RulesConfig(), ("x", "y", "word", "code")
    )


def random_condition(random):
    column, unobserved = str(random.choice(["x", "y"])), random.choice([0, 1 / 3, 0.5, 0.7, 1])
    a, b, c, d = np.sort(random.choice(CORNERS, 4))
    shapes = [
        (a, b, c, d),
        (-inf, -inf, a, d),
        (a, d, inf, inf),
        (b, b, b, b),
        (a, a, d, d),
        (-inf, b, c, inf),
    ]
    others = [
        FuzzyLabel("word", ("it's", "nan"), unobserved),
        FuzzyLabel("code", (1, 3), unobserved),
        Interval(column, float(a), missing=True),
        InSet("word", ("b",), negated=True),
        Missing("code", negated=True),
    ]
    choices = [*(Fuzzy(column, "a 'term'\n", shape, unobserved) for shape in shapes), *others]
    return choices[random.integers(len(choices))]


def test_every_form_gives_the_same_bits():
    random = np.random.default_rng(0)
    edges = [*CORNERS, *((low + high) / 2 for low, high in itertools.combinations(CORNERS, 2))]
    values = [*edges, *np.nextafter(edges, inf), *np.nextafter(edges, -inf), nan, inf, -inf, -0.0, 1.7e308]
    values += [*random.uniform(-8, 3, 60), *[nan] * 10]
    cells = {
        "x": np.array(values),
        "y": random.permutation(values),
        "word": random.choice(["it's", "nan", "b", None], len(values)).tolist(),
        "code": random.choice([1, 2, 3, nan], len(values)),
    }
    table, frame = pa.table(cells), pd.DataFrame(cells)
    rules = [Rule(tuple(random_condition(random) for _ in range(1 + n % 3)), "a") for n in range(90)]
    ruleset = as_set([*rules, Rule((), "b")])
    assert RuleSet.from_json(ruleset.to_json()).rules == ruleset.rules
    strengths, fired = np.column_stack([rule.strength(frame) for rule in ruleset]), ruleset.fires(frame)
    assert ((strengths > 0) & (strengths < 1)).mean() > 0.05 and (strengths == 0.5).any()
    assert (fired == (strengths >= 0.5)).all()

    in_sql = run_sql(f"SELECT {', '.join(map(strength_sql, ruleset))} FROM your_table", table)
    assert in_sql.to_numpy().tobytes() == strengths.tobytes()
    with duckdb.connect() as connection:
        connection.register("given", table)
        connection.execute("CREATE TABLE stored AS FROM given")
        for rule, expected in zip(ruleset, fired.T, strict=True):
            found = connection.execute(f"SELECT rowid FROM stored WHERE {predicate(rule)}").fetchall()
            assert [row for (row,) in found] == np.flatnonzero(expected).tolist()
    exported = run_sql(to_sql(ruleset), table)
    for rank, rule in enumerate(ruleset, 1):
        assert list(exported[f"rule_{rank}"]) == list(fired[:, rank - 1])
        assert not rule.is_fuzzy or list(exported[f"rule_{rank}_strength"]) == list(strengths[:, rank - 1])

    module, rows = load(to_python(ruleset)), frame.to_dict("records")
    assert np.array([module["strengths"](row) for row in rows]).tobytes() == strengths.tobytes()
    assert [module["fires"](row) for row in rows] == fired.tolist()


@pytest.mark.parametrize(
    ("corners", "text", "degrees"),
    [
        ((0, 2, 3, 7), "0 at 0, 1 from 2 to 3, 0 at 7", [0, 0.5, 1, 0.75, 0]),
        ((-inf, 0, 0, 4), "1 up to 0, 0 at 4", [1, 0.75, 0.5, 0, 0]),
        ((2, 2, inf, inf), "0 below 2, 1 from 2", [0, 0, 1, 1, 1]),
        ((2, 2, 2, 2), "0 below 2, 1 at 2, 0 above 2", [0, 0, 1, 0, 0]),
    ],
)
def test_shapes(corners, text, degrees):
    term = Fuzzy("x", "some", corners, 0.25)
    assert term.text == f"x is some [{text}; 0.25 if missing]"
    assert list(term.degrees(np.array([-inf, 1, 2, 4, inf, nan]))) == [*degrees, 0.25]
    assert merge_conditions([term, Missing("x", True), term]) == (term, Missing("x", True), term)


@pytest.mark.parametrize(
    "corners", [(1, 0, 2, 3), (0, nan, 2, 3), (0, inf, inf, inf), (-1e308, *[1e308] * 3)]
)
def test_corners_that_make_no_trapezoid_are_refused(corners):
    with pytest.raises(RulewoodError, match="rising order"):
        Fuzzy("x", "some", corners, 0.5)


def test_evidence_is_the_closed_form():
    random = np.random.default_rng(1)
    strengths, shares = random.choice([0, 0.2, 0.9, 1], (50, 4)), random.dirichlet([1, 1, 1], 4)
    for discount in (None, random.random(4)):
        weights = (strengths * (1 if discount is None else discount))[:, :, None]
        left = (1 - weights).prod(axis=1)
        singles = (1 - weights + weights * shares).prod(axis=1) - left
        total = left + singles.sum(axis=1, keepdims=True)
        expected = [singles + left / 3, singles, singles + left, left]
        for found, mass in zip(combine_evidence(strengths, shares, discount), expected, strict=True):
            assert found.reshape(50, -1) == pytest.approx(mass / total)


def test_conflict_is_ignorance_only_when_it_is_total():
    assert combine_evidence([[1, 1, 0.5], [0, 0, 0]], [[1, 0], [0, 1], [1, 0]]).ignorance.tolist() == [1, 1]
    many = combine_evidence(np.full((1, 2001), 0.75), np.tile(np.eye(2), (1001, 1))[:2001])
    assert many.belief[0] == pytest.approx([Fraction(4, 5), Fraction(1, 5)])


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    workspace, table = Workspace(tmp_path_factory.mktemp("fuzzy")), customers(600)
    workspace.add_model("m", table, "churn")
    workspace.get_rules("m", engine="ferl")
    return workspace, table, workspace.rulesets("m")[0]


def test_the_tables_and_the_report_show_strengths(mined):
    workspace, table, ruleset = mined
    assert any(rule.is_fuzzy for rule in ruleset)
    for rule in ruleset:
        joined = "m__rules_fired JOIN m__rules USING (rule_id)"
        stored = read(workspace, f"SELECT row_id, strength FROM {joined} WHERE rank = {rule.rank}")
        expected = {row: strength for row, strength in enumerate(rule.strength(table)) if strength >= 0.5}
        assert {row["row_id"]: row["strength"] for row in stored} == expected
    page = render_report("m", [ruleset], lambda *_: "id", {})
    assert "multiply to at least 0.5" in page and "weighted by strength" in page


def test_an_explanation_weighs_memberships_together(mined, monkeypatch):
    workspace, _, ruleset = mined
    # On the given row, these hold to 0.6, 0.75 and 0: the first two fire alone, and not together.
    long, dear = (
        Fuzzy("tenure", "long", (0, 5, inf, inf), 0.5),
        Fuzzy("charge", "dear", (88, 98, inf, inf), 0.5),
    )
    yearly = FuzzyLabel("plan", ("yearly",), 0.5)
    shares = (("No", 0.25), ("Yes", 0.75))
    parts = [(long, dear), (dear,), (yearly, dear), (long, dear, yearly), (dear, dear, dear), ()]
    use_sets(
        monkeypatch, [replace(ruleset, rules=tuple(Rule(each, "Yes", class_shares=shares) for each in parts))]
    )
    (shown,) = workspace.explain_row("m", values=GIVEN).rulesets
    assert [rule.strength for rule in shown.fired] == [0.75, None]
    assert [(miss.failed.membership, miss.change) for miss in shown.near_misses] == [
        (0.6, "raise tenure to 4"),
        (0, 'set plan to "yearly"'),
        (0.75, "raise charge to 96"),
    ]
    evidence = combine_evidence([[0.45, 0.75, 0.75**3]], [[0.25, 0.75]] * 3)
    assert shown.evidence.ignorance == pytest.approx(evidence.ignorance[0], 1e-3)
    top = shown.evidence.classes[0]
    assert top.label == "Yes"
    assert (top.belief, top.plausibility) == pytest.approx(
        (evidence.belief[0, 1], evidence.plausibility[0, 1]), 1e-3
    )
    values = [f"--value={name}={value}" for name, value in GIVEN.items()]
    output = (
        CliRunner()
        .invoke(app, ["explain", "m", *values, "--workspace", str(workspace.database.parent)])
        .output
    )
    assert all(
        words in " ".join(output.split()) for words in ("strength 0.75", "membership 0.6", "Ignorance")
    )
