"""The most value within an alert budget, in one call and in one command."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.server.serving.test_mcp import serving


def test_the_most_fraud_value_within_a_budget(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"amount": random.integers(1, 1000, 4000), "risk": random.random(4000)})
    rows["fraud"] = (random.random(4000) < np.where(rows["risk"] > 0.9, 0.7, 0.01)).astype(int)
    rows.to_csv(tmp_path / "cards.csv", index=False)
    with serving(tmp_path / "workspace", "--data-dir", tmp_path) as session:
        session.call("add_model", name="cards", data="cards.csv", target="fraud")
        money = {"value_column": "amount", "alert_budget": 0.02}
        answer = session.call("get_rules", model="cards", engine=["sequential", "scorecard"], **money)
        caught = """
            SELECT count(*), sum(amount * fraud) FROM cards__decisions JOIN cards__rows USING (row_id)
            WHERE flagged AND engine = '{}' AND split = '{}'"""
        for card in answer["rulesets"]:
            assert card["train"]["flagged"] <= 0.02 * card["train"]["rows"]
            for side in ("train", "test"):
                [[flagged, value]] = session.rows(caught.format(card["engine"], side))
                assert (flagged, value or 0) == (
                    card[side]["flagged"],
                    pytest.approx(card[side]["net_value"]),
                )
    listed = answer["rulesets"][0]["test"]
    # Risky rows taken without regard to their amount would bring 350 each.
    assert listed["net_value"] / listed["flagged"] > 450
    assert "'amount' is also a feature of the model, and rules use it" in answer["notes"][0]

    options = (
        "--target fraud --value-column amount --alert-budget 0.02 --engine sequential --engine scorecard"
    )
    command = [sys.executable, "-m", "rulewood_server", "mine", "cards.csv", "--workspace", "workspace"]
    text = subprocess.check_output([*command, *options.split()], cwd=tmp_path, encoding="utf-8")
    assert f"net value on Test is {listed['net_value']:,.2f}" in text
    assert f"flagged from a score of {answer['rulesets'][1]['score_cutoff']}" in text and "points" in text
