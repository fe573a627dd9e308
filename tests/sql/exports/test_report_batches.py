"""The report's section on batches, against counts made with pandas."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from rulewood.formatting import percent
from rulewood.report.batches import SetOnBatch, ShownBatch, finding, unfolded
from rulewood_sql import Workspace

AMOUNT = "amount<b>"


def month(number, n=2000):
    random = np.random.default_rng(number)
    days = pd.to_timedelta(np.sort(random.random(n)) * 28, unit="D").round("s")
    rows = pd.DataFrame(
        {
            "time": pd.Timestamp("2025-01-06") + pd.Timedelta(days=28 * number) + days,
            AMOUNT: random.lognormal(3, 1, n).round(2),
            "age": random.integers(0, 100, n),
        }
    )
    return rows.assign(fraud=random.random(n) < np.where(rows[AMOUNT] > 80, 0.7, 0.02))


def batches():
    attack, cents = month(4), month(3)
    attack["fraud"] |= attack["age"] > 90
    cents[AMOUNT] *= 100
    return {"attack": attack, "clean": month(2), "fresh": month(5).drop(columns="fraud"), "cents": cents}


def scored(folder, timed):
    workspace = Workspace(folder)
    rows = pd.concat([month(0), month(1)], ignore_index=True)
    if timed:
        workspace.add_model("pay", rows, "fraud", time_column="time", test_from="2025-02-03")
    else:
        workspace.add_model("pay", rows.drop(columns="time"), "fraud")
    workspace.save_rules("pay", "live", [{"name": "dear", "where": f'"{AMOUNT}" > 80'}])
    assert "Batches over time" not in workspace.report("pay")
    for name, batch in batches().items():
        workspace.score_data("pay", batch if timed else batch.drop(columns="time"), name)
    return workspace


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return scored(tmp_path_factory.mktemp("pay"), timed=True).report("pay")


def section(page):
    return page[page.index("Batches over time") :].split("</table>")[0]


def table(page):
    rows = [re.findall(r"<td.*?>(.*?)</td>", row, re.S) for row in section(page).split("<tr>")[2:]]
    return {re.match("<b>(.*?)</b>", cells[0])[1]: cells[1:] for cells in rows}


def text(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


def test_each_batch_has_its_own_rates_in_the_order_of_time(page):
    shown = table(page)
    assert list(shown) == ["fresh", "attack", "cents", "clean"]
    for name, rows in batches().items():
        flagged, rates = rows[AMOUNT] > 80, ["\N{EN DASH}"] * 3
        if "fraud" in rows:
            fraud = rows["fraud"]
            rates = [percent(each.mean()) for each in (fraud[flagged], flagged[fraud], fraud)]
        assert [text(cell) for cell in shown[name][:4]] == [percent(flagged.mean()), *rates]


def test_alarms_are_marked_with_the_columns_behind_them(page):
    marked = {name: ["bad" in cell for cell in cells[:4]] for name, cells in table(page).items()}
    assert marked["attack"] == [False, False, True, True]
    assert marked["cents"] == [True, True, True, False]
    assert not any(marked["clean"] + marked["fresh"])
    assert f"{AMOUNT} rescaled" in text(table(page)["cents"][4])
    assert "Alarm in 'attack': recall down, base rate up." in text(section(page))
    assert "'fresh' has no labels" in text(section(page))
    assert text(page).count("about 100 times") == 1
    assert AMOUNT not in page


def test_charts_place_test_first_and_leave_out_what_has_no_labels(page):
    def places(kind):
        paths = re.findall(f'class="rate {kind}" d="(.*?)"', section(page))
        return [[int(x) for x in re.findall(r"M(\d+)\.5", path)] for path in paths]

    assert places("dots") == [[0, 1, 2, 3, 4], *[[0, 1, 2, 3]] * 3]
    assert places("alarms") == [[2], [2], [2, 3], [3]]


def test_batches_without_times_stay_as_scored_and_a_later_page_follows_each_change(tmp_path):
    workspace = scored(tmp_path, timed=False)
    before = table(workspace.report("pay"))
    assert list(before)[::-1] == list(batches())

    mended = month(3).drop(columns="time")
    workspace.score_data("pay", mended, "cents", replace=True)
    after = table(workspace.report("pay"))
    assert after["cents"][0] == percent((mended[AMOUNT] > 80).mean())
    assert after["attack"] == before["attack"]

    workspace.save_rules("pay", "live", [{"name": "old", "where": "age > 90"}])
    assert text(table(workspace.report("pay"))["cents"][0]) == percent((mended["age"] > 90).mean())


def test_a_long_list_keeps_its_alarms_in_sight():
    history = [ShownBatch(str(at), 9, 9, {"id": SetOnBatch({}, int(at in (5, 98)))}) for at in range(100)]
    assert [batch.name for batch in unfolded(history, "id")] == ["99", "98", "97", "96", "5"]
    assert finding(history, "id").startswith(
        "The last batch, '99', has no alarm. Alarm in '98': drift in 1 rule."
    )
