"""`schema.json`: a model's `TableSchema`, which is derived from the folder where an earlier version wrote none."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from rulewood.frames.features import Feature
from rulewood.frames.schema import ColumnKind, ColumnSchema, TableSchema, text_model_labels
from rulewood_sql.sources.columns import SERIES_SQL_TYPE
from rulewood_sql.store.catalog import ModelRecord
from rulewood_sql.store.rows import RowsFolder

SCHEMA_FILE = "schema.json"

_KINDS: dict[str, ColumnKind] = {
    "BOOLEAN": "boolean",
    "BIGINT": "number",
    "UBIGINT": "number",
    "DOUBLE": "number",
    "VARCHAR": "text",
    SERIES_SQL_TYPE: "series",
}


def write_schema(folder: Path, schema: TableSchema) -> None:
    (folder / SCHEMA_FILE).write_text(json.dumps([asdict(column) for column in schema.listed_columns()]))


def load_schema(rows: RowsFolder, imported_features: Callable[[], Sequence[Feature]]) -> TableSchema:
    """Load the schema of a model's folder. `imported_features` is called only if it must be derived."""
    file = rows.path / SCHEMA_FILE
    if file.exists():
        columns = TypeAdapter(list[ColumnSchema]).validate_python(json.loads(file.read_bytes()))
    else:
        columns = _derive(rows.record, imported_features())
    return TableSchema(columns, lambda name: rows.frame([name])[name])


def _derive(record: ModelRecord, features: Sequence[Feature]) -> list[ColumnSchema]:
    """Describe the columns from their stored types. The rows keep no trace of the conversions."""
    model_labels = {feature.name: text_model_labels(feature) for feature in features}
    return [
        ColumnSchema(
            name=name,
            kind=_KINDS.get(sql_type, "other"),
            model_labels=model_labels.get(name, ()),
            order=record.ordered_columns.get(name, ()),
            is_key=name in (record.id_column, record.group_column),
        )
        for name, sql_type in record.source_columns.items()
    ]
