"""Why one row gets its decisions, and what would change them."""

from rulewood_sql.explaining.answer import Explanation
from rulewood_sql.explaining.explaining import explain_row

__all__ = ["Explanation", "explain_row"]
