"""Reviewing a rule set: what each rule is worth, how it holds over time, and how the set differs from another."""
