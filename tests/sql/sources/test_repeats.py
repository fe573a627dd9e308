import numpy as np
import pandas as pd
import pytest

from rulewood_sql import Workspace


@pytest.mark.parametrize("copies", [2, 10])
def test_copied_rows_confirm_no_noise(tmp_path, copies):
    workspace, confirmed = Workspace(tmp_path), 0
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.random((1200 // copies, 4)), columns=list("abcd")).assign(
            y=rng.random(1200 // copies) < 0.4
        )
        workspace.add_model(f"m{seed}", pd.concat([rows] * copies, ignore_index=True), "y")
        result = workspace.get_rules(f"m{seed}")
        assert "are copies of" in result.notes[0]
        confirmed += any(rule.reliable for ruleset in result.rulesets for rule in ruleset.rules)
    assert confirmed == 0


def test_rows_that_are_equal_by_chance_are_not_copies(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).integers(3, size=(1000, 3)), columns=list("abc"))
    workspace = Workspace(tmp_path)
    workspace.add_model("m", rows.assign(y=(rows.a == 2) & (rows.b > 0)), "y")
    result = workspace.get_rules("m")
    assert result.rulesets[0].rules[0].test.precision_lower > 0.95 and not result.notes


@pytest.mark.parametrize("as_folder", [False, True])
def test_a_new_class_in_a_batch_is_a_miss(tmp_path, as_folder):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.random(3000)})
    rows["y"] = (rng.random(3000) < np.where(rows.a > 0.7, 0.8, 0.1)).astype(int)
    workspace, batch = Workspace(tmp_path / "workspace"), rows[2000:]
    workspace.add_model("m", rows[:2000], "y")
    workspace.get_rules("m", engine="sequential", max_rules=1)
    data = batch.assign(y=batch.y.replace(0, 2))
    if as_folder:
        (tmp_path / "batch").mkdir()
        data.to_parquet(tmp_path / "batch" / "part.parquet", index=False)
        data = tmp_path / "batch"
    result = workspace.score_data("m", data, "b")
    assert result.n_labelled == batch.y.sum()
    [change] = result.rules
    fired = workspace.rulesets("m")[0].rules[0].fires(batch)
    assert change.precision.batch == pytest.approx(batch.y[fired].mean(), abs=1e-3)
