import os
import subprocess
import sys

ASK = """
import sys
from pathlib import Path
from rulewood_sql.operations.connections import read_only_session
with read_only_session(Path(sys.argv[1]), 5) as session:
    print(session.execute("SELECT hour(TIMESTAMPTZ '2024-01-01 03:00:00+00')").fetchone()[0])
"""


def test_queries_read_times_in_utc_on_any_machine(tmp_path):
    command = [sys.executable, "-c", ASK, tmp_path / "rules.duckdb"]
    assert subprocess.check_output(command, env={**os.environ, "TZ": "Asia/Tokyo"}, text=True).strip() == "3"
