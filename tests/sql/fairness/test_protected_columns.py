import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from tests.sql.fairness.applicants import applicants

ROLES = {"target": "bad", "split_column": "part"}


def test_what_is_computed_from_a_protected_column_is_in_no_model_or_rule(tmp_path):
    workspace = Workspace(tmp_path)
    derive = {"is_b": "race = 'b'", "b_debt": "CASE WHEN is_b THEN debt ELSE 0 END", "twice": "2 * debt"}
    model = workspace.add_model("m", applicants(800), protected_columns="race", derive=derive, **ROLES).model
    assert model.protected_columns == ["race"]
    assert set(model.unused_columns) == {"race", "is_b", "b_debt", "part"}
    for where in ("race = 'b'", "lower(race) LIKE 'b%' OR debt > 3", "b_debt > 5"):
        with pytest.raises(RulewoodError, match="protected"):
            workspace.test_rule("m", where)
        with pytest.raises(RulewoodError, match="protected"):
            workspace.save_rules("m", "book", [{"name": "r", "where": where}])


def test_an_unknown_protected_column_is_named(tmp_path):
    with pytest.raises(RulewoodError, match=r"protected_columns names 'rase'.*Did you mean 'race'"):
        Workspace(tmp_path).add_model("m", applicants(200), protected_columns=["rase"], **ROLES)


def test_no_history_of_a_protected_column_is_a_feature(tmp_path):
    rows = applicants(400).drop(columns="part")
    rows = rows.assign(time=pd.date_range("2024-01-01", periods=400, freq="h"), branch=rows.index % 9)
    derive = {"usual": "mean(age) by branch", "peers": "count by branch, race", "loud": "AGE * 2"}
    workspace = Workspace(tmp_path)
    roles = {"time_column": "time", "entity_columns": ["branch"], "protected_columns": ["age", "race"]}
    workspace.add_model("m", rows, "bad", derive=derive, **roles)
    workspace.get_rules("m", engine="sequential")
    [ruleset] = workspace.rulesets("m")
    words = {word for name in ruleset.feature_columns for word in name.split("_")}
    assert "debt" in words and words.isdisjoint(["age", "race", *derive])
