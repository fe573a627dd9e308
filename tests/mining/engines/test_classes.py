import numpy as np
import pytest
from sklearn import metrics as sk

from rulewood import RuleSet, RulewoodError, engines
from tests.mining import tables


@pytest.fixture(scope="module")
def case():
    return tables.three_plans()


def test_all_class_recovers_the_planted_list(case):
    listed = case.extract(engine="all_class")
    described = [(sorted(rule.columns), rule.target_class) for rule in listed]
    assert described == [(["age", "plan"], "upgrade"), (["gaps"], "unknown"), ([], "stay")]
    assert [rule.holds_up for rule in listed] == ["holds_up", "holds_up", None]
    assert RuleSet.from_json(listed.to_json()) == listed


def test_all_class_numbers_match_scikit_learn_also_with_a_class_that_only_test_has(case):
    y_test = case.y_test.copy()
    y_test.iloc[:60] = "left"
    listed = case._replace(y_test=y_test).extract(engine="all_class")
    predicted = listed.predict(case.X_test)
    expected = sk.precision_recall_fscore_support(y_test, predicted, average="macro", zero_division=0)[:3]
    assert (listed.test.precision, listed.test.recall, listed.test.f1) == pytest.approx(expected)
    assert listed.test.accuracy == pytest.approx(sk.accuracy_score(y_test, predicted))
    for position, rule in enumerate(listed):
        decided = listed.first_match(case.X_test) == position
        assert rule.test_cascade.tp == (y_test[decided] == rule.target_class).sum()
        assert rule.test.base_rate == pytest.approx((y_test == rule.target_class).mean())


def test_each_metric_wins_on_itself(graded):
    scorers = {"accuracy": sk.accuracy_score, "balanced_accuracy": sk.balanced_accuracy_score}
    predicted = {name: graded.extract(engine="all_class", metric=name).predict(graded.X) for name in scorers}
    for name, scorer in scorers.items():
        assert max(scorers, key=lambda other: scorer(graded.y, predicted[other])) == name


def test_confidence_and_coverage_floors(graded):
    listed = graded.extract(engine="all_class", min_confidence=0.65, min_coverage=0.03, max_rules=6)
    assert 1 < len(listed) <= 6
    for rule in listed.rules[:-1]:
        assert rule.train_cascade.precision >= 0.65 and rule.train_cascade.coverage >= 0.03


def test_all_class_of_kind_model_mirrors_the_predictions(case):
    listed = case.extract(engine="all_class", kind="model")
    agreement = (listed.predict(case.X_test) == case.model.predict(case.X_test)).mean()
    assert listed.test.accuracy_against_model == pytest.approx(agreement)
    assert agreement > 0.98


def test_each_class_is_mined_against_the_rest_on_any_number_of_workers(case):
    engine = ("sequential", "all_class", "scorecard")
    one, several = case.mine(engine=engine, class_workers=1), case.mine(engine=engine, class_workers=4)
    assert [ruleset.rules for ruleset in one.rulesets] == [ruleset.rules for ruleset in several.rulesets]
    classes = [(outcome.target_class, outcome.engine) for outcome in one.outcomes]
    per_class = [
        (label, name) for label in ("stay", "unknown", "upgrade") for name in ("sequential", "scorecard")
    ]
    assert classes == [*per_class, (None, "all_class")]
    with pytest.raises(RulewoodError, match="Set target_class"):
        case.extract()


def test_one_failure_does_not_stop_the_rest(case, monkeypatch):
    def sequential(job):
        if job.target_class == "unknown":
            raise ZeroDivisionError
        return engines.Proposal((), ordered=True, empty_reason="None.")

    monkeypatch.setitem(engines._ENGINES, "sequential", sequential)
    result = case.mine()
    assert len(result.rulesets) == 5
    [failed] = [outcome for outcome in result.outcomes if outcome.failed]
    assert (failed.target_class, failed.engine) == ("unknown", "sequential")
    assert "ZeroDivisionError" in failed.reason


@pytest.mark.parametrize("kind", ["business", "model"])
def test_a_mask_is_a_target_for_a_regressor(graded, kind):
    from lightgbm import LGBMRegressor

    price, test_price = (1000 * X.age * X.spend for X in (graded.X, graded.X_test))
    model = LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1).fit(graded.X, price)
    ruleset = tables.Case(model, graded.X, price > 500, graded.X_test, test_price > 500).extract(kind=kind)
    assert ruleset.target_class is True
    assert set(ruleset.rules[0].columns) == {"age", "spend"} and ruleset.rules[0].test.precision > 0.9


def test_a_mask_is_a_target_for_a_multiclass_model(case):
    masked = case._replace(y=case.y != "stay", y_test=np.asarray(case.y_test != "stay"))
    assert masked.extract(engine="sequential").test.recall > 0.8
    with pytest.raises(RulewoodError, match="makes no decisions"):
        masked.extract(kind="model")


@pytest.mark.parametrize("engine", ["ripper", "c45rules", "cba", "ferl"])
def test_a_learners_engine_finds_a_rare_class(engine):
    X, rng = tables.customers()
    case = tables.halves(X, rng.random(len(X)) < np.where(X.age > 0.85, 0.3, 0.005))
    listed = case._replace(model=None).extract(engine=engine)
    assert sk.recall_score(case.y_test, listed.predict(case.X_test)) > 0.5
    assert listed.test.accuracy > 0.8
