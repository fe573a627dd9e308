"""Trying a rule of one's own."""

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import PUBLISHES, Tool
from rulewood_sql.results.replies import Label


class TestRule(Tool):
    """Judge your own rule. Each try raises the bar. Explore NAME__train: querying Test labels ends verdicts."""

    tool_name = "test_rule"
    hints = PUBLISHES

    model: str
    where: str = Field(description="SQL: x > 3 AND y IN ('a')")
    keep: bool = Field(False, description="Publish")
    target_class: Label | None = None
    ruleset_id: str | None = None
    weight_column: str | None = Field(None, description="This and the rest default to the compared set's")
    value_column: str | None = None
    gain_per_tp: float | None = None
    cost_per_fp: float | None = None

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await service.mining.run(Request("test_rule", dict(self), quick=True), service.wait_s)
