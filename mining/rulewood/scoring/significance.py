"""What the Test rows confirm: p-values, verdicts, and Holm's adjustment over a call."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt

import numpy as np

from rulewood.config import RulesConfig
from rulewood.rules import Metrics, Rule, RuleSet
from rulewood.rules.rule import Verdict
from rulewood.scoring.metrics import wilson_bounds, z_score


def fisher_p_value(covered: Sequence[int], rest: Sequence[int]) -> float:
    """Fisher's one-sided exact test that `covered` is richer in its first count than `rest` is.

    SciPy has it too, but importing `scipy.stats` takes longer than mining a small table.
    """
    if not covered[0]:
        return 1.0
    drawn, marked, others = int(sum(covered)), int(covered[0] + rest[0]), int(covered[1] + rest[1])
    # By Hoeffding's bound, a count further than this from the mean has a chance too small for a float.
    mean, reach = drawn * marked // (marked + others), 20 * (isqrt(min(drawn, marked)) + 1)
    first = max(0, drawn - others, mean - reach)
    counts = np.arange(first, min(drawn, marked, mean + reach), dtype=np.float64)
    to_next = (marked - counts) * (drawn - counts) / ((counts + 1) * (others - drawn + counts + 1))
    log_chances = np.r_[0.0, np.log(to_next).cumsum()]
    chances = np.exp(log_chances - log_chances.max())
    return min(1.0, float(chances[max(0, int(covered[0]) - first) :].sum() / chances.sum()))


def verdict(test: Metrics, p_value: float, config: RulesConfig, *, against: bool = False) -> Verdict:
    """Whether a rule held up on Test. One that speaks `against` its class must stay below the base rate."""
    if test.support < config.min_test_rows:
        return "too_few_rows"
    if test.precision_lower is None or test.precision_upper is None or test.base_rate is None:
        return "does_not_hold_up"
    clear = test.precision_upper < test.base_rate if against else test.precision_lower > test.base_rate
    if clear and p_value <= config.wilson.alpha:
        return "holds_up"
    # Against a rare class, few rows cannot pass even with none of it. They can still fail, by having many.
    cannot_pass = against and wilson_bounds(0, test.support, z_score(config.wilson))[1] >= test.base_rate
    return "too_few_rows" if cannot_pass and test.precision_lower <= test.base_rate else "does_not_hold_up"


def adjust_p_values(rulesets: Sequence[RuleSet]) -> list[RuleSet]:
    """The sets with `p_adjusted` and `reliable` filled in, by Holm's method over all their rules."""
    adjusted = holm_adjusted(
        [p for ruleset in rulesets for rule in ruleset if (p := _joint_p_value(rule)) is not None]
    )

    def judged(rule: Rule, alpha: float) -> Rule:
        p_value = _joint_p_value(rule)
        return rule if p_value is None else with_adjusted_p(rule, adjusted[p_value], alpha)

    return [
        replace(ruleset, rules=tuple(judged(rule, ruleset.config.wilson.alpha) for rule in ruleset))
        for ruleset in rulesets
    ]


def holm_adjusted(p_values: Sequence[float]) -> dict[float, float]:
    """Map each p-value to its adjustment by Holm's method."""
    adjusted: dict[float, float] = {}
    highest = 0.0
    for position, p_value in enumerate(sorted(p_values)):
        highest = max(highest, min(1.0, p_value * (len(p_values) - position)))
        adjusted[p_value] = highest
    return adjusted


def with_adjusted_p(rule: Rule, p_adjusted: float, alpha: float) -> Rule:
    """Set the adjusted p-value, and with it whether the rule is reliable."""
    return replace(rule, p_adjusted=p_adjusted, reliable=rule.holds_up == "holds_up" and p_adjusted <= alpha)


def _joint_p_value(rule: Rule) -> float | None:
    """A rule must pass alone and add to its set. The larger p-value tests both at once, with no further adjustment."""
    return None if rule.p_value is None else max(rule.p_value, rule.p_added or 0.0)
