"""The SQL that creates and drops a model's tables and views, with their comments."""

import re
from collections.abc import Mapping

from rulewood.rules.reasons import MOST_REASONS
from rulewood_sql.sqltext.predicates import quote_name, text_literal
from rulewood_sql.store.catalog import Entry, ModelRecord
from rulewood_sql.tables.schema import GAP, LABEL, ROW_TABLES, ROWS, SPLIT, TABLES, class_type


def drop(entry: Entry) -> list[str]:
    return [f"DROP {form} IF EXISTS {entry.table(suffix)}" for suffix, (form, _, _) in TABLES.items()]


def create(entry: Entry, record: ModelRecord) -> list[str]:
    """The statements that give a model its empty tables and its views."""
    suffixes = [suffix for suffix in TABLES if suffix != "fairness" or record.protected_columns]
    return [
        *(_table(entry, record, suffix) for suffix in suffixes if TABLES[suffix][0] == "TABLE"),
        _train_view(entry),
        _decisions_view(entry),
        _reasons_view(entry),
        *(comment for suffix in suffixes for comment in _comments(entry, record, suffix)),
    ]


def _table(entry: Entry, record: ModelRecord, suffix: str) -> str:
    types = {
        name: class_type(record) if kind == LABEL else kind for name, (kind, _) in TABLES[suffix][1].items()
    }
    if suffix == "rows":
        types |= record.column_types | dict.fromkeys(entry.fractional_columns, "DOUBLE")
    return create_table(entry.table(suffix), types)


def create_table(table: str, types: Mapping[str, str]) -> str:
    columns = ", ".join(f"{quote_name(name)} {kind}" for name, kind in types.items())
    return f"CREATE TABLE {table} ({columns})"


def _train_view(entry: Entry) -> str:
    return f"CREATE VIEW {entry.table('train')} AS SELECT * FROM {entry.table('rows')} WHERE _split = 'train'"


def _decisions_view(entry: Entry) -> str:
    return f"""
        CREATE VIEW {entry.table("decisions")} AS
        SELECT r.row_id, s.ruleset_id, s.kind, s.engine,
            coalesce(s.target_class, best.target_class) AS target_class, r._split AS split,
            coalesce(
                coalesce(f.points, 0) >= s.score_cutoff,
                best.n_conditions > 0 AND best.action IS DISTINCT FROM 'allow',
                false
            ) AS flagged,
            best.rule_id AS first_rule_id, coalesce(f.n_fired, 0) AS n_fired,
            CASE WHEN s.score_cutoff IS NOT NULL THEN coalesce(f.points, 0) END AS score, best.action,
            CAST(s.base_points - coalesce(f.points, 0) AS INTEGER) AS scaled_score,
            1 / (1 + exp(-s.calibration_intercept - s.log_odds_per_point * coalesce(f.points, 0))) AS probability
        FROM {entry.table("rows")} AS r
        CROSS JOIN {entry.table("rulesets")} AS s
        LEFT JOIN (
            SELECT fired.ruleset_id, fired.row_id, min(rules.rank) AS first_rank, count(*) AS n_fired,
                CAST(sum(rules.points) AS DOUBLE) AS points
            FROM {entry.table("rules_fired")} AS fired
            JOIN {entry.table("rules")} AS rules ON rules.rule_id = fired.rule_id
            GROUP BY fired.ruleset_id, fired.row_id
        ) AS f ON f.ruleset_id = s.ruleset_id AND f.row_id = r.row_id
        LEFT JOIN {entry.table("rules")} AS best ON best.ruleset_id = f.ruleset_id AND best.rank = f.first_rank
        """


def _reasons_view(entry: Entry) -> str:
    """The SQL form of `RuleSet.reasons`. Nothing is stored for each row, so publishing pays nothing for it.

    A reason is tried only on the rows where the first rule that it needs fires. Rank 0 stands for needing none.
    """
    rules = entry.table("rules")
    return f"""
        CREATE VIEW {entry.table("reasons")} AS
        SELECT r.row_id, r.ruleset_id, r.split,
            row_number() OVER (PARTITION BY r.ruleset_id, r.row_id ORDER BY c.priority) AS rank,
            c.code, c.text, c.points
        FROM (
            SELECT r.row_id, s.ruleset_id, r._split AS split, coalesce(f.ranks, []) AS ranks, f.first_rank,
                unnest(list_concat(coalesce(f.ranks, []), [0])) AS needed
            FROM {entry.table("rows")} AS r
            CROSS JOIN (SELECT DISTINCT ruleset_id FROM {entry.table("reason_codes")}) AS s
            LEFT JOIN (
                SELECT fired.ruleset_id, fired.row_id, list(rules.rank) AS ranks, min(rules.rank) AS first_rank
                FROM {entry.table("rules_fired")} AS fired
                JOIN {rules} AS rules ON rules.rule_id = fired.rule_id
                GROUP BY fired.ruleset_id, fired.row_id
            ) AS f ON f.ruleset_id = s.ruleset_id AND f.row_id = r.row_id
        ) AS r
        JOIN {entry.table("reason_codes")} AS c
            ON c.ruleset_id = r.ruleset_id AND coalesce(c.fired[1], 0) = r.needed
        LEFT JOIN {rules} AS own ON own.ruleset_id = c.ruleset_id AND own.rank = c.fired[1]
        LEFT JOIN {rules} AS best ON best.ruleset_id = r.ruleset_id AND best.rank = r.first_rank
        WHERE list_has_all(r.ranks, c.fired) AND NOT list_has_any(r.ranks, c.not_fired)
            AND (c.points IS NOT NULL
                OR best.target_class = own.target_class AND best.action IS DISTINCT FROM 'allow')
        QUALIFY row_number() OVER (PARTITION BY r.ruleset_id, r.row_id ORDER BY c.priority) <= {MOST_REASONS}
        """


def _comments(entry: Entry, record: ModelRecord, suffix: str) -> list[str]:
    form, schema, comment = TABLES[suffix]
    columns = {name: text for name, (_, text) in schema.items()}
    if schema is ROWS:
        columns |= _source_comments(record)
    if record.gap_rows:
        columns |= {name: f"{text} {GAP}" for name, text in columns.items() if text == SPLIT[1]}
    if record.large and suffix in ROW_TABLES:
        comment += f" {record.large.row_tables_note}"
    elif record.large:
        estimated = [name for name in columns if re.search("agreement|model_average|precision_kept", name)]
        columns |= {name: f"{columns[name]} Estimated from the weighted sample." for name in estimated}
    return comment_on(form, entry.table(suffix), comment.format(name=entry.name), columns)


def comment_on(form: str, table: str, comment: str, columns: Mapping[str, str]) -> list[str]:
    return [
        f"COMMENT ON {form} {table} IS {text_literal(comment)}",
        *(
            f"COMMENT ON COLUMN {table}.{quote_name(name)} IS {text_literal(text)}"
            for name, text in columns.items()
        ),
    ]


def _source_comments(record: ModelRecord) -> dict[str, str]:
    log = record.event_log
    roles: dict[str | None, str] = {
        **dict.fromkeys(
            log.entity_columns if log else (), "An entity, whose past the history columns describe."
        ),
        record.id_column: "The id column.",
        record.group_column: "Rows that share this value count as one group.",
        record.time_column: f"Test starts at {log.test_from}."
        if log
        else "The latest half by this column is Test.",
        record.split_column: "The marks that say which rows are Test.",
        record.score_column: "The model's score, as given.",
        record.target_column: "The target, as given.",
    }
    renamed = record.renamed_columns
    columns = record.source_columns
    comments = {
        renamed.get(name, name): role for name, role in roles.items() if name is not None and name in columns
    }
    comments |= {name: f"The source column {source!r}." for source, name in renamed.items()}
    missing = record.computed.missing_words() if record.computed else {}
    for name, sentence in record.sentences(columns).items():
        comments[record.stored_name(name)] = sentence + (
            f"; NULL means {missing[name]}" if name in missing else ""
        )
    return comments
