"""Time and peak memory of one call, and tables of them. Memory is read from /proc, so this is for Linux."""

import ctypes
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    result: Any
    cpu: float
    wall: float
    megabytes: float
    """The peak, beyond what the process held before."""


def megabytes(field, process="self"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


def cost(work, *arguments, **keywords):
    # Memory that was freed but not given back would be reused without raising the peak.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    held, cpu, wall = megabytes("VmRSS"), time.process_time(), time.perf_counter()
    result = work(*arguments, **keywords)
    return Cost(
        result, time.process_time() - cpu, time.perf_counter() - wall, max(megabytes("VmHWM") - held, 0)
    )


def family_cpu():
    """The CPU seconds so far of this process and of all that it has started, whether they still run or not."""
    processes = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            processes[int(file.parent.name)] = int(fields[1]), sum(map(int, fields[11:15]))

    def ticks(process):
        children = (child for child, (parent, _) in processes.items() if parent == process)
        return processes[process][1] + sum(map(ticks, children))

    return ticks(os.getpid()) / os.sysconf("SC_CLK_TCK")


def show(title, rows):
    """Print a Markdown table from a dict of rows, each a dict of cells."""
    headers = list(dict.fromkeys(header for row in rows.values() for header in row))
    lines = [[title, *headers], ["---"] * (len(headers) + 1)]
    lines += [[name, *(row.get(header, "") for header in headers)] for name, row in rows.items()]
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), end="\n\n", flush=True)
