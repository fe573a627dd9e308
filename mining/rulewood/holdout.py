"""Measuring a rule set on held-out rows, after it was mined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rulewood.cache import ID_DIGITS
from rulewood.config.keywords import checks_keywords
from rulewood.dataset import (
    check_same_order,
    check_spelling,
    labelled_rows,
    model_digest,
    model_doubts,
    scored_frames,
)
from rulewood.errors import RulewoodError
from rulewood.fairness.measure import probe, with_figures
from rulewood.frames.targets import encode_labels
from rulewood.hashing import content_hash
from rulewood.models import Scores, open_any_model
from rulewood.models.unlabelled import NO_TEST_LABELS_NOTE, decided_labels
from rulewood.notes import NO_LABELS, without_test_notes
from rulewood.rules import Label, RuleSet
from rulewood.rules.columns import as_frame, as_written_numbers
from rulewood.scoring.evaluate import RowCounter, evaluate
from rulewood.scoring.significance import adjust_p_values
from rulewood.scoring.truth import Side


@checks_keywords
def measure_holdout(
    ruleset: RuleSet,
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    scores: Any = None,
    group_column: str | None = None,
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    X_train: Any = None,
    y_train: Any = None,
    scores_train: Any = None,
) -> RuleSet:
    """Measure a set again, with these rows as Test. Neither the search nor the model may have seen them.

    Args:
        ruleset: The set to measure.
        X: The new Test rows.
        y: Their labels. Kind `model` needs none if you give the model or its scores.
        model: A fitted model. It adds its own average precision, and for kind `model` the agreement with it.
        scores: A model's output for `X`, in place of the model.
        group_column: The column of groups. By default it is the one that the set was mined with.
        class_labels, missing_value: As in `add_model`.
        X_train, y_train: The rows that were mined, and their labels. Give them if they may share groups or copies
            with `X`, so that the verdicts allow for it.
        scores_train: The model's output for `X_train`, if you give that and `scores`.

    Returns:
        A new `RuleSet` with Test numbers and verdicts. Its p-values are adjusted over this set alone.

    Raises:
        RulewoodError: The set is of kind `errors` or `change`, the rows lack a column that a rule reads, or an
            argument comes without its partner.

    Example:
        >>> from rulewood import measure_holdout
        >>> measured = measure_holdout(rules, X_test[:1000], y_test[:1000])
        >>> measured.test.rows, measured[0].holds_up
        (1000, 'holds_up')
    """
    if ruleset.describes:
        raise RulewoodError(f"Rules of kind {ruleset.kind!r} predict no label. Mine the new rows instead.")
    if (X_train is None or y is None) != (y_train is None):
        raise RulewoodError("X_train and y_train go together. Pass both, or neither.")
    has_model, has_labels = model is not None or scores is not None, y is not None
    if not has_labels and not (has_model and ruleset.kind == "model"):
        raise RulewoodError("Only kind 'model', with the model or its scores, needs no labels. Pass y.")
    if (scores is not None and X_train is not None) != (scores_train is not None):
        raise RulewoodError("With X_train, scores and scores_train go together. Pass all three.")
    group_column = group_column or ruleset.group_column
    tables, targets = ([X], [y]) if X_train is None else ([X, X_train], [y, y_train])
    own = [rule.target_class for rule in ruleset] if ruleset.target_class is None else [ruleset.target_class]
    for table, target, given in zip(tables, targets, (scores, scores_train), strict=False):
        check_same_order(table, target)
        check_same_order(table, given)
        if has_labels:
            check_spelling(own, encode_labels(target)[0])
    opened, digest = None, None
    answers: Sequence[Scores | None] = [None] * len(tables)
    if has_model:
        options: dict[str, Any] = {"class_labels": class_labels, "missing_value": missing_value}
        opened = open_any_model(model, X, y=y, scores=scores, ignored=[group_column], **options)
        frames, scored = scored_frames(opened, tables, scores_train)
        answers, digest = scored, model_digest(opened, frames, scored)
        if not has_labels:
            flagging = ruleset.target_class, ruleset.score_threshold, ruleset.score_sign
            targets = [decided_labels(s, len(f), *flagging) for f, s in zip(frames, scored, strict=True)]
    else:
        frames = [_with_numbers(table, ruleset) for table in tables]
    classes, codes = encode_labels(*targets, own)
    measured = [labelled_rows(*each, has_labels) for each in zip(frames, codes, answers, strict=False)]
    sides = [Side(rows, ruleset.target_class, classes, group_column, ruleset.score_sign) for rows in measured]
    content = [part for rows in measured for part in (rows.frame, rows.labels)]
    doubts = model_doubts(opened, measured[0], measured[0], classes) if opened else ()
    notes = (*doubts, *without_test_notes(ruleset.notes))
    if not has_labels and NO_LABELS not in ruleset.note_codes:
        notes = (NO_TEST_LABELS_NOTE, *notes)
    unmeasured = replace(
        ruleset,
        ruleset_id=content_hash(ruleset.ruleset_id, *content, classes, group_column, digest)[:ID_DIGITS],
        holdout_basis="provided",
        group_column=group_column,
        groups_recur=ruleset.groups_recur and group_column == ruleset.group_column,
        notes=tuple(dict.fromkeys(notes)),
    )
    test, train = sides[0], sides[1] if X_train is not None else None
    # Without a model, the rows need hold only the columns that the rules read.
    features = [name for name in ruleset.feature_columns if all(name in f.columns for f in frames)]
    counter = RowCounter(train, test, ruleset.config, features, ruleset.score_threshold)
    return adjust_p_values([_by_group(evaluate(unmeasured, counter.count(unmeasured)), counter, frames)])[0]


def _by_group(ruleset: RuleSet, counter: RowCounter, frames: Sequence[pd.DataFrame]) -> RuleSet:
    """Count the protected groups on the new rows. Where that cannot be done, the old Test figures go."""
    if ruleset.fairness is None:
        return ruleset
    counted = probe(ruleset)
    read = {name for rule in counted for name in rule.columns}
    if not ruleset.fairness.with_set_in_force and all(read <= set(frame.columns) for frame in frames):
        return with_figures(ruleset, counter.count(counted))
    note = "There are no figures by group: they need the protected columns, and a set that stands alone."
    return replace(ruleset, fairness=None, notes=(*ruleset.notes, note))


def _with_numbers(rows: Any, ruleset: RuleSet) -> pd.DataFrame:
    """The rows as a frame, with any written numbers read as the mined ones were."""
    frame = as_frame(rows, ruleset.feature_columns).copy(deep=False)
    for name, known in ruleset.number_formats:
        if name in frame.columns:
            frame[name] = as_written_numbers(frame[name], known)
    return frame
