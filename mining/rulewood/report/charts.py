"""Where the report's charts put things. Places are percentages, so a chart fits any width and its text stays sharp."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rulewood.formatting import amount, percent
from rulewood.rules import Metrics, RuleSet


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    tip: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    lines: dict[str, list[Point]]
    """By side: train and test."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


_MOST_X_TICKS = 10
_MOST_POINTS = 50


def place(rate: float) -> str:
    return f"{100 * rate:.2f}%"


def curves(ruleset: RuleSet) -> list[Chart]:
    """Precision, recall and, if there is one, value, as the rules or a scorecard's bands are taken in order."""
    wanted: list[tuple[str, str, Callable[[float], str]]] = [
        ("Precision so far", "precision", percent),
        ("Rows decided rightly" if ruleset.covers_all_classes else "Recall so far", "recall", percent),
        ("Net value so far", "net_value", amount),
    ]
    sides = {"train": ruleset.train, "test": ruleset.test}
    steps = {side: whole.curve for side, whole in sides.items() if whole}
    made = (_curve(ruleset, steps, *each) for each in wanted)
    return [chart for chart in made if chart]


def _curve(
    ruleset: RuleSet,
    steps: dict[str, tuple[Metrics, ...]],
    title: str,
    field: str,
    spell: Callable[[float], str],
) -> Chart | None:
    values = {side: [getattr(step, field) for step in curve] for side, curve in steps.items()}
    known = [value for line in values.values() for value in line if value is not None]
    count = max(map(len, values.values()), default=0)
    if not known or count < 2:
        return None
    names = [str(name) for name in ruleset.score_bands or range(1, count + 1)]
    x_title = "Lowest score flagged" if ruleset.score_bands else "Rules taken"
    if scale := ruleset.scale:
        names, x_title = [str(scale.scaled(low)) for low in ruleset.score_bands], "Highest score flagged"
    low, high = (min(0, *known), max(0, *known)) if field == "net_value" else (0, 1)
    span = high - low or 1
    across = [round(100 * (step + 0.5) / count, 2) for step in range(count)]
    drawn = {*range(0, count, -(-count // _MOST_POINTS)), count - 1}
    lines = {
        side: [
            Point(x, round(100 * (high - value) / span, 2), f"{side.title()}, {name}: {spell(value)}")
            for step, (x, name, value) in enumerate(zip(across, names, line, strict=False))
            if value is not None and step in drawn
        ]
        for side, line in values.items()
    }
    every = -(-count // _MOST_X_TICKS)
    y_ticks = [(100.0 * share, _tick(high - share * span, field)) for share in (0, 0.5, 1)]
    return Chart(title, x_title, lines, list(zip(across, names, strict=False))[::every], y_ticks)


def _tick(value: float, field: str) -> str:
    if field != "net_value":
        return f"{value:.0%}"
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def shade(both: Sequence[Sequence[int]], row: int, column: int) -> int:
    """From 0 to 4: how much of the row's rule the column's rule also covers."""
    return -(-4 * both[row][column] // both[row][row]) if both[row][row] else 0
