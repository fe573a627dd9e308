import gc
import os
import shutil
import sys
from pathlib import Path

import pytest

# These come before any library is loaded. Tests run on every core at once, so more threads would only spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without bytecode, each process that a test starts would compile pandas and scikit-learn anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A workspace flushes every file that it writes, and in memory that takes no time.
if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 << 30:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")
# Imports make a great many objects and no garbage.
gc.set_threshold(50_000)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
START_PROCESSES = ("tests/server/", "tests/sql/store/", "tests/test_")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real tables, which are not ours to commit."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real tables in ../shared/data are not here")
    return SHARED_DATA


@pytest.fixture(scope="session")
def real_table(shared_data):
    """Load a real table as X, y, X_test, y_test, with text columns as categories."""
    import pandas as pd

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
    from rulewood_sql import Workspace

    released = Path(__file__).parent / "sql" / "store" / "format_1" / "workspace"
    return Workspace(shutil.copytree(released, tmp_path / "stored"))


@pytest.fixture(scope="session")
def is_long(request):
    """Whether a check that repeats a trial is to run in full."""
    return request.config.getoption("--long")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="repeat the slow trials in full, as .ci/run does")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, but all the files that use Spark at once, so that it starts only once.

    The longest groups go first, so that no worker is left alone with one at the end.
    """
    with_spark = {item.path for item in items if "spark" in item.fixturenames or "spark" in item.name}
    for item in items:
        group = "spark" if item.path in with_spark else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: (item.path not in with_spark, not item.nodeid.startswith(START_PROCESSES)))
