import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.mine import _directions
from rulewood_sql import Workspace


def test_a_workspace_keeps_directions_and_lets_no_computed_column_round_them(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": rng.uniform(1, 9, 900), "income": rng.uniform(1, 9, 900)})
    rows["grade"] = rng.choice(["low", "mid", "high"], 900)
    rows["bad"] = (rows.debt - rows.income + 4 * (rows.grade == "high") + rng.logistic(size=900) > 3) * 1
    workspace = Workspace(tmp_path)
    workspace.add_model(
        "m",
        rows,
        target="bad",
        derive={"load": "debt / income"},
        ordered_columns={"grade": ["low", "mid", "high"]},
    )
    with pytest.raises(RulewoodError, match=r"'income'.* through 'load'"):
        workspace.get_rules("m", monotone={"income": "down"})
    with pytest.raises(RulewoodError, match="monotone names 'incom', which is not a column"):
        workspace.get_rules("m", monotone={"incom": "down"})
    answer = workspace.get_rules(
        "m", engine="scorecard", monotone={"income": "down", "grade": "auto"}, exclude_columns=["load"]
    )
    assert any("only goes up with grade" in note for note in answer.notes)


def test_the_command_line_reads_directions():
    assert _directions(["auto"]) == "auto" and _directions([]) is None
    assert _directions(["a=b=up", "debt = auto"]) == {"a=b": "up", "debt": "auto"}
    for wrong in (["debt"], ["auto", "debt=up"], ["debt=up", "debt=down"]):
        with pytest.raises(RulewoodError, match="--monotone"):
            _directions(wrong)
