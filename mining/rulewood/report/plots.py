"""A rule set as a matplotlib figure."""

import textwrap
from collections.abc import Sequence

import numpy as np

from rulewood.errors import RulewoodError
from rulewood.formatting import printable
from rulewood.report.page import set_name
from rulewood.report.validation import score_range
from rulewood.rules import Metrics, Rule, RuleSet
from rulewood.rules.display import class_text
from rulewood.rules.points_table import Band

try:
    from matplotlib import pyplot, rc_context
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise ImportError("plot() needs matplotlib. Install it, or Rulewood with its extra 'plot'.") from error

_COLOURS = {"Train": "#7d8794", "Test": "#14704f"}
_RAISES, _LOWERS = "#b02f25", "#14704f"
_LINE_CHARS, _MOST_LINES = 55, 4

Sides = dict[str, Sequence[Metrics | None]]


def plot_ruleset(ruleset: RuleSet, max_rules: int) -> Figure:
    """Draw a scorecard's points beside the rate in each band, or other rules' precision beside their coverage."""
    if max_rules < 1:
        raise RulewoodError(f"max_rules={max_rules!r} is not allowed. Give 1 or more.")
    if not ruleset.rules:
        raise RulewoodError(f"The set has no rules to plot. {ruleset.empty_reason or ''}".strip())
    if ruleset.train is None and ruleset.test is None:
        raise RulewoodError("The set has no measured numbers to plot. Mine it with extract_rules.")
    rules, bands = ruleset.rules[:max_rules], ruleset.column_bands if len(ruleset) <= max_rules else ()
    names = [_wrapped(band.text) for band in bands] or [
        _name(rule, with_class=ruleset.covers_all_classes) for rule in rules
    ]
    height = 1.8 + len(names) * (0.14 + 0.14 * max(name.count("\n") + 1 for name in names))
    # Two dollar signs in a rule would otherwise be set as a formula.
    with rc_context({"text.parse_math": False, "text.usetex": False}):
        figure, (left, right) = pyplot.subplots(
            1, 2, figsize=(11, max(height, 3.5)), width_ratios=(3, 2), layout="constrained"
        )
        left.set_yticks(range(len(names)), names, fontsize="small")
        left.set_ylim(len(names) - 0.5, -0.5)
        if ruleset.shape == "scorecard":
            _draw_points(left, ruleset, bands or rules)
            _draw_score_bands(right, ruleset)
        else:
            _draw_rules(left, right, ruleset, rules)
        about = "" if ruleset.target_class is None else f" for class {class_text(ruleset.target_class)}"
        part = f": the first {len(rules)} of {len(ruleset)} rules" * (len(rules) < len(ruleset))
        figure.suptitle(printable(set_name(ruleset) + about + part))
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _LINE_CHARS, max_lines=_MOST_LINES, placeholder=" ...")


def _name(rule: Rule, *, with_class: bool) -> str:
    text = _wrapped(rule.name or (rule.condition_text if rule.conditions else "else"))
    outcome = class_text(rule.target_class) if with_class else rule.action
    return text + (f" → {printable(outcome)[:_LINE_CHARS]}" if outcome else "")


def _draw_points(axes: Axes, ruleset: RuleSet, lines: Sequence[Rule | Band]) -> None:
    """Draw the points of each rule, or of each band of a classic card, coloured by its column."""
    points = [line.points or 0 for line in lines]
    colours = [_RAISES if each > 0 else _LOWERS for each in points]
    if bands := [line for line in lines if isinstance(line, Band)]:
        columns = list(dict.fromkeys(band.column for band in bands))
        colours = [f"C{columns.index(band.column)}" for band in bands]
    if ruleset.scale:
        points = [band.scaled_points or 0 for band in bands] or [-each for each in points]
        start = "" if bands else f"start at {ruleset.scale.base_points}; "
        axes.set_xlabel(f"Points ({start}flagged at a score of {ruleset.scaled_cutoff} or less)")
    else:
        axes.set_xlabel(f"Points (flagged at a score of {ruleset.score_cutoff} or more)")
    axes.bar_label(axes.barh(range(len(lines)), points, color=colours), fmt="%d", padding=3, fontsize="small")
    axes.margins(x=0.12)


def _draw_score_bands(axes: Axes, ruleset: RuleSet) -> None:
    wholes = {"Train": ruleset.train, "Test": ruleset.test}
    tables = {side: whole.score_table for side, whole in wholes.items() if whole}
    bands = next(iter(tables.values()))
    axes.set_yticks(range(len(bands)), [score_range(ruleset, band) for band in bands], fontsize="small")
    axes.set(xlabel="Rate of the class", ylabel="Score", ylim=(len(bands) - 0.5, -0.5))
    _draw_precision(axes, {side: [band.metrics for band in table] for side, table in tables.items()}, ruleset)


def _draw_rules(left: Axes, right: Axes, ruleset: RuleSet, rules: Sequence[Rule]) -> None:
    sides: Sides = {}
    if ruleset.train:
        sides["Train"] = [rule.train_cascade or rule.train for rule in rules]
    if ruleset.test:
        sides["Test"] = [rule.test_cascade or rule.test for rule in rules]
    _draw_precision(left, sides, ruleset)
    left.set_xlabel("Precision on the rows that earlier rules leave" if ruleset.ordered else "Precision")
    side = list(sides)[-1]
    shares = [(metrics and metrics.coverage) or 0 for metrics in sides[side]]
    right.barh(range(len(rules)), shares, color=_COLOURS[side])
    right.set(xlabel=f"Share of the {side} rows", ylim=left.get_ylim(), yticks=[])
    right.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_precision(axes: Axes, sides: Sides, ruleset: RuleSet) -> None:
    """Draw a dot and its interval on each line for each side, and the base rate."""
    for place, (side, measured) in enumerate(sides.items()):
        rate, low, high = (
            np.array([getattr(metrics, name, None) for metrics in measured], dtype=np.float64)
            for name in ("precision", "precision_lower", "precision_upper")
        )
        lines = np.arange(len(measured)) + 0.25 * (place - (len(sides) - 1) / 2)
        axes.hlines(lines, low, high, color=_COLOURS[side], alpha=0.4, linewidth=4)
        axes.plot(rate, lines, "o", color=_COLOURS[side], markersize=5, label=side)
    whole = ruleset.test or ruleset.train
    if whole and whole.base_rate is not None and not ruleset.covers_all_classes:
        axes.axvline(whole.base_rate, color="black", linestyle=":", linewidth=1, label="Base rate")
    axes.set_xlim(-0.02, 1.02)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")
