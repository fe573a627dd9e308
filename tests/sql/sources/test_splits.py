import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood.frames.split_values import find_test_rows
from rulewood.frames.times import time_ranks
from tests.sql.helpers import assert_one_meaning, read


def held_out(workspace):
    return np.array([row["_split"] == "test" for row in read(workspace, "FROM m__rows ORDER BY row_id")])


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "%Y-%m-%d",
            "%Y/%m/%d %H:%M",
            "%Y-%m-%dT%H:%M:%S+01:00",
            "%Y%m%d",
            "%d%m%Y",
            "%d/%m/%Y",
            "%m/%d/%Y",
        ),
        *("%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d-%m-%y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y"),
        *("%b-%y", "%B %Y", "%m/%Y", "%Y-%m", "%G-W%V", "%a, %d %b %Y %H:%M:%S GMT", "%Y.%m.%d", "%b %d, %y"),
    ],
)
def test_dates_as_people_spell_them(spelling):
    times = pd.Series(pd.date_range("1998-01-02", periods=60, freq="777h"))
    order = np.random.default_rng(0).permutation(len(times))
    assert time_ranks(times.dt.strftime(spelling).take(order)).tolist() == order.tolist()


def test_offsets_quarters_and_mixed_spellings():
    assert time_ranks(pd.Series(["2024-01-01T10:00+05:00", "2024-01-01T06:00Z", None])).tolist() == [0, 1, -1]
    assert time_ranks(pd.Series(["Q1 2024", "2023-Q4", "2024Q2"])).tolist() == [1, 0, 2]
    assert time_ranks(pd.Series(["2024-03-01", "13/02/2024", "1 Jan 2024"])).tolist() == [2, 1, 0]
    assert time_ranks(pd.Series(["10", "9", "9.5"])).tolist() == [2, 0, 1]
    assert time_ranks(pd.Series([1.2024, 12.2023, 3.202, None])).tolist() == [2, 1, 0, -1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "02/01/2024"], "day first or month first"),
        (["24/01/15", "23/02/20"], "year first"),
        (["13/02/2024", "02/13/2024"], "not a date"),
        (["2024-01-01", "2024-13-01"], "'2024-13-01'"),
        (["2024-01-01", "today"], "'today'"),
        (["March", "April"], "not a date"),
        (["10:30", "11:30"], "not a date"),
    ],
)
def test_unclear_dates_are_refused(cells, message):
    with pytest.raises(RulewoodError, match=message):
        time_ranks(pd.Series(cells))


def test_the_latest_half_is_test_whatever_the_groups(workspace, table, tmp_path):
    day = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600) * 7 % 60, "D"))
    day[:60] = pd.NaT
    table = table.assign(day=day.dt.strftime("%d/%m/%Y"), shop=np.arange(600) // 6)
    table.to_csv(tmp_path / "rows.csv", index=False, na_rep="NA")
    added = workspace.add_model("m", tmp_path / "rows.csv", "churn", time_column="day", group_column="shop")
    assert (held_out(workspace) == (day >= "2024-01-31")).all()
    assert added.model.unused_columns["day"] == "the time column"
    assert added.model.holdout_basis["business"] == "split"
    notes = " ".join(added.model.notes)
    assert "from 31/01/2024 on" in notes
    assert "60 rows have no 'day'" in notes
    assert "share their 'shop'" in notes
    workspace.get_rules("m", max_rules=2)
    assert_one_meaning(workspace, "m", table, "churn")


@pytest.mark.parametrize(
    ("marks", "test_value", "expected"),
    [
        (["TRAIN", " Test", "hold-out", "training set"], None, [0, 1, 1, 0]),
        (["train", "valid"], None, [0, 1]),
        (["train", "valid", "test"], None, [0, 0, 1]),
        ([0.0, 1.0, None], "0", [1, 0, 0]),
        ([False, True], 1, [0, 1]),
        (["dev", "Later"], "later", [0, 1]),
    ],
)
def test_marks(marks, test_value, expected):
    assert find_test_rows(pd.Series(marks), test_value).tolist() == expected


def test_marked_rows_are_provided_and_their_repeats_counted(workspace, table):
    table = table.drop(columns="customer_id").dropna()
    rows = pd.concat([table, table[:7]]).assign(fold=np.arange(len(table) + 7) >= 400)
    added = workspace.add_model("m", rows, "churn", split_column="fold", test_value="true").model
    assert (held_out(workspace) == rows["fold"]).all()
    assert set(added.holdout_basis.values()) == {"provided"}
    assert added.unused_columns == {"fold": "the split column"}
    assert any(note.startswith("7 of the") for note in added.notes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split_column": "bit"}, "test_value"),
        ({"split_column": "bit", "test_value": 2}, "never holds"),
        ({"split_column": "one"}, "no row as Test"),
        ({"split_column": "gaps"}, "empty on 200 rows"),
        ({"split_column": "bit", "time_column": "tenure"}, "Give one"),
        ({"time_column": "tenure", "holdout": "rows.csv"}, "Give one"),
        ({"split_column": "bit", "group_column": "bit"}, "cannot be the id or the group"),
        ({"test_value": 1}, "Name that column"),
        ({"time_column": "churn"}, "is the target"),
        ({"time_column": "year"}, "fewer than two"),
        ({"time_column": "tenure", "feature_columns": ["tenure"]}, "one role"),
        ({"split_column": "leak", "test_value": True}, "lack two classes"),
    ],
)
def test_splits_that_make_no_sense(workspace, table, arguments, message):
    table = table.assign(bit=[0, 1] * 300, one="train", gaps=["train", "test", ""] * 200, year=2024)
    with pytest.raises(RulewoodError, match=message):
        workspace.add_model("m", table.assign(leak=table["churn"] == "Yes"), "churn", **arguments)
