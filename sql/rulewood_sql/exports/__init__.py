"""Rules as files that work without Rulewood: SQL, Python, JSON, CSV and an HTML report."""
