"""Reading a WHERE clause into conditions. The text is parsed and never run.

Each term of the AND is logic on one column. Its answer can change only at the constants that it names, so
asking it about those, and about one value from each gap between them, gives the conditions that mean the same.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.align import label_meaning
from rulewood.frames.features import Feature
from rulewood.rules import Condition, InSet, InTuples, Label, Missing, Rule, merge_conditions
from rulewood.rules.spans import spans
from rulewood_sql.sqltext.predicates import predicate

MAX_CHARS = 1_000_000
MAX_TESTS = 1_000

EXAMPLE = (
    "Write tests of a column against constants, joined by AND, such as: "
    "price > 500000 AND grade IN ('D', 'E') AND (\"loan age\" <= 30 OR \"loan age\" IS NULL)"
)
_ORDERS = {exp.LT: operator.lt, exp.LTE: operator.le, exp.GT: operator.gt, exp.GTE: operator.ge}
_MIRRORED = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}
_ANY_OTHER_LABEL = object()


class UnknownColumn(RulewoodError):
    name = ""


@dataclass(frozen=True)
class Where:
    conditions: tuple[Condition, ...]
    columns: tuple[str, ...]
    """All that the text names."""
    undecided: tuple[str, ...]
    """The columns whose tests are NULL for a missing value, as `x > 1` is and `x IS NULL` is not."""


def parse_where(text: str, columns: Mapping[str, Feature]) -> tuple[Condition, ...]:
    """Conditions that all hold on exactly the rows that `WHERE text` selects, with NaN read as NULL.

    A column of kind "label" that lists its labels refuses any other. Names ignore letter case; labels do not.
    """
    return read_where(text, columns).conditions


def read_where(text: str | exp.Expr, columns: Mapping[str, Feature]) -> Where:
    """As `parse_where`, with what the conditions no longer show."""
    conditions: list[Condition] = []
    when_null: dict[str, list[bool | None]] = {}
    try:
        for term in _terms(parse(text) if isinstance(text, str) else text):
            if isinstance(term, exp.Boolean) and columns:
                conditions += [] if term.this else [InSet(next(iter(columns)), ())]
                continue
            name = _only_column(term, columns)
            reader = _TermReader(name, columns[name])
            test = reader.test(term)
            conditions += reader.conditions(test)
            when_null.setdefault(name, []).append(test.when_null)
    except RecursionError:
        raise RulewoodError(f"The condition is nested too deeply. {EXAMPLE}") from None
    undecided = [name for name, answers in when_null.items() if _joined(answers, settled_by=False) is None]
    return Where(merge_conditions(conditions), tuple(when_null), tuple(undecided))


def parse(text: str) -> exp.Expr:
    if len(text) > MAX_CHARS:
        raise RulewoodError(f"The condition has over {MAX_CHARS:,} characters. Shorten it.")
    try:
        tree: exp.Expr = sqlglot.parse_one(text, dialect="duckdb", into=exp.Condition)
    except SqlglotError:
        raise RulewoodError(f"{text[:200]!r} cannot be read as a SQL condition. {EXAMPLE}") from None
    if sum(1 for _ in tree.find_all(exp.Predicate)) > MAX_TESTS:
        raise RulewoodError(f"The condition has over {MAX_TESTS:,} tests. List a column's values with IN.")
    return tree


def _bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def _terms(node: exp.Expr) -> Iterator[exp.Expr]:
    node = _bare(node)
    if isinstance(node, exp.And):
        for term in node.flatten(unnest=False):
            yield from _terms(term)
    else:
        yield node


def _unreadable(node: exp.Expr, why: str = "is not a test that a rule can hold") -> RulewoodError:
    return RulewoodError(f"{node.sql('duckdb')[:200]!r} {why}. {EXAMPLE}")


def _only_column(term: exp.Expr, columns: Mapping[str, Feature]) -> str:
    names = {_column_name(column, columns) for column in term.find_all(exp.Column)}
    if len(names) != 1:
        raise _unreadable(term, "reads more than one column" if names else "reads no column")
    return names.pop()


def _column_name(column: exp.Column, columns: Mapping[str, Feature]) -> str:
    written = ".".join(part.name for part in column.parts)
    if written in columns:
        return written
    alike = [name for name in columns if name.lower() == written.lower()]
    if len(alike) > 1:
        raise RulewoodError(f"{written!r} could be any of {listing(alike)}. Match the letter case of one.")
    if not alike:
        error = UnknownColumn(
            f"There is no column {written!r}.{suggestion(written, columns)} The columns are "
            f"{listing(columns, 30)}. Put a label in single quotes, and a name with spaces in double quotes."
        )
        error.name = written
        raise error
    return alike[0]


@dataclass(frozen=True)
class _Test:
    """SQL's three-valued answer for one column. Only a missing value can make it NULL."""

    passes: Callable[[Any], bool]
    when_null: bool | None = None

    def negate(self) -> "_Test":
        return _Test(
            lambda cell: not self.passes(cell), None if self.when_null is None else not self.when_null
        )


_IS_NULL = _Test(lambda _: False, True)


def _joined(answers: Sequence[bool | None], settled_by: bool) -> bool | None:
    """One TRUE settles an OR, and one FALSE an AND."""
    if settled_by in answers:
        return settled_by
    return None if None in answers else not settled_by


def _connect(tests: Sequence[_Test], is_or: bool) -> _Test:
    combine = any if is_or else all
    when_null = _joined([test.when_null for test in tests], settled_by=is_or)
    return _Test(lambda cell: combine(test.passes(cell) for test in tests), when_null)


class _TermReader:
    """Reads one term, and gathers the constants at which its answer can change."""

    def __init__(self, name: str, feature: Feature) -> None:
        if feature.kind == "series":
            raise RulewoodError(f"Column {name!r} holds lists of numbers. Test a column of single values.")
        self._name, self._feature = name, feature
        self._constants: set[Label] = set()
        self._has_bounds = self._is_cast_to_number = False
        texts = [isinstance(label, str) for label in feature.labels]
        self._holds_text = feature.kind == "label" and any(texts)
        self._holds_numbers = feature.kind == "number" or (bool(texts) and not any(texts))

    def test(self, node: exp.Expr) -> _Test:
        match node := _bare(node):
            case exp.Or() if node.find(exp.Typeof) and self._is_our_missing_test(node):
                return _IS_NULL
            case exp.And() | exp.Or():
                parts = [self.test(part) for part in node.flatten(unnest=False)]
                return _connect(parts, isinstance(node, exp.Or))
            case exp.Not():
                return self.test(node.this).negate()
            case exp.Coalesce(expressions=[exp.Boolean(this=answer)]):
                inner = self.test(node.this)
                return replace(inner, when_null=answer) if inner.when_null is None else inner
            case exp.Case(args={"ifs": [branch]}) if not node.this and not node.args.get("default"):
                guard = _bare(branch.this)
                if isinstance(guard, exp.Not) and self.test(guard.this) is _IS_NULL:
                    return replace(self.test(branch.args["true"]), when_null=None)
            case exp.Is():
                return self._is(node).negate() if node.args.get("negate") else self._is(node)
            case exp.In() if node.expressions:
                return self._member(node.this, node.expressions)
            case exp.Between() if not node.args.get("symmetric"):
                ends = (exp.GTE, node.args["low"]), (exp.LTE, node.args["high"])
                return _connect([self._bound(node.this, *end) for end in ends], is_or=False)
            case exp.EQ() | exp.NEQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                return self._comparison(node)
            case exp.Column():
                if self._feature.labels and set(self._feature.labels) <= {False, True}:
                    self._constants.add(True)
                    return _Test(lambda cell: bool(cell == 1))
                raise _unreadable(node, "is not a true/false column, so it needs a comparison")
        raise _unreadable(node)

    def _is_our_missing_test(self, node: exp.Expr) -> bool:
        written = next(node.find_all(exp.Column)).name
        return node == _bare(parse(predicate(Rule((Missing(written),), True))))

    def _is(self, node: exp.Is) -> _Test:
        if isinstance(node.expression, exp.Boolean):
            inner = self.test(node.this) if node.expression.this else self.test(node.this).negate()
            return replace(inner, when_null=bool(inner.when_null))
        if not isinstance(node.expression, exp.Null):
            raise _unreadable(node)
        self._cast_of(node.this)
        return _IS_NULL

    def _comparison(self, node: exp.Binary) -> _Test:
        kind: Any = type(node)
        column, constant = node.this, node.expression
        if not column.find(exp.Column):
            kind, column, constant = _MIRRORED.get(kind, kind), constant, column
        if kind in _ORDERS:
            return self._bound(column, kind, constant)
        equal = self._member(column, [constant])
        return equal if kind is exp.EQ else equal.negate()

    def _cast_of(self, node: exp.Expr) -> str | None:
        """The type that the column is read as, in the forms that `predicate` writes; None if it is bare."""
        match node := _bare(node):
            case exp.Column():
                return None
            case exp.Nullif(expression=exp.Literal(this="NaN")) if self._cast_of(node.this) == "DOUBLE":
                return "DOUBLE"
            case exp.Cast(this=exp.Column()) if node.to.is_type("DOUBLE"):
                self._is_cast_to_number = True
                return "DOUBLE"
            case exp.Cast(this=exp.Column()) if node.to.is_type("TEXT", "VARCHAR"):
                return "TEXT"
        raise _unreadable(node, "is not a plain column")

    def _bound(self, column: exp.Expr, kind: Any, constant: exp.Expr) -> _Test:
        cast, value = self._cast_of(column), _constant(constant)
        is_text = self._holds_text or (isinstance(value, str) and not self._holds_numbers)
        if cast == "TEXT" or (is_text and cast is None):
            raise RulewoodError(
                f"Column {self._name!r} holds labels, which have no order in SQL. List those that you mean, with IN."
            )
        bound = float(self._number(value))
        self._has_bounds = True
        self._constants.add(bound)
        return _Test(lambda cell: bool(_ORDERS[kind](cell, bound)))

    def _member(self, column: exp.Expr, constants: Iterable[exp.Expr]) -> _Test:
        cast = self._cast_of(column)
        labels = {self._label(_constant(constant), cast) for constant in constants}
        self._constants |= labels
        return _Test(labels.__contains__)

    def _number(self, value: Label) -> int | float:
        number = label_meaning(value)
        if isinstance(number, str) or number != number:
            raise RulewoodError(f"Column {self._name!r} is read as numbers, but {value!r} is not one.")
        return number

    @cached_property
    def _known(self) -> dict[Label, Label]:
        return {label: label for label in self._feature.labels}

    def _label(self, value: Label, cast: str | None) -> Label:
        """A constant as the column spells it."""
        if self._holds_numbers or cast == "DOUBLE" or (cast and self._known and value not in self._known):
            value = self._number(value) if not self._holds_text else label_meaning(value)
        if self._feature.kind == "number" or not self._known or value in self._known:
            return self._known.get(value, value)
        if cast == "DOUBLE" and not isinstance(value, str) and value in map(label_meaning, self._known):
            return value
        raise RulewoodError(
            f"Column {self._name!r} never holds {value!r}.{suggestion(str(value), map(str, self._known))} "
            f"Use one of {listing(self._known)}."
        )

    def conditions(self, test: _Test) -> list[Condition]:
        missing = bool(test.when_null)
        if self._has_bounds:
            return _ranges(self._name, test, {float(self._number(value)) for value in self._constants})
        others = test.passes(_ANY_OTHER_LABEL)
        listed = tuple(label for label in self._constants if test.passes(label) != others)
        if not listed and others != missing:
            return [Missing(self._name, negated=others, of_numbers=self._is_cast_to_number)]
        return [InSet(self._name, listed, negated=others, missing=missing)]


def _constant(node: exp.Expr) -> Label:
    match node := _bare(node):
        case exp.Boolean() | exp.Literal(is_string=True):
            value: Label = node.this
            return value
        case exp.Literal() if not isinstance(number := label_meaning(node.this), str):
            return number
        case exp.Neg() if not isinstance(number := _constant(node.this), str | bool):
            return -number
        case exp.Cast(this=exp.Literal()) if node.to.is_type("DOUBLE"):
            if not isinstance(number := label_meaning(node.this.this), str):
                return number
        case exp.Chr(expressions=[exp.Literal(this="0")]):
            return "\0"
        case exp.DPipe():
            left, right = _constant(node.this), _constant(node.expression)
            if isinstance(left, str) and isinstance(right, str):
                return left + right
        case exp.Null():
            raise RulewoodError("A comparison with NULL is never true. Write IS NULL or IS NOT NULL.")
    raise _unreadable(node, "is not a number, a label in single quotes, TRUE or FALSE")


def _ranges(name: str, test: _Test, constants: set[float]) -> list[Condition]:
    """The range from the lowest number that passes to the highest, less each gap within it."""
    missing = bool(test.when_null)
    runs = spans(name, test.passes, constants)
    kept = [position for position, (passes, _) in enumerate(runs) if passes]
    if not kept:
        return [Missing(name, of_numbers=True) if missing else InSet(name, ())]
    first, last = runs[kept[0]][1], runs[kept[-1]][1]
    whole = replace(first, high=last.high, high_closed=last.high_closed, missing=missing)
    gaps = [gap for _, gap in runs[kept[0] + 1 : kept[-1] : 2]]
    # Each gap says what a missing value does, so a range with no bounds would add nothing to them.
    conditions: list[Condition] = [] if gaps and whole.low is None and whole.high is None else [whole]
    for gap in gaps:
        if gap.low is not None and gap.low == gap.high:
            conditions.append(InSet(name, (gap.low,), negated=True, missing=missing))
        else:
            shut = replace(gap, missing=not missing)
            sides = replace(shut, high=None, high_closed=True), replace(shut, low=None, low_closed=False)
            conditions.append(InTuples(sides, ((True, True),), negated=True))
    return conditions
