import math
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import binomtest
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulesConfig, RuleSet, extract_rules, measure_holdout
from rulewood.errors import RulewoodError
from rulewood.fairness.groups import codes_in, groups_of
from rulewood.rules import Columns
from rulewood_sql import Workspace
from tests.sql.fairness.applicants import applicants

ROWS = applicants()
ROLES = {"target": "bad", "split_column": "part", "protected_columns": ["race", "age"]}
GROUPS = {
    "race": ROWS["race"].fillna("(missing)"),
    "age": pd.cut(
        ROWS["age"],
        [0, 25, 40, 62, 200],
        right=False,
        labels=["under 25", "25 to under 40", "40 to under 62", "62 and over"],
    ).astype(str),
}
BOOK = [
    {"name": "spared", "where": "debt < 5", "action": "allow"},
    {"name": "north", "where": "district = 'north'"},
    {"name": "late", "where": "late + 0 > 2"},
]
BOOK_FLAGS = (ROWS["debt"] >= 5) & ((ROWS["district"] == "north") | (ROWS["late"] > 2))


def wilson(hits):
    if not len(hits):
        return [None] * 3
    return [hits.mean(), *binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")]


def least_ratio(top, bottom):
    def lower_end(r):
        return top[0] - r * bottom[0] - math.hypot(top[0] - top[1], r * (bottom[2] - bottom[0]))

    return brentq(lower_end, 0, top[0] / bottom[0]) if top[0] else 0


def table(workspace, sql):
    answer = workspace.query(sql)
    assert not answer.truncated
    return [dict(zip(answer.columns, row, strict=True)) for row in answer.rows]


def assert_recounts(workspace, ruleset_id, flagged):
    for column, groups in GROUPS.items():
        train = flagged[ROWS["part"] == "train"].groupby(groups).agg(["mean", "size"])
        reference = train[train["size"] >= 0.05 * train["size"].sum()]["mean"].idxmin()
        for split in ("train", "test"):
            where = f"ruleset_id = '{ruleset_id}' AND protected_column = '{column}' AND split = '{split}'"
            found = table(workspace, f"SELECT * FROM m__fairness WHERE {where}")
            assert {row["group_name"] for row in found} == set(groups)
            theirs = flagged[(ROWS["part"] == split) & (groups == reference)]
            for row in found:
                own = (ROWS["part"] == split) & (groups == row["group_name"])
                assert (row["n_rows"], row["n_flagged"]) == (own.sum(), flagged[own].sum())
                assert row["is_reference"] == (row["group_name"] == reference)
                expected = {
                    "flag_rate": wilson(flagged[own]),
                    "false_positive_rate": wilson(flagged[own & (ROWS["bad"] == 0)]),
                    "false_negative_rate": wilson(~flagged[own & (ROWS["bad"] == 1)]),
                }
                for name, top, bottom in (
                    ("impact_ratio", wilson(~flagged[own]), wilson(~theirs)),
                    ("adverse_ratio", wilson(flagged[own]), wilson(theirs)),
                ):
                    if top[0] and not row["is_reference"]:
                        expected[name] = [
                            top[0] / bottom[0],
                            least_ratio(top, bottom),
                            1 / least_ratio(bottom, top),
                        ]
                for name, values in expected.items():
                    assert [row[name + end] for end in ("", "_lower", "_upper")] == pytest.approx(
                        values, abs=1e-6
                    )


def flags_by_sql(workspace, ruleset_id):
    rules = table(workspace, f"SELECT sql FROM m__rules WHERE ruleset_id = '{ruleset_id}'")
    any_rule = " OR ".join(f"({rule['sql']})" for rule in rules)
    return duckdb.from_df(ROWS).select(f"({any_rule}) AS flagged").df()["flagged"].astype(bool)


@pytest.fixture(scope="module", params=["frame", "folder"])
def workspace(request, tmp_path_factory):
    workspace, data, sampling = Workspace(tmp_path_factory.mktemp("workspace")), ROWS, {}
    if request.param == "folder":
        data, sampling = tmp_path_factory.mktemp("folder"), {"sample_rows": 2000}
        ROWS.to_parquet(data / "part.parquet")
    workspace.add_model("m", data, **ROLES, **sampling)
    return workspace


def test_mined_sets_match_a_recount_and_speak_up(workspace):
    result = workspace.get_rules("m")
    assert len(result.model_dump_json()) < 7_500
    assert (
        "By race, the sequential list flags" in result.message
        and "clearly under four fifths" in result.message
    )
    assert "stands in for race" in result.message and "By age" not in result.message
    assert "By race, on Test" in str(result)
    for card in workspace.get_rules("m", page=None).rulesets:
        assert_recounts(workspace, card.ruleset_id, flags_by_sql(workspace, card.ruleset_id))
        by_column = {each.column: each.stand_ins for each in card.fairness}
        assert by_column["age"] == [] and all("district" in each for each in by_column["race"])


def test_a_book_its_review_and_a_set_on_top_match_a_recount(workspace):
    saved = workspace.save_rules("m", "policy", BOOK)
    assert_recounts(workspace, saved.ruleset_id, BOOK_FLAGS)
    review = workspace.review_rules("m", "policy")
    assert review.fairness == saved.fairness
    assert all("clearly under four fifths" in each.message for each in (saved, review))
    [added] = workspace.get_rules("m", engine="sequential", on_top_of="policy").rulesets
    together = BOOK_FLAGS | (flags_by_sql(workspace, added.ruleset_id) & (ROWS["debt"] >= 5))
    assert_recounts(workspace, added.ruleset_id, together)
    page = Path(workspace.export_rules("m", "html").path).read_text("utf-8")
    assert page.count("Groups by race") == len(workspace.rulesets("m")) and "bad total" in page


def test_a_tiny_group_raises_no_alarm(tmp_path):
    rows = ROWS.assign(race=np.where(ROWS["race"] == "tiny", "tiny", "a"), odd=(ROWS["race"] == "tiny") * 1)
    workspace = Workspace(tmp_path)
    workspace.add_model("m", rows, **ROLES)
    saved = workspace.save_rules("m", "policy", [{"name": "odd", "where": "odd = 1"}])
    [race] = [each for each in saved.fairness if each.column == "race"]
    assert race.groups[1].impact_ratio[0] == 0 and "four fifths" not in saved.message


def test_no_rule_reads_what_an_imported_model_does(tmp_path):
    rows = ROWS.assign(bad=ROWS["bad"] | (ROWS["age"] < 30))
    X, y = rows[["age", "debt", "late"]], rows["bad"]
    model = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X[::2], y[::2])
    workspace = Workspace(tmp_path)
    assert "protected columns as input: 'age'" in workspace.add_model("m", rows, model=model, **ROLES).message
    for kind, engine in (
        ("business", "sequential"),
        ("model", "scorecard"),
        ("model", "ripper"),
        ("errors", "all"),
    ):
        result = workspace.get_rules("m", kind=kind, engine=engine)
        assert not any("age" in rule.text for card in result.rulesets for rule in card.rules)
        if kind != "errors":
            assert "protected columns as input" in result.message and result.rulesets[0].fairness
            own = extract_rules(
                model, X, y, config=RulesConfig(kind=kind, engine=engine), protected_columns="age"
            )
            assert own.fairness and not any("age" in rule.columns for rule in own)
            assert "protected columns as input" in str(own)


def test_the_library_measures_groups_on_any_held_out_rows():
    X, y, config = (
        ROWS[["race", "district", "debt", "late"]],
        ROWS["bad"],
        RulesConfig(engine="sequential", target_class=0),
    )
    mined = extract_rules(None, X[::2], y[::2], config=config, protected_columns=["race"])
    assert RuleSet.from_json(mined.to_json()).fairness == mined.fairness
    assert mined.fairness.favourable == "flag"
    [race] = measure_holdout(mined, X[1::2], y[1::2]).fairness.columns
    rates = pd.Series(mined.flags(X))[1::2].groupby(GROUPS["race"]).mean()
    assert {each.group: each.impact_ratio.value for each in race.test if each.impact_ratio} == pytest.approx(
        (rates / rates["a"]).drop("a").to_dict()
    )
    assert measure_holdout(mined, X.drop(columns="race"), y).fairness is None
    with pytest.raises(RulewoodError, match="protected_columns names 'sex'"):
        extract_rules(None, X, y, protected_columns=["sex"])


@pytest.mark.parametrize(
    ("name", "cells", "names"),
    [
        ("sex", [1.0, 2.0, None], ["1", "2"]),
        ("veteran", [True, False], ["False", "True"]),
        ("wage", range(101), ["under 25", "25 to under 50", "50 to under 75", "75 and over"]),
        ("benefit", [0] * 90 + [*range(10, 25)], ["under 10", "10 and over"]),
    ],
)
def test_every_train_row_has_a_named_group(name, cells, names):
    columns = Columns(pd.DataFrame({name: cells}))
    groups = groups_of(columns, name)
    assert [group.name for group in groups] == [*names, "(missing)", "(other)"]
    assert set(range(len(names))) <= set(codes_in(columns, groups)) <= set(range(len(groups) - 1))
