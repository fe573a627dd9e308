"""Models as teams store them: in MLflow folders, among metadata, and by other versions."""

import json
import pickle
import struct
import zlib

import numpy as np
import pytest
import sklearn
import skops.io
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulewoodError
from rulewood.models import load_model_file

X = np.random.default_rng(0).normal(size=(200, 3))
y = X[:, 0] + np.random.default_rng(1).normal(size=200) > 0


def tree(depth=3):
    return DecisionTreeClassifier(max_depth=depth, random_state=0)


@pytest.fixture
def load(tmp_path):
    def load(saved):
        (tmp_path / "model").write_bytes(saved if isinstance(saved, bytes) else pickle.dumps(saved))
        return load_model_file(tmp_path / "model", allow_pickle=True)

    return load


def test_an_mlflow_folder_gives_its_model_and_its_pickle_only_when_trusted(tmp_path):
    with pytest.raises(RulewoodError, match="without an MLmodel"):
        load_model_file(tmp_path)
    (tmp_path / "MLmodel").write_text("flavors: {}\n")
    with pytest.raises(RulewoodError, match=r"pyfunc\.load_model"):
        load_model_file(tmp_path)
    model = tree().fit(X, y)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    with pytest.raises(RulewoodError, match="allow_pickle=True"):
        load_model_file(tmp_path)
    assert (load_model_file(tmp_path, allow_pickle=True).apply(X) == model.apply(X)).all()


def test_the_server_takes_an_mlflow_folder_only_with_its_file_inside(tmp_path):
    from rulewood_server.runtime.paths import DataFolders

    for folder in (tmp_path / "data" / "run", tmp_path / "data" / "linked", tmp_path / "outside"):
        folder.mkdir(parents=True)
        (folder / "MLmodel").touch()
    (tmp_path / "data/run/model.lgb").touch()
    (tmp_path / "outside/model.lgb").touch()
    (tmp_path / "data/linked/model.lgb").symlink_to(tmp_path / "outside/model.lgb")
    folders = DataFolders([tmp_path / "data"])
    assert folders.resolve_model("run") == (tmp_path / "data/run/model.lgb").resolve()
    for path in ("linked", "../outside"):
        with pytest.raises(RulewoodError, match="outside the data folders"):
            folders.resolve_model(path)


def test_models_among_metadata(load):
    folds = [tree(depth).fit(X, y) for depth in (1, 2, 3)]
    assert load({"features": ["a", "b", "c"], "model": folds[1], "auc": 0.7}).max_depth == 2
    for saved in (folds, {"models": folds, "seed": 1}, {f"fold_{at}": one for at, one in enumerate(folds)}):
        assert [one.max_depth for one in load(saved)] == [1, 2, 3]
    moved = load({"model": folds[2], "threshold": 0.85}).predict(X)
    assert (moved == (folds[2].predict_proba(X)[:, 1] >= 0.85)).all() and (moved != folds[2].predict(X)).any()
    for saved, message in (
        ({"model": folds[0], "scaler": StandardScaler().fit(X)}, "holds 'scaler'"),
        ({"churn": folds[0], "fraud": folds[1]}, "'churn', 'fraud'"),
        ({"model": folds[0], "threshold": 40}, "not one probability"),
        ({"auc": 0.7}, "no model"),
    ):
        with pytest.raises(RulewoodError, match=message):
            load(saved)


def test_formats_that_cannot_be_loaded_are_named(load):
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (b"reg:squarederror", b"gbtree"))
    for start in (b"", b"binf"):
        with pytest.raises(RulewoodError, match=r"old binary format.*save_model"):
            load(start + bytes(136) + names + bytes(40))
    dump = LGBMClassifier(n_estimators=1, verbose=-1).fit(X, y).booster_.dump_model()
    with pytest.raises(RulewoodError, match=r"dump_model.*save_model"):
        load(json.dumps(dump).encode())


def test_a_failed_load_names_both_versions(load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.4.9")
        content = pickle.dumps([tree().fit(X, y), StandardScaler()], protocol=2)
    for lost in (b"StandardScaler", b"DecisionTreeClassifier"):  # After a first warning, and before any.
        with pytest.raises(RulewoodError, match=rf"1\.4\.9, and this is {sklearn.__version__}.*==1\.4\.9"):
            load(zlib.compress(content.replace(lost, b"Gone")))


def test_a_model_that_loads_but_lacks_a_newer_attribute_names_both_versions(load, monkeypatch):
    model = make_pipeline(StandardScaler(), tree()).fit(X, y)
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.4.9")
        whole = pickle.dumps(model)
        del model[0].scale_
        lacking = pickle.dumps(model)
    assert load(whole).predict(X).any()
    with pytest.raises(RulewoodError, match=r"scale_.*saved by scikit-learn 1\.4\.9"):
        load(lacking)


@pytest.mark.skipif(hasattr(AdaBoostClassifier, "_boost_real"), reason="this version still has SAMME.R")
def test_a_model_whose_meaning_changed_is_refused(load):
    model = AdaBoostClassifier(n_estimators=2).fit(X, y)
    model.algorithm = "SAMME.R"
    with pytest.raises(RulewoodError, match=r"SAMME\.R"):
        load({"model": model})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_skops_takes_wrappers_and_models_without_trees(load):
    for model in (
        CalibratedClassifierCV(tree(), cv=2),
        FixedThresholdClassifier(tree(), threshold=0.8),
        TunedThresholdClassifierCV(tree(), cv=2, thresholds=5),
        VotingClassifier([("tree", tree()), ("linear", LogisticRegression())]),
        StackingClassifier([("tree", tree())], cv=2),
        MLPClassifier(3, max_iter=2),
        SVC(),
    ):
        assert (load(skops.io.dumps(model.fit(X, y))).predict(X) == model.predict(X)).all()


def test_damaged_trees_are_found_inside_wrappers(load):
    model = CalibratedClassifierCV(tree(), cv=2).fit(X, y)
    model.calibrated_classifiers_[1].estimator.tree_.children_left[0] = 9999
    with pytest.raises(RulewoodError, match="damaged: a split"):
        load(skops.io.dumps(model))
