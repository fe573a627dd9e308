"""Sets of kind `change` in their reader's terms: each segment's share of Train and of a batch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from rulewood.errors import listing
from rulewood.formatting import percent

if TYPE_CHECKING:
    from rulewood.rules.rule import Rule
    from rulewood.rules.ruleset import RuleSet

GREW: Final = "grew"
SHRANK: Final = "shrank"
DIRECTIONS: Final = (GREW, SHRANK)
"""The classes of such sets. A batch's rows speak for the first, and Train's for the second."""

_HIDES_THE_REST = 0.9


class Shares(NamedTuple):
    """A segment's rows among all of Train's and all of the batch's."""

    train_rows: int
    batch_rows: int
    train_share: float
    batch_share: float

    @classmethod
    def of(cls, ruleset: "RuleSet", rule: "Rule") -> "Shares":
        """Add up the rows that were searched and those that checked the rule."""
        assert ruleset.train and ruleset.test and rule.train and rule.test
        own, other = rule.train.tp + rule.test.tp, rule.train.fp + rule.test.fp
        all_own = ruleset.train.positives + ruleset.test.positives
        all_other = ruleset.train.rows + ruleset.test.rows - all_own
        if ruleset.target_class == GREW:
            return cls(other, own, other / all_other, own / all_own)
        return cls(own, other, own / all_own, other / all_other)

    @property
    def change(self) -> str:
        """Such as "grew 6 times" or "shrank by 40%"."""
        if not self.train_rows or not self.batch_rows:
            return "is new" if self.batch_rows else "is gone"
        factor = self.batch_share / self.train_share
        if factor < 1:
            return f"shrank by {1 - factor:.0%}" if factor > 0.01 else "is nearly gone"
        if factor < 2:
            return f"grew by {factor - 1:.0%}"
        return f"grew {factor:.2g} times" if factor < 10 else f"grew {factor:,.0f} times"


def change_headline(rulesets: Sequence["RuleSet"]) -> str:
    """Name the first reliable segment of each direction, and count the others."""
    found = [(each, [rule for rule in each if rule.reliable]) for each in rulesets]
    first = [(rules[0], Shares.of(each, rules[0])) for each, rules in found if rules]
    if not first:
        doubtful = " Those listed may be chance." * any(each.rules for each in rulesets)
        moved = " or ".join(dict.fromkeys(str(each.target_class) for each in rulesets))
        return f"No segment was found that reliably {moved} in the batch against Train.{doubtful}"
    sentences = [_sentence(*each) for each in first]
    counts = " and ".join(f"{len(rules)} that {each.target_class}" for each, rules in found)
    sentences.append(f"Reliable segments: {counts}.")
    for rule, shares in first:
        if abs(shares.batch_share - shares.train_share) > _HIDES_THE_REST:
            sentences.append(
                f"So large a change hides others: add {listing(rule.columns)} to exclude_columns."
            )
    return " ".join(sentences)


def _sentence(rule: "Rule", shares: Shares) -> str:
    return (
        f"The segment {rule.condition_text} {shares.change}: from {percent(shares.train_share)} of Train to "
        f"{percent(shares.batch_share)} of the batch ({shares.batch_rows:,} rows)."
    )
