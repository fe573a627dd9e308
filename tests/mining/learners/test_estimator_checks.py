import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewood.learners import (
    AllClassRuleClassifier,
    C45RulesClassifier,
    CBAClassifier,
    FERLClassifier,
    RipperClassifier,
    ScorecardClassifier,
    SequentialCoveringClassifier,
    StumpTreeClassifier,
    StumpTreeCluster,
    StumpTreeRegressor,
)


@parametrize_with_checks(
    [
        ScorecardClassifier(),
        RipperClassifier(),
        SequentialCoveringClassifier(),
        AllClassRuleClassifier(),
        C45RulesClassifier(),
        CBAClassifier(),
        StumpTreeClassifier(),
        StumpTreeRegressor(),
        StumpTreeCluster(),
        FERLClassifier(),
        FERLClassifier(split_mode="learned"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    if getattr(estimator, "split_mode", "") == "learned" and "sample_weight_equivalence" in repr(check):
        pytest.xfail(
            "The check shuffles the rows, which changes a bootstrap's draws with or without weights."
        )
    check(estimator)
