"""Text as each version of pandas holds it."""

import numpy as np
import pandas as pd
import pytest

from rulewood.frames.schema import CellFormat, infer_column, infer_feature
from rulewood.text import TEXT, fully_match


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_missing_cell_among_objects_is_no_label(gap):
    read, _ = infer_column(pd.Series(["a", gap, "nan"], dtype=object), CellFormat())
    assert read.isna().tolist() == [False, True, False]


def test_text_of_digits_marks_codes():
    assert infer_feature(pd.Series(["1", "20", None], name="zip")).kind == "label"


def test_every_alternative_must_fit_the_whole_cell():
    cells = pd.Series(["a", "ax", "xb", "b", None], dtype=TEXT)
    assert fully_match(cells, "a|b").tolist() == [True, False, False, True, False]
