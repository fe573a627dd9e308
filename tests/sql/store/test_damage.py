import os
import shutil
import subprocess

import numpy as np
import pytest

from rulewood import RulewoodError
from rulewood_sql import Workspace
from rulewood_sql.store.folder import Store
from tests.sql.helpers import customers, read, snapshot
from tests.sql.store.make_stored_workspace import shown


def flip(file, position):
    """Change one bit and keep the size and the modification time. A second call undoes it."""
    before, content = file.stat(), bytearray(file.read_bytes())
    content[position] ^= 1
    (changed := file.with_name("changed")).write_bytes(content)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed.replace(file)


def flips(files, n):
    random = np.random.default_rng(0)
    for file in sorted(files):
        for position in random.integers(0, file.stat().st_size, n):
            flip(file, position)
            yield file
            flip(file, position)


def test_no_changed_bit_of_a_model_gives_a_number(stored):
    folder = stored.folder / "models" / Store(stored.folder).catalog().entry("own").content_id
    calls = (
        lambda: stored.get_rules("own", max_rules=2),
        lambda: stored.test_rule("own", "tenure < 9"),
        lambda: stored.explain_row("own", 1),
        lambda: stored.inspect_tree("own"),
    )
    files = list(folder.iterdir())
    assert len(files) == 5
    for _ in flips(files, 8):
        for call in calls:
            with pytest.raises(RulewoodError, match="add the model again"):
                call()
    assert stored.explain_row("own", 1).rulesets


def test_adding_again_mends_a_model_and_keeps_its_rules(stored):
    stored.add_model("fresh", customers(200, seed=4), "churn")
    stored.get_rules("fresh")
    before = read(stored, "FROM fresh__rules_fired ORDER BY ALL")
    flip(
        stored.folder / "models" / Store(stored.folder).catalog().entry("fresh").content_id / "rows.parquet",
        99,
    )
    stored.database.unlink()
    assert "damaged" in Workspace(stored.folder).list_models().notes[0]
    stored.add_model("fresh", customers(200, seed=4), "churn")
    assert read(stored, "FROM fresh__rules_fired ORDER BY ALL") == before


def test_a_damaged_batch_is_named_and_can_be_given_again(stored):
    batch = Store(stored.folder).catalog().entry("own").batches[0]
    rows = stored.folder / "batches" / batch.content_id / "rows.parquet"
    for _ in flips([rows], 8):
        for call in (lambda: stored.explain_row("own", 350), lambda: stored.test_rule("own", "tenure < 9")):
            with pytest.raises(RulewoodError, match="batch 'march'"):
                call()
    flip(rows, 99)
    stored.database.unlink()
    count = "SELECT count(*) FROM own__rows"
    assert any("batch 'march'" in note for note in stored.query(count).notes)
    stored.score_data("own", customers(100, seed=2), "march")
    mended = stored.query(count)
    assert mended.rows == [[400]] and not any("damaged" in note for note in mended.notes)


def test_a_damaged_catalog_is_refused_and_nothing_is_swept(stored):
    for _ in flips([stored.folder / "catalog.json"], 60):
        before = snapshot(stored)
        with pytest.raises(RulewoodError, match="damaged"):
            Workspace(stored.folder)
        assert snapshot(stored) == before


def test_a_changed_bit_of_a_cached_set_is_mined_again(stored):
    first = stored.get_rules("imported", engine="sequential", max_rules=2)
    for position in (20, 500, -30):
        flip(stored.folder / "cache" / f"{first.rulesets[0].ruleset_id}.json", position)
        again = stored.get_rules("imported", engine="sequential", max_rules=2)
        assert not again.cached and again.rulesets == first.rulesets


def test_a_database_damaged_within_gives_no_number_and_is_rebuilt(stored):
    before = shown(stored)
    for position in range(20_000, stored.database.stat().st_size, 1 << 18):
        flip(stored.database, position)
    with pytest.raises(RulewoodError, match="will be rebuilt"):
        stored.query("SELECT sum(tenure) FROM own__train")
    stored.add_model("other", customers(100, seed=3), "churn")
    assert shown(stored) == before


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs is not allowed")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_fills_at_any_point_loses_nothing(stored, small_disk):
    workspace = Workspace(shutil.copytree(stored.folder, small_disk / "workspace"))
    for call in (
        lambda: workspace.add_model("own", customers(200, seed=5), "churn", replace=True),
        lambda: workspace.get_rules("own", max_rules=2),
        lambda: workspace.score_data("own", customers(80, seed=6), "april"),
        lambda: workspace.test_rule("own", "tenure < 9", keep=True),
    ):
        # This lets go of the replaced file, whose space would otherwise come free during the call.
        workspace.query("SELECT 1")
        before, size = shown(workspace), workspace.database.stat().st_size
        for free in (0, 8192, size // 2, size + 100_000, size + 600_000):
            (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - free))
            try:
                call()
                assert free > size
                break
            except RulewoodError as error:
                assert "No space left" in str(error)
                assert shown(Workspace(workspace.folder)) == before
                assert workspace.query("SELECT count(*) > 0 FROM own__train").rows == [[True]]
            finally:
                (small_disk / "filler").unlink()
        call()
        assert shown(workspace) != before
