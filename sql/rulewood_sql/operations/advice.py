"""Which changes `explain_row` may advise."""

from collections.abc import Collection, Mapping

from rulewood.config import Direction
from rulewood.rules import Condition, Label, Rule
from rulewood.rules.near_misses import CellChange
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.store.catalog import ModelRecord
from rulewood_sql.store.model import StoredModel


def unchangeable_columns(record: ModelRecord, fixed_columns: Collection[str]) -> frozenset[str]:
    """The fixed and the protected columns, those computed from one, and those that one is computed from."""
    fixed = [fixed_columns] if isinstance(fixed_columns, str) else fixed_columns
    named = {record.named_column("fixed_columns", name) for name in fixed}
    named |= set(record.protected_columns)
    computed = record.computed or Computed()

    def behind(names: Collection[str]) -> set[str]:
        needed = computed.needed_by(names)
        return {*names, *needed.names, *needed.source_columns}

    return frozenset(behind(named) | {name for name in computed.names if behind([name]) & named})


def feeding_columns(stored: StoredModel, read: Collection[str]) -> frozenset[str]:
    """The columns from which one in `read` is computed, be it derived, a history or the model's score.

    To change one would move the other too, and by how much one row does not tell.
    """
    record = stored.record
    scored = stored.new_outputs.reads or record.source_columns if record.outputs_among(read) else ()
    needed = (record.computed or Computed()).needed_by([*read, *scored])
    return frozenset([*scored, *(name for column in needed.columns for name in column.reads)])


def given_facts(record: ModelRecord, read: Collection[str]) -> frozenset[str]:
    """The past and the model's own outputs, which nobody can set."""
    past = (column.name for column in (record.computed or Computed()).history)
    return frozenset([*past, *record.outputs_among(read)])


def agrees_with_directions(
    change: CellChange,
    cells: Mapping[str, Label | None],
    rule: Rule,
    failed: Condition,
    directions: Mapping[str, Direction],
) -> bool:
    """Whether each column that has a direction moves the way that the rule's own sign calls for."""
    order = getattr(failed, "order", ())
    for column, new in change.values.items():
        ends = [order.index(value) if value in order else value for value in (cells[column], new)]
        before, after = ends
        if column in directions and isinstance(before, int | float) and isinstance(after, int | float):
            towards_class = (after > before) == (directions[column] == "up")
            if towards_class == rule.speaks_against:
                return False
    return True
