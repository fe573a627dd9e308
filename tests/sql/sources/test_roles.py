import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from rulewood import RulewoodError
from rulewood.frames.leakage import find_leakage
from rulewood.rules import InSet
from rulewood_server.cli.main import _as_option
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources.intake import take_in
from rulewood_sql.sources.planning import make_plan
from tests.sql.helpers import read

N = 1200


def plan_of(**columns):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.random(N), "y": random.integers(0, 2, N), **columns})
    return make_plan(take_in(AddModelSpec(rows, "y")))


def test_one_stop_names_every_column_in_the_commands_own_options():
    numbers = np.arange(N)
    with pytest.raises(RulewoodError) as raised:
        plan_of(
            ticket=[f"T{n % 300}" for n in numbers],
            user_id=numbers % 100,
            age=["old", *map(str, numbers[1:] % 70)],
        )
    message = raised.value.message(_as_option)
    for advice in (
        "--group-column ticket",
        "--label-column ticket --label-column user_id",
        "--feature ticket --feature user_id",
        "--drop ticket --drop user_id",
        "--drop age",
    ):
        assert advice in message
    assert "_columns" not in message


def test_namesakes_counts_and_times_of_day_do_not_stop():
    numbers = np.arange(N)
    counts = ["CUSTOMER_ID_NB_TX_7DAY", "card_id_count", "n_device_id", "DAYS_ID_PUBLISH"]
    plan = plan_of(
        name=[f"Person {n % (N - 9)}" for n in numbers],
        remark=[f"Lane blocked near exit {n % 700} - accident" for n in numbers],
        pidnum=numbers * 37,
        at=[f"{n % 24}:{n % 59:02}" for n in numbers // 2],
        **dict.fromkeys(counts, numbers % 40),
    )
    assert plan.unused_columns == dict.fromkeys(["name", "remark", "pidnum"], "id-like") | {
        "at": "a time of day"
    }


@pytest.mark.parametrize("name", ["account_id", "risk_id", "unique_id", "id_number"])
def test_a_few_busy_accounts_still_stop(name):
    with pytest.raises(RulewoodError, match=f"group_column='{name}'"):
        plan_of(**{name: [f"A{n if n > 60 else n % 3}" for n in range(N)]})


@pytest.mark.parametrize(
    ("form", "spell"),
    [("frame", float), ("csv", "{}.0".format), ("csv", "{:03}".format), ("folder", int)],
)
def test_codes_are_listed_and_every_reader_agrees(workspace, tmp_path, form, spell):
    random = np.random.default_rng(0)
    codes = random.integers(1, 13, N)
    risky = np.isin(codes, [2, 7, 11]) & (np.arange(N) >= 20)
    rows = pd.DataFrame({"store": list(map(spell, codes)), "y": risky ^ (random.random(N) < 0.1)})
    rows["x"] = random.random(N)
    if form != "folder":
        rows.loc[:19, "store"] = None
    data = batch = rows
    if form == "csv":
        rows.to_csv(data := tmp_path / "rows.csv", index=False)
        batch = data
    elif form == "folder":
        (data := tmp_path / "rows").mkdir()
        rows.to_parquet(data / "0.parquet")
    workspace.add_model("m", data, "y", label_columns="store")
    workspace.get_rules("m", engine="sequential")
    (ruleset,) = workspace.rulesets("m")
    rule = ruleset.rules[0]
    (condition,) = rule.conditions
    assert isinstance(condition, InSet)
    assert ".0" not in rule.text
    expected = np.isin(codes, [2, 7, 11]) & rows["store"].notna()
    workspace.score_data("m", batch, batch="new")
    sql = read(workspace, "SELECT sql FROM m__rules ORDER BY rank")[0]["sql"]
    selected = read(workspace, f"SELECT row_id FROM m__rows WHERE {sql} AND row_id < {N} ORDER BY 1")
    fired = read(
        workspace,
        f"SELECT row_id - {N} AS row_id FROM m__decisions WHERE flagged AND row_id >= {N} ORDER BY 1",
    )
    assert selected == fired == [{"row_id": row} for row in np.flatnonzero(expected)]
    for code, flagged in ((spell(7), True), (7, True), (spell(8), False), (99, False)):
        explained = workspace.explain_row("m", values={"store": code, "x": 0.5})
        assert f"Sets that flag the row: {flagged:d} of 1" in explained.message


def test_a_column_that_cannot_be_labels_is_refused(workspace):
    rows = pd.DataFrame({"store": np.arange(N) % 9, "y": np.arange(N) % 2})
    model = LGBMClassifier(n_estimators=2, verbose=-1).fit(rows[["store"]], rows["y"])
    rows["day"] = pd.Timestamp("2024-01-01")
    for name, cause in {"store": "as a number", "day": "times", "y": "is the target", "stor": "mean"}.items():
        with pytest.raises(RulewoodError, match=cause):
            workspace.add_model("m", rows, "y", model=model, label_columns=[name])


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("unused", [np.nan, 0.0, "?"])
def test_a_column_in_use_for_nearly_one_class_leaks(rate, unused):
    labels = (np.arange(2000) < 2000 * rate).astype(int)
    amounts = pd.Series(np.random.default_rng(0).normal(size=2000))
    amounts = amounts.map(lambda amount: f"B{amount:.0f}") if unused == "?" else amounts

    def found(in_class, elsewhere):
        used = np.arange(2000) % 100 < np.where(labels, in_class, elsewhere)
        return find_leakage(amounts.where(used, unused).to_frame("paid"), ["paid"], labels, ["no", "yes"])

    assert "90% of class 'yes' and 2.0% of the rest" in found(90, 2)["paid"]
    assert "paid" in found(98, 10)
    assert found(80, 15) == {}


def test_a_few_rows_prove_no_leak():
    labels = (np.arange(100) < 2).astype(int)
    assert find_leakage(pd.DataFrame({"paid": labels * 5.0}), ["paid"], labels, [0, 1]) == {}


def test_get_rules_opens_with_a_leak_only_if_a_rule_uses_it(workspace):
    random = np.random.default_rng(0)
    saved = random.random(N) < 0.4
    boat = np.where(random.random(N) < np.where(saved, 0.93, 0.02), random.integers(1, 16, N), np.nan)
    workspace.add_model("m", pd.DataFrame({"boat": boat, "x": random.normal(saved), "y": saved}), "y")
    for cached in (False, True):
        result = workspace.get_rules("m", engine="sequential")
        assert result.cached == cached
        assert "'boat' is filled in for" in result.message[:120]
    assert "away" not in workspace.get_rules("m", engine="sequential", exclude_columns=["boat"]).message


@pytest.mark.parametrize("gap", ["   ", "\t"])
def test_columns_lined_up_with_spaces_are_read_unless_a_cell_is_empty(tmp_path, gap):
    header, rows = f"a   b   c   y{gap}car", [f'{n:3}   2.5   7   {n % 2}{gap}"ford  t"' for n in range(30)]
    (file := tmp_path / "rows.data").write_text("\n".join([header, *rows]))
    frame = take_in(AddModelSpec(file, "y")).frame
    assert frame.iloc[29].to_dict() == {"a": 29, "b": 2.5, "c": 7, "y": 1, "car": "ford  t"}
    file.write_text("\n".join([header, *rows, rows[0].replace("2.5", "   ")]).replace("\t", "   "))
    with pytest.raises(RulewoodError, match="lined up with spaces"):
        take_in(AddModelSpec(file, "y"))


def test_numbered_answers_are_not_taken_for_spoiled_numbers():
    plan = plan_of(status=["1. Single", "2. Married"] * (N // 2), boat=["1", "2", "3", "D"] * (N // 4))
    assert [note.split()[0] for note in plan.notes if "not numbers" in note] == ["'boat'"]
