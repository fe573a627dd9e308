"""Reading what stands between the user's columns and the trees: pipelines and dummy columns."""

from rulewood.models.preprocessing.steps import final_estimator

__all__ = ["final_estimator"]
