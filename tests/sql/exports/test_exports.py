"""Every export, run by something that is not ours, against the fired table."""

import ast
import csv
import json
import math
import random
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rulewood.config import ENGINES, RulesConfig
from rulewood.errors import RulewoodError
from rulewood.rules import InSet, Interval, InTuples, Marker, Missing, Rule, RuleSet
from rulewood_server.cli.main import app
from rulewood_sql import Workspace, to_python, to_sql
from tests.sql.helpers import customers, read

PLAN, CHARGE = '=plan "é"\n<b>\'\'\'"""*/', "-- coding: utf-7 \\"
YES = '=1+1 "sí"\r\n<i>'
PLANS = {"monthly": "@SUM(1) it's\n😀", "yearly": '+"""\\', "biennial": "</script>\u2028--"}


def awkward_customers():
    table = customers(1000).replace({"plan": PLANS, "churn": {"Yes": YES, "No": "-no"}})
    # `_score` is renamed in our tables, and `rule_1` is a name that the SQL export would like to use.
    return table.rename(columns={"plan": PLAN, "charge": CHARGE, "tenure": "_score", "customer_id": "rule_1"})


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    workspace, table = Workspace(tmp_path_factory.mktemp("exports")), awkward_customers()
    workspace.add_model("m", table, "churn", positive_label=YES)
    workspace.get_rules("m", engine=ENGINES)
    assert {name for each in workspace.rulesets("m") for rule in each for name in rule.columns} == {
        PLAN,
        CHARGE,
        "_score",
    }
    return workspace, table


@pytest.fixture(scope="module", params=ENGINES)
def published(request, mined):
    """A set, with which of its rules fire on each row and each row's decision, as the tables have them."""
    workspace, table = mined
    (ruleset,) = (each for each in workspace.rulesets("m") if each.engine == request.param)
    where = f"WHERE ruleset_id = '{ruleset.ruleset_id}'"
    fired = np.zeros((len(table), len(ruleset)), dtype=bool)
    for row in read(workspace, f"FROM m__rules_fired JOIN m__rules USING (rule_id, ruleset_id) {where}"):
        fired[row["row_id"], row["rank"] - 1] = True
    assert fired.any()
    return ruleset, fired, pd.DataFrame(read(workspace, f"FROM m__decisions {where} ORDER BY row_id"))


def exported(workspace, format, ruleset=None):
    export = workspace.export_rules("m", format, ruleset_id=ruleset and ruleset.ruleset_id)
    assert len(export.model_dump_json()) < 11_000
    text = Path(export.path).read_bytes().decode("utf-8-sig")
    assert export.content in (text, None)
    return text


def run_sql(sql, your_table):
    with duckdb.connect() as connection:
        connection.register("your_table", your_table)
        return connection.execute(sql).df()


def load(source):
    module = {}
    exec(compile(source.encode(), "rules.py", "exec"), module)
    return module


def first_ranks(fired):
    return [list(row).index(True) + 1 if row.any() else None for row in fired]


def test_sql_runs_on_the_users_own_table(mined, published):
    (workspace, table), (ruleset, fired, decisions) = mined, published
    got = run_sql(exported(workspace, "sql", ruleset), table)
    assert list(got["rule_1"]) == list(table["rule_1"])
    assert np.array_equal(got[[f"rule__{rule.rank}" for rule in ruleset]], fired)
    assert list(got["rule__flagged"]) == list(decisions["flagged"])
    if ruleset.score_cutoff is None:
        assert [None if pd.isna(rank) else rank for rank in got["rule__first"]] == first_ranks(fired)
    else:
        assert list(got["rule__score"]) == list(decisions["score"])
    if ruleset.target_class is None:
        assert list(got["rule__class"]) == list(decisions["target_class"])


def test_python_needs_only_the_standard_library_and_decides_alike(mined, published):
    (workspace, table), (ruleset, fired, decisions) = mined, published
    source = exported(workspace, "python", ruleset)
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {node.module for node in imports} == {"math", "typing"}
    module, rows = load(source), table.to_dict("records")
    assert np.array_equal([*map(module["fires"], rows)], fired)
    assert [*map(module["flagged"], rows)] == list(decisions["flagged"])
    if ruleset.score_cutoff is None:
        assert [*map(module["first_match"], rows)] == first_ranks(fired)
    else:
        assert [*map(module["score"], rows)] == list(decisions["score"])
    if ruleset.target_class is None:
        assert [*map(module["predict"], rows)] == list(decisions["target_class"])
    with pytest.raises(KeyError):
        module["fires"]({})


def test_json_loads_back(mined, published):
    (workspace, table), (ruleset, fired, _) = mined, published
    loaded = RuleSet.from_json(exported(workspace, "json", ruleset))
    assert loaded == ruleset
    assert np.array_equal(loaded.fires(table), fired)


def test_csv_holds_no_formula_and_its_sql_selects_the_same_rows(mined, published):
    (workspace, table), (ruleset, fired, _) = mined, published
    path = Path(workspace.export_rules("m", "csv", ruleset_id=ruleset.ruleset_id).path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["target_class"] for row in rows] == [f"'{rule.target_class}" for rule in ruleset]
    for cell in (cell for row in rows for cell in row.values()):
        assert not cell.startswith(tuple("=+-@\t\r")) or float(cell) < 0
    assert np.array_equal(
        run_sql(f"SELECT {', '.join(row['sql'] for row in rows)} FROM your_table", table), fired
    )


def test_several_sets(mined):
    workspace, _ = mined
    sets = workspace.rulesets("m")
    assert [RuleSet.from_json(json.dumps(one)) for one in json.loads(exported(workspace, "json"))] == sets
    for format in ("sql", "python"):
        with pytest.raises(RulewoodError, match="ruleset_id") as refusal:
            workspace.export_rules("m", format)
        assert all(each.ruleset_id in str(refusal.value) for each in sets)
    page = exported(workspace, "html")
    assert "<i>" not in page
    assert "😀" in page


def test_the_report_gets_the_overlaps_on_test_rows(mined, published, monkeypatch):
    ruleset, fired, decisions = published
    monkeypatch.setattr(
        "rulewood_sql.exports.stored_report.render_report", lambda *given: json.dumps(given[3])
    )
    test = fired[decisions["split"] == "test"].astype(int)
    assert json.loads(exported(mined[0], "html", ruleset)) == {ruleset.ruleset_id: (test.T @ test).tolist()}


def test_nothing_is_overwritten(mined, tmp_path):
    workspace, _ = mined
    first = Path(workspace.export_rules("m", "csv").path)
    content = first.read_bytes()
    assert Path(workspace.export_rules("m", "csv").path) == first == workspace.folder / "exports" / first.name
    first.write_text("edited")
    assert Path(workspace.export_rules("m", "csv").path).read_bytes() == content

    def command(output):
        return CliRunner().invoke(
            app, ["export", "m", "csv", "-o", str(output), "--workspace", str(workspace.folder)]
        )

    assert command("-").stdout_bytes == content
    assert command(tmp_path / "new.csv").exit_code == 0
    assert (tmp_path / "new.csv").read_bytes() == content
    assert "exists already" in str(command(first).exception)
    assert first.read_text() == "edited"


def test_bad_requests_name_the_choices(mined):
    with pytest.raises(RulewoodError, match="Did you mean 'python'"):
        mined[0].export_rules("m", "pyton")
    with pytest.raises(RulewoodError, match="duckdb"):
        mined[0].export_rules("m", "json", dialect="cobol")


NUMBERS = [0.0, 0.1, 0.3, float(np.float32(0.3)), 1.0, 2.5, -999.0, 2.0**53, math.inf, -math.inf]
TEXTS = ["a", "", " ", "it's", '"""', "\\", "\0", "nan", "é\n😀", "1"]
CELLS = {
    "double": ("float64", NUMBERS),
    "single": ("float32", [0.1, 0.3, 1.0, -999.0, math.inf]),
    "whole": ("Int64", [0, 1, -999, 2**53, 2**53 + 1]),
    "flag": ("boolean", [True, False]),
    "spelled": ("str", ["0.3", " 1", "2.5", " ", "", "-999"]),
    "text": ("string", TEXTS),
    "objects": (object, [*TEXTS, math.nan, pd.NA]),
    "category": ("category", TEXTS),
}
LABELS = {
    name: TEXTS if cells[0] == "a" else [*NUMBERS, True, 2**53 + 1] for name, (_, cells) in CELLS.items()
}
MARKERS = [None, Marker(-999.0, -999.0, -999.0), Marker(0.3, 0.25, 0.35)]


def random_condition(pick, shapes=("interval", "set", "missing", "tuples")):
    flips = [pick.random() < 0.5 for _ in range(3)]
    shape, column = pick.choice(shapes), pick.choice(list(CELLS))
    if shape == "tuples":
        tests = [random_condition(pick, ["interval", "set"]) for _ in range(pick.randrange(3))]
        members = [
            (pick.choice(LABELS[column]), *(pick.random() < 0.5 for _ in tests))
            for _ in range(pick.randrange(9))
        ]
        return InTuples((column, *tests), tuple(members), flips[0])
    if shape == "set":
        return InSet(column, tuple(pick.sample(LABELS[column], pick.randrange(4))), *flips[:2])
    if LABELS[column] is TEXTS:
        return Missing(column, flips[0]) if shape == "missing" else random_condition(pick, shapes)
    if shape == "missing":
        return Missing(column, flips[0], pick.choice(MARKERS), of_numbers=flips[1])
    low, high = (pick.choice(NUMBERS) if pick.random() < 0.6 else None for _ in range(2))
    return Interval(column, low, high, *flips, pick.choice(MARKERS))


def plain_set(rules):
    return RuleSet("0", "business", "sequential", 1, tuple(rules), True, RulesConfig(), ())


@pytest.mark.parametrize("seed", range(3))
def test_python_fires_as_the_rules_do(seed):
    pick = random.Random(seed)
    frame = pd.DataFrame(
        {
            name: pd.Series(pick.choices([*cells, None], k=60), dtype=kind)
            for name, (kind, cells) in CELLS.items()
        }
    )
    ruleset = plain_set(
        Rule(tuple(random_condition(pick) for _ in range(pick.choice([1, 1, 2]))), 1) for _ in range(300)
    )
    fires, expected = load(to_python(ruleset))["fires"], ruleset.fires(frame)
    as_scalars = ({name: frame[name].iloc[place] for name in frame} for place in frame.index)
    for rows in (
        frame.to_dict("records"),
        as_scalars,
        frame.itertuples(),
        (row for _, row in frame.iterrows()),
    ):
        assert np.array_equal([*map(fires, rows)], expected)


@pytest.mark.parametrize("cutoff", [None, 1])
def test_a_set_with_no_rules_flags_nothing(cutoff):
    empty = replace(plain_set([]), score_cutoff=cutoff)
    assert load(to_python(empty))["flagged"]({}) is False
    assert list(run_sql(to_sql(empty), pd.DataFrame({"x": [1]}))["rule_flagged"]) == [False]


def test_sql_never_reads_one_column_for_another_of_other_case():
    ruleset = replace(plain_set([Rule((Interval("age", 1),), 1)]), feature_columns=("Age", "age"))
    assert list(run_sql(to_sql(ruleset), pd.DataFrame({"Age": [0], "age_2": [5]}))["rule_1"]) == [True]
