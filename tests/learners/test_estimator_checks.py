from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewood.learners import AllClassRuleClassifier, ScorecardClassifier


@parametrize_with_checks([ScorecardClassifier(), AllClassRuleClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
