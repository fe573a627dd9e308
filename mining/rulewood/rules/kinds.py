"""Every kind of condition, told apart in JSON by its `type`."""

from typing import Annotated

from pydantic import Field

from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.expression import Expression
from rulewood.rules.fuzzy import Fuzzy, FuzzyLabel
from rulewood.rules.linear import Linear
from rulewood.rules.tuples import InTuples

Condition = Annotated[
    Interval | InSet | Missing | InTuples | Fuzzy | FuzzyLabel | Linear | Expression,
    Field(discriminator="type"),
]
