"""What `score_data` returns, and its layout for a person."""

from collections.abc import Callable
from typing import Literal

from rulewood.formatting import TextTable, amount, percent
from rulewood_sql.results.replies import Answer, Sparse, Status
from rulewood_sql.results.shifts import Change, ColumnCard, HistoryGap, Shift


class ScoredBatch(Answer):
    message: str
    status: Status = "done"
    action: Literal["added", "replaced", "unchanged"]
    model: str
    batch: str
    """The name that the rows are stored under."""
    first_row_id: int
    n_rows: int
    n_labelled: int
    notes: Sparse[list[str]] = []
    rulesets: list[Change] = []
    rules: list[Change] = []
    columns: Sparse[list[ColumnCard]] = []
    history_gaps: Sparse[list[HistoryGap]] = []
    score: Sparse[Shift | None] = None
    """The model's mean score. `drifted` speaks of the whole distribution."""
    next_calls: Sparse[list[str]] = []
    fired_rows: Sparse[str | None] = None
    """As in `RulesResult`."""
    example_query: str | None = None

    def tables(self) -> list[TextTable]:
        return _tables(self)


def _tables(scored: ScoredBatch) -> list[TextTable]:
    rows = [_change_row(change) for change in (*scored.rulesets, *scored.rules)]
    columns = [{"PSI": f"{column.psi:.2f}", "Column": column.sentence} for column in scored.columns]
    query = f"In SQL:\n{scored.example_query}" if scored.example_query else ""
    return [
        TextTable("", rows, [scored.message], list(map(_set_figures, scored.rulesets))),
        TextTable("", columns, footnotes=[*scored.notes, query]),
    ]


def _change_row(change: Change) -> dict[str, str]:
    return {
        "Rows": f"{change.rows:,}",
        "Coverage Test/batch": _shift(change.coverage),
        "Precision Test/batch": _shift(change.precision),
        "Recall Test/batch": _shift(change.recall),
        "Rule": change.text or f"Set {change.ruleset_id} ({change.name or change.engine}) as a whole",
    }


def _set_figures(change: Change) -> str:
    figures = {"base rate": _shift(change.base_rate), "share of value missed": _shift(change.value_missed)}
    if daily := change.alerts_per_day:
        figures["alerts a day"] = (
            f"{_shift(daily, amount)} ({amount(daily.expected)} expected on these weekdays)"
        )
    known = [f"{name} {' '.join(text.split())}" for name, text in figures.items() if text != "-"]
    return f"Set {change.name or change.ruleset_id}, Test/batch: {'; '.join(known)}." if known else ""


def _shift(shift: Shift | None, write: Callable[[float | None], str] = percent) -> str:
    if shift is None:
        return "-"
    return f"{write(shift.test)} / {write(shift.batch)}" + ("\ndrifted" if shift.drifted else "")
