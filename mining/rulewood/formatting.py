"""Numbers, verdicts and tables of rules as people read them.

It imports nothing slow, so the command line starts quickly.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple, Protocol


def shortened(number: float, written: Callable[[float], object]) -> float:
    """Keep four significant digits, or more where the number would be `written` differently."""
    # 0.92551 prints as 92.6%, but 0.9255 as 92.5%.
    shorter = (float(f"{number:.{digits}g}") for digits in range(4, 17))
    return next((each for each in shorter if written(each) == written(number)), number)


def percent(rate: float | None) -> str:
    """Write a rate to a tenth, with more digits where that would read as none or all."""
    if rate is None:
        return "n/a"
    if 0 < rate < 0.01:
        return f"{100 * rate:.2g}%"
    return ">99.9%" if 0.9995 <= rate < 1 - 1e-12 else f"{rate:.1%}"


def amount(number: float | None) -> str:
    if number is None:
        return "n/a"
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


class Judged(Protocol):
    @property
    def holds_up(self) -> str | None: ...
    @property
    def reliable(self) -> bool | None: ...
    @property
    def may_add_nothing(self) -> bool | None: ...


def verdict_text(rule: Judged) -> str:
    if rule.holds_up != "holds_up" or rule.reliable is None:
        return (rule.holds_up or "no verdict").replace("_", " ")
    if rule.reliable:
        return "reliable"
    return "holds up, may add nothing" if rule.may_add_nothing else "holds up, may be chance"


def reading_order(engine: str) -> bool:
    """A sort key that puts the sets to act on before the standalone rules."""
    return engine == "positive_miner"


def printable(text: str) -> str:
    """Escape the control codes in users' text, which a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


class Counted(Protocol):
    @property
    def support(self) -> int: ...
    @property
    def tp(self) -> int: ...
    @property
    def precision(self) -> float | None: ...


@dataclass(frozen=True)
class TextTable:
    """Cells by heading, between sentences. A newline in a cell marks where a narrow screen may break it."""

    title: str
    rows: Sequence[Mapping[str, str]] = ()
    notes: Sequence[str] = ()
    footnotes: Sequence[str] = ()

    def grid(self, line_break: str = " ") -> list[list[str]]:
        """List the headings and then each row's cells, without the columns that are empty."""
        headings = [name for row in self.rows[:1] for name in row if any(each[name] for each in self.rows)]
        return (
            [headings, *([row[name].replace("\n", line_break) for name in headings] for row in self.rows)]
            if headings
            else []
        )

    def text(self) -> str:
        """Write plain text. The last column is not padded, so a long rule leaves the numbers in line."""
        rows = self.grid()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return printable("\n".join(filter(None, [self.title, *self.notes, *lines, *self.footnotes])))

    def html(self) -> str:
        rows = "".join(_html_row("td" if place else "th", row) for place, row in enumerate(self.grid()))
        above, below = _html_paragraphs(self.notes), _html_paragraphs(self.footnotes)
        body = f"<b>{escape(self.title)}</b>{above}{rows and f'<table>{rows}</table>'}{below}"
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _html_paragraphs(notes: Sequence[str]) -> str:
    return "".join(f'<p style="white-space:pre-wrap">{escape(note)}</p>' for note in notes if note)


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells) + "</tr>"


def tables_text(tables: Sequence[TextTable]) -> str:
    return "\n\n".join(filter(None, (table.text() for table in tables)))


def tables_html(tables: Sequence[TextTable]) -> str:
    return "".join(table.html() for table in tables)


def counted_cell(rows: Counted | None) -> str:
    return precision_cell(rows.precision, rows.tp, rows.support) if rows else ""


def precision_cell(precision: float | None, tp: int, support: int) -> str:
    return f"{percent(precision):>6}\n({tp:,}/{support:,})"


def share_of(share: float | None, rows: int | None) -> str:
    return "n/a" if rows is None else f"{percent(share)} of {rows:,}"


def rule_cells(
    rank: str, text: str, train: Counted | None, test: Counted | None, verdict: str, **others: str
) -> dict[str, str]:
    """Lay out one rule's row of a table. `others` are further cells, by heading."""
    on_train, on_test = (counted_cell(side) or "n/a" for side in (train, test))
    numbers = {"Train precision": on_train, "Test precision": on_test, **others}
    return {"#": rank, **numbers, "Verdict": verdict.replace(", ", ",\n"), "Rule": text}


def set_title(engine: str, target_class: object, *details: str) -> str:
    about = "all classes" if target_class is None else f"class {target_class}"
    if details[:1] == ("change",):
        about = f"segments that {target_class}"
    return f"{engine} for {about} ({', '.join(details)})"


def set_notes(empty_reason: str | None, score_cutoff: int | None) -> list[str]:
    cutoff = None if score_cutoff is None else f"A row is flagged from a score of {score_cutoff}."
    return [note for note in (empty_reason, cutoff) if note]


class PointsLine(NamedTuple):
    """A line of a points table: one band of one column, with its rows and the class's rate among them."""

    column: str
    band: str
    points: int
    scaled_points: int | None
    train_rows: int | None
    train_rate: float | None
    test_rows: int | None
    test_rate: float | None


def points_tables(lines: Sequence[PointsLine]) -> list[TextTable]:
    """Lay out a points table, if there is one."""
    rows = [
        {
            "Points": f"{line.points:+d}" if line.points else "0",
            "Scaled points": "" if line.scaled_points is None else str(line.scaled_points),
            "Train rate": share_of(line.train_rate, line.train_rows),
            "Test rate": share_of(line.test_rate, line.test_rows),
            "Band": line.band,
        }
        for line in lines
    ]
    return [TextTable("Points table: add one line for each column", rows)] if rows else []


def meanings_tables(sentences: Mapping[str, str]) -> list[TextTable]:
    """Say what computed columns mean, if there are any."""
    meanings = [f"{name}: {sentence}" for name, sentence in sentences.items()]
    return [TextTable("Computed columns", notes=meanings)] if meanings else []


def few_rows_note(rows: Sequence[Mapping[str, str]], score_cutoff: int | None) -> list[str]:
    """A card's top points often go to a small, pure band, and beside 17 of 18 this verdict reads as a failure."""
    if score_cutoff is None or not any(row.get("Verdict") == "too few rows" for row in rows):
        return []
    return ["A rule with too few rows has not failed: Test is too small to judge it. Its points still count."]


class Scaled(Protocol):
    @property
    def base_score(self) -> int: ...
    @property
    def base_odds(self) -> float: ...
    @property
    def points_to_double_odds(self) -> float: ...
    @property
    def base_points(self) -> int: ...


def scale_sentences(scale: Scaled | None, score_cutoff: int | None, bad: object) -> list[str]:
    if scale is None or score_cutoff is None:
        return []
    return [
        f"The scaled score is {scale.base_points} minus the score, so a row is flagged at a scaled score of "
        f"{scale.base_points - score_cutoff} or less.",
        f"At {scale.base_score} the odds are {scale.base_odds:g} good to 1 bad, and they double every "
        f"{scale.points_to_double_odds:g} points. Bad is the class {bad!r}.",
    ]


class Estimated(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def lower(self) -> float: ...
    @property
    def upper(self) -> float: ...


class Ranked(Protocol):
    @property
    def auc(self) -> Estimated: ...
    @property
    def gini(self) -> Estimated: ...
    @property
    def ks(self) -> Estimated: ...
    @property
    def brier(self) -> Estimated | None: ...
    @property
    def calibration_slope(self) -> Estimated | None: ...
    @property
    def mean_probability(self) -> float | None: ...


def ranking_sentences(test: Ranked, base_rate: float | None, confidence: float) -> list[str]:
    """Say how well a scorecard ranks the Test rows, and how true its probabilities are there."""

    def listed(estimates: Mapping[str, Estimated | None], style: str) -> str:
        return ", ".join(
            f"{name} {each.value:{style}} ({each.lower:{style}} to {each.upper:{style}})"
            for name, each in estimates.items()
            if each
        )

    ranks = listed({"AUC": test.auc, "Gini": test.gini, "KS": test.ks}, ".3f")
    sentences = [f"On Test, with {100 * confidence:g}% intervals: {ranks}."]
    if test.brier:
        fit = listed({"slope": test.calibration_slope, "Brier score": test.brier}, "#.3g")
        sentences.append(
            f"Calibration: {percent(test.mean_probability)} predicted against {percent(base_rate)} observed, {fit}."
        )
    return sentences


class Effect(Protocol):
    @property
    def alerts(self) -> int: ...
    @property
    def catches(self) -> int: ...
    @property
    def value(self) -> float | None: ...


class Change(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def before(self) -> str | None: ...
    @property
    def train(self) -> Effect: ...
    @property
    def test(self) -> Effect | None: ...


def changes_tables(changes: Sequence[Change]) -> list[TextTable]:
    """Lay out the changes to a rule book, if there are any."""
    rows = []
    for change in changes:
        row = {"Change": change.kind, "Name": change.name}
        for side, effect in (("Train", change.train), ("Test", change.test)):
            if effect:
                row |= {f"{side} alerts": f"{effect.alerts:+,}", f"{side} catches": f"{effect.catches:+,}"}
                row |= {} if effect.value is None else {f"{side} value": f"{effect.value:+,.2f}"}
        rows.append(row | {"Was": change.before or ""})
    return [TextTable("Changes, each on top of those before it", rows)] if rows else []
