"""The tables of one model: their columns, comments and views."""

from rulewood.rules.ruleset import COUNT_COLUMNS, RATE_COLUMNS
from rulewood_sql.catalog import Entry, ModelRecord
from rulewood_sql.predicates import quote_name, text_literal
from rulewood_sql.results import Label

# In place of a SQL type: that of the model's classes, so that `_label = target_class` needs no cast.
LABEL = "LABEL"

Schema = dict[str, tuple[str, str]]
"""Each column's type and comment."""

_ROW_ID = ("BIGINT", "The row's position from 0, counting on through the held-out rows.")
_RULE_ID = ("VARCHAR", "Unique in the workspace, and never reused for another rule.")
_SPLIT = ("VARCHAR", "train: the search used the row, so its numbers flatter. test: held out.")
_SET: Schema = {
    "ruleset_id": ("VARCHAR", "The rule set. Sets overlap, so filter to one before counting rows."),
    "kind": ("VARCHAR", "business: where the true outcome is dense. model: what the model flags."),
    "engine": ("VARCHAR", "positive_miner: rules that each stand alone. sequential: a first-match list."),
    "target_class": (LABEL, "The class that the rules point to."),
}
_NUMBERS = {
    "support": "labelled rows that the rule covers",
    "tp": "covered rows of the class",
    "fp": "covered rows of another class",
    "coverage": "the share of labelled rows that the rule covers",
    "precision": "tp / support",
    "recall": "the share of the class that the rule covers",
    "lift": "precision over the base rate",
    "precision_lower": "the lower Wilson bound on precision",
    "precision_upper": "the upper Wilson bound on precision",
}

ROWS: Schema = {
    "row_id": _ROW_ID,
    "_split": _SPLIT,
    "_label": (LABEL, "The true class; null when the row has none."),
    "_predicted": (LABEL, "The model's predicted class; null for a regressor or ranker."),
    "_score": (
        "DOUBLE",
        "The model's probability of the positive class, or of the predicted class when there is no positive "
        "one. For a regressor or ranker, its output.",
    ),
}
RULES: Schema = {
    "rule_id": _RULE_ID,
    **_SET,
    "rank": ("INTEGER", "The rule's place in its set, from 1."),
    "text": ("VARCHAR", "The rule, for people to read."),
    "sql": ("VARCHAR", "The rule's conditions, to run as a WHERE on the rows table. Never null."),
    "n_conditions": ("INTEGER", "How many conditions the rule has."),
    "points": ("INTEGER", "A scorecard rule's points; else null."),
    "holds_up": (
        "VARCHAR",
        "The Test verdict: holds_up, does_not_hold_up or too_few_rows. Null if untested.",
    ),
    "p_adjusted": ("DOUBLE", "Fisher's one-sided p on Test, Holm-adjusted over the call that published it."),
    "reliable": ("BOOLEAN", "Whether p_adjusted is at most alpha."),
    "holdout_basis": ("VARCHAR", "Where Test rows came from: provided, split or split_model_may_have_seen."),
    "test_base_rate": ("DOUBLE", "The class's share of the labelled Test rows."),
    **{
        f"{side}_{name}": (
            "BIGINT" if name in COUNT_COLUMNS else "DOUBLE",
            f"{side.title()}: {_NUMBERS[name]}.",
        )
        for side in ("train", "test")
        for name in COUNT_COLUMNS + RATE_COLUMNS
    },
}
FIRED: Schema = {
    "row_id": _ROW_ID,
    "rule_id": _RULE_ID,
    **_SET,
    "split": _SPLIT,
    "is_first": ("BOOLEAN", "In an ordered list, whether no earlier rule fires on the row; else null."),
    "strength": ("DOUBLE", "How fully the rule fires: 1 unless it is fuzzy."),
}
DECISIONS: Schema = {
    "row_id": _ROW_ID,
    **_SET,
    "split": _SPLIT,
    "flagged": ("BOOLEAN", "Whether any rule of the set fires on the row."),
    "first_rule_id": ("VARCHAR", "The best-ranked rule that fires, which in an ordered list decides."),
    "n_fired": ("BIGINT", "How many rules of the set fire on the row."),
    "score": ("DOUBLE", "A scorecard's sum of points; null for other sets."),
}

_TABLES = {
    "rules": ("TABLE", RULES, "One row per published rule, with its Train and Test numbers."),
    "rules_fired": (
        "TABLE",
        FIRED,
        "One row per row and rule that fires on it. Rules and sets overlap, so a row appears several times: "
        "count rows on {name}__decisions.",
    ),
    "decisions": ("VIEW", DECISIONS, "One row per row and rule set. Filter to one ruleset_id, then count."),
    "rows": ("TABLE", ROWS, "One row per source row, with the source columns."),
    "train": ("VIEW", ROWS, "The Train rows. Explore these, so that the Test rows stay a fair check."),
}


def label_type(label: Label) -> str:
    return {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}[type(label)]


def class_type(record: ModelRecord) -> str:
    types = {label_type(label) for label in record.labels}
    return types.pop() if len(types) == 1 else "DOUBLE"


def drop(entry: Entry, *suffixes: str) -> list[str]:
    return [f"DROP {_TABLES[suffix][0]} IF EXISTS {entry.table(suffix)}" for suffix in suffixes or _TABLES]


def create_table(entry: Entry, record: ModelRecord, suffix: str) -> list[str]:
    types = {
        name: class_type(record) if kind == LABEL else kind for name, (kind, _) in _TABLES[suffix][1].items()
    }
    if suffix == "rows":
        types |= record.column_types
    columns = ", ".join(f"{quote_name(name)} {kind}" for name, kind in types.items())
    return [f"CREATE TABLE {entry.table(suffix)} ({columns})", *_comments(entry, record, suffix)]


def create_train_view(entry: Entry, record: ModelRecord) -> list[str]:
    view = f"CREATE VIEW {entry.table('train')} AS SELECT * FROM {entry.table('rows')} WHERE _split = 'train'"
    return [view, *_comments(entry, record, "train")]


def create_decisions_view(entry: Entry, record: ModelRecord) -> list[str]:
    # The sets are spelled out because one with no rules is in no other table.
    sets = [
        [text_literal(str(value)) for value in (held.ruleset_id, held.kind, held.engine, held.target_class)]
        for held in entry.published
    ]
    values = ", ".join(f"({', '.join(row)})" for row in sets or [["CAST(NULL AS VARCHAR)"] * len(_SET)])
    view = f"""
        CREATE VIEW {entry.table("decisions")} AS
        SELECT r.row_id, s.ruleset_id, s.kind, s.engine,
            CAST(s.target_class AS {class_type(record)}) AS target_class, r._split AS split,
            f.row_id IS NOT NULL AS flagged, best.rule_id AS first_rule_id, coalesce(f.n_fired, 0) AS n_fired,
            CAST(NULL AS DOUBLE) AS score
        FROM {entry.table("rows")} AS r
        CROSS JOIN (VALUES {values}) AS s({", ".join(_SET)})
        LEFT JOIN (
            SELECT fired.ruleset_id, fired.row_id, min(rules.rank) AS first_rank, count(*) AS n_fired
            FROM {entry.table("rules_fired")} AS fired
            JOIN {entry.table("rules")} AS rules ON rules.rule_id = fired.rule_id
            GROUP BY fired.ruleset_id, fired.row_id
        ) AS f ON f.ruleset_id = s.ruleset_id AND f.row_id = r.row_id
        LEFT JOIN {entry.table("rules")} AS best ON best.ruleset_id = f.ruleset_id AND best.rank = f.first_rank
        WHERE s.ruleset_id IS NOT NULL"""
    return [view, *_comments(entry, record, "decisions")]


def _comments(entry: Entry, record: ModelRecord, suffix: str) -> list[str]:
    form, schema, comment = _TABLES[suffix]
    columns = {name: text for name, (_, text) in schema.items()}
    if schema is ROWS:
        columns |= _source_comments(record)
    table = entry.table(suffix)
    return [
        f"COMMENT ON {form} {table} IS {text_literal(comment.format(name=entry.name))}",
        *(
            f"COMMENT ON COLUMN {table}.{quote_name(name)} IS {text_literal(text)}"
            for name, text in columns.items()
        ),
    ]


def _source_comments(record: ModelRecord) -> dict[str, str]:
    roles = {
        record.id_column: "The id column.",
        record.group_column: "Rows that share this value count as one group.",
        record.target: "The target, as given.",
    }
    renamed = record.renamed_columns
    comments = {renamed.get(name, name): role for name, role in roles.items() if name is not None}
    return comments | {name: f"The source column {source!r}." for source, name in renamed.items()}
