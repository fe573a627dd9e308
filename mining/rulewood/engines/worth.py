"""What flagging each search row brings: a positive caught, or money."""

from dataclasses import dataclass

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.engines.bounds import Stakes

# A value that nearly no negative has, such as a loss, says nothing of what that row would have brought.
_LEAST_SHARE_WITH_VALUE = 0.1


@dataclass(frozen=True, eq=False)
class Worth:
    expected: Floats
    """By the row's estimated risk."""
    observed: Floats
    """By its label."""
    if_hit: Floats
    if_miss: float

    @classmethod
    def of(
        cls, target: Floats, label: Ints, mass: Floats, value: Floats | None = None, cost: float = 0
    ) -> "Worth":
        """`value` is what catching each row brings if it is a positive, and `cost` what flagging any other loses."""
        value = if_hit = np.ones(len(label)) if value is None else value
        of_negatives = value[label == 0]
        if np.mean(of_negatives > of_negatives.min()) < _LEAST_SHARE_WITH_VALUE:
            if_hit = np.full(len(label), np.average(value, weights=mass * label))
        expected = target * if_hit - (1 - target) * cost + label * (value - if_hit)
        return cls(expected, np.where(label == 1, value, -cost), if_hit, -cost)

    def stakes(self, price: float) -> Stakes:
        """The stakes of flagging each row at this price."""
        swing = (self.if_hit - price) * (self.if_miss - price)
        return Stakes.of(self.observed - price, self.expected - price, swing)
