"""Counting rules in one SQL scan, and turning its result into tallies: for DuckDB, Spark and PostgreSQL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import Value
from rulewood.engines.limits import Limits
from rulewood.errors import RulewoodError
from rulewood.frames.splits import group_numbers
from rulewood.frames.targets import NO_LABEL
from rulewood.notes import of_sample
from rulewood.rules import Label, Rule, RuleSet
from rulewood.scoring.additions import evaluate_on_top
from rulewood.scoring.evaluate import Counts, evaluate
from rulewood.scoring.tally import Tally, Truth
from rulewood.scoring.truth import coded_labels
from rulewood_sql.sqltext.predicates import predicate

# Rules per whole number. This many fit an INTEGER, and survive a client that reads numbers as doubles.
_BITS = 30


def tally_query(
    rulesets: Sequence[RuleSet],
    table: str,
    *,
    dialect: str,
    label_sql: str,
    split_sql: str,
    weight_sql: str | None = None,
    value_sql: str | None = None,
    group_sql: str | None = None,
    column_names: Mapping[str, str] | None = None,
) -> str:
    """One scan of `table`, a FROM item, that counts rows by set, split, label and the rules that fire.

    `label_sql` gives the position of the row's class or NULL, and `split_sql` 'train' or 'test'. `weight_sql` and
    `value_sql` give the user's weight_column and value_column. Each set is grouped apart, so the result grows
    with the sum of the sets' patterns and not their product; with `group_sql`, also with the groups.
    """
    double = "DOUBLE PRECISION" if dialect == "postgres" else "DOUBLE"
    keys = {"set_number": "_rulewood_set", "side": split_sql, "class_label": label_sql}
    keys |= _fired_words(rulesets, dialect, column_names)
    amounts = {"w": f"CAST({weight_sql or 1} AS {double})", "v": f"CAST({value_sql or 0} AS {double})"}
    if group_sql is not None:
        group_sql = f"CASE WHEN TRIM(CAST({group_sql} AS STRING)) <> '' THEN {group_sql} END"
        # A row with no group is one of its own, so its cell must be able to be taken apart again.
        keys |= {"group_key": group_sql, "lone_w": f"CASE WHEN ({group_sql}) IS NULL THEN {amounts['w']} END"}
    # All three engines sort NaN above infinity, so an upper bound shuts both out.
    good_w, good_v = "w >= 0 AND w <= 1e150", "abs(v) <= 1e150"
    totals = {"n_rows": "count(*)"}
    if weight_sql is not None:
        totals["total_weight"] = f"sum(CASE WHEN {good_w} THEN w ELSE 0 END)"
        totals["squared_weight"] = f"sum(CASE WHEN {good_w} THEN w * w ELSE 0 END)"
        totals["bad_weights"] = f"count(*) - count(CASE WHEN {good_w} THEN 1 END)"
    if value_sql is not None:
        totals["total_value"] = f"sum(CASE WHEN {good_w} AND {good_v} THEN w * v ELSE 0 END)"
        totals["bad_values"] = f"count(*) - count(CASE WHEN {good_v} THEN 1 END)"
    numbers = ", ".join(f"({number})" for number in range(len(rulesets)))
    return (
        f"SELECT {', '.join(keys)}, {_named(totals)} FROM (SELECT {_named(keys | amounts)} FROM {table} "
        f"CROSS JOIN (VALUES {numbers}) AS _rulewood_sets(_rulewood_set)) AS cells GROUP BY {', '.join(keys)}"
    )


def _named(expressions: Mapping[str, str]) -> str:
    return ", ".join(f"{sql} AS {name}" for name, sql in expressions.items())


def _fired_words(
    rulesets: Sequence[RuleSet], dialect: str, column_names: Mapping[str, str] | None
) -> dict[str, str]:
    """Whole numbers with a bit for each rule of the row's set."""
    branches: dict[str, list[str]] = {}
    for number, ruleset in enumerate(rulesets):
        rules = ruleset.with_alternatives
        for first in range(0, len(rules), _BITS):
            bits = " + ".join(
                f"CASE WHEN {predicate(rule, dialect, column_names)} THEN {1 << bit} ELSE 0 END"
                for bit, rule in enumerate(rules[first : first + _BITS])
            )
            branches.setdefault(f"fired_{first // _BITS}", []).append(
                f"WHEN _rulewood_set = {number} THEN {bits}"
            )
    return {name: f"CASE {' '.join(whens)} ELSE 0 END" for name, whens in branches.items()}


def counts_of(
    rulesets: Sequence[RuleSet],
    cells: pd.DataFrame,
    classes: tuple[Label, ...],
    groups_are_copies: bool = False,
) -> list[Counts]:
    """Read the result of the sets' `tally_query`."""
    counts = []
    for number, ruleset in enumerate(rulesets):
        own = cells[cells["set_number"] == number]
        codes = own["class_label"].fillna(NO_LABEL).to_numpy(np.intp)
        tally = tally_of(
            own.assign(label=coded_labels(codes, classes, ruleset.target_class)),
            len(ruleset.with_alternatives),
            ruleset.config.value,
            classes if ruleset.covers_all_classes else (),
        )
        train, test = tally.of_slice(0), tally.of_slice(1)
        counts.append(Counts(train, test if len(test.rows) else None, groups_are_copies))
    return counts


def recounted(sampled: RuleSet, counts: Counts, in_force: RuleSet | None = None) -> RuleSet:
    """Give a set that was found on a sample the numbers and verdicts of all rows. Its id stays."""
    assert counts.train is not None
    notes = of_sample(sampled.notes) + _limits_note(sampled, counts.train, in_force)
    of_model = sampled.test.model_average_precision if sampled.test else None
    noted, counts = replace(sampled, notes=notes), replace(counts, model_average_precision=of_model)
    exact = evaluate(noted, counts) if in_force is None else evaluate_on_top(noted, in_force, counts)
    return _with_model_numbers(exact, sampled)


def _with_group_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    if "group_key" not in cells:
        return cells
    copies = np.where(cells["group_key"].isna(), cells["n_rows"], 1).astype(np.intp)
    totals = cells.columns.intersection(
        ["n_rows", "total_weight", "squared_weight", "bad_weights", "total_value", "bad_values"]
    )
    cells = cells.assign(**{name: cells[name].astype(float) / copies for name in totals})
    cells = cells.take(np.repeat(np.arange(len(cells)), copies))
    return cells.assign(group_key=group_numbers(cells["group_key"]))


def tally_of(cells: pd.DataFrame, n_rules: int, value: Value, classes: tuple[Label, ...]) -> Tally:
    """Build one set's tally from its cells, which have a coded `label`. Slice 1 is Test, and 0 the rest."""
    cells = cells.assign(slice=(cells["side"] == "test").astype(np.intp))
    unlabelled = cells[cells["label"] == NO_LABEL].groupby("slice")["n_rows"].sum()
    cells = _with_group_numbers(cells[cells["label"] != NO_LABEL])
    label = cells["label"].to_numpy(np.intp)
    rows = cells["n_rows"].to_numpy(np.int64)
    weight, squared = (
        cells.get(name, cells["n_rows"]).to_numpy(np.float64) for name in ("total_weight", "squared_weight")
    )
    if value.weight_column is not None and "total_weight" not in cells:
        raise RulewoodError(f"These rules have the weight_column {value.weight_column!r}. Pass weight_sql.")
    if "bad_weights" in cells and (bad := round(cells["bad_weights"].sum())):
        raise RulewoodError(
            f"weight_column is missing, negative or infinite on {bad:,} labelled rows. Fill those cells."
        )
    return Tally(
        fired=_fired(cells, n_rules),
        label=label,
        decided=None,
        group=cells["group_key"].to_numpy(np.intp) if "group_key" in cells else None,
        rows=rows,
        weight=weight,
        squared_weight=squared,
        net_value=_net_value(cells, label, weight, value) if value.has_money else None,
        unlabelled_rows=int(unlabelled.sum()),
        classes=classes,
        slice=cells["slice"].to_numpy(),
        unlabelled_by_slice=dict(zip(unlabelled.index.tolist(), unlabelled.tolist(), strict=True)),
    )


def _fired(cells: pd.DataFrame, n_rules: int) -> Bools:
    fired = np.empty((n_rules, len(cells)), dtype=np.bool_)
    for position in range(n_rules):
        word, bit = divmod(position, _BITS)
        fired[position] = cells[f"fired_{word}"].to_numpy(np.int64) >> bit & 1
    return fired.T


def _net_value(cells: pd.DataFrame, label: Ints, weight: Floats, value: Value) -> Floats:
    gain = weight * value.gain_per_tp
    if value.value_column is not None:
        if "total_value" not in cells:
            raise RulewoodError(f"These rules have the value_column {value.value_column!r}. Pass value_sql.")
        if bad := round(cells["bad_values"][label == 1].sum()):
            raise RulewoodError(
                f"value_column {value.value_column!r} is missing or infinite on {bad:,} positive rows. "
                "Fill those cells."
            )
        gain = gain + cells["total_value"].to_numpy(np.float64)
    return np.where(label == 1, gain, -value.cost_per_fp * weight)


def _limits_note(ruleset: RuleSet, train: Tally, in_force: RuleSet | None) -> tuple[str, ...]:
    left = whole = Truth(train.label, weight=train.weight)
    if in_force is not None:
        decided = in_force.decides_of(train.fired[:, len(ruleset.with_alternatives) :])
        left = replace(whole, label=np.where(decided, NO_LABEL, train.label))
    if not left.full_weight.any():
        return ()
    limits = Limits(ruleset.config.value, left, ruleset.train.days if ruleset.train else None, whole)
    flagged = ruleset.flags_of(train.fired[:, : len(ruleset)])
    if limits.allow_rows(flagged):
        return ()
    share, precision = limits.share_and_precision(flagged)
    alerts = share * limits.total
    return (
        f"The {ruleset.engine} set kept {limits.text} on the sample, but not on all Train rows: it flags "
        f"{alerts:,.0f} ({alerts / train.weight.sum():.3%}) at a precision of {precision:.4f}. Tighten the "
        "limit a little, or take a larger sample.",
    )


def _with_model_numbers(exact: RuleSet, sampled: RuleSet) -> RuleSet:
    """The database has no predictions, so the numbers that need them stay the sample's."""

    def restored(rule: Rule, old: Rule) -> Rule:
        others = tuple(map(restored, rule.alternatives, old.alternatives))
        return replace(
            rule, train_agreement=old.train_agreement, test_agreement=old.test_agreement, alternatives=others
        )

    train, test = (
        replace(new, agreement=old.agreement, accuracy_against_model=old.accuracy_against_model)
        if new and old
        else new
        for new, old in ((exact.train, sampled.train), (exact.test, sampled.test))
    )
    note = (
        "Rules were searched on a sample and counted on all rows. Agreement with the model and the model's own "
        "average precision need its predictions, so they are the sample's."
    )
    rules = tuple(map(restored, exact.rules, sampled.rules))
    return replace(exact, rules=rules, train=train, test=test, notes=(*exact.notes, note))
