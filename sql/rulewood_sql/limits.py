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
