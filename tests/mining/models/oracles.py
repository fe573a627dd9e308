"""Each library's own leaves for a frame, where that takes more than one call."""

from copy import deepcopy

import numpy as np


def member_leaves(model, rows):
    """For AdaBoost, bagging and gradient boosting."""
    members = model.estimators_.ravel() if hasattr(model, "init_") else model.estimators_
    subsets = getattr(model, "estimators_features_", [slice(None)] * len(members))
    pairs = zip(members, subsets, strict=True)
    return np.column_stack([member.apply(rows.to_numpy(float)[:, columns]) for member, columns in pairs])


def histogram_leaves(model, rows):
    """A copy of the model predicts with one round at a time, whose values are its node numbers."""
    numbered, leaves = deepcopy(model), []
    numbered._baseline_prediction[:] = 0
    for one_round in list(numbered._predictors):
        for predictor in one_round:
            predictor.nodes["value"] = np.arange(len(predictor.nodes))
        numbered._predictors = [one_round]
        leaves.append(getattr(numbered, "decision_function", numbered.predict)(rows))
    return np.column_stack(leaves)


def with_types_of(X, rows):
    """XGBoost refuses a category that it never saw, even one that no row holds."""
    return rows.astype(dict.fromkeys(X.select_dtypes("category"), object)).astype(X.dtypes.to_dict())
