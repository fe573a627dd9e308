"""Conditions as words that the person behind a row could be told."""

from rulewood.config import Text
from rulewood.rules.conditions import InSet, Interval
from rulewood.rules.kinds import Condition
from rulewood.rules.rule import Rule
from rulewood.rules.text import label_text, missing_text, name_text, number_text, words_of

_LONGEST = 500


def rule_words(rule: Rule) -> str:
    words = "; and ".join(condition_words(condition, rule.style) for condition in rule.conditions)
    return words if len(words) <= _LONGEST else words[:_LONGEST] + "..."


def condition_words(condition: Condition, style: Text) -> str:
    """Such as `income is at most 20000`. A condition that has no plainer form keeps its rule text."""
    if not isinstance(condition, Interval | InSet) or words_of(condition.column, style).zero_and_one:
        return condition.render(style)
    values = _range(condition) if isinstance(condition, Interval) else _labels(condition.as_written, style)
    if not values:
        return condition.render(style)
    missing = f", or {missing_text(condition.column, style)}" if condition.missing else ""
    return f"{name_text(condition.column)} is {values}{missing}"


def _range(interval: Interval) -> str:
    if interval.marker_matters:
        return ""
    interval, ends = interval.as_written, []
    if interval.low is not None and interval.low == interval.high and not interval.is_empty:
        return number_text(interval.low)
    if interval.low is not None:
        ends.append(f"{'at least' if interval.low_closed else 'above'} {number_text(interval.low)}")
    if interval.high is not None:
        ends.append(f"{'at most' if interval.high_closed else 'below'} {number_text(interval.high)}")
    return " and ".join(ends)


def _labels(members: InSet, style: Text) -> str:
    if not 0 < len(members.labels) <= style.max_labels or len(members.run) > 1:
        return ""
    texts = [label_text(label) for label in members.labels]
    if not members.negated:
        return " or ".join(texts)
    return f"not {texts[0]}" if len(texts) == 1 else f"neither {' nor '.join(texts)}"
