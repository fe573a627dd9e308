"""The trees inside wrappers that change a model's scores or decisions, but not its splits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.errors import RulewoodError, UnreadableModelError
from rulewood.frames.features import Feature
from rulewood.hashing import content_hash
from rulewood.models.ensemble import Ensemble
from rulewood.models.preprocessing.steps import is_a, split_pipeline
from rulewood.models.reader import starts
from rulewood.models.tree import NO_TEST


def is_wrapped(model: Any) -> bool:
    """Tell whether the model, or the end of its pipeline, calibrates another or moves its threshold."""
    final = split_pipeline(model)[1]
    return is_a(final, "CalibratedClassifierCV") or is_a(final, "BaseThresholdClassifier")


def members_of(model: Any) -> list[Any]:
    """Return each model inside the wrappers, as a pipeline of all the steps that lead to it."""
    from sklearn.pipeline import make_pipeline

    if not is_wrapped(model):
        return [model]
    steps, wrapper = split_pipeline(model)
    if hasattr(wrapper, "calibrated_classifiers_"):
        held = [member.estimator for member in wrapper.calibrated_classifiers_]
    elif is_a(wrapper, "CalibratedClassifierCV"):
        raise RulewoodError("The CalibratedClassifierCV is not fitted. Call its fit method first.")
    else:  # A FixedThresholdClassifier around a fitted model predicts without being fitted itself.
        held = [getattr(wrapper, "estimator_", wrapper.estimator)]
    members = [member for one in held for member in members_of(one)]
    return [make_pipeline(*steps, member) for member in members] if steps else members


def joined(parts: Sequence[Ensemble]) -> Ensemble:
    """Lay the trees of several members end to end."""
    if len(parts) == 1:
        return parts[0]
    features = _shared_features(parts)
    position = {feature.name: at for at, feature in enumerate(features)}
    tests = {test: at for at, test in enumerate(dict.fromkeys(one for part in parts for one in part.tests))}
    first_rounds = starts([int(part.tree_round.max()) + 1 for part in parts]).tolist()

    def renumbered(field: str, numbers: Sequence[list[int]], absent: int) -> Any:
        pairs = zip(parts, numbers, strict=True)
        return np.concatenate(
            [np.array([*new, absent], np.int32)[getattr(part, field)] for part, new in pairs]
        )

    kept = ["tree_class", "left", "right", "threshold", "missing_left", "value", "weight"]
    kept += ["leaf_class"] if parts[0].leaf_class is not None else []
    arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in kept}
    return replace(
        parts[0],
        features=features,
        digest=content_hash(*(part.digest for part in parts)),
        tree_start=starts(np.concatenate([np.diff(part.tree_start) for part in parts])),
        tree_round=np.concatenate([p.tree_round + at for p, at in zip(parts, first_rounds, strict=False)]),
        feature=renumbered("feature", [[position[name] for name in p.feature_names] for p in parts], -1),
        test=renumbered("test", [[tests[test] for test in part.tests] for part in parts], NO_TEST),
        tests=tuple(tests),
        library_id=None,
        **arrays,
    )


def _shared_features(parts: Sequence[Ensemble]) -> tuple[Feature, ...]:
    shared: dict[str, Feature] = {}
    for feature in (feature for part in parts for feature in part.features):
        known = shared.setdefault(feature.name, feature)
        if (known.kind, known.marker) != (feature.kind, feature.marker):
            raise UnreadableModelError(
                f"The wrapper's members read column {feature.name!r} in different ways. Fit it with "
                "ensemble=False."
            )
        shared[feature.name] = replace(known, labels=tuple(dict.fromkeys((*known.labels, *feature.labels))))
    return tuple(shared.values())
