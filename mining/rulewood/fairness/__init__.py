"""Measuring a set by the groups of its protected columns."""
