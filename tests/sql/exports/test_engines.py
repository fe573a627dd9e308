"""PMML, JsonLogic and dbt, run by independent engines on and beside every bound, against the set itself."""

import math
import random
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import jinja2
import numpy as np
import pandas as pd
import pytest

from rulewood import RuleSet
from rulewood.errors import RulewoodError
from rulewood.rules import InSet, Interval, Missing, Rule
from rulewood.rules.conditions import Marker
from rulewood.rules.fuzzy import Fuzzy
from rulewood.rules.reasons import MOST_REASONS
from rulewood.rules.tuples import InTuples
from rulewood_sql import Workspace
from rulewood_sql.exports.as_jsonlogic import to_jsonlogic
from rulewood_sql.exports.as_pmml import to_pmml
from rulewood_sql.exports.logic import Translation
from tests.sql.exports.engines import ENGINES, installed, run_dbt

AMOUNT, PLAN = "amount <€> & 'x'", 'rule_"plan"'
LABELS = [
    "a",
    "ab",
    "a b",
    'say "b"',
    "c:\\",
    "<&]]>",
    "é😀",
    " padded ",
    "two  gaps",
    "x\r\ny",
    "0",
    "",
    "null",
]
BOUNDS = [-999.0, -1.5, 0.0, 1e-35, 0.1, 0.1 + 0.2, float(np.float32(0.7)), 3.0, 1e22]
MARKER = Marker(-999.0, -999.0, -999.0)
JINJA = "{{ 1/0 }}{% endraw %}{# {{{x"
WRITERS = {"pmml": to_pmml, "jsonlogic": to_jsonlogic}


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    format, start = ENGINES[request.param]
    with start() as run:
        yield format, run


def beside(bounds):
    return [near for x in bounds for near in (math.nextafter(x, -math.inf), x, math.nextafter(x, math.inf))]


def probes(values, n_rows, rng):
    """Rows in which each value of each column, and a missing one, comes up."""
    columns = {name: ([*each, None] * n_rows)[:n_rows] for name, each in values.items()}
    for cells in columns.values():
        rng.shuffle(cells)
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def expected(ruleset, rows):
    frame = pd.DataFrame(rows)
    given = {"flagged": ruleset.flags(frame).tolist()}
    if ruleset.shape == "scorecard" or ruleset.possible_reasons:
        codes = [[reason.code for reason in each] + [None] * MOST_REASONS for each in ruleset.reasons(frame)]
        given |= {f"reason_{at + 1}": [each[at] for each in codes] for at in range(MOST_REASONS)}
    if ruleset.shape == "scorecard":
        given["score"] = ruleset.score(frame).tolist()
        if ruleset.scale:
            given["scaled_score"] = ruleset.scaled_score(frame).tolist()
        if ruleset.calibration:
            given["probability"] = [pytest.approx(each, rel=1e-12) for each in ruleset.probability(frame)]
        return given
    first = [ruleset.rules[at] if at >= 0 else None for at in ruleset.first_match(frame)]
    parts = {"first": "rank", "class": "target_class", "name": "name", "action": "action"}
    wanted = ["first", *["class"] * ruleset.covers_all_classes]
    wanted += [part for part in ("name", "action") if any(getattr(rule, part) for rule in ruleset)]
    return given | {name: [rule and getattr(rule, parts[name]) for rule in first] for name in wanted}


def assert_agree(found, wanted, rows):
    for at, row in enumerate(rows):
        assert {name: found[at][name] for name in wanted} == {name: wanted[name][at] for name in wanted}, row


def conditions(rng):
    def coin():
        return rng.random() < 0.5

    low, high = sorted(rng.sample([*BOUNDS, -math.inf, math.inf], 2))
    ends = {"missing": coin(), "low_closed": coin(), "high_closed": coin()}
    pairs = tuple((rng.choice(LABELS), coin()) for _ in range(5))
    return [
        Interval(AMOUNT, low, high, **ends),
        Interval(AMOUNT, low, None, **ends, marker=rng.choice([None, MARKER])),
        Interval(AMOUNT, None, high, **ends, marker=rng.choice([None, MARKER])),
        Missing(AMOUNT, coin(), rng.choice([None, MARKER]), of_numbers=True),
        InSet(PLAN, tuple(rng.sample(LABELS, rng.choice([1, 2, 6]))), coin(), coin()),
        InSet(PLAN, ("a", "a b", "<&]]>", "é😀"), coin(), coin()),
        Missing(PLAN, coin()),
        InSet("code", tuple(rng.sample([0, 1, 2.5, -3], rng.choice([1, 2]))), coin(), coin()),
        InSet("owner", (coin(),), coin(), coin()),
        InTuples((PLAN, Interval(AMOUNT, low, missing=coin())), pairs, coin()),
    ]


def generated(shape, rng):
    def rule(rank, n_conditions, **parts):
        choices = conditions(rng)[: -1 if shape == "classic" else None]
        return Rule(tuple(rng.sample(choices, n_conditions)), parts.pop("label", 1), rank=rank, **parts)

    ruleset = RuleSet("rs_test", "label", "sequential", 1, (), True)
    if shape in ("classic", "card"):
        sizes = [1] * 9 if shape == "classic" else [0, 1, 1, 2, 2, 2, 3]
        rules = [rule(at, size, points=rng.choice([-3, -1, 1, 2, 2, 5])) for at, size in enumerate(sizes, 1)]
        return replace(ruleset, rules=tuple(rules), ordered=False, score_cutoff=rng.randint(0, 4))
    if shape == "classes":
        classes = rng.choice([LABELS, [0, 1, 2], [False, True]])
        rules = [rule(at, size, label=rng.choice(classes)) for at, size in enumerate([2, 2, 1, 0], 1)]
        return replace(ruleset, rules=tuple(rules), target_class=None)
    rules = [rule(at, size) for at, size in enumerate([2, 2, 2, 2, 1, 1, 1], 1)]
    if shape == "book":
        actions = ["allow", "block", None, "<b> & 'c'"]
        rules = [replace(each, name=f'"é" {each.rank}', action=rng.choice(actions)) for each in rules]
    return replace(ruleset, rules=tuple(rules))


@pytest.mark.parametrize("shape", ["list", "book", "classes", "classic", "card"])
def test_an_engine_decides_as_the_set_does(engine, shape):
    (format, run), rng, flags = engine, random.Random(shape), set()
    values = {
        AMOUNT: beside(BOUNDS),
        PLAN: [*LABELS, "b", "unseen"],
        "code": [0, 1, 2.5, -3, 7],
        "owner": [False, True],
    }
    for _ in range(12):
        ruleset, rows = generated(shape, rng), probes(values, 84, rng)
        assert bool(ruleset.column_bands) == (shape == "classic")
        wanted = expected(ruleset, rows)
        assert_agree(run(WRITERS[format](Translation(format, ruleset))[0], rows), wanted, rows)
        flags.update(wanted["flagged"])
    assert flags == {False, True}


@pytest.mark.parametrize("cutoff", [None, 1])
def test_a_set_without_rules_flags_nothing(engine, cutoff):
    format, run = engine
    ruleset = RuleSet("rs_test", "label", "sequential", 1, (), True, score_cutoff=cutoff)
    assert run(WRITERS[format](Translation(format, ruleset))[0], [{"a": 1}])[0]["flagged"] is False


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "debt": np.where(rng.random(900) < 0.1, np.nan, rng.normal(0, 1, 900)),
            "job": rng.choice(["clerk", "cook", JINJA, "x\ry", None], 900),
            "owner": rng.random(900) < 0.5,
            "fee.paid": [f"${fee:,}" for fee in rng.integers(0, 5000, 900)],
        }
    )
    risk = 0.05 + 0.4 * (table.debt > 0.5) + 0.3 * (table.job == JINJA) + 0.25 * table.owner
    workspace = Workspace(tmp_path_factory.mktemp("engines"))
    workspace.add_model("loans", table.assign(bad=rng.random(900) < risk), "bad")
    workspace.get_rules(
        "loans", engine="scorecard", max_conditions=1, base_score=600, exclude_columns=["fee.paid"]
    )
    book = [
        {"name": JINJA, "where": f"job IN ('{JINJA}', 'x\ry') AND debt <= 0.1", "action": "review"},
        {"name": "tenant", "where": "owner = false", "action": "allow"},
        {"name": "deep", "where": "debt > 0.3", "action": "block"},
    ]
    workspace.save_rules("loans", "policy", book)
    workspace.save_rules("loans", "fees", [{"name": "high", "where": '"fee.paid" > 1200'}])
    workspace.save_rules("loans", "free", [{"name": "squared", "where": "debt * debt > 2"}])
    return workspace, {each.name or each.engine: each for each in workspace.rulesets("loans")}


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    """From a text file, since only there do several spellings become one label."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("towns")
    table = pd.DataFrame({"town": ["Ayr", "Ayr", "AYR", "Bath", ""] * 40, "debt": rng.normal(0, 1, 200)})
    table.assign(bad=rng.random(200) < 0.3).to_csv(folder / "loans.csv", index=False)
    workspace = Workspace(folder / "workspace")
    workspace.add_model("loans", folder / "loans.csv", "bad", derive={"twice": "debt * 2"})
    workspace.save_rules("loans", "towns", ["town = 'Ayr'", "town IS NULL", "twice > 1"])
    return workspace, {"towns": workspace.rulesets("loans")[0]}


def exported(loans, name, format, **options):
    workspace, sets = loans
    export = workspace.export_rules("loans", format, ruleset_id=sets[name].ruleset_id, **options)
    return Path(export.path).read_bytes().decode(), export.message


def applicants(ruleset):
    tests = [test for rule in ruleset for test in rule.conditions if isinstance(test, Interval)]
    bounds = {bound for test in tests for bound in (test.low, test.high) if bound is not None}
    values = {
        "debt": beside(sorted(bounds)),
        "job": ["clerk", "cook", JINJA, "x\ry", "new", "", " "],
        "owner": [False, True],
    }
    return probes(values, 200, random.Random(0))


@pytest.mark.parametrize("name", ["scorecard", "policy"])
def test_an_engine_runs_a_workspace_export(engine, loans, name):
    (format, run), ruleset = engine, loans[1][name]
    rows = applicants(ruleset)
    wanted = expected(ruleset, rows)
    assert set(wanted["flagged"]) == {False, True}
    assert ("probability" in wanted) == (name == "scorecard")
    assert_agree(run(exported(loans, name, format)[0], rows), wanted, rows)


def test_an_engine_takes_other_names_and_is_told_of_conversions(engine, loans):
    format, run = engine
    text, message = exported(loans, "fees", format, column_names={"fee.paid": "fee"})
    assert "Give 'fee' as a plain number" in message
    found = run(text, [{"fee": fee} for fee in (1200, 1201, "1201", "", None)])
    assert [row["flagged"] for row in found] == [False, True, True, False, False]


def test_an_engine_reads_the_datas_spellings_and_is_given_computed_columns(engine, towns):
    format, run = engine
    text, message = exported(towns, "towns", format)
    assert "Each row must hold these columns, which the sql export computes: twice" in message
    cells = [("Ayr", 0), ("AYR", 0), ("", 0), (None, 0), ("Bath", 1.5), ("Bath", 1)]
    found = run(text, [{"town": town, "twice": twice} for town, twice in cells])
    assert [row["first"] for row in found] == [1, 1, 2, 2, 3, None]


@pytest.mark.parametrize("format", WRITERS)
def test_what_a_format_cannot_say_is_refused_by_name(loans, format):
    with pytest.raises(RulewoodError, match=r"cannot say the free SQL in rule squared: debt \* debt"):
        exported(loans, "free", format)
    for condition, message in [
        (Fuzzy("age", "low", (0, 0, 1, 2), 0.5), "the fuzzy term in rule 1: age"),
        (InSet("id", (2**53 + 1,)), "9007199254740993 of 'id'"),
        (InSet("id", (1, "a")), "'id' holds both text and numbers"),
    ]:
        ruleset = RuleSet("rs_test", "label", "book", 1, (Rule((condition,), 1, rank=1),), True)
        with pytest.raises(RulewoodError, match=message):
            WRITERS[format](Translation(format, ruleset))


def test_names_that_a_format_would_misread_are_refused(loans):
    with pytest.raises(RulewoodError, match=r"'fee\.paid', since it reads a dot as a path"):
        exported(loans, "fees", "jsonlogic")
    with pytest.raises(RulewoodError, match="XML has no way"):
        exported(loans, "fees", "pmml", column_names={"fee.paid": "a\x01"})
    with pytest.raises(RulewoodError, match="a source and its table"):
        exported(loans, "fees", "dbt", table="a.b.c")


@pytest.mark.parametrize("shape", ["classic", "card"])
def test_each_characteristic_reads_one_field_as_pmml_requires(shape):
    text, _ = to_pmml(Translation("PMML", generated(shape, random.Random(0))))
    characteristics = ElementTree.fromstring(text).findall(".//{*}Characteristic")
    fields = [{node.get("field") for node in each.findall(".//*[@field]")} for each in characteristics]
    assert max(map(len, fields)) == 1


@pytest.mark.parametrize("dialect", ["duckdb", "bigquery"])
def test_a_dbt_model_renders_to_the_sql_export(loans, dialect):
    model, _ = exported(loans, "policy", "dbt", table="staged", dialect=dialect)
    quote = "`{}`" if dialect == "bigquery" else '"{}"'
    rendered = jinja2.Template(model, keep_trailing_newline=True).render(ref=quote.format)
    assert rendered == exported(loans, "policy", "sql", table="staged", dialect=dialect)[0]


def test_dbt_builds_the_models(loans, tmp_path):
    installed()
    sets, database = loans[1], tmp_path / "bank.duckdb"
    rows = [*applicants(sets["scorecard"]), *applicants(sets["policy"])]
    with duckdb.connect(database) as connection:
        connection.execute("CREATE TABLE loans (place INT, debt DOUBLE, job TEXT, owner BOOLEAN)")
        connection.executemany(
            "INSERT INTO loans VALUES (?, ?, ?, ?)", [(at, *row.values()) for at, row in enumerate(rows)]
        )
    tables = {"scorecard": "raw.loans", "policy": "staged", "free": "staged"}
    models = {f"{name}.sql": exported(loans, name, "dbt", table=table)[0] for name, table in tables.items()}
    run_dbt(
        tmp_path / "project", models | {"staged.sql": "SELECT * FROM {{ source('raw', 'loans') }}"}, database
    )
    with duckdb.connect(database) as connection:
        for name in tables:
            built = connection.sql(f'FROM "{name}" ORDER BY place').to_arrow_table().to_pylist()
            found = [{key.removeprefix("rule_"): value for key, value in row.items()} for row in built]
            assert_agree(found, expected(sets[name], rows), rows)
            select, _ = exported(loans, name, "sql", table="loans")
            assert built == connection.sql(select).order("place").to_arrow_table().to_pylist()
