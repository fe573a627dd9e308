import shutil
from pathlib import Path

import pytest

from rulewood_sql import Workspace


@pytest.fixture
def stored(tmp_path):
    """A copy of the stored workspace, with the models `own` and `imported`."""
    return Workspace(shutil.copytree(Path(__file__).with_name("format_1") / "workspace", tmp_path / "stored"))
