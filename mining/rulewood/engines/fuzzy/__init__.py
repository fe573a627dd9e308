"""Fast evidential rule learning: a greedy tree of fuzzy terms, whose nodes vote."""
