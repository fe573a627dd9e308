"""The past of a model whose log stays in Parquet files or Spark. Its stored sample would thin every history."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from rulewood_sql.operations.batch_reading import read_batch
from rulewood_sql.sources.columns import to_frame
from rulewood_sql.sources.files.reading import Source
from rulewood_sql.sources.sql_rows import SqlRows
from rulewood_sql.sources.sql_table import SqlTable
from rulewood_sql.store.events import TIME, Wanted, only_wanted
from rulewood_sql.store.model import StoredModel
from rulewood_sql.store.rows import ROWS_FILE

# Past this, a list of entities costs more to parse than it saves, and they are picked out after the scan.
_MOST_LISTED = 20_000


def read_source_events(
    model: StoredModel, source: SqlRows, wanted: Sequence[Wanted], columns: list[str]
) -> pa.Table:
    """As `read_events` would give them from a stored file of all the model's rows."""
    table, record = source.table.stored, model.record
    inputs = source.table.history_inputs
    assert inputs and inputs.time_sql
    time = inputs.time_sql
    asked = " OR ".join(
        " AND ".join(
            [
                f"{time} BETWEEN {first} AND {last}",
                *(_may_be_among(table, record.source_name(name), values) for name, values in known.items()),
            ]
        )
        for known, (first, last) in wanted
    )
    found = table.run(
        f"SELECT row_id, {source.label_sql} AS _label, {time} AS {TIME}, "
        f"{', '.join(map(table.column, table.columns))} FROM {table.scan} WHERE {asked} ORDER BY row_id"
    )
    table.check_unchanged(source.name)
    if len(found):
        cells = to_frame(found.drop_columns(["row_id", "_label", TIME]))
        # Read as a batch is, so that a row that is in both is recognised.
        rows = read_batch(model, Source(cells.set_axis(list(table.columns), axis="columns"), False)).rows
        # The source's own labels leave out those that were not known yet.
        labels = pa.array(record.labels).take(found["_label"])
        rows = rows.drop_columns(["row_id", "_label"]).append_column("row_id", found["row_id"])
        rows = rows.append_column("_label", labels)
    else:
        rows = pq.read_schema(model.path / ROWS_FILE).empty_table()
    return only_wanted(rows.select(columns), found[TIME].to_numpy(), wanted)


def _may_be_among(table: SqlTable, name: str, values: pa.Array) -> str:
    """A condition that is true at least of the rows that hold one of the values."""
    is_text = table.is_text(name) and pa.types.is_large_string(values.type)
    is_whole = table.type_of(name).endswith(("INT", "INTEGER")) and pa.types.is_integer(values.type)
    if not (is_text or is_whole) or len(values) > _MOST_LISTED:
        return "true"
    listed = ", ".join(map(table.literal if is_text else str, values.to_pylist()))
    return f"{table.column(name)} IN ({listed})" if listed else "false"
