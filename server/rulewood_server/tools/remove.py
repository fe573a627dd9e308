"""Removing a model."""

from pydantic import BaseModel

from rulewood_server.service import Service
from rulewood_server.tools.base import MAY_REPLACE, Tool
from rulewood_sql.jobs import AsyncProgress, Request


class RemoveModel(Tool):
    """Delete a model and its tables."""

    tool_name = "remove_model"
    hints = MAY_REPLACE

    name: str
    confirm: bool = False

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await service.mining.run(Request("remove_model", dict(self), self.name), service.wait_s)
