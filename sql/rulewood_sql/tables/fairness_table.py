"""The rows of `NAME__fairness`."""

from collections.abc import Iterable, Iterator
from typing import Any

from rulewood.rules import RuleSet
from rulewood.rules.fairness import ColumnFairness, GroupFigures
from rulewood.rules.fairness_text import estimates, triple
from rulewood_sql.tables.schema import SIDES


def fairness_rows(rulesets: Iterable[RuleSet]) -> Iterator[dict[str, Any]]:
    for ruleset in rulesets:
        if (fairness := ruleset.fairness) is None:
            continue
        shared = {name: getattr(ruleset, name) for name in ("ruleset_id", "kind", "engine")}
        shared |= {"name": ruleset.name or None, "target_class": fairness.flagged_class}
        shared |= {"favourable": fairness.favourable, "with_set_in_force": fairness.with_set_in_force}
        for column in fairness.columns:
            for side in SIDES:
                yield from (
                    shared | {"split": side} | _group_row(column, each) for each in getattr(column, side)
                )


def _group_row(column: ColumnFairness, figures: GroupFigures) -> dict[str, Any]:
    row: dict[str, Any] = {
        "protected_column": column.column,
        "group_name": figures.group,
        "is_reference": figures.group == column.reference,
        "n_rows": figures.rows,
        "n_flagged": figures.flagged,
        "under_four_fifths": figures.is_clearly_under,
        "stand_ins": "; ".join(each.condition for each in column.stand_ins if each.group == figures.group)
        or None,
    }
    for name, estimate in estimates(figures).items():
        row |= dict(zip((name, f"{name}_lower", f"{name}_upper"), triple(estimate), strict=False))
    return row
