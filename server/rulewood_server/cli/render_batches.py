"""A scored batch as a table for a person."""

from rulewood_server.cli.render import percent, say, show_table
from rulewood_sql.results.replies import ScoredBatch, Shift


def show_batch(scored: ScoredBatch) -> None:
    say(scored.message)
    rows = [
        [
            change.text or f"Set {change.ruleset_id} ({change.engine}) as a whole",
            f"{change.rows:,}",
            _shift(change.coverage),
            _shift(change.precision),
        ]
        for change in (*scored.rulesets, *scored.rules)
    ]
    if rows:
        show_table(["Rule", "Rows", "Coverage Test/batch", "Precision Test/batch"], rows, wrapped="Rule")
    say(*scored.notes)
    if scored.example_query:
        say(f"\nIn SQL:\n{scored.example_query}")


def _shift(shift: Shift | None) -> str:
    if shift is None:
        return "-"
    return f"{percent(shift.test)} / {percent(shift.batch)}" + ("\ndrifted" if shift.drifted else "")
