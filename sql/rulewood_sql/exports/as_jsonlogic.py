"""A rule set as one JsonLogic rule, which gives a list of [name, value] pairs."""

import json
import math
from collections.abc import Sequence
from typing import Any

from rulewood.errors import Keyword, RulewoodError
from rulewood.rules import RuleSet, reasons
from rulewood.rules.reasons import MOST_REASONS, Reason
from rulewood.rules.scaling import Calibration
from rulewood_sql.exports.logic import Absent, Among, Compare, Group, Logic, Translation, outcomes


def to_jsonlogic(translation: Translation) -> tuple[str, list[str]]:
    """The text, and the names in its result. JsonLogic has no way to build an object, hence the pairs."""
    for column, source in translation.fields.items():
        if source.name == "" or ("." in source.name and column not in translation.names):
            raise RulewoodError(
                f"JsonLogic cannot name the column {column!r}, since it reads a dot as a path. "
                "Give its key or path with ",
                Keyword("column_names", {column: "its_key"}),
                ".",
            )
    ruleset = translation.ruleset
    # `parts` read which rules fire, and merge into one list, from which each of `given` is read.
    given, parts = (_scorecard if ruleset.shape == "scorecard" else _list)(ruleset)
    fired = list(map(_test, translation.tests))
    rule = _with_list(_with_list(fired, {"merge": parts}), list(given.items()))
    return json.dumps(rule, ensure_ascii=False, allow_nan=False) + "\n", list(given)


def _list(ruleset: RuleSet) -> tuple[dict[str, Any], list[Any]]:
    given = outcomes(ruleset)
    *results, otherwise = zip(*given.values(), strict=True)
    parts = [_first_of(results, otherwise)]
    outcome = reasons.outcomes(ruleset.rules)
    for own in dict.fromkeys(outcome):
        if codes := [_code(each) for each in ruleset.possible_reasons if outcome[each.fired[0]] == own]:
            decides = {"===": [_first_of(outcome, -1), own]}
            parts.append({"if": [decides, {"merge": codes}, []]})
    read = {name: _item(at) for at, name in enumerate(given)}
    return read | (_reasons_from(len(given)) if ruleset.possible_reasons else {}), parts


def _first_of(values: Sequence[Any], otherwise: Any) -> Any:
    """The value of the first rule that fires."""
    branches = [part for position, value in enumerate(values) for part in (_item(position), value)]
    return {"if": [*branches, otherwise]} if branches else otherwise


def _scorecard(ruleset: RuleSet) -> tuple[dict[str, Any], list[Any]]:
    terms = [{"if": [_item(position), rule.points or 0, 0]} for position, rule in enumerate(ruleset)]
    totals = [{"+": [0, *terms]}]
    given = {"flagged": {">=": [_item(0), ruleset.score_cutoff]}, "score": _item(0)}
    if ruleset.scale:
        given["scaled_score"] = {"-": [ruleset.scale.base_points, _item(0)]}
    if ruleset.calibration:
        given["probability"] = _item(1)
        totals.append(_probability(ruleset, ruleset.calibration))
    return given | _reasons_from(len(totals)), [totals, *map(_code, ruleset.possible_reasons)]


def _probability(ruleset: RuleSet, fitted: Calibration) -> Any:
    """JsonLogic has no `exp`, but each rule that fires multiplies the odds by a constant."""
    factors = [
        {"if": [_item(position), math.exp(-fitted.slope * (rule.points or 0)), 1]}
        for position, rule in enumerate(ruleset)
    ]
    return {"/": [1, {"+": [1, {"*": [math.exp(-fitted.intercept), *factors]}]}]}


def _with_list(values: Any, result: Any) -> Any:
    """Work out `values` once, for `result` to read by `_item`. JsonLogic has no variables, but `reduce` sets one."""
    return {"reduce": [[values], result, None]}


def _item(position: int) -> Any:
    return {"var": f"current.{position}"}


def _code(reason: Reason) -> Any:
    """A list that holds the reason's code if it applies."""
    tests = [*map(_item, reason.fired), *({"!": [_item(position)]} for position in reason.not_fired)]
    return {"if": [{"and": tests}, [reason.code], []]}


def _reasons_from(start: int) -> dict[str, Any]:
    return {f"reason_{at + 1}": _item(start + at) for at in range(MOST_REASONS)}


def _test(test: Logic) -> Any:
    if isinstance(test, bool):
        return test
    if isinstance(test, Group):
        return {test.operator: list(map(_test, test.members))}
    value = {"var": test.field.name}
    if isinstance(test, Compare):
        return {test.operator: [value, test.bound]}
    # `in` on a list is strict, where `==` would take 0, false and blank text for each other.
    found = {
        "in": [value, [None, *test.field.missing_words]] if isinstance(test, Absent) else _among(test, value)
    }
    return {"!": [found]} if test.negated else found


def _among(test: Among, value: Any) -> list[Any]:
    # `+` reads a number that came as text, as the comparisons do, and `cat` gives a boolean's text.
    read = {"number": {"+": [value]}, "boolean": {"cat": [value]}, "text": value}
    return [read[test.field.type], test.labels]
