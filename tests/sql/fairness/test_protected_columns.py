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
