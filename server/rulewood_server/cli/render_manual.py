"""A tested rule as tables for a person."""

from rulewood_server.cli.render import percent, say, share_of, show_table
from rulewood_sql.results.tested_rule import TestedRule


def show_tested_rule(result: TestedRule) -> None:
    say(result.text, result.message)
    sides = [("Train", result.train), ("Test", result.test), (f"Batch {result.judged_on}", result.batch)]
    show_table(
        ["Rows", "Precision", "Bounds", "Recall", "Lift"],
        (
            [
                name,
                share_of(numbers.precision, numbers.support),
                f"{percent(numbers.precision_lower)} to {percent(numbers.precision_upper)}",
                percent(numbers.recall),
                "-" if numbers.lift is None else f"{numbers.lift:.2f}",
            ]
            for name, numbers in sides
            if numbers
        ),
    )
    if result.similar:
        rows = ([rule.text, percent(rule.overlap)] for rule in result.similar)
        show_table(["Closest mined rules", "Overlap"], rows, wrapped="Closest mined rules")
    if result.adds:
        added = ((each, each.test or each.train) for each in result.adds)
        show_table(
            ["Added to", f"Precision of new {'Test' if result.test else 'Train'} rows", "Recall"],
            (
                [
                    f"{each.engine} {each.ruleset_id}",
                    share_of(new.precision, new.support),
                    f"{percent(new.recall_before)} to {percent(new.recall_after)}",
                ]
                for each, new in added
            ),
        )
    say(f"Its id is {result.rule_id}." if result.rule_id else "", *result.notes)
