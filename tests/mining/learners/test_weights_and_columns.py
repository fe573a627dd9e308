"""`sample_weight`, and rules as columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulewoodError, learners

WEIGHTED = [
    learners.ScorecardClassifier(max_rules=3),
    learners.ScorecardClassifier(make_pipeline(DecisionTreeClassifier(max_depth=2)), max_rules=3),
    learners.AllClassRuleClassifier(max_rules=3),
    learners.RipperClassifier(),
    learners.SequentialCoveringClassifier(),
    learners.C45RulesClassifier(),
    learners.CBAClassifier(),
    learners.FERLClassifier(),
    learners.StumpTreeClassifier(max_depth=2),
]
UNWEIGHTED = [learners.ConformalClassifier(), learners.StumpTreeCluster(max_depth=2)]
X = pd.DataFrame(np.random.default_rng(0).integers(0, 10, (400, 2)), columns=["debt", "sample_weight"])
Y = (X["debt"] > 4).to_numpy()


@pytest.mark.parametrize("estimator", WEIGHTED, ids=lambda each: type(each).__name__)
def test_the_heavier_rows_decide(estimator):
    # The lighter rows are the more numerous, and say the opposite.
    heavy = np.arange(len(X)) < 150
    fitted = clone(estimator).fit(X, heavy == Y, sample_weight=np.where(heavy, 9.5, 0.1))
    assert (fitted.predict(X) == Y).mean() > 0.85
    assert fitted.predict_proba(X)[Y, 1].mean() > 0.7
    assert fitted.n_features_in_ == 2


def test_counts_are_repeated_rows_even_for_a_bootstrap():
    counts, learner = np.arange(len(X)) % 3, learners.FERLClassifier(split_mode="learned")
    repeated = clone(learner).fit(X.loc[X.index.repeat(counts)], Y.repeat(counts))
    assert (learner.fit(X, Y, counts).predict_proba(X) == repeated.predict_proba(X)).all()


def test_counts_stand_for_rows():
    cells = X.assign(y=Y)[["debt", "y"]].value_counts().reset_index()
    fitted = learners.C45RulesClassifier().fit(cells[["debt"]], cells["y"], sample_weight=cells["count"])
    assert (fitted.predict(X[["debt"]]) == Y).all()
    assert fitted.class_counts_.sum() == len(X)


@pytest.mark.parametrize("estimator", UNWEIGHTED, ids=lambda each: type(each).__name__)
def test_weights_are_refused_where_they_mean_nothing(estimator):
    with pytest.raises(RulewoodError, match="takes no sample_weight"):
        estimator.fit(X, Y, sample_weight=np.ones(len(X)))


@pytest.mark.parametrize(
    "estimator",
    [*WEIGHTED, *UNWEIGHTED, learners.StumpTreeRegressor(max_depth=2)],
    ids=lambda each: type(each).__name__,
)
def test_rules_are_columns_in_a_pipeline(estimator):
    pipeline = make_pipeline(clone(estimator), LogisticRegression()).set_output(transform="pandas").fit(X, Y)
    columns = pipeline[0].transform(X)
    rules = getattr(pipeline[0], "estimator_", pipeline[0]).rules_
    assert list(columns) == list(pipeline[-1].feature_names_in_) and columns.columns.is_unique
    assert columns.to_numpy().T.tolist() == [rule.fires(X).tolist() for rule in rules]


def test_names_pass_through_a_step_that_gives_arrays():
    pipeline = make_pipeline(SimpleImputer(), learners.StumpTreeClassifier(max_depth=1)).fit(X, Y)
    names = pipeline.get_feature_names_out()
    assert [name.split()[0].strip("(") for name in names] == ["debt", "debt"]
    assert pipeline.transform(X).T.tolist() == [(~Y).tolist(), Y.tolist()]
