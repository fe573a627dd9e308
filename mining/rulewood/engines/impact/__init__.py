"""Keeping `min_impact_ratio`: a second search, around an engine's own."""
