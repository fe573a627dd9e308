"""Removing a model."""

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import MAY_REPLACE, Tool


class RemoveModel(Tool):
    """Delete a model and its tables, or only its `book`."""

    tool_name = "remove_model"
    hints = MAY_REPLACE

    name: str
    book: str | None = None
    confirm: bool = Field(False, description="Needed if books or batches would go")

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await service.mining.run(Request("remove_model", dict(self), self.name), service.wait_s)
