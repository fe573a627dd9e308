"""Naming what happened to a column that differs from Test beyond chance."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rulewood.arrays import Bools, Floats
from rulewood.formatting import percent
from rulewood.monitoring.binning import MISSING, RARE, UNSEEN, Binned, psi

ChangeKind = Literal["newly_missing", "filled", "constant", "rescaled", "new_labels", "shifted"]
"""`filled`: one value, such as 0 or -999, has taken the place of missing cells or of a part of the others."""
Direction = Literal["up", "down", "wider", "narrower"]

LARGE_PSI = 0.1
_LEAST_FACTOR = 1.8
_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class Fault:
    kind: ChangeKind
    text: str
    """What follows the column's name in a sentence."""
    factor: float | None = None
    direction: Direction | None = None
    examples: tuple[str, ...] = ()


def find_fault(column: Binned, is_certain: Bools) -> Fault | None:
    """The most specific account of a change, or None if it is too small to matter.

    `is_certain` marks the tests of `binning.p_values` that are beyond chance.
    """
    before, after = column.shares()
    if is_certain[MISSING] and _jumped(column, before[MISSING], after[MISSING]):
        return Fault("newly_missing", f"is missing in {_against(before[MISSING], after[MISSING])}")
    test, batch = (side[~np.isnan(side)] for side in column.sides(column.values))
    if not len(batch):
        return None
    if fault := _filled_missing(column, is_certain) or _constant(column, test, batch):
        return fault
    if column.labels is None and (fault := _rescaled(test, batch)):
        return fault
    if column.labels is not None and is_certain[UNSEEN] and (fault := _new_labels(column.unseen())):
        return fault
    # Two samples of one population have a PSI of about this much, which is a lot in a small batch.
    by_chance = (np.count_nonzero(before + after) - 1) * sum(1 / len(s) for s in column.sides(column.bins))
    if psi(before, after, column.smaller_side) - by_chance < LARGE_PSI:
        return None
    if before[MISSING] - after[MISSING] >= 0.75 * _moved(column) or not len(test):
        return Fault("shifted", f"is missing in only {_against(before[MISSING], after[MISSING])}")
    if column.labels is not None:
        return _shifted_labels(column)
    return _filled_values(column) or _shifted_numbers(column, test, batch)


def _jumped(column: Binned, before: float, after: float) -> bool:
    """Whether one share rose enough to matter. Alone, it needs half the PSI of a whole column."""
    index = psi(np.array([before, 1 - before]), np.array([after, 1 - after]), column.smaller_side)
    return after > before and index >= LARGE_PSI / 2


def _moved(column: Binned) -> float:
    """The share of rows that would have to change bins for the batch to be like Test."""
    before, after = column.shares()
    return float(np.abs(after - before).sum() / 2)


def _against(before: float, after: float, of: str = "rows") -> str:
    return f"{percent(after)} of {of}, against {percent(before)} on Test"


def _shown(column: Binned, value: float) -> str:
    if column.labels is None:
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value + 0.0:,.6g}"
    label = column.labels[int(value)]
    if isinstance(label, str):
        return repr(label if len(label) <= 40 else f"{label[:40]}...")
    return str(label).removesuffix(".0")[:40]


def _top_gain(column: Binned) -> tuple[float, float, float]:
    """The value whose share of rows rose most, with that share on Test and in the batch."""
    distinct, codes = np.unique(column.values, return_inverse=True)
    before, after = (np.bincount(side, minlength=len(distinct)) / len(side) for side in column.sides(codes))
    top = np.argmax(np.where(np.isnan(distinct), -np.inf, after - before))
    return distinct[top], before[top], after[top]


def _filled_missing(column: Binned, is_certain: Bools) -> Fault | None:
    was, now = (side[MISSING] for side in column.shares())
    if not (is_certain[MISSING] and now <= was / 2 and _jumped(column, now, was)):
        return None
    value, before, after = _top_gain(column)
    # Cells that are now known would spread over the values as the others do.
    gain = after - before * (1 - now) / max(1 - was, 1e-9)
    if not 0.5 * (1 - before) <= gain / (was - now) <= 2 or gain <= 0.1 * (was - now):
        return None
    shown = _shown(column, value)
    return Fault(
        "filled",
        f"seems to hold {shown} where it was missing: it is {shown} in {_against(before, after)}, and missing "
        f"in {percent(now)}, against {percent(was)}",
        examples=(shown,),
    )


def _filled_values(column: Binned) -> Fault | None:
    value, before, after = _top_gain(column)
    if before >= 0.05 or after - before < 0.75 * _moved(column):
        return None
    shown = _shown(column, value)
    return Fault("filled", f"is exactly {shown} in {_against(before, after)}", examples=(shown,))


def _constant(column: Binned, test: Floats, batch: Floats) -> Fault | None:
    if not len(test) or (batch != batch[0]).any() or (test == test[0]).all():
        return None
    shown, of = _shown(column, batch[0]), "rows" if len(test) == column.n_test else "its values"
    where = "every row" if len(batch) == len(column.values) - column.n_test else "every row that has it"
    return Fault(
        "constant",
        f"is constant: it is {shown} in {where}, against {percent(np.mean(test == batch[0]))} of {of} on Test",
        examples=(shown,),
    )


def _rescaled(test: Floats, batch: Floats) -> Fault | None:
    """A change of unit multiplies every quantile, and the spread, by one factor. Zeros say nothing about it."""
    test, batch = (side[np.isfinite(side) & (side != 0)] for side in (test, batch))
    if min(len(test), len(batch)) < 10 or abs(np.mean(test > 0) - np.mean(batch > 0)) > 0.25:
        return None
    before, after = (np.quantile(np.abs(side), _QUANTILES) for side in (test, batch))
    logs = np.log(after) - np.log(before)
    middle = float(np.median(logs))
    if np.ptp(before) or np.ptp(after):
        with np.errstate(divide="ignore"):
            logs = np.append(logs, np.log(np.ptp(after)) - np.log(np.ptp(before)))
    if abs(middle) < np.log(_LEAST_FACTOR) or np.abs(logs - middle).max() > abs(middle) / 5:
        return None
    times = float(np.exp(abs(middle)))
    power = 10.0 ** round(np.log10(times))
    times = power if 0.85 < times / power < 1.18 else float(f"{times:.2g}")
    written = f"{times:,.12g}"
    return Fault(
        "rescaled",
        f"seems rescaled: its values are about {f'{written} times' if middle > 0 else f'1/{written} of'} "
        "those on Test",
        factor=times if middle > 0 else 1 / times,
        direction="up" if middle > 0 else "down",
    )


def _new_labels(column: Binned) -> Fault | None:
    usual, share = (side[UNSEEN] for side in column.shares())
    if not _jumped(column, usual, share):
        return None
    codes = column.sides(column.values)[1][column.sides(column.bins)[1] == UNSEEN]
    distinct, counts = np.unique(codes, return_counts=True)
    examples = tuple(_shown(column, code) for code in distinct[np.argsort(-counts, kind="stable")[:3]])
    what = "a new label" if len(distinct) == 1 else f"{len(distinct):,} new labels"
    listed = f"{'such as ' if len(distinct) > len(examples) else ''}{', '.join(examples)}"
    expected = f", where about {percent(usual)} is usual" if usual >= 0.005 else ""
    return Fault(
        "new_labels", f"has {what} ({listed}) in {percent(share)} of rows{expected}", examples=examples
    )


def _shifted_labels(column: Binned) -> Fault:
    before, after = column.shares()
    terms = [psi(before[[k]], after[[k]], column.smaller_side) for k in range(RARE + 1, column.n_bins)]
    if not terms or abs(after - before)[RARE + 1 :].sum() < _moved(column) / 2:
        old, new = (side[[UNSEEN, RARE]].sum() for side in (before, after))
        return Fault("shifted", f"has shifted: its rarer labels are in {_against(old, new)}")
    value = column.values[np.argmax(column.bins == RARE + 1 + np.argmax(terms))]
    old, new = (np.mean(side == value) for side in column.sides(column.values))
    shown = _shown(column, value)
    return Fault(
        "shifted",
        f"has shifted: it is {shown} in {_against(old, new)}",
        direction="up" if new > old else "down",
        examples=(shown,),
    )


def _shifted_numbers(column: Binned, test: Floats, batch: Floats) -> Fault:
    assert column.cuts is not None
    cuts = column.cuts[np.isin(column.cuts, column.values)]
    before, after = (1 - np.searchsorted(np.sort(s), cuts, side="right") / len(s) for s in (test, batch))
    rise = after - before
    up, down = int(np.argmax(rise)), int(np.argmin(rise))
    of = "its values" if np.isnan(column.values).any() else "rows"
    direction: Direction
    if min(rise[up], -rise[down]) > np.abs(rise).max() / 2:
        low, high = sorted((up, down))
        direction = "wider" if up > down else "narrower"
        between = f"above {_shown(column, cuts[low])} and at most {_shown(column, cuts[high])}"
        shares = _against(before[low] - before[high], after[low] - after[high], of)
        return Fault("shifted", f"has a {direction} spread: it is {between} in {shares}", direction=direction)
    direction, at = ("up", up) if rise[up] > -rise[down] else ("down", down)
    shares = _against(before[at], after[at], of)
    text = f"has shifted {direction}: it is above {_shown(column, cuts[at])} in {shares}"
    return Fault("shifted", text, direction=direction)
