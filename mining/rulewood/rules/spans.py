"""The number line, cut into the spans on which a test of one column holds or fails."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from rulewood.rules.conditions import Interval

_Answer = TypeVar("_Answer")


def spans(
    name: str, passes: Callable[[float], _Answer], constants: set[float]
) -> list[tuple[_Answer, Interval]]:
    """Each longest span with its answer, lowest first. The answer may change only at the `constants`."""
    probes = sorted({-math.inf, *constants, *(math.nextafter(value, math.inf) for value in constants)})
    starts = [(answer, next(run)) for answer, run in groupby(probes, passes)]
    ends = [*(start for _, start in starts[1:]), None]
    return [
        (answer, _span(name, start, end, constants))
        for (answer, start), end in zip(starts, ends, strict=True)
    ]


def _span(name: str, start: float, end: float | None, constants: set[float]) -> Interval:
    """`start <= x < end`, with bounds among the constants: any other probe is the float just above one."""
    span = Interval(name)
    if start > -math.inf:
        named = start in constants
        span = replace(span, low=start if named else math.nextafter(start, -math.inf), low_closed=named)
    if end is not None:
        named = end in constants
        span = replace(span, high=end if named else math.nextafter(end, -math.inf), high_closed=not named)
    return span
