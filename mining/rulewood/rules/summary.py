"""The opening of an answer: what acting on the rules does, what went wrong on Test, and how many are reliable."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from statistics import fmean
from typing import TYPE_CHECKING

from rulewood.formatting import amount, percent
from rulewood.notes import said_first
from rulewood.rules.display import book_text, class_text
from rulewood.rules.error_summary import errors_headline
from rulewood.rules.fairness_text import alarms, limit_sentences
from rulewood.rules.numbers import Addition, Metrics, SetMetrics
from rulewood.rules.shares import change_headline
from rulewood.rules.text import name_text

if TYPE_CHECKING:
    from rulewood.rules.ruleset import RuleSet

FEW_TEST_POSITIVES = 50

# A rule falls far when it loses this share of its Train precision, or this much of it outright.
_FAR_SHARE = 1 / 3
_FAR_POINTS = 0.2
_MOST_NAMED = 4
_LABEL_CHARS = 40
_ROUNDING = 1e-9


def headline(rulesets: Sequence["RuleSet"]) -> str:
    """Sum up sets whose p-values are adjusted: any doubt about the model, the decision, and whom it falls on."""
    return " ".join(filter(None, [_outcome(rulesets), *impact_sentences(rulesets)]))


def impact_sentences(rulesets: Sequence["RuleSet"]) -> list[str]:
    """Speak of any protected group that a set clearly treats worse, and of what a limit on that cost."""
    leading, sentences, n_said = _leading(rulesets), list[str](), 0
    with_class = len({each.target_class for each in rulesets}) > 1
    for each in sorted(rulesets, key=lambda each: not any(each is lead for lead in leading)):
        if each.fairness and each.train and n_said < _MOST_NAMED:
            name = _name(each, with_class=with_class)
            own = [*alarms(each.fairness, name, in_brief=n_said > 0)]
            limited = " ".join(
                limit_sentences(each.fairness, each.train.flagged, each.test.flagged if each.test else None)
            )
            own += [f"For {name}, {limited}" if len(rulesets) > 1 else limited] * bool(limited)
            sentences, n_said = sentences + own, n_said + bool(own)
    return sentences


def _outcome(rulesets: Sequence["RuleSet"]) -> str:
    if not rulesets:
        return ""
    if all(each.kind == "errors" for each in rulesets):
        return errors_headline(rulesets)
    if all(each.kind == "change" for each in rulesets):
        return change_headline(rulesets)
    leading = _leading(rulesets)
    others = [each for each in rulesets if not any(each is lead for lead in leading)]
    decision = _decision(leading) + _warnings([*leading, *others]) if leading else None
    tested = [each.test for each in rulesets if each.test is not None]
    if not tested:
        opening = decision and f"On Train, {decision}."
        closing = "No rule was checked, as there are no Test rows. Train numbers flatter: give held-out rows."
    elif any(each.holdout_basis == "split_model_may_have_seen" for each in leading or rulesets):
        opening = decision and f"On Test rows that the model may have seen, {decision}."
        closing = (
            "Give `holdout` rows that the model never trained on to get verdicts: these label numbers flatter. "
            "Agreement with the model still counts."
        )
    elif any(rule.reliable for each in rulesets for rule in each):
        opening, closing = decision and f"On Test, {decision}.", _reliable_count(rulesets, leading)
    else:
        opening, closing = _unconfirmed(rulesets, tested[0].rows, decision)
    doubts = said_first(note for each in rulesets for note in each.notes)
    if len(rulesets) == 1 and (improvement := rulesets[0].improvement):
        # Old against new is the decision. Only what went wrong on Test is left to say of the set itself.
        but = _warnings(rulesets).removeprefix("; but ")
        flatters = rulesets[0].holdout_basis in ("none", "split_model_may_have_seen")
        turn = (
            "That gain is of the book as a whole. On Test" if improvement.verdict == "better" else "On Test"
        )
        sentences = [*doubts, improvement.summary, but and f"{turn}, {but}.", closing * flatters]
        return " ".join(filter(None, sentences))
    return " ".join(filter(None, [*doubts, opening, _agreement(leading), closing, _best_value(rulesets)]))


def _agreement(leading: Sequence["RuleSet"]) -> str:
    """Say how well one set mirrors the model, which is what kind `model` was asked."""
    whole = (leading[0].test or leading[0].train) if len(leading) == 1 else None
    if not (whole and whole.agreement and whole.agreement.support and whole.agreement.recall is not None):
        return ""
    return (
        f"It flags {percent(whole.agreement.recall)} of the rows that the model flags there, and the model "
        f"agrees with {percent(whole.agreement.precision)} of its flags."
    )


def _leading(rulesets: Sequence["RuleSet"]) -> list["RuleSet"]:
    """Choose the set to act on, or one engine's set for each class. Test numbers have no say in it."""
    usable = [each for each in rulesets if each.train and any(rule.conditions for rule in each)]
    one_class = len({each.target_class for each in rulesets} - {None}) == 1

    def preference(ruleset: "RuleSet") -> tuple[bool, ...]:
        decides = ruleset.shape != "any_of"
        fits = ruleset.covers_all_classes != one_class
        if ruleset.engine == "book":
            # It is what runs today, whatever has been mined beside it.
            return (True,) * 7
        stands_alone = ruleset.engine != "manual" and ruleset.purpose not in ("on_top_of", "improve")
        stands_alone &= ruleset.scope is None
        return not ruleset.describes, stands_alone, ruleset.kind == "business", decides, fits, ruleset.ordered

    if not usable:
        return []
    best = max(usable, key=preference)
    if best.covers_all_classes or best.engine == "book":
        return [best]
    sort = attrgetter("kind", "engine", "purpose", "scope")
    alike = [each for each in usable if sort(each) == sort(best)]
    return list({each.target_class: each for each in alike if each.target_class is not None}.values())


def _name(ruleset: "RuleSet", *, with_class: bool = False) -> str:
    noun = "" if ruleset.engine == "scorecard" else " list" if ruleset.shape == "first_match" else " set"
    name = f"the {'model-mirroring ' * (ruleset.kind == 'model')}{ruleset.engine}{noun}"
    if ruleset.engine == "book":
        name = f"the book {book_text(ruleset)}"
    elif ruleset.improvement:
        name = "the improved book"
    if with_class and ruleset.target_class is not None:
        return f"{name} for class {class_text(ruleset.target_class)[:_LABEL_CHARS]}"
    return name


def _decision(leading: Sequence["RuleSet"]) -> str:
    wholes = [whole for each in leading if (whole := each.test or each.train)]
    if leading[0].covers_all_classes:
        return f"{_name(leading[0])} {_all_class_figures(wholes[0])}"

    if addition := wholes[0].addition:
        return f"{_name(leading[0], with_class=True)} {_added_figures(wholes[0], addition, leading[0].on_top_of)}"

    def mean(name: str) -> str:
        rates = [rate for whole in wholes if (rate := getattr(whole, name)) is not None]
        return percent(fmean(rates) if rates else None)

    subject = (
        _name(leading[0], with_class=True)
        if len(leading) == 1
        else f"averaged over the {len(leading)} classes that have one, {_name(leading[0])} of a class"
    )
    if not any(whole.flagged.support for whole in wholes):
        return f"{subject} flags none of {wholes[0].rows:,} rows, where the base rate is {mean('base_rate')}"
    pace = _pace(wholes[0]) if len(leading) == 1 else ""
    return (
        f"{subject} flags {mean('coverage')} of {_rows(wholes[0])}{pace}, with precision {mean('precision')} "
        f"against a base rate of {mean('base_rate')}, and recall {mean('recall')}"
    )


def _rows(whole: SetMetrics) -> str:
    """What a share is of."""
    return f"{'' if whole.total_weight is None else 'the weight of '}{whole.rows:,} rows"


def _pace(whole: SetMetrics) -> str:
    per_day = whole.per_day(whole.alerts)
    return "" if per_day is None else f" ({_daily(per_day)} a day)"


def _daily(alerts: float) -> str:
    return f"{alerts:,.1f}" if alerts >= 10 else f"{alerts:.2g}"


def _added_figures(whole: SetMetrics, addition: Addition, in_force: str) -> str:
    added = addition.added
    if not added.support:
        return f"adds no alert to {in_force}"
    value = "" if added.net_value is None else f", for a net value of {amount(added.net_value)}"
    return (
        f"adds {added.support:,} alerts{_pace(whole)} and {added.tp:,} catches to {in_force}{value}: precision "
        f"{percent(added.precision)} against {percent(added.base_rate)} among the rows that it leaves, and recall "
        f"goes from {percent(addition.before.recall)} to {percent(addition.recall_after)}"
    )


def _all_class_figures(whole: SetMetrics) -> str:
    commonest = max((each.metrics.base_rate or 0 for each in whole.classes), default=None)
    return (
        f"is right on {percent(whole.accuracy)} of {_rows(whole)} against a base rate of "
        f"{percent(commonest)} for the commonest class, with precision {percent(whole.precision)} and recall "
        f"{percent(whole.recall)} averaged over the classes, and decides {percent(whole.coverage)} by a rule "
        "other than its default"
    )


def _warnings(rulesets: Sequence["RuleSet"]) -> str:
    """Name the limits that Test overruns and the rules that fall far, in the order of the sets."""
    many_classes = len({each.target_class for each in rulesets} - {None}) > 1
    clauses = []
    for find, what in ((_overruns, "limits are overrun"), (_falls, "rules fall far")):
        found = [text for each in rulesets for text in find(each, _name(each, with_class=many_classes))]
        # A count in place of a single clause would save nothing.
        if len(found) > _MOST_NAMED + 1:
            found[_MOST_NAMED:] = [f"{len(found) - _MOST_NAMED} more {what}"]
        clauses += found
    return f"; but {'; '.join(clauses)}" if clauses else ""


def _overruns(ruleset: "RuleSet", name: str) -> Iterator[str]:
    train, test, value = ruleset.train, ruleset.test, ruleset.config.value
    if train is None or test is None or ruleset.covers_all_classes:
        return
    budget, floor = value.alert_budget, value.precision_floor
    if budget is not None and budget >= 1:
        # A count is of Train rows, and Test may be another size.
        total = train.rows if value.weight_column is None else train.total_weight
        budget = budget / total if total else None
    alerts = test.alerts
    if budget is not None and alerts.coverage is not None and alerts.coverage > budget + _ROUNDING:
        yield f"{name} overruns alert_budget, flagging {_beside(alerts.coverage, budget)}"
    if (most := value.alerts_per_day) and (per_day := test.per_day(alerts) or 0) > most + _ROUNDING:
        yield f"{name} overruns alerts_per_day, at {_rows_beside(per_day, most)}"
    if (most := value.max_false_positive_rate) and (
        rate := test.false_positive_rate(alerts) or 0
    ) > most + _ROUNDING:
        yield f"{name} overruns max_false_positive_rate, at {_beside(rate, most)}"
    if floor is not None and alerts.precision is not None and alerts.precision < floor - _ROUNDING:
        yield f"{name} misses precision_floor, at {_beside(alerts.precision, floor)}"


def _beside(rate: float, limit: float) -> str:
    """Show a rate and its limit with enough digits to tell them apart."""
    digits = next((n for n in range(3, 12) if f"{100 * rate:.{n}g}" != f"{100 * limit:.{n}g}"), 12)
    return f"{100 * rate:.{digits}g}% against {100 * limit:.{digits}g}%"


def _rows_beside(rows: float, limit: float) -> str:
    """Show a number of rows and its limit with enough decimals to tell them apart."""
    places = next((n for n in range(2, 10) if round(rows, n) > limit), 10)
    return f"{rows:,.{places}f} against {limit:,.12g}"


def _falls(ruleset: "RuleSet", name: str) -> Iterator[str]:
    for rank, rule in enumerate(ruleset, start=1):
        on_train, on_test = (
            whole.addition.by_rule[rank - 1] if whole and whole.addition else cascade
            for whole, cascade in ((ruleset.train, rule.train_cascade), (ruleset.test, rule.test_cascade))
        )
        views = ((rule.train, rule.test, ""), (on_train, on_test, " on the rows it adds"))
        for train, test, where in views if rule.conditions else ():
            if train and test and _falls_far(train, test, against=rule.speaks_against):
                claim = "exempts rows" if rule.exempts else "has minus points"
                verb = f"{claim} and rises" if rule.speaks_against else "falls"
                called = name_text(rule.name)[:_LABEL_CHARS] if rule.name else rank
                yield (
                    f"rule {called} of {name} {verb} from {percent(train.precision)} on Train to "
                    f"{percent(test.precision)}{where}"
                )
                break


def _falls_far(train: Metrics, test: Metrics, *, against: bool) -> bool:
    """Whether precision got worse by a lot, and beyond chance: the two intervals do not meet."""
    high, low = (test, train) if against else (train, test)
    if high.precision is None or low.precision is None:
        return False
    is_far = high.precision - low.precision >= min(_FAR_POINTS, _FAR_SHARE * high.precision)
    return is_far and (low.precision_upper or 0) < (high.precision_lower or 0)


def _reliable_count(rulesets: Sequence["RuleSet"], leading: Sequence["RuleSet"]) -> str:
    def count(sets: Sequence["RuleSet"]) -> str:
        rules = [rule for each in sets for rule in each if rule.conditions]
        return f"{sum(bool(rule.reliable) for rule in rules)} of {len(rules)}"

    sentence = f"{count(rulesets)} rules are reliable on the Test rows"
    if not leading or count(leading) == count(rulesets):
        return f"{sentence}."
    return f"{sentence}: {count(leading)} in {_name(leading[0])}{'s' * (len(leading) > 1)}."


def _unconfirmed(rulesets: Sequence["RuleSet"], rows: int, decision: str | None) -> tuple[str, str]:
    positives = [each.test.positives for each in rulesets if each.test]
    fewest, most = min(positives), max(positives)
    count = f"{most:,} positives" if fewest == most else f"{fewest:,} to {most:,} positives a class"
    opening = (
        f"No rule was confirmed on {rows:,} Test rows with {count}{f': {decision}' if decision else ''}."
    )
    if most < FEW_TEST_POSITIVES:
        return opening, "These are too few positives to tell."
    return opening, f"Under {FEW_TEST_POSITIVES} positives are too few to tell." * (
        fewest < FEW_TEST_POSITIVES
    )


def _best_value(rulesets: Sequence["RuleSet"]) -> str | None:
    """When money is asked about, name the set that earns most on Train, with its Test figures."""

    def earned(ruleset: "RuleSet") -> float:
        return (ruleset.train.flagged.net_value or 0) if ruleset.train and ruleset.rules else 0

    # What a set on top of another earns is in its opening, and is not comparable.
    if not (rulesets := [each for each in rulesets if not each.on_top_of]):
        return None
    best = max(rulesets, key=earned)
    if not earned(best) or best.test is None or len({each.target_class for each in rulesets}) > 1:
        return None
    if len(rulesets) == 1:
        return f"Its net value on Test is {amount(best.test.flagged.net_value)}."
    called = f"book {book_text(best)}" if best.engine == "book" else f"{best.engine} set {best.ruleset_id}"
    return (
        f"The {called} earns most on Train. On Test it flags "
        f"{best.test.coverage or 0:.2%} of the rows, for a net value of {best.test.flagged.net_value:,.2f}."
    )
