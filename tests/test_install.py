"""The wheel holds the whole product and nothing else, and runs outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]
SOURCES = [ROOT / "mining", ROOT / "sql", ROOT / "server"]

# Calls the script as an installer's launcher does. The checkout leaves the path, so it cannot fill a gap.
LAUNCHER = f"""
import sys
from importlib.metadata import distribution
sys.path = [entry for entry in sys.path if entry not in {list(map(str, SOURCES))!r}]
[script] = distribution("rulewood").entry_points.select(group="console_scripts", name="rulewood")
script.load()()
"""


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    modules = {file.relative_to(source).as_posix() for source in SOURCES for file in source.rglob("*.py")}
    assert modules <= packed
    assert {f"{name.split('/')[0]}/py.typed" for name in packed} <= packed
    assert {name.split("/")[0] for name in packed} == {"rulewood", "rulewood_sql", "rulewood_server"}

    # Every kernel is compiled anew here, and optimising them takes longer than the demo would gain.
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "NUMBA_OPT": "0"}
    environment.pop("RULEWOOD_WORKSPACE", None)
    printed = subprocess.check_output(
        [sys.executable, "-c", LAUNCHER, "demo"], cwd=tmp_path, env=environment, text=True
    )
    assert "-> [yes]" in printed and "SELECT" in printed
