"""Reading the SQL of a rule that someone wrote."""

from collections.abc import Mapping
from dataclasses import replace

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.features import Feature
from rulewood.rules import Condition, InTuples, Linear
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.sqltext.names import named_columns
from rulewood_sql.sqltext.parsing import EXAMPLE, UnknownColumn, parse_where
from rulewood_sql.sqltext.targets import described_column


def read_rule(evidence: Evidence, where: str) -> tuple[Condition, ...]:
    """The text names columns as the tables do, and a rule as the source does."""
    own_name = {evidence.record.stored_name(name): name for name in evidence.features}
    named = {name: own_name[name] for name in named_columns(where, own_name)}
    frame = evidence.frame(named.values())
    columns = {
        name: described_column(frame[named[name]]) if name in named else Feature(name) for name in own_name
    }
    try:
        conditions = parse_where(where, columns)
    except UnknownColumn as error:
        raise RulewoodError(
            f"A rule reads only the model's feature columns, and {error.name[:100]!r} is not one."
            f"{suggestion(error.name, columns)} They are {listing(columns, 30)}. {EXAMPLE}"
        ) from None
    if not conditions:
        raise RulewoodError(f"This condition is true of every row. {EXAMPLE}")
    return tuple(_renamed(condition, own_name) for condition in conditions)


def _renamed(condition: Condition, names: Mapping[str, str]) -> Condition:
    if isinstance(condition, InTuples):
        parts = (
            names[part] if isinstance(part, str) else replace(part, column=names[part.column])
            for part in condition.parts
        )
        return replace(condition, parts=tuple(parts))
    assert not isinstance(condition, Linear), "The parser reads no sums."
    return replace(condition, column=names[condition.column])
