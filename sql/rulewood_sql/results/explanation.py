"""What `explain_row` returns."""

from pydantic import BaseModel

from rulewood.formatting import TextTable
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
    """The nearest value that fires the rule. The next two are for the row with it, all rules fired anew."""
    changes_decision: Sparse[bool | None] = None
    """Whether the flag, the action or the predicted class would differ."""
    new_decision: Sparse[Decision | None] = None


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
        from rulewood_sql.results.explanation_text import explanation_tables

        return explanation_tables(self)
