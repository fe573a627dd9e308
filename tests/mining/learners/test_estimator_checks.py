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
    check(estimator)
