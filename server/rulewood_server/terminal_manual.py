"""A tested rule as tables for a person."""

from rulewood_server.terminal import _percent, _share_of, _show_table, say
from rulewood_sql.manual_rules import TestedRule


def show_tested_rule(result: TestedRule) -> None:
    say(result.text, result.message)
    sides = [("Train", result.train), ("Test", result.test), (f"Batch {result.judged_on}", result.batch)]
    _show_table(
        ["Rows", "Precision", "Bounds", "Recall", "Lift"],
        (
            [
                name,
                _share_of(numbers.precision, numbers.support),
                f"{_percent(numbers.precision_lower)} to {_percent(numbers.precision_upper)}",
                _percent(numbers.recall),
                "-" if numbers.lift is None else f"{numbers.lift:.2f}",
            ]
            for name, numbers in sides
            if numbers
        ),
    )
    if result.similar:
        rows = ([rule.text, _percent(rule.overlap)] for rule in result.similar)
        _show_table(["Closest mined rules", "Overlap"], rows, wrapped="Closest mined rules")
    if result.adds:
        added = ((each, each.test or each.train) for each in result.adds)
        _show_table(
            ["Added to", f"Precision of new {'Test' if result.test else 'Train'} rows", "Recall"],
            (
                [
                    f"{each.engine} {each.ruleset_id}",
                    _share_of(new.precision, new.support),
                    f"{_percent(new.recall_before)} to {_percent(new.recall_after)}",
                ]
                for each, new in added
            ),
        )
    say(f"Its id is {result.rule_id}." if result.rule_id else "", *result.notes)
