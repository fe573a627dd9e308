"""Target leakage: columns that give the label away, usually because they were filled in after the outcome."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Ints
from rulewood.config import RulesConfig
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.repeats import copy_groups
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.columns import as_numbers

_SAMPLE_ROWS = 10_000
_FEWEST_ROWS = 20
_MOST_NAMED = 5
# With two equal classes, this is a column that alone gets 98% of the rows right.
_NEARLY_DECIDES = 0.92
_LOG_CHANCE = math.log(1e-9)
_NEARLY_ALL = 0.8
_ALMOST_NONE = 0.05
_PLACEHOLDERS = ("", "-", "?", "0", "na", "n/a", "none", "null", "not applicable")


def find_leakage(
    frame: pd.DataFrame, names: Sequence[str], labels: Ints, classes: Sequence[Label]
) -> dict[str, str]:
    """Find the columns among `names` that leak the label, each with the reason. Only labelled rows are read."""
    rows = _sample(labels)
    columns = Columns(frame).take(rows)
    # Among copies of a row, every column with many values would seem to decide the label.
    if len(names) > 1 and (copies := copy_groups(columns, names, labels[rows])) is not None:
        rows = rows[np.sort(np.unique(copies, return_index=True)[1])]
        columns = Columns(frame).take(rows)
    if len(rows) < _FEWEST_ROWS:
        return {}
    sampled, commonest = labels[rows], int(np.bincount(labels[labels != NO_LABEL]).argmax())
    found = {}
    for name in names:
        cells = columns.series(name)
        codes = _codes(cells)
        if reason := (
            _decides(codes, sampled)
            or _singles_out_a_class(codes, sampled, classes, commonest)
            or _nearly_marks_a_class(cells, sampled, classes)
        ):
            found[name] = reason
    return found


def leakage_warning(found: Mapping[str, str], rows: str, remedy: str) -> str:
    """Word what `find_leakage` found on some `rows`, with the `remedy` in the caller's own terms."""
    named = [f"{name!r} {reason}" for name, reason in found.items()]
    rest = f"; and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return (
        f"Check for a column that gives the target away: on the {rows}, {'; '.join(named[:_MOST_NAMED])}{rest}. "
        f"Rules on a column that is known only after the outcome pass Test and fail in use: {remedy}."
    )


def stored_leakage_warning(found: Mapping[str, str], *, is_sample: bool) -> str:
    """Word the leaks of a model in a workspace, for Python, the tools and the command alike."""
    remedy = "name it in exclude_columns (the command's --drop), and replace the model"
    return leakage_warning(found, "sampled Train rows" if is_sample else "Train rows", remedy)


def amount_columns(config: RulesConfig) -> dict[str, str]:
    """Name the value and weight columns that a config sets, by setting."""
    return config.value.model_dump(include={"value_column", "weight_column"}, exclude_none=True)


def refuse_leaking_amounts(
    frame: pd.DataFrame,
    labels: Ints,
    classes: Sequence[Label],
    config: RulesConfig,
    trained_on: Collection[str],
) -> None:
    """Refuse a value or weight column that leaks the label, if it is among those that we `trained_on`.

    A loss that only frauds have, or a sampling weight per class, leaves the model nothing else to learn.
    """
    for setting, name in amount_columns(config).items():
        if name not in trained_on:
            continue
        amounts = np.nan_to_num(Columns(frame).numbers(name))
        for code, label in enumerate(classes):
            inside, outside = amounts[labels == code], amounts[(labels != code) & (labels != NO_LABEL)]
            is_constant = len(outside) and outside.min() == outside.max()
            if is_constant and 2 * np.count_nonzero(inside != outside[0]) > len(inside):
                raise RulewoodError(
                    f"{setting} {name!r} gives the outcome away: it has one value, or none, on every Train row "
                    f"that is not {label!r}, and the model was trained on it. Add the model again with ",
                    Keyword("exclude_columns", [name]),
                    " and ",
                    Keyword("replace"),
                    f". It can then still be the {setting}.",
                )


def amount_notes(
    rulesets: Sequence[RuleSet],
    config: RulesConfig,
    trained_on: Collection[str],
    computed_from: Callable[[Collection[str]], list[str]],
) -> list[str]:
    """Warn of each value or weight column that a rule uses, even through a computed one, or that we `trained_on`."""
    read = {name for ruleset in rulesets for rule in ruleset.with_alternatives for name in rule.columns}
    notes = []
    for setting, name in amount_columns(config).items():
        advice = "If it is known only after the outcome, add the model again with it in exclude_columns"
        if name not in read and (through := [each for each in computed_from([name]) if each in read]):
            notes.append(
                f"Rules use the {setting} {name!r} through {listing(through, 4)}. {advice}, and in no derive."
            )
        elif name in read or name in trained_on:
            users = "rules use" if name in read else "no rule uses"
            notes.append(f"The {setting} {name!r} is also a feature of the model, and {users} it. {advice}.")
        if setting == "weight_column" and (
            barred := [each for each in computed_from([name]) if each not in read]
        ):
            notes.append(
                f"Mining also leaves out {listing(barred, 4)}, computed from the weight. If {name!r} is what a row "
                "is worth, give it as value_column."
            )
    return notes


def _sample(labels: Ints) -> Ints:
    """Draw shuffled rows with an equal allowance for each class, so that a rare one is not lost."""
    random = np.random.default_rng(0)
    present = np.flatnonzero(np.bincount(labels[labels != NO_LABEL]))
    members = (np.flatnonzero(labels == code) for code in present)
    taken = [
        random.choice(rows, min(len(rows), _SAMPLE_ROWS // len(present)), replace=False) for rows in members
    ]
    return random.permutation(np.concatenate(taken))


def _codes(column: "pd.Series[Any]") -> Ints:
    """Number the values, from 0 for missing. Numbers keep their order; labels get that of the shuffled rows."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = as_numbers(column)
        codes = np.where(np.isnan(numbers), -1, np.unique(numbers, return_inverse=True)[1])
    else:
        codes = pd.factorize(column.array)[0]
    return (codes + 1).astype(np.int16)


def _decides(codes: Ints, labels: Ints) -> str | None:
    """Say how a column decides the label, if the label hardly ever changes along the rows sorted by it."""
    counts = np.bincount(labels)
    n_classes = np.count_nonzero(counts)
    by_chance = len(labels) - (counts**2).sum() / len(labels) - (n_classes - 1)
    changes = np.count_nonzero(np.diff(labels[np.argsort(codes, kind="stable")])) - (n_classes - 1)
    if by_chance < _FEWEST_ROWS / 2:
        return None
    n_values = np.count_nonzero(np.bincount(codes))
    if 2 * n_values <= len(labels) and changes < n_values:
        label_of = np.zeros(codes.max() + 1, dtype=labels.dtype)
        label_of[codes] = labels
        if n_values <= by_chance / 2 and (label_of[codes] == labels).all():
            return (
                "is a copy or recoding of the target" if n_values == n_classes else "alone decides the label"
            )
    return "alone nearly decides the label" if changes <= (1 - _NEARLY_DECIDES) * by_chance else None


def _singles_out_a_class(codes: Ints, labels: Ints, classes: Sequence[Label], commonest: int) -> str | None:
    """Say how a column sets apart half or more of one class and no other row, as a refund or closing date does."""
    values, counts = np.bincount(codes), np.bincount(labels)
    signs = {
        "is filled in": codes > 0,
        "is missing": codes == 0,
        "differs from its usual value": codes != values.argmax(),
    }
    common = [code for code in np.argsort(-values)[:8] if code and values[code] >= _FEWEST_ROWS / 2]
    for how, has_sign in [*signs.items(), *(("has one of its values", codes == code) for code in common)]:
        held = labels[has_sign]
        if not len(held) or held.min() != held.max():
            continue
        code = int(held[0])
        # A large group that is safe from a rare outcome is an ordinary finding.
        if code == commonest and how not in ("is filled in", "is missing"):
            continue
        if 2 * len(held) >= counts[code] and len(held) * math.log(counts[code] / len(labels)) < _LOG_CHANCE:
            return f"{how} only for class {classes[code]!r}"
    return None


def _nearly_marks_a_class(cells: "pd.Series[Any]", labels: Ints, classes: Sequence[Label]) -> str | None:
    """Say how a column is in use, or out of use, for nearly all of one class and almost no other row.

    Real records have exceptions: a few who reached a lifeboat died, and a few survivors have no boat on file.
    """
    counts = np.bincount(labels)
    for how, has_sign in _signs_of_use(cells).items():
        inside = np.bincount(labels[has_sign], minlength=len(counts))
        outside, others = inside.sum() - inside, len(labels) - counts
        for code in np.flatnonzero((inside >= _NEARLY_ALL * counts) & (outside <= _ALMOST_NONE * others)):
            if _log_chance(has_sign, labels == code) < _LOG_CHANCE:
                return (
                    f"{how} for {inside[code] / counts[code]:.0%} of class {classes[int(code)]!r} "
                    f"and {outside[code] / others[code]:.1%} of the rest"
                )
    return None


def _signs_of_use(cells: "pd.Series[Any]") -> dict[str, Bools]:
    filled = ~np.asarray(cells.array.isna())
    signs = {"is filled in": filled, "is missing": ~filled}
    if pd.api.types.is_numeric_dtype(cells):
        used = filled & (as_numbers(cells) != 0)
        return signs | {"is non-zero": used, "is zero or missing": ~used}
    codes, distinct = pd.factorize(cells.array)
    used = np.array([*(str(cell).strip().casefold() not in _PLACEHOLDERS for cell in distinct), False])[codes]
    return signs | {"has a real value": used, "has no real value": ~used}


def _log_chance(first: Bools, second: Bools) -> float:
    """The log of the chance that two unrelated sets of rows of these sizes share just as many rows as these do."""

    def log_ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    n, a, b, both = len(first), int(first.sum()), int(second.sum()), int((first & second).sum())
    return log_ways(b, both) + log_ways(n - b, a - both) - log_ways(n, a)
