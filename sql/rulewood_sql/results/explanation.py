"""What `explain_row` returns, and its layout for a person."""

from collections.abc import Iterator

from pydantic import BaseModel

from rulewood.formatting import TextTable, meanings_tables, percent, verdict_text
from rulewood_sql.results.replies import Answer, BandCard, Label, Numbers, Sparse


class Check(BaseModel):
    """A condition, beside the row's value for each column that it reads."""

    condition: str
    values: dict[str, Label | None]
    computed: Sparse[float | str | None] = None
    """A linear condition's sum or distance on this row, or "missing"."""
    more_values: Sparse[int | None] = None
    """How many of a linear condition's columns `values` leaves out."""
    membership: Sparse[float | None] = None
    """In a fuzzy rule: how far the condition holds, from 0 to 1."""


class Decision(BaseModel):
    flagged: bool
    deciding_rule: Sparse[str | None] = None
    """Ordered lists: the first rule that fires."""
    rule_name: Sparse[str | None] = None
    """Books: the name of the first rule that fires."""
    action: Sparse[str | None] = None
    """Books: that rule's action."""
    exempted_by: Sparse[str | None] = None
    """The `allow` rule that keeps a later rule from flagging the row."""
    predicted_class: Sparse[Label | None] = None
    """Lists over all classes."""
    score: Sparse[int | None] = None
    """Scorecards: the sum of the points."""
    scaled_score: Sparse[int | None] = None
    """Scaled scorecards: the score on the lender's scale, where higher is safer."""
    probability: Sparse[float | None] = None
    """Scorecards: the calibrated probability of the class."""


class ExplainedRule(BaseModel):
    rule_id: str
    name: Sparse[str | None] = None
    action: Sparse[str | None] = None
    target_class: Sparse[Label | None] = None
    """Only in a list over all classes."""
    points: Sparse[int | None] = None
    strength: Sparse[float | None] = None
    """Fuzzy rules: the product of the memberships. The rule fires from 0.5."""
    met: list[Check]
    holds_up: str | None
    reliable: bool | None
    may_add_nothing: Sparse[bool | None] = None
    test: Numbers | None


class NearMiss(ExplainedRule):
    """A rule of which exactly one condition fails. If fuzzy, one that would fire but for its weakest."""

    failed: Check
    change: str
    new_values: Sparse[dict[str, Label]] = {}
    """The nearest value that fires the rule. The next two are for the row with it, all rules fired anew.

    They are left out if the set also reads a column that is computed from the changed one.
    """
    changes_decision: Sparse[bool | None] = None
    """Whether the flag, the action or the predicted class would differ."""
    new_decision: Sparse[Decision | None] = None


class WayToClear(BaseModel):
    """Changes after which the set no longer flags the row."""

    change: str
    new_values: dict[str, Label]
    new_decision: Decision


class ReasonCard(BaseModel):
    code: str
    text: str
    points: Sparse[int | None] = None
    """Scorecards: the points that it costs."""


class ClassEvidence(BaseModel):
    label: Label
    belief: float
    plausibility: float


class RowEvidence(BaseModel):
    """Dempster's rule over all of a set's fuzzy rules, also those too weak to fire."""

    ignorance: float
    classes: list[ClassEvidence]
    """The ten most believed at most, from the top."""


class ExplainedSet(BaseModel):
    ruleset_id: str
    kind: str
    engine: str
    name: Sparse[str | None] = None
    version: Sparse[int | None] = None
    """Books only, as is the name."""
    target_class: Label | None
    decision: Decision
    score_cutoff: Sparse[int | None] = None
    flagged_up_to: Sparse[int | None] = None
    """Scaled scorecards: the cutoff on the lender's scale."""
    band: Sparse[BandCard | None] = None
    """Scorecards: the band of the row's score, with the class's rate in it."""
    reasons: Sparse[list[ReasonCard]] = []
    """Up to four, the costliest first."""
    to_clear: Sparse[list[WayToClear]] = []
    """For a flagged row: up to three ways, each of which is enough."""
    evidence: Sparse[RowEvidence | None] = None
    n_fired: int
    n_near_misses: int
    """Both count the whole set, also when the answer has no room to show every rule."""
    fired: Sparse[list[ExplainedRule]] = []
    near_misses: Sparse[list[NearMiss]] = []


class Explanation(Answer):
    message: str = ""
    model: str
    row_id: Sparse[int | None] = None
    split: Sparse[str | None] = None
    """train, test, gap, or the name of the row's batch."""
    label: Sparse[Label | None] = None
    """The true class, of a Train row only."""
    notes: Sparse[list[str]] = []
    computed_columns: Sparse[dict[str, str]] = {}
    """What each computed column of a rule that fires means."""
    rulesets: list[ExplainedSet] = []

    def tables(self) -> list[TextTable]:
        return _tables(self)


def _tables(answer: Explanation) -> list[TextTable]:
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
    for way in explained.to_clear:
        yield f"  To clear the flag: {way.change}. The row would then be {_decision(way.new_decision)}."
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
