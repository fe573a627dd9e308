"""Between a catalog's record of a published set and the rule set itself."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rulewood.cache import RuleCache
from rulewood.errors import RulewoodError, listing
from rulewood.rules import RuleSet
from rulewood.scoring.significance import adjust_p_values
from rulewood_sql.store.catalog import Entry, Published
from rulewood_sql.store.folder import Store


def as_published(ruleset: RuleSet) -> Published:
    return Published(
        ruleset_id=ruleset.ruleset_id,
        kind=ruleset.kind,
        engine=ruleset.engine,
        target_class=ruleset.target_class,
        p_adjusted=tuple(rule.p_adjusted for rule in ruleset),
        reliable=tuple(rule.reliable for rule in ruleset),
    )


def load_published(store: Store, entry: Entry) -> list[RuleSet]:
    """A model's published sets with their adjusted p-values, less any whose cached file is lost."""
    cache = RuleCache(store.cache)
    rulesets = []
    for held in entry.published:
        if (ruleset := cache.get(held.ruleset_id)) is not None:
            judged = zip(ruleset, held.p_adjusted, held.reliable, strict=True)
            rules = tuple(replace(rule, p_adjusted=p, reliable=reliable) for rule, p, reliable in judged)
            rulesets.append(replace(ruleset, rules=rules))
    return rulesets


def chosen_rulesets(store: Store, entry: Entry, ruleset_id: str | None) -> list[RuleSet]:
    """Every published set, or the one that is named, which may be any of the model's cached sets."""
    published = load_published(store, with_lost_manual_sets(store, entry))
    if ruleset_id is None:
        return published
    if named := [ruleset for ruleset in published if ruleset.ruleset_id == ruleset_id]:
        return named
    cached = RuleCache(store.cache).get(ruleset_id)
    if cached is None or cached.fingerprint not in {
        kind.fingerprint for kind in store.record(entry).kinds.values()
    }:
        ids = listing(ruleset.ruleset_id for ruleset in published)
        others = f"Its published sets are {ids}." if published else "Call get_rules first."
        raise RulewoodError(f"The model {entry.name!r} has no rule set {ruleset_id!r}. {others}")
    return adjust_p_values([cached])


def with_manual_rules(store: Store, entry: Entry) -> Entry:
    """The entry with its manual sets built anew, if it has manual rules."""
    if not entry.manual:
        return entry
    from rulewood_sql.operations.test_rule import with_manual_sets

    return with_manual_sets(store, entry)


def with_lost_manual_sets(store: Store, entry: Entry) -> Entry:
    """Mining cannot bring back a manual set whose cached file is lost, but the entry's own record can."""
    cache = RuleCache(store.cache)
    if any(held.engine == "manual" and cache.get(held.ruleset_id) is None for held in entry.published):
        # One damaged model must not keep the others from being published.
        with suppress(RulewoodError):
            return with_manual_rules(store, entry)
    return entry


def keep_cached(store: Store, rulesets: Sequence[RuleSet]) -> None:
    """Write again any set that was pruned since it was mined or read. The caller holds the lock."""
    cache = RuleCache(store.cache)
    for ruleset in rulesets:
        if not cache.path(ruleset.ruleset_id).exists():
            rules = tuple(replace(rule, p_adjusted=None, reliable=None) for rule in ruleset)
            cache.put(replace(ruleset, rules=rules))
