"""Measuring a rule set on held-out rows, after it was mined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rulewood.arrays import Floats, Ints
from rulewood.cache import ID_DIGITS
from rulewood.dataset import Rows, check_label_count, check_same_order, check_spelling, live_rows
from rulewood.errors import RulewoodError
from rulewood.frames.targets import encode_labels
from rulewood.hashing import content_hash
from rulewood.models import open_model
from rulewood.rules import Label, RuleSet
from rulewood.rules.columns import as_frame
from rulewood.scoring.measure import with_test_numbers
from rulewood.scoring.significance import adjust_p_values
from rulewood.scoring.tally import tally_set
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
) -> RuleSet:
    """The same rules, with these rows as Test. Neither the search nor the model may have seen them.

    P-values are adjusted over this set alone. `model` adds its own average precision, and for kind `model` the
    agreement with it. `group_column` is by default the one that the set was mined with.
    """
    group_column = group_column or ruleset.group_column
    check_same_order(X, y)
    own = [rule.target_class for rule in ruleset] if ruleset.target_class is None else [ruleset.target_class]
    check_spelling(own, encode_labels(y)[0])
    classes, (labels, _) = encode_labels(y, own)
    if model is None:
        rows, model_classes, digest = (
            Rows(as_frame(X, ruleset.feature_columns), labels, no_scores),
            None,
            None,
        )
        check_label_count(rows.frame, labels)
    else:
        fitted = open_model(model, X, y=y, class_labels=class_labels, missing_value=missing_value)
        rows, model_classes, digest = (
            live_rows(fitted, X, labels),
            fitted.ensemble.classes,
            fitted.ensemble.digest,
        )
    side = Side(rows, ruleset.target_class, classes, model_classes, group_column)
    side.score_sign = ruleset.score_sign
    truth = side.truth(ruleset.config, ruleset.score_threshold)
    unmeasured = replace(
        ruleset,
        ruleset_id=content_hash(ruleset.ruleset_id, rows.frame, labels, classes, group_column, digest)[
            :ID_DIGITS
        ],
        holdout_basis="provided",
        group_column=group_column,
        notes=tuple(note for note in ruleset.notes if "Test rows" not in note),
    )
    tally = tally_set(ruleset, side.columns, truth)
    return adjust_p_values([with_test_numbers(unmeasured, tally, side.model_average_precision(truth))])[0]


def no_scores(positions: Ints) -> Floats:
    raise RulewoodError("This needs the model's scores. Pass model=.")
