import numpy as np
import pandas as pd
import pytest

from rulewood.frames.splits import class_quotas, group_numbers


@pytest.mark.parametrize("cells", [["a", None, "b", "a", None], [None, None], ["a"], [2.0, np.nan, 2.0]])
def test_rows_share_a_group_only_when_they_share_a_value(cells):
    numbers = group_numbers(pd.Series(cells))
    for i, j in np.ndindex(len(cells), len(cells)):
        assert (numbers[i] == numbers[j]) == (i == j or (pd.notna(cells[i]) and cells[i] == cells[j]))
    assert set(numbers) == set(range(numbers.max() + 1))


def test_what_a_rare_class_leaves_of_a_sample_goes_to_the_rest():
    assert class_quotas([500, 3, 0, 400], 100) == [49, 3, 0, 48]
    assert class_quotas([500, 3, 0, 400], 100, whole=False) == [48.5, 3, 0, 48.5]
    assert class_quotas([5, 3], 100) == [5, 3]
