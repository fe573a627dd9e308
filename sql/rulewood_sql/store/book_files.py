"""The immutable files that hold the rules of each version of a book."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter

from rulewood.durable import matches_checksum, with_checksum, write_durably
from rulewood.errors import RulewoodError
from rulewood.hashing import content_hash
from rulewood.rules import Condition, Rule, RuleSet
from rulewood_sql.store.book_records import TEST, Book, BookRule, Definition, Version
from rulewood_sql.store.folder import Store


@cache
def _conditions_json() -> TypeAdapter[tuple[Condition, ...]]:
    return TypeAdapter(tuple[Condition, ...])


def conditions_text(conditions: tuple[Condition, ...]) -> str:
    return _conditions_json().dump_json(conditions).decode()


def rule_of(stored: BookRule) -> Rule:
    return Rule(
        _conditions_json().validate_json(stored.conditions),
        stored.target_class,
        name=stored.name,
        action=stored.action,
        locked=stored.locked,
        where=stored.where,
        reads_as_mined=stored.reads_as_mined,
    )


def is_same(one: Rule, other: Rule) -> bool:
    return one.target_class == other.target_class and set(one.conditions) == set(other.conditions)


def stored_rules(store: Store, book: Book, number: int | None = None) -> tuple[BookRule, ...]:
    """Read the rules of a version, by default the latest. Raises if its file is lost or damaged."""
    number = number or len(book.versions)
    definition = book.versions[number - 1].definition
    if isinstance(definition, Definition):
        return definition.rules
    with suppress(OSError):
        if matches_checksum(content := (store.books / f"{definition}.json").read_bytes()):
            return Definition.model_validate_json(content).rules
    raise RulewoodError(
        f"The file of {book.name}@{number}, books/{definition}.json, is missing or damaged. Restore it, or "
        "save the rules again."
    )


def with_names(store: Store, book: Book, ruleset: RuleSet) -> RuleSet:
    """Name a set of rules that were kept before there were books, which is cached without any names."""
    kept = [rule_of(each) for each in stored_rules(store, book, 1)]
    pairs = [(rule, next(each for each in kept if is_same(each, rule))) for rule in ruleset]
    rules = tuple(replace(rule, name=own.name, where=own.where, reads_as_mined=True) for rule, own in pairs)
    return replace(ruleset, rules=rules, name=book.name)


def with_version(
    store: Store, book: Book | None, name: str, rules: Sequence[BookRule], earlier: Sequence[BookRule]
) -> Book:
    """Write `rules` as the book's next version. `earlier` are those of its latest. The caller holds the lock."""
    content = with_checksum(Definition(rules=tuple(rules)).model_dump_json().encode())
    version = Version(definition=content_hash(content), n_rules=len(rules))
    store.books.mkdir(exist_ok=True)
    write_durably(store.books / f"{version.definition}.json", content)
    if book is None:
        return Book(name=name, versions=(version,))
    # A new name must not let a rule that was picked after a look at the labels be judged on them.
    judged_on = {rule.conditions: book.judged_on.get(rule.name, TEST) for rule in earlier}
    carried = {rule.name: rows for rule in rules if (rows := judged_on.get(rule.conditions, TEST)) != TEST}
    return Book(name=book.name, versions=(*book.versions, version), judged_on=carried)
