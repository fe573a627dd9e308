import pytest

from rulewood.errors import RulewoodError
from rulewood_server.runtime.paths import DataFolders


@pytest.fixture
def folders(tmp_path):
    for name in (
        "data/a.csv",
        "data/deep/b.csv",
        "data/both.csv",
        "more/both.csv",
        "more/c.csv",
        "data2/x.csv",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "data/link.csv").symlink_to(tmp_path / "data2/x.csv")
    (tmp_path / "data/door").symlink_to(tmp_path / "data2")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data/loop")
    return DataFolders([tmp_path / "data", tmp_path / "more"])


def test_paths_resolve_against_the_folders(folders, tmp_path):
    assert folders.resolve("deep/../a.csv") == tmp_path / "data/a.csv"
    assert (
        folders.resolve("c.csv") == folders.resolve(str(tmp_path / "more/c.csv")) == tmp_path / "more/c.csv"
    )
    with pytest.raises(RulewoodError, match="whole path"):
        folders.resolve("both.csv")


@pytest.mark.parametrize(
    "path",
    ["../data2/x.csv", "../data2/absent.csv", "link.csv", "loop/../link.csv", "door/x.csv", "{}/data2/x.csv"],
)
def test_nothing_outside_is_reached(folders, tmp_path, path):
    with pytest.raises(RulewoodError, match="outside the data folders"):
        folders.resolve(path.format(tmp_path))


@pytest.mark.parametrize("path", ["aa.csv", "deep", "", "loop", "a\0.csv", "x" * 300])
def test_an_error_shows_the_files(folders, path):
    with pytest.raises(RulewoodError, match=r"holds 'a\.csv', 'both\.csv', 'deep/b\.csv'\."):
        folders.resolve(path)


def test_a_long_listing_is_cut(tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.csv").touch()
    [contents] = DataFolders([tmp_path]).contents()
    assert (len(contents.files), contents.more_files) == (30, True)
