"""Rules as files that work without Rulewood: SQL, Python, JSON, CSV and an HTML report."""

from rulewood_sql.exports.exporting import Export, export_rules

__all__ = ["Export", "export_rules"]
