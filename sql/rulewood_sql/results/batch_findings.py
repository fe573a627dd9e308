"""What a scored batch shows, in words: first what matters most, then the columns behind it, then what to call."""

import json
from collections.abc import Iterator, Sequence

from rulewood.errors import listing
from rulewood.formatting import amount, percent, reading_order
from rulewood_sql.results.scored_batch import ScoredBatch
from rulewood_sql.results.shifts import Change, ColumnCard, HistoryGap, Shift

_NAMED_COLUMNS = 3
_NAMED_RULES = 2
_NOTHING = "Nothing changed: no difference from Test is both large and beyond chance"
_GAPS = {
    "labels_missing": "Labels are missing: the history needs those from {} to {}",
    "days_missing": "Days are missing: the history lacks events between {} and {}",
}
_GAP_STEPS = {
    "labels_missing": "Once the labels are known, give score_data those rows again with them.",
    "days_missing": "If those days had events, give them to score_data, which then mends this batch's history.",
}


def finding_sentences(scored: ScoredBatch) -> list[str]:
    """The first sentence stands alone."""
    broken = next((column for column in scored.columns if column.is_broken), None)
    of_sets = next(_set_findings(scored), None)
    others, gaps = _changed_columns(scored), _gap_sentences(scored)
    if broken and (broken.in_rules or of_sets is None):
        effect = f", and {of_sets[0].lower()}{of_sets[1:].replace(':', ',', 1)}" if of_sets else ""
        first = f"A column broke: {_described(broken)}{effect}"
        others = [column for column in others if column is not broken]
        sentences = [f"{first}.", *gaps]
    else:
        first = of_sets or _lesser_finding(scored)
        if any(rule.drifted and rule.incomplete_columns for rule in scored.rules) or (
            of_sets is None and _gaps_show(scored)
        ):
            sentences = [*gaps, *[f"{first}."] * (first != _NOTHING)]
        else:
            sentences = [f"{first}.", *gaps]
    if others:
        sentences.append(f"Changed columns: {_first_of([*map(_described, others)], _NAMED_COLUMNS)}.")
    rules, sets = ([change.drifted for change in part] for part in (scored.rules, scored.rulesets))
    if any(rules + sets):
        sentences.append(
            f"Drift from Test in {sum(rules):,} of {len(rules):,} rules and {sum(sets):,} of {len(sets):,} sets."
        )
    if not sets:
        sentences.append(
            "There are no rules to fire yet. Those that get_rules finds will fire on this batch too."
        )
    return sentences


def next_calls(scored: ScoredBatch) -> list[str]:
    """The calls that lead from what was found to a fix. A broken feed is mended at its source, and not by rules."""
    if scored.fired_rows or any(column.is_broken and column.in_rules for column in scored.columns):
        return []
    calls, opening = [], f"get_rules({_quoted(scored.model)}, batch={_quoted(scored.batch)}"
    if missing := next(filter(_misses_more, _in_reading_order(scored.rulesets)), None):
        calls.append(f"{opening}, on_top_of={_quoted(missing.name or missing.ruleset_id)})")
    complete = [each for each in (*scored.rulesets, *scored.rules) if not each.incomplete_columns]
    if _changed_columns(scored) or any(each.coverage.drifted for each in complete):
        calls.append(f'{opening}, kind="change")')
    return calls


def next_sentences(scored: ScoredBatch) -> list[str]:
    sentences = [
        f"To see which segments grew or shrank, call {call}."
        if call.endswith('kind="change")')
        else f"For rules that catch what is missed, call {call}."
        for call in scored.next_calls
    ]
    if scored.fired_rows and (scored.columns or any(change.drifted for change in scored.rulesets)):
        sentences.append("To mine rules on these rows, give them, or a sample, as one file.")
    elif any(column.is_broken and column.in_rules for column in scored.columns):
        sentences.append("Mend the feed, and score the batch again in place of this one.")
    return [*(_GAP_STEPS[gap.cause] for gap in scored.history_gaps), *sentences]


def _changed_columns(scored: ScoredBatch) -> list[ColumnCard]:
    return [column for column in scored.columns if not column.is_incomplete]


def _gaps_show(scored: ScoredBatch) -> bool:
    """Whether a column or the score has changed for want of history."""
    in_score = any("_score" in gap.columns for gap in scored.history_gaps)
    return any(column.is_incomplete for column in scored.columns) or bool(
        in_score and scored.score and scored.score.drifted
    )


def _gap_sentences(scored: ScoredBatch) -> list[str]:
    sentences = list(map(_gap_sentence, scored.history_gaps))
    if texts := list(dict.fromkeys(f"`{rule.text}`" for rule in scored.rules if rule.incomplete_columns)):
        sentences.append(f"Rules that depend on them: {_first_of(texts, _NAMED_RULES)}.")
    elif sentences and scored.rules:
        sentences.append("No rule depends on them.")
    return sentences


def _gap_sentence(gap: HistoryGap) -> str:
    names = [name for name in gap.columns if name != "_score"]
    score = ", and so the model's score" if "_score" in gap.columns else ""
    return (
        f"{_GAPS[gap.cause].format(gap.start, gap.end)}, which leaves {listing(names, _NAMED_COLUMNS)} "
        f"incomplete{score}."
    )


def _first_of(phrases: Sequence[str], most: int) -> str:
    return "; ".join(phrases[:most]) + (f"; and {len(phrases) - most:,} more" if len(phrases) > most else "")


def _quoted(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)


def _described(column: ColumnCard) -> str:
    return f"{column.sentence.removesuffix('.')} (PSI {column.psi:.2f})"


def _in_reading_order(sets: Sequence[Change]) -> list[Change]:
    """Books are what is in force, so they come first."""
    return sorted(
        sets,
        key=lambda each: (
            each.name is None,
            bool(each.mined_on or each.on_top_of),
            reading_order(str(each.engine)),
        ),
    )


def _rose(shift: Shift | None) -> bool:
    return bool(shift and shift.drifted and (shift.batch or 0) > (shift.test or 0))


def _fell(shift: Shift | None) -> bool:
    return bool(shift and shift.drifted) and not _rose(shift)


def _misses_more(change: Change) -> bool:
    """A set that only adds to another is meant to miss what that one catches."""
    return not change.on_top_of and (_fell(change.recall) or _rose(change.value_missed))


def _moved(shift: Shift) -> str:
    return (
        f"{'rose' if _rose(shift) else 'fell'} from {percent(shift.test)} on Test to {percent(shift.batch)}"
    )


def _title(change: Change) -> str:
    mined_on = f" mined on {change.mined_on!r}" if change.mined_on else ""
    return f"the book {change.name!r}" if change.name else f"the {change.engine} set{mined_on}"


def _set_findings(scored: ScoredBatch) -> Iterator[str]:
    """Yield what has happened to whole sets, the gravest first."""
    sets = _in_reading_order(scored.rulesets)
    for each in filter(_misses_more, sets):
        parts = [f"recall {_moved(each.recall)}"] if each.recall and _fell(each.recall) else []
        if (value := each.value_missed) and _rose(value):
            parts.append(f"the share of value missed {_moved(value)} ({amount(value.batch_amount)} in all)")
        yield f"Rules miss more: for {_title(each)}, {', and '.join(parts)}{_also(each, 'base_rate')}"
    for each in sets:
        if each.coverage.drifted:
            yield (
                f"Rules fire on {'more' if _rose(each.coverage) else 'fewer'} rows: the share that {_title(each)} "
                f"flags {_moved(each.coverage)}{_also(each, 'precision', 'base_rate')}"
            )
    for each in sets:
        if each.precision and _fell(each.precision):
            yield (
                f"Rules are wrong more often: the precision of {_title(each)} {_moved(each.precision)}"
                f"{_also(each, 'base_rate')}"
            )
    for each in sets:
        if (daily := each.alerts_per_day) and daily.drifted:
            more = (daily.batch or 0) > (daily.expected or 0)
            yield (
                f"Rules fire on {'more' if more else 'fewer'} rows: {_title(each)} raises "
                f"{amount(daily.batch)} alerts a day, against {amount(daily.expected)} on the same weekdays of Test"
            )


def _also(change: Change, *figures: str) -> str:
    shifts = {name.replace("_", " "): getattr(change, name) for name in figures}
    return "".join(
        f", and the {name} {_moved(shift)}" for name, shift in shifts.items() if shift and shift.drifted
    )


def _lesser_finding(scored: ScoredBatch) -> str:
    """The first sentence, where no set as a whole does worse."""
    sets = _in_reading_order(scored.rulesets)
    for each in sets:
        if each.base_rate and each.base_rate.drifted and not each.mined_on:
            return f"The base rate of class {each.target_class!r} {_moved(each.base_rate)}"
    for rule in scored.rules:
        for name, shift in (("precision", rule.precision), ("coverage", rule.coverage)):
            if shift and shift.drifted:
                return f"Single rules changed: the {name} of `{rule.text}` {_moved(shift)}"
    for each in sets:
        gains = {
            "recall": each.recall,
            "precision": each.precision,
            "share of value missed": each.value_missed,
        }
        for name, gain in gains.items():
            if gain and gain.drifted:
                return f"Rules do better: for {_title(each)}, the {name} {_moved(gain)}"
    if columns := _changed_columns(scored):
        return (
            f"The rows have shifted, most in {columns[0].column!r}{', but no rule drifted' if sets else ''}"
        )
    if scored.score and scored.score.drifted:
        before, after = amount(scored.score.test), amount(scored.score.batch)
        return f"The model's scores have shifted: their mean went from {before} to {after}"
    if sets and all(each.coverage.drifted is None for each in sets):
        return "Nothing was compared, as the model has no Test rows"
    return _NOTHING
