"""A rule set as one SELECT on the user's own table."""

from collections import Counter
from collections.abc import Iterable, Mapping

from sqlglot import exp

from rulewood.rules import RuleSet
from rulewood.rules.comments import about_rule, about_set
from rulewood_sql.sources.columns import OUR_COLUMNS, renamed_for_sql
from rulewood_sql.sqltext.dialects import Dialect, dialect_named
from rulewood_sql.sqltext.predicates import label_expression, rule_expression, strength_expression

TABLE = "your_table"


def to_sql(
    ruleset: RuleSet,
    table: str = TABLE,
    *,
    dialect: str = "duckdb",
    column_names: Mapping[str, str] | None = None,
    other_columns: Iterable[str] = (),
) -> str:
    """A SELECT that gives each row of `table` a column per rule, each fuzzy rule's strength, and the set's decision.

    `table` is a name, with dots after a schema. `column_names` gives the table's name for a column that it calls
    otherwise. The added columns keep clear of the set's features and of `other_columns`.
    """
    sql = dialect_named(dialect)
    names = {**unnameable(renamed_for_sql(ruleset.feature_columns)), **(column_names or {})}
    prefix = _free_prefix([*ruleset.feature_columns, *names.values(), *other_columns], len(ruleset))

    def line(expression: exp.Expr, name: object) -> str:
        return ", " + exp.alias_(expression, f"{prefix}{name}").sql(sql.name)

    def comment(text: str) -> str:
        # Spark fills in `${name}` even in a comment.
        return "-- " + (text.replace("${", "$ {") if sql.name == "spark" else text)

    # A line each, since sqlglot's own layout would spread a rule over dozens.
    tests = []
    for rank, rule in enumerate(ruleset, 1):
        tests += [*map(comment, about_rule(rule)), line(rule_expression(rule, names, sql), rank)]
        if rule.is_fuzzy:
            tests.append(line(strength_expression(rule, names, sql), f"{rank}_strength"))
    fired = [exp.column(f"{prefix}{rank}") for rank in range(1, len(ruleset) + 1)]
    source = ".".join(map(sql.quote, table.split(".")))
    if table == TABLE and sql.name == "snowflake":
        # Quoted, the name that takes its place would have to be in capitals.
        source = TABLE
    lines = [
        comment(about_set(ruleset)),
        "SELECT decided.*",
        *(f"  {line(value, name)}" for name, value in _decision(ruleset, fired, sql).items()),
        "FROM (",
        "  SELECT given.*",
        *(f"    {text}" for text in tests),
        f"  FROM {source} AS given",
        ") AS decided",
    ]
    return "\n".join(lines) + "\n"


def unnameable(renamed: Mapping[str, str]) -> dict[str, str]:
    """Of the renamed columns, those that no SQL table could hold under the user's name, as `age` beside `Age`."""
    alike = Counter(name.lower() for name in renamed)
    return {
        name: stored
        for name, stored in renamed.items()
        if name.lower() not in OUR_COLUMNS or alike[name.lower()] > 1
    }


def _free_prefix(columns: Iterable[str], n_rules: int) -> str:
    taken, prefix = {name.lower() for name in columns}, "rule_"
    ranks = range(1, n_rules + 1)
    endings = ["first", "class", "score", "flagged", *ranks, *(f"{rank}_strength" for rank in ranks)]
    while any(f"{prefix}{ending}" in taken for ending in endings):
        prefix += "_"
    return prefix


def _decision(ruleset: RuleSet, fired: list[exp.Column], sql: Dialect) -> dict[str, exp.Expr]:
    def first_of(values: Iterable[exp.Expr]) -> exp.Expr:
        branches = [exp.If(this=test.copy(), true=value) for test, value in zip(fired, values, strict=True)]
        return exp.Case(ifs=branches) if branches else exp.cast(exp.null(), "INT")

    if ruleset.shape == "scorecard":
        terms = [
            exp.case().when(test, exp.convert(rule.points or 0)).else_(exp.convert(0))
            for test, rule in zip(fired, ruleset, strict=True)
        ]
        score: exp.Expr = terms[0] if terms else exp.convert(0)
        for term in terms[1:]:
            score = exp.Add(this=score, expression=term)
        return {"score": score, "flagged": score >= ruleset.score_cutoff}
    decision = {"first": first_of(map(exp.convert, range(1, len(ruleset) + 1)))}
    if ruleset.covers_all_classes:
        decision["class"] = first_of(label_expression(rule.target_class, sql) for rule in ruleset)
    flagging = [test for test, rule in zip(fired, ruleset, strict=True) if rule.conditions]
    return decision | {"flagged": exp.or_(*flagging) if flagging else label_expression(False, sql)}
