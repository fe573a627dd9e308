"""The trade-off: what an engine finds under a smaller budget, and under larger ones."""

from collections.abc import Callable
from contextlib import suppress

from rulewood.config import Value
from rulewood.engines import Job, Proposal, run_engine
from rulewood.engines.limits import LimitsUnmet
from rulewood.engines.scorecard.engine import with_cutoff
from rulewood.rules import RuleSet
from rulewood.rules.numbers import BudgetLine, TradeOff

_FACTORS = (0.5, 1.5, 2.0)
# Improving a book shares little work between budgets, so it gets one line fewer.
_IMPROVING_FACTORS = (0.5, 1.5)


def trade_off(
    job: Job, found: RuleSet, run: Callable[[Job], Proposal], measure: Callable[[Proposal], RuleSet]
) -> TradeOff | None:
    """Search again on the prepared rows, so that each line is the set that a call with its budget returns."""
    value = job.config.value
    setting, given = next(iter(value.budgets.items()), ("alert_budget", None))
    middle = given or _alerts(job, found)
    if not middle or found.stopped == "time_budget":
        return None
    is_improved = found.purpose == "improve"
    lines = {middle: _line(middle if is_improved else given, found)}
    factors = _IMPROVING_FACTORS if is_improved else _FACTORS
    for budget in (_scaled(setting, middle, factor) for factor in factors):
        if budget is not None and budget not in lines:
            other = job.with_value(Value.model_validate({**value.model_dump(), setting: budget}))
            # A budget may be out of reach, as when locked rules alone exceed it. Then it has no line.
            with suppress(LimitsUnmet):
                if (proposal := run(other)).stopped != "time_budget":
                    lines[budget] = _line(budget, measure(proposal))
    if not any(line.n_rules for line in lines.values()):
        return None
    return TradeOff(setting, tuple(line for _, line in sorted(lines.items())))


def rerun(engine: str, proposal: Proposal) -> Callable[[Job], Proposal] | None:
    """How an engine answers another budget. None for `positive_miner`, whose rules are no single decision."""
    if engine == "scorecard":
        return lambda job: with_cutoff(job, proposal) if proposal.rules else proposal
    return (lambda job: run_engine("sequential", job)) if engine == "sequential" else None


def _alerts(job: Job, found: RuleSet) -> int:
    """With no budget given, the lines lie around the alerts that the set adds, or that the old book has."""
    assert found.train is not None
    if job.base is None:
        return 0
    if job.base.purpose == "improve":
        return round(float(job.truth.full_weight @ job.base.ruleset.flags(job.train.columns)))
    return round(found.train.weight_of(found.train.alerts))


def _scaled(setting: str, budget: float, factor: float) -> float | None:
    scaled = float(f"{budget * factor:.6g}")
    if setting == "alerts_per_day":
        return scaled
    if budget >= 1:
        return round(budget * factor) or None
    return scaled if scaled < 1 else None


def _line(budget: float | None, ruleset: RuleSet) -> BudgetLine:
    assert ruleset.train is not None
    return BudgetLine(
        budget, len(ruleset), ruleset.train.alerts, ruleset.test.alerts if ruleset.test else None
    )
