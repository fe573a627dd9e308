"""From a review to its answer: the message, and as many rules as there is room for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rulewood.formatting import amount, percent
from rulewood.review.findings import Backtest, Comparison, Review, RuleReview, Sided, Totals
from rulewood.rules import RuleSet
from rulewood.rules.fairness import Fairness
from rulewood.rules.fairness_text import alarms
from rulewood_sql.results.fairness import fairness_cards, in_brief, reading_help
from rulewood_sql.results.paging import REVIEW_BYTES, fit, json_size
from rulewood_sql.results.replies import rounded, rounded_amount
from rulewood_sql.results.review import Alerts, BacktestCard, BothSides, ReviewedRule, ReviewResult, SwapCard
from rulewood_sql.store.catalog import Entry

_MOST_PERIODS = 12
_MOST_DECAYING = 8
_TEXT_CHARS, _WHERE_CHARS = 160, 600
_NOTE_BYTES = 150
_OUTCOMES = {
    "better": "It is better",
    "worse": "It is worse",
    "trade_off": "It is a trade-off: neither set has both more catches and higher precision beyond chance",
    "no_clear_difference": "No gain or loss is shown, beyond chance and the change in the number of alerts",
}


def review_result(
    entry: Entry, review: Review, notes: Sequence[str], fairness: Fairness | None, *, brief: bool
) -> ReviewResult:
    backtest, comparison, ruleset = review.backtest, review.comparison, review.ruleset
    result = ReviewResult(
        message=" ".join([*_sentences(review), *(alarms(fairness, "the set") if fairness else ())]),
        model=entry.name,
        ruleset_id=ruleset.ruleset_id,
        n_rules=len(ruleset),
        whole=_sides(review.whole),
        advised=_sides(review.advised),
        against=comparison and _swap_card(comparison),
        backtest=backtest and _backtest_card(review, backtest, brief),
        fairness=in_brief(fairness_cards(fairness)) if brief else fairness_cards(fairness),
        notes=[*review.notes, *notes, *[reading_help(entry.table("fairness"))] * bool(fairness)],
        example_query=f"SELECT rank, name, advice, reason, new_where FROM {entry.table('review')} "
        f"WHERE ruleset_id = '{ruleset.ruleset_id}' ORDER BY rank",
    )
    cards = (_card(review, each, brief) for each in _by_urgency(review))
    result.rules = fit(cards, REVIEW_BYTES - _NOTE_BYTES - json_size(result)).items if brief else list(cards)
    if len(result.rules) < len(ruleset):
        result.notes.append(
            f"These are the {len(result.rules)} rules that matter most. {entry.table('review')} has all."
        )
    if backtest:
        result.notes.append(f"{entry.table('backtest')} has every rule and period.")
    return result


def _by_urgency(review: Review) -> list[RuleReview]:
    """Take in turn the rules that decay, that Test disputes, to retire and to retune; then the best to keep."""
    queues: dict[str, list[RuleReview]] = {"decay": [], "doubt": [], "retire": [], "retune": [], "keep": []}
    for each in sorted(
        review.rules, key=lambda each: (-each.at_stake.train.alerts, -each.fired.train.alerts)
    ):
        is_disputed = each.advice != "keep" and each.test_agrees is False
        queues["decay" if _decays(review, each) else "doubt" if is_disputed else each.advice].append(each)
    kept = sorted(queues.pop("keep"), key=lambda each: -each.at_stake.train.catches)
    return [each for turn in zip_longest(*queues.values()) for each in turn if each] + kept


def _decays(review: Review, each: RuleReview) -> bool:
    return review.backtest is not None and review.backtest.rules[each.position].decaying


def _card(review: Review, each: RuleReview, brief: bool) -> ReviewedRule:
    rule, fired = each.rule, _sides(each.fired, rates=not brief)
    is_cut = brief and len(rule.text) > _TEXT_CHARS
    return ReviewedRule(
        rank=each.position + 1,
        name=rule.name,
        text=None
        if rule.name and not rule.reads_as_mined
        else f"{rule.text[:_TEXT_CHARS]}..."
        if is_cut
        else rule.text,
        advice=each.advice,
        reason=each.reason,
        new_where=None if brief and len(each.new_where or "") > _WHERE_CHARS else each.new_where,
        test_agrees=each.test_agrees,
        train=fired.train,
        test=fired.test,
        own=_sides(each.own, rates=not brief),
        covered_by={_rule_name(review, at): rounded(share) or 0 for at, share in each.covered_by},
        decaying=_decays(review, each) or None,
    )


def _rule_name(review: Review, position: int) -> str:
    return review.rules[position].rule.name or f"#{position + 1}"


def _sides(sided: Sided, *, rates: bool = True) -> BothSides:
    def alerts(rows: Totals) -> Alerts:
        return Alerts(
            alerts=rows.alerts,
            catches=rows.catches,
            precision=rounded(rows.precision) if rates else None,
            recall=rounded(rows.recall) if rates else None,
            net_value=rounded_amount(rows.net_value),
        )

    return BothSides(train=alerts(sided.train), test=sided.test and alerts(sided.test))


def _swap_card(comparison: Comparison) -> SwapCard:
    paired = comparison.paired
    return SwapCard(
        ruleset_id=comparison.against.ruleset_id,
        old=_sides(comparison.old),
        swapped_in=_sides(comparison.swapped_in),
        swapped_out=_sides(comparison.swapped_out),
        outcome=paired.outcome if paired else "no_verdict",
        p_value=rounded(paired.p_value) if paired and paired.tries else None,
        p_adjusted=rounded(paired.p_adjusted) if paired else None,
        tries=paired.tries if paired else None,
    )


def _backtest_card(review: Review, backtest: Backtest, brief: bool) -> BacktestCard:
    shown, whole = slice(-_MOST_PERIODS if brief else None, None), backtest.whole
    decaying = sorted((each.p_decay, at) for at, each in enumerate(backtest.rules) if each.decaying)
    return BacktestCard(
        period=backtest.period,
        n_periods=len(backtest.starts),
        starts=[start.isoformat() for start in backtest.starts[shown]],
        alerts=list(whole.alerts[shown]),
        precision=list(map(rounded, whole.precision[shown])),
        recall=list(map(rounded, whole.recall[shown])),
        decaying=whole.decaying,
        decaying_rules=[_rule_name(review, at) for _, at in decaying[: _MOST_DECAYING if brief else None]],
    )


def _set_name(ruleset: RuleSet) -> str:
    return f"{ruleset.name}@{ruleset.version}" if ruleset.name and ruleset.version else ruleset.ruleset_id


def _sentences(review: Review) -> Iterator[str]:
    if review.comparison:
        yield from comparison_sentences(review, review.comparison)
    yield from advice_sentences(review)
    if review.backtest:
        yield decay_sentence(review.backtest)


def advice_sentences(review: Review) -> Iterator[str]:
    counts = Counter(each.advice for each in review.rules)
    yield (
        f"Of the rules of {_set_name(review.ruleset)}, keep {counts['keep']:,}, retune {counts['retune']:,} and "
        f"retire {counts['retire']:,}."
    )
    whole, advised = review.whole, review.advised
    on_test = f"; on Test, {_change(whole.test, advised.test)}" if whole.test and advised.test else ""
    if counts["retire"] and advised == whole:
        yield "Following all the advice changes neither alerts nor catches."
    elif counts["retire"] or any(each.change for each in review.rules):
        yield f"Following all the advice takes, on Train, {_change(whole.train, advised.train)}{on_test}."
    else:
        rows, side = (whole.test, "Test") if whole.test else (whole.train, "Train")
        yield f"On {side} it has {_in_words(rows)}."
    if whole.test is None:
        yield "There are no Test rows to check the advice on."
    elif disputed := sum(each.test_agrees is False for each in review.rules):
        yield f"The advice was chosen on Train, and Test does not bear out {disputed:,} of these calls."


def _change(before: Totals, after: Totals) -> str:
    value = f", net value from {amount(before.net_value)} to {amount(after.net_value)}"
    return (
        f"alerts from {before.alerts:,} to {after.alerts:,}{value * (before.net_value is not None)} "
        f"and catches from {before.catches:,} to {after.catches:,}"
    )


def _in_words(rows: Totals) -> str:
    rate = "" if rows.precision is None else f" ({percent(rows.precision)})"
    return f"{rows.alerts:,} alerts with {rows.catches:,} catches{rate}"


def comparison_sentences(review: Review, comparison: Comparison) -> Iterator[str]:
    paired = comparison.paired
    old, new, came, went = (
        each.test or each.train
        for each in (comparison.old, review.whole, comparison.swapped_in, comparison.swapped_out)
    )
    opening = f"Against {_set_name(comparison.against)} on {'Test' if paired else 'Train'}"
    if paired and paired.outcome == "same":
        yield f"{opening}, it flags the same rows."
        return
    yield f"{opening}, it swaps in {_in_words(came)} and out {_in_words(went)}, taking {_change(old, new)}."
    if paired is None or paired.outcome == "no_verdict":
        yield "No verdict: that takes Test labels which no query has read and the model has not seen."
    else:
        tries = f"{paired.tries:,} {'try' if paired.tries == 1 else 'tries'}"
        yield f"{_OUTCOMES[paired.outcome]} (paired p = {paired.p_adjusted:.2g}, allowing for {tries})."


def decay_sentence(backtest: Backtest) -> str:
    span = f"Over {len(backtest.starts):,} {backtest.period}{'s' * (len(backtest.starts) != 1)}"
    if all(each.p_decay is None for each in backtest.rules):
        return f"{span}, there is too little to test for decay."
    count = sum(each.decaying for each in backtest.rules)
    rules = f"{count:,} rules decay" if count > 1 else f"{'one' if count else 'no'} rule decays"
    whole = ", and the set as a whole decays" * backtest.whole.decaying
    return f"{span}, {rules} beyond chance{whole}."
