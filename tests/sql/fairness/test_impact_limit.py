from itertools import combinations

import numpy as np
import pytest

from rulewood import RulesConfig, extract_rules
from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from tests.sql.fairness.applicants import applicants

ROWS = applicants().drop(columns="age")
TRAIN, TEST = (ROWS[ROWS["part"] == part].drop(columns="part") for part in ("train", "test"))


def mined(test=TEST, **settings):
    held_out = {"X_holdout": test.drop(columns="bad"), "y_holdout": test["bad"]}
    config = RulesConfig(**settings)
    return extract_rules(
        None, TRAIN.drop(columns="bad"), TRAIN["bad"], config=config, protected_columns=["race"], **held_out
    )


def impact_ratio(favoured):
    """On Train, where only a and b are large enough to be the reference."""
    rates = TRAIN.assign(favoured=favoured).fillna({"race": "none"}).groupby("race")["favoured"].mean()
    return rates.drop("tiny").min() / rates[["a", "b"]].max()


def catches(flagged, rows):
    return int(rows["bad"][flagged].sum())


@pytest.mark.parametrize("engine", ["sequential", "scorecard"])
def test_the_limit_holds_on_train_and_beats_giving_up_flags(engine):
    free, limited = mined(engine=engine), mined(engine=engine, min_impact_ratio=0.8)
    assert impact_ratio(~free.flags(TRAIN)) < 0.8 <= impact_ratio(~limited.flags(TRAIN))
    assert not any("race" in rule.columns for rule in limited)
    if engine == "scorecard":
        naive = [free.score(TRAIN) >= cutoff for cutoff in np.unique(free.score(TRAIN))]
    else:
        places, fired = range(len(free)), free.fires(TRAIN)
        naive = [fired[:, kept].any(axis=1) for size in places for kept in combinations(places, size)]
    best = max(catches(each, TRAIN) for each in naive if not each.all() and impact_ratio(~each) >= 0.8)
    assert catches(limited.flags(TRAIN), TRAIN) > best
    before, after = (catches(each.flags(TEST), TEST) for each in (free, limited))
    precision = before / free.flags(TEST).sum()
    assert f"costs {before - after} catches on Test" in str(limited)
    assert f"against {before} at {precision:.1%} without it" in str(limited)
    rates = TEST.assign(passed=~limited.flags(TEST)).fillna({"race": "none"}).groupby("race")["passed"].mean()
    misses = rates.drop("tiny").min() / rates[limited.fairness.columns[0].reference] < 0.8
    assert ("Test misses the limit" in str(limited)) == misses

    def lowest_on_test(ruleset):
        passed = TEST.assign(passed=~ruleset.flags(TEST)).fillna({"race": "none"}).groupby("race")["passed"]
        reference = ruleset.fairness.columns[0].reference
        return f"{passed.mean().drop(['tiny', reference]).min() / passed.mean()[reference]:.2f}"

    assert f"from {lowest_on_test(free)} to {lowest_on_test(limited)}" in str(limited)
    page = limited.to_html()
    assert "Groups by race" in page and "Conditions that stand in for it" in page
    assert f"catches {after} in {limited.flags(TEST).sum()} flagged rows, against {before} in" in page
    assert f"is {lowest_on_test(limited)}, against {lowest_on_test(free)}." in page

    other_test = TEST.assign(bad=1 - TEST["bad"], race=TEST["race"].to_numpy()[::-1])
    again = mined(other_test, engine=engine, min_impact_ratio=0.8)
    assert [rule.text for rule in again] == [rule.text for rule in limited]
    assert again.score_cutoff == limited.score_cutoff


@pytest.mark.parametrize("engine", ["sequential", "scorecard"])
def test_the_limit_keeps_directions_and_budgets(engine):
    limited = mined(
        engine=engine,
        min_impact_ratio=0.9,
        monotone={"debt": "up", "late": "up"},
        missing_never_helps=True,
        alert_budget=0.2,
    )
    flagged = limited.flags(TRAIN)
    assert 0.05 < flagged.mean() <= 0.2 and impact_ratio(~flagged) >= 0.9
    for column in ("debt", "late"):
        for moved in (TRAIN[column] + 1, TRAIN[column] + 30, np.nan):
            assert limited.flags(TRAIN.assign(**{column: moved}))[flagged].all()


def test_the_limit_is_on_flags_where_they_are_favourable():
    assert impact_ratio(mined(engine="sequential", target_class=0).flags(TRAIN)) < 0.8
    assert impact_ratio(mined(target_class=0, min_impact_ratio=0.8).flags(TRAIN)) >= 0.8


def test_a_workspace_gives_the_cost_and_refuses_what_it_cannot_keep(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.add_model("m", ROWS, "bad", split_column="part", protected_columns=["race"])
    [free] = workspace.get_rules("m", engine="sequential").rulesets
    [limited] = workspace.get_rules("m", min_impact_ratio=0.8).rulesets
    before, after = (round(each.test.flagged * each.test.precision) for each in (free, limited))
    assert limited.impact_limit.catches_lost == before - after and limited.impact_limit.train_ratio >= 0.8
    for refused in ({"engine": "ripper"}, {"kind": "errors"}, {"on_top_of": free.ruleset_id}):
        with pytest.raises(RulewoodError, match="min_impact_ratio"):
            workspace.get_rules("m", min_impact_ratio=0.8, **refused)
    with pytest.raises(RulewoodError, match="protected_columns"):
        extract_rules(None, TRAIN[["debt"]], TRAIN["bad"], config=RulesConfig(min_impact_ratio=0.8))
