"""Rules select the same rows in Spark, PostgreSQL and SQLite as here. The other dialects are parsed.

`.ci/trino` starts a Trino, and runs these tests in it too.
"""

import asyncio
import math
import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp
from typer.testing import CliRunner

from rulewood.config import ENGINES
from rulewood.errors import RulewoodError
from rulewood.rules import (
    Distance,
    Element,
    InSet,
    Interval,
    InTuples,
    Linear,
    Marker,
    Missing,
    Rule,
    Shapelet,
    Value,
)
from rulewood_server.cli.main import app
from rulewood_server.serving.tools.export import ExportRules
from rulewood_sql import Workspace, predicate
from rulewood_sql.sqltext.literals import sqlite_double
from rulewood_sql.sqltext.predicates import quote_name
from tests.sql.helpers import customers, read
from tests.sql.sqltext.postgres import running_postgres
from tests.sql.sqltext.trino_client import TRINO_PORT, Trino

RUN, PARSED = ["spark", "postgres", "sqlite"], ["bigquery", "snowflake", "trino"]
ODD = 'é `a`."b" it\'s ${spark.app.name} {0}\n\\'
LABELS = [
    "a",
    "A",
    "a ",
    "",
    "NaN",
    "it's",
    "\\",
    "\\n",
    "\\u0041",
    "a\nb",
    "${spark.app.name}",
    '😀`"%s',
    "1",
]
BOUNDS = [0.0, 1e-35, 0.1, float(np.float32(0.1)), 0.1 + 0.2, -2.5, 1e22, 5e-324, math.inf, -math.inf]
BOTH = (False, True)
# For Spark, PostgreSQL, SQLite and Trino.
TYPES = {
    "float64": ("double", "FLOAT8", "REAL", "DOUBLE"),
    "float32": ("float", "REAL", "REAL", "REAL"),
    "int64": ("bigint", "BIGINT", "INT", "BIGINT"),
    "bool": ("boolean", "BOOLEAN", "INT", "BOOLEAN"),
}
TEXT = ("string", "TEXT", "TEXT", "VARCHAR")


class Engine:
    """Holds one frame as `your_table`. Every other NaN is stored as NULL."""

    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame):
        frame = frame.assign(position=range(len(frame)))
        types = [TYPES.get(str(kind), TEXT)[[*RUN, "trino"].index(self.dialect)] for kind in frame.dtypes]
        columns = [
            [
                None if pd.isna(cell) and (at % 2 or column.dtype.kind != "f") else cell
                for at, cell in enumerate(column.tolist())
            ]
            for _, column in frame.items()
        ]
        rows = list(zip(*columns, strict=True))
        if self.dialect == "spark":
            schema = ", ".join(f"c{at} {kind}" for at, kind in enumerate(types))
            table = self.connection.createDataFrame(rows, schema).toDF(*frame.columns)
            table.coalesce(1).localCheckpoint().createOrReplaceTempView("your_table")
            return
        names = ['"' + name.replace('"', '""') + '"' for name in frame.columns]
        self.connection.execute("DROP TABLE IF EXISTS your_table")
        self.connection.execute(
            f"CREATE TABLE your_table ({', '.join(map(' '.join, zip(names, types, strict=True)))})"
        )
        if self.dialect == "trino":
            # One statement, since each takes a good part of a second.
            marks = f"({', '.join(f'CAST(? AS {kind})' for kind in types)})"
            cells = [cell for row in rows for cell in row]
            self.connection.execute(f"INSERT INTO your_table VALUES {', '.join([marks] * len(rows))}", cells)
            return
        marks = ", ".join(["?" if self.dialect == "sqlite" else "%s"] * len(names))
        self.connection.cursor().executemany(f"INSERT INTO your_table VALUES ({marks})", rows)

    def run(self, sql):
        if self.dialect == "spark":
            result = self.connection.sql(sql)
            names, rows = result.columns, result.collect()
        else:
            result = self.connection.execute(sql)
            names, rows = [column[0] for column in result.description], result.fetchall()
        return pd.DataFrame(map(tuple, rows), columns=names, dtype=object).sort_values("position")


@pytest.fixture(scope="module", params=[*RUN, "trino"] if TRINO_PORT else RUN)
def engine(request):
    if request.param == "trino":
        yield Engine("trino", Trino())
        return
    if request.param == "spark":
        yield Engine("spark", request.getfixturevalue("spark"))
        return
    with (
        running_postgres() if request.param == "postgres" else closing(sqlite3.connect(":memory:")) as opened
    ):
        yield Engine(request.param, opened)


def boundary_rows():
    numbers = [
        near for x in BOUNDS for near in (math.nextafter(x, -math.inf), x, math.nextafter(x, math.inf))
    ]
    numbers += [-0.0, math.nan, math.nan]
    columns = {
        ODD: np.array(numbers),
        "single": np.array([0.1, 0.3, 1e-35, math.nan, math.nan, math.inf, -math.inf, 1], dtype=np.float32),
        "whole": np.array([0, 1, -3, 2**60, 2**60 + 1]),
        "true": np.array(BOTH),
        "spelled": np.array(["1", "", " ", None, "0.1", "-2.5", "1e3"], dtype=object),
        "mixed": np.array(["a", 1, "b", 2.5, None], dtype=object),
        "label": np.array([*LABELS, None], dtype=object),
    }
    return pd.DataFrame({name: np.resize(cells, len(numbers)) for name, cells in columns.items()})


def boundary_rules():
    conditions = [Interval(ODD, low=bound) for bound in BOUNDS]
    conditions += [Interval(ODD, high=bound, high_closed=False) for bound in BOUNDS]
    conditions += [InSet("label", (label,)) for label in LABELS]
    conditions += [InSet("mixed", ("a", 1)), InSet("whole", (2**60 + 1,)), InSet("true", (True,))]
    conditions += [InSet("single", (0.1, 1)), InSet("label", ()), InSet(ODD, (0.1 + 0.2, math.inf), True)]
    conditions += [Missing(name) for name in (ODD, "single", "whole", "true", "spelled", "label")]
    conditions += [Missing("spelled", of_numbers=True), Missing(ODD, marker=Marker(0, -1e-35, 1e-35))]
    conditions += [Interval(name, high=0.1) for name in ("single", "whole", "true", "spelled")]
    conditions += [
        Interval(ODD, high=0.1, missing=passes, marker=Marker(0, -1e-35, 1e-35)) for passes in BOTH
    ]
    conditions += [InTuples(("label", Interval(ODD, low=0)), (("a", False), ("\\", True), ("A", True)))]
    terms = ((0.1, Value("whole")), (-1, Value("single")), (3, Value("true")), (2, Value("single")))
    conditions += [Linear(terms, 0.1 + float(np.float32(0.1)), missing=passes) for passes in BOTH]
    # Spark hashes a long set, where -0.0 must still meet 0.0. Infinity less infinity is NaN.
    conditions += [InSet(ODD, tuple(range(20))), Linear(((1, Value(ODD)), (-1, Value(ODD))), 0)]
    rules = [Rule((each,), 1) for condition in conditions for each in (condition, condition.negate())]
    return [*rules, Rule((), 1), Rule((Interval(ODD, -2.5, 0.1), Missing("label", negated=True)), 1)]


def check_boundaries(engine):
    frame, rules = boundary_rows(), boundary_rules()
    # A column of text beside numbers is stored as text.
    engine.load(frame.assign(mixed=frame["mixed"].map(str, na_action="ignore")))
    tests = ", ".join(f"{predicate(rule, engine.dialect)} AS r{at}" for at, rule in enumerate(rules))
    got = engine.run(f"SELECT position, {tests} FROM your_table")
    wrong = [rule.text for at, rule in enumerate(rules) if list(got[f"r{at}"]) != list(rule.fires(frame))]
    assert wrong == []


def test_boundary_rows(engine):
    check_boundaries(engine)


def test_boundary_rows_in_sparks_other_ansi_mode(spark):
    setting = "spark.sql.ansi.enabled"
    before = spark.conf.get(setting)
    spark.conf.set(setting, before == "false")
    try:
        check_boundaries(Engine("spark", spark))
    finally:
        spark.conf.set(setting, before)


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    plans = {"monthly": "it's\n😀", "yearly": "\\", "biennial": "${spark.app.name}"}
    table = customers(600).replace({"plan": plans, "churn": {"Yes": ODD}}).rename(columns={"plan": ODD})
    folder = tmp_path_factory.mktemp("dialects")
    workspace = Workspace(folder)
    workspace.add_model("m", table, "churn", positive_label=ODD)
    workspace.get_rules("m", engine=ENGINES)
    fuzzy = [each for each in workspace.rulesets("m") if any(rule.is_fuzzy for rule in each)]
    crisp = [each for each in workspace.rulesets("m") if not any(rule.is_fuzzy for rule in each)]
    assert {each.engine for each in crisp} == set(ENGINES) - {"ferl"}
    return SimpleNamespace(workspace=workspace, folder=folder, table=table, crisp=crisp, fuzzy=fuzzy)


def exported(mined, ruleset, dialect, **options):
    export = mined.workspace.export_rules(
        "m", "sql", ruleset_id=ruleset.ruleset_id, dialect=dialect, **options
    )
    return Path(export.path).read_text(encoding="utf-8")


def test_every_engines_export_agrees_with_the_fired_table(engine, mined):
    engine.load(mined.table)
    for ruleset in mined.crisp:
        where = f"WHERE ruleset_id = '{ruleset.ruleset_id}'"
        fired = np.zeros((len(mined.table), len(ruleset)), dtype=bool)
        for row in read(
            mined.workspace, f"FROM m__rules_fired JOIN m__rules USING (rule_id, ruleset_id) {where}"
        ):
            fired[row["row_id"], row["rank"] - 1] = True
        decisions = pd.DataFrame(read(mined.workspace, f"FROM m__decisions {where} ORDER BY row_id"))
        got = engine.run(exported(mined, ruleset, engine.dialect))
        assert fired.any()
        assert got[[f"rule_{rule.rank}" for rule in ruleset]].to_numpy().tolist() == fired.tolist()
        assert list(got["rule_flagged"]) == list(decisions["flagged"])
        if ruleset.score_cutoff is None:
            assert list(got["rule_first"]) == [row.argmax() + 1 if row.any() else None for row in fired]
        else:
            assert list(got["rule_score"]) == list(decisions["score"])
            assert list(got["rule_probability"]) == pytest.approx(list(decisions["probability"]), rel=1e-12)
        for part in ("code", "text", "points") if ruleset.score_cutoff is not None else ("code",):
            names = [f"rule_reason_{rank}_{part}".removesuffix("_code") for rank in range(1, 5)]
            assert [[cell for cell in row if cell is not None] for row in got[names].to_numpy()] == [
                [getattr(reason, part) for reason in row] for row in ruleset.reasons(mined.table)
            ]
        if ruleset.target_class is None:
            assert list(got["rule_class"]) == list(decisions["target_class"])


@pytest.mark.parametrize("dialect", PARSED)
def test_the_others_parse_and_keep_names_and_labels(dialect, mined):
    for ruleset in mined.crisp:
        assert isinstance(sqlglot.parse_one(exported(mined, ruleset, dialect), dialect), exp.Select)
    # BigQuery allows no dot in a name.
    names = {ODD: ODD.replace(".", "")}
    for rule in boundary_rules():
        tree = sqlglot.parse_one(predicate(rule, dialect, names), dialect)
        assert {column.name for column in tree.find_all(exp.Column)} <= {
            names.get(x, x) for x in rule.columns
        }
    tree = sqlglot.parse_one(predicate(Rule((InSet(ODD, tuple(LABELS)),), 1), dialect, names), dialect)
    assert tree.find(exp.Column).name == names[ODD]
    assert {label.name for label in tree.find(exp.In).expressions} == set(LABELS)


def test_sqlite_reads_back_every_double():
    random = np.random.default_rng(0)
    numbers = [
        *np.frombuffer(random.bytes(16_000)),
        *random.random(2000),
        *random.normal(0, 99, 2000).round(6),
    ]
    with closing(sqlite3.connect(":memory:")) as connection:
        for number in [*BOUNDS, *(float(x) for x in numbers if not np.isnan(x))]:
            assert connection.execute(f"SELECT {sqlite_double(number)}").fetchone() == (number,)


def test_an_absent_column_is_an_error_in_sqlite():
    with (
        closing(sqlite3.connect(":memory:")) as connection,
        pytest.raises(sqlite3.Error, match="no such column"),
    ):
        connection.execute(f"SELECT {predicate(Rule((Missing('absent'),), 1), 'sqlite')}")


@pytest.mark.parametrize("dialect", RUN + PARSED)
def test_what_only_duckdb_can_run_is_refused_by_name(dialect, mined):
    terms = {
        Distance(("a",), (0,), (1,)): "distance",
        Element("a", 0): "series",
        Shapelet("a", (1,)): "series",
    }
    for (term, kind), above in product(terms.items(), BOTH):
        with pytest.raises(RulewoodError, match=f"The {kind} condition .* no {dialect} form"):
            predicate(Rule((Linear(((1, term),), 1, above),), 1), dialect)
    with pytest.raises(RulewoodError, match=f"The fuzzy condition .* no {dialect} form"):
        exported(mined, mined.fuzzy[0], dialect)


def test_the_tool_and_the_command_take_a_dialect(mined):
    ruleset = mined.crisp[0]
    wanted = exported(mined, ruleset, "postgres", guarded=True)
    assert "::FLOAT8" in wanted
    tool = ExportRules(
        model="m", format="sql", ruleset_id=ruleset.ruleset_id, dialect="PostgreSQL", guarded=True
    )
    assert Path(asyncio.run(tool.run(mined, None)).path).read_text(encoding="utf-8") == wanted
    options = [
        "--ruleset-id",
        ruleset.ruleset_id,
        "--workspace",
        str(mined.folder),
        "--output",
        "-",
        "--guarded",
    ]
    assert CliRunner().invoke(app, ["export", "m", "sql", "--dialect", "postgres", *options]).stdout == wanted
    assert quote_name("a`b", "databricks") == "`a``b`"
