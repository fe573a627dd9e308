"""Pages keep an answer small for an agent. A person at the command line gets them all."""

from collections.abc import Callable

from rulewood_sql.results.replies import RulesResult


def all_pages(get_page: Callable[[int], RulesResult]) -> RulesResult:
    whole = page = get_page(1)
    sets = {(card.engine, card.target_class): card for card in whole.rulesets}
    while page.next_page:
        page = get_page(page.next_page)
        for card in page.rulesets:
            merged = sets.setdefault((card.engine, card.target_class), card)
            seen = {rule.rule_id for rule in merged.rules}
            merged.rules.extend([rule for rule in card.rules if rule.rule_id not in seen])
            merged.train, merged.test = merged.train or card.train, merged.test or card.test
            merged.score_table = merged.score_table or card.score_table
    return whole.model_copy(update={"rulesets": list(sets.values()), "next_page": None})
