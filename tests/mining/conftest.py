import pytest

from tests.mining import tables


@pytest.fixture(scope="session")
def graded():
    return tables.graded()


@pytest.fixture(scope="session")
def planted():
    return tables.planted()
