import os
import shutil
import sys
from importlib.util import find_spec

import pytest

from rulewood_sql import Workspace
from tests.sql.helpers import customers


@pytest.fixture
def workspace(tmp_path):
    # Characters that mean something to SQL, to a glob and to Hive partitioning.
    return Workspace(tmp_path / "it's [a] kind=folder")


@pytest.fixture
def table():
    return customers()


@pytest.fixture
def churn(workspace, table):
    """A workspace with one model and its default rules."""
    workspace.add_model("churn", table, "churn")
    workspace.get_rules("churn")
    return workspace


def local_spark(folder):
    """A session with two executor processes, so that nothing can lean on sharing the driver's memory."""
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder),
    }
    return SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if os.environ.get("CI") != "true" and not (find_spec("pyspark") and shutil.which("java")):
        pytest.skip("needs pyspark and Java")
    session = local_spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()
