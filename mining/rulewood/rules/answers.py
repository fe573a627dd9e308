"""Plain words for a set of yes/no answers: `hour < 1 or hour >= 23`, in place of a table of tuples."""

from collections.abc import Collection, Sequence
from itertools import product

import numpy as np

from rulewood.config import Text
from rulewood.rules.column_tests import merge_column_tests
from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.spans import spans
from rulewood.rules.text import missing_text

Answers = tuple[bool, ...]
Question = Interval | InSet

# Every combination of answers is tried.
_MOST_QUESTIONS = 8


def answers_text(
    questions: Sequence[Question], listed: Collection[Answers], negated: bool, style: Text
) -> str | None:
    """An OR of ANDs that holds when the answers are `listed`, or when not. None if it has no short form."""
    on_one_column = len({question.column for question in questions}) == 1
    bounds = [each for each in questions if isinstance(each, Interval) and not each.marker]
    if on_one_column and len(bounds) == len(questions):
        choices = _number_choices([each.as_written for each in bounds], listed, negated, style)
    elif len(questions) <= _MOST_QUESTIONS:
        choices = _joint_choices(questions, listed, negated, style)
    else:
        return None
    return " or ".join(choices) if 0 < len(choices) <= style.max_labels else None


def _number_choices(
    questions: Sequence[Interval], listed: Collection[Answers], negated: bool, style: Text
) -> list[str]:
    def passes(number: float) -> bool:
        return (tuple(bool(each.contains(np.array([number]))[0]) for each in questions) in listed) != negated

    name = questions[0].column
    constants = {bound for each in questions for bound in (each.low, each.high) if bound is not None}
    passing = [span for answer, span in spans(name, passes, constants) if answer]
    missing = (tuple(each.missing for each in questions) in listed) != negated
    if not passing:
        return [Missing(name).render(style)] * missing
    if passing == [Interval(name)]:
        return [] if missing else [Missing(name, negated=True).render(style)]
    return [*(span.render(style) for span in passing), *[missing_text(name, style)] * missing]


def _joint_choices(
    questions: Sequence[Question], listed: Collection[Answers], negated: bool, style: Text
) -> list[str]:
    def asked(answers: dict[int, bool]) -> list[Question]:
        return [questions[place] if yes else questions[place].negate() for place, yes in answers.items()]

    if any(isinstance(each, Interval) and (each.low is None) == (each.high is None) for each in questions):
        return []  # Its opposite is no single condition.
    # Questions on one column rule some answers out, and those may count either way.
    possible = [
        answers
        for answers in product((True, False), repeat=len(questions))
        if not any(map(_is_never, merge_column_tests(asked(dict(enumerate(answers))))))
    ]
    passing = [answers for answers in possible if (answers in listed) != negated]
    choices = []
    for needed in _covering(passing, [answers for answers in possible if answers not in passing]):
        texts = [condition.render(style) for condition in merge_column_tests(asked(needed))]
        if not texts:
            return []
        # Brackets keep `or missing` and a remark with their own condition.
        text = " and ".join(f"({each})" if " or " in each or "; " in each else each for each in texts)
        choices.append(f"({text})" if len(texts) > 1 else text)
    return choices


def _is_never(condition: object) -> bool:
    return isinstance(condition, InSet) and not (condition.labels or condition.negated or condition.missing)


def _covering(passing: Sequence[Answers], failing: Sequence[Answers]) -> list[dict[int, bool]]:
    """A few partial answers, by place, that fit every passing combination and no failing one."""

    def fits(needed: dict[int, bool], answers: Answers) -> bool:
        return all(answers[place] == yes for place, yes in needed.items())

    found: list[dict[int, bool]] = []
    for answers in passing:
        if any(fits(needed, answers) for needed in found):
            continue
        needed = dict(enumerate(answers))
        for place in reversed(range(len(answers))):
            fewer = {other: yes for other, yes in needed.items() if other != place}
            if not any(fits(fewer, other) for other in failing):
                needed = fewer
        found.append(needed)
    return found
