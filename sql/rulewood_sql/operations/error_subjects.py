"""Kind `errors`: choosing rows that a stored model did not train on, with its scores for them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from rulewood.config import RulesConfig
from rulewood.error_settings import of_outcomes, positive_class
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.repeats import row_hashes
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns
from rulewood.rules.error_summary import ERRORS, RIGHT
from rulewood_sql.operations.batch_subject import batch_roles
from rulewood_sql.operations.subjects import Sides, Subject, mined_features, scoped_subject, stored_rows
from rulewood_sql.store.catalog import Batch
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import release_rows

# A cached answer must not wait for the code that reads trees.
if TYPE_CHECKING:
    from rulewood.arrays import Bools
    from rulewood.dataset import Dataset, Rows

# With fewer distinct rows than this share, equal rows are natural, and no sign that one was trained on.
_MOSTLY_DISTINCT = 0.5


def error_subjects(model: StoredModel, config: RulesConfig, batch: Batch | None) -> list[Subject]:
    """Missed positives and false alarms. Raises, saying what to give, if no rows are known to be new to the model."""
    record = model.record
    if not record.has_labels:
        raise RulewoodError(
            f"{model.entry.name!r} has no labels, so its errors are unknown. Add it again with the column of true "
            "outcomes as target, and ",
            Keyword("replace"),
            ".",
        )
    rows = _own_rows_in_words(model) if batch is None else _batch_in_words(model, batch)
    positive = positive_class(record.labels, record.positive_label, config)

    @cache
    def datasets(carried: tuple[str, ...]) -> dict[str, Dataset]:
        return _datasets(model, config, batch, carried)

    def sides(error: str, carried: Collection[str]) -> Sides:
        found = datasets(tuple(carried))[error]
        assert found.test is not None
        return Sides(found.train, found.test, found.notes)

    return [
        scoped_subject(
            model,
            of_outcomes(config),
            rows=f"the rows {'with' if of_positives else 'without'} the class {positive!r} among {rows}",
            batches=[batch] if batch else [],
            asked=batch,
            classes=(RIGHT, error),
            default_class=error,
            sides=partial(sides, error),
            key=(positive, config.score_threshold),
        )
        for error, of_positives in zip(ERRORS, (True, False), strict=True)
    ]


def _saw_no_rows(model: StoredModel) -> bool:
    """Whether the model was added with `model_saw_rows=False`, and with no holdout."""
    source = model.record.kinds["model"]
    return source.trees == "imported" and source.holdout_basis == "split"


def _own_rows_in_words(model: StoredModel) -> str:
    record, name = model.record, model.entry.name
    by_batch = "store newer labelled rows with score_data, and name them as ", Keyword("batch", "NAME"), "."
    if record.large:
        raise RulewoodError(f"{name!r} holds only a sample of its rows. For kind 'errors', ", *by_batch)
    if record.kinds["model"].holdout_basis not in ("provided", "split"):
        raise RulewoodError(
            f"Kind 'errors' needs rows that the model did not train on, and it may have seen all those of {name!r}. "
            "Add it again with such rows as holdout, or with ",
            Keyword("model_saw_rows", False),
            " if it saw none of these; or ",
            *by_batch,
        )
    return "the model's Train and Test rows" if _saw_no_rows(model) else "the model's Test rows, split anew"


def _batch_in_words(model: StoredModel, batch: Batch) -> str:
    if not batch.n_labelled:
        raise RulewoodError(
            f"The batch {batch.name!r} has no labels, so the model's errors on it are unknown. Give it to "
            "score_data again with its target, and ",
            Keyword("replace"),
            ".",
        )
    if batch.predates_model:
        raise RulewoodError(
            f"The batch {batch.name!r} was stored before this model, which may have trained on it. If it did not, "
            "give score_data those rows under a new batch name."
        )
    return f"the batch {batch.name!r}, split anew"


def _datasets(
    model: StoredModel, config: RulesConfig, batch: Batch | None, carried: Collection[str]
) -> dict[str, Dataset]:
    from rulewood.dataset import Dataset
    from rulewood.model_errors import error_datasets, held_out_errors
    from rulewood_sql.sources.batch_splitting import split_batch

    record, rows = model.record, stored_rows(model, batch, carried)
    release_rows()
    if batch is None:
        rows, notes = replace(rows, scores=model.stored_scores("model")), list[str]()
        # Train rows that the model saw show nothing of its errors.
        train, test = rows.taken(model.is_train & _saw_no_rows(model)), rows.taken(model.is_test)
    else:
        rows, notes = _unseen_batch_rows(model, batch, rows, config)
        split = split_batch(rows.frame, rows.labels, batch_roles(model, batch), None)
        train, test, notes = rows.taken(split.is_train), rows.taken(split.is_test), [*split.notes, *notes]
    del rows
    features, labels = mined_features(model), record.labels
    unseen = Dataset(
        features, None, labels, record.positive_label, train, test, "split", "", record.group_column
    )
    found = (error_datasets if batch or _saw_no_rows(model) else held_out_errors)(unseen, config)
    read = "the batch's" if batch else "the model's Test"
    notes.append(f"This shows {read} labels, so test_rule gives new rules no verdict on those rows.")
    return {error: replace(each, notes=(*each.notes, *notes)) for error, each in found.items()}


def _unseen_batch_rows(
    model: StoredModel, batch: Batch, rows: Rows, config: RulesConfig
) -> tuple[Rows, list[str]]:
    """Add the scores. Rows without one, or that the model may have seen, lose their label, with a note."""
    from rulewood.models import Scores

    scorer = model.new_outputs
    if scorer.outputs is None:
        raise RulewoodError(
            f"The model's scores cannot be computed for the batch {batch.name!r}. Add the model with its scores in "
            "a column, as score_column, and give each batch that column."
        )
    if "_predicted" not in scorer.names and config.score_threshold is None:
        raise RulewoodError(
            "The model decides by a cut of its own, which is not stored. Give it as score_threshold."
        )
    outputs = scorer.outputs(model.batch_rows(batch, scorer.reads)[0])
    labelled, scored = rows.labels != NO_LABEL, np.isfinite(outputs.scores).all(axis=1)
    if not (labelled & scored).any():
        raise RulewoodError(
            f"The batch {batch.name!r} has no scores. Give it to score_data again with the column "
            f"{model.record.score_column!r}, and ",
            Keyword("replace"),
            ".",
        )
    seen = _may_have_seen(model, rows)
    if not (kept := labelled & scored & ~seen).any():
        raise RulewoodError(
            f"The model may have trained on every row of the batch {batch.name!r}. Give newer rows."
        )
    left_out = {"have no score": ~scored, "repeat a row that the model may have trained on": seen}
    notes = [
        f"{count:,} labelled rows are left out, as they {why}."
        for why, which in left_out.items()
        if (count := np.count_nonzero(which & labelled))
    ]
    scores = Scores(outputs.classes, outputs.scores.__getitem__)
    return replace(rows, labels=np.where(kept, rows.labels, NO_LABEL), scores=scores), notes


def _may_have_seen(model: StoredModel, rows: Rows) -> Bools:
    """Mark the rows that equal, in every feature, one that the model may have trained on."""
    own = stored_rows(model, None)
    if model.record.kinds["model"].holdout_basis != "split_model_may_have_seen":
        own = own.taken(model.is_train & (not _saw_no_rows(model)))
    names = [each.name for each in mined_features(model)]
    distinct = np.unique(row_hashes(Columns(own.frame), names))
    is_telling = len(distinct) > _MOSTLY_DISTINCT * len(own.frame)
    return np.asarray(np.isin(row_hashes(Columns(rows.frame), names), distinct) & is_telling)
