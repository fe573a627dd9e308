"""The sets of one mining call, and how each engine fared."""

from collections.abc import Sequence
from dataclasses import dataclass

from rulewood.formatting import TextTable, reading_order, set_title, tables_html, tables_text
from rulewood.rules import Label, RuleSet
from rulewood.rules.display import improvement_tables, ruleset_tables
from rulewood.rules.fairness_text import fairness_tables
from rulewood.rules.ruleset import StopReason
from rulewood.rules.summary import headline
from rulewood.scoring.significance import adjust_p_values


@dataclass(frozen=True)
class Outcome:
    """How one engine fared on one class."""

    engine: str
    target_class: Label | None
    n_rules: int = 0
    stopped: StopReason | None = None
    reason: str | None = None
    """Why there are no rules; never empty when there are none."""
    failed: bool = False


@dataclass(frozen=True)
class MiningResult:
    """What `mine_rules` found. Print it to see every set with its numbers.

    Attributes:
        rulesets: A `RuleSet` for each engine and class, with p-values adjusted over all their rules.
        outcomes: How each engine fared on each class. One that `failed` has a `reason` here, and no set.
        cached: Whether every set came from the cache.

    Example:
        >>> from rulewood import mine_rules
        >>> result = mine_rules(None, X_train, y_train, engine="sequential")
        >>> [(outcome.engine, outcome.failed) for outcome in result.outcomes]
        [('sequential', False)]
    """

    rulesets: tuple[RuleSet, ...]
    """With p-values adjusted over all their rules. An engine that failed has an outcome and no set."""
    outcomes: tuple[Outcome, ...]
    cached: bool

    @classmethod
    def joined(cls, results: Sequence["MiningResult"]) -> "MiningResult":
        """Make one result of several, with p-values adjusted over them all.

        Args:
            results: The results to join.

        Returns:
            A `MiningResult`.

        Example:
            >>> from rulewood import MiningResult
            >>> first, second = (MiningResult((ruleset,), (), False) for ruleset in (rules, card))
            >>> [ruleset.engine for ruleset in MiningResult.joined([first, second]).rulesets]
            ['sequential', 'scorecard']
        """
        rulesets = adjust_p_values([ruleset for each in results for ruleset in each.rulesets])
        outcomes = tuple(outcome for each in results for outcome in each.outcomes)
        return cls(tuple(rulesets), outcomes, all(each.cached for each in results))

    @property
    def message(self) -> str:
        """What acting on the rules does, what went wrong on Test, and how many rules are reliable."""
        return headline(self.rulesets)

    def __str__(self) -> str:
        return tables_text(self._tables())

    def _repr_html_(self) -> str:
        return tables_html(self._tables())

    def _tables(self) -> list[TextTable]:
        failures = [
            TextTable(set_title(outcome.engine, outcome.target_class, "failed"), [], [outcome.reason or ""])
            for outcome in self.outcomes
            if outcome.failed
        ]
        rulesets = sorted(self.rulesets, key=lambda ruleset: reading_order(ruleset.engine))
        sets = [
            table for each in rulesets for table in (*ruleset_tables(each), *fairness_tables(each.fairness))
        ]
        changes = [table for ruleset in rulesets for table in improvement_tables(ruleset)]
        return [TextTable(self.message, []), *sets, *changes, *failures]
