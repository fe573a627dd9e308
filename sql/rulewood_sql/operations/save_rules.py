"""`save_rules`: storing the next version of a rule book, and publishing it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from rulewood.cache import is_ruleset_id
from rulewood.config import Value
from rulewood.config.keywords import with_settings
from rulewood.errors import RulewoodError, listing
from rulewood.formatting import percent
from rulewood.rules import Label, Rule, RuleSet
from rulewood.rules.summary import impact_sentences
from rulewood_sql.books import editing
from rulewood_sql.books.editing import Draft
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.books.files import RulesFile, read_rules_file
from rulewood_sql.books.judging import count_version, version_key
from rulewood_sql.books.language import unseen_label_notes
from rulewood_sql.books.sets import with_book_sets
from rulewood_sql.books.settings import amounts_text, chosen_class, followed_amounts
from rulewood_sql.books.versions import find_version
from rulewood_sql.operations.publishing import open_model, publish
from rulewood_sql.results.cards import set_numbers
from rulewood_sql.results.fairness import fairness_cards, in_brief, reading_help
from rulewood_sql.results.paging import fit
from rulewood_sql.results.saved_book import BookChanges, SavedBook, SavedRule
from rulewood_sql.store.book_files import stored_rules, with_version
from rulewood_sql.store.book_records import MANUAL, BookRule
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel

_MAX_NAME_CHARS = 64
_NAMES_BYTES = 300
_RULES_BYTES = 2_500
_NOTES_BYTES = 1_800
# People who write these mean to let a row through, but only `allow` does.
_LIKE_ALLOW = {"accept", "allowed", "allowlist", "approve", "approved", "exempt", "ok", "pass", "whitelist"}


@dataclass(frozen=True)
class BookRequest:
    """The arguments of `Workspace.save_rules`. `amounts` has its weight and value settings."""

    name: str
    rules: Sequence[Any] | None
    file: str | Path | None
    from_ruleset: str | Sequence[str] | None
    keep_first: int | None
    drop: Sequence[str | int] | None
    order: Sequence[str | int] | None
    target_class: Label | None
    amounts: Mapping[str, Any]


@dataclass(frozen=True)
class _Part:
    """The rules of one class that a set or a book gives."""

    drafts: list[Draft]
    target_class: Label | None
    value: Value


def save_rules(store: Store, model_name: str, request: BookRequest) -> SavedBook:
    _check_name(request.name)
    file = RulesFile() if request.file is None else read_rules_file(Path(request.file))
    # All under the lock, so that of two edits at once the second is made to the result of the first.
    with store.locked() as catalog:
        model = open_model(store, model_name, locked=catalog)
        entry, evidence = model.entry, Evidence(model)
        name = MANUAL if request.name.lower() == MANUAL else request.name
        book, earlier = entry.book(name), tuple[BookRule, ...]()
        with suppress(RulewoodError):  # Saving the rules again is the cure for a damaged file.
            earlier = stored_rules(store, book) if book else ()
        own, notes = _composed(evidence, request, file, earlier)
        label = own[0].target_class
        rules = [*(each for each in earlier if name == MANUAL and each.target_class != label), *own]
        changes = _changes([each for each in earlier if name != MANUAL or each.target_class == label], own)
        if book is None or changes != BookChanges():
            book = with_version(store, book, name, rules, earlier)
        if book != entry.book(name) or not any(held.name == book.name for held in entry.published):
            entry = with_book_sets(evidence, entry.with_book(book), [book.name])
        [ruleset] = [each for each in model.with_entry(entry).rulesets(name) if each.target_class == label]
        tried = count_version(evidence, version_key(evidence, ruleset)) if ruleset.test else None
        publish(store, catalog, catalog.with_entry(entry))
        [ruleset] = model.with_entry(store.catalog().entry(model_name)).rulesets(ruleset.ruleset_id)
        notes += islice(
            (note for rule in ruleset for note in unseen_label_notes(evidence, rule.conditions)), 2
        )
    return _result(model, ruleset, changes, tried, [*file.notes, *notes])


def _check_name(name: str) -> None:
    is_plain = re.fullmatch(r"\w([\w .-]*\w)?", name) and len(name) <= _MAX_NAME_CHARS
    if not is_plain or is_ruleset_id(name.lower()):
        raise RulewoodError(
            f"{name[:100]!r} cannot name a book. Use up to {_MAX_NAME_CHARS} letters, digits, spaces, dots, dashes "
            "and underscores, as in 'production', and nothing that looks like a ruleset_id. To go back to an "
            "old version, give it as from_ruleset."
        )


def _listed(given: Any) -> list[Any]:
    """A lone name or rule stands for a list of one, and a DataFrame for its rows."""
    if hasattr(given, "columns"):
        return [{k: v for k, v in row.items() if v == v} for row in given.to_dict("records")]
    return [] if given is None else [given] if isinstance(given, str | int | Mapping) else list(given)


def _composed(
    evidence: Evidence, request: BookRequest, file: RulesFile, earlier: Sequence[BookRule]
) -> tuple[list[BookRule], list[str]]:
    """Make the book's rules of one class: take the sets, cut them, lay the written rules over them, and order."""
    model, name = evidence.model, request.name
    sources, written = _listed(request.from_ruleset), _listed(request.rules)
    if not (sources or written or request.file):
        if model.entry.book(name) is None:
            books = [each.name for each in model.entry.books]
            known = f" Its books are {listing(books)}." if books else ""
            raise RulewoodError(
                f"{model.entry.name!r} has no book {name!r} to edit. Give rules, file or from_ruleset.{known}"
            )
        # An empty list is more likely a mistake than a wish for no change.
        sources = (
            [name] if request.rules is None or request.drop or request.order or request.keep_first else []
        )
    parts = [part for source in sources for part in _parts(model, str(source))]
    parts += [_part_of(model, each, was_mined_here=False) for each in file.rulesets]
    label, parts = _of_one_class(model, request, parts, earlier)
    drafts, notes = editing.combined(draft for part in parts for draft in part.drafts)
    if file.rules:
        drafts = editing.with_written(drafts, file.rules, earlier)
    if not drafts:
        drafts, written = editing.with_written([], written, earlier), []
    drafts = editing.cut(drafts, request.keep_first, _listed(request.drop))
    drafts = editing.reordered(editing.with_written(drafts, written, earlier), _listed(request.order))

    own = [each.value for each in earlier if each.target_class == label][:1]
    followed = [*(part.value for part in parts), *own] or [
        each.config.value for each in model.published() if each.target_class == label
    ]
    value = with_settings(None, followed_amounts(model.record, followed, request.amounts)).value
    rules = editing.checked(evidence, drafts, label, value)
    others = {
        each.name.casefold() for each in earlier if name.lower() == MANUAL and each.target_class != label
    }
    if taken := [rule.name for rule in rules if rule.name.casefold() in others]:
        raise RulewoodError(f"Manual rules of another class are named {listing(taken)}. Choose other names.")
    return rules, notes


def _parts(model: StoredModel, reference: str) -> list[_Part]:
    """A book is taken from its file, so one that no longer fits the model can be mended."""
    if (found := find_version(model.entry, reference)) is None:
        return [_part_of(model, each, was_mined_here=True) for each in model.rulesets(reference)]
    book, number, only = found
    ids = {label: ruleset_id for ruleset_id, label in book.versions[number - 1].ids.items()}
    parts: dict[Label, _Part] = {}
    for stored in stored_rules(model.store, book, number):
        if only in (None, label := stored.target_class):
            drafts = parts.setdefault(label, _Part([], label, stored.value)).drafts
            # The set of `manual` may lack some rules, and then its ids do not follow their places here.
            has_ids = label in ids and not (book.is_manual and book.problems)
            rule_id = model.entry.rule_id(ids[label], len(drafts)) if has_ids else ""
            drafts.append(replace(Draft.of(stored), rule_id=rule_id))
    return list(parts.values())


def _part_of(model: StoredModel, ruleset: RuleSet, *, was_mined_here: bool) -> _Part:
    drafts = editing.drafts_of(model, ruleset, was_mined_here=was_mined_here)
    return _Part(drafts, ruleset.target_class, ruleset.config.value)


def _of_one_class(
    model: StoredModel, request: BookRequest, parts: list[_Part], earlier: Sequence[BookRule]
) -> tuple[Label, list[_Part]]:
    """Choose the class: the one asked for, else that of the sets, else the book's own, else the positive one."""
    labels = list(dict.fromkeys(each.target_class for each in parts or earlier))
    wanted = request.target_class
    label = chosen_class(model.record, labels[0] if wanted is None and len(labels) == 1 else wanted)
    if not parts or labels == [label]:
        return label, parts
    is_manual = [
        str(each).lower().partition("@")[0] for each in _listed(request.from_ruleset) or [request.name]
    ]
    if is_manual == [MANUAL] and label in labels:
        return label, [part for part in parts if part.target_class == label]
    if len(labels) > 1:
        raise RulewoodError(f"A book flags one class, and these sets are about {listing(labels)}.")
    # What was found for one class says nothing of another.
    return label, [replace(part, drafts=[replace(d, mined=None) for d in part.drafts]) for part in parts]


def _changes(earlier: Sequence[BookRule], rules: Sequence[BookRule]) -> BookChanges:
    old, new = ({rule.name: rule for rule in each} for each in (earlier, rules))
    common = [name for name in new if name in old]
    lists = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [name for name in common if old[name].meaning != new[name].meaning],
    }
    label, value = rules[0].target_class, rules[0].value
    has_other_settings = earlier and (earlier[0].target_class, earlier[0].value) != (label, value)
    return BookChanges.model_validate(
        {f"n_{kind}": len(names) for kind, names in lists.items()}
        | {kind: fit(names, _NAMES_BYTES).items for kind, names in lists.items()}
        | {"reordered": common != [name for name in old if name in new]}
        | {"settings": f"class {label!r}, {amounts_text(value)}" if has_other_settings else None}
    )


def _result(
    model: StoredModel, ruleset: RuleSet, changes: BookChanges, tried: int | None, notes: list[str]
) -> SavedBook:
    assert ruleset.version is not None and ruleset.target_class is not None
    is_changed, is_first = changes != BookChanges(), ruleset.version == 1
    title = f"{ruleset.name}@{ruleset.version}"
    sentences = [
        f"Saved {title}, with {len(ruleset):,} rule{'s' * (len(ruleset) > 1)}."
        if is_changed
        else f"{title} already holds these rules. Nothing changed."
    ]
    if whole := ruleset.test or ruleset.train:
        sentences.append(
            f"On {'Test' if ruleset.test else 'Train'} it flags {whole.flagged.support:,} of {whole.rows:,} rows, "
            f"with precision {percent(whole.precision)} and recall {percent(whole.recall)}."
        )
    sentences += impact_sentences([ruleset])
    notes = [reading_help(model.entry.table("fairness"))] * bool(ruleset.fairness) + notes
    cards = fit(map(_card, ruleset), _RULES_BYTES).items
    if len(cards) < len(ruleset):
        sentences.append(
            f"The first {len(cards)} rules are listed; {model.entry.table('rules')} has them all."
        )
    sentences.append("review_rules says what each rule is worth.")
    return SavedBook(
        message=" ".join(sentences),
        action="unchanged" if not is_changed else "added" if is_first else "updated",
        model=model.entry.name,
        name=ruleset.name,
        version=ruleset.version,
        ruleset_id=ruleset.ruleset_id,
        target_class=ruleset.target_class,
        n_rules=len(ruleset),
        n_reliable=sum(bool(rule.reliable) for rule in ruleset),
        changes=changes if is_changed and not is_first else None,
        train=set_numbers(ruleset, ruleset.train),
        test=set_numbers(ruleset, ruleset.test),
        versions_tried=tried,
        fairness=in_brief(fairness_cards(ruleset.fairness)),
        rules=cards,
        notes=fit([*_warnings(model, ruleset), *notes, *ruleset.notes], _NOTES_BYTES).items,
    )


def _card(rule: Rule) -> SavedRule:
    assert rule.name is not None and rule.train is not None
    return SavedRule(
        name=rule.name,
        action=rule.action,
        train_support=rule.train.support,
        train_tp=rule.train.tp,
        test_support=rule.test.support if rule.test else None,
        test_tp=rule.test.tp if rule.test else None,
        holds_up=rule.holds_up,
        reliable=rule.reliable,
    )


def _warnings(model: StoredModel, ruleset: RuleSet) -> list[str]:
    notes = []
    if lenient := sorted({r.action for r in ruleset if r.action and r.action.lower() in _LIKE_ALLOW}):
        notes.append(f"The action {listing(lenient, 3)} flags its rows. Only 'allow' exempts them.")
    if idle := [rule.name for rule in ruleset if not any(m and m.support for m in (rule.train, rule.test))]:
        notes.append(f"No labelled row fires {listing(idle, 3)}. Check the spelling of their values.")
    if ruleset.config.value.amounts:
        notes.append(f"Measured with {amounts_text(ruleset.config.value)}.")
    read = {name for rule in ruleset for name in rule.columns}
    if leaking := [name for name in model.record.leakage if name in read]:
        notes.append(f"The book reads {listing(leaking, 3)}, which may leak the target.")
    return notes
