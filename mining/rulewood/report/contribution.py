"""The section "What each rule contributes": the order in which a committee reads the rules."""

from rulewood.review.findings import Review, RuleReview

_MOST_IN_ONE_TABLE = 20


def tables(review: Review) -> dict[str, list[RuleReview]]:
    """Give a short set in its own order. Split a long one by advice, with the most at stake first."""
    if len(review.rules) <= _MOST_IN_ONE_TABLE:
        return {"": list(review.rules)}
    ranked = sorted(review.rules, key=lambda each: (-each.at_stake.train.alerts, -each.fired.train.alerts))
    groups = {
        f"To {advice}": [each for each in ranked if each.advice == advice]
        for advice in ("retire", "retune", "keep")
    }
    groups["To keep"].sort(key=lambda each: -each.at_stake.train.catches)
    return {title: rules for title, rules in groups.items() if rules}
