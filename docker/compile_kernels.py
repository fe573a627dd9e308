"""Mines a small table with every engine, which leaves the compiled kernels in numba's cache."""

import tempfile
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from rulewood.config import ENGINES
from rulewood_sql import Workspace

with tempfile.TemporaryDirectory() as folder:
    workspace = Workspace(Path(folder))
    workspace.add_model("sample", load_breast_cancer(as_frame=True).frame, "target")
    for kind in ("business", "model"):
        workspace.get_rules("sample", kind=kind, engine=ENGINES)
    workspace.get_rules("sample", value_column="mean area", alert_budget=0.2)
