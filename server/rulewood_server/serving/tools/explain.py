"""One row's rules."""

import asyncio
from typing import Any

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import READS, Tool


class ExplainRow(Tool):
    """For a row_id or values: fired rules, each set's decision and reasons, how to clear a flag, and near misses."""

    tool_name = "explain_row"
    hints = READS

    model: str
    row_id: int | None = None
    values: dict[str, Any] | None = Field(None, description="A new row, as {column: value}")
    ruleset_id: str | None = Field(None, description="Default: every published set")
    fixed_columns: list[str] = Field([], description="Advice never changes these")

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await asyncio.to_thread(service.workspace.explain_row, **dict(self))
