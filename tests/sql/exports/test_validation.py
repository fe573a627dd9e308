"""The report's validation section, against figures counted here."""

import html
import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rulewood_sql import Workspace

DEBT = "debt<i>"


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    rng, n = np.random.default_rng(0), 1200
    sex = rng.choice(["f", "m"], n)
    rows = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n) // 60, "D"),
            "sex": sex,
            DEBT: rng.integers(0, 60, n) + 30 * (sex == "f"),
            "years": rng.integers(0, 20, n),
            "branch": rng.integers(0, 5, n),
        }
    )
    rows["bad"] = rng.logistic(size=n) < 0.06 * rows[DEBT] - 0.15 * rows["years"] - 2
    workspace = Workspace(tmp_path_factory.mktemp("workspace"))
    workspace.add_model(
        "m", rows, "bad", time_column="day", protected_columns=["sex"], exclude_columns=["branch"]
    )
    workspace.get_rules("m", engine="scorecard", max_conditions=1, monotone={DEBT: "up"}, base_score=600)
    page = Path(workspace.export_rules("m", "html").path).read_text("utf-8")
    return workspace.rulesets("m")[0], rows[n // 2 :], page


def part(page, heading):
    """The text under a heading, up to the next."""
    markup = re.split("<h[23]>", page.split(f"<h3>{heading}</h3>")[1])[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def test_points_and_ranking_are_those_of_the_test_rows(mined):
    card, test, page = mined
    assert "<i>" not in page
    for band in card.column_bands:
        assert f"{band.text} {band.scaled_points} " in part(page, "The points table")
    auc = roc_auc_score(test["bad"], -card.scaled_score(test))
    assert re.search(rf"AUC \S+ \(.*?\) {auc:.3f} \(", part(page, "Ranking and calibration"))
    assert f"{DEBT} never falls the settings Held to no direction: years" in part(page, "Directions")


def test_first_reasons_are_counted_on_flagged_rows(mined):
    card, test, page = mined
    flagged = test[card.flags(test)]
    firsts = Counter(reasons[0] for reasons in card.reasons(flagged))
    assert len(firsts) > 1
    for shown in (page, card.to_html(X_holdout=test)):
        for reason, count in firsts.items():
            assert f"{reason.text} {reason.points} {count} ({count / len(flagged):.1%})" in part(
                shown, "Reason codes"
            )


def test_the_data_and_settings_are_on_record(mined):
    data = part(mined[2], "Data and version")
    assert "Train 2020-01-01 to 2020-01-10; Test 2020-01-11 to 2020-01-20" in data
    assert (
        f"Columns offered {DEBT}, years Protected" in data and "sex protected" in data and "branch " in data
    )
    assert f"Rulewood {version('rulewood')}" in data
    assert '"total">max_conditions = 1<' in mined[2] and '"soft">seed = 0<' in mined[2]
