"""A model's trees."""

import asyncio

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import READS, Tool


class InspectTree(Tool):
    """Show the nodes of one of a model's trees. With node, that node's ranges, path and neighbouring leaves."""

    tool_name = "inspect_tree"
    hints = READS

    model: str
    tree: int = Field(0, description="From 0")
    node: int | None = None
    page: int = 1

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await asyncio.to_thread(service.workspace.inspect_tree, **dict(self))
