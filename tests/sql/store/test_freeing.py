import errno
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from rulewood_sql.store.folder import Store
from tests.sql.helpers import customers, read


def used_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def fill_disk(monkeypatch, folder, *, database_bytes):
    """Leave no free byte. A file needs its own size, and a new database `database_bytes`."""
    size, write_bytes, new_scratch = used_bytes(folder), Path.write_bytes, Store.new_scratch

    def need(n_bytes):
        if used_bytes(folder) + n_bytes > size:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", lambda path, data: need(len(data)) or write_bytes(path, data))
    monkeypatch.setattr(Store, "new_scratch", lambda store: need(database_bytes) or new_scratch(store))


@pytest.fixture
def three(churn):
    for seed, name in enumerate(["second", "third"], 1):
        churn.add_model(name, customers(seed=seed), "churn")
    return churn


def test_removing_a_model_frees_a_full_disk(three, monkeypatch):
    rules = read(three, "FROM churn__rules")
    fill_disk(monkeypatch, three.folder, database_bytes=1000)
    assert three.remove_model("second").message == "Removed 'second' and its tables."
    assert len(list((three.folder / "models").iterdir())) == 2
    assert read(three, "FROM churn__rules") == rules


def test_models_can_be_removed_until_the_tables_fit(three, monkeypatch):
    rules = read(three, "FROM churn__rules")
    with monkeypatch.context() as patch:
        fill_disk(patch, three.folder, database_bytes=1 << 40)
        assert "no room yet" in three.remove_model("second").message
        Workspace(three.folder).remove_model("third")
        with pytest.raises(RulewoodError, match="free space"):
            three.query("FROM churn__rules")
    assert [model.name for model in Workspace(three.folder).list_models().models] == ["churn"]
    assert read(three, "FROM churn__rules") == rules


def test_the_lock_of_a_killed_miner_goes_and_a_live_one_stays(workspace):
    script = (
        "import os, sys, pathlib; from rulewood_sql.store.folder import Store\n"
        "with Store(pathlib.Path(sys.argv[1])).mining('a' * 32): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, str(workspace.folder)], check=True)
    scratch = workspace.folder / "tmp"
    assert (scratch / f"{'a' * 32}.lock").exists()
    (scratch / "mine.lock").touch()
    with FileLock(scratch / f"{'b' * 32}.lock"):
        Workspace(workspace.folder)
        assert {file.stem for file in scratch.iterdir()} == {"b" * 32, "mine"}
