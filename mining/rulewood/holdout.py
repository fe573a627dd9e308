"""Measuring a rule set on held-out rows, after it was mined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rulewood.cache import ID_DIGITS
from rulewood.dataset import check_same_order, check_spelling, scored_rows, unscored_rows
from rulewood.errors import RulewoodError
from rulewood.frames.targets import encode_labels
from rulewood.hashing import content_hash
from rulewood.models import open_model
from rulewood.notes import without_test_notes
from rulewood.rules import Label, RuleSet
from rulewood.rules.columns import as_frame
from rulewood.scoring.evaluate import RowCounter, evaluate
from rulewood.scoring.significance import adjust_p_values
from rulewood.scoring.truth import Side


def measure_holdout(
    ruleset: RuleSet,
    X: Any,
    y: Any,
    *,
    model: Any = None,
    group_column: str | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    X_train: Any = None,
    y_train: Any = None,
) -> RuleSet:
    """Measure a set again, with these rows as Test. Neither the search nor the model may have seen them.

    P-values are adjusted over this set alone. `model` adds its own average precision, and for kind `model` the
    agreement with it. `group_column` is by default the one that the set was mined with. Give the mining rows as
    `X_train` and `y_train` if they may share groups or copies with these, so that verdicts allow for it.
    """
    if (X_train is None) != (y_train is None):
        raise RulewoodError("X_train and y_train go together. Pass both, or neither.")
    group_column = group_column or ruleset.group_column
    given = [(X, y)] if X_train is None else [(X, y), (X_train, y_train)]
    own = [rule.target_class for rule in ruleset] if ruleset.target_class is None else [ruleset.target_class]
    for frame, target in given:
        check_same_order(frame, target)
        check_spelling(own, encode_labels(target)[0])
    classes, codes = encode_labels(*(target for _, target in given), own)
    fitted = None
    if model is not None:
        fitted = open_model(model, X, y=y, class_labels=class_labels, missing_value=missing_value)
    sides: list[Side] = []
    content: list[Any] = []
    for (frame, _), labels in zip(given, codes, strict=False):
        if fitted is None:
            rows = unscored_rows(as_frame(frame, ruleset.feature_columns), labels)
        else:
            rows = scored_rows(fitted, frame, labels)
        sides.append(Side(rows, ruleset.target_class, classes, group_column, ruleset.score_sign))
        content += [rows.frame, labels]
    digest = fitted.ensemble.digest if fitted else None
    unmeasured = replace(
        ruleset,
        ruleset_id=content_hash(ruleset.ruleset_id, *content, classes, group_column, digest)[:ID_DIGITS],
        holdout_basis="provided",
        group_column=group_column,
        notes=without_test_notes(ruleset.notes),
    )
    test, train = sides[0], sides[1] if X_train is not None else None
    # Without a model, the rows need hold only the columns that the rules read.
    features = [name for name in ruleset.feature_columns if all(name in f.columns for f in content[::2])]
    counter = RowCounter(train, test, ruleset.config, features, ruleset.score_threshold)
    return adjust_p_values([evaluate(unmeasured, counter.count(unmeasured))])[0]
