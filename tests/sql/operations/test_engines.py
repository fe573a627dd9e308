"""Every engine, and money, through the tables and the cards."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from rulewood import class_miner
from rulewood.config import ENGINES
from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from rulewood_sql.results import paging
from tests.sql.helpers import assert_one_meaning, customers, read


def frame(workspace, table, ruleset, order):
    sql = f"SELECT * FROM m__{table} WHERE ruleset_id = '{ruleset.ruleset_id}' ORDER BY {order}"
    return pd.DataFrame(read(workspace, sql))


@pytest.fixture(scope="module", params=["business", "model"])
def mined(request, tmp_path_factory):
    workspace, table = Workspace(tmp_path_factory.mktemp("engines")), customers(1200)
    # A near twin of a column gives the standalone rules alternatives.
    table["days"] = table["tenure"] * 30 + np.random.default_rng(0).integers(0, 90, len(table))
    workspace.add_model("m", table, "churn")
    result = workspace.get_rules("m", engine=ENGINES, kind=request.param, page=None)
    is_test = np.array([row["_split"] == "test" for row in read(workspace, "FROM m__rows ORDER BY row_id")])
    sets = {ruleset.engine: ruleset for ruleset in workspace.rulesets("m")}
    return workspace, table, is_test, sets, {card.engine: card for card in result.rulesets}


def test_every_engine_has_one_meaning(mined):
    workspace, table, is_test, sets, shown = mined
    assert set(sets) == set(ENGINES)
    assert_one_meaning(workspace, "m", table, "churn")
    assert not read(
        workspace,
        "FROM m__rules_fired f JOIN m__rules r USING (rule_id) WHERE f.target_class != r.target_class",
    )
    for engine, ruleset in sets.items():
        flagged = frame(workspace, "decisions", ruleset, "row_id")["flagged"]
        assert list(flagged) == list(ruleset.flags(table))
        whole = frame(workspace, "rulesets", ruleset, "1").iloc[0]
        assert whole["test_flagged"] == flagged[is_test].sum() == shown[engine].test.flagged


def test_scores_are_sums_of_points_and_the_bands_recount(mined):
    workspace, table, is_test, sets, shown = mined
    ruleset, card = sets["scorecard"], shown["scorecard"]
    decisions = frame(workspace, "decisions", ruleset, "row_id")
    score = ruleset.fires(table) @ frame(workspace, "rules", ruleset, "rank")["points"].to_numpy()
    assert list(decisions["score"]) == list(score) == list(ruleset.score(table))
    assert list(decisions["flagged"]) == list(score >= card.score_cutoff)
    assert [rule.points for rule in card.rules] == [rule.points for rule in ruleset]
    bands = frame(workspace, "curve", ruleset, "step")
    assert bands["test_band_support"].sum() == is_test.sum()
    for band, brief in zip(bands.itertuples(), card.score_table, strict=True):
        above = is_test & (score >= band.min_score)
        inside = above & (score <= band.max_score)
        assert (band.test_support, band.test_band_support, brief.test_rows) == (
            above.sum(),
            *[inside.sum()] * 2,
        )
        assert band.test_band_tp == (table["churn"][inside] == "Yes").sum()


def test_a_list_over_all_classes_predicts_in_sql(mined):
    workspace, table, is_test, sets, shown = mined
    ruleset, card = sets["all_class"], shown["all_class"]
    decisions = frame(workspace, "decisions", ruleset, "row_id")
    assert list(decisions["target_class"]) == list(ruleset.predict(table))
    assert list(decisions["flagged"]) == list(decisions["first_rule_id"] != card.rules[-1].rule_id)
    truth, predicted = table["churn"][is_test], decisions["target_class"][is_test]
    assert card.test.accuracy == pytest.approx((truth == predicted).mean(), 1e-3)
    assert card.test.macro_f1 == pytest.approx(f1_score(truth, predicted, average="macro"), 1e-3)
    mixing = "SELECT count(*) FROM m__decisions WHERE target_class = 'Yes' AND engine IN ('all_class', 'scorecard')"
    assert "mixes 2" in workspace.query(mixing).notes[0]


def test_the_curve_and_the_alternatives_recount(mined):
    workspace, table, is_test, sets, shown = mined
    ruleset, positive = sets["sequential"], (table["churn"] == "Yes").to_numpy() & is_test
    so_far = np.logical_or.accumulate(ruleset.fires(table), axis=1)
    recalls = so_far[positive].mean(axis=0)
    assert list(frame(workspace, "curve", ruleset, "step")["test_recall"]) == pytest.approx(recalls)
    assert [rule.test.cumulative_recall for rule in shown["sequential"].rules] == pytest.approx(recalls, 1e-3)
    assert (
        frame(workspace, "rules", ruleset, "rank")["test_cascade_support"].sum() == so_far[is_test, -1].sum()
    )
    others = read(workspace, "FROM m__alternatives")
    assert len(others) == sum(rule.n_alternatives or 0 for rule in shown["positive_miner"].rules)
    assert others or ruleset.kind == "model"
    for other in others:
        count = f"SELECT count(*) AS n FROM m__rows WHERE _split = 'test' AND {other['sql']}"
        assert read(workspace, count) == [{"n": other["test_support"]}]


def test_one_class_fails_alone(workspace, table, monkeypatch):
    def run_engine(engine, job, run=class_miner.run_engine):
        if job.target_class == "yearly":
            raise MemoryError
        return run(engine, job)

    monkeypatch.setattr(class_miner, "run_engine", run_engine)
    table = table.assign(tenure=table["tenure"] + 40 * table["plan"].factorize()[0])
    workspace.add_model("m", table, "plan")
    result = workspace.get_rules("m", engine=("scorecard", "all_class"), max_rules=3)
    failed = {card.target_class: card.ruleset_id is None for card in result.rulesets}
    assert failed == {"monthly": False, "biennial": False, None: False, "yearly": True}
    assert_one_meaning(workspace, "m", table, "plan")
    assert sorted(row[0] for row in workspace.query(result.example_query).rows) == sorted(set(table["plan"]))


def test_value_and_weight_are_read_from_any_column(workspace, table):
    table = table.assign(_score=(table["churn"] == "Yes") * (table["tenure"] + 1.5), w=1 + table.index % 3)
    workspace.add_model("m", table, "churn", exclude_columns=["_score"])
    asked = {"engine": "sequential", "weight_column": "w", "cost_per_fp": 2}
    result = workspace.get_rules("m", value_column="_score", **asked)
    assert workspace.get_rules("m", value_column="_score_2", **asked).cached
    assert "weight_column 'w' is also a feature of the model, and no rule uses it" in result.notes[0]
    [[value]] = workspace.query(
        "SELECT sum(w * if(churn = 'Yes', _score_2, -2)) FROM m__rows JOIN m__decisions USING (row_id) "
        "WHERE flagged AND split = 'test'"
    ).rows
    assert result.rulesets[0].test.net_value == pytest.approx(value)
    assert read(workspace, "SELECT test_net_value AS v FROM m__rulesets") == [{"v": pytest.approx(value)}]
    with pytest.raises(RulewoodError, match=r"value_column names 'charges'.*'charge'"):
        workspace.get_rules("m", value_column="charges")
    with pytest.raises(RulewoodError, match="plan"):
        workspace.get_rules("m", value_column="plan")


@pytest.mark.parametrize(("setting", "otherwise"), [("value_column", np.nan), ("weight_column", 500)])
def test_an_amount_that_gives_the_outcome_away_is_refused(workspace, table, setting, otherwise):
    table["loss"] = np.where(table["churn"] == "Yes", table["tenure"] + 1, otherwise)
    workspace.add_model("m", table, "churn")
    with pytest.raises(RulewoodError, match=r"gives the outcome away.*exclude_columns"):
        workspace.get_rules("m", **{setting: "loss"})


def test_later_pages_do_not_repeat_a_search_that_the_clock_stopped(workspace, table, monkeypatch):
    workspace.add_model("m", table, "churn")
    monkeypatch.setattr(paging, "RULES_BYTES", 1500)
    monkeypatch.setattr(paging, "BRIEF_RULES_BYTES", 1500)
    first = workspace.get_rules("m", time_budget_s=1e-9)
    assert first.rulesets[0].stopped == "time_budget" and first.next_page == 2
    assert workspace.get_rules("m", time_budget_s=1e-9, page=2).cached
    assert not workspace.get_rules("m", time_budget_s=1e-9).cached
