"""What `test_rule` returns."""

from pydantic import BaseModel

from rulewood_sql.results.replies import Added, Label, Numbers, Sparse, Status


class SimilarRule(BaseModel):
    rule_id: str
    text: str
    overlap: float | None
    """The share of common rows among the labelled Train rows that either rule covers."""


class Addition(BaseModel):
    ruleset_id: str
    kind: str
    engine: str
    train: Added
    test: Sparse[Added | None] = None


class TestedRule(BaseModel):
    __test__ = False

    message: str = ""
    status: Status = "done"
    model: str = ""
    text: str = ""
    target_class: Label | None = None
    train: Numbers | None = None
    test: Numbers | None = None
    judged_on: str | None = None
    """`test`, or the name of a batch; None when there is no verdict."""
    batch: Sparse[Numbers | None] = None
    """The numbers on the new rows of the batch that the verdict rests on."""
    holds_up: str | None = None
    p_value: float | None = None
    rules_tried: int | None = None
    """The distinct rules judged on those rows, this one included."""
    p_adjusted: float | None = None
    reliable: bool | None = None
    similar: list[SimilarRule] = []
    adds: list[Addition] = []
    rule_id: Sparse[str | None] = None
    """Given for a rule that is kept, as is the next."""
    ruleset_id: Sparse[str | None] = None
    notes: Sparse[list[str]] = []
