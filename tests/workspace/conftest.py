import pytest

from rulewood_sql import Workspace
from tests.workspace.helpers import customers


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
