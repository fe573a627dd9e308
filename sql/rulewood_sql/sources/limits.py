"""The largest table that is read. Each limit is checked before, or while, the memory is spent."""

MAX_FILE_BYTES = 4 << 30
"""On disk, and again once unpacked."""
MAX_WORKBOOK_BYTES = 1 << 30
"""An Excel file, unpacked."""
MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
"""Rows times columns."""
MAX_SHEET_CELLS = 30_000_000
MAX_CELL_BYTES = 1 << 20
MAX_LINE_BYTES = 8 << 20
"""One row of a CSV, TSV or JSON Lines file."""

SAMPLE_ROWS = 500_000
SAMPLE_CELLS = 20_000_000
"""A folder of Parquet files has no limit. By default, its sample stays near both of these."""
SCAN_MEMORY_BYTES = 1 << 30
"""What DuckDB may hold while it goes through such files."""

EVENT_ROWS = 30_000_000
"""Of an event log in Parquet files or Spark, whose times and labels are all held in memory to divide it."""
