"""Every kind of condition, told apart in JSON by its `type`."""

from typing import Annotated

from pydantic import Field

from rulewood.rules.conditions import InSet, Interval, Missing
from rulewood.rules.tuples import InTuples

Condition = Annotated[Interval | InSet | Missing | InTuples, Field(discriminator="type")]
