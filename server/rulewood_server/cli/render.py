"""Results as tables for a person. Users' text is printed as it is, never read as markup or control codes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from rulewood import formatting
from rulewood.formatting import reading_order, verdict_text
from rulewood_sql.results.replies import (
    ModelInfo,
    ModelList,
    Numbers,
    Progress,
    QueryResult,
    RuleCard,
    RuleSetCard,
    RulesResult,
    SetNumbers,
)

if TYPE_CHECKING:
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
    """A callback that draws a bar on a terminal's stderr, and otherwise writes a line for each step."""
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
    for card in sorted(result.rulesets, key=lambda card: reading_order(card.engine)):
        _show_ruleset(card)
    say(*result.notes)
    if result.replaced:
        say(f"Replaced in the tables: {', '.join(result.replaced)}")
    if result.example_query:
        say(f"\nIn SQL:\n{result.example_query}")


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


def _show_ruleset(card: RuleSetCard) -> None:
    subject = "all classes" if card.target_class is None else card.target_class
    _console().print(_plain(f"\n{card.engine}: {card.kind} rules for {subject}"), style="bold")
    say(card.reason or "", f"The search was cut short by {card.stopped}." if card.stopped else "")
    if not card.rules:
        return
    say(f"Rule set {card.ruleset_id}; held-out basis: {card.holdout_basis}")
    rows = [{"#": str(rank), **_rule_cells(rule)} for rank, rule in enumerate(card.rules, 1)]
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    show_table(headers, ([row[header] for header in headers] for row in rows), wrapped="Rule")
    if card.score_table:
        bands = (
            [
                f"{band.min_score} to {band.max_score}",
                share_of(band.train_rate, band.train_rows),
                share_of(band.test_rate, band.test_rows),
            ]
            for band in card.score_table
        )
        show_table(["Score", "Train rate", "Test rate"], bands)
        say(f"A row is flagged from a score of {card.score_cutoff}.")
    if card.test:
        say(*_set_sentences(card.test, ranks=bool(card.score_table)))


def _rule_cells(rule: RuleCard) -> dict[str, str]:
    """A cell that does not apply is empty."""
    test = rule.test
    return {
        "Rule": "\nor much the same: ".join([rule.text, *rule.alternatives[:1]]),
        "Train precision": _precision(rule.train),
        "Test precision": _precision(test),
        "Cumulative recall": ""
        if not test or test.cumulative_recall is None
        else percent(test.cumulative_recall),
        "Test value": "" if not test or test.net_value is None else f"{test.net_value:,.2f}",
        "Verdict": verdict_text(rule).replace(", ", ",\n") if rule.holds_up else "-",
    }


def _set_sentences(test: SetNumbers, *, ranks: bool) -> Iterator[str]:
    """Average precision judges a ranking, so only a set that `ranks` rows is compared with the model by it."""
    if test.accuracy is not None:
        yield (
            f"On {test.rows:,} Test rows: accuracy {percent(test.accuracy)}, "
            f"macro F1 {percent(test.macro_f1)} (averaged over the classes)."
        )
    else:
        yield (
            f"Together they flag {test.flagged:,} of {test.rows:,} Test rows: "
            f"precision {percent(test.precision)}, recall {percent(test.recall)}, "
            f"against a base rate of {percent(test.base_rate)}."
        )
    if test.net_value is not None:
        yield f"Their net value on Test is {test.net_value:,.2f}."
    if ranks and test.average_precision_kept is not None:
        yield f"They keep {percent(test.average_precision_kept)} of the model's Test average precision."
    for name, agreement in (("F1", test.agreement_f1), ("accuracy", test.agreement_accuracy)):
        if agreement is not None:
            yield f"Against the model's decisions on Test: {name} {percent(agreement)}."


def _show_model(model: ModelInfo) -> None:
    _console().print(_plain(model.name), style="bold")
    say(
        f"{model.library} ({'imported' if model.imported else 'trained here'}) for {model.target}: "
        f"{model.train_rows:,} Train and {model.test_rows:,} Test rows",
        f"Tables: {', '.join(model.tables)}",
        *(f"Manual rule: {where}" for where in model.manual_rules),
        *model.notes,
    )
    for records in (model.rulesets, model.batches, model.classes):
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


def _precision(numbers: Numbers | None) -> str:
    return share_of(numbers.precision, numbers.support, "\n") if numbers else "-"


def share_of(share: float | None, rows: int | None, gap: str = " ") -> str:
    return "-" if rows is None else f"{percent(share)}{gap}of {rows:,}"


def percent(share: float | None) -> str:
    return "-" if share is None else formatting.percent(share)


def _plain(text: str) -> Text:
    return Text("".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text))


def _console(to_stderr: bool = False) -> Console:
    console = Console(stderr=to_stderr)
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    return console
