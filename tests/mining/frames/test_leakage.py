import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig, extract_rules, mine_rules
from rulewood.notes import code_of


def warnings_of(ruleset):
    return [note for note in ruleset.notes if code_of(note) == "target_leakage"]


@pytest.mark.parametrize("leaks", [True, False])
def test_a_library_user_is_warned_of_a_leaking_column_that_rules_use(tmp_path, leaks):
    from sklearn.ensemble import RandomForestClassifier

    random = np.random.default_rng(0)
    X = pd.DataFrame({"amount": random.normal(size=600), "refund": random.random(600)})
    y = random.random(600) < np.where(X["amount"] > 0.5, 0.7, 0.1)
    if leaks:
        X["refund"] *= y
    model = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, y)
    given = {"config": RulesConfig(engine="sequential"), "cache_dir": tmp_path}
    mined, cached = extract_rules(model, X, y, **given), mine_rules(model, X, y, **given)
    assert mined.rules and cached.cached
    assert warnings_of(mined) == warnings_of(cached.rulesets[0])
    assert ["'refund'" in note for note in warnings_of(mined)] == [True] * leaks
    assert ("gives the target away" in str(cached)) == leaks
