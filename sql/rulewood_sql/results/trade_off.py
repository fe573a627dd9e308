"""The table of budgets against catches, as cards and for people."""

from dataclasses import replace
from typing import TYPE_CHECKING

from rulewood.formatting import TextTable, amount, percent
from rulewood_sql.results.replies import Bought, BudgetCard, RuleSetCard, rounded, rounded_amount

if TYPE_CHECKING:
    from rulewood.rules import Metrics, RuleSet, SetMetrics


def budget_cards(ruleset: "RuleSet") -> list[BudgetCard]:
    if ruleset.trade_off is None or ruleset.train is None:
        return []
    return [
        BudgetCard(
            budget=line.budget,
            n_rules=line.n_rules,
            train=_bought(ruleset, ruleset.train, line.train),
            test=_bought(ruleset, ruleset.test, line.test) if ruleset.test and line.test else None,
        )
        for line in ruleset.trade_off.lines
    ]


def in_budget_units(ruleset: "RuleSet", whole: "SetMetrics", alerts: "Metrics") -> dict[str, float | None]:
    """Restate some alerts in the units of the budgets that were given."""
    by_rate = ruleset.config.value.max_false_positive_rate is not None
    return {
        "alerts_per_day": rounded(whole.per_day(alerts)),
        "false_positive_rate": rounded(whole.false_positive_rate(alerts)) if by_rate else None,
    }


def _bought(ruleset: "RuleSet", whole: "SetMetrics", alerts: "Metrics") -> Bought:
    together = replace(whole.addition, added=alerts) if whole.addition else None
    return Bought(
        alerts=alerts.support,
        catches=alerts.tp,
        precision=rounded(alerts.precision),
        recall=None if together else rounded(alerts.recall),
        recall_after=rounded(together.recall_after) if together else None,
        net_value=rounded_amount(alerts.net_value),
        **in_budget_units(ruleset, whole, alerts),
    )


def budget_table(card: RuleSetCard) -> TextTable:
    rows = [
        {
            str(card.trade_off_by): "none" if line.budget is None else f"{line.budget:,.10g}",
            "Rules": str(line.n_rules),
            "Train catches/alerts": f"{line.train.catches:,}/{line.train.alerts:,}",
            **(_cells("Test", line.test) if line.test else _cells("Train", line.train)),
        }
        for line in card.trade_off
    ]
    verb, side = "adds" if card.on_top_of else "buys", "Test" if card.test else "Train"
    return TextTable(f"What each budget {verb}, with rates and value on {side}", rows)


def _cells(side: str, bought: Bought) -> dict[str, str]:
    false_rate = bought.false_positive_rate
    return {
        f"{side} catches/alerts": f"{bought.catches:,}/{bought.alerts:,}",
        "A day": "" if bought.alerts_per_day is None else f"{bought.alerts_per_day:,.10g}",
        "False-positive rate": "" if false_rate is None else percent(false_rate),
        "Precision": percent(bought.precision),
        "Recall": "" if bought.recall is None else percent(bought.recall),
        "Recall after": "" if bought.recall_after is None else percent(bought.recall_after),
        "Value": "" if bought.net_value is None else amount(bought.net_value),
    }
