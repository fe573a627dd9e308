"""The answer of `explain_row`, in lines for a person."""

from collections.abc import Iterator

from rulewood.formatting import TextTable, meanings_tables, percent, verdict_text
from rulewood_sql.results.explanation import Check, Decision, ExplainedRule, ExplainedSet, Explanation


def explanation_tables(answer: Explanation) -> list[TextTable]:
    label = "" if answer.label is None else f", labelled {answer.label!r}"
    row = f"Row {answer.row_id} ({answer.split}){label}" if answer.split else ""
    tables = [TextTable("", notes=[row, answer.message, *answer.notes])]
    for explained in answer.rulesets:
        title, *lines = _explained_lines(explained)
        tables.append(TextTable(title, notes=lines))
    return [*tables, *meanings_tables(answer.computed_columns)]


def _explained_lines(explained: ExplainedSet) -> Iterator[str]:
    subject = "all classes" if explained.target_class is None else repr(explained.target_class)
    called = explained.name or explained.engine
    yield f"{called} for {subject} ({explained.ruleset_id}): {_decision(explained.decision)}"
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


def _decision(decision: Decision) -> str:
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


def _rule_lines(verb: str, rule: ExplainedRule) -> Iterator[str]:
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


def _check(mark: str, check: Check) -> str:
    values = ", ".join("missing" if value is None else repr(value) for value in check.values.values())
    degree = "" if check.membership is None else f"  membership {check.membership:g}"
    return f"    {mark}  {check.condition}  [{values}]{degree}"
