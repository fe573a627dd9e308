"""A row's reason codes, as columns of the SQL export.

The numbers of all reasons that apply are joined into one text, whose first few are then looked up. So the SQL
grows only in step with the set, which counting the earlier reasons for each one would not.
"""

from collections.abc import Callable, Iterable, Sequence

from rulewood.rules import RuleSet
from rulewood.rules.reasons import MOST_REASONS, Reason, outcomes
from rulewood_sql.sqltext.chains import chained
from rulewood_sql.sqltext.dialects import Dialect

NUMBERS = "reason_numbers"


def _parts(ruleset: RuleSet) -> dict[str, str]:
    """What is given of each reason, by the end of its column's name."""
    return {"": "code"} | ({"_text": "text", "_points": "points"} if ruleset.shape == "scorecard" else {})


def reason_endings(ruleset: RuleSet) -> list[str]:
    """The names of the added columns, less their prefix."""
    return [NUMBERS, *(f"reason_{k}{end}" for k in range(1, MOST_REASONS + 1) for end in _parts(ruleset))]


def reason_numbers(ruleset: RuleSet, fired: Sequence[str]) -> str:
    """SQL for the numbers of the reasons that apply, each of one width. `fired` names each rule's column."""
    numbered = list(zip(_numbers(ruleset), ruleset.possible_reasons, strict=True))

    def joined(reasons: Iterable[tuple[str, Reason]]) -> str:
        pieces = [
            f"CASE WHEN {_applies(reason, fired)} THEN {number} ELSE '' END" for number, reason in reasons
        ]
        return chained(pieces, "||") or "''"

    outcome = outcomes(ruleset.rules)
    if ruleset.shape == "scorecard" or len(set(outcome)) == 1:
        return joined(numbered)
    deciding = " ".join(f"WHEN {test} THEN {own}" for test, own in zip(fired, outcome, strict=True))
    branches = (
        f"WHEN {own} THEN {joined(pair for pair in numbered if outcome[pair[1].fired[0]] == own)}"
        for own in dict.fromkeys(outcome)
    )
    return f"CASE (CASE {deciding} END) {' '.join(branches)} ELSE '' END"


def reason_columns(ruleset: RuleSet, numbers_column: str, sql: Dialect) -> dict[str, str]:
    """SQL for each column of each reason, by its name less the prefix."""
    columns, width = {}, len(str(len(ruleset.possible_reasons)))
    numbered = list(zip(_numbers(ruleset), ruleset.possible_reasons, strict=True))
    for place in range(MOST_REASONS):
        number_there = f"SUBSTR({numbers_column}, {place * width + 1}, {width})"
        for end, part in _parts(ruleset).items():
            spell: Callable[[str], str] = str if part == "points" else sql.text
            # No earlier reason can stand this late. One branch stays, to give the column its type.
            possible = numbered[place:] or numbered[-1:]
            cases = " ".join(f"WHEN {number} THEN {spell(getattr(each, part))}" for number, each in possible)
            columns[f"reason_{place + 1}{end}"] = f"CASE {number_there} {cases} END"
    return columns


def _numbers(ruleset: RuleSet) -> list[str]:
    count = len(ruleset.possible_reasons)
    return [f"'{number:0{len(str(count))}}'" for number in range(1, count + 1)]


def _applies(reason: Reason, fired: Sequence[str]) -> str:
    return chained(
        [*(fired[at] for at in reason.fired), *(f"NOT {fired[at]}" for at in reason.not_fired)], "AND"
    )
