"""Results as tables for a person. Users' text is printed as it is, never read as markup or control codes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from rulewood.formatting import TextTable, amount, percent, printable, share_of, verdict_text
from rulewood_sql.results.replies import (
    ModelInfo,
    ModelList,
    Progress,
    QueryResult,
    ScoredBatch,
    Shift,
)
from rulewood_sql.results.rules_result import RulesResult, set_tables

if TYPE_CHECKING:
    from rulewood_sql.results.explanation import Check, Decision, ExplainedRule, ExplainedSet, Explanation
    from rulewood_sql.results.tested_rule import TestedRule
    from rulewood_sql.results.trees import TreeResult

# In a pipe or file, only the text of rules is wrapped.
_UNWRAPPED_WIDTH = 100_000
_RULES_WIDTH = 120
_NARROWEST_COLUMN = 10


def say(*lines: str, to_stderr: bool = False) -> None:
    for line in filter(None, lines):
        _console(to_stderr).print(_plain(line), soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Give a callback that draws a bar on a terminal's stderr, and otherwise writes a line for each step."""
    console = _console(to_stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with ProgressBar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)

        def report(step: str, done: float) -> None:
            step = _plain(step).plain
            if bar.disable and step != bar.tasks[0].description:
                say(step, to_stderr=True)
            # A bar that reaches its total stops its clock, and another operation may follow.
            bar.update(task, description=step, completed=min(done, 0.99))

        yield report


def show_rules(result: RulesResult, *about_model: str) -> None:
    say(result.message, *about_model)
    show_text_tables(set_tables(result))
    say(*result.notes)
    if result.replaced:
        say(f"Replaced in the tables: {', '.join(result.replaced)}")
    if result.example_query:
        say(f"\nIn SQL:\n{result.example_query}")


def show_text_tables(tables: Iterable[TextTable]) -> None:
    for table in tables:
        if table.title:
            _console().print(_plain(f"\n{table.title}"), style="bold")
        say(*table.notes)
        if grid := table.grid(line_break="\n"):
            # The screen wraps a long rule, so here it can follow its rank.
            if has_rules := "Rule" in grid[0]:
                grid = [[row[0], row[-1], *row[1:-1]] for row in grid]
            show_table(grid[0], grid[1:], wrapped="Rule" if has_rules else None)
        say(*table.footnotes)


def show_answer(answer: QueryResult) -> None:
    console = _console()
    rows = [["NULL" if value is None else value for value in row] for row in answer.rows]
    if rows and len(answer.columns) * _NARROWEST_COLUMN > console.width:
        for number, row in enumerate(rows, 1):
            show_table(["column", f"row {number}"], zip(answer.columns, row, strict=True))
    else:
        show_table(answer.columns, rows)
    say(*answer.notes, to_stderr=True)


def show_models(listed: ModelList) -> None:
    for model in listed.models:
        _show_model(model)
    if not listed.models:
        say("There are no models yet. Add one with: rulewood mine DATA --target COLUMN")
    say(*listed.notes, f"Database: {listed.database}")


def show_node(result: "TreeResult") -> None:
    card = result.nodes[0].model_dump()
    show_table(list(card), [card.values()])
    if result.path:
        show_table(["ranges"], ([text] for text in result.ranges))
        show_table(["node", "reached by"], ((step.node, step.branch) for step in result.path))
    if result.neighbours:
        rows = (
            (f"{one.leaf} (uncertain)" if one.uncertain else one.leaf, one.across, one.where or "anywhere")
            for one in result.neighbours
        )
        show_table(["neighbour", "across", "where"], rows)
    say(result.message)


def show_batch(scored: ScoredBatch) -> None:
    say(scored.message)
    rows = [
        [
            change.text or f"Set {change.ruleset_id} ({change.name or change.engine}) as a whole",
            f"{change.rows:,}",
            _shift(change.coverage),
            _shift(change.precision),
            _shift(change.recall),
        ]
        for change in (*scored.rulesets, *scored.rules)
    ]
    if rows:
        show_table(
            ["Rule", "Rows", "Coverage Test/batch", "Precision Test/batch", "Recall Test/batch"],
            rows,
            wrapped="Rule",
        )
    for change in scored.rulesets:
        figures = {
            "base rate": _shift(change.base_rate),
            "share of value missed": _shift(change.value_missed),
        }
        if daily := change.alerts_per_day:
            expected = f"({amount(daily.expected)} expected on these weekdays)"
            figures["alerts a day"] = f"{_shift(daily, amount)} {expected}"
        if known := [f"{name} {' '.join(text.split())}" for name, text in figures.items() if text != "-"]:
            say(f"Set {change.name or change.ruleset_id}, Test/batch: {'; '.join(known)}.")
    if scored.columns:
        changed = ([column.sentence, f"{column.psi:.2f}"] for column in scored.columns)
        show_table(["Column", "PSI"], changed, wrapped="Column")
    say(*scored.notes)
    if scored.example_query:
        say(f"\nIn SQL:\n{scored.example_query}")


def _shift(shift: Shift | None, write: Callable[[float | None], str] = percent) -> str:
    if shift is None:
        return "-"
    return f"{write(shift.test)} / {write(shift.batch)}" + ("\ndrifted" if shift.drifted else "")


def show_tested_rule(result: "TestedRule") -> None:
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
    values = [f"{name} {each.net_value:,}" for name, each in sides if each and each.net_value is not None]
    say(f"Net value: {'; '.join(values)}." if values else "")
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


def show_explanation(answer: "Explanation") -> None:
    if answer.split:
        label = "" if answer.label is None else f", labelled {answer.label!r}"
        say(f"Row {answer.row_id} ({answer.split}){label}")
    say(answer.message, *answer.notes, *(line for each in answer.rulesets for line in _explained_lines(each)))


def _explained_lines(explained: "ExplainedSet") -> Iterator[str]:
    subject = "all classes" if explained.target_class is None else repr(explained.target_class)
    called = explained.name or explained.engine
    yield f"\n{called} for {subject} ({explained.ruleset_id}): {_decision(explained.decision)}"
    if band := explained.band:
        rate = "" if band.test_rate is None else f", with a Test rate of {percent(band.test_rate)}"
        if band.scaled:
            low, high = band.scaled
            yield f"  Scaled scores up to {explained.flagged_up_to} are flagged. Band {low} to {high}{rate}."
        else:
            yield f"  The cutoff is {explained.score_cutoff}. Band {band.min_score} to {band.max_score}{rate}."
    for rank, reason in enumerate(explained.reasons, 1):
        cost = "" if reason.points is None else f", costing {reason.points}"
        yield f"  Reason {rank} ({reason.code}{cost}): {reason.text}"
    if evidence := explained.evidence:
        spans = (
            f"{each.label!r} {percent(each.belief)} to {percent(each.plausibility)}"
            for each in evidence.classes
        )
        yield f"  Belief to plausibility: {', '.join(spans)}. Ignorance {percent(evidence.ignorance)}."
    for rule in explained.fired:
        yield from _rule_lines("Fires", rule)
    for miss in explained.near_misses:
        yield from _rule_lines("Misses", miss)
        yield _check("no ", miss.failed)
        outcome = _decision(miss.new_decision) if miss.changes_decision and miss.new_decision else None
        yield f"    To fire it: {miss.change}." + (f" The row would then be {outcome}." if outcome else "")


def _decision(decision: "Decision") -> str:
    text = "flagged" if decision.flagged else "not flagged"
    if decision.predicted_class is not None:
        text = f"predicted {decision.predicted_class!r}"
    if decision.score is not None:
        text += f" with a score of {decision.score}"
    if decision.scaled_score is not None:
        text += f", scaled to {decision.scaled_score}"
    if decision.probability is not None:
        text += f" (probability {percent(decision.probability)})"
    if decision.exempted_by:
        return f"exempted by {decision.exempted_by}"
    if decision.action and not decision.flagged:
        text = "allowed"
    elif decision.action:
        text += f" ({decision.action})"
    rule = decision.rule_name or decision.deciding_rule
    return f"{text} by {rule}" if rule else text


def _rule_lines(verb: str, rule: "ExplainedRule") -> Iterator[str]:
    facts = [] if rule.target_class is None else [f"class {rule.target_class!r}"]
    if rule.action:
        facts.append(rule.action)
    if rule.points is not None:
        facts.append(f"{rule.points:+} points")
    if rule.strength is not None:
        # Rounded down, so that a miss never shows the 0.5 that would fire.
        facts.append(f"strength {int(rule.strength * 1000) / 1000:g}")
    if rule.test and rule.test.precision is not None:
        facts.append(f"Test precision {percent(rule.test.precision)} of {rule.test.support:,}")
    if rule.holds_up:
        facts.append(verdict_text(rule))
    yield f"  {verb} {rule.name or rule.rule_id}: {', '.join(facts)}"
    yield from (_check("yes", check) for check in rule.met)


def _check(mark: str, check: "Check") -> str:
    values = ", ".join("missing" if value is None else repr(value) for value in check.values.values())
    degree = "" if check.membership is None else f"  membership {check.membership:g}"
    return f"    {mark}  {check.condition}  [{values}]{degree}"


_ROUTES = {
    "model_trees": "imported",
    "fitted_to_scores": "fitted here to the model's scores",
    "fitted_to_labels": "trained here",
}


def _show_model(model: ModelInfo) -> None:
    _console().print(_plain(model.name), style="bold")
    say(
        f"{model.library} ({_ROUTES[model.route['model']]}) for {model.target}: "
        f"{model.train_rows:,} Train and {model.test_rows:,} Test rows",
        f"Tables: {', '.join(model.tables)}",
        *(f"Manual rule: {where}" for where in model.manual_rules),
        *model.notes,
    )
    for records in (model.rulesets, model.books, model.batches, model.classes):
        if records:
            show_table(list(dict(records[0])), (dict(record).values() for record in records))
    if model.columns:
        described = [(name, kind, model.unused_columns.get(name, "")) for name, kind in model.columns.items()]
        show_table(["column", "type", "why unused"], described)
    if model.more_columns:
        say(f"And {model.more_columns:,} more columns.")


def show_table(headers: Sequence[str], rows: Iterable[Iterable[Any]], wrapped: str | None = None) -> None:
    """When `wrapped` names a column, that one alone gives way on a narrow screen."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        keep_whole = wrapped not in (None, header)
        title = header.replace(" ", "\n") if keep_whole else header
        table.add_column(_plain(title), overflow="fold", no_wrap=keep_whole)
    for row in rows:
        table.add_row(*(_plain(str(value)) for value in row))
    console = _console()
    if wrapped and not console.is_terminal:
        console.width = _RULES_WIDTH
    console.print(table)
    console.line()


def _plain(text: str) -> Text:
    return Text(printable(text))


def _console(to_stderr: bool = False) -> Console:
    console = Console(stderr=to_stderr)
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    return console
