import os
from pathlib import Path

import pandas as pd
import pytest

# Tests run on every core at once, where OpenMP threads that spin while waiting starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, but all of tests/warehouse at once, so that Spark starts only once."""
    for item in items:
        file = item.nodeid.partition("::")[0]
        item.add_marker(
            pytest.mark.xdist_group("warehouse" if item.path.parent.name == "warehouse" else file)
        )
