"""Mine, measure and publish Parquet tables that are larger than the memory allowed. See docs/data.md."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FILE_ROWS = 1_000_000
COLUMNS = 30
CAP_BYTES = 4 * 2**30


def write_files(folder, n_files):
    for number in range(n_files):
        random = np.random.default_rng(number)
        x = random.random((COLUMNS, FILE_ROWS), dtype=np.float32)
        planted = (x[0] > 0.9) & (x[1] < 0.2) | (x[2] > 0.95) & (x[3] > 0.7) & (x[4] < 0.6)
        columns = {f"x{position}": column for position, column in enumerate(x)}
        columns["fraud"] = (random.random(FILE_ROWS) < np.where(planted, 0.2 + 0.4 * x[5], 0.002)).astype(
            np.int8
        )
        pq.write_table(
            pa.table(columns), folder / f"{number:02}.parquet", row_group_size=125_000, use_dictionary=False
        )


def mine(data, workspace, whole):
    """Runs in a process of its own, so that the peak memory is this run's."""
    from rulewood_sql import Workspace

    start, store = time.perf_counter(), Workspace(workspace)
    holdout = None
    if whole is not None:
        # The same million Test rows judge both ways of mining.
        holdout = data.with_name("01.parquet")
        data = data if whole else data.with_name("00*.parquet")
    store.add_model("large", data, "fraud", holdout=holdout)
    added = time.perf_counter()
    store.get_rules("large")
    return {
        "add_s": round(added - start, 1),
        "rules_s": round(time.perf_counter() - added, 1),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
        "cpu_s": round(time.process_time(), 1),
        "test_ap": {each.engine: round(each.test.average_precision, 4) for each in store.rulesets("large")},
    }


def run_capped(*arguments):
    """The run is killed if its resident memory passes the cap."""
    with subprocess.Popen([sys.executable, __file__, "--run", json.dumps(arguments)]) as child:
        while child.poll() is None:
            if (
                int(Path(f"/proc/{child.pid}/statm").read_text().split()[1]) * resource.getpagesize()
                > CAP_BYTES
            ):
                child.kill()
            time.sleep(0.05)
    if child.returncode:
        sys.exit("The run failed, or passed the memory cap.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=Path, help="A folder that write_files has filled with 20 files.")
    parser.add_argument("--run", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        name, data, workspace, whole = json.loads(options.run)
        print(name, mine(Path(data), workspace, whole), flush=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        files = options.files or Path(scratch)
        if options.files is None:
            write_files(files, 20)
        for name, pattern, whole in [
            ("20 million", "*.parquet", None),
            ("2 million", "0[01].parquet", None),
            ("1 million, sampled", "00.parquet", False),
            ("1 million, whole", "00.parquet", True),
        ]:
            run_capped(name, str(files / pattern), str(Path(scratch, f"_{name}")), whole)


if __name__ == "__main__":
    main()
