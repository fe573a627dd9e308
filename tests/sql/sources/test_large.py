"""Folders of Parquet files: searched on a sample, counted on all rows."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulewood.errors import RulewoodError
from rulewood.rules import Columns
from rulewood_server.runtime.paths import DataFolders
from rulewood_sql import Workspace

ROWS = 12_000


def make_rows(seed=0):
    random = np.random.default_rng(seed)
    x, y = random.random((2, ROWS), dtype=np.float32)
    x[random.random(ROWS) < 0.1] = np.nan
    shop = random.choice(["a", "b's", "c"], ROWS)
    risky = (np.isnan(x) & (y > 0.8)) | ((x > 0.9) & (shop == "b's"))
    fraud = (random.random(ROWS) < np.where(risky, 0.6, 0.005)).astype(float)
    fraud[::97] = np.nan
    return pd.DataFrame({"x": x, "row_id": y, "shop": shop, "fraud": fraud})


def write(frame, folder):
    folder.mkdir()
    for number, rows in enumerate(np.split(np.arange(len(frame)), [1_000, 5_000])):
        # From numpy, NaN stays NaN and does not become null.
        table = pa.table({name: column.to_numpy()[rows] for name, column in frame.items()})
        pq.write_table(table, folder / f"part[{number}].parquet", row_group_size=700)
    (folder / "_SUCCESS").touch()
    return folder


def check_exact(workspace, result, frame, is_test):
    (ruleset,) = workspace.rulesets("m")
    fired = ruleset.fires(Columns(frame))
    assert len(ruleset) > (ruleset.kind == "business")
    labelled, positive = frame.fraud.notna().to_numpy(), (frame.fraud == 1).to_numpy()
    expected = [
        [int((rows & side & which).sum()) for side in (~is_test, is_test) for which in (labelled, positive)]
        for rows in fired.T
    ]
    numbers = "train_support, train_tp, test_support, test_tp"
    assert workspace.query(f"SELECT {numbers} FROM m__rules ORDER BY rank").rows == expected
    written = pd.read_parquet(f"{result.fired_rows}/{ruleset.ruleset_id}.parquet")
    ranks = written.rule_id.str.rsplit("-", n=1).str[1].astype(int) - 1
    assert sorted(zip(written.row_id, ranks, strict=True)) == list(zip(*np.nonzero(fired), strict=True))
    assert ((written.split == "test") == is_test[written.row_id]).all()
    shown = workspace.query("SELECT row_id, split FROM m__rules_fired", max_rows=200)
    assert {tuple(row) for row in shown.rows} <= set(zip(written.row_id, written.split, strict=True))
    assert any("only a sample" in note for note in shown.notes)
    return ruleset


def test_counts_are_exact_and_changed_files_are_refused(tmp_path):
    frame, workspace = make_rows(), Workspace(tmp_path / "w")
    folder = write(frame, tmp_path / "data")
    added = workspace.add_model("m", folder, "fraud", sample_rows=2_000)
    assert added.model.train_rows + added.model.test_rows == ROWS
    assert sum(count.train + count.test for count in added.model.classes) == frame.fraud.count()
    (kept, positives), *_ = workspace.query("SELECT count(*), sum(_label) FROM m__rows").rows
    assert kept < 2_300 and positives == frame.fraud.sum()
    assert workspace.add_model("m", folder, "fraud", sample_rows=2_000).action == "unchanged"
    result = workspace.get_rules("m", engine="positive_miner")
    is_test = duckdb.sql(f"SELECT hash(range) % 2 = 1 AS t FROM range({ROWS})").fetchnumpy()["t"]
    ruleset = check_exact(workspace, result, frame, is_test)
    assert workspace.get_rules("m", engine="positive_miner").cached
    assert workspace.export_rules("m", "html").path

    new = make_rows(1)
    for name, given in [("files", write(new, tmp_path / "new") / "*.parquet"), ("frame", new)]:
        scored = workspace.score_data("m", given, name)
        assert [change.rows for change in scored.rules] == ruleset.fires(Columns(new)).sum(axis=0).tolist()
        assert (scored.n_rows, scored.n_labelled) == (ROWS, new.fraud.count())
        assert scored.rules[0].precision.test == pytest.approx(ruleset.rules[0].test.precision, abs=1e-4)
    assert workspace.test_rule("m", "x > 0.5").test.support == frame.fraud[is_test & (frame.x > 0.5)].count()

    first = folder / "part[0].parquet"
    content = first.read_bytes()
    first.write_bytes(content)
    assert workspace.get_rules("m", engine="positive_miner").cached
    for change in (
        lambda: first.write_bytes((tmp_path / "new" / first.name).read_bytes()),
        first.unlink,
        lambda: [file.write_bytes(content) for file in (first, folder / "more.parquet")],
    ):
        change()
        with pytest.raises(RulewoodError, match="Add the files again"):
            workspace.get_rules("m", engine="positive_miner")


@pytest.mark.parametrize("way", ["holdout", "split_column", "time_column", "group_column"])
def test_each_way_to_split(tmp_path, way):
    frame, workspace, position = make_rows(), Workspace(tmp_path / "w"), np.arange(ROWS)
    is_test, options, target, kind = position >= ROWS // 2, {way: "by"}, "fraud", "business"
    if way == "holdout":
        options, kind = {way: write(frame[is_test], tmp_path / "held")}, "model"
    elif way == "split_column":
        frame["by"], target = np.where(is_test, "test", "train"), "fraud > 0.5"
    elif way == "time_column":
        frame["by"] = pd.to_datetime(position, unit="h")
    else:
        frame["by"] = position // 7
        sql = f"SELECT hash((range // 7)::VARCHAR) % 2 = 1 AS t FROM range({ROWS})"
        is_test = duckdb.sql(sql).fetchnumpy()["t"]
    data = write(frame[~is_test] if way == "holdout" else frame, tmp_path / "data")
    workspace.add_model("m", data, target, sample_rows=2_000, **options)
    check_exact(workspace, workspace.get_rules("m", engine="positive_miner", kind=kind), frame, is_test)


def test_a_folder_or_glob_stays_inside_the_data_folders(tmp_path):
    (inside := tmp_path / "inside").mkdir()
    rows, other = write(make_rows(), inside / "rows"), write(make_rows(), tmp_path / "other")
    folders = DataFolders([inside])
    assert folders.resolve_rows("rows").paths == folders.resolve_rows("**/*.parquet").paths
    assert len(folders.resolve_rows("rows").paths) == 3
    (inside / "linked").symlink_to(other)
    (rows / "link.parquet").symlink_to(other / "part[0].parquet")
    for path in [
        "rows",
        "rows/*.parquet",
        "linked",
        "l*/*.parquet",
        "../other",
        "*/../../other/*",
        str(other),
    ]:
        with pytest.raises(RulewoodError, match="outside the data folders"):
            folders.resolve_rows(path)


def test_an_imported_model_with_the_users_weights_and_values(tmp_path):
    import lightgbm

    frame, workspace = make_rows().assign(w=np.arange(ROWS) % 3 + 1.0, loss=10.0), Workspace(tmp_path / "w")
    seen = make_rows(2).dropna(subset="fraud").astype({"shop": "category"})
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    model.fit(seen[["x", "row_id", "shop"]], seen.fraud.astype(int))
    data = write(frame, tmp_path / "data")
    workspace.add_model("m", data, "fraud", model=model, model_saw_rows=False, sample_rows=2_000)
    workspace.get_rules("m", engine="positive_miner", value={"weight_column": "w", "value_column": "loss"})
    (ruleset,) = workspace.rulesets("m")
    caught = ruleset.fires(Columns(frame))[:, 0] & (frame.fraud == 1)
    first = ruleset.rules[0]
    assert first.train.net_value + first.test.net_value == pytest.approx(10 * frame.w[caught].sum())
