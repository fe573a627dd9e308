"""Rules as files that work without Rulewood: code, data, models for decision engines, and an HTML report."""
