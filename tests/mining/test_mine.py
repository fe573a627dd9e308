import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulewood import (
    RulesConfig,
    RuleSet,
    RulewoodError,
    extract_rules,
    measure_holdout,
    mine_rules,
    read_model,
)
from rulewood.config import ENGINES, LEARNER_ENGINES
from rulewood.rules import Interval
from rulewood.rules.summary import headline
from tests.mining import tables

MODEL_ENGINES = [engine for engine in ENGINES if engine not in LEARNER_ENGINES]


def texts(result):
    return [[rule.text for rule in ruleset] for ruleset in result.rulesets]


@pytest.mark.parametrize("seed", range(4))
def test_planted_rules_are_recovered_with_their_columns(seed):
    case = tables.planted(seed=seed)
    wanted = [{"age", "spend"}, {"plan", "visits"}]
    listed = case.extract(engine="sequential")
    assert sorted(map(sorted, (rule.columns for rule in listed.rules[:2]))) == sorted(map(sorted, wanted))
    assert all(rule.reliable and rule.target_class == "Yes" for rule in listed.rules[:2])
    alone = [set(rule.columns) for rule in case.extract(engine="positive_miner") if rule.reliable]
    assert all(columns in alone for columns in wanted)


@pytest.mark.parametrize("kind", ["business", "model"])
def test_test_labels_change_no_rule(graded, kind):
    shuffled = graded._replace(y_test=graded.y_test.sample(frac=1, random_state=0).to_numpy())
    before, after = graded.mine(kind=kind), shuffled.mine(kind=kind)
    assert texts(before) == texts(after)
    assert [ruleset.train for ruleset in before.rulesets] == [ruleset.train for ruleset in after.rulesets]
    assert before.message.startswith("On Test, the") and "sequential list" in before.message
    assert after.message.startswith("The model scores no better than near chance")
    assert "No rule was confirmed on 3,000 Test rows" in after.message


@pytest.mark.parametrize(("max_rules", "max_conditions"), [(1, 1), (3, 2), (10, 4)])
def test_limits_on_rules_and_conditions(graded, max_rules, max_conditions):
    for ruleset in graded.mine(max_rules=max_rules, max_conditions=max_conditions).rulesets:
        assert [rule.rank for rule in ruleset] == list(range(1, len(ruleset) + 1))
        assert 0 < len(ruleset) <= max_rules
        assert all(len(rule.conditions) == len(rule.columns) <= max_conditions for rule in ruleset)


def test_standalone_rules_pass_their_gates_in_rank_order_and_differ(graded):
    ruleset = graded.extract(min_lift=2, min_support=50, min_precision_lower=0.5)
    assert len(ruleset) > 3
    for rule in ruleset.with_alternatives:
        assert rule.train.lift >= 2 and rule.train.support >= 50 and rule.train.precision_lower >= 0.5
    bounds = [rule.train.precision_lower for rule in ruleset]
    assert bounds == sorted(bounds, reverse=True)
    fired = ruleset.fires(graded.X).astype(int)
    both = fired.T @ fired
    assert (np.triu(both / (both.diagonal()[:, None] + both.diagonal() - both), 1) < 0.6).all()


def test_no_rules_is_a_result_that_names_the_gate(graded):
    result = graded.mine(min_lift=50, engine="positive_miner")
    assert len(result.rulesets[0]) == 0 and "min_lift=50" in result.outcomes[0].reason
    assert result.rulesets[0].to_dataframe().shape[0] == 0
    no_splits = graded._replace(model=tables.fit(graded.X, graded.y, min_child_samples=10**6))
    assert all("no split" in outcome.reason for outcome in no_splits.mine().outcomes)


def test_kind_model_mirrors_a_small_tree_exactly():
    X, rng = tables.customers()
    X = X.drop(columns="plan")
    y = rng.random(len(X)) < X.age * X.spend * 1.5
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
    ruleset = extract_rules(tree, X, y, config=RulesConfig(kind="model", engine="sequential"))
    assert (ruleset.fires(X).any(axis=1) == tree.predict(X)).all()
    assert ruleset.train.agreement.f1 == 1 > ruleset.train.f1


def test_kind_model_reports_agreement_on_test(graded):
    ruleset = graded.extract(kind="model", engine="sequential", score_threshold=0.3)
    decided = graded.model.predict_proba(graded.X_test)[:, 1] >= 0.3
    assert ruleset.test.agreement.f1 == pytest.approx(
        f1_score(decided, ruleset.fires(graded.X_test).any(axis=1))
    )
    for rule in ruleset:
        assert rule.test_agreement.precision == pytest.approx(decided[rule.fires(graded.X_test)].mean())
    flagged = ruleset.flags(graded.X_test)
    assert (
        f"It flags {flagged[decided].mean():.1%} of the rows that the model flags there, and the model agrees "
        f"with {decided[flagged].mean():.1%} of its flags."
    ) in headline([ruleset])


def test_a_model_that_never_predicts_the_class_is_mirrored_at_the_base_rate(graded):
    timid = graded._replace(model=tables.fit(graded.X, graded.y, learning_rate=0.001))
    ruleset = timid.extract(kind="model")
    scores = timid.model.predict_proba(graded.X)[:, 1]
    assert (
        (scores > ruleset.score_threshold).mean()
        < graded.y.mean()
        <= (scores >= ruleset.score_threshold).mean()
    )
    assert len(ruleset) and "flags the Train base rate" in ruleset.notes[-1]


def test_readable_bounds_select_the_train_rows_of_the_models_bounds(graded):
    exact, short = graded.extract(kind="model", exact_bounds=True), graded.extract(kind="model")
    assert (exact.fires(graded.X) == short.fires(graded.X)).all()
    thresholds = {*read_model(graded.model, graded.X).threshold, None}
    for rule in exact:
        assert all({c.low, c.high} <= thresholds for c in rule.conditions if isinstance(c, Interval))
    assert sum(len(rule.text) for rule in short) < sum(len(rule.text) for rule in exact)


def test_unlabelled_rows_are_counted_apart_and_a_new_class_is_a_miss(planted):
    y, y_test = planted.y.copy(), planted.y_test.copy()
    y.iloc[:100], y_test.iloc[:50], y_test.iloc[50:150] = None, " ", "Maybe"
    ruleset = planted._replace(y=y, y_test=y_test).extract()
    assert (ruleset.train.rows, ruleset.train.unlabelled_rows, ruleset.test.unlabelled_rows) == (
        2900,
        100,
        50,
    )
    fired = ruleset.rules[0].fires(planted.X_test)
    assert ruleset.rules[0].test.fp == (fired & y_test.isin(["No", "Maybe"])).sum()


def test_held_out_rows_that_repeat_mining_rows_are_reported(graded):
    leaky = graded._replace(X_test=pd.concat([graded.X[:7], graded.X_test[7:]]))
    assert leaky.extract().notes[0].startswith("7 of the 3,000 Test rows repeat")
    assert graded.extract().notes == ()


def test_the_library_never_splits_unasked_and_changes_nothing(graded):
    X = graded.X.copy()
    result = mine_rules(graded.model, X, graded.y)
    assert [(s.holdout_basis, s.test, s.rules[0].holds_up) for s in result.rulesets] == [
        ("none", None, None)
    ] * 2
    pd.testing.assert_frame_equal(X, graded.X)
    assert RuleSet.from_json(result.rulesets[0].to_json()) == result.rulesets[0]


def test_threads_change_no_rule():
    case = tables.graded(rows=44_000)
    one, several = case.mine(class_workers=1), case.mine(class_workers=4)
    assert [s.rules for s in one.rulesets] == [s.rules for s in several.rulesets]
    assert [s.ruleset_id for s in one.rulesets] == [s.ruleset_id for s in several.rulesets]


def test_the_cache_follows_content(graded, tmp_path):
    options = {"cache_dir": tmp_path}
    first = graded.mine(options)
    again = graded._replace(X=graded.X.copy(), model=tables.fit(graded.X, graded.y)).mine(
        options, time_budget_s=99
    )
    assert (first.cached, again.cached, again.rulesets) == (False, True, first.rulesets)
    assert graded.mine(options, engine="sequential", min_lift=3).cached

    moved = graded.X.copy()
    moved.iloc[0, 0] += 1e-9
    changes = [
        graded._replace(X=moved),
        graded._replace(y_test=1 - graded.y_test),
        graded._replace(model=tables.fit(graded.X, graded.y, learning_rate=0.11)),
    ]
    assert not any(changed.mine(options).cached for changed in changes)
    assert not graded.mine(options, max_conditions=3).cached


def test_a_damaged_cache_entry_is_mined_again(graded, tmp_path):
    first = graded.extract({"cache_dir": tmp_path})
    [entry] = tmp_path.iterdir()
    entry.write_text(entry.read_text().replace('"tp":', '"tp":1', 1))
    assert graded.extract({"cache_dir": tmp_path}) == first


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"engine": ("sequential",)}, "call mine_rules"),
        ({}, {"target_class": "yes please"}, "not a class"),
        ({}, {"exclude_columns": ["Age"]}, "Did you mean 'age'"),
        ({"y_test": [0, 1]}, {}, "3,000 rows but 2 labels"),
        ({"y_test": None}, {}, "Pass both"),
    ],
)
def test_bad_input_names_its_cause(graded, change, settings, message):
    with pytest.raises(RulewoodError, match=message):
        graded._replace(**change).extract(**settings)


@pytest.mark.parametrize("engine", ENGINES)
def test_excluded_columns_are_in_no_rule(graded, engine):
    ruleset = graded.extract(engine=engine, exclude_columns=["age", "plan"])
    assert len(ruleset) > 1
    assert not {"age", "plan"} & {name for rule in ruleset.with_alternatives for name in rule.columns}


def test_a_twin_column_gives_an_alternative_and_not_a_second_rule():
    X, rng = tables.customers()
    X["months"] = (X.age * 12 + rng.normal(0, 0.2, len(X))).round(1)
    ruleset = tables.halves(X, rng.random(len(X)) < np.where(X.age > 0.8, 0.8, 0.05)).extract()
    assert ruleset.rules[0].columns == ("age",)
    [twin] = [other for other in ruleset.rules[0].alternatives if other.columns == ("months",)]
    assert twin.test.precision > 0.7 and twin.holds_up == "holds_up" and twin.reliable is None
    assert not any(rule.columns == ("months",) for rule in ruleset)


@pytest.mark.parametrize("engine", MODEL_ENGINES)
def test_a_stopped_search_gives_its_best_so_far_and_says_why(graded, engine, tmp_path):
    options = {"cache_dir": tmp_path}
    counted = graded.mine(options, engine=engine, max_candidates=4)
    assert counted.outcomes[0].stopped == "max_candidates" and counted.outcomes[0].n_rules > 0
    assert graded.mine(options, engine=engine, max_candidates=4).cached

    timed = graded.mine(options, engine=engine, time_budget_s=1e-9)
    assert timed.outcomes[0].stopped == "time_budget" and timed.outcomes[0].n_rules > 0
    whole = graded.mine(options, engine=engine, time_budget_s=None)
    assert (whole.cached, whole.outcomes[0].stopped) == (False, None)
    assert whole.rulesets[0].ruleset_id != timed.rulesets[0].ruleset_id


def test_max_trees_limits_the_splits_and_not_the_decisions(graded):
    ruleset = graded.extract(engine="sequential", kind="model", max_trees=1, exact_bounds=True)
    ensemble = read_model(graded.model, graded.X)
    first_tree = {*ensemble.threshold[: ensemble.tree_start[1]], None}
    bounds = {
        bound
        for rule in ruleset
        for c in rule.conditions
        if isinstance(c, Interval)
        for bound in (c.low, c.high)
    }
    assert bounds <= first_tree
    assert ruleset.train.agreement.base_rate == pytest.approx(graded.model.predict(graded.X).mean())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["business", "model"])
def test_measuring_later_gives_the_same_numbers(graded, engine, kind):
    unchecked = extract_rules(graded.model, graded.X, graded.y, config=RulesConfig(engine=engine, kind=kind))
    later, at_once = (
        measure_holdout(unchecked, graded.X_test, graded.y_test, model=graded.model),
        graded.extract(engine=engine, kind=kind),
    )
    assert (later.rules, later.test, later.holdout_basis) == (at_once.rules, at_once.test, "provided")
    without_model = measure_holdout(at_once, graded.X_test, graded.y_test)
    assert [rule.test for rule in without_model] == [rule.test for rule in at_once]
    assert without_model.test.model_average_precision is without_model.rules[0].test_agreement is None


def test_measuring_on_labels_spelled_otherwise_is_refused(planted):
    with pytest.raises(RulewoodError, match="Spell the labels"):
        measure_holdout(planted.extract(), planted.X_test, planted.y_test.str.lower())


def test_without_a_model_one_is_trained_unless_the_engine_is_a_learner(planted):
    learned, mined = (planted._replace(model=None).extract(engine=name) for name in ("ripper", "sequential"))
    assert (learned.route, mined.route) == (None, "fitted_to_labels")
    assert learned.test.accuracy > 0.75
    assert mined.test.f1 == pytest.approx(planted.extract(engine="sequential").test.f1, abs=0.05)


@pytest.mark.parametrize("kind", ["business", "model"])
@pytest.mark.parametrize("first_label", [0, 1])
def test_a_mask_may_stand_for_either_class_of_the_model(graded, kind, first_label):
    model = tables.fit(graded.X, graded.y + first_label)
    for label in (0, 1):
        masked = tables.Case(model, graded.X, graded.y == label, graded.X_test, graded.y_test == label)
        by_class = graded.extract(engine="sequential", kind=kind, target_class=label)
        by_mask = masked.extract(engine="sequential", kind=kind)
        assert by_mask.test.model_average_precision == pytest.approx(by_class.test.model_average_precision)
        assert [rule.conditions for rule in by_mask] == [rule.conditions for rule in by_class]


def test_a_regressor_that_is_lower_on_the_class_is_turned_round(graded):
    model = DecisionTreeRegressor(max_depth=6).fit(graded.X[["age"]], 100 * graded.X.age)
    case = tables.Case(model, graded.X, graded.X.age < 0.2, graded.X_test, graded.X_test.age < 0.2)
    ruleset = case.extract(kind="model", engine="sequential")
    assert ruleset.rules[0].test.precision > 0.9 and ruleset.test.model_average_precision > 0.95
    assert measure_holdout(ruleset, case.X_test, case.y_test, model=model).test == ruleset.test


def test_labels_that_would_be_paired_or_spelled_wrongly_are_refused(planted):
    with pytest.raises(RulewoodError, match="same index in another order"):
        planted._replace(y_test=planted.y_test.sample(frac=1, random_state=0)).extract()
    with pytest.raises(RulewoodError, match="Spell the labels"):
        planted._replace(y_test=planted.y_test.str.lower()).extract()


def test_measuring_later_remembers_the_group(graded):
    case = graded._replace(
        X=graded.X.assign(shop=graded.X.index), X_test=graded.X_test.assign(shop=graded.X_test.index // 50)
    )
    ruleset = case.extract({"group_column": "shop"})
    assert measure_holdout(ruleset, case.X_test, case.y_test).rules[0].test == ruleset.rules[0].test
    with pytest.raises(RulewoodError, match="no column 'shop'"):
        measure_holdout(ruleset, graded.X_test, graded.y_test)


def test_a_learner_mines_neither_weights_nor_ids(planted):
    X = planted.X.assign(
        weight=np.where(planted.y == "Yes", 1, 10), customer_id=planted.y.rank(method="first").astype(int)
    )
    ruleset = extract_rules(None, X, planted.y, config=RulesConfig(engine="ripper", weight_column="weight"))
    assert len(ruleset) > 1 and not {"weight", "customer_id"} & {
        name for rule in ruleset for name in rule.columns
    }
