"""A dataset's features, scores and split source do not depend on each other."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulesConfig, RulewoodError, read_model
from rulewood.dataset import Scores, build_dataset
from rulewood.frames.features import Feature
from rulewood.mine import mine_dataset
from rulewood.models.storage import load_ensemble, load_split_source, save_split_source

X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
LABELS, DECISIONS = (X.a > 0).to_numpy(int), (X.b > 0.5).to_numpy(int)


@pytest.mark.parametrize("engine", ["ripper", "sequential"])
def test_rules_mirror_scores_that_no_tree_gave(engine):
    dataset = build_dataset(None, X, LABELS)
    scores = Scores((0, 1), np.eye(2)[DECISIONS].__getitem__)
    dataset = replace(dataset, train=replace(dataset.train, scores=scores))
    if engine == "sequential":
        trees = read_model(DecisionTreeClassifier().fit(X, 2 * LABELS + DECISIONS), X)
        dataset = replace(dataset, split_source=trees)
    [ruleset] = mine_dataset(dataset, RulesConfig(engine=engine, kind="model")).rulesets
    assert {condition.column for rule in ruleset for condition in rule.conditions} == {"b"}


def test_features_are_stored_without_trees(tmp_path):
    features = (Feature("beat", "series"),)
    save_split_source(features, None, tmp_path / "new")
    # The first release stored these as an ensemble of no trees.
    header = {
        "library": "none",
        "task": "classifier",
        "classes": [],
        "digest": "0",
        "tests": [],
        "by_name": True,
    }
    header["features"] = [{"name": "beat", "kind": "series"}]
    encoded = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    np.savez(tmp_path / "old.npz", format_version=1, header=encoded, tree_start=[0], left=[])
    for name in ("new", "old.npz"):
        assert load_split_source(tmp_path / name) == (features, None)
        with pytest.raises(RulewoodError, match="no trees"):
            load_ensemble(tmp_path / name)
