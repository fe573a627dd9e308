"""The tables of a model's reviews. Their rows are stored as Parquet files, so that a rebuild brings them back."""

from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.hashing import content_hash
from rulewood.review.findings import Backtest, Comparison, Review, Sided
from rulewood_sql.store.catalog import Entry, Reviewed
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import Store
from rulewood_sql.store.rows import ROWS_FILE, write_rows
from rulewood_sql.tables.schema import SIDES, Schema
from rulewood_sql.tables.statements import comment_on, create_table

Row = dict[str, Any]

MOST_KEPT = 20
"""Of the latest reviews in each table."""

_TOTALS: Schema = {
    "alerts": ("BIGINT", "how many have a label"),
    "catches": ("BIGINT", "how many are of the class"),
    "precision": ("DOUBLE", "the class's share"),
    "recall": ("DOUBLE", "their share of the class"),
    "net_value": ("DOUBLE", "gains less costs; null unless a value was asked for"),
}


def _sided(prefix: str, rows: str) -> Schema:
    return {
        f"{side}_{prefix}{name}": (kind, f"{side.title()}, of {rows}: {comment}.")
        for side in SIDES
        for name, (kind, comment) in _TOTALS.items()
    }


_SET: Schema = {
    "ruleset_id": ("VARCHAR", "The reviewed set. Filter to one."),
    "book": ("VARCHAR", "The book's name; null for a mined set."),
    "version": ("INTEGER", "The book's version."),
}
_RULE: Schema = {
    "rule_id": ("VARCHAR", "As in the rules table."),
    "rank": ("INTEGER", "The rule's place in its set, from 1."),
    "name": ("VARCHAR", "The rule's name in its book."),
}
_REVIEW: Schema = {
    **_SET,
    **_RULE,
    "text": ("VARCHAR", "The rule, for people to read."),
    "advice": ("VARCHAR", "keep, retune or retire, chosen on Train. All of it can be followed at once."),
    "reason": ("VARCHAR", "Why, in words."),
    "add_condition": ("VARCHAR", "For a retune, the bound that narrows the rule, if one was found."),
    "new_where": ("VARCHAR", "The rule's whole SQL with that bound, ready for save_rules."),
    "test_agrees": ("BOOLEAN", "Whether Test would give the same advice; null if it cannot tell."),
    "covered_by": ("INTEGER[]", "The ranks of up to three rules that fire on most of its Train rows."),
    "covered_shares": ("DOUBLE[]", "The share of its Train rows that each of those fires on."),
    **_sided("", "the rows that the rule fires on"),
    **_sided("own_", "the rows whose flag changes when this rule alone is taken out"),
    **_sided("stake_", "the rows that it keeps, or else gives up, once all the advice is followed"),
}
_BACKTEST: Schema = {
    **_SET,
    **{name: (kind, f"{comment} Null for the set as a whole.") for name, (kind, comment) in _RULE.items()},
    "period": ("VARCHAR", "day, week or month. Filter to one."),
    "period_start": ("DATE", "The period's first day. Weeks start on Monday."),
    "n_rows": ("BIGINT", "The period's rows, in every split and batch."),
    "positives": ("BIGINT", "Those known to be of the class."),
    "train_rows": ("BIGINT", "Its labelled Train rows, on which a mined rule's numbers flatter."),
    "alerts": ("BIGINT", "The rows that the rule fires on or the set flags, with or without a label."),
    "labelled_alerts": ("BIGINT", "The alerts whose label is known."),
    "catches": ("BIGINT", "The alerts of the class."),
    "precision": ("DOUBLE", "catches over labelled_alerts."),
    "recall": ("DOUBLE", "catches over positives."),
    "p_decay": ("DOUBLE", "Of a falling trend over all the periods, Holm-adjusted over the rules."),
    "decaying": ("BOOLEAN", "Whether p_decay is at most alpha."),
}
_SWAPS: Schema = {
    **_SET,
    "against": ("VARCHAR", "The ruleset_id of the set that it was compared with."),
    "part": (
        "VARCHAR",
        "The rows flagged: new, old, both, swapped_in (new alone) or swapped_out (old alone).",
    ),
    **_sided("", "these rows"),
    "p_value": (
        "DOUBLE",
        "Of the paired test on Test, before allowing for tries; null if it gave no verdict.",
    ),
}
_TABLES = {
    "review": (_REVIEW, "One row per rule of each set that review_rules has reviewed."),
    "backtest": (_BACKTEST, "One row per period and rule, and per period and set. A new batch empties it."),
    "swaps": (_SWAPS, "One row per pair of compared sets and part of the rows that they flag."),
}
_ARROW_TYPES = {
    "VARCHAR": pa.string(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "INTEGER[]": pa.list_(pa.int32()),
    "DOUBLE[]": pa.list_(pa.float64()),
}


def with_review(store: Store, entry: Entry, reviewed: Entry, review: Review) -> Entry:
    """Store a review that was made on the state `reviewed`, and add it to `entry`. The caller holds the lock."""
    parts = [("review", "", list(_rule_rows(entry, review)))]
    if backtest := review.backtest:
        parts.append(("backtest", backtest.period, list(_period_rows(entry, review, backtest))))
    if comparison := review.comparison:
        parts.append(("swaps", comparison.against.ruleset_id, list(_swap_rows(review, comparison))))
    ruleset, held = review.ruleset, list(entry.current_reviews)
    shared = {"ruleset_id": ruleset.ruleset_id, "book": ruleset.name or None, "version": ruleset.version}
    for suffix, about, rows in parts:
        types = pa.schema({name: _ARROW_TYPES[kind] for name, (kind, _) in _TABLES[suffix][0].items()})
        table = pa.Table.from_pylist([shared | row for row in rows], types)
        new = Reviewed(
            table=suffix,
            subject=f"{ruleset.ruleset_id} {about}",
            rows_id=reviewed.review_rows_id(suffix),
            content_id=content_hash(suffix, repr(shared), repr(rows)),
        )
        if not is_whole(store.reviews / new.content_id):
            write_rows(written := store.new_scratch(), table)
            store.put_in_place(written, store.reviews / new.content_id)
        if new not in held:
            same = [each for each in held if each.table == suffix and each.subject != new.subject]
            held = [*(each for each in held if each.table != suffix), *[*same, new][-MOST_KEPT:]]
    return entry.model_copy(update={"reviews": tuple(held)})


def _numbers(prefix: str, sided: Sided) -> Row:
    return {
        f"{side}_{prefix}{name}": number
        for side in SIDES
        if (totals := getattr(sided, side))
        for name, number in vars(totals).items()
    }


def _place(entry: Entry, review: Review, position: int) -> Row:
    rule_id = entry.rule_id(review.ruleset.ruleset_id, position)
    return {"rule_id": rule_id, "rank": position + 1, "name": review.rules[position].rule.name}


def _rule_rows(entry: Entry, review: Review) -> Iterator[Row]:
    for each in review.rules:
        yield {
            **_place(entry, review, each.position),
            "text": each.rule.text,
            "advice": each.advice,
            "reason": each.reason,
            "add_condition": each.change,
            "new_where": each.new_where,
            "test_agrees": each.test_agrees,
            "covered_by": [position + 1 for position, _ in each.covered_by],
            "covered_shares": [share for _, share in each.covered_by],
            **_numbers("", each.fired),
            **_numbers("own_", each.own),
            **_numbers("stake_", each.at_stake),
        }


def _period_rows(entry: Entry, review: Review, backtest: Backtest) -> Iterator[Row]:
    places = [{}, *(_place(entry, review, position) for position in range(len(review.rules)))]
    for place, series in zip(places, (backtest.whole, *backtest.rules), strict=True):
        for at, start in enumerate(backtest.starts):
            yield place | {
                "period": backtest.period,
                "period_start": start,
                "n_rows": backtest.rows[at],
                "positives": backtest.positives[at],
                "train_rows": backtest.train_rows[at],
                "alerts": series.alerts[at],
                "labelled_alerts": series.labelled[at],
                "catches": series.catches[at],
                "precision": series.precision[at],
                "recall": series.recall[at],
                "p_decay": series.p_decay,
                "decaying": series.decaying,
            }


def _swap_rows(review: Review, comparison: Comparison) -> Iterator[Row]:
    paired = comparison.paired
    p_value = paired.p_value if paired and paired.tries else None
    shared = {"against": comparison.against.ruleset_id, "p_value": p_value}
    yield shared | {"part": "new"} | _numbers("", review.whole)
    for part in ("old", "both", "swapped_in", "swapped_out"):
        yield shared | {"part": part} | _numbers("", getattr(comparison, part))


def drop_reviews(entry: Entry) -> list[str]:
    return [f"DROP TABLE IF EXISTS {entry.table(suffix)}" for suffix in _TABLES]


def write_reviews(connection: duckdb.DuckDBPyConnection, store: Store, entry: Entry) -> None:
    """Write the tables anew, if the model has been reviewed. A damaged review is left out."""
    statements = drop_reviews(entry)
    for suffix, (schema, comment) in _TABLES.items() if entry.reviews else ():
        table = entry.table(suffix)
        statements.append(create_table(table, {name: kind for name, (kind, _) in schema.items()}))
        statements += comment_on("TABLE", table, comment, {name: text for name, (_, text) in schema.items()})
    connection.execute(";\n".join(statements))
    for held in entry.current_reviews:
        if is_whole(folder := store.reviews / held.content_id):
            with pq.ParquetFile(folder / ROWS_FILE) as file:
                connection.register("incoming", file.read())
            connection.execute(f"INSERT INTO {entry.table(held.table)} BY NAME SELECT * FROM incoming")
            connection.unregister("incoming")
