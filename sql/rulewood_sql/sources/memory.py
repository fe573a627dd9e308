"""The source of a frame or a single file, all of whose rows the workspace stores."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from rulewood.arrays import Bools, Ints
from rulewood.dataset import Rows
from rulewood.rules import Label, RuleSet
from rulewood.scoring.evaluate import Counts, RowCounter
from rulewood.scoring.truth import Side
from rulewood_sql.sources.base import SourceRow


@dataclass(frozen=True, eq=False)
class MemoryRows:
    """A `RowSource` over a stored file of rows, which is read only as far as a call needs."""

    file: Path
    renamed: Mapping[str, str]
    classes: tuple[Label, ...]
    copy_columns: Callable[[str], Sequence[str]]
    """For a kind of rules, the columns in which to look for copies of a row."""
    group_column: str | None
    read: Callable[[Collection[str]], tuple[pd.DataFrame, Ints, Bools, Bools]]
    """Gives some columns, each row's position among the classes, and which rows are Train and Test."""

    def count(self, rulesets: Sequence[RuleSet]) -> list[Counts]:
        read = {name for ruleset in rulesets for rule in ruleset.with_alternatives for name in rule.columns}
        keys = [(ruleset.kind, ruleset.target_class, ruleset.config.value) for ruleset in rulesets]
        one_of_each = dict(zip(keys, rulesets, strict=True))
        counters = {key: self._counter(ruleset, read) for key, ruleset in one_of_each.items()}
        return [counters[key].count(ruleset) for key, ruleset in zip(keys, rulesets, strict=True)]

    def row(self, row_id: int, columns: Collection[str]) -> SourceRow:
        names = {name: self.renamed.get(name, name) for name in columns}
        cells = read_row(self.file, row_id, ["_split", "_label", *names.values()])
        return SourceRow({name: cells[names[name]] for name in names}, cells["_split"], cells["_label"])

    def _counter(self, ruleset: RuleSet, read: set[str]) -> RowCounter:
        value, compared = ruleset.config.value, self.copy_columns(ruleset.kind)
        others = filter(None, [self.group_column, value.weight_column, value.value_column])
        frame, labels, is_train, is_test = self.read(sorted(read.union(compared, others)))
        train, test = (
            Side(rows, ruleset.target_class, self.classes, self.group_column)
            for side in (is_train, is_test)
            for rows in [Rows(frame[side].reset_index(drop=True), labels[side])]
        )
        return RowCounter(train, test if test.labelled.any() else None, ruleset.config, compared)


def read_row(path: Path, position: int, names: Iterable[str]) -> dict[str, Any]:
    """Read some cells of one row of a Parquet file, from its row group alone."""
    with pq.ParquetFile(path) as file:
        group = 0
        while position >= (size := file.metadata.row_group(group).num_rows):
            position, group = position - size, group + 1
        table = file.read_row_group(group, list(names), use_threads=False)
    return {name: table.column(name)[position].as_py() for name in table.column_names}
