"""Reading the SQL of a rule that someone wrote.

Each term of its AND becomes typed conditions where they mean exactly the same, since those can be retuned,
explained and exported anywhere. Any other term is kept as SQL, and run by DuckDB.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from sqlglot import exp

from rulewood.databases import SqlError
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.features import Feature
from rulewood.rules import Columns, Condition, Expression, InSet, InTuples, Linear, merge_conditions
from rulewood.rules.expression import Input, answer_together
from rulewood.rules.sql_checks import columns_read, resolved
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.sqltext.parsing import parse, read_where
from rulewood_sql.sqltext.targets import described_column
from rulewood_sql.sqltext.terms import and_terms, compares_as_doubles_do

MAX_CHARS = 4_000_000
_MOST_SUGGESTED_FROM = 1_000
_EXAMPLE = (
    "A rule is SQL that is true or false of one row, such as: "
    "amount > 3 * usual_amount AND (country IN ('BR', 'NG') OR email LIKE '%.ru')"
)


def read_rule(evidence: Evidence, where: str) -> tuple[Condition, ...]:
    """Conditions that all hold on just the rows that `WHERE where` selects from the model's rows table.

    The text names columns as the tables do, and a rule as the source does. Pass one `evidence` for many rules.
    """
    if len(where) > MAX_CHARS:
        raise RulewoodError(f"The rule has over {MAX_CHARS:,} characters. Divide it into several.")
    if evidence not in _readers:
        _readers[evidence] = _Reader(evidence)
    try:
        conditions = _readers[evidence].read(evidence, where)
    except RecursionError:
        raise RulewoodError(f"The rule is nested too deeply. {_EXAMPLE}") from None
    except RulewoodError as error:
        raise RulewoodError(f"{error} {_EXAMPLE}") from None
    if not conditions:
        raise RulewoodError(f"This condition is true of every row. {_EXAMPLE}")
    if not any(condition.columns for condition in conditions):
        raise RulewoodError(f"This condition reads no column. {_EXAMPLE}")
    return conditions


def unseen_label_notes(evidence: Evidence, conditions: Sequence[Condition]) -> list[str]:
    """Point out labels that no stored row has. They may be misspelt, or may only be rare."""
    notes = []
    for each in conditions:
        if isinstance(each, InSet) and evidence.readable.get(each.column) == "VARCHAR":
            held = set(evidence.frame([each.column])[each.column].dropna().unique())
            if unseen := [label for label in each.labels if isinstance(label, str) and label not in held]:
                hint = suggestion(unseen[0], held) if len(held) <= _MOST_SUGGESTED_FROM else ""
                notes.append(f"Column {each.column!r} never holds {listing(unseen, 3)}.{hint}")
    return notes


class _Reader:
    """What is learnt of one model's columns, and kept from rule to rule."""

    def __init__(self, evidence: Evidence) -> None:
        stored_name = evidence.record.stored_name
        self._inputs = {
            stored_name(name): Input(name, stored_name(name), kind)
            for name, kind in evidence.readable.items()
        }
        self._by_lower_name = {name.lower(): read for name, read in self._inputs.items()}
        self._first_feature = stored_name(evidence.features[0])
        self._described: dict[str, Feature] = {}
        self._rows: dict[str | None, Columns] = {}

    def read(self, evidence: Evidence, where: str) -> tuple[Condition, ...]:
        conditions: list[Condition] = []
        terms = and_terms(where)
        for term in terms:
            typed = self._typed(evidence, term)
            conditions += [self._expression(evidence, term)] if typed is None else typed
        for batch in evidence.model.entry.batches:
            evidence.model.check_batch_holds(batch, {name for each in conditions for name in each.columns})
        try:
            self._run(evidence, [each for each in conditions if isinstance(each, Expression)])
        except SqlError:
            if len(terms) == 1:
                raise
            # One term may guard another, as in `code <> 'n/a' AND code::INT > 3`. They then stay together.
            conditions = [whole := self._expression(evidence, where.strip())]
            self._run(evidence, [whole])
        return merge_conditions(conditions)

    def _typed(self, evidence: Evidence, term: str) -> list[Condition] | None:
        """None if no typed conditions are known to mean just what DuckDB makes of the term."""
        try:
            tree = parse(term)
            names = {".".join(part.name for part in each.parts).lower() for each in tree.find_all(exp.Column)}
            if len(names) > 1 or not names <= self._by_lower_name.keys():
                return None
            read = self._by_lower_name[names.pop()] if names else self._inputs[self._first_feature]
            if not compares_as_doubles_do(tree, read.sql_type):
                return None
            conditions = read_where(tree, {read.name: self._feature(evidence, read, tree)}).conditions
        except (RulewoodError, ValueError):
            return None
        return [_renamed(each, {read.name: read.column}) for each in conditions]

    def _feature(self, evidence: Evidence, read: Input, term: exp.Expr) -> Feature:
        if read.sql_type == "VARCHAR" and not term.find(exp.Cast):
            # A list of blocked ids names many that no stored row has, so every label is taken as known.
            return Feature(
                read.name,
                "label",
                ("", *{each.name for each in term.find_all(exp.Literal) if each.is_string}),
            )
        if read.name not in self._described:
            self._described[read.name] = described_column(evidence.frame([read.column])[read.column])
        return self._described[read.name]

    def _expression(self, evidence: Evidence, term: str) -> Expression:
        try:
            known = [*self._inputs, *evidence.closed]
            names = dict.fromkeys(resolved(each.name, known) for each in columns_read(term))
            if closed := [name for name in names if name in evidence.closed]:
                raise RulewoodError(f"reads {closed[0]!r}, which {evidence.closed[closed[0]]}.")
        except RulewoodError as error:
            raise Expression(term, ()).refused(str(error)) from None
        return Expression(term, tuple(self._inputs[name] for name in names))

    def _run(self, evidence: Evidence, expressions: Sequence[Expression]) -> None:
        """Raise if one of them fails on a stored row, or on a row of a batch."""
        names = {name for each in expressions for name in each.columns}
        for batch in (None, *evidence.model.entry.batches) if expressions else ():
            key = batch.name if batch else None
            held = self._rows.get(key)
            if held is None or not names <= set(held.frame):
                read = [*names.union(map(str, held.frame) if held else ())] or [evidence.features[0]]
                frame = evidence.model.batch_rows(batch, read)[0] if batch else evidence.frame(read)
                self._rows[key] = Columns(frame)
                self._rows[key].for_sql = held.for_sql if held else {}
            answer_together(expressions, self._rows[key])


_readers: WeakKeyDictionary[Evidence, _Reader] = WeakKeyDictionary()


def _renamed(condition: Condition, names: Mapping[str, str]) -> Condition:
    if isinstance(condition, InTuples):
        parts = (
            names[part] if isinstance(part, str) else replace(part, column=names[part.column])
            for part in condition.parts
        )
        return replace(condition, parts=tuple(parts))
    assert not isinstance(condition, Linear | Expression), "The parser reads tests of one column."
    return replace(condition, column=names[condition.column])
