"""Warnings for a statement that runs, but probably does not count what its author thinks."""

import re
from collections.abc import Sequence
from itertools import combinations

import sqlglot
from sqlglot import exp

from rulewood_sql.store.catalog import Catalog, Entry, Published
from rulewood_sql.store.folder import Store
from rulewood_sql.tables.schema import ROW_TABLES

_RULESET_ID = re.compile(r"(?<![0-9a-zA-Z])[0-9a-f]{12}(?![0-9a-zA-Z])")
_SET_COLUMNS = ("ruleset_id", "kind", "engine", "target_class")
# Each of these tells rules apart, and so their sets.
_RULE_COLUMNS = {"rule_id", "first_rule_id", "*"}


def query_notes(store: Store, catalog: Catalog, sql: str) -> list[str]:
    folded = sql.lower()
    entries = [entry for entry in catalog.models if re.search(rf"\b{entry.name.lower()}__", folded)]
    published = {held.ruleset_id for entry in entries for held in entry.published}
    notes = [
        f"The rule set {named} is no longer published, so no row has its id. Call get_rules with its settings "
        "to publish it again."
        for named in dict.fromkeys(_RULESET_ID.findall(sql) if entries else ())
        if named not in published and (store.cache / f"{named}.json").exists()
    ]
    for entry in entries:
        record = store.intact_record(entry.content_id)
        if record and record.large and any(entry.table(suffix).lower() in folded for suffix in ROW_TABLES):
            notes.append(f"{entry.name}: {record.large.row_tables_note}")
    if not re.search("__(rules_fired|decisions)", folded):
        return notes
    try:
        statement = sqlglot.parse_one(sql, dialect="duckdb")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return notes  # DuckDB has run it, and a note is not worth an error.
    return notes + [note for entry in entries if (note := _counting_note(entry, statement))]


def _counting_note(entry: Entry, statement: exp.Expr) -> str | None:
    tables = {table.name.lower() for table in statement.find_all(exp.Table)}
    reads_fired = entry.table("rules_fired").lower() in tables
    if isinstance(statement, exp.Describe) or not (reads_fired or entry.table("decisions").lower() in tables):
        return None
    shown = _shown_columns(statement)
    if shown & _RULE_COLUMNS or "text" in shown or _is_pinned(statement, _RULE_COLUMNS):
        return None
    sets = _sets_left(entry.published, statement)
    compared = shown.intersection(_SET_COLUMNS)
    mixed = any(_look_alike(one, other, compared) for one, other in combinations(sets, 2))
    advice = f"Count rows on {entry.table('decisions')}, filtered to one ruleset_id."
    if mixed and not _is_pinned(statement, {"ruleset_id"}):
        return f"This mixes {len(sets)} rule sets of {entry.name}, so a row can count several times. {advice}"
    names = {column.name.lower() for column in statement.find_all(exp.Column)}
    counts_once = statement.find(exp.Distinct) or names & {"is_first", "rank"} or "row_id" in shown
    if reads_fired and statement.find(exp.Count, exp.Sum, exp.Avg) and not counts_once:
        return f"{entry.table('rules_fired')} holds a row once for each rule that fires on it. {advice}"
    return None


def _look_alike(one: Published, other: Published, names: set[str]) -> bool:
    """A list over all classes has no class of its own, so its rows can show any."""
    pairs = [(getattr(one, name), getattr(other, name)) for name in names]
    return all(first == second or None in (first, second) for first, second in pairs)


def _shown_columns(statement: exp.Expr) -> set[str]:
    """The columns that keep the answer's rows apart: those grouped by, or selected outside an aggregate."""
    kept_apart = [
        *statement.find_all(exp.Group),
        *(statement.selects if isinstance(statement, exp.Query) else ()),
    ]
    return {
        node.name.lower()
        for part in kept_apart
        for node in part.walk(prune=lambda node: isinstance(node, exp.AggFunc | exp.Filter))
        if isinstance(node, exp.Column | exp.Star)
    }


def _is_pinned(statement: exp.Expr, names: set[str]) -> bool:
    """Whether one of the columns is set equal to a single value, which a join to another column is not."""
    for test in statement.find_all(exp.EQ):
        columns = [side for side in (test.left, test.right) if isinstance(side, exp.Column)]
        if len(columns) == 1 and columns[0].name.lower() in names and not test.find_ancestor(exp.Or, exp.Not):
            return True
    return False


def _sets_left(sets: Sequence[Published], statement: exp.Expr) -> Sequence[Published]:
    """The sets that pass the statement's plain filters on a set's own columns."""
    for test in statement.find_all(exp.EQ, exp.In):
        sides = list(test.iter_expressions())
        columns = [side.name.lower() for side in sides if isinstance(side, exp.Column)]
        values = {str(side.this).lower() for side in sides if isinstance(side, exp.Literal | exp.Boolean)}
        if (
            len(columns) == 1
            and columns[0] in _SET_COLUMNS
            and values
            and not test.find_ancestor(exp.Or, exp.Not)
        ):
            sets = [
                held
                for held in sets
                if (own := getattr(held, columns[0])) is None or str(own).lower() in values
            ]
    return sets
