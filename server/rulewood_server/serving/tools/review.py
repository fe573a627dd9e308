"""Reviewing a rule set."""

from typing import Literal

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import PUBLISHES, Tool


class ReviewRules(Tool):
    """What each rule of a book or set alone brings: keep, retune or retire."""

    tool_name = "review_rules"
    hints = PUBLISHES

    model: str
    ruleset_id: str
    against: str | None = Field(None, description="A set to compare with")
    period: Literal["day", "week", "month"] | None = Field(None, description="Backtest")
    weight_column: str | None = None
    value_column: str | None = None
    gain_per_tp: float | None = None
    cost_per_fp: float | None = None

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await service.mining.run(
            Request("review_rules", self.model_dump(), quick=True), service.wait_s
        )
