"""Putting the Train or the Test numbers on a rule set, from a tally of those rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.rules import Label, Metrics, Rule, RuleSet, SetMetrics
from rulewood.rules.numbers import ClassMetrics, ScoreBand
from rulewood.rules.ruleset import first_fired
from rulewood.scoring.calibration import calibrated
from rulewood.scoring.metrics import Scorer, average_precision, falling_rates
from rulewood.scoring.ranking import mean_probability, measure_ranking
from rulewood.scoring.tally import Tally


def with_train_numbers(ruleset: RuleSet, tally: Tally) -> RuleSet:
    """The set with its Train numbers. The tally has a column for each of `ruleset.with_alternatives`."""
    measurement = _Measurement(ruleset, tally, "train")
    if ruleset.shape == "scorecard":
        measurement.ruleset = calibrated(ruleset, tally)
    else:
        measurement.ruleset = replace(ruleset, match_rates=measurement.match_rates())
    return measurement.apply()


def with_test_numbers(ruleset: RuleSet, tally: Tally, model_average_precision: float | None) -> RuleSet:
    """The set with its Test numbers, and without any earlier verdicts. It must have its Train numbers."""
    if ruleset.improvement:
        ruleset = replace(ruleset, improvement=ruleset.improvement.without_test())
    return _Measurement(ruleset, tally, "test").apply(model_average_precision)


class _Measurement:
    def __init__(self, ruleset: RuleSet, tally: Tally, side: str) -> None:
        self.ruleset, self.tally, self.side = ruleset, tally, side
        self.fired = tally.fired[:, : len(ruleset)]
        self.first = first_fired(self.fired)
        self._scorers: dict[tuple[int, bool], Scorer] = {}

    def apply(self, model_average_precision: float | None = None) -> RuleSet:
        spare_columns = iter(self.tally.fired.T[len(self.ruleset) :])
        rules = []
        for position, rule in enumerate(self.ruleset):
            changes = self._rule_numbers(rule, self.fired[:, position])
            if self.ruleset.shape == "first_match":
                changes[f"{self.side}_cascade"] = self._scorer(rule.target_class).measure(
                    self.first == position
                )
            changes["alternatives"] = tuple(
                replace(other, **self._rule_numbers(other, next(spare_columns)))
                for other in rule.alternatives
            )
            rules.append(replace(rule, **changes))
        target = self.ruleset.target_class
        whole = (
            self._all_class_numbers()
            if target is None
            else self._set_numbers(target, model_average_precision)
        )
        of_side: dict[str, Any] = {self.side: whole}
        return replace(self.ruleset, rules=tuple(rules), **of_side)

    def match_rates(self) -> tuple[float, ...]:
        """Precision on the rows that each rule is first to fire on, and last on the rows left over."""
        target, rest = self.ruleset.target_class, 0.0
        if target is not None:
            # The set flags no exempted row, so its ranking must get no credit for one.
            exempted = np.array([*(rule.exempts for rule in self.ruleset), False])[self.first]
            rest = self._scorer(target).rate((self.first < 0) | exempted)
        # A rule that earlier ones shadow on Train can still be first on other rows.
        rates = (
            rest if rule.exempts else self._scorer(rule.target_class).rate(self.first == position, fired)
            for position, (rule, fired) in enumerate(zip(self.ruleset, self.fired.T, strict=True))
        )
        if not self.ruleset.config.constraints:
            return (*rates, rest)
        # A row that fires one more rule can only match earlier, and must not score lower there.
        mass = np.roll(np.bincount(self.first + 1, self.tally.weight, len(self.ruleset) + 1), -1)
        return tuple(falling_rates(np.array([*rates, rest]), mass + 1e-12 * mass.sum()).tolist())

    def _code(self, label: Label) -> int:
        return self.tally.classes.index(label) if self.ruleset.covers_all_classes else 1

    def _scorer(self, label: Label, *, of_model: bool = False) -> Scorer:
        key = self._code(label), of_model
        if key not in self._scorers:
            outcome = (self.tally.outcome if of_model else self.tally.label) == key[0]
            self._scorers[key] = Scorer(
                self.tally, outcome, self.ruleset.config.wilson, with_value=not of_model
            )
        return self._scorers[key]

    def _rule_numbers(self, rule: Rule, fired: Bools) -> dict[str, Any]:
        labels = self._scorer(rule.target_class)
        metrics = labels.measure(fired)
        numbers: dict[str, Any] = {self.side: metrics}
        of_model = None if self.tally.decided is None else self._scorer(rule.target_class, of_model=True)
        numbers[f"{self.side}_agreement"] = of_model.measure(fired) if of_model else None
        if self.side == "test":
            numbers |= dict.fromkeys(["holds_up", "p_value", "p_added", "p_adjusted", "reliable"])
            numbers["may_add_nothing"] = False
        return numbers

    def _set_numbers(self, target: Label, model_average_precision: float | None) -> SetMetrics:
        ruleset, tally, labels = self.ruleset, self.tally, self._scorer(target)
        flagged, scores = ruleset.flags_of(self.fired), ruleset.scores_of(self.fired)
        if ruleset.shape == "scorecard":
            curve = tuple(labels.measure(scores >= low) for low in ruleset.score_bands)
        else:
            curve = labels.measure_growing(flagged & (self.first == step) for step in range(len(ruleset)))
        # Weights summed in another order could differ in the last digit.
        whole = curve[-1] if curve and ruleset.shape != "scorecard" else labels.measure(flagged)
        return SetMetrics(
            **self._counts(),
            positives=int(tally.rows[labels.outcome].sum()),
            flagged=whole,
            curve=curve,
            average_precision=average_precision(scores, labels.outcome, tally.weight),
            model_average_precision=model_average_precision,
            agreement=None if tally.decided is None else self._scorer(target, of_model=True).measure(flagged),
            **(self._scorecard_numbers(labels, scores) if ruleset.shape == "scorecard" else {}),
        )

    def _scorecard_numbers(self, labels: Scorer, scores: Floats) -> dict[str, Any]:
        ruleset, tally, calibration = self.ruleset, self.tally, self.ruleset.calibration

        def score_band(low: int, high: int) -> ScoreBand:
            inside = (scores >= low) & (scores <= high)
            predicted = None
            if calibration:
                predicted = mean_probability(calibration.probability(scores[inside]), tally.weight[inside])
            return ScoreBand(low, high, labels.measure(inside), predicted)

        most = sum(max(rule.points or 0, 0) for rule in ruleset)
        highs = [most, *(low - 1 for low in ruleset.score_bands)]
        return {
            "score_table": tuple(map(score_band, ruleset.score_bands, highs)),
            "ranking": measure_ranking(tally, scores, calibration, ruleset.config.wilson.alpha),
            "column_bands": tuple(labels.measure(band.mask_of(self.fired)) for band in ruleset.column_bands),
        }

    def _all_class_numbers(self) -> SetMetrics:
        ruleset, tally = self.ruleset, self.tally
        predicted: Ints = np.array([*(self._code(rule.target_class) for rule in ruleset), -2])[self.first]
        right = Scorer(tally, predicted == tally.label, ruleset.config.wilson)
        as_model = (
            None
            if tally.decided is None
            else Scorer(tally, predicted == tally.decided, ruleset.config.wilson)
        )
        decided = ruleset.flags_of(self.fired)

        def hits(scorer: Scorer, selected: Bools) -> Metrics:
            metrics = scorer.measure(selected)
            share = None if metrics.coverage is None else metrics.coverage * (metrics.precision or 0)
            return replace(metrics, recall=share, lift=None, base_rate=None)

        present = np.bincount(tally.label, tally.rows)
        return SetMetrics(
            **self._counts(),
            # What limits the evidence is the rarest class.
            positives=int(min(present[present > 0], default=0)),
            flagged=hits(right, decided),
            curve=tuple(
                hits(right, (self.first >= 0) & (self.first <= last)) for last in range(len(ruleset))
            ),
            average_precision=None,
            agreement=None if as_model is None else hits(as_model, decided),
            classes=tuple(
                ClassMetrics(label, self._scorer(label).measure(predicted == code))
                for code, label in enumerate(tally.classes)
            ),
            accuracy=right.base_rate,
            accuracy_against_model=None if as_model is None else as_model.base_rate,
        )

    def _counts(self) -> dict[str, Any]:
        rows = self.tally.rows
        once, twice, exempted = np.zeros((3, len(rows)), dtype=np.bool_)
        for rule, fired in zip(self.ruleset, self.fired.T, strict=True):
            if rule.exempts:
                exempted |= fired & ~once
            elif rule.conditions:
                twice |= fired & once
                once |= fired
        covered, shared = int(rows[once & ~exempted].sum()), int(rows[twice & ~exempted].sum())
        return {
            "rows": int(rows.sum()),
            "total_weight": float(self.tally.weight.sum())
            if self.ruleset.config.value.weight_column
            else None,
            "unlabelled_rows": self.tally.unlabelled_rows,
            "overlap": shared / covered if covered else None,
        }
