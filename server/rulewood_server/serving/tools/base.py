"""A class is a tool: its docstring is the description and its fields are the arguments.

Every word here is sent to the model on each connection, so the docs hold the detail.
"""

from contextlib import suppress
from typing import Any, ClassVar, get_args, get_origin

from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import from_json

from rulewood_server.runtime.jobs import AsyncProgress
from rulewood_server.runtime.service import Service

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
PUBLISHES = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)
MAY_REPLACE = ToolAnnotations(destructive_hint=True, idempotent_hint=True, open_world_hint=False)


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    tool_name: ClassVar[str]
    hints: ClassVar[ToolAnnotations]

    @model_validator(mode="before")
    @classmethod
    def _read_as_hosts_send(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Some hosts send a list or an object as JSON text, and null or "" for an argument left out."""
        arguments = dict(given)
        for name in given.keys() & cls.model_fields.keys():
            if isinstance(given[name], str) and _takes_collection(cls.model_fields[name].annotation):
                # Other text is for the field to take or refuse. An id such as 123e45678901 is no number.
                with suppress(ValueError):
                    parsed = from_json(given[name])
                    arguments[name] = given[name] if isinstance(parsed, int | float) else parsed
            if arguments[name] in (None, ""):
                del arguments[name]
        return arguments

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        raise NotImplementedError


def _takes_collection(annotation: Any) -> bool:
    return get_origin(annotation) in (list, dict) or any(map(_takes_collection, get_args(annotation)))
