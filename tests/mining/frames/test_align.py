import numpy as np
import pandas as pd
import pytest

from rulewood import RulewoodError
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature

FEATURES = [Feature("unit price"), Feature("age")]


def aligned_labels(cells, known):
    column = align_frame(pd.DataFrame({"c": cells}), [Feature("c", "label", known)])["c"]
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


def test_columns_match_by_name_and_the_callers_frame_stays_as_it_was():
    rows = pd.DataFrame({"id": ["a", "b"], "age": [3.0, 4.0], "unit_price": ["1.5", " "]}, index=[7, 7])
    before = rows.copy()
    aligned = align_frame(rows, FEATURES)
    expected = pd.DataFrame({"id": ["a", "b"], "age": [3.0, 4.0], "unit price": [1.5, np.nan]}, index=[7, 7])
    pd.testing.assert_frame_equal(aligned, expected)
    pd.testing.assert_frame_equal(rows, before)
    assert np.shares_memory(aligned["age"].to_numpy(), rows["age"].to_numpy())


def test_an_array_is_named_without_a_copy():
    rows = np.ones((3, 2))
    aligned = align_frame(rows, FEATURES)
    assert list(aligned.columns) == ["unit price", "age"]
    assert np.shares_memory(aligned["age"].to_numpy(), rows)


@pytest.mark.parametrize(
    ("rows", "by_name", "message"),
    [
        (pd.DataFrame({"Age": [1]}), True, "reads 'unit price', which the rows lack"),
        (pd.DataFrame({"age": [1], "b": [1]}), False, "reads 'unit price', which"),
        (pd.DataFrame({"a": [1]}), False, "reads 2 columns by position"),
        (np.ones((1, 3)), True, "has 3 columns"),
        (pd.DataFrame({"unit price": ["1,5"], "age": [1]}), True, "'unit price' must hold numbers"),
    ],
)
def test_rows_that_do_not_fit(rows, by_name, message):
    with pytest.raises(RulewoodError, match=message):
        align_frame(rows, FEATURES, by_name)


@pytest.mark.parametrize(
    ("cells", "known", "expected"),
    [
        (["1", "2", " ", "7"], (1, 2), [1, 2, None, 7]),
        ([1.0, np.nan, 7.0], (1, 2), [1, None, 7]),
        ([1.0, np.nan, 7.0], ("1", "2"), ["1", None, "7"]),
        ([1, 2], ("01", "02", "other"), ["01", "02"]),
        (["1", "01"], ("01", "x"), ["1", "01"]),
        ([True, False], ("False", "True"), ["True", "False"]),
        (["TRUE", "false", None], (False, True), [True, False, None]),
        ([1, 0], (False, True), [True, False]),
        (pd.Categorical(["2", "2.0", "1"]), (1, 2), [2, 2, 1]),
        (["9007199254740993"], (9007199254740992, 9007199254740993), [9007199254740993]),
        ([np.nan, np.nan], ("a",), [None, None]),
        ([" ", ""], (1,), [None, None]),
    ],
)
def test_labels_take_the_models_type(cells, known, expected):
    assert repr(aligned_labels(cells, known)) == repr(expected)
    assert repr(aligned_labels(expected, known)) == repr(expected)


def test_labels_that_cannot_be_matched():
    with pytest.raises(RulewoodError, match="could be any of the model's labels '1', '01'"):
        aligned_labels([1], ("1", "01"))
    with pytest.raises(RulewoodError, match="holds 'gold'"):
        aligned_labels(["gold"], (0, 1))
    with pytest.raises(RulewoodError, match="holds 0, but the model knows it by 'gold'"):
        aligned_labels([0, 1], ("gold", "silver"))
