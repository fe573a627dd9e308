"""The answer of `get_rules`, and its layout as tables for Python, a notebook and the command line alike."""

from collections.abc import Iterator

from rulewood.formatting import (
    TextTable,
    changes_tables,
    counted_cell,
    few_rows_note,
    meanings_tables,
    percent,
    points_tables,
    precision_cell,
    ranking_sentences,
    reading_order,
    rule_cells,
    scale_sentences,
    set_notes,
    set_title,
    share_of,
    verdict_text,
)
from rulewood_sql.results.fairness import card_tables
from rulewood_sql.results.improvement import ChangeCard, ImprovementCard
from rulewood_sql.results.replies import (
    Added,
    Answer,
    BandCard,
    ClassCard,
    Numbers,
    RuleCard,
    RuleSetCard,
    SetNumbers,
    Sparse,
    Status,
)
from rulewood_sql.results.trade_off import budget_table


class RulesResult(Answer):
    message: str = ""
    """What to know before reading the rules."""
    status: Status = "done"
    cached: bool = False
    model: str = ""
    route: Sparse[str] = ""
    """Whose splits the rules use, as in `ModelInfo`."""
    notes: Sparse[list[str]] = []
    improvement: Sparse[ImprovementCard | None] = None
    changes: Sparse[list[ChangeCard]] = []
    """For an improved book: the changes on this page, in order."""
    rulesets: list[RuleSetCard] = []
    classes: Sparse[list[ClassCard]] = []
    computed_columns: Sparse[dict[str, str]] = {}
    """What each computed column that a rule reads means."""
    replaced: Sparse[list[str]] = []
    """The ids of the sets that this call took out of the tables."""
    fired_rows: Sparse[str | None] = None
    """For a folder of files: the folder that has all fired rows, in RULESET_ID.parquet for each set."""
    example_query: str | None = None
    next_page: int | None = None

    def tables(self) -> list[TextTable]:
        return _result_tables(self)


def _result_tables(result: RulesResult) -> list[TextTable]:
    """Lay out the message, the sets, and how to get the next page."""
    classes = [
        f"{'All classes' if card.target_class is None else card.target_class}: "
        f"{card.n_reliable} of {card.n_rules} rules reliable. {card.best_rule or card.reason or ''}"
        for card in result.classes
    ]
    more = [TextTable(f"There is more: ask for page={result.next_page}.")] if result.next_page else []
    return [TextTable(result.message, notes=[*result.notes, *classes]), *set_tables(result), *more]


def set_tables(result: RulesResult) -> Iterator[TextTable]:
    """Lay out each set's rules, and a scorecard's bands after them. Last comes what their computed columns mean."""
    for card in sorted(result.rulesets, key=lambda card: reading_order(card.engine)):
        title = set_title(card.engine, card.target_class, card.kind, card.ruleset_id or "failed")
        shows_rules = bool(card.rules or card.points_table)
        together = (
            _set_sentences(card.test, ranks=bool(card.score_table)) if card.test and shows_rules else ()
        )
        if card.adds and card.adds.test and shows_rules:
            together = _added_sentences(card.adds.test, card.on_top_of)
        overlap = any(rule.test and rule.test.cascade_support is not None for rule in card.rules)
        rows = [_rule_row(rule, overlap=overlap) for rule in card.rules]
        yield TextTable(title, rows, _notes(card), [*few_rows_note(rows, card.score_cutoff), *together])
        yield from points_tables(card.points_table.lines if card.points_table else ())
        if card.score_table:
            yield TextTable("", [_score_row(band) for band in card.score_table])
        if card.trade_off:
            yield budget_table(card)
        yield from card_tables(card.fairness)
    yield from changes_tables(result.changes)
    yield from meanings_tables(result.computed_columns)


def _score_row(band: BandCard) -> dict[str, str]:
    return {
        "Score": " to ".join(map(str, sorted({band.min_score, band.max_score}))),
        "Scaled score": " to ".join(map(str, sorted(set(band.scaled or ())))),
        "Probability": "" if band.probability is None else percent(band.probability),
        "Train rate": share_of(band.train_rate, band.train_rows),
        "Test rate": share_of(band.test_rate, band.test_rows),
    }


def _notes(card: RuleSetCard) -> list[str]:
    stopped = [f"The search was cut short by {card.stopped}."] if card.stopped else []
    basis = [f"Held-out basis: {card.holdout_basis}"] if card.rules or card.points_table else []
    scale = scale_sentences(card.scale, card.score_cutoff, card.target_class)
    return [*basis, *set_notes(card.reason, card.score_cutoff), *scale, *stopped]


def _rule_row(rule: RuleCard, *, overlap: bool) -> dict[str, str]:
    """`overlap` says that the rule is in a list where earlier rules take some rows of later ones."""
    recall, value = (rule.test.cumulative_recall, rule.test.net_value) if rule.test else (None, None)
    if rule.adds and rule.adds.test:
        value = rule.adds.test.net_value
    others = {
        "Elsewhere": percent(rule.test.elsewhere) if rule.test and rule.test.elsewhere is not None else "",
        "Train adds": counted_cell(rule.adds.train if rule.adds else None),
        "Test adds": _cascade_cell(rule.test)
        if overlap
        else counted_cell(rule.adds.test if rule.adds else None),
        "Cumulative recall": "" if recall is None else percent(recall),
        "Test value added" if rule.adds else "Test value": "" if value is None else f"{value:,.2f}",
    }
    # A page can start in the middle of a set, and an id ends with the rank.
    rank = rule.rule_id.rpartition("-")[2]
    text = "\nor much the same: ".join([rule.text, *rule.alternatives[:1]])
    if shares := rule.shares:
        return {
            "#": rank,
            "Share of Train": f"{percent(shares.train_share):>6}\n({shares.train_rows:,})",
            "Share of batch": f"{percent(shares.batch_share):>6}\n({shares.batch_rows:,})",
            "Change": shares.change,
            "Verdict": verdict_text(rule).replace(", ", ",\n"),
            "Rule": text,
        }
    return rule_cells(rank, text, rule.train, rule.test, verdict_text(rule), **others)


def _added_sentences(test: Added, in_force: str | None) -> Iterator[str]:
    yield (
        f"Together they add {test.support:,} Test alerts and {test.tp:,} catches to {in_force}, and recall goes "
        f"from {percent(test.recall_before)} to {percent(test.recall_after)}."
    )


def _cascade_cell(test: Numbers | None) -> str:
    if test is None or test.cascade_support is None:
        return counted_cell(test)
    return precision_cell(test.cascade_precision, test.cascade_tp or 0, test.cascade_support)


def _set_sentences(test: SetNumbers, *, ranks: bool) -> Iterator[str]:
    """Sum up a set on Test. Average precision judges a ranking, so it is given only if the set `ranks` rows."""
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
    if ranks and test.average_precision_kept is not None and test.average_precision_kept > 1:
        ours, theirs = test.average_precision, test.model_average_precision
        yield f"Their Test average precision is {ours}, above the model's {theirs}."
    elif ranks and test.average_precision_kept is not None:
        yield f"They keep {percent(test.average_precision_kept)} of the model's Test average precision."
    if test.ranking:
        yield from ranking_sentences(test.ranking, test.base_rate, test.ranking.confidence)
    for name, agreement in (("F1", test.agreement_f1), ("accuracy", test.agreement_accuracy)):
        if agreement is not None:
            yield f"Against the model's decisions on Test: {name} {percent(agreement)}."
