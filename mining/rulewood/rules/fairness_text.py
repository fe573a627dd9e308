"""Figures by group in words and as printed tables."""

from collections.abc import Iterator, Sequence

from rulewood.formatting import TextTable, percent
from rulewood.rules.display import class_text
from rulewood.rules.fairness import (
    FOUR_FIFTHS,
    ColumnFairness,
    Estimate,
    Fairness,
    GroupFigures,
    StandIn,
    lowest,
)
from rulewood.rules.numbers import Metrics
from rulewood.rules.text import name_text

_MOST_COLUMNS = 2
_NAME_CHARS = 40

Triple = Sequence[float | None]
"""A value, and the two ends of its interval."""


def alarms(fairness: Fairness, subject: str, *, in_brief: bool = False) -> Iterator[str]:
    """Speak of the columns by which a set, called `subject`, clearly treats a group worse. The gravest come first."""
    subject += ", with the set in force," * fairness.with_set_in_force
    found = [(column, worst) for column in fairness.columns if (worst := _worst(column))]
    found.sort(key=lambda pair: not pair[1].is_clearly_under)
    if in_brief:
        if under := [name_text(column.column) for column, worst in found if worst.is_clearly_under]:
            yield f"For {subject} the impact ratio is clearly under four fifths by {', '.join(under)}."
        return
    for column, worst in found[:_MOST_COLUMNS]:
        yield _gap(fairness, column, worst, subject)
        if column.stand_ins:
            yield stand_in_text(column.column, column.stand_ins[0])
    if rest := [name_text(column.column) for column, _ in found[_MOST_COLUMNS:]]:
        yield f"There are clear gaps by {', '.join(rest)} too."


def _worst(column: ColumnFairness) -> GroupFigures | None:
    """The group to speak of: one clearly under four fifths, or else one with another gap that is no chance."""
    under = tuple(each for each in column.shown if each.is_clearly_under)
    return lowest(under or tuple(each for each in column.shown if each.fares_worse))


def _gap(fairness: Fairness, column: ColumnFairness, worst: GroupFigures, subject: str) -> str:
    [reference] = [each for each in column.shown if each.group == column.reference]
    assert worst.flag_rate and reference.flag_rate and worst.impact_ratio
    good, bad = ("passes", "flags") if fairness.favourable == "pass" else ("flags", "passes")
    # 0.798 must not read as 0.80.
    digits = 3 if worst.impact_ratio.value < FOUR_FIFTHS == round(worst.impact_ratio.value, 2) else 2
    gap = (
        f"By {name_text(column.column)}, {subject} flags {percent(worst.flag_rate.value)} of {_group(worst.group)} "
        f"and {percent(reference.flag_rate.value)} of {_group(reference.group)} on {fairness.side}: the impact "
        f"ratio, of {good}, is {ratio_text(triple(worst.impact_ratio), digits)}"
    )
    if worst.is_clearly_under:
        return f"{gap}, clearly under four fifths."
    under = ", under four fifths but not clearly" * (worst.impact_ratio.value < FOUR_FIFTHS)
    other = (
        f"; the ratio of {bad} is {ratio_text(triple(worst.adverse_ratio))}" if worst.adverse_ratio else ""
    )
    return f"{gap}{under}{other}."


def limit_sentences(fairness: Fairness, train: Metrics, test: Metrics | None) -> Iterator[str]:
    """Say what `min_impact_ratio` cost a set that flags these rows, and whether Test keeps it."""
    if (limit := fairness.limit) is None:
        return
    setting = f"min_impact_ratio={limit.min_impact_ratio:g}"
    ours, theirs = (
        (test, limit.unlimited_test) if test and limit.unlimited_test else (train, limit.unlimited_train)
    )
    assert theirs is not None
    if (ours.support, ours.tp) == (theirs.support, theirs.tp):
        yield f"{setting} costs nothing on {fairness.side}."
    else:
        change = (
            f"costs {theirs.tp - ours.tp:,}" if ours.tp <= theirs.tp else f"gains {ours.tp - theirs.tp:,}"
        )
        yield (
            f"{setting} {change} catches on {fairness.side}: {ours.tp:,} at precision {percent(ours.precision)}, "
            f"against {theirs.tp:,} at {percent(theirs.precision)} without it."
        )
    ratio, before = fairness.lowest_ratio(fairness.side), limit.unlimited_ratio
    if ratio is not None and before is not None and ratio != before:
        yield f"It takes the lowest impact ratio there from {before:.2f} to {ratio:.2f}."
    for side in ("train", "test"):
        for column in fairness.columns:
            worst = lowest(getattr(column, side))
            if worst and worst.impact_ratio and worst.impact_ratio.value < limit.min_impact_ratio - 1e-9:
                # On Train, only a search on a sample can miss.
                yield (
                    f"{side.title()} misses the limit by {name_text(column.column)}: {_group(worst.group)} has "
                    f"{ratio_text(triple(worst.impact_ratio), 3)}."
                )


def stand_in_text(column: str, stand_in: StandIn) -> str:
    ranks = f"rule{'s' * (len(stand_in.ranks) > 1)} {', '.join(map(str, stand_in.ranks[:5]))}"
    return (
        f"({stand_in.condition}), in {ranks}, stands in for {name_text(column)}: it holds for "
        f"{percent(stand_in.share_in_group)} of {_group(stand_in.group)} and {percent(stand_in.share_elsewhere)} "
        "of the rest on Train."
    )


def triple(estimate: Estimate | None) -> Triple:
    return (estimate.value, estimate.lower, estimate.upper) if estimate else ()


def ratio_text(ratio: Triple | None, digits: int = 2) -> str:
    if not ratio:
        return ""
    value, lower, upper = ("any" if each is None else f"{each:.{digits}f}" for each in ratio)
    return f"{value} ({lower} to {upper})"


def _rate_text(rate: Triple | None) -> str:
    return f"{percent(rate[0])}\n({percent(rate[1])} to {percent(rate[2])})" if rate else ""


def _group(name: str) -> str:
    return repr(name[:_NAME_CHARS])


def group_cells(name: str, rows: int, figures: Sequence[Triple | None], favourable: str) -> dict[str, str]:
    """One printed row. `figures` are the three rates and the two ratios, in the order of `GroupFigures`."""
    flags, false_positives, false_negatives, impact, adverse = figures
    return {
        "Group": name,
        "Rows": f"{rows:,}",
        "Flagged": _rate_text(flags),
        "False positives": _rate_text(false_positives),
        "False negatives": _rate_text(false_negatives),
        "Impact ratio": ratio_text(impact).replace(" (", "\n("),
        f"Ratio of {'flags' if favourable == 'pass' else 'passes'}": ratio_text(adverse).replace(" (", "\n("),
    }


def reading_note(favourable: str, flagged_class: bool | int | float | str, reference: str) -> str:
    good = "not to be" if favourable == "pass" else "to be"
    return (
        f"The favourable outcome is {good} flagged as {class_text(flagged_class)}. The reference group is "
        f"{_group(reference)}."
    )


def estimates(figures: GroupFigures) -> dict[str, Estimate | None]:
    """A group's rates and ratios, by name."""
    names = ("flag_rate", "false_positive_rate", "false_negative_rate", "impact_ratio", "adverse_ratio")
    return {name: getattr(figures, name) for name in names}


def fairness_tables(fairness: Fairness | None) -> list[TextTable]:
    if fairness is None:
        return []
    return [
        TextTable(
            f"By {name_text(column.column)}, on {fairness.side}"
            + ", with the set in force" * fairness.with_set_in_force,
            [
                group_cells(
                    each.group, each.rows, [*map(triple, estimates(each).values())], fairness.favourable
                )
                for each in column.shown
            ],
            [reading_note(fairness.favourable, fairness.flagged_class, column.reference)],
            [stand_in_text(column.column, each) for each in column.stand_ins],
        )
        for column in fairness.columns
    ]
