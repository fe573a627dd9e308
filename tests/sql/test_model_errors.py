"""Kind `errors`, from the library and from a workspace, against recounts in pandas."""

import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig, RulewoodError, mine_rules
from rulewood.holdout import measure_holdout
from rulewood_sql import Workspace

FEATURES = ["risk", "age", "shop"]


def scored_rows(n_rows, seed=0):
    """Positives gather at a high `risk`. The model misses them in one shop, and flags the young wrongly."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "risk": rng.random(n_rows),
            "age": rng.integers(18, 80, n_rows),
            "shop": rng.choice(list("abcdef"), n_rows),
        }
    )
    rows["y"] = (rng.random(n_rows) < 0.6 * rows.risk).astype(int)
    weak = np.where(rows.y, rows.shop == "c", rows.age < 25)
    wrong = rng.random(n_rows) < np.where(weak, 0.8, 0.08)
    rows["p"] = np.where((rows.y == 1) != wrong, 0.55, 0.05) + 0.4 * rng.random(n_rows)
    return rows


def in_library(rows, **settings):
    seen = scored_rows(200, seed=9)
    held_out = {"X_holdout": rows[FEATURES], "y_holdout": rows.y, "scores_holdout": rows.p}
    config = RulesConfig(kind="errors", **settings)
    return mine_rules(None, seen[FEATURES], seen.y, scores=seen.p, config=config, **held_out)


def test_each_error_has_its_own_weak_spot_and_neither_is_where_positives_gather():
    result = in_library(scored_rows(4_000))
    missed, false = result.rulesets
    assert (missed.target_class, false.target_class) == ("missed positive", "false alarm")
    assert [rule.columns for each in result.rulesets for rule in each if rule.reliable] == [
        ("shop",),
        ("age",),
    ]
    assert missed.test.rows + missed.train.rows == scored_rows(4_000).y.sum()
    assert "Missed positives: where (shop" in result.message
    assert "when the model predicts 1" in result.message


def test_a_set_of_errors_is_not_measured_against_labels():
    rows = scored_rows(400)
    with pytest.raises(RulewoodError, match="predict no label"):
        measure_holdout(in_library(rows).rulesets[0], rows[FEATURES], rows.y)


def test_a_model_that_predicts_almost_nothing_is_cut_at_the_base_rate():
    rows = scored_rows(4_000)
    result = in_library(rows.assign(p=rows.p / 3))
    assert "flags the base rate" in result.message
    assert result.rulesets[0].rules[0].columns == ("shop",)


def test_copies_of_a_row_stay_on_one_side():
    rows = scored_rows(300).sample(frac=1, random_state=0)
    result = in_library(pd.concat([rows] * 7, ignore_index=True))
    counts = [side.support for each in result.rulesets for rule in each for side in (rule.train, rule.test)]
    assert counts
    assert not any(count % 7 for count in counts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"score_threshold": 5}, "same decision"),
        ({"alert_budget": 0.1}, "no alerts"),
        ({"engine": "ripper"}, "takes"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(RulewoodError, match=message):
        in_library(scored_rows(400), **settings)


def test_the_library_needs_a_holdout_and_one_class_of_many():
    rows, config = scored_rows(900), RulesConfig(kind="errors")
    with pytest.raises(RulewoodError, match="X_holdout"):
        mine_rules(None, rows[FEATURES], rows.y, config=config)
    X, y = rows[["risk", "age"]], rows.age // 30
    held_out = {"X_holdout": X[450:], "y_holdout": y[450:]}
    with pytest.raises(RulewoodError, match="target_class"):
        mine_rules(None, X[:450], y[:450], config=config, **held_out)
    result = mine_rules(None, X[:450], y[:450], config=RulesConfig(kind="errors", target_class=2), **held_out)
    assert result.rulesets[0].train.rows + result.rulesets[0].test.rows == (y[450:] == 2).sum()


def records(workspace, sql):
    result = workspace.query(sql)
    return pd.DataFrame(result.rows, columns=result.columns)


@pytest.mark.parametrize("source", ["holdout", "unseen", "batch", "own model"])
def test_a_workspace_counts_only_unseen_rows_and_its_query_recounts_them(tmp_path, source):
    workspace, seen, new = Workspace(tmp_path), scored_rows(600, seed=1), scored_rows(2_400)
    asked, cut = {}, 0.5
    if source == "holdout":
        workspace.add_model("m", seen, "y", score_column="p", holdout=new)
        asked["score_threshold"] = cut = 0.6
    elif source == "unseen":
        workspace.add_model("m", new, "y", score_column="p", model_saw_rows=False)
    elif source == "own model":
        workspace.add_model("m", new.drop(columns="p"), "y")
        asked["score_threshold"] = cut = 0.4
    else:
        workspace.add_model("m", seen, "y", score_column="p")
        with pytest.raises(RulewoodError, match="model_saw_rows=False"):
            workspace.get_rules("m", kind="errors")
        workspace.score_data("m", new.drop(columns="y"), "bare")
        with pytest.raises(RulewoodError, match="no labels"):
            workspace.get_rules("m", kind="errors", batch="bare")
        workspace.score_data("m", pd.concat([new, seen]), "march")
        asked["batch"] = "march"
    answer = workspace.get_rules("m", kind="errors", page=None, **asked)
    assert any("test_rule gives new rules no verdict" in note for note in answer.notes)
    assert workspace.test_rule("m", "risk > 0.9").judged_on == ("test" if source == "batch" else None)

    score = "_score" if source == "own model" else "p"
    for card, label in zip(answer.rulesets, (1, 0), strict=True):
        [(n_rows, n_other, n_wrong, n_train)] = workspace.query(
            f"SELECT count(*), count_if(_label <> {label})::INT, "
            f"count_if(is_positive <> (({score} >= {cut}) <> (_label = 1)))::INT, count_if(_split = 'train')::INT "
            f"FROM m__mined_rows JOIN m__rows USING (row_id) WHERE ruleset_id = '{card.ruleset_id}'"
        ).rows
        assert (n_other, n_wrong, n_train > 0) == (0, 0, source == "unseen")
        assert n_rows == card.train.rows + card.test.rows
        assert source == "own model" or n_rows == (new.y == label).sum()
        recount = records(workspace, answer.example_query).set_index(["rule_id", "inside"])
        assert card.rules
        for rule in card.rules:
            inside, outside = (recount.loc[rule.rule_id, side] for side in (True, False))
            expected = pytest.approx((inside.n_rows, inside.error_rate, outside.error_rate), abs=1e-3)
            assert (rule.test.support, rule.test.precision, rule.test.elsewhere) == expected
    assert workspace.get_rules("m", kind="errors", **asked).cached
