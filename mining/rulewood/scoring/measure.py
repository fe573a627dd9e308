"""Putting the Train or the Test numbers on a rule set, from a tally of those rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.rules import Rule, RuleSet, SetMetrics
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.metrics import Scorer, average_precision
from rulewood.scoring.significance import fisher_p_value, verdict
from rulewood.scoring.tally import Tally


def with_train_numbers(ruleset: RuleSet, tally: Tally) -> RuleSet:
    """The set with its Train numbers. The tally has a column for each of `ruleset.with_alternatives`."""
    return _Measurement(ruleset, tally, "train").apply()


def with_test_numbers(ruleset: RuleSet, tally: Tally, model_average_precision: float | None) -> RuleSet:
    """The set with its Test numbers and verdicts. It must have its Train numbers and its holdout basis."""
    return _Measurement(ruleset, tally, "test").apply(model_average_precision)


class _Measurement:
    def __init__(self, ruleset: RuleSet, tally: Tally, side: str) -> None:
        self.ruleset, self.tally, self.side = ruleset, tally, side
        wilson = ruleset.config.wilson
        self.labels = Scorer(tally, tally.positive, wilson)
        self.decisions = (
            None if tally.decided is None else Scorer(tally, tally.decided, wilson, with_value=False)
        )
        self.fired = tally.fired[:, : len(ruleset)]
        self.first = first_fired(self.fired)

    def apply(self, model_average_precision: float | None = None) -> RuleSet:
        spare_columns = iter(self.tally.fired.T[len(self.ruleset) :])
        rules = []
        for position, rule in enumerate(self.ruleset):
            changes = self._rule_numbers(rule, self.fired[:, position])
            if self.ruleset.ordered:
                changes[f"{self.side}_cascade"] = self.labels.measure(self.first == position)
            changes["alternatives"] = tuple(
                replace(other, **self._rule_numbers(other, next(spare_columns)))
                for other in rule.alternatives
            )
            rules.append(replace(rule, **changes))
        whole: dict[str, Any] = {self.side: self._set_numbers(model_average_precision)}
        if self.side == "train":
            whole["match_rates"] = self._match_rates()
        return replace(self.ruleset, rules=tuple(rules), **whole)

    def _rule_numbers(self, rule: Rule, fired: Bools) -> dict[str, Any]:
        metrics = self.labels.measure(fired)
        numbers: dict[str, Any] = {self.side: metrics}
        if self.decisions:
            numbers[f"{self.side}_agreement"] = self.decisions.measure(fired)
        if self.side == "test":
            numbers |= dict.fromkeys(["holds_up", "p_value", "p_adjusted", "reliable"])
            if rule.conditions and self._labels_are_unseen:
                against = (rule.points or 0) < 0
                step = -1 if against else 1
                covered, rest = self.labels.effective_counts(fired), self.labels.effective_counts(~fired)
                numbers["p_value"] = fisher_p_value(covered[::step], rest[::step])
                numbers["holds_up"] = verdict(
                    metrics, numbers["p_value"], self.ruleset.config, against=against
                )
        return numbers

    @property
    def _labels_are_unseen(self) -> bool:
        return self.ruleset.holdout_basis != "split_model_may_have_seen"

    def _match_rates(self) -> tuple[float, ...]:
        """Train precision of the rows that each rule is first to fire on, and last of the rows left over."""
        rates = [
            self.labels.measure(self.first == position).precision for position in range(len(self.ruleset))
        ]
        leftover = self.labels.measure(self.first < 0).precision
        # A rule that earlier ones shadow on Train can still be first on other rows.
        alone = (self.labels.measure(fired).precision for fired in self.fired.T)
        rates = [own if rate is None else rate for rate, own in zip(rates, alone, strict=True)]
        return tuple((self.labels.base_rate or 0.0) if rate is None else rate for rate in [*rates, leftover])

    def _scores(self) -> Floats:
        rates = self._match_rates() if self.side == "train" else self.ruleset.match_rates
        return np.array(rates)[self.first]

    def _set_numbers(self, model_average_precision: float | None) -> SetMetrics:
        tally, flagged = self.tally, self.first >= 0
        covered_rows = int(tally.rows[flagged].sum())
        shared_rows = int(tally.rows[self.fired.sum(axis=1) > 1].sum())
        return SetMetrics(
            rows=int(tally.rows.sum()),
            positives=int(tally.rows[tally.positive].sum()),
            unlabelled_rows=tally.unlabelled_rows,
            flagged=self.labels.measure(flagged),
            overlap=shared_rows / covered_rows if covered_rows else None,
            curve=tuple(
                self.labels.measure(flagged & (self.first <= last)) for last in range(len(self.ruleset))
            ),
            average_precision=average_precision(self._scores(), tally.positive, tally.weight),
            model_average_precision=model_average_precision if self._labels_are_unseen else None,
            agreement=self.decisions.measure(flagged) if self.decisions else None,
        )
