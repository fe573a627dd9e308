"""The opening of an answer of kind `errors`: where the model is wrong most, and what each rate is a share of."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rulewood.formatting import percent
from rulewood.notes import said_first
from rulewood.rules.numbers import Metrics

if TYPE_CHECKING:
    from rulewood.rules.ruleset import RuleSet

MISSED_POSITIVE, FALSE_ALARM = ERRORS = ("missed positive", "false alarm")
RIGHT = "right"
"""The other class of each error's rows."""
# Each error's heading, what the model does, and to which rows.
_WORDS = {
    MISSED_POSITIVE: ("Missed positives", "misses", "positives"),
    FALSE_ALARM: ("False alarms", "flags", "negatives"),
}


def rate_elsewhere(inside: Metrics) -> float | None:
    """The class's share of the rows outside a selection; None if there are none."""
    if inside.base_rate is None or inside.coverage is None or inside.coverage >= 1:
        return None
    return inside.base_rate * (1 - (inside.recall or 0)) / (1 - inside.coverage)


def errors_headline(rulesets: Sequence["RuleSet"]) -> str:
    """Sum up each kind of error by its first reliable segment."""
    sentences = [
        _of_error(error, alike)
        for error in ERRORS
        if (alike := [each for each in rulesets if each.target_class == error])
    ]
    meaning = (
        "A rule's precision is its error rate: among positives alone for missed positives, and among negatives "
        "alone for false alarms. These rules describe the model, and are no alerts."
    )
    return " ".join([*sentences, *said_first(note for each in rulesets for note in each.notes), meaning])


def _of_error(error: str, rulesets: Sequence["RuleSet"]) -> str:
    (heading, verb, noun), whole = _WORDS[error], rulesets[0].test
    assert whole is not None
    rules = [rule for each in rulesets for rule in each if not rule.speaks_against]
    reliable = [rule for rule in rules if rule.reliable]
    if not reliable or (test := reliable[0].test) is None:
        return (
            f"{heading}: the model {verb} {percent(whole.base_rate)} of {whole.rows:,} {noun} on Test, "
            "and no segment is confirmed as worse."
        )
    return (
        f"{heading}: where {reliable[0].condition_text}, the model {verb} {percent(test.precision)} of "
        f"{test.support:,} {noun} on Test, against {percent(rate_elsewhere(test))} elsewhere "
        f"({len(reliable)} of {len(rules)} segments reliable)."
    )
