"""A Mac without libomp, simulated by failing the import with the loader's message."""

import builtins

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from rulewood import extract_rules
from rulewood.errors import RulewoodError
from rulewood.models import load_model_file

X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
Y = (X["x"] > 0).astype(int)
LOADER = "dlopen(/site-packages/lib.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib"
ADVICE = "XGBoost Library could not be loaded. Mac OSX users: Run `brew install libomp`. Error message(s): "


def fail_imports(monkeypatch, cause):
    errors = {"lightgbm": OSError(cause), "xgboost": xgboost.core.XGBoostError(f"{ADVICE}{[cause]}")}
    real = builtins.__import__

    def failing(name, globals=None, locals=None, fromlist=(), level=0):
        if level == 0 and (error := errors.get(name.partition(".")[0])):
            raise error
        return real(name, globals, locals, fromlist, level)

    monkeypatch.setattr(builtins, "__import__", failing)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    light = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1).fit(X, Y)
    light.booster_.save_model(folder / "light.txt")
    joblib.dump(light, folder / "light.pkl")
    xgboost.XGBClassifier(n_estimators=1).fit(X, Y).save_model(folder / "xg.json")
    return folder


@pytest.mark.parametrize("name", ["light.txt", "light.pkl", "xg.json"])
def test_loading_names_libomp(saved, name, monkeypatch):
    fail_imports(monkeypatch, LOADER)
    with pytest.raises(RulewoodError, match=r"this Mac lacks\. Run `brew install libomp`"):
        load_model_file(saved / name, allow_pickle=True)


def test_training_names_libomp(monkeypatch):
    fail_imports(monkeypatch, LOADER)
    with pytest.raises(RulewoodError, match="brew install libomp"):
        extract_rules(None, X, Y)


def test_another_cause_is_not_blamed_on_libomp(saved, monkeypatch):
    fail_imports(monkeypatch, "incompatible architecture")
    with pytest.raises(RulewoodError) as raised:
        load_model_file(saved / "xg.json")
    assert "this Mac lacks" not in str(raised.value)
