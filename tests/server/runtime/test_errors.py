import pickle
import re

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import pytest

from rulewood.errors import Keyword, RulewoodError
from rulewood_server.cli.main import _as_option
from rulewood_server.runtime.workers import user_error
from rulewood_server.serving.server import _as_tool_argument
from rulewood_sql import Workspace


def test_each_caller_spells_an_argument_in_its_own_terms():
    error = RulewoodError("Pass ", Keyword("exclude_columns", ["a b"]), " and ", Keyword("replace"), ".")
    relayed = pickle.loads(pickle.dumps(user_error("add_model", error)))
    assert str(relayed) == "Pass exclude_columns=['a b'] and replace=True."
    assert relayed.message(_as_option) == "Pass --drop 'a b' and --replace."
    assert relayed.message(_as_tool_argument) == 'Pass exclude_columns=["a b"] and replace=true.'


def test_running_out_of_memory_is_no_fault_of_ours():
    with pytest.raises(duckdb.Error) as in_duckdb, duckdb.connect(config={"memory_limit": "2MB"}) as small:
        small.execute("SELECT list(range) FROM range(10_000_000)")
    for error in (in_duckdb.value, lightgbm.basic.LightGBMError("std::bad_alloc"), MemoryError()):
        assert "ran out of memory" in str(user_error("add_model", error))
    assert "fault in Rulewood" in str(user_error("add_model", lightgbm.basic.LightGBMError("Check failed")))


@pytest.mark.parametrize("value", ["nan", "inf"])
def test_a_leaf_that_is_no_number_is_a_fault_of_the_model(tmp_path, value):
    rows = pd.DataFrame({"a": np.arange(200.0), "y": np.arange(200) // 100})
    text = (
        lightgbm.LGBMClassifier(n_estimators=2, verbose=-1)
        .fit(rows[["a"]], rows.y)
        .booster_.model_to_string()
    )
    (tmp_path / "model.txt").write_text(re.sub(r"leaf_value=\S+", f"leaf_value={value}", text, count=1))
    with pytest.raises(RulewoodError, match="leaf of the model holds nan or infinity"):
        Workspace(tmp_path / "w").add_model("m", rows, "y", model_file=tmp_path / "model.txt")
