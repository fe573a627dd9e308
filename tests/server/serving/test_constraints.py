"""Directions and safe blanks, in one call and in one command."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd

from rulewood_sql import Workspace
from tests.server.serving.test_mcp import serving


def test_a_host_and_the_command_line_get_the_same_constrained_card(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": random.integers(0, 100, 1500), "late": random.poisson(1, 1500)})
    odds = rows.debt / 25 + 3 * rows.debt.between(10, 25) + rows.late
    # Left free, a card would follow the bump in debt, and reward a blank.
    blank = random.random(1500) < 0.15
    rows["bad"] = ((odds + random.logistic(size=1500) > 5) & ~blank).astype(int)
    rows["late"] = rows.late.mask(blank)
    rows.to_csv(tmp_path / "loans.csv", index=False)
    with serving(tmp_path / "workspace", "--data-dir", tmp_path) as session:
        session.call("add_model", name="loans", data="loans.csv", target="bad")
        constraints = {"monotone": {"debt": "up"}, "settings": {"missing_never_helps": True}}
        [served] = session.call("get_rules", model="loans", engine="scorecard", **constraints)["rulesets"]

    options = "--target bad --engine scorecard --monotone debt=up --set missing_never_helps=true --json"
    command = [sys.executable, "-m", "rulewood_server", "mine", "loans.csv", "--workspace", "workspace"]
    [printed] = json.loads(subprocess.check_output([*command, *options.split()], cwd=tmp_path))["rulesets"]
    assert printed["ruleset_id"] == served["ruleset_id"]

    [card] = Workspace(tmp_path / "workspace").rulesets("loans")
    rises = np.diff([card.score(rows.assign(debt=debt)) for debt in range(0, 100, 3)], axis=0)
    assert rises.min() == 0 < rises.max()
    assert (card.score(rows.assign(late=np.nan)) >= card.score(rows)).all()
