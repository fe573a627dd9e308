import pytest

from rulewood_sql import Workspace
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.operations.publishing import open_model
from rulewood_sql.store.folder import Store
from tests.sql.books.payments import NO_FEATURES, payments


@pytest.fixture(scope="session")
def paid(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("language"))
    workspace.add_model("pay", payments(), "fraud", exclude_columns=NO_FEATURES)
    return workspace


@pytest.fixture(scope="session")
def evidence(paid):
    return Evidence(open_model(Store(paid.folder), "pay"))
