"""Trying a rule of one's own."""

from pydantic import BaseModel, Field

from rulewood_server.service import Service
from rulewood_server.tools.base import PUBLISHES, Tool
from rulewood_sql.jobs import AsyncProgress, Request
from rulewood_sql.results import Label


class TestRule(Tool):
    """Measure your own rule and what it adds to the mined ones. Each new rule raises the bar; after a query
    reads Test labels there is no verdict, so explore NAME__train."""

    tool_name = "test_rule"
    hints = PUBLISHES

    model: str
    where: str = Field(description="SQL: x > 3 AND y IN ('a')")
    keep: bool = Field(False, description="Publish it")
    target_class: Label | None = None
    ruleset_id: str | None = None

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await service.mining.run(Request("test_rule", dict(self)), service.wait_s)
