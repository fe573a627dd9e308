"""What `test_rule` returns."""

from pydantic import BaseModel

from rulewood.formatting import TextTable, percent, share_of
from rulewood_sql.results.replies import Added, Answer, Label, Numbers, Sparse, Status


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


class TestedRule(Answer):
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

    def tables(self) -> list[TextTable]:
        sides = {"Train": self.train, "Test": self.test, f"Batch {self.judged_on}": self.batch}
        numbers = [_numbers_row(name, each) for name, each in sides.items() if each]
        values = [
            f"{name} {each.net_value:,}"
            for name, each in sides.items()
            if each and each.net_value is not None
        ]
        closest = [{"Overlap": percent(rule.overlap), "Rule": rule.text} for rule in self.similar]
        closing = [f"Its id is {self.rule_id}." if self.rule_id else "", *self.notes]
        return [
            TextTable(
                "", numbers, [self.text, self.message], [f"Net value: {'; '.join(values)}."] * bool(values)
            ),
            TextTable("Closest mined rules" if closest else "", closest),
            TextTable("", list(map(_added_row, self.adds)), footnotes=closing),
        ]


def _numbers_row(side: str, numbers: Numbers) -> dict[str, str]:
    return {
        "Rows": side,
        "Precision": share_of(numbers.precision, numbers.support),
        "Bounds": f"{percent(numbers.precision_lower)} to {percent(numbers.precision_upper)}",
        "Recall": percent(numbers.recall),
        "Lift": "-" if numbers.lift is None else f"{numbers.lift:.2f}",
    }


def _added_row(addition: Addition) -> dict[str, str]:
    new = addition.test or addition.train
    return {
        "Added to": f"{addition.engine} {addition.ruleset_id}",
        f"Precision of new {'Test' if addition.test else 'Train'} rows": share_of(new.precision, new.support),
        "Recall": f"{percent(new.recall_before)} to {percent(new.recall_after)}",
    }
