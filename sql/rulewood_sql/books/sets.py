"""Building the published sets of a model's books, and keeping their p-values current."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from rulewood.cache import ID_DIGITS
from rulewood.errors import RulewoodError, listing
from rulewood.hashing import content_hash
from rulewood.rules import Columns, Label, Rule, RuleSet
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.truth import coded_labels, make_truth
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.books.fairness import with_fairness
from rulewood_sql.books.judging import (
    VERDICT_FIELDS,
    judge,
    rules_tried,
    with_tries,
    without_verdicts,
    written_set,
)
from rulewood_sql.books.language import read_rule
from rulewood_sql.store.book_files import rule_of, stored_rules
from rulewood_sql.store.book_records import AS_MINED, MANUAL, TEST, Book, BookRule
from rulewood_sql.store.catalog import Catalog, Entry, Published
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.sources import open_source

_MOST_PROBLEMS = 5
_MOST_RANKS = 8


class Unfit(RulewoodError):
    """A version of a book cannot be measured on the model's present rows."""


@dataclass(frozen=True)
class Measured:
    """The rules of one class, as `evaluate` leaves them."""

    ruleset: RuleSet
    label: Label
    stored: Sequence[BookRule]
    counts: Counts

    @property
    def content_id(self) -> str:
        return _content_id(self.ruleset)


def fitted(evidence: Evidence, stored: BookRule) -> Rule:
    """Make a stored rule one of this model. Raises with the reason if it does not fit."""
    rule, record, value = rule_of(stored), evidence.record, stored.value
    if barred := [
        name for name in rule.columns if name in (*record.protected_columns, *record.reading_protected)
    ]:
        raise RulewoodError(
            f"It reads {barred[0]!r}, which {evidence.closed[record.stored_name(barred[0])]}."
        )
    if gone := [name for name in rule.columns if name not in evidence.readable]:
        raise RulewoodError(f"The model has no feature {listing(gone)}.")
    amounts = filter(None, [value.weight_column, value.value_column])
    if gone := [name for name in amounts if name not in record.source_columns]:
        raise RulewoodError(f"The model has no column {listing(gone)}.")
    if stored.target_class not in record.labels:
        raise RulewoodError(f"The model has no class {stored.target_class!r}.")
    rule = replace(rule, target_class=record.labels[record.labels.index(stored.target_class)])
    if stored.read_for in ("", evidence.model.entry.content_id):
        return rule
    # What the SQL means depends on the types of its columns, which are another model's now.
    return replace(rule, conditions=read_rule(evidence, stored.where))


def _tried_out(evidence: Evidence, stored: BookRule) -> Rule:
    """As `fitted`, and also run the rule on the rows, as one that was not read for them needs."""
    rule, value = fitted(evidence, stored), stored.value
    if stored.read_for != evidence.model.entry.content_id:
        columns = Columns(
            evidence.frame([*rule.columns, *filter(None, [value.weight_column, value.value_column])])
        )
        rule.fires(columns)
        make_truth(columns, coded_labels(evidence.labels, evidence.record.labels, rule.target_class), value)
    return rule


def measure_version(evidence: Evidence, book: Book, number: int) -> tuple[list[Measured], list[str]]:
    """Count a version in one pass for each class. Also says which rules `manual` leaves out; no other book may."""
    try:
        rules = stored_rules(evidence.model.store, book, number)
    except RulewoodError as error:
        raise Unfit(str(error)) from None
    by_class: dict[Label, list[tuple[BookRule, Rule]]] = {}
    problems = []
    for stored in rules:
        try:
            rule = _tried_out(evidence, stored)
            by_class.setdefault(rule.target_class, []).append((stored, rule))
        except RulewoodError as error:
            left_out = f"The manual rule {stored.where[:100]!r} is kept but not published."
            problems.append(f"{left_out if book.is_manual else f'Rule {stored.name!r}:'} {str(error)[:300]}")
    if problems and not book.is_manual:
        raise Unfit(
            f"{book.name}@{number} is stored but not published, as {len(problems):,} of its rules cannot be "
            f"measured on this model. {' '.join(problems[:_MOST_PROBLEMS])}"
        )
    measured = []
    for label, members in by_class.items():
        own, readable = zip(*members, strict=True)
        ruleset = replace(written_set(evidence, readable, label, own[-1].value, book.name), version=number)
        [counts] = open_source(evidence.model).count([ruleset])
        measured.append(Measured(with_fairness(evidence, evaluate(ruleset, counts)), label, own, counts))
    return measured, problems[:_MOST_PROBLEMS]


def with_book_sets(evidence: Evidence, entry: Entry, names: Collection[str]) -> Entry:
    """Measure and judge the latest version of these books on the model's present rows, and cache their sets."""
    for book in (each for each in entry.books if each.name in names):
        try:
            book, rulesets = _built(evidence, book)
        except Unfit as unfit:
            book, rulesets = book.model_copy(update={"problems": (str(unfit),)}), []
        evidence.model.keep_cached(rulesets)
        # A book keeps its place among the published sets.
        fresh = {held.slot: held for held in map(Published.of, rulesets)}
        staying = {
            held.slot: held for held in entry.published if held.name != book.name or held.slot in fresh
        }
        entry = entry.with_book(book).model_copy(update={"published": tuple((staying | fresh).values())})
    return entry


def _built(evidence: Evidence, book: Book) -> tuple[Book, list[RuleSet]]:
    measured, problems = measure_version(evidence, book, len(book.versions))
    judged_on, ids, rulesets = dict(book.judged_on), dict(book.latest.ids), []
    for each in measured:
        ruleset, places = _judged(evidence, each, book)
        ruleset = replace(ruleset, notes=(*problems, *ruleset.notes))
        rulesets.append(ruleset := replace(ruleset, ruleset_id=_content_id(ruleset)))
        judged_on |= places
        ids.pop(ruleset.ruleset_id, None)
        ids[ruleset.ruleset_id] = each.label
    return Book(
        name=book.name,
        versions=(*book.versions[:-1], book.latest.model_copy(update={"ids": ids})),
        judged_on={name: rows for name, rows in judged_on.items() if rows != TEST},
        problems=tuple(problems),
    ), rulesets


def _content_id(ruleset: RuleSet) -> str:
    plain = replace(ruleset, rules=tuple(replace(rule, p_adjusted=None, reliable=None) for rule in ruleset))
    # The set of one class in `manual` keeps its id while rules of another class are kept.
    plain = replace(plain, version=None) if ruleset.engine == MANUAL else plain
    return content_hash(plain.to_json())[:ID_DIGITS]


def _judged(evidence: Evidence, measured: Measured, book: Book) -> tuple[RuleSet, dict[str, str | None]]:
    """Give a set its verdicts. Also returns, by rule, the rows that each rests on."""
    basis = evidence.model.entry.content_id, measured.ruleset.config.value.weight_column
    verdicts, on_test = {}, {}
    places: list[str | None] = [None] * len(measured.stored)
    for position, stored in enumerate(measured.stored):
        mined = stored.mined
        if mined and mined.holds_up and (mined.content_id, mined.weight_column) == basis:
            verdicts[position], places[position] = mined.model_dump(include=set(VERDICT_FIELDS)), AS_MINED
        else:
            # A rule picked after a look at the old Test labels may find those rows among the new Test rows.
            is_blind = book.judged_on.get(stored.name, TEST) in (TEST, AS_MINED)
            # One from a batch is about what the Test rows lack, or else they now hold the rows it was mined on.
            on_test[position] = is_blind and not (mined and (mined.holds_up is None or mined.batch))
    notes = list(measured.ruleset.notes if verdicts else ())
    for position, judgement in judge(evidence, measured.ruleset, measured.counts, on_test).items():
        verdicts[position] = {name: getattr(judgement.rule, name) for name in VERDICT_FIELDS}
        places[position] = judgement.judged_on
        notes += judgement.notes
    ruleset = without_verdicts(measured.ruleset)
    rules = tuple(replace(rule, **verdicts.get(position, {})) for position, rule in enumerate(ruleset))
    ruleset = replace(
        ruleset,
        rules=rules,
        notes=(*dict.fromkeys(notes), *_place_notes(places), *_batch_notes(measured.stored, places)),
    )
    return ruleset, {stored.name: rows for stored, rows in zip(measured.stored, places, strict=True)}


def _place_notes(places: Sequence[str | None]) -> list[str]:
    notes = []
    for rows in dict.fromkeys(each for each in places if each != TEST):
        ranks = [rank for rank, place in enumerate(places, 1) if place == rows]
        which = f"rule{'s' * (len(ranks) > 1)} {listing(ranks, _MOST_RANKS)}"
        if rows is None:
            notes.append(f"There is no verdict on {which} until score_data brings new labelled rows.")
        elif rows == AS_MINED:
            notes.append(f"The verdict on {which} is the one given when mined, and cost no try.")
        else:
            notes.append(f"The verdict on {which} rests on the batch {rows!r}.")
    return notes


def _batch_notes(rules: Sequence[BookRule], places: Sequence[str | None]) -> list[str]:
    ranks: dict[str, list[int]] = {}
    for rank, (rule, place) in enumerate(zip(rules, places, strict=True), 1):
        if place == AS_MINED and rule.mined and rule.mined.batch:
            ranks.setdefault(rule.mined.batch, []).append(rank)
    return [
        f"For rule{'s' * (len(own) > 1)} {listing(own, _MOST_RANKS)}, that verdict rests on the Test side of the "
        f"batch {batch!r}. The book's numbers are those of the model's own rows, which may predate what they catch."
        for batch, own in ranks.items()
    ]


def with_current_p_values(store: Store, catalog: Catalog) -> Catalog:
    """Adjust the rules of every published book for the rules tried by now. No rule is counted again."""
    for entry in catalog.models:
        # A model's damaged files are for its own calls to report.
        with suppress(RulewoodError):
            if entry.books:
                catalog = catalog.with_entry(_with_current_p_values(StoredModel(store, entry)))
    return catalog


def _with_current_p_values(model: StoredModel) -> Entry:
    entry, evidence = model.entry, Evidence(model)
    rows = {TEST, *(name for book in entry.books for name in book.judged_on.values())}
    tried = {name: rules_tried(evidence, entry.batch(name)) for name in rows if name and name != AS_MINED}

    def current(rule: Rule, book: Book) -> Rule:
        if rule.p_adjusted is None:
            return rule
        now = with_tries(rule, tried.get(book.judged_on.get(rule.name or "", TEST) or "", 0))
        # A stored verdict stands until the count grows. A damaged ledger counts none.
        return now if (now.p_adjusted or 0) > rule.p_adjusted else rule

    fresh = {
        ruleset.ruleset_id: Published.of(replace(ruleset, rules=tuple(current(r, book) for r in ruleset)))
        for ruleset in model.published()
        if (book := entry.book(ruleset.name))
    }
    return entry.model_copy(
        update={"published": tuple(fresh.get(held.ruleset_id, held) for held in entry.published)}
    )
