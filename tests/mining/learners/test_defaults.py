import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from rulewood import RulesConfig, extract_rules, learners
from rulewood.config import GROUP_OF
from rulewood.dataset import dataset_of
from rulewood.frames.features import feature_for
from rulewood.mine import mine_dataset
from rulewood.models.training import train_model

ENGINE_OF = {
    "AllClassRuleClassifier": {"engine": "all_class"},
    "C45RulesClassifier": {"engine": "c45rules"},
    "CBAClassifier": {"engine": "cba"},
    "FERLClassifier": {"engine": "ferl"},
    "RipperClassifier": {"engine": "ripper"},
    "ScorecardClassifier": {"engine": "scorecard"},
    "SequentialCoveringClassifier": {"engine": "ripper", "reduced_error_pruning": False, "max_rules": 200},
    "StumpTreeClassifier": {"engine": "stump_tree", "min_support": 1},
}
WITHOUT_ENGINE = {"ConformalClassifier", "StumpTreeCluster", "StumpTreeRegressor"}
SETTING_OF = {"random_state": "seed", "max_depth": "max_conditions"}
# `base_stumps` holds objects in an estimator, and names in a config. scikit-learn needs leaves of one row.
NO_SETTING = {
    "min_samples_leaf",
    "estimator",
    "fuzzy_partitions",
    "discount",
    "base_stumps",
    "max_leaf_nodes",
    "min_samples_split",
}
NAMES = sorted(set(learners.__all__) - WITHOUT_ENGINE)


@pytest.fixture(scope="module")
def rare():
    """The rare class is outnumbered everywhere, so the most accurate answer never predicts it."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.normal(size=2_000), "b": random.normal(size=2_000)}).round(2)
    X["plan"] = random.choice(["x", "y", "z"], 2_000)
    return X, (random.random(2_000) < np.where(X["a"] > 1, 0.35, 0.01)).astype(int)


@pytest.mark.parametrize("name", NAMES)
def test_an_estimator_has_the_defaults_of_its_engine(name):
    config = RulesConfig(**ENGINE_OF[name])
    for parameter, default in getattr(learners, name)().get_params().items():
        if parameter not in NO_SETTING:
            setting = SETTING_OF.get(parameter, parameter)
            group = getattr(config, GROUP_OF[setting]) if setting in GROUP_OF else config
            assert default == getattr(group, setting), parameter


@pytest.mark.parametrize("name", NAMES)
def test_an_estimator_gives_the_rules_of_its_engine_and_finds_a_rare_class(name, rare):
    X, y = rare
    estimator = getattr(learners, name)().fit(X, y)
    config = RulesConfig(**ENGINE_OF[name])
    if "estimator" in estimator.get_params():
        fitted = train_model(X, [feature_for(X[column]) for column in X], y, [0, 1])
        mined = mine_dataset(dataset_of(fitted, [(X, y)]), config).rulesets[0]
    else:
        mined = extract_rules(None, X, y, config=config)
    predicted = estimator.predict(X)
    if name == "StumpTreeClassifier":
        # It keeps a rule for each leaf, where the engine joins the leaves of one class.
        assert predicted.tolist() == [mined.rules[place].target_class for place in mined.first_match(X)]
    else:
        assert [rule.text for rule in estimator.rules_] == [rule.text for rule in mined]
    if name == "ScorecardClassifier":
        assert np.array_equal(predicted == 1, mined.flags(X))
    assert f1_score(y, predicted) > 0.8 * f1_score(y, X["a"] > 1)


def test_ferl_finds_a_class_that_no_single_term_favours():
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (2_000, 2)), columns=["a", "b"])
    y = (X["a"] & X["b"]).to_numpy() * (np.arange(2_000) % 10 < 6)
    assert f1_score(y, learners.FERLClassifier().fit(X, y).predict(X)) > 0.7


def test_a_scorecard_finds_a_rare_class_that_comes_first(rare):
    X, y = rare
    predicted = learners.ScorecardClassifier().fit(X, 1 - y).predict(X)
    assert f1_score(y, predicted == 0) > 0.8 * f1_score(y, X["a"] > 1)
