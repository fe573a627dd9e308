"""The report: one HTML page that needs no network and no script."""

from rulewood_sql.exports.report.page import render_report

__all__ = ["render_report"]
