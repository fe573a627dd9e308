"""Models that another version of scikit-learn saved."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError
from rulewood.models.preprocessing.steps import is_a, parts_of

_SEARCHED_BYTES = 1 << 26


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
    """Find the other version in a pickle or a skops file, for a load that failed before any warning."""
    from joblib.compressor import _COMPRESSORS

    for compressor in _COMPRESSORS.values():
        if content.startswith(compressor.prefix):
            with suppress(Exception):  # A damaged file states no version.
                content = compressor.decompressor_file(io.BytesIO(content)).read(_SEARCHED_BYTES)
    found = re.search(rb"_sklearn_version.{1,200}?(\d+\.\d+\.\d+)", content, re.DOTALL)
    return {found[1].decode()} - {version("scikit-learn")} if found else set()


def try_out(model: Any) -> None:
    """Run a row of zeros through the model and its steps, to raise now if they lack what this version needs."""
    calls = [(part, "transform") for part in parts_of(model) if is_a(part, "TransformerMixin")]
    for part, method in [*calls, (model, "predict")]:
        if not (hasattr(part, "n_features_in_") and hasattr(part, method)):
            continue
        row = pd.DataFrame(
            np.zeros((1, part.n_features_in_)), columns=getattr(part, "feature_names_in_", None)
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                getattr(part, method)(row)
        except Exception as error:  # Any other error may only mean that the row does not suit it.
            if isinstance(error, AttributeError) and is_a(error.obj, "BaseEstimator"):
                raise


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
