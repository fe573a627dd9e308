"""Which held-out labels a statement can see, judged from DuckDB's parse tree. When in doubt, it sees them."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from rulewood_sql.books.ledger import Ledger
from rulewood_sql.operations.sandbox import nodes_of
from rulewood_sql.sqltext.names import named_columns
from rulewood_sql.store.catalog import Catalog, Entry, ModelRecord
from rulewood_sql.store.folder import Store

Node = dict[str, Any]


def record_reads(store: Store, catalog: Catalog, sql: str, statement: Node) -> list[str]:
    """Mark the labels that a statement saw as read. Returns a note for each model that this is news for."""
    notes = []
    for entry in catalog.models:
        if _is_example(entry, sql) or not _mentions(statement, entry.table("rows").lower()):
            continue
        if (record := store.intact_record(entry.content_id)) is None:
            continue
        if marked := _mark_read(store, entry, splits_seen(entry, record, statement)):
            notes.append(
                f"This read held-out labels of {entry.name} ({', '.join(marked[:5])}), so test_rule gives new "
                f"rules no verdict on those rows. Explore {entry.table('train')} to keep labels unread."
            )
    return notes


def _mark_read(store: Store, entry: Entry, splits: Collection[str]) -> list[str]:
    """Record a look at the labels of `test` or of batches, by name. Returns those not read before."""
    if not splits:
        return []
    # These bring pandas, which other queries do without.
    from rulewood_sql.books.evidence import name_of, rows_key
    from rulewood_sql.store.model import StoredModel

    model = StoredModel(store, entry)
    return [
        name_of(batch)
        for batch in (None, *(batch for batch in entry.batches if batch.n_labelled))
        if name_of(batch) in splits and Ledger(store).mark_read(rows_key(model, batch))
    ]


def splits_seen(entry: Entry, record: ModelRecord, statement: Node) -> set[str]:
    table, labels = entry.table("rows").lower(), _label_columns(record)
    held_out = {"test", *(batch.name for batch in entry.batches)}
    nodes = list(_run_nodes(statement))
    understood, seen = set(), set()
    for select in (node for node in nodes if node.get("type") == "SELECT_NODE"):
        for source in _sources(select["from_table"]):
            if source.get("table_name", "").lower() == table and not source.get("column_name_alias"):
                understood.add(id(source))
                if _sees_labels(select, source, labels):
                    seen |= _splits_left(entry, select, source, held_out)
    for node in nodes:
        # A PIVOT groups by every column, and `histogram` takes a table by its name.
        in_doubt = node.get("table_name", "").lower() == table and id(node) not in understood
        if in_doubt or (node.get("type") == "TABLE_FUNCTION" and _names_table(node, table)):
            return held_out
    return seen


def _mentions(tree: Any, table: str) -> bool:
    return table in str(tree).lower() or "histogram" in str(tree).lower()


def _names_table(call: Node, table: str) -> bool:
    function = call["function"]
    if not function.get("function_name", "").lower().startswith("histogram"):
        return False
    first = next(nodes_of(function.get("arguments") or function.get("children")), {})
    # Only a table that is named outright is known to be another.
    named = first.get("expression", first)
    return table in str(function).lower() or named.get("class") not in ("COLUMN_REF", "CONSTANT")


def _is_example(entry: Entry, sql: str) -> bool:
    """The query that `get_rules` offers, which shows no more than that answer did."""
    pattern = (
        r"SELECT d\.(flagged|target_class), count\(\*\) AS n_rows, "
        r"avg\(\(r\._label = d\.target_class\)::INT\) AS rate"
        r"(, min\(d\.score\) AS min_score, max\(d\.score\) AS max_score)? "
        rf"FROM {entry.table('decisions')} d JOIN {entry.table('rows')} r USING \(row_id\) "
        r"WHERE d\.ruleset_id = '[0-9a-f]+' AND d\.split = 'test' GROUP BY 1 ORDER BY 1 ?;?"
    )
    return re.fullmatch(pattern, " ".join(sql.split()), re.IGNORECASE) is not None


def _label_columns(record: ModelRecord) -> set[str]:
    features = {name for kind in record.kinds.values() for name in kind.features}
    in_target = [record.target_column]
    if record.target_column is None:
        in_target = [
            name for name in named_columns(record.target, record.source_columns) if name not in features
        ]
    names = {"_label", *(record.stored_name(name).lower() for name in in_target if name is not None)}
    if computed := record.computed:
        # A later row's label history shows the labels of earlier ones.
        names |= {
            each.name.lower() for each in computed.columns if computed.needed_by([each.name]).reads_labels
        }
    may_have_seen = any(kind.holdout_basis == "split_model_may_have_seen" for kind in record.kinds.values())
    if may_have_seen or not record.has_labels:
        # The model may know the labels by heart, or its decisions are the labels.
        names |= {"_score", "_predicted", record.stored_name(record.score_column or "_score").lower()}
    return names


def _run_nodes(tree: Any) -> Iterator[Node]:
    """Every node but those under a DESCRIBE, which reads no row."""
    if isinstance(tree, dict):
        if tree.get("show_type") == "DESCRIBE":
            return
        yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from _run_nodes(branch)


def _sources(source: Node) -> list[Node]:
    if source["type"] == "JOIN" and not source.get("alias"):
        return _sources(source["left"]) + _sources(source["right"])
    return [source]


def _alias(source: Node) -> str:
    return str(source.get("alias") or source.get("table_name", "")).lower()


def _sees_labels(select: Node, source: Node, labels: set[str]) -> bool:
    own = _alias(source)
    others = {_alias(each) for each in _sources(select["from_table"])} - {own, "", "main", "rules"}
    for node in nodes_of([part for name, part in select.items() if name != "cte_map"]):
        path = [name.lower() for name in node.get("column_names", ())]
        if node.get("class") == "FUNCTION":
            # `_label.upper()` is parsed as a function of the schema `_label`.
            path = [name.lower() for name in (node.get("catalog"), node.get("schema")) if name]
            path = [name.lower() for name in node.get("qualified_name", {}).get("path", ())[:-1]] or path
        if path and not (len(path) > 1 and path[0] in others) and (path[-1] == own or labels & set(path)):
            return True
        if node.get("class") == "STAR" and node.get("relation_name", "").lower() not in others:
            left_out = {name.lower() for name in node.get("exclude_list", ()) if isinstance(name, str)}
            if node.get("expr") or not labels <= left_out:
                return True
        joins_on = {name.lower() for name in node.get("using_columns", ())}
        if (
            node.get("class") == "POSITIONAL_REFERENCE"
            or node.get("ref_type") == "NATURAL"
            or labels & joins_on
        ):
            return True
    return False


def _splits_left(entry: Entry, select: Node, source: Node, splits: set[str]) -> set[str]:
    """Those that pass the plain tests on the split among the terms of the WHERE."""
    columns = [[_alias(source), "_split"]]
    joined = select["from_table"]
    if not any(node.get("ref_type") in ("NATURAL", "ASOF") for node in nodes_of(joined)):
        columns.append(["_split"])
    if _joins_on_row_id(joined):
        per_row = {entry.table(suffix).lower() for suffix in ("decisions", "rules_fired", "reasons")}
        for side in (joined["left"], joined["right"]):
            if side.get("table_name", "").lower() in per_row and not side.get("column_name_alias"):
                columns += [[_alias(side), "split"], ["split"]]
    for term in _terms(select.get("where_clause")):
        match term:
            case {"type": "COMPARE_EQUAL", "left": left, "right": right}:
                column, *values = (left, right) if "column_names" in left else (right, left)
            case {"type": "COMPARE_IN", "children": [column, *values]}:
                pass
            case _:
                continue
        texts = [_text(value) for value in values]
        if [name.lower() for name in column.get("column_names", ())] in columns and None not in texts:
            splits = splits.intersection(texts)
    return splits


def _joins_on_row_id(join: Node) -> bool:
    if join["type"] != "JOIN" or join.get("ref_type") != "REGULAR" or join.get("join_type") != "INNER":
        return False
    if [name.lower() for name in join.get("using_columns", ())] == ["row_id"]:
        return True
    wanted = {(_alias(join[side]), "row_id") for side in ("left", "right")}
    return any(
        term["type"] == "COMPARE_EQUAL"
        and {tuple(map(str.lower, term[side].get("column_names", ()))) for side in ("left", "right")}
        == wanted
        for term in _terms(join.get("condition"))
    )


def _terms(condition: Node | None) -> list[Node]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [term for child in condition["children"] for term in _terms(child)]
    return [condition] if condition else []


def _text(node: Node) -> str | None:
    match node:
        case {"class": "CONSTANT", "literal": {"kind": "STRING", "text": str(text)}}:
            return text
    return None
