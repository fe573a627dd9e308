"""Between a catalog's record of a published set and the rule set itself."""

from dataclasses import replace

from rulewood.cache import RuleCache
from rulewood.errors import RulewoodError, listing
from rulewood.rules import RuleSet
from rulewood.scoring.significance import adjust_p_values
from rulewood_sql.catalog import Entry, Published
from rulewood_sql.store import Store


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
    published = load_published(store, entry)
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
