"""The report on a stored model: which sets are reviewed for it, and against what. It stores nothing."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from rulewood.config.keywords import with_settings
from rulewood.errors import RulewoodError
from rulewood.frames.strays import are_usual
from rulewood.report.over_time import period_for
from rulewood.report.page import Reviewed
from rulewood.review.findings import Period, Review
from rulewood.rules import RuleSet
from rulewood_sql.books.evidence import rows_key
from rulewood_sql.books.ledger import Ledger
from rulewood_sql.books.settings import followed_amounts
from rulewood_sql.books.versions import ModelWithBooks
from rulewood_sql.exports.stored_report import stored_report
from rulewood_sql.operations.report_batches import batch_history
from rulewood_sql.results.review_cards import advice_sentences, comparison_sentences, decay_sentence
from rulewood_sql.store.events import event_times
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.reviewing import review_of

# Each review reads the rows, and a table with fifty classes has fifty lists.
_MOST_MINED_LISTS = 6
_MICROSECONDS_A_DAY = 86_400_000_000
_NOT_STORED = (
    "The report does not scan a table that stays in place. review_rules gives each rule's contribution."
)
_NOT_TRIED = "There is no verdict until review_rules has counted this version as a try on the Test rows."


def published_report(store: Store, model: str) -> str:
    stored = ModelWithBooks(store, store.catalog().entry(model))
    return report(stored, stored.published())


def report(model: StoredModel, rulesets: Sequence[RuleSet]) -> str:
    """Render the page, with a review of each book, of the first few lists, and of any set that was compared."""
    usable = [each for each in rulesets if each.rules and not (each.covers_all_classes or each.scope)]
    lists = [each.ruleset_id for each in usable if each.ordered and not each.name][:_MOST_MINED_LISTS]
    chosen = [each for each in usable if each.name or each.ruleset_id in lists or _old_set(model, each)]
    if model.record.large:
        reviews = {each.ruleset_id: Reviewed(notes=(_NOT_STORED,)) for each in chosen}
    else:
        days = _days_spanned(model) if chosen else None
        reviews = {each.ruleset_id: _reviewed(model, each, days) for each in chosen}
    return stored_report(model, rulesets, reviews, batch_history(model, rulesets))


def _last_asked(model: StoredModel, ruleset: RuleSet, table: str) -> str | None:
    """Find what `review_rules` was last given for this set: its `against` for swaps, its `period` for a backtest."""
    subjects = (each.subject.partition(" ") for each in reversed(model.entry.reviews) if each.table == table)
    return next((asked for reviewed, _, asked in subjects if reviewed == ruleset.ruleset_id), None)


def _old_set(model: StoredModel, ruleset: RuleSet) -> str | None:
    if asked := _last_asked(model, ruleset, "swaps"):
        return asked
    if ruleset.improvement:
        return ruleset.improvement.base
    has_earlier = ruleset.engine == "book" and (ruleset.version or 0) > 1
    return f"{ruleset.name}@{(ruleset.version or 0) - 1}" if has_earlier else None


def _days_spanned(model: StoredModel) -> float | None:
    if (name := model.record.time_column) is None:
        return None
    with model.reading():
        tables = [model.table([name])]
    for batch in model.entry.batches:
        with model.batch(batch) as folder:
            tables.append(folder.table([name]))
    parts = [event_times(table.column(1), name, model.date_order) for table in tables]
    known = np.concatenate([times[are_usual(times)] for times in parts])
    return float(np.ptp(known)) / _MICROSECONDS_A_DAY if len(known) else None


def _reviewed(model: StoredModel, ruleset: RuleSet, days: float | None) -> Reviewed:
    """Review one set. What cannot be done becomes a note, so that the rest of the page stands."""
    old, notes = None, []
    if reference := _old_set(model, ruleset):
        try:
            old = next(
                (each for each in model.rulesets(reference) if each.target_class == ruleset.target_class),
                None,
            )
        except RulewoodError as error:
            notes.append(f"It cannot be compared with {reference}. {error}")
    asked = cast(Period | None, _last_asked(model, ruleset, "backtest"))
    period = None if days is None else period_for(days, asked)

    def tries_so_far(version_key: str) -> int | None:
        tried = Ledger(model.store).spent(rows_key(model, None)).versions
        return len(tried) if version_key in tried else None

    try:
        followed = [each.config.value for each in (ruleset, old) if each is not None]
        value = with_settings(None, followed_amounts(model.record, followed, {})).value
        review = review_of(model, ruleset, old, period, value=value, count_try=tries_so_far)
    except RulewoodError as error:
        return Reviewed(notes=(*notes, f"It could not be reviewed. {error}"))
    improvement = ruleset.improvement if old is not None and _is_base(old, ruleset) else None
    return Reviewed(
        review,
        verdict=_verdict(review),
        effects={change.name: change for change in improvement.changes} if improvement else {},
        advice=" ".join(advice_sentences(review)),
        decay=decay_sentence(review.backtest) if review.backtest else "",
        notes=(*notes, *review.notes),
    )


def _is_base(old: RuleSet, new: RuleSet) -> bool:
    return new.improvement is not None and new.improvement.base in (
        old.ruleset_id,
        f"{old.name}@{old.version}",
    )


def _verdict(review: Review) -> str:
    if (comparison := review.comparison) is None:
        return ""
    sentences, paired = list(comparison_sentences(review, comparison)), comparison.paired
    if paired and paired.outcome == "no_verdict" and paired.tries is None:
        return f"{sentences[0]} {_NOT_TRIED}"
    return " ".join(sentences)
