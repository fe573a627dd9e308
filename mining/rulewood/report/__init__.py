"""The report: one HTML page that needs no network and no script."""

from rulewood.report.page import render_report

__all__ = ["render_report"]
