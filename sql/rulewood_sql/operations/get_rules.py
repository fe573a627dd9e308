"""`get_rules`: from the cache or the miner, into the tables, and back as a page of cards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from rulewood.base_set import Base, one_base
from rulewood.cache import RuleCache, plan_tasks
from rulewood.config import DESCRIBING_KINDS, RulesConfig
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.leakage import (
    amount_columns,
    amount_notes,
    refuse_leaking_amounts,
    stored_leakage_warning,
)
from rulewood.hashing import content_hash
from rulewood.notes import CONSTRAINED_AS_COMPUTED, Note
from rulewood.rules import RuleSet
from rulewood.scoring.significance import adjust_p_values
from rulewood_sql.books.ledger import Ledger
from rulewood_sql.books.versions import ModelWithBooks
from rulewood_sql.operations.batch_subject import batch_subject
from rulewood_sql.operations.change_subject import change_subject
from rulewood_sql.operations.error_subjects import error_subjects
from rulewood_sql.operations.publishing import publish
from rulewood_sql.operations.remembered import Remembered, stamps_of
from rulewood_sql.operations.subjects import Subject, find_batch, own_subject
from rulewood_sql.results.cards import Answer, Failure, rules_result
from rulewood_sql.results.paging import RulesPages, check_page, rules_page
from rulewood_sql.results.replies import Progress
from rulewood_sql.results.rules_result import RulesResult
from rulewood_sql.sources.opening import check_files
from rulewood_sql.sources.parquet.listing import unwritten
from rulewood_sql.store.catalog import Entry, ModelRecord, Published
from rulewood_sql.store.folder import Store
from rulewood_sql.store.mined_rows import mined_rows_of, read_mined_rows, write_mined_rows
from rulewood_sql.store.model import StoredModel

if TYPE_CHECKING:
    from rulewood.dataset import Dataset
    from rulewood.mining_result import MiningResult

# A model of many classes has a hundred sets, whose cards every page would otherwise build again.
_laid_out = Remembered[RulesPages]()


@dataclass(frozen=True)
class Question:
    """What a call asks of a model."""

    config: RulesConfig
    on_top_of: str | None = None
    improve: str | None = None
    batch: str | None = None
    test_from: str | None = None

    def base(self, model: StoredModel) -> Base | None:
        """Find the set that the question starts from, if it names one."""
        given = one_base(self.on_top_of, self.improve)
        if given is None:
            return None
        if self.config.kind in DESCRIBING_KINDS:
            raise RulewoodError(f"Kind {self.config.kind!r} only describes rows, so leave out {given[0]}.")
        return Base(given[0], model.predicting(given[1], given[0])[0])


class _CallCache(RuleCache):
    """The cache as one call sees it. Its later pages go on with what the clock cut short on page one."""

    def __init__(
        self, model: StoredModel, subjects: Sequence[Subject], base: Base | None, page: int | None
    ) -> None:
        super().__init__(model.store.cache)
        planned = [
            (each.fingerprint, task)
            for each in subjects
            for task in plan_tasks(each.fingerprint, each.classes, each.default_class, each.config, base)
        ]
        self.ids = [task.ruleset_id for _, task in planned]
        self._cut_short = {
            task.ruleset_id: ruleset
            for ruleset in (model.published() if page and page > 1 else ())
            if ruleset.stopped == "time_budget" and ruleset.purpose == (base.purpose if base else "")
            for fingerprint, task in planned
            if (fingerprint, task.config) == (ruleset.fingerprint, ruleset.config)
        }

    def get(self, ruleset_id: str) -> RuleSet | None:
        return self._cut_short[ruleset_id] if ruleset_id in self._cut_short else super().get(ruleset_id)


def _subjects(model: StoredModel, config: RulesConfig, question: Question) -> list[Subject]:
    """Decide which rows and outcomes are mined. The verdicts are adjusted over them all."""
    batch = None if question.batch is None else find_batch(model, str(question.batch))
    if question.test_from is not None and (batch is None or config.kind != "business"):
        raise RulewoodError(
            "test_from splits a batch that is mined for its labels. Give it with batch and no other kind. For the "
            "model's own rows, give it to add_model."
        )
    if config.kind == "errors":
        return error_subjects(model, config, batch)

    if config.kind == "change":
        return [change_subject(model, config, batch)]

    if config.kind == "business" and not model.record.has_labels:
        raise RulewoodError(
            f"{model.entry.name!r} has no labels, which kind 'business' needs. Pass ",
            Keyword("kind", "model"),
            " to mirror its decisions, or add it again with the column of true outcomes as target, and ",
            Keyword("replace"),
            ".",
        )
    if batch is not None:
        return [batch_subject(model, config, batch, question.test_from)]
    return [own_subject(model, config)]


class _Call:
    """One request for a model's rules."""

    def __init__(self, store: Store, entry: Entry, question: Question, page: int | None) -> None:
        config = question.config
        self._store, self._entry = store, entry
        self.model = ModelWithBooks(store, entry)
        self._record = record = self.model.record
        check_files(record.large, entry.name)
        self._source = record.source(config.kind)
        self._base = base = question.base(self.model)
        self._config = _for_model(base.with_own_amounts(config) if base else config, record)
        self._in_force = base.ruleset if base and base.purpose == "on_top_of" else None
        self._subjects = _subjects(self.model, self._config, question)
        self._cache = _CallCache(self.model, self._subjects, base, page)
        self._mined_rows: dict[str, pa.Table] = {}

    def files_read(self) -> list[Path] | None:
        """The files beside the catalog that decide the answer. None if a ledger, a batch or a source has a say."""
        if self._base or self._record.large or any(subject.scope for subject in self._subjects):
            return None
        return [*self.model.path.iterdir(), *map(self._cache.path, self._cache.ids)]

    def cached(self) -> Answer | None:
        found = [self._cache.get(ruleset_id) for ruleset_id in self._cache.ids]
        rulesets = [ruleset for ruleset in found if ruleset is not None]
        if len(rulesets) < len(found):
            return None
        for subject in self._subjects:
            if subject.scope and subject.fingerprint not in self._mined_rows:
                if (rows := read_mined_rows(self._store, subject.fingerprint)) is None:
                    return None
                self._mined_rows[subject.fingerprint] = rows
        return self._answer(rulesets, cached=True)

    def _answer(
        self, rulesets: Sequence[RuleSet], *, cached: bool, failures: Sequence[Failure] = ()
    ) -> Answer:
        first = rulesets[0]
        fired = self._store.fired / self._entry.fired_id if self._record.large and not first.scope else None
        own_route = first.route or "fitted_to_labels" if first.scope else first.on_top_of and first.route
        return Answer(
            self._entry,
            [self.model.worded(ruleset) for ruleset in adjust_p_values(rulesets)],
            cached,
            failures,
            amount_notes(rulesets, self._config, self._source.trained_on, self._record.computed_from),
            fired,
            [] if first.describes else _leakage_warnings(self._record, rulesets),
            "" if first.kind == "errors" else own_route or self._record.route(self._config.kind),
            self._record.sentences(_columns_read(rulesets)),
        )

    def counted(self, answer: Answer) -> Answer:
        """Count a proposed book as a try. Only the answer allows for the tries, as the cached set outlasts them."""
        # The versions are counted on the model's own Test rows, which a set mined on a batch never met.
        if not any(each.improvement and each.test and not each.scope for each in answer.rulesets):
            return answer
        from rulewood_sql.books.judging import with_try_counted

        return replace(answer, rulesets=[with_try_counted(self.model, each) for each in answer.rulesets])

    def write_fired(self, answer: Answer, progress: Progress) -> None:
        if answer.fired_folder and unwritten(answer.rulesets, answer.fired_folder):
            from rulewood_sql.store.sources import open_sql_source
            from rulewood_sql.tables.schema import class_type

            progress("Writing the fired rows", 0.9)
            open_sql_source(self.model).write_fired(
                answer.rulesets, self._entry.rule_id, class_type(self._record), answer.fired_folder
            )

    def keep(self, answer: Answer) -> None:
        """Write what the cache lacks of an answer, as after a pruning. The caller holds the lock."""
        self.model.keep_cached(answer.rulesets)
        if (scope := answer.rulesets[0].scope) and self._config.kind != "change":
            from rulewood_sql.books.evidence import rows_key

            # Whoever has read these rules knows the rows' labels, so they are no check of the next ones they write.
            Ledger(self._store).mark_read(rows_key(self.model, self._entry.batch(scope.batch)))
        for fingerprint, rows in self._mined_rows.items():
            if read_mined_rows(self._store, fingerprint) is None:
                write_mined_rows(self._store, fingerprint, rows)

    def answer(self, progress: Progress) -> Answer:
        if cached := self.cached():
            return cached
        with self._store.mining(content_hash(self._cache.ids)):
            return self.cached() or self._mined(progress)

    def _mined(self, progress: Progress) -> Answer:
        from rulewood.mine import mine_dataset

        progress("Loading the rows", 0.0)
        results: list[MiningResult] = []

        def report(step: str, done: float) -> None:
            progress(step, 0.1 + 0.8 * (len(results) + done) / len(self._subjects))

        for subject in self._subjects:
            dataset = self._dataset(subject)
            results.append(
                mine_dataset(dataset, subject.config, base=self._base, cache=self._cache, progress=report)
            )
            if subject.scope:
                rows = self._mined_rows[subject.fingerprint] = mined_rows_of(dataset)
                write_mined_rows(self._store, subject.fingerprint, rows)
        failures = [
            Failure(each.engine, each.target_class, each.reason)
            for mined in results
            for each in mined.outcomes
            if each.failed
        ]
        rulesets = [ruleset for mined in results for ruleset in mined.rulesets]
        return self._answer(rulesets, cached=all(mined.cached for mined in results), failures=failures)

    def _dataset(self, subject: Subject) -> "Dataset":
        from rulewood_sql.store.sources import open_sql_source

        config, protected = subject.config, self._protected(subject)
        with self.model.reading():
            dataset = subject.load(
                [*amount_columns(config).values(), *(self._base.columns if self._base else ()), *protected]
            )
        dataset = replace(dataset, protected_columns=protected)
        if config.kind not in DESCRIBING_KINDS and (
            lacking := set(self._record.protected_columns) - set(protected)
        ):
            note = f"There are no figures by {listing(sorted(lacking))}, which the batch lacks."
            dataset = replace(dataset, notes=(*dataset.notes, note))
        dataset = replace(dataset, notes=(*dataset.notes, *_computed_notes(config, self._record)))
        train = dataset.train
        if config.kind not in DESCRIBING_KINDS:
            refuse_leaking_amounts(
                train.frame, train.labels, dataset.classes, config, self._source.trained_on
            )
        if self._record.large and subject.scope is None:
            recount = partial(open_sql_source(self.model).recount, in_force=self._in_force)
            dataset = replace(dataset, recount=recount)
        return dataset

    def _protected(self, subject: Subject) -> tuple[str, ...]:
        """The protected columns by which the subject's sets can be measured."""
        if subject.config.kind in DESCRIBING_KINDS:
            return ()
        batch = self._entry.batch(subject.scope.batch) if subject.scope else None
        lacking = batch.lacking or () if batch else ()
        return tuple(name for name in self._record.protected_columns if name not in lacking)


def _columns_read(rulesets: Sequence[RuleSet]) -> set[str]:
    return {name for ruleset in rulesets for rule in ruleset for name in rule.columns}


def _leakage_warnings(record: ModelRecord, rulesets: Sequence[RuleSet]) -> list[str]:
    used = _columns_read(rulesets)
    leaking = {name: reason for name, reason in record.leakage.items() if name in used}
    return [stored_leakage_warning(leaking, is_sample=record.large is not None)] if leaking else []


def published_rules(store: Store, model: str, question: Question, page: int | None) -> RulesResult | None:
    """The answer, if nothing has to be mined or published for it."""
    check_page(page)
    key = store.folder, model, repr(question)
    if page and (pages := _laid_out.get(key)):
        return pages.page(page).model_copy(deep=True)
    stamps = stamps_of([store.catalog_file, store.database])
    catalog = store.catalog()
    entry = catalog.entry(model)
    call = _Call(store, entry, question, page)
    with call.model.reading():
        stamps |= stamps_of((files := call.files_read()) or ())
    answer = call.cached()
    if answer is None or _with_sets(entry, answer.rulesets) != entry or not store.shows(catalog):
        return None
    if answer.fired_folder and unwritten(answer.rulesets, answer.fired_folder):
        return None
    pages = RulesPages(rules_result(call.counted(answer)))
    # Page one must mine again what the clock cut short.
    if page is None or not files or any(ruleset.stopped == "time_budget" for ruleset in answer.rulesets):
        return pages.page(page)
    _laid_out.put(key, stamps, pages)
    return pages.page(page).model_copy(deep=True)


def is_mined(store: Store, model: str, question: Question) -> bool:
    return _Call(store, store.catalog().entry(model), question, 1).cached() is not None


def get_rules(
    store: Store, model: str, question: Question, page: int | None, progress: Progress
) -> RulesResult:
    if (result := published_rules(store, model, question, page)) is not None:
        return result
    entry = store.catalog().entry(model)
    call = _Call(store, entry, question, page)
    answer = call.answer(progress)
    call.write_fired(answer, progress)
    counted = call.counted(answer)
    progress("Publishing the rules", 0.9)
    with store.locked() as catalog:
        current = catalog.entry(model)
        if (current.name, current.content_id) != (entry.name, entry.content_id):
            raise RulewoodError(
                f"The model {entry.name!r} was replaced while its rules were mined. Call again."
            )
        if any(each.scope and not current.holds(each.scope) for each in answer.rulesets):
            raise RulewoodError(f"A batch of {entry.name!r} was replaced while it was mined. Call again.")
        updated = _with_sets(current, answer.rulesets)
        staying = {held.ruleset_id for held in updated.published}
        # The page comes first, so that a wrong page number changes no table.
        result = rules_page(
            rules_result(
                counted, [held.ruleset_id for held in current.published if held.ruleset_id not in staying]
            ),
            page,
        )
        call.keep(answer)
        publish(store, catalog, catalog.with_entry(updated))
    progress("Published", 1.0)
    return result


def _for_model(config: RulesConfig, record: ModelRecord) -> RulesConfig:
    """The config in the source's names, with just the features to exclude, so that equal wishes share a key."""
    source = record.source(config.kind)
    amounts = {
        setting: record.named_column(setting, name) for setting, name in amount_columns(config).items()
    }
    named = [record.named_column("exclude_columns", name) for name in config.exclude_columns]
    excluded = {*source.barred_columns, *named, *record.computed_from(named)}
    # A weight says how a row was sampled, which a new row cannot tell.
    if weight := amounts.get("weight_column"):
        excluded.update(record.computed_from([weight]), [weight] if source.trees == "own" else [])
    return config.model_copy(
        update={
            "exclude_columns": tuple(sorted(excluded.intersection(source.features))),
            "value": config.value.model_copy(update=amounts),
            "monotone": _directions(config, record, set(source.features) - excluded),
        }
    )


def _directions(config: RulesConfig, record: ModelRecord, usable: set[str]) -> str | dict[str, str] | None:
    """`monotone` for the columns that rules may read. None of them may carry a named column past its direction."""
    if not isinstance(config.monotone, dict):
        return config.monotone
    given = {record.named_column("monotone", name): way for name, way in config.monotone.items()}
    for name in given:
        if readers := [each for each in record.computed_from([name]) if each in usable and each not in given]:
            raise RulewoodError(
                f"monotone names {name!r}, but a rule could go against that through {listing(readers)}, "
                "computed from it. Name each in monotone too, or in exclude_columns."
            )
    return {name: way for name, way in given.items() if name in usable} or None


def _computed_notes(config: RulesConfig, record: ModelRecord) -> list[Note]:
    """Name the computed columns under a constraint, since their formulas may turn a move or fill a blank."""
    usable = set(record.source(config.kind).features) - set(config.exclude_columns)
    if isinstance(config.monotone, dict) and not config.missing_never_helps:
        usable &= config.monotone.keys()
    held = [name for name in record.computed.names if name in usable] if record.computed else []
    if not (config.constraints and held):
        return []
    text = (
        f"The constraints hold for {listing(held)} as computed, not for the columns behind: changing or blanking "
        "one of those may still move the score either way. To rule that out, put each in exclude_columns."
    )
    return [Note(text, CONSTRAINED_AS_COMPUTED)]


def _with_sets(entry: Entry, rulesets: Sequence[RuleSet]) -> Entry:
    by_slot = {held.slot: held for held in (*entry.published, *map(Published.of, rulesets))}
    return entry.model_copy(update={"published": tuple(by_slot.values())})
