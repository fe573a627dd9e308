"""`review_rules`: what each rule of a set is worth, how it holds over time, and how it differs from another."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rulewood.config.keywords import with_settings
from rulewood.errors import RulewoodError
from rulewood.review.findings import Period, Review
from rulewood.rules import RuleSet
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.books.fairness import with_fairness
from rulewood_sql.books.judging import count_version
from rulewood_sql.books.settings import amounts_text, followed_amounts
from rulewood_sql.operations.publishing import open_model, publish
from rulewood_sql.results.review import ReviewResult
from rulewood_sql.results.review_cards import review_result
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.reviewing import review_of
from rulewood_sql.tables.review_tables import with_review


def review_rules(
    store: Store,
    name: str,
    ruleset_id: str,
    against: str | None,
    period: Period | None,
    *,
    amounts: Mapping[str, Any],
    brief: bool,
) -> ReviewResult:
    """`amounts` has the weight and value settings, each None to follow the sets."""
    if not isinstance(ruleset_id, str):
        raise RulewoodError(
            "ruleset_id is the id of a set or the name of a book, as text. list_models has them."
        )
    model = open_model(store, name)
    ruleset = _one_set(model, ruleset_id)
    other = _one_set(model, against) if against else None
    followed = [each.config.value for each in (ruleset, other) if each is not None]
    value = with_settings(None, followed_amounts(model.record, followed, amounts)).value
    review = review_of(
        model, ruleset, other, period, value=value, count_try=partial(count_version, Evidence(model))
    )
    _publish(model, review)
    notes = [f"Measured with {amounts_text(value)}."] if value.amounts else []
    if period and value.weight_column:
        notes.append("The backtest counts rows, without the weight_column.")
    if ruleset.scope:
        notes.append(
            f"This set was mined on {ruleset.scope.rows}, but Train and Test here are the model's own rows, which "
            "may predate what it catches. A backtest flatters it on the rows that it was mined on."
        )
    if ruleset.kind == "model":
        notes.append("This set mirrors the model, but is reviewed against the labels.")
    reviewed = replace(ruleset, config=ruleset.config.model_copy(update={"value": value}))
    fairness = with_fairness(Evidence(model), reviewed).fairness
    return review_result(model.entry, review, notes, fairness, brief=brief)


def _one_set(model: StoredModel, reference: str) -> RuleSet:
    first, *others = model.predicting(reference, "A review")
    if others:
        ids = ", ".join(f"{each.ruleset_id} for {each.target_class!r}" for each in (first, *others[:9]))
        raise RulewoodError(f"{reference!r} has rules for several classes. Name one of its sets: {ids}.")
    return first


def _publish(model: StoredModel, review: Review) -> None:
    store = model.store
    with store.locked() as catalog:
        entry = catalog.entry(model.entry.name)
        if entry.content_id != model.entry.content_id:
            raise RulewoodError(f"The model {entry.name!r} was replaced during the review. Call again.")
        publish(store, catalog, catalog.with_entry(with_review(store, entry, model.entry, review)))
