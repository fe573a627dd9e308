"""Measuring a rule set on held-out rows, after it was mined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rulewood.arrays import Floats, Ints
from rulewood.cache import ID_DIGITS
from rulewood.dataset import Rows, check_label_count, live_rows
from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import label_meaning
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
    agreement with it.
    """
    own = [rule.target_class for rule in ruleset] if ruleset.target_class is None else [ruleset.target_class]
    _check_spelling(own, encode_labels(y)[0])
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
    truth = side.truth(ruleset.config, ruleset.score_threshold)
    unmeasured = replace(
        ruleset,
        ruleset_id=content_hash(ruleset.ruleset_id, rows.frame, labels, classes, group_column, digest)[
            :ID_DIGITS
        ],
        holdout_basis="provided",
        notes=tuple(note for note in ruleset.notes if "Test rows" not in note),
    )
    tally = tally_set(ruleset, side.columns, truth)
    return adjust_p_values([with_test_numbers(unmeasured, tally, side.model_average_precision(truth))])[0]


def _check_spelling(own: Sequence[Label], found: Sequence[Label]) -> None:
    """Rows may lack a class. But "yes" for "Yes", or 1 for "Yes", would turn every hit into a miss."""
    meanings = {str(label_meaning(label)).casefold() for label in found}
    for label in own:
        other_type = bool(found) and isinstance(label, str) != isinstance(found[0], str)
        if label not in found and (other_type or str(label_meaning(label)).casefold() in meanings):
            raise RulewoodError(
                f"The rules are about the class {label!r}, but y holds {listing(found)}. "
                "Spell the labels as they were for mining."
            )


def no_scores(positions: Ints) -> Floats:
    raise RulewoodError("This needs the model's scores. Pass model=.")
