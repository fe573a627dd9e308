"""Results as tables for a person. Users' text is printed as it is, never read as markup or control codes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from rulewood.formatting import TextTable, printable
from rulewood_sql.results.replies import (
    Answer,
    Progress,
    QueryResult,
)
from rulewood_sql.results.rules_result import RulesResult, set_tables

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


def show(answer: Answer) -> None:
    show_text_tables(answer.tables())


def show_text_tables(tables: Iterable[TextTable]) -> None:
    for table in tables:
        if table.title:
            _console().print(_plain(f"\n{table.title}"), style="bold")
        say(*table.notes)
        if grid := table.grid(line_break="\n"):
            # The screen wraps a long rule, so here it can follow its rank.
            if has_rules := "Rule" in grid[0]:
                ranks = int(grid[0][0] == "#")
                grid = [[*row[:ranks], row[-1], *row[ranks:-1]] for row in grid]
            show_table(grid[0], grid[1:], wrapped="Rule" if has_rules else None)
        say(*table.footnotes)


def show_answer(answer: QueryResult) -> None:
    console = _console()
    rows = answer.cells()
    if rows and len(answer.columns) * _NARROWEST_COLUMN > console.width:
        for number, row in enumerate(rows, 1):
            show_table(["column", f"row {number}"], zip(answer.columns, row, strict=True))
    else:
        show_table(answer.columns, rows)
    say(*answer.notes, to_stderr=True)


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
