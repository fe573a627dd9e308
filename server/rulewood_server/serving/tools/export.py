"""Rules as files."""

import asyncio
from typing import Literal

from pydantic import BaseModel

from rulewood_server.runtime.jobs import AsyncProgress
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import PUBLISHES, Tool


class ExportRules(Tool):
    """Write rules to a new file; html is a report. sql and python take one set."""

    tool_name = "export_rules"
    hints = PUBLISHES

    model: str
    format: Literal["sql", "python", "json", "csv", "html"]
    ruleset_id: str | None = None
    dialect: str | None = None

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await asyncio.to_thread(service.workspace.export_rules, **self.model_dump(exclude_none=True))
