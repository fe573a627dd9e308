"""A rule set as a Python module that needs only the standard library."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple
from functools import singledispatch

from rulewood.errors import RulewoodError, listing
from rulewood.rules import (
    SQL_METRICS,
    Condition,
    Distance,
    Element,
    Expression,
    Fuzzy,
    FuzzyLabel,
    InSet,
    Interval,
    InTuples,
    Label,
    Linear,
    Marker,
    Missing,
    Rule,
    RuleSet,
    Shapelet,
    Term,
    Value,
)
from rulewood.rules.columns import plain_label
from rulewood.rules.comments import about_rule, about_set, book_parts
from rulewood.rules.fuzzy import FIRING_STRENGTH
from rulewood.rules.python import computing_helpers, linear_helpers, python_helpers, reading_helpers
from rulewood.rules.reading import (
    BooleanReading,
    DurationReading,
    LabelReading,
    NumberReading,
    Reading,
    TimeReading,
    ZonedTimeReading,
)
from rulewood.rules.reasons import MOST_REASONS, outcomes

_CELLS = "_cells(row, COLUMNS)"

_FIRES = '''def fires(row):
    """For each rule in rank order, whether it fires on the row."""
    cells = _cells(row, COLUMNS)
    return [rule(cells) for rule in RULES]'''

_STRENGTHS = '''def strengths(row):
    """For each rule in rank order, its strength on the row, from 0 to 1."""
    cells = _cells(row, COLUMNS)
    return [float(rule(cells)) for rule in RULES]'''

_FUZZY_FIRES = f'''def fires(row):
    """For each rule in rank order, whether it fires on the row."""
    return [strength >= {FIRING_STRENGTH} for strength in strengths(row)]'''

_FIRST_MATCH = '''def first_match(row):
    """The rank, from 1, of the first rule that fires; None if none does."""
    return next((rank for rank, fired in enumerate(fires(row), 1) if fired), None)'''

_FLAGGED = '''def flagged(row):
    """Whether a rule other than a default fires."""
    return any(fires(row)[position] for position in {})'''

_FLAGGED_UNLESS_EXEMPT = '''def flagged(row):
    """Whether a rule fires, and the first that does is no `allow` rule."""
    return first_match(row) in {}'''

_OF_FIRST_MATCH = '''def {0}(row):
    """The {1} of the first rule that fires; None if none does, or if it has none."""
    rank = first_match(row)
    return None if rank is None else {2}[rank - 1]'''

_BOOK_FUNCTIONS = {"name": "rule_name", "action": "action"}

_PREDICT = '''def predict(row):
    """The class of the first rule that fires."""
    return {}[first_match(row) - 1]'''

_SCORE = '''def score(row):
    """The sum of the points of the rules that fire."""
    return sum(points for points, fired in zip({}, fires(row)) if fired)'''

_REACHES_CUTOFF = '''def flagged(row):
    """Whether the score reaches the cutoff."""
    return score(row) >= {}'''

_SCALED_SCORE = '''def scaled_score(row):
    """The score on the lender's scale, where higher is safer."""
    return {} - score(row)'''

_PROBABILITY = '''def probability(row):
    """The calibrated probability of the class."""
    from math import exp

    log_odds = {!r} + {!r} * score(row)
    return exp(min(log_odds, 0)) / (1 + exp(-abs(log_odds)))'''

_REASONS = '''def reasons(row):
    """Up to {most} reasons, the costliest first. Each is a dict of a code, a text and the points lost."""
    fired = fires(row){agreeing}
    return [
        {{"code": code, "text": text, "points": points}}
        for code, text, points, needed, barred in REASONS
        if all(fired[position] for position in needed) and not any(fired[position] for position in barred)
    ][:{most}]


# Beside each reason, the positions of the rules that must fire, and of those that must not.
REASONS = [
{listed}]'''

_AGREEING = """
    # A rule counts if it has the same outcome as the first that fires.
    outcomes = {}
    deciding = outcomes[fired.index(True)] if any(fired) else None
    fired = [each and outcome == deciding for each, outcome in zip(fired, outcomes)]"""

_CONVERTED = '''def _converted(cells):
    """The cells as the rules read them."""
    for name, read in READERS.items():
        cells[name] = None if _is_missing(cells[name]) else read(cells[name])
    return cells'''

_READERS = {
    LabelReading: "_read_label",
    NumberReading: "_read_number",
    BooleanReading: "_read_boolean",
    DurationReading: "_read_duration",
    TimeReading: "_read_time",
    ZonedTimeReading: "_read_time",
}


def to_python(
    ruleset: RuleSet,
    readings: Mapping[str, Reading] | None = None,
    notes: Iterable[str] = (),
    formulas: Mapping[str, str] | None = None,
    given: Iterable[str] = (),
    written: Mapping[Expression, str] | None = None,
) -> str:
    """Write a set as a Python module that needs only the standard library.

    Its functions take one row: a dict, a pandas Series or a named tuple. You need give only the set. The other
    arguments are for `export_rules`, which knows your table. See docs/exports.md#sql-and-python.

    Args:
        ruleset: The set to write.
        readings: For each untidy column, how to convert its cells first.
        notes: Lines to add as comments.
        formulas: In order, the source of each column that the module computes from `row`.
        given: The columns that `formulas` read.
        written: The source of each condition that was written in SQL.

    Returns:
        The module's source.

    Raises:
        RulewoodError: A condition is free SQL that `written` lacks. Use `export_rules` for such a set.

    Example:
        >>> from rulewood_sql import to_python
        >>> module = {}
        >>> exec(to_python(book), module)
        >>> module["flagged"]({"tenure_months": 3, "support_calls": 0})
        True
    """
    read = [*(name for rule in ruleset for name in rule.columns), *given]
    columns = dict.fromkeys(name for name in read if name not in (formulas or ()))
    names = ", ".join(f"_rule_{rank}" for rank in range(1, len(ruleset) + 1))
    _, helpers = inspect.getsource(python_helpers).split("\n\n", 1)
    if any(isinstance(condition, Linear) for rule in ruleset for condition in rule.conditions):
        helpers = helpers.replace("isnan, nan", "isnan, nan, sqrt", 1)
        helpers += "\n\n" + inspect.getsource(linear_helpers).split("\n\n\n", 1)[1]
    # Python looks for a "coding:" comment in the first two lines, so no user's text may stand there.
    heading = '"""Rules that take one row: a dict, a pandas Series or a named tuple."""'
    comments = "".join(f"# {line}\n" for line in [about_set(ruleset), *notes])
    functions = list(python_functions(ruleset).values())
    cells = f"_converted({_CELLS})" if readings else _CELLS
    call = f"_computed({cells})" if formulas else cells
    # With its line's start, since a reason's text could hold the call itself.
    functions = [text.replace(f"\n    cells = {_CELLS}", f"\n    cells = {call}") for text in functions]
    blocks = [
        f"{heading}\n\n{comments}\n{helpers.strip()}",
        *(_readers(readings) if readings else []),
        *(
            [inspect.getsource(computing_helpers).split("\n\n\n", 1)[1].strip()]
            if formulas or written
            else []
        ),
        *([_computing(formulas)] if formulas else []),
        *(_rule_function(rank, rule, written or {}) for rank, rule in enumerate(ruleset, 1)),
        f"COLUMNS = [{_literals(columns)}]\nRULES = [{names}]",
        *(f"{part.upper()}S = {[getattr(rule, part) for rule in ruleset]!r}" for part in book_parts(ruleset)),
        *functions,
    ]
    return "\n\n\n".join(blocks) + "\n"


def _readers(readings: Mapping[str, Reading]) -> list[str]:
    """The source of the conversions, with only the helpers that they use."""
    lines = []
    for name, reading in readings.items():
        steps = "".join(f", {step}={value!r}" for step, value in asdict(reading).items() if value)
        lines.append(f"    {_literal(name)}: lambda cell: {_READERS[type(reading)]}(cell{steps}),\n")
    used = dict.fromkeys(_READERS[type(reading)] for reading in readings.values())
    helpers = [inspect.getsource(getattr(reading_helpers, name)).strip() for name in used]
    return [*helpers, f"READERS = {{\n{''.join(lines)}}}", _CONVERTED]


def _computing(formulas: Mapping[str, str]) -> str:
    steps = "".join(f"    row[{_literal(name)}] = {source}\n" for name, source in formulas.items())
    return f'def _computed(row):\n    """Add the computed columns."""\n{steps}    return row'


def python_functions(ruleset: RuleSet) -> dict[str, str]:
    """The source of each public function that a set of this shape has."""
    functions = _deciding_functions(ruleset)
    if scale := ruleset.scale:
        functions["scaled_score"] = _SCALED_SCORE.format(scale.base_points)
    if calibration := ruleset.calibration:
        functions["probability"] = _PROBABILITY.format(float(calibration.intercept), float(calibration.slope))
    return functions | {"reasons": _reasons_function(ruleset)}


def _reasons_function(ruleset: RuleSet) -> str:
    outcome = outcomes(ruleset.rules)
    is_mixed = ruleset.shape != "scorecard" and len(set(outcome)) > 1
    listed = "".join(f"    {astuple(reason)!r},\n" for reason in ruleset.possible_reasons)
    return _REASONS.format(most=MOST_REASONS, agreeing=_AGREEING.format(outcome) * is_mixed, listed=listed)


def _deciding_functions(ruleset: RuleSet) -> dict[str, str]:
    is_fuzzy = any(rule.is_fuzzy for rule in ruleset)
    functions = {"strengths": _STRENGTHS, "fires": _FUZZY_FIRES} if is_fuzzy else {"fires": _FIRES}
    if ruleset.shape == "scorecard":
        score = _SCORE.format([rule.points or 0 for rule in ruleset])
        return functions | {"score": score, "flagged": _REACHES_CUTOFF.format(ruleset.score_cutoff)}
    flagging = [position for position, rule in enumerate(ruleset) if rule.conditions and not rule.exempts]
    functions |= {"first_match": _FIRST_MATCH, "flagged": _FLAGGED.format(flagging)}
    if any(rule.exempts for rule in ruleset):
        functions["flagged"] = _FLAGGED_UNLESS_EXEMPT.format([position + 1 for position in flagging])
    for part in book_parts(ruleset):
        name = _BOOK_FUNCTIONS[part]
        functions[name] = _OF_FIRST_MATCH.format(name, part, f"{part.upper()}S")
    if ruleset.covers_all_classes:
        functions["predict"] = _PREDICT.format(f"[{_literals(rule.target_class for rule in ruleset)}]")
    return functions


def _rule_function(rank: int, rule: Rule, written: Mapping[Expression, str]) -> str:
    comments = "".join(f"    # {line}\n" for line in about_rule(rule))
    if rule.is_fuzzy:
        tests = "\n        * ".join(map(_membership, rule.conditions))
    else:
        sources = (
            written[each] if isinstance(each, Expression) and each in written else _test(each)
            for each in rule.conditions
        )
        tests = "\n        and ".join(sources) or "True"
    return f"def _rule_{rank}(row):\n{comments}    return (\n        {tests}\n    )"


def _membership(condition: Condition) -> str:
    if isinstance(condition, Fuzzy):
        number = _number(condition.column, None)
        return f"_trapezoid({number}, ({_literals(condition.corners)}), {condition.unobserved!r})"
    if isinstance(condition, FuzzyLabel):
        return f"_fuzzy_in({_label_arguments(condition)}, {condition.unobserved!r})"
    return f"({_test(condition)})"


@singledispatch
def _test(condition: object) -> str:
    """An expression on `row` that binds tighter than `and`."""
    raise RulewoodError(
        f"The condition {condition} has no Python form. Export JSON, and use the rule's `fires`."
    )


@_test.register
def _interval(condition: Interval) -> str:
    test = number = _number(condition.column, condition.marker)
    if condition.low is not None:
        test = f"{_literal(condition.low)} {'<=' if condition.low_closed else '<'} {test}"
    if condition.high is not None:
        test = f"{test} {'<=' if condition.high_closed else '<'} {_literal(condition.high)}"
    if test == number:
        test = f"not isnan({number})"
    return f"({test} or isnan({number}))" if condition.missing else test


@_test.register
def _in_set(condition: InSet) -> str:
    options = "".join(f", {name}=True" for name in ("negated", "missing") if getattr(condition, name))
    return f"_in({_label_arguments(condition)}{options})"


def _label_arguments(condition: InSet | FuzzyLabel) -> str:
    labels = f"{{{_literals(condition.labels)}}}" if condition.labels else "()"
    return f"{_cell(condition.column)}, {labels}, {_kind(condition.labels)!r}"


@_test.register
def _missing(condition: Missing) -> str:
    test = f"_is_missing({_cell(condition.column)})"
    if condition.of_numbers or condition.marker:
        test = f"isnan({_number(condition.column, condition.marker)})"
    return f"not {test}" if condition.negated else test


@_test.register
def _in_tuples(condition: InTuples) -> str:
    if not condition.tuples:
        return str(condition.negated)
    parts = (
        f"_label({_cell(part)}, {_kind(values)!r})" if isinstance(part, str) else _test(part)
        for part, values in zip(condition.parts, zip(*condition.tuples, strict=True), strict=True)
    )
    members = ", ".join(f"({_literals(member)},)" for member in condition.tuples)
    return f"({', '.join(parts)},) {'not in' if condition.negated else 'in'} {{{members}}}"


@_test.register
def _linear(condition: Linear) -> str:
    total = f"_added([{', '.join(f'{weight!r} * {_term(term)}' for weight, term in condition.terms)}])"
    # NaN fails every comparison, so it passes the negated opposite.
    test = f"{total} {'>' if condition.above != condition.missing else '<='} {_literal(condition.bound)}"
    return f"(not {test})" if condition.missing else test


def _term(term: Term) -> str:
    match term:
        case Value():
            return _number(term.column, None)
        case Element():
            return f"_element({_cell(term.column)}, {term.index})"
        case Shapelet():
            return f"_shapelet({_cell(term.column)}, [{_literals(term.pattern)}])"
        case Distance() if term.metric in SQL_METRICS:
            axes = list(zip(term.columns, term.origin, term.scales, strict=True))
            centre = f", [{_literals(term.scaled_centre)}]" if term.metric == "cosine" else ""
            return f"_distance(row, {term.metric!r}, {axes!r}{centre})"
    raise RulewoodError(
        f"The {term.text} needs scikit-learn. Export JSON, or use one of the metrics {listing(SQL_METRICS)}."
    )


def _cell(column: str) -> str:
    return f"row[{_literal(column)}]"


def _number(column: str, marker: Marker | None) -> str:
    marked = f", marker=({_literals([marker.low, marker.high])})" if marker else ""
    return f"_number({_cell(column)}{marked})"


def _kind(labels: Iterable[Label]) -> str:
    is_text = {isinstance(label, str) for label in labels}
    return "any" if len(is_text) != 1 else "text" if is_text.pop() else "numbers"


def _literal(value: Label) -> str:
    """Infinity is spelled `inf`, which the module imports."""
    return repr(plain_label(value))


def _literals(values: Iterable[Label]) -> str:
    return ", ".join(map(_literal, values))
