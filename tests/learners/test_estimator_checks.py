from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewood.learners import (
    AllClassRuleClassifier,
    C45RulesClassifier,
    CBAClassifier,
    FERLClassifier,
    RipperClassifier,
    ScorecardClassifier,
    SequentialCoveringClassifier,
)


@parametrize_with_checks(
    [
        ScorecardClassifier(),
        RipperClassifier(),
        SequentialCoveringClassifier(),
        AllClassRuleClassifier(),
        C45RulesClassifier(),
        CBAClassifier(),
        FERLClassifier(),
        FERLClassifier(split_mode="learned"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
