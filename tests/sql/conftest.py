import os
import shutil
import socket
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


def local_spark(folder, master="local-cluster[2,1,1024]", more_settings=()):
    """A classic session on loopback, by default with two executor processes."""
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder),
        **dict(more_settings),
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


@pytest.fixture(scope="session")
def classic_spark(tmp_path_factory):
    """The suite's one JVM, which also serves Spark Connect on a free port."""
    if os.environ.get("CI") != "true" and not (find_spec("pyspark") and shutil.which("java")):
        pytest.skip("needs pyspark and Java")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        # The queries are too short to repay the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
    }
    with local_spark(tmp_path_factory.mktemp("spark"), "local[2]", settings) as session:
        yield session


@pytest.fixture(scope="session")
def spark_address(classic_spark):
    port = classic_spark.sparkContext.getConf().get("spark.connect.grpc.binding.port")
    return f"sc://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def spark(spark_address):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(spark_address).create()
    yield session
    session.stop()
