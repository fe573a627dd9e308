"""The section "Over time": a small chart of alerts and precision for a set and for each of its rules.

A chart is a few SVG paths, a unit wide for each period and 100 high, so that hundreds of them stay light.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from rulewood.review.findings import Backtest, Period, Series

DAYS_IN: dict[Period, float] = {"day": 1, "week": 7, "month": 30.44}
_MOST_PERIODS = 60
_MOST_PERIODS_IF_ASKED = 200
_PRECISION_SCALES = (0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1)


def period_for(days: float, asked: Period | None) -> Period:
    """Choose the period that was last reviewed if it can be drawn, and else the shortest that is easy to read."""
    if asked and days / DAYS_IN[asked] <= _MOST_PERIODS_IF_ASKED:
        return asked
    return next((period for period, size in DAYS_IN.items() if days / size <= _MOST_PERIODS), "month")


@dataclass(frozen=True)
class Trend:
    bars: str
    line: str
    dots: str
    most_alerts: int
    top_precision: float
    """The tops of the two scales."""


class Timeline:
    """Places a backtest's periods by their dates, so that a period with no rows leaves a gap."""

    def __init__(self, backtest: Backtest) -> None:
        self._backtest = backtest
        self._places = _places(backtest.starts, backtest.period)
        self.width = self._places[-1] + 1
        mostly_train = zip(self._places, backtest.train_rows, backtest.rows, strict=True)
        self.train = "".join(f"M{x} 0h1v100h-1z" for x, train, rows in mostly_train if 2 * train > rows)

    def reading_order(self) -> list[int]:
        """List the positions of the rules that decay, then of the others, most catches first, if they ever fire."""
        rules = self._backtest.rules
        fired = (position for position, series in enumerate(rules) if any(series.alerts))
        return sorted(
            fired, key=lambda position: (not rules[position].decaying, -sum(rules[position].catches))
        )

    def trend(self, series: Series) -> Trend:
        most = max(series.alerts)
        known = {x: rate for x, rate in zip(self._places, series.precision, strict=True) if rate is not None}
        top = next(scale for scale in _PRECISION_SCALES if scale >= max(known.values(), default=1))
        points = {x: f"{x}.5 {100 - 100 * rate / top:.0f}" for x, rate in known.items()}
        counts = zip(self._places, series.alerts, strict=True)
        return Trend(
            bars="".join(f"M{x}.5 100v{-max(2, 100 * count / most):.0f}" for x, count in counts if count),
            line="".join(f"{'L' if x - 1 in points else 'M'}{point}" for x, point in points.items()),
            dots="".join(f"M{point}h0" for x, point in points.items() if not {x - 1, x + 1} & points.keys()),
            most_alerts=most,
            top_precision=top,
        )


def _places(starts: Sequence[date], period: Period) -> list[int]:
    return [round((start - starts[0]).days / DAYS_IN[period]) for start in starts]
