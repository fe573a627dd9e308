"""The points table, the scale and the ranking numbers, through the cards, the tables and the CSV."""

import csv
from dataclasses import astuple

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rulewood import measure_holdout
from rulewood.errors import RulewoodError
from rulewood.rules.numbers import Estimate
from rulewood_sql import Workspace
from rulewood_sql.results import paging
from rulewood_sql.results.scorecards import EstimateCard
from tests.sql.helpers import read

CLASSIC = {"engine": "scorecard", "max_conditions": 1, "base_score": 600}


def applicants(n=3000):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(n, 6)).round(2), columns=["=a", *"bcdef"])
    log_odds = rows.sum(axis=1) - 1.5
    rows["home"] = rng.choice(["own", "rent", "boat", None], n)
    rows["bad"] = (rng.logistic(size=n) < log_odds + 2 * (rows["home"] == "rent")).astype(int)
    rows["b"] = rows["b"].mask(rng.random(n) < 0.1)
    return rows


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("classic"))
    workspace.add_model("m", applicants(), "bad")
    return workspace, workspace.get_rules("m", **CLASSIC, page=None)


def test_the_sql_of_the_bands_recounts_every_number(lender):
    workspace, result = lender
    [card], bands = result.rulesets, read(workspace, "FROM m__points ORDER BY line")
    tests = ", ".join(f"{band['sql']} AS b{at}" for at, band in enumerate(bands))
    sql = f"SELECT {tests}, score, flagged, split, _label FROM m__rows JOIN m__decisions USING (row_id)"
    rows = pd.DataFrame(read(workspace, sql))
    inside, table, is_test = rows.iloc[:, : len(bands)].to_numpy(), pd.DataFrame(bands), rows.split == "test"
    assert (inside.sum(axis=1) == table.column_name.nunique()).all()
    assert (inside @ table.points == rows.score).all()
    scaled = inside @ table.scaled_points
    assert ((scaled <= card.scale.flagged_up_to) == rows.flagged).all()
    assert table.test_rows.tolist() == inside[is_test].sum(axis=0).tolist()
    assert [(line.band, line.scaled_points) for line in card.points_table.lines] == [
        (band["band"], band["scaled_points"]) for band in bands
    ]

    [whole], auc = read(workspace, "FROM m__rulesets"), roc_auc_score(rows._label[is_test], -scaled[is_test])
    assert whole["test_auc_lower"] < whole["test_auc"] == pytest.approx(auc)
    assert f"AUC {auc:.3f}" in str(result) and f"AUC {auc:.3f}" in str(workspace.rulesets("m")[0])
    for step in read(workspace, "FROM m__curve WHERE test_band_support > 0"):
        own = scaled[is_test & (scaled >= step["min_scaled_score"]) & (scaled <= step["max_scaled_score"])]
        assert len(own) == step["test_band_support"]
        assert step["test_band_probability"] == pytest.approx(np.mean(1 / (1 + 50 * 2 ** ((own - 600) / 20))))


def test_pages_lead_with_the_table_and_leave_nothing_out(lender):
    workspace, whole = lender
    pages = [workspace.get_rules("m", **CLASSIC)]
    while pages[-1].next_page:
        pages.append(workspace.get_rules("m", **CLASSIC, page=pages[-1].next_page))
    assert max(len(page.model_dump_json()) for page in pages) <= paging.BRIEF_RULES_BYTES
    assert pages[0].rulesets[0].points_table == whole.rulesets[0].points_table
    assert pages[0].rulesets[0].rules in ([], whole.rulesets[0].rules)
    assert [rule for page in pages for rule in page.rulesets[0].rules] == whole.rulesets[0].rules


def test_the_csv_has_the_table_with_names_that_no_spreadsheet_runs(lender, churn):
    with open(lender[0].export_rules("m", "points_csv").path, encoding="utf-8-sig", newline="") as file:
        lines = list(csv.DictReader(file))
    score = " + ".join(f"({line['sql']})::INT * {line['points']}" for line in lines)
    scores = duckdb.from_df(applicants()).select(score).df().iloc[:, 0]
    assert (scores == lender[0].rulesets("m")[0].score(applicants())).all()
    assert "'=a" in {line["column_name"] for line in lines}
    with pytest.raises(RulewoodError, match="max_conditions=1"):
        churn.export_rules("churn", "points_csv")


def test_a_folder_gives_the_numbers_of_its_rows_in_memory(workspace, tmp_path):
    rows = applicants().assign(w=np.arange(3000) % 3 + 1.0, client=np.arange(3000) // 2)
    train, test = rows[:2000], rows[2000:]
    for name, part in (("train", train), ("test", test)):
        (tmp_path / name).mkdir()
        part.to_parquet(tmp_path / name / "0.parquet", index=False)
    workspace.add_model("m", tmp_path / "train", "bad", holdout=tmp_path / "test", group_column="client")
    workspace.get_rules("m", **CLASSIC, weight_column="w")
    [card] = workspace.rulesets("m")
    again = measure_holdout(card, test, test.bad, X_train=train, y_train=train.bad)
    assert again.scale == card.scale
    assert np.hstack(astuple(again.test.ranking)) == pytest.approx(np.hstack(astuple(card.test.ranking)))
    pd.testing.assert_frame_equal(again.points_table(), card.points_table())


def test_a_printed_list_shows_the_rows_that_each_rule_adds(workspace):
    workspace.add_model("m", applicants(), "bad")
    result = workspace.get_rules("m", engine="sequential", page=None)
    [ruleset] = workspace.rulesets("m")
    later = [rule.test_cascade for rule in ruleset if rule.test_cascade.support < rule.test.support]
    for printed in (str(result), str(ruleset)):
        assert later and all(f"({added.tp}/{added.support})" in printed for added in later)


def test_a_card_says_what_too_few_rows_means(lender):
    workspace, whole = lender
    strict = workspace.get_rules("m", **CLASSIC, min_test_rows=400, page=None)
    assert "has not failed" in str(strict) and "has not failed" in str(workspace.rulesets("m")[0])
    assert ("has not failed" in str(whole)) == ("too few rows" in str(whole))
    workspace.get_rules("m", **CLASSIC)


def test_a_figure_prints_alike_from_a_card_and_from_its_set():
    card = EstimateCard.of(Estimate(0.53652, 0.123456, 1.21499))
    assert (f"{card.value:.3f}", card.lower, f"{card.upper:.3g}") == ("0.537", 0.1235, "1.21")


def test_an_explanation_gives_the_cutoff_on_the_lenders_scale(lender):
    workspace, result = lender
    [card] = result.rulesets
    explained = [workspace.explain_row("m", row, ruleset_id=card.ruleset_id).rulesets[0] for row in range(20)]
    flags = [each.decision.flagged for each in explained]
    assert flags == [each.decision.scaled_score <= each.flagged_up_to for each in explained]
    assert set(flags) == {True, False}
