"""The source of a Parquet folder or a Spark DataFrame: every pass over all rows, as SQL for either engine."""

import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import pandas as pd

from rulewood.config import Value
from rulewood.fairness.measure import probe, with_figures
from rulewood.rules import Label, RuleSet
from rulewood.scoring.additions import followed_by
from rulewood.scoring.evaluate import Counts
from rulewood.scoring.tally import Tally
from rulewood_sql.sources.base import SourceRow
from rulewood_sql.sources.parquet.listing import unwritten
from rulewood_sql.sources.sql_splitting import has_copies
from rulewood_sql.sources.sql_table import SqlTable
from rulewood_sql.sources.tally_sql import counts_of, recounted, tally_of, tally_query
from rulewood_sql.sqltext.dialects import dialect_named
from rulewood_sql.sqltext.predicates import label_expression, strength_sql

RuleId = Callable[[str, int], str]
"""Gives a rule's id from its set's id and its position there."""


@dataclass(frozen=True, eq=False)
class SqlRows:
    """A `RowSource` over a table that stays where it is. It also serves for a batch that is not stored."""

    table: SqlTable
    name: str
    """What the user calls the rows."""
    classes: tuple[Label, ...]
    label_sql: str
    """A row's position among the classes, or NULL."""
    is_test_sql: str
    group_column: str | None = None
    features: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each kind of rules, the columns in which copies of a row are equal."""
    has_copies: bool | None = None
    """Whether many Test rows are copies; None if that is still to be found out."""
    batch: str | None = None
    """The split of every row, if they are a batch."""
    is_gap_sql: str | None = None

    def count(self, rulesets: Sequence[RuleSet]) -> list[Counts]:
        by_copies = self.group_column is None and self._test_has_copies
        group = self.table.row_hash(self.features[rulesets[0].kind]) if by_copies else self._group_sql
        cells = self._cells(rulesets, rulesets[0].config.value, group)
        return counts_of(rulesets, cells, self.classes, by_copies)

    def recount(self, rulesets: Sequence[RuleSet], in_force: RuleSet | None = None) -> list[RuleSet]:
        """Measure and judge, on all rows, the sets that were found on a sample of them, on top of any `in_force`."""
        counted = rulesets if in_force is None else [followed_by(each, in_force) for each in rulesets]
        counts = self.count([*counted, *(probe(each, in_force) for each in rulesets if each.fairness)])
        exact = [recounted(*pair, in_force) for pair in zip(rulesets, counts, strict=False)]
        of_groups = iter(counts[len(rulesets) :])
        return [with_figures(each, next(of_groups), in_force) if each.fairness else each for each in exact]

    def drift_tallies(self, rulesets: Sequence[RuleSet]) -> list[Tally]:
        """Count where each set's rules fire on the Test rows or the batch, by the codes of `drift_truth`."""
        plain = [
            replace(each, rules=tuple(replace(rule, alternatives=()) for rule in each)) for each in rulesets
        ]
        cells = self._cells(plain, Value(), self._group_sql)
        cells = cells[cells["side"] == (self.batch or "test")]
        codes = cells["class_label"].fillna(-1) + 1
        return [
            tally_of(cells.assign(label=codes)[cells["set_number"] == number], len(each), Value(), ())
            for number, each in enumerate(plain)
        ]

    def row(self, row_id: int, columns: Collection[str]) -> SourceRow:
        selected = ", ".join([self._split_sql, self.label_sql, *map(self.table.column, columns)])
        ((split, code, *values),) = self.table.ask(selected, f"WHERE row_id = {row_id:d}")
        self.table.check_unchanged(self.name)
        numbers = (float(value) if isinstance(value, Decimal) else value for value in values)
        cells = {name: cell if cell == cell else None for name, cell in zip(columns, numbers, strict=True)}
        return SourceRow(cells, split, None if code is None else self.classes[code])

    def write_fired(
        self, rulesets: Sequence[RuleSet], rule_id: RuleId, class_type: str, folder: Path
    ) -> None:
        """Write a Parquet file of fired rows for each set that has none yet."""
        folder.mkdir(parents=True, exist_ok=True)
        for ruleset in unwritten(rulesets, folder):
            draft = folder / f"{uuid.uuid4().hex}.partial"
            try:
                self.table.write(self.fired_sql([ruleset], rule_id, class_type), draft)
                self.table.check_unchanged(self.name)
                draft.replace(folder / f"{ruleset.ruleset_id}.parquet")
            finally:
                draft.unlink(missing_ok=True)

    def fired_sql(self, rulesets: Sequence[RuleSet], rule_id: RuleId, class_type: str) -> str:
        """One scan that gives a row for each rule that fires, with the columns of `NAME__rules_fired`."""
        table, dialect, text = self.table, self.table.syntax.dialect, self.table.syntax.text_type
        types = dict.fromkeys(("rule_id", "ruleset_id", "kind", "engine"), text)
        types |= {"target_class": class_type.replace("VARCHAR", text), "split": text}
        types |= {"is_first": "BOOLEAN", "strength": "DOUBLE"}
        tests: list[str] = []
        inner, values = [f"{self._split_sql} AS _split"], []
        for ruleset in rulesets:
            first = f"coalesce({', '.join(f'_p{len(tests) + at}' for at in range(len(ruleset)))})"
            for position, rule in enumerate(ruleset):
                at = len(tests)
                tests.append(f"({table.predicate(rule)})")
                inner.append(f"CASE WHEN {tests[-1]} THEN {at} END AS _p{at}")
                if rule.is_fuzzy:
                    inner.append(f"{strength_sql(rule, dialect, table.renamed)} AS _s{at}")
                names = (
                    rule_id(ruleset.ruleset_id, position),
                    ruleset.ruleset_id,
                    ruleset.kind,
                    ruleset.engine,
                )
                label = label_expression(rule.target_class, dialect_named(dialect)).sql(dialect)
                is_first = f"{first} = {at}" if ruleset.ordered else "NULL"
                strength = f"_s{at}" if rule.is_fuzzy else "1"
                values.append([*map(table.literal, names), label, "_split", is_first, strength])
        columns = ", ".join(
            f"{_chosen_by_position([row[column] for row in values], kind)} AS {name}"
            for column, (name, kind) in enumerate(types.items())
        )
        positions = table.syntax.unnest.format(", ".join(f"_p{at}" for at in range(len(tests))) or "0")
        return (
            f"SELECT row_id, {columns} FROM (SELECT *, {positions} AS _position FROM (SELECT row_id, "
            f"{', '.join(inner)} FROM {table.scan} WHERE {' OR '.join(tests) or 'false'})) "
            "WHERE _position IS NOT NULL"
        )

    @property
    def _split_sql(self) -> str:
        if self.batch is not None:
            return self.table.literal(self.batch)
        gap = f"WHEN {self.is_gap_sql} THEN 'gap' " if self.is_gap_sql else ""
        return f"CASE {gap}WHEN {self.is_test_sql} THEN 'test' ELSE 'train' END"

    @property
    def _group_sql(self) -> str | None:
        return None if self.group_column is None else self.table.column(self.group_column)

    @cached_property
    def _test_has_copies(self) -> bool:
        if self.has_copies is not None:
            return self.has_copies
        ((n_test,),) = self.table.ask("count(*)", f"WHERE {self.is_test_sql}")
        return has_copies(self.table, self.features["business"], self.label_sql, self.is_test_sql, n_test)

    def _cells(self, rulesets: Sequence[RuleSet], value: Value, group_sql: str | None) -> pd.DataFrame:
        table = self.table
        counted = f"{table.scan} WHERE NOT ({self.is_gap_sql})" if self.is_gap_sql else table.scan
        query = tally_query(
            rulesets,
            # Worked out once for each row, and not again for each set.
            f"(SELECT *, {self.label_sql} AS _label, {self._split_sql} AS _split FROM {counted})",
            dialect=table.syntax.dialect,
            label_sql="_label",
            split_sql="_split",
            weight_sql=value.weight_column and table.column(value.weight_column),
            value_sql=value.value_column and table.column(value.value_column),
            group_sql=group_sql,
            column_names=table.renamed,
        )
        cells = table.query(query)
        # A pass counts only if the rows are the same after it.
        table.check_unchanged(self.name)
        return cells


def _chosen_by_position(values: Sequence[str], kind: str) -> str:
    if len(set(values)) < 2:
        return f"CAST({values[0] if values else 'NULL'} AS {kind})"
    cases = " ".join(f"WHEN {at} THEN CAST({value} AS {kind})" for at, value in enumerate(values))
    return f"CASE _position {cases} END"
