"""What a lender's table holds: empty texts, codes for unknown, sampled good loans and a good/bad target."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rulewood import RuleSet, RulewoodError, extract_rules
from rulewood.formatting import percent
from rulewood.frames.special_codes import special_codes
from rulewood.learners import ScorecardClassifier
from rulewood_sql import to_sql

CARD = {"engine": "scorecard", "max_conditions": 1}
GRADES = list("ABCD")


def loans(n=3000, seed=0, shift=-2.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.integers(0, 100, n), "age": rng.integers(18, 80, n)})
    X["home"] = rng.choice(["own", "rent", "boat"], n)
    X["grade"] = pd.Categorical(rng.choice(GRADES, n), GRADES, ordered=True)
    odds = abs(X.debt - 40) / 20 + 1.5 * (X.home == "rent") + 1.5 * (X.grade >= "C") + 1.5 * (X.age < 25) - 2
    return X, (rng.logistic(size=n) < odds + shift).astype(int)


@pytest.mark.parametrize("settings", [CARD, {"engine": "scorecard"}, {"engine": "sequential"}], ids=str)
def test_an_empty_text_is_a_blank_that_never_helps(settings):
    X, y = loans()
    ruleset = extract_rules(None, X, y, missing_never_helps=True, **settings)
    assert {"home", "grade"} <= {name for rule in ruleset for name in rule.columns}
    for name in ("home", "grade"):
        as_null = ruleset.flags(X.assign(**{name: None}))
        assert (as_null >= ruleset.flags(X)).all()
        for blank in ("", " "):
            blanked = X.assign(**{name: blank})
            assert (ruleset.flags(blanked) == as_null).all()
            in_sql = duckdb.from_df(blanked).query("loans", to_sql(ruleset, "loans")).df()
            assert (in_sql["rule_flagged"] == as_null).all()
    said = [str(ruleset), *(reason.text for reason in ruleset.possible_reasons)]
    assert not any('""' in text or '" "' in text for text in said)
    assert 'grade is "C" or above or missing' in " ".join(rule.text for rule in ruleset)
    assert RuleSet.from_json(ruleset.to_json()) == ruleset


@pytest.mark.parametrize("max_conditions", [1, 3])
def test_a_scaled_card_gives_no_credit_for_a_blank_that_train_never_had(max_conditions):
    X, y = loans()
    card = extract_rules(None, X, y, engine="scorecard", max_conditions=max_conditions, base_score=600)
    for name in X:
        assert (card.scaled_score(X.assign(**{name: None})) <= card.scaled_score(X)).all()
    assert card.flags(dict.fromkeys(X)) and "blank_helps" not in card.note_codes
    assert card.train.flagged.support == card.flags(X).sum()


def test_a_scale_runs_from_bad_to_good():
    X, bad = loans(shift=0.5)
    assert bad.mean() > 0.5
    card = extract_rules(None, X, bad.map({1: "Bad", 0: "Good"}), base_score=600, **CARD)
    assert roc_auc_score(1 - bad, card.scaled_score(X)) > 0.75
    assert "Bad is the class 'Bad'" in str(card)
    with pytest.raises(RulewoodError, match="Set target_class to the bad outcome"):
        extract_rules(None, X, 1 - bad, base_score=600, favourable="flag", **CARD)
    repaid = extract_rules(
        None, X, 1 - bad, base_score=600, target_class=0, protected_columns=["age"], **CARD
    )
    assert repaid.fairness.favourable == "pass"


def test_weights_on_the_good_loans_leave_the_bad_ones_their_evidence():
    (X, y), (X_new, y_new) = loans(1500), loans(seed=1)

    def auc(weight_of_good):
        weighted = X.assign(weight=np.where(y, 1.0, weight_of_good))
        card = extract_rules(None, weighted, y, weight_column="weight", **CARD)
        share = weighted.weight[card.flags(X)].sum() / weighted.weight.sum()
        assert f"flags {percent(share)} of the weight of 1,500 rows" in str(card)
        return roc_auc_score(y_new, card.score(X_new))

    assert auc(100) > auc(1) - 0.03 > 0.75


@pytest.mark.parametrize(
    ("others", "code", "is_code"),
    [
        (range(300, 850), -999, True),
        (range(-50, 50), -999, True),
        (range(30), 999, True),
        (range(18, 90), 99, False),
        (range(300, 990), 999, False),
        (range(-95, 95), -99, False),
        (range(300, 850), -998, False),
    ],
)
def test_a_special_code_is_all_nines_and_stands_apart(others, code, is_code):
    assert special_codes(np.array([*others, *[code] * 5, np.nan])) == [code] * is_code


def test_a_code_is_named_and_joins_no_age_group():
    X, y = loans()
    unknown = X.index % 4 == 0
    X = X.assign(age=X.age.mask(unknown, -999), debt=X.debt.mask(X.index % 9 == 0, -999))
    card = extract_rules(None, X, y, protected_columns=["age"], **CARD)
    assert any("'debt' is read as numbers, even -999" in note for note in card.notes)
    rows = {each.group: each.rows for each in card.fairness.columns[0].shown}
    assert (rows["-999"], rows["under 25"]) == (unknown.sum(), X.age.between(18, 24).sum())


@pytest.mark.parametrize("bad_is_second", [True, False])
def test_the_estimator_decides_as_its_set_does(bad_is_second):
    X, bad = loans()
    y = bad if bad_is_second else 1 - bad
    way = "up" if bad_is_second else "down"
    model = ScorecardClassifier(max_conditions=1, monotone={"debt": way}).fit(X, y)
    assert (model.predict(X) == model.ruleset_.flags(X)).all()
    assert model.ruleset_.train.flagged.support == model.predict(X).sum()
    moved = model.points(X.assign(debt=X.debt + 10)) - model.points(X)
    assert moved.any() and (moved * (1 if bad_is_second else -1) >= 0).all()


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (
            {"age": pd.Timestamp("1990-01-01")},
            {"protected_columns": ["age"], "min_impact_ratio": 0.9},
            "no two",
        ),
        ({"age": np.nan}, {"protected_columns": ["age"], "min_impact_ratio": 0.9}, "no two in 'age'"),
        ({}, {"monotone": {0: "up"}}, "0 is no column name"),
        ({}, {"exclude_columns": "dept"}, "Did you mean 'debt'"),
    ],
)
def test_an_error_names_the_cause(cells, settings, message):
    X, y = loans(300)
    with pytest.raises(RulewoodError, match=message):
        extract_rules(None, X.assign(**cells), y, **settings)
