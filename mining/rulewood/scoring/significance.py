"""What the Test rows confirm: p-values, verdicts, and Holm's adjustment over a call."""

from collections.abc import Sequence
from dataclasses import replace

from rulewood.config import RulesConfig
from rulewood.rules import Metrics, Rule, RuleSet
from rulewood.rules.rule import Verdict

FEW_TEST_POSITIVES = 50


def fisher_p_value(covered: Sequence[int], rest: Sequence[int]) -> float:
    """Fisher's one-sided exact test that `covered` is richer in its first count than `rest` is."""
    from scipy.stats import hypergeom  # Slow to import, and not needed to serve a cached set.

    if not covered[0]:
        return 1.0
    return float(hypergeom.sf(covered[0] - 1, sum(covered) + sum(rest), covered[0] + rest[0], sum(covered)))


def verdict(test: Metrics, p_value: float, config: RulesConfig, *, against: bool = False) -> Verdict:
    """Whether a rule held up on Test. One that speaks `against` its class must stay below the base rate."""
    if test.support < config.min_test_rows:
        return "too_few_rows"
    if test.precision_lower is None or test.precision_upper is None or test.base_rate is None:
        return "does_not_hold_up"
    clear = test.precision_upper < test.base_rate if against else test.precision_lower > test.base_rate
    return "holds_up" if clear and p_value <= config.wilson.alpha else "does_not_hold_up"


def adjust_p_values(rulesets: Sequence[RuleSet]) -> list[RuleSet]:
    """The sets with `p_adjusted` and `reliable` filled in, by Holm's method over all their rules."""
    p_values = sorted(rule.p_value for ruleset in rulesets for rule in ruleset if rule.p_value is not None)
    adjusted: dict[float, float] = {}
    highest = 0.0
    for position, p_value in enumerate(p_values):
        highest = max(highest, min(1.0, p_value * (len(p_values) - position)))
        adjusted[p_value] = highest

    def judged(rule: Rule, alpha: float) -> Rule:
        if rule.p_value is None:
            return rule
        return replace(rule, p_adjusted=adjusted[rule.p_value], reliable=adjusted[rule.p_value] <= alpha)

    return [
        replace(ruleset, rules=tuple(judged(rule, ruleset.config.wilson.alpha) for rule in ruleset))
        for ruleset in rulesets
    ]


def headline(rulesets: Sequence[RuleSet]) -> str | None:
    """What a result must say first, when its adjusted sets hold no confirmed rule."""
    if not rulesets or any(rule.reliable for ruleset in rulesets for rule in ruleset):
        return None
    if any(ruleset.holdout_basis == "split_model_may_have_seen" for ruleset in rulesets):
        return (
            "Give `holdout` rows that the model never trained on to get verdicts: it may have seen these Test "
            "rows, so their label numbers flatter. Agreement with the model still counts."
        )
    tested = [ruleset.test for ruleset in rulesets if ruleset.test is not None]
    if not tested:
        return "No rule was checked, as there are no Test rows. Train numbers flatter: give held-out rows."
    positives = {ruleset.target_class: ruleset.test.positives for ruleset in rulesets if ruleset.test}
    fewest, most = min(positives.values()), max(positives.values())
    count = f"{most:,} positives" if fewest == most else f"{fewest:,} to {most:,} positives a class"
    sentence = f"No rule was confirmed on {tested[0].rows:,} Test rows with {count}."
    if most < FEW_TEST_POSITIVES:
        return f"{sentence} These are too few positives to tell."
    if fewest < FEW_TEST_POSITIVES:
        return f"{sentence} Under {FEW_TEST_POSITIVES} positives are too few to tell."
    return sentence
