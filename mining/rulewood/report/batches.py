"""The section "Batches over time": a set's rates from Test through each batch, with the alarms and their columns.

As in "Over time", a chart is a few SVG paths, a unit wide for each batch and 100 high.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rulewood.scoring.drift import Shift

MEASURES = ("Alert share", "Precision", "Recall", "Base rate")
KIND_WORDS = {
    "newly_missing": "newly missing",
    "filled": "filled with one value",
    "new_labels": "new labels",
    "labels_missing": "earlier labels missing",
    "days_missing": "earlier days missing",
}
_LATEST_SHOWN = 4
_SCALES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1)


@dataclass(frozen=True)
class SetOnBatch:
    shifts: Mapping[str, Shift]
    """By name. Those in MEASURES are drawn, and the others show only as alarms."""
    drifted_rules: int = 0

    @property
    def alarms(self) -> list[str]:
        moved = [
            f"{name.lower()} {'up' if (shift.batch or 0) > (shift.test or 0) else 'down'}"
            for name, shift in self.shifts.items()
            if shift.drifted
        ]
        rules = f"drift in {self.drifted_rules:,} {'rule' if self.drifted_rules == 1 else 'rules'}"
        return [*moved, rules] if self.drifted_rules else moved


@dataclass(frozen=True)
class ChangedColumn:
    column: str
    kind: str
    psi: float
    in_rules: bool
    sentence: str


@dataclass(frozen=True)
class ShownBatch:
    name: str
    n_rows: int
    n_labelled: int
    sets: Mapping[str, SetOnBatch]
    """By ruleset_id."""
    columns: Sequence[ChangedColumn] = ()
    """The likeliest cause first."""


@dataclass(frozen=True)
class History:
    batches: Sequence[ShownBatch] = ()
    """The earliest first."""
    note: str = ""
    """Why there are none to show, if some are stored."""


@dataclass(frozen=True)
class Line:
    """One measure. Test has the first place, and the batches follow."""

    measure: str
    test: float | None
    top: float
    level: str
    path: str
    dots: str
    alarms: str


def lines(batches: Sequence[ShownBatch], ruleset_id: str) -> list[Line]:
    """Draw each measure that the set has on Test or on some batch."""
    found = []
    for measure in MEASURES:
        shifts = {
            place: batch.sets[ruleset_id].shifts[measure]
            for place, batch in enumerate(batches, 1)
            if ruleset_id in batch.sets and measure in batch.sets[ruleset_id].shifts
        }
        if any(shift.test is not None or shift.batch is not None for shift in shifts.values()):
            found.append(_line(measure, shifts, len(batches) + 1))
    return found


def _line(measure: str, shifts: Mapping[int, Shift], width: int) -> Line:
    test = next(iter(shifts.values())).test
    rates = {0: test} | {place: shift.batch for place, shift in shifts.items()}
    known = {place: rate for place, rate in rates.items() if rate is not None}
    top = next(scale for scale in _SCALES if scale >= max(known.values()))
    heights = {place: f"{100 - 100 * rate / top:.0f}" for place, rate in known.items()}
    dots = {place: f"M{place}.5 {height}h0" for place, height in heights.items()}
    return Line(
        measure,
        test,
        top,
        level=f"M0 {heights[0]}h{width}" if 0 in heights else "",
        path="".join(f"{'L' if x - 1 in heights else 'M'}{x}.5 {height}" for x, height in heights.items()),
        dots="".join(dots.values()),
        alarms="".join(dot for place, dot in dots.items() if place and shifts[place].drifted),
    )


def unfolded(batches: Sequence[ShownBatch], ruleset_id: str) -> list[ShownBatch]:
    """Pick the last few batches and the last few with an alarm, last first. A short list stays whole."""
    raised = [batch for batch in batches if batch.sets[ruleset_id].alarms]
    names = {batch.name for batch in (*batches[-_LATEST_SHOWN:], *raised[-_LATEST_SHOWN:])}
    return [batch for batch in batches[::-1] if batch.name in names or len(batches) <= 2 * _LATEST_SHOWN]


def finding(batches: Sequence[ShownBatch], ruleset_id: str) -> str:
    """Say how the set did on the last batch, and how many batches have raised an alarm."""
    last, raised = batches[-1], [batch for batch in batches if batch.sets[ruleset_id].alarms]
    if not raised:
        which = f"any of the {len(batches):,} batches" if len(batches) > 1 else f"the batch {last.name!r}"
        sentences = [f"This set has no alarm in {which}."]
    else:
        latest = raised[-1]
        # A batch without labels cannot show that an attack is over.
        is_clear = latest is not last and last.n_labelled > 0
        sentences = [f"The last batch, {last.name!r}, has no alarm."] if is_clear else []
        sentences += [f"Alarm in {latest.name!r}: {', '.join(latest.sets[ruleset_id].alarms)}."]
        sentences += [column.sentence for column in latest.columns[:1] if column.in_rules]
        if len(batches) > 1:
            sentences.append(
                f"Of {len(batches):,} batches, "
                + (
                    f"it is the last of {len(raised):,} with an alarm."
                    if raised[1:]
                    else "no other has an alarm."
                )
            )
    if not last.n_labelled:
        sentences.append(f"{last.name!r} has no labels, so it cannot show what the rules miss.")
    return " ".join(sentences)
