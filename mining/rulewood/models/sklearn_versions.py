"""Models that another version of scikit-learn saved."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np

from rulewood.errors import RulewoodError
from rulewood.models.preprocessing.steps import is_a, parts_of


@contextmanager
def noting_versions() -> Iterator[set[str]]:
    """Collect the other versions that scikit-learn warns of while it restores estimators."""
    found: set[str] = set()
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield found
    finally:
        found.update(filter(None, (getattr(one.message, "original_sklearn_version", None) for one in caught)))


def stated_versions(content: bytes) -> set[str]:
    """Find the other version in a plain pickle or a skops file, for a load that failed before any warning."""
    found = re.search(rb"_sklearn_version.{1,200}?(\d+\.\d+\.\d+)", content, re.DOTALL)
    return {found[1].decode()} - {version("scikit-learn")} if found else set()


def version_advice(saved: set[str]) -> str:
    return (
        f"It was saved by scikit-learn {min(saved)}, and this is {version('scikit-learn')}. Install "
        f"scikit-learn=={min(saved)} beside Rulewood, which takes 1.5 or later, or fit the model again here."
    )


def check_meaning(model: Any) -> None:
    """Refuse a restored model that this scikit-learn would run without an error, but not as it was fitted."""
    for part in parts_of(model):
        is_real_boosting = is_a(part, "AdaBoostClassifier") and vars(part).get("algorithm") == "SAMME.R"
        if is_real_boosting and not hasattr(part, "_boost_real"):
            raise RulewoodError(
                "The AdaBoostClassifier was fitted with SAMME.R, by scikit-learn 1.5 or earlier. This is "
                f"{version('scikit-learn')}, which would give other predictions. Install scikit-learn 1.5 "
                "beside Rulewood, or fit the model again here."
            )
        is_tree = is_a(part, "DecisionTreeClassifier") and hasattr(part, "tree_")
        if is_tree and not hasattr(part, "monotonic_cst") and np.sum(part.tree_.value[:1, 0]) > 1.5:
            raise RulewoodError(
                "The trees were fitted by scikit-learn 1.3 or earlier, and hold counts where "
                f"{version('scikit-learn')} reads probabilities. Fit the model again here."
            )
