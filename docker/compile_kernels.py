"""Runs each engine and job on small tables, which leaves the compiled kernels in numba's cache."""

import tempfile

from rulewood import samples
from rulewood.config import ENGINES
from rulewood_sql import Workspace

with tempfile.TemporaryDirectory() as folder:
    workspace = Workspace(folder)
    workspace.add_model("loans", samples.applicants(), "bad", protected_columns=["sex"])
    for kind in ("business", "model"):
        workspace.get_rules("loans", kind=kind, engine=ENGINES)
    workspace.get_rules("loans", value_column="income", alert_budget=0.2)
    workspace.get_rules("loans", engine="scorecard", max_conditions=1, monotone="auto", min_impact_ratio=0.9)

    workspace.add_model("log", samples.payments(), "fraud", time_column="time", entity_columns=["card"])
    workspace.save_rules("log", "book", [{"where": "amount > 250"}, {"where": "amount > 600"}])
    workspace.review_rules("log", "book", period="week")
    workspace.get_rules("log", improve="book")
    workspace.score_data("log", samples.payments_next_week(), "next")
    workspace.get_rules("log", batch="next", on_top_of="book")
    workspace.get_rules("log", batch="next", kind="change")
