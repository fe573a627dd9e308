"""What a host can read without a tool call: a model's tables, its rule sets and its report."""

import asyncio
from collections.abc import Callable

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError
from pydantic_core import to_json

from rulewood.errors import NotFoundError
from rulewood_server.runtime.service import Service
from rulewood_server.runtime.workers import user_error

_JSON = "application/json"


def add_resources(server: MCPServer, service: Service) -> None:
    @server.resource("rulewood://models", mime_type=_JSON)
    async def models() -> str:
        """Every model, with its tables and the ids of its published rule sets."""
        return await _read(lambda: service.workspace.list_models().model_dump_json())

    @server.resource("rulewood://models/{model}/schema", mime_type=_JSON)
    async def schema(model: str) -> str:
        """A model's tables, with each column's name, SQL type and meaning."""
        return await _read(lambda: to_json(service.workspace.schema(model)).decode())

    @server.resource("rulewood://models/{model}/rulesets/{ruleset_id}", mime_type=_JSON)
    async def ruleset(model: str, ruleset_id: str) -> str:
        """One rule set in full, as RuleSet.from_json loads it."""
        return await _read(lambda: service.workspace.rulesets(model, ruleset_id)[0].to_json())

    @server.resource("rulewood://models/{model}/report", mime_type="text/html")
    async def report(model: str) -> str:
        """The report on a model's published rule sets: a long page, for people."""
        return await _read(lambda: service.workspace.report(model))


async def _read(make: Callable[[], str]) -> str:
    try:
        return await asyncio.to_thread(make)
    except NotFoundError as error:
        raise ResourceNotFoundError(str(error)) from error
    except Exception as error:
        # The SDK hides the text of any other exception.
        raise ResourceError(str(user_error("Reading the resource", error))) from error
