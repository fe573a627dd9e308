"""A class is a tool: its docstring is the description and its fields are the arguments.

Every word here is sent to the model on each connection, so the docs hold the detail.
"""

from typing import ClassVar

from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict

from rulewood_server.runtime.jobs import AsyncProgress
from rulewood_server.runtime.service import Service

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
PUBLISHES = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)
MAY_REPLACE = ToolAnnotations(destructive_hint=True, idempotent_hint=True, open_world_hint=False)


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    tool_name: ClassVar[str]
    hints: ClassVar[ToolAnnotations]

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        raise NotImplementedError
