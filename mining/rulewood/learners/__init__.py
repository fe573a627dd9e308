"""Rule learners as scikit-learn estimators."""

from rulewood.learners.all_class import AllClassRuleClassifier
from rulewood.learners.conformal import ConformalClassifier
from rulewood.learners.covering import RipperClassifier, SequentialCoveringClassifier
from rulewood.learners.crisp import C45RulesClassifier, CBAClassifier
from rulewood.learners.ferl import FERLClassifier
from rulewood.learners.scorecard import ScorecardClassifier
from rulewood.learners.stump_trees import StumpTreeClassifier, StumpTreeCluster, StumpTreeRegressor

__all__ = [
    "AllClassRuleClassifier",
    "C45RulesClassifier",
    "CBAClassifier",
    "ConformalClassifier",
    "FERLClassifier",
    "RipperClassifier",
    "ScorecardClassifier",
    "SequentialCoveringClassifier",
    "StumpTreeClassifier",
    "StumpTreeCluster",
    "StumpTreeRegressor",
]
