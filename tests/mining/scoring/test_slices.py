"""A tally by slice, against counting each slice alone."""

import numpy as np
import pytest

from rulewood.scoring.tally import Truth, tally_rows


@pytest.mark.parametrize("grouped", [False, True])
def test_a_slice_is_the_tally_of_its_rows(grouped):
    random = np.random.default_rng(0)
    fired, label = random.random((500, 3)) < 0.4, random.integers(-1, 2, 500)
    weight, period = random.random(500), random.integers(4, size=500)
    group = random.integers(50, size=500) if grouped else None
    tally = tally_rows(fired, Truth(label, weight=weight, group=group, slice=period))
    for key in range(5):
        one, rows = tally.of_slice(key), period == key
        assert one.unlabelled_rows == (label[rows] == -1).sum()
        hits = rows & (label == 1)
        assert (one.weight * one.label) @ one.fired == pytest.approx(weight[hits] @ fired[hits])
