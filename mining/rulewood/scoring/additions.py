"""What rules add to a set that stays in force: the rows that they flag among those that it leaves."""

from dataclasses import replace

from rulewood.arrays import Bools
from rulewood.config import Wilson
from rulewood.rules import Metrics, Rule, RuleSet, SetMetrics
from rulewood.rules.numbers import Addition
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.metrics import Scorer
from rulewood.scoring.tally import Tally


def addition_of(
    tally: Tally, flagged: Bools, decided: Bools, new: Bools, wilson: Wilson, by_rule: tuple[Bools, ...] = ()
) -> Addition:
    """Measure the `new` cells that a set, which has `flagged` some cells and `decided` these and more, leaves."""
    scorer = Scorer(tally, tally.label == 1, wilson)
    rate_left = scorer.measure(~decided).precision

    def added(cells: Bools) -> Metrics:
        found = scorer.measure(cells & ~decided)
        lift = found.precision / rate_left if found.precision is not None and rate_left else None
        return replace(found, base_rate=rate_left, lift=lift)

    return Addition(scorer.measure(flagged), added(new), tuple(map(added, by_rule)))


def followed_by(ruleset: RuleSet, in_force: RuleSet) -> RuleSet:
    """A set that serves only to count the rules of both in one tally, as `evaluate_on_top` needs it."""
    rules = (*ruleset.with_alternatives, *in_force.rules)
    return replace(ruleset, rules=tuple(replace(rule, alternatives=()) for rule in rules))


def evaluate_on_top(ruleset: RuleSet, in_force: RuleSet, counts: Counts) -> RuleSet:
    """Measure a set on all rows, but judge its rules on the rows that `in_force` leaves, against the rate there."""
    n_own = len(ruleset.with_alternatives)

    def own(tally: Tally | None) -> Tally | None:
        return tally and replace(tally, fired=tally.fired[:, :n_own])

    def left(tally: Tally | None) -> Tally | None:
        return tally and own(tally.without(in_force.decides_of(tally.fired[:, n_own:])))

    def with_addition(whole: SetMetrics | None, tally: Tally | None) -> SetMetrics | None:
        if whole is None or tally is None:
            return None
        fired, theirs = tally.fired[:, : len(ruleset)], tally.fired[:, n_own:]
        first = first_fired(fired)
        by_rule = tuple(first == at if ruleset.ordered else fired[:, at] for at in range(len(ruleset)))
        flagged, decided = in_force.flags_of(theirs), in_force.decides_of(theirs)
        addition = addition_of(
            tally, flagged, decided, ruleset.flags_of(fired), ruleset.config.wilson, by_rule
        )
        return replace(whole, addition=addition)

    measured = evaluate(ruleset, replace(counts, train=own(counts.train), test=own(counts.test)))
    judged = evaluate(ruleset, replace(counts, train=left(counts.train), test=left(counts.test)))
    return replace(
        measured,
        rules=tuple(map(_with_verdict_of, measured, judged)),
        train=with_addition(measured.train, counts.train),
        test=with_addition(measured.test, counts.test),
    )


def _with_verdict_of(rule: Rule, judged: Rule) -> Rule:
    return replace(
        rule,
        holds_up=judged.holds_up,
        p_value=judged.p_value,
        p_added=judged.p_added,
        may_add_nothing=judged.may_add_nothing,
        alternatives=tuple(map(_with_verdict_of, rule.alternatives, judged.alternatives)),
    )
