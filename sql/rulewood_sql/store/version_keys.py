"""Naming a set's version in the ledger: those that flag the same Test rows are one try, however they are written."""

from rulewood.arrays import Bools, Ints
from rulewood.config import Value
from rulewood.hashing import content_hash


def key_by_rows(flags: Bools, label: Ints, value: Value) -> str:
    """`flags` and `label` are of the labelled Test rows, in their stored order."""
    return _key(value, flags, label)


def key_by_counts(n_flagged: int, n_caught: int, value: Value) -> str:
    """For a large table, whose rows are counted in no fixed order."""
    return _key(value, n_flagged, n_caught)


def _key(value: Value, *found: object) -> str:
    # A default of 0 and a given 0.0 are one setting.
    settings = [value.weight_column, value.value_column, float(value.gain_per_tp), float(value.cost_per_fp)]
    return content_hash("version", *found, settings)[:16]
