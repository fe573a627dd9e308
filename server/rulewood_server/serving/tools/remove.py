"""Removing a model."""

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import MAY_REPLACE, Tool


class RemoveModel(Tool):
    """Delete a model and its tables."""

    tool_name = "remove_model"
    hints = MAY_REPLACE

    name: str
    confirm: bool = Field(False, description="Needed if kept rules or batches would go too")

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await service.mining.run(Request("remove_model", dict(self), self.name), service.wait_s)
