"""Trying a rule of one's own."""

from typing import Literal

from pydantic import BaseModel, Field

from rulewood.errors import RulewoodError, listing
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
    target_class: Label | None = Field(None, description="The class that the rule predicts")
    ruleset_id: str | None = Field(None, description="The set to compare with")
    weight_column: str | None = Field(
        None, description="This and the next three default to the compared set's"
    )
    value_column: str | None = None
    gain_per_tp: float | None = None
    cost_per_fp: float | None = None
    without: list[Literal["weight_column", "value_column"]] = Field(
        [], description="Do not take these from the compared set"
    )

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        arguments = self.model_dump(exclude={"without"})
        if both := [name for name in self.without if arguments[name]]:
            raise RulewoodError(
                f"{listing(both)} is given, and also named in 'without'. Drop one of the two."
            )
        arguments |= dict.fromkeys(self.without, "")
        return await service.mining.run(Request("test_rule", arguments, quick=True), service.wait_s)
