"""What ids depend on. The pinned values use no random numbers and no trees that a library must fit again."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from rulewood import cache
from rulewood.models.training import TRAINING_VERSION
from rulewood.notes import Note, code_of
from rulewood_sql import Workspace
from rulewood_sql.operations import add_model
from rulewood_sql.store.catalog import FORMAT_VERSION
from tests.sql.helpers import texts

NUMBERS = np.arange(120, dtype=np.int64)
ROWS = pd.DataFrame(
    {
        "size": NUMBERS * 7 % 23,
        "colour": np.array(["red", "green", "blue"])[NUMBERS % 3],
        "day": pd.date_range("2024-01-01", periods=120).astype(str),
        "sold": np.where(NUMBERS < 4, None, np.where(NUMBERS * 7 % 23 > 15, "yes", "no")),
    }
)


def stored_ids(folder, **arguments):
    Workspace(folder).add_model("m", ROWS, "sold", **arguments)
    [path] = folder.glob("models/*/model.json")
    record = json.loads(path.read_text())
    return (path.parent.name, record["kinds"]["business"]["fingerprint"]), record


def test_content_ids_are_pinned(tmp_path):
    """If this fails, every stored model gets a second folder when it is added under another name."""
    ids = [stored_ids(tmp_path / "random")[0][0], stored_ids(tmp_path / "time", time_column="day")[0][0]]
    assert (FORMAT_VERSION, TRAINING_VERSION, ids) == (
        2,
        2,
        ["9c880076870010dcfba3ce3bb2e0cd70", "6bc1100d48695884c4f8ba524185cb8d"],
    )


def test_no_wording_is_in_an_id(tmp_path, monkeypatch):
    ids, record = stored_ids(tmp_path / "before", time_column="day")
    real = add_model.without_clocks

    def reworded(given, keep):
        made = real(given, keep)
        reasons = {name: reason.upper() for name, reason in made.unused_columns.items()}
        notes = tuple(Note(note.upper(), code_of(note)) for note in made.notes)
        return replace(made, notes=notes, unused_columns=reasons)

    monkeypatch.setattr(add_model, "without_clocks", reworded)
    same_ids, other_record = stored_ids(tmp_path / "after", time_column="day")
    assert record["notes"] != other_record["notes"]
    assert record["unused_columns"] != other_record["unused_columns"]
    assert same_ids == ids


def test_a_file_that_lost_a_footer_says_so_beside_its_clean_twin(workspace, tmp_path):
    (tmp_path / "clean.csv").write_text(text := ROWS.to_csv(index=False))
    (tmp_path / "footed.csv").write_text(f"{text}Total,,,\n")
    notes = [workspace.add_model(n, tmp_path / f"{n}.csv", "sold").model.notes for n in ("clean", "footed")]
    assert ["footer" in " ".join(each) for each in notes] == [False, True]


def test_mined_rules_are_pinned_to_the_algorithm_version(stored):
    """If other rules are meant, raise ALGORITHM_VERSION, or caches will go on giving the earlier ones."""
    mined = stored.get_rules("imported", engine=["positive_miner", "sequential", "ripper"], max_rules=3)
    assert (cache.ALGORITHM_VERSION, texts(mined)) == (
        5,
        [
            ['(tenure <= 23) AND (plan in {"monthly"}) -> [Yes]'],
            ['(tenure <= 30) AND (plan in {"monthly"}) -> [Yes]'],
            ['(plan in {"monthly"}) AND (tenure <= 24) -> [Yes]', "(always) -> [No]"],
        ],
    )
