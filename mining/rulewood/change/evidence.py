"""Which of the check rows are fair evidence on a segment, and how much each counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.change.entities import Clumps
from rulewood.dataset import Dataset
from rulewood.rules import Columns, Rule, RuleSet
from rulewood.scoring.tally import Truth, tally_rows
from rulewood.scoring.verdicts import with_share_verdict


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of the check rows beyond their cells."""

    entities: Mapping[str, Ints]
    """For each entity column, the number of each row's entity, or -1 if the search was free to see it."""
    periods: Mapping[str, Ints]
    """For a column that moves in all its entities at once, the number of each row's stretch of time."""
    weights: Floats
    """These give Train the batch's mix of weekdays and hours."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ChangeDataset(Dataset):
    clumps: Clumps
    evidence: Evidence | None
    """None if the rows are neither grouped nor events."""

    def judged(self, ruleset: RuleSet) -> RuleSet:
        """Let each segment keep its verdict only if it also passes on entities that the search did not see."""
        if (evidence := self.evidence) is None or self.test is None:
            return ruleset
        columns = Columns(self.test.frame)
        own = (self.test.labels == self.classes.index(ruleset.target_class)).astype(np.intp)

        def checked(rule: Rule) -> Rule:
            entities = [evidence.entities[name] for name in self.clumps.entities(rule.columns)]
            fair: Bools = np.logical_and.reduce([evidence.weights > 0, *(each >= 0 for each in entities)])
            fired, truth = rule.fires(columns)[fair, None], Truth(own[fair], weight=evidence.weights[fair])
            periods = [evidence.periods[name] for name in rule.columns if name in evidence.periods]
            # An entity's rows in Train and those in the batch are two groups, as they are for drift.
            groups = [2 * each[fair] + own[fair] for each in (*entities, *periods)]
            tallies = [tally_rows(fired, replace(truth, group=each)) for each in groups or [None]]
            return with_share_verdict(rule, tallies, ruleset.config)

        return replace(ruleset, rules=tuple(map(checked, ruleset)))
