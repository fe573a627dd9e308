"""What `review_rules` returns, and how it prints."""

from typing import Literal

from rulewood.formatting import TextTable, amount, percent
from rulewood_sql.results.fairness import card_tables
from rulewood_sql.results.replies import Answer, FairnessCard, Result, Sparse, Status


class Alerts(Result):
    """Some labelled rows, and those of the class among them."""

    alerts: int
    catches: int
    precision: Sparse[float | None] = None
    recall: Sparse[float | None] = None
    net_value: Sparse[float | None] = None


class BothSides(Result):
    train: Alerts
    test: Sparse[Alerts | None] = None


class ReviewedRule(BothSides):
    rank: int
    name: Sparse[str | None] = None
    text: Sparse[str | None] = None
    """Given for a rule that no one has named."""
    advice: Literal["keep", "retune", "retire"]
    reason: str
    new_where: Sparse[str | None] = None
    """A retuned rule's whole SQL, ready for `save_rules`. A long one is only in the table of a brief answer."""
    test_agrees: Sparse[bool | None] = None
    own: BothSides
    """The rows whose flag changes when this rule alone is taken out."""
    covered_by: Sparse[dict[str, float]] = {}
    """By name or `#rank`, the rules that fire on most of its Train rows, each with that share."""
    decaying: Sparse[bool | None] = None


class BacktestCard(Result):
    """The set in its latest periods. Each list has an entry for each of `starts`."""

    period: str
    n_periods: int
    starts: list[str]
    alerts: list[int]
    precision: list[float | None]
    recall: list[float | None]
    decaying: bool
    decaying_rules: list[str]


class SwapCard(Result):
    ruleset_id: str
    old: BothSides
    swapped_in: BothSides
    swapped_out: BothSides
    outcome: str
    """better, worse, trade_off, no_clear_difference, same or no_verdict."""
    p_value: float | None = None
    p_adjusted: float | None = None
    tries: int | None = None


class ReviewResult(Answer):
    message: str = ""
    status: Status = "done"
    model: str = ""
    ruleset_id: str = ""
    n_rules: int = 0
    whole: BothSides | None = None
    advised: BothSides | None = None
    """The set once all the advice is followed."""
    against: Sparse[SwapCard | None] = None
    backtest: Sparse[BacktestCard | None] = None
    fairness: Sparse[list[FairnessCard]] = []
    rules: list[ReviewedRule] = []
    """Those that matter most first."""
    notes: Sparse[list[str]] = []
    example_query: Sparse[str | None] = None

    def tables(self) -> list[TextTable]:
        return _review_tables(self)


def _review_tables(result: ReviewResult) -> list[TextTable]:
    """Lay out the set, any backtest, and the rules, with their reasons beneath."""
    parts = {"As it is": result.whole, "As advised": result.advised}
    if swaps := result.against:
        parts |= {
            "The other set": swaps.old,
            "Swapped in": swaps.swapped_in,
            "Swapped out": swaps.swapped_out,
        }
    rows = [{"Rows": name, **_cells(sides)} for name, sides in parts.items() if sides]
    tables = [TextTable(f"Review of {result.ruleset_id}", rows, [result.message])]
    tables += card_tables(result.fairness)
    if card := result.backtest:
        periods = zip(card.starts, card.alerts, card.precision, card.recall, strict=True)
        rows = [
            {
                "From": start,
                "Alerts": f"{alerts:,}",
                "Precision": percent(precision),
                "Recall": percent(recall),
            }
            for start, alerts, precision, recall in periods
        ]
        tables.append(TextTable(f"By {card.period}", rows))
    rows = [
        {
            "#": str(rule.rank),
            "Advice": rule.advice + ", decaying" * bool(rule.decaying),
            "Train": _ratio(rule.train),
            "Test": _ratio(rule.test),
            "Own Train": _ratio(rule.own.train),
            "Own Test": _ratio(rule.own.test),
            "Rule": rule.text or rule.name or "",
        }
        for rule in result.rules
    ]
    closing = [*map(_reason, result.rules), *result.notes]
    closing += [f"In SQL: {result.example_query}"] * bool(result.example_query)
    return [*tables, TextTable("Rules (catches/alerts)", rows, footnotes=closing)]


def _cells(sides: BothSides) -> dict[str, str]:
    cells = {}
    for side, rows in (("Train", sides.train), ("Test", sides.test)):
        cells[f"{side} catches/alerts"] = _ratio(rows)
        cells[f"{side} precision"] = percent(rows.precision) if rows else ""
        cells[f"{side} value"] = amount(rows.net_value) if rows and rows.net_value is not None else ""
    return cells


def _ratio(rows: Alerts | None) -> str:
    return f"{rows.catches:,}/{rows.alerts:,}" if rows else ""


def _reason(rule: ReviewedRule) -> str:
    shares = ", ".join(f"{name} ({percent(share)})" for name, share in rule.covered_by.items())
    doubt = " Test does not bear this out." * (rule.test_agrees is False)
    where = f" New where: {rule.new_where}" if rule.new_where else ""
    return f"{rule.rank}. {rule.reason}{doubt}{shares and f' Covered by {shares}.'}{where}"
