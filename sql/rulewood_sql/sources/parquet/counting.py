"""Passes over all rows of Parquet files: counting where rules fire, and writing those rows out."""

import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from rulewood.config import Value
from rulewood.errors import Keyword, RulewoodError
from rulewood.rules import RuleSet
from rulewood.scoring.evaluate import Counts
from rulewood.scoring.tally import Tally
from rulewood_sql.sources import tally_sql as aggregates
from rulewood_sql.sources.base import SourceRow
from rulewood_sql.sources.parquet.listing import check_unchanged, unwritten
from rulewood_sql.sources.parquet.sampling import HASH_PROBE
from rulewood_sql.sources.parquet.scanning import connected, fetch, scan_sql
from rulewood_sql.sqltext.predicates import (
    label_expression,
    predicate,
    quote_name,
    strength_sql,
    text_literal,
)
from rulewood_sql.store.catalog import Entry, ModelRecord
from rulewood_sql.tables.schema import class_type


@dataclass(frozen=True)
class AllRows:
    """The rows of a model's files, or of a batch's."""

    record: ModelRecord
    scan: str
    code_sql: str
    """A row's position among the classes, or NULL."""
    split_sql: str
    group_column: str | None
    check: Callable[[], None]
    """Raises if the files have changed. A pass counts only if they are the same after it."""

    @classmethod
    def of_model(cls, entry: Entry, record: ModelRecord) -> "AllRows":
        source = record.large
        assert source is not None
        check = partial(check_unchanged, source.parts, entry.name)
        check()
        with connected() as connection:
            if connection.execute(HASH_PROBE).fetchall()[0][0] != source.hash_probe:
                raise RulewoodError(
                    f"This version of DuckDB would split the files of {entry.name!r} differently. "
                    "Add the files again, with ",
                    Keyword("replace"),
                    ".",
                )
        split = f"CASE WHEN {source.is_test_sql} THEN 'test' ELSE 'train' END"
        scan = scan_sql(source.parts, record.renamed_columns)
        return cls(record, scan, source.label_sql, split, record.group_column, check)

    def measured(self, rulesets: Sequence[RuleSet], copied: Sequence[str] = ()) -> list[RuleSet]:
        """Sets of one call, which share their weight and value columns. Rows equal in `copied` are one group."""
        value, labels = rulesets[0].config.value, self.record.labels
        cells = self._cells(rulesets, value, copied)
        cells["class_label"] = np.array([None, *labels], dtype=object)[cells["class_label"].to_numpy()]
        # Adjusted p-values belong to a call, and these sets go to the cache.
        return [
            replace(each, rules=tuple(replace(rule, p_adjusted=None, reliable=None) for rule in each))
            for each in aggregates.measured(rulesets, cells, labels, groups_are_copies=bool(copied))
        ]

    def count(self, rulesets: Sequence[RuleSet]) -> list[Counts]:
        cells = self._cells(rulesets, rulesets[0].config.value)
        cells["code"] = cells["class_label"] - 1
        return [
            aggregates.counts_of(each, cells[cells["set_number"] == number], self.record.labels, False)
            for number, each in enumerate(rulesets)
        ]

    def row(self, row_id: int, columns: Collection[str]) -> SourceRow:
        names = [quote_name(self.record.renamed_columns.get(name, name)) for name in columns]
        query = (
            f"SELECT {', '.join([self.split_sql, self.code_sql, *names])} FROM {self.scan} WHERE row_id = ?"
        )
        with connected() as connection:
            ((split, code, *values),) = connection.execute(query, [row_id]).fetchall()
        cells = {name: None if value != value else value for name, value in zip(columns, values, strict=True)}
        return SourceRow(cells, split, None if code is None else self.record.labels[code])

    def tallies(self, rulesets: Sequence[RuleSet], split: str) -> dict[str, Tally]:
        """One split, as `drift` counts it: unweighted, with label 0 for none and the classes from 1."""
        plain = [
            replace(
                each,
                target_class=None,
                rules=tuple(replace(rule, alternatives=()) for rule in each),
                config=each.config.model_copy(update={"value": Value()}),
            )
            for each in rulesets
            if each.rules
        ]
        if not plain:
            return {}
        cells = self._cells(plain, Value()).rename(columns={"class_label": "code"})
        cells = cells[cells["side"] == split]
        return {
            each.ruleset_id: aggregates.tally_of(
                each, aggregates.with_group_numbers(cells[cells["set_number"] == number]), ()
            )
            for number, each in enumerate(plain)
        }

    def _cells(self, rulesets: Sequence[RuleSet], value: Value, copied: Sequence[str] = ()) -> pd.DataFrame:
        renamed = self.record.renamed_columns

        def column(name: str | None) -> str | None:
            return None if name is None else quote_name(renamed.get(name, name))

        row_hash = f"hash({', '.join(quote_name(renamed.get(name, name)) for name in copied)})"
        query = aggregates.tally_query(
            rulesets,
            # Worked out once for each row, and not again for each set.
            f"(SELECT *, coalesce({self.code_sql} + 1, 0) AS _label, {self.split_sql} AS _split FROM {self.scan})",
            dialect="duckdb",
            label_sql="_label",
            split_sql="_split",
            weight_sql=column(value.weight_column),
            value_sql=column(value.value_column),
            group_sql=row_hash if copied else column(self.group_column),
            column_names=renamed,
        )
        with connected() as connection:
            cells = fetch(connection, query)
        self.check()
        return cells

    def write_fired(self, entry: Entry, rulesets: Sequence[RuleSet], folder: Path) -> None:
        """A file for each set that has none yet, with the columns of `NAME__rules_fired`."""
        folder.mkdir(parents=True, exist_ok=True)
        for ruleset in unwritten(rulesets, folder):
            draft = folder / f"{uuid.uuid4().hex}.partial"
            try:
                with connected() as connection:
                    connection.execute(
                        f"COPY ({self._fired_sql(entry, ruleset)}) TO {text_literal(str(draft))} "
                        "(FORMAT parquet, COMPRESSION zstd)"
                    )
                self.check()
                draft.replace(folder / f"{ruleset.ruleset_id}.parquet")
            finally:
                draft.unlink(missing_ok=True)

    def _fired_sql(self, entry: Entry, ruleset: RuleSet) -> str:
        renamed: Mapping[str, str] = self.record.renamed_columns
        tests = [predicate(rule, column_names=renamed) for rule in ruleset]
        positions = ", ".join(f"CASE WHEN {test} THEN {at} END" for at, test in enumerate(tests, 1))
        strengths = ", ".join(
            strength_sql(rule, column_names=renamed) if rule.is_fuzzy else "1" for rule in ruleset
        )
        rule_ids = ", ".join(text_literal(entry.rule_id(ruleset.ruleset_id, at)) for at in range(len(tests)))
        classes = ", ".join(label_expression(rule.target_class).sql("duckdb") for rule in ruleset)
        shared = ", ".join(
            f"{text_literal(getattr(ruleset, name))} AS {name}" for name in ("ruleset_id", "kind", "engine")
        )
        return f"""
            SELECT row_id, [{rule_ids}][position] AS rule_id, {shared},
                CAST([{classes}][position] AS {class_type(self.record)}) AS target_class, split,
                CAST({"position = first" if ruleset.ordered else "NULL"} AS BOOLEAN) AS is_first,
                CAST(strengths[position] AS DOUBLE) AS strength
            FROM (
                SELECT row_id, split, strengths, fired[1] AS first, unnest(fired) AS position
                FROM (
                    SELECT row_id, {self.split_sql} AS split, [{strengths}] AS strengths,
                        list_filter([{positions}], lambda p: p IS NOT NULL) AS fired
                    FROM {self.scan} WHERE {" OR ".join(f"({test})" for test in tests)}
                )
            )"""
