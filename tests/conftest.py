import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import rulewood_sql

# Tests run on every core at once, where OpenMP threads that spin while waiting starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Without bytecode, each process that a test starts would compile pandas and scikit-learn anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real tables, which are not ours to commit."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real tables in ../shared/data are not here")
    return SHARED_DATA


@pytest.fixture(scope="session")
def real_table(shared_data):
    """Load a real table as X, y, X_test, y_test, with text columns as categories."""

    def load(name):
        table = pd.read_csv(shared_data / f"{name}.csv.gz")
        X = table.drop(columns=["label", "split"])
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        train = table["split"] == "train"
        return X[train], table["label"][train], X[~train], table["label"][~train]

    return load


@pytest.fixture
def stored(tmp_path):
    """A copy of the stored workspace, with the models `own` and `imported`."""
    released = Path(__file__).parent / "sql" / "store" / "format_1" / "workspace"
    return rulewood_sql.Workspace(shutil.copytree(released, tmp_path / "stored"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, but all the files that use Spark at once, so that it starts only once."""
    with_spark = {item.path for item in items if "spark" in item.fixturenames or "spark" in item.name}
    for item in items:
        group = "spark" if item.path in with_spark else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
