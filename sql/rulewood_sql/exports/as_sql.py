"""A rule set as one SELECT on the user's own table."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import count

from sqlglot import exp

from rulewood.errors import RulewoodError
from rulewood.rules import RuleSet
from rulewood.rules.comments import about_reasons, about_rule, about_set, book_parts
from rulewood_sql.computed.rendering import COMPUTED
from rulewood_sql.exports.own_table import OwnTable
from rulewood_sql.exports.reason_columns import NUMBERS, reason_columns, reason_endings, reason_numbers
from rulewood_sql.sources.columns import OUR_COLUMNS, renamed_for_sql
from rulewood_sql.sqltext.chains import chained
from rulewood_sql.sqltext.dialects import Dialect, dialect_named
from rulewood_sql.sqltext.predicates import label_expression, strength_expression

TABLE = "your_table"
NEEDS_NEW_DUCKDB = "This needs DuckDB 1.4 or later, for its LAMBDA."
_SQLITE_COLUMNS = 2_000


def to_sql(
    ruleset: RuleSet,
    table: str = TABLE,
    *,
    dialect: str = "duckdb",
    column_names: Mapping[str, str] | None = None,
    other_columns: Iterable[str] = (),
) -> str:
    """Write a set as one `SELECT` that adds its decision, and a column for each rule, to your table.

    The SQL expects clean cells. See docs/exports.md#sql-and-python.

    Args:
        ruleset: The set to write.
        table: The table that the SQL reads, with a dot after any schema.
        dialect, column_names: As in `export_rules`.
        other_columns: The table's other columns, whose names the added columns must not take.

    Returns:
        The SQL.

    Raises:
        RulewoodError: The dialect is unknown, or cannot express a rule.

    Example:
        >>> import duckdb
        >>> from rulewood_sql import to_sql
        >>> database = duckdb.connect().register("customers", samples.subscribers())
        >>> flagged = database.sql(to_sql(book, "customers")).df()["rule_flagged"]
        >>> flagged.tolist() == book.flags(samples.subscribers()).tolist()
        True
    """
    names = {**unnameable(renamed_for_sql(ruleset.feature_columns)), **(column_names or {})}
    return select_sql(ruleset, table, OwnTable(dialect_named(dialect), names), other_columns)


def select_sql(
    ruleset: RuleSet,
    table: str,
    own: OwnTable,
    other_columns: Iterable[str],
    notes: Iterable[str] = (),
    computing: Callable[[str], str] | None = None,
) -> str:
    """As `to_sql`. Each column that needs converting is converted once, into a further column.

    `computing` turns the table's quoted name into a WITH clause that ends in COMPUTED.
    """
    read = {name for rule in ruleset for name in rule.columns}
    sql, endings = own.sql, _read_endings(name for name in own.readings if name in read)
    if sql.name == "sqlite" and len(ruleset) > _SQLITE_COLUMNS:
        raise RulewoodError(
            f"The SQL adds a column for each of the {len(ruleset):,} rules, and SQLite allows {_SQLITE_COLUMNS:,} "
            "columns in all. Use another dialect, or the python export."
        )
    taken = [*ruleset.feature_columns, *own.column_names.values(), *other_columns]
    prefix = _free_prefix(taken, len(ruleset), [*endings.values(), *_optional_endings(ruleset)])

    def spell(name: str) -> str:
        return prefix + endings[name] if name in endings else own.value(name)

    def comment(text: str) -> str:
        # Spark fills in `${name}` even in a comment.
        return "-- " + (text.replace("${", "$ {") if sql.name == "spark" else text)

    # A line each, since sqlglot's own layout would spread a rule over dozens.
    tests = []
    for rank, rule in enumerate(ruleset, 1):
        tests += [*map(comment, about_rule(rule)), f", {own.predicate(rule, spell)} AS {prefix}{rank}"]
        if rule.is_fuzzy:
            tests.append(
                f", {strength_expression(rule, spell, sql).sql(sql.name)} AS {prefix}{rank}_strength"
            )
    fired = [exp.column(f"{prefix}{rank}") for rank in range(1, len(ruleset) + 1)]
    added = {name: value.sql(sql.name) for name, value in _decision(ruleset, fired, sql).items()}
    if ruleset.possible_reasons:
        added[NUMBERS] = reason_numbers(ruleset, [each.name for each in fired])
    quoted = _quoted_table(table, sql)
    lines = [
        "SELECT decided.*",
        *(f"  , {value} AS {prefix}{name}" for name, value in added.items()),
        "FROM (",
        "  SELECT given.*",
        *(f"    {text}" for text in tests),
        *_source(
            COMPUTED if computing else quoted, [f"{own.value(name)} AS {spell(name)}" for name in endings]
        ),
        ") AS decided",
    ]
    if ruleset.possible_reasons:
        reasons = reason_columns(ruleset, prefix + NUMBERS, sql)
        lines = [
            "SELECT explained.*",
            # A scorecard's words are in its columns.
            *(f"  {comment(text)}" for text in about_reasons(ruleset) if ruleset.shape != "scorecard"),
            *(f"  , {value} AS {prefix}{name}" for name, value in reasons.items()),
            "FROM (",
            *lines,
            ") AS explained",
        ]
    if computing:
        lines.insert(0, computing(quoted))
    needs = [NEEDS_NEW_DUCKDB] if any(", LAMBDA " in text for text in tests) else []
    return "\n".join([*map(comment, [about_set(ruleset), *notes, *needs]), *lines]) + "\n"


def _optional_endings(ruleset: RuleSet) -> list[str]:
    """The names, less their prefix, of the columns that only some sets add."""
    scores = ["scaled_score"] * bool(ruleset.scale) + ["probability"] * bool(ruleset.calibration)
    return [*book_parts(ruleset), *scores, *reason_endings(ruleset)]


def _quoted_table(table: str, sql: Dialect) -> str:
    if table == TABLE and sql.name == "snowflake":
        # Quoted, the name that takes its place would have to be in capitals.
        return TABLE
    return ".".join(map(sql.quote, table.split(".")))


def _source(source: str, converted: list[str]) -> list[str]:
    if not converted:
        return [f"  FROM {source} AS given"]
    return [
        "  FROM (",
        "    SELECT loaded.*",
        "      -- The cells as the rules read them.",
        *(f"      , {text}" for text in converted),
        f"    FROM {source} AS loaded",
        "  ) AS given",
    ]


def _read_endings(names: Iterable[str]) -> dict[str, str]:
    """For each converted column a name that needs no quotes, and that PostgreSQL does not cut short."""
    endings: dict[str, str] = {}
    for name in names:
        ending = "read_" + re.sub("[^a-z0-9]+", "_", name.lower())[:40]
        numbered = (f"{ending}_{number}" if number > 1 else ending for number in count(1))
        endings[name] = next(each for each in numbered if each not in endings.values())
    return endings


def unnameable(renamed: Mapping[str, str]) -> dict[str, str]:
    """Of the renamed columns, those that no SQL table could hold under the user's name, as `age` beside `Age`."""
    alike = Counter(name.lower() for name in renamed)
    return {
        name: stored
        for name, stored in renamed.items()
        if name.lower() not in OUR_COLUMNS or alike[name.lower()] > 1
    }


def _free_prefix(columns: Iterable[str], n_rules: int, others: Iterable[str]) -> str:
    taken, prefix = {name.lower() for name in columns}, "rule_"
    ranks = range(1, n_rules + 1)
    endings = ["first", "class", "score", "flagged", *others, *ranks, *(f"{rank}_strength" for rank in ranks)]
    while any(f"{prefix}{ending}" in taken for ending in endings):
        prefix += "_"
    return prefix


def _scaled(ruleset: RuleSet, score: exp.Expr, fired: list[exp.Column], sql: Dialect) -> dict[str, exp.Expr]:
    """A scorecard's scaled score and probability, for those that it has."""
    columns: dict[str, exp.Expr] = {}
    if scale := ruleset.scale:
        columns["scaled_score"] = exp.Sub(this=exp.convert(scale.base_points), expression=exp.paren(score))
    if calibration := ruleset.calibration:
        # Each rule multiplies the odds against the class. That needs no EXP, which some builds of SQLite lack.
        odds = [sql.double(math.exp(-calibration.intercept))]
        for test, rule in zip(fired, ruleset, strict=True):
            factor = sql.double(math.exp(-calibration.slope * (rule.points or 0)))
            odds.append(f"CASE WHEN {test.name} THEN {factor} ELSE 1 END")
        columns["probability"] = exp.Var(this=f"1 / (1 + {sql.as_double(chained(odds, '*'))})")
    return columns


def _decision(ruleset: RuleSet, fired: list[exp.Column], sql: Dialect) -> dict[str, exp.Expr]:
    def first_of(values: Iterable[exp.Expr]) -> exp.Expr:
        branches = [exp.If(this=test.copy(), true=value) for test, value in zip(fired, values, strict=True)]
        return exp.Case(ifs=branches) if branches else exp.cast(exp.null(), "INT")

    if ruleset.shape == "scorecard":
        terms = [
            f"CASE WHEN {test.name} THEN {rule.points or 0} ELSE 0 END"
            for test, rule in zip(fired, ruleset, strict=True)
        ]
        score = exp.Var(this=chained(terms, "+") or "0")
        return {"score": score, "flagged": score >= ruleset.score_cutoff} | _scaled(
            ruleset, score, fired, sql
        )
    decision = {"first": first_of(map(exp.convert, range(1, len(ruleset) + 1)))}
    if ruleset.covers_all_classes:
        decision["class"] = first_of(label_expression(rule.target_class, sql) for rule in ruleset)
    for part in book_parts(ruleset):
        texts = (getattr(rule, part) for rule in ruleset)
        decision[part] = first_of(label_expression(text, sql) if text else exp.null() for text in texts)
    if any(rule.exempts for rule in ruleset):
        flagged = first_of(
            label_expression(bool(rule.conditions) and not rule.exempts, sql) for rule in ruleset
        )
        flagged.set("default", label_expression(False, sql))
        return decision | {"flagged": flagged}
    flagging = [test.name for test, rule in zip(fired, ruleset, strict=True) if rule.conditions]
    return decision | {"flagged": exp.Var(this=chained(flagging, "OR") or sql.booleans[False])}
