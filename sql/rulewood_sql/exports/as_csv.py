"""The table of rules and the points table, for a spreadsheet."""

import csv
import io
from collections.abc import Sequence

from rulewood.rules import RuleSet
from rulewood_sql.exports.own_table import OwnTable
from rulewood_sql.store.catalog import Entry
from rulewood_sql.tables.schema import POINTS, RULES
from rulewood_sql.tables.set_tables import points_rows, set_tables

_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # The last four are the full-width forms.
_BOOK_COLUMNS = ("name", "action", "locked", "where")


def to_csv(entry: Entry, rulesets: Sequence[RuleSet], own: OwnTable) -> str:
    text = io.StringIO()
    of_books = _BOOK_COLUMNS if any(rule.name for ruleset in rulesets for rule in ruleset) else ()
    columns = list(dict.fromkeys([*RULES, "ordered", "score_cutoff", *of_books]))
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for ruleset in rulesets:
        for rule, row in zip(ruleset, set_tables(entry, [ruleset], own.column_names)["rules"], strict=True):
            # A predicate starts with a keyword or a bracket, so it is never changed below.
            row["sql"] = own.predicate(rule)
            row |= {"ordered": ruleset.ordered, "score_cutoff": ruleset.score_cutoff}
            row |= {"name": rule.name, "action": rule.action, "locked": rule.locked}
            row["where"] = _inert_sql(rule.where or row["sql"])
            writer.writerow({name: _inert(row.get(name)) for name in columns})
    return text.getvalue()


def points_csv(rulesets: Sequence[RuleSet], own: OwnTable) -> str:
    text = io.StringIO()
    columns = [*POINTS, "score_cutoff", "scaled_cutoff"]
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for ruleset in rulesets:
        for row in points_rows(ruleset, own.predicate):
            row["sql"] = _inert_sql(row["sql"])
            # What a line does not say is the same for its whole set.
            writer.writerow(
                {name: _inert(row[name] if name in row else getattr(ruleset, name)) for name in columns}
            )
    return text.getvalue()


def _inert_sql(where: str) -> str:
    """Bracket SQL that starts like a formula, since an apostrophe would break it."""
    if _inert(where := where.strip()) == where:
        return where
    return f"({where}\n)" if "--" in where else f"({where})"


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_SIGNS) or not cell[:1].isprintable()):
        return f"'{cell}"
    return cell
