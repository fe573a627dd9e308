"""Rows reduced to cells: all the scorer needs, whether numpy or a database did the counting."""

from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Bools, Floats, Ints

# Above this many yes/no facts per row, a table of every combination would outgrow the rows themselves.
_MOST_KEY_BITS = 18


@dataclass(frozen=True, eq=False)
class Truth:
    """What is known of each row of Train or Test, for one class."""

    positive: Bools
    labelled: Bools
    decided: Bools | None = None
    """Kind `model`: whether the model flags the row."""
    weight: Floats | None = None
    net_value: Floats | None = None
    """What flagging the row gains or costs, before its weight."""
    group: Ints | None = None


@dataclass(frozen=True, eq=False)
class Tally:
    """One entry per cell: labelled rows that agree in their fired rules, label, decision and group."""

    fired: Bools
    """Shaped (cells, rules)."""
    positive: Bools
    decided: Bools | None
    group: Ints | None
    rows: Ints
    weight: Floats
    squared_weight: Floats
    net_value: Floats | None
    unlabelled_rows: int


def tally_rows(fired: Bools, truth: Truth) -> Tally:
    """Count rows into cells. `fired` is shaped (rows, rules)."""
    n_rules = fired.shape[1]
    facts = [
        *fired.T,
        truth.positive,
        truth.positive if truth.decided is None else truth.decided,
        truth.labelled,
    ]
    if truth.group is None and len(facts) <= _MOST_KEY_BITS:
        cell = _as_integers(facts)
        rows = np.bincount(cell)
        kept = np.flatnonzero(rows)
        kept = kept[kept >= 1 << (len(facts) - 1)]
        cell_facts = (kept[:, None] >> np.arange(len(facts)) & 1).astype(np.bool_)
    else:
        cell = np.arange(len(fired))
        rows = np.ones(len(fired), dtype=np.int64)
        kept = np.flatnonzero(truth.labelled)
        cell_facts = np.stack(facts)[:, kept].T

    def total(amounts: Floats | None) -> Floats:
        return (rows if amounts is None else np.bincount(cell, amounts))[kept].astype(np.float64)

    weight = truth.weight
    value = truth.net_value if weight is None or truth.net_value is None else truth.net_value * weight
    return Tally(
        fired=cell_facts[:, :n_rules],
        positive=cell_facts[:, n_rules],
        decided=None if truth.decided is None else cell_facts[:, n_rules + 1],
        group=None if truth.group is None else truth.group[kept],
        rows=rows[kept],
        weight=total(weight),
        squared_weight=total(None if weight is None else weight**2),
        net_value=None if value is None else total(value),
        unlabelled_rows=len(fired) - int(rows[kept].sum()),
    )


def _as_integers(bits: list[Bools]) -> Ints:
    key: Ints = np.zeros(len(bits[0]), dtype=np.uint16 if len(bits) <= 16 else np.uint32)
    for bit in reversed(bits):
        np.add(key, key, out=key)
        np.bitwise_or(key, bit, out=key)
    return key.astype(np.intp)
