import json
import pickle

import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig, measure_holdout
from rulewood.notes import Note, of_sample
from rulewood.rules import Interval, Rule, RuleSet

RULE = Rule((Interval("x", 0.5, None),), 1)


def one_set(engine="sequential", ordered=True, **fields):
    return RuleSet("0" * 12, "business", engine, 1, (RULE,), ordered, feature_columns=("x",), **fields)


def test_notes_are_strings_that_keep_their_codes():
    ruleset = one_set(notes=(Note("One.", "split"), "Two."))
    assert json.loads(ruleset.to_json())["notes"] == ["One.", "Two."]
    for copy in (RuleSet.from_json(ruleset.to_json()), pickle.loads(pickle.dumps(ruleset))):
        assert (copy.notes, copy.note_codes) == (("One.", "Two."), ("split", ""))


def test_new_test_rows_drop_notes_by_their_code_and_not_their_words():
    notes = (*of_sample([Note("Reworded.", "repeated_rows")]), Note("So.", "split"), "Names the Test rows.")
    ruleset = RuleSet.from_json(one_set(notes=notes, match_rates=(1.0, 0.0)).to_json())
    rows = pd.DataFrame({"x": np.linspace(0, 1, 50)})
    assert measure_holdout(ruleset, rows, np.arange(50) // 25).notes == ("Names the Test rows.",)


def test_only_counts_of_rows_are_marked_as_a_samples_and_only_once():
    notes = of_sample(of_sample([Note("Some rows.", "unlabelled_rows"), "3 is a digit."]))
    assert notes == ("In the sample: Some rows.", "3 is a digit.")


def test_a_set_stores_its_own_settings_and_loads_whatever_became_of_the_others():
    config = RulesConfig(engine="scorecard", max_rules=7, max_points=9, alpha=0.01)
    ruleset = one_set("scorecard", config=config)
    stored = json.loads(ruleset.to_json())
    assert not {"stumps", "ripper", "duplicates", "class_workers"} & stored["config"].keys()
    stored["config"] |= {"stumps": {"since_renamed": 1}, "a_former_group": {}}
    assert RuleSet.from_json(json.dumps(stored)).config == config
    manual = json.loads(one_set("manual").to_json())["config"]
    assert manual.keys() == {"min_test_rows", "wilson", "value", "text"}


@pytest.mark.parametrize(
    ("fields", "shape"),
    [
        ({"ordered": False}, "any_of"),
        ({}, "first_match"),
        ({"ordered": False, "score_cutoff": 0}, "scorecard"),
    ],
)
def test_a_set_states_its_shape_also_when_its_json_does_not(fields, shape):
    stored = json.loads(one_set(**fields).to_json())
    assert stored.pop("shape") == shape == RuleSet.from_json(json.dumps(stored)).shape
