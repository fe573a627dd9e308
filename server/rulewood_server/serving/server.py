"""The MCP server: lists the tools, checks and answers their calls, and serves them over a transport."""

import asyncio
import json
import time
from typing import Any

from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import BaseModel

from rulewood import __version__
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood_server import health
from rulewood_server.runtime.jobs import AsyncProgress, StillRunning
from rulewood_server.runtime.service import Service
from rulewood_server.runtime.validation import validated
from rulewood_server.runtime.workers import user_error
from rulewood_server.serving.app import TOOL_META, report_app
from rulewood_server.serving.instructions import INSTRUCTIONS
from rulewood_server.serving.lifetime import serving
from rulewood_server.serving.logs import log
from rulewood_server.serving.prompts import add_prompts
from rulewood_server.serving.resources import add_resources
from rulewood_server.serving.schemas import input_schema
from rulewood_server.serving.tools import TOOLS
from rulewood_sql.results.replies import Status

# Long enough for the tool list to be sent before the workers compete for the processor.
_WARM_DELAY_S = 0.05


class Running(BaseModel):
    message: str
    status: Status = "running"


class RulewoodServer(MCPServer):
    """Handles tools itself: the SDK's decorator drops misspelled arguments and writes long schemas."""

    def __init__(self, service: Service) -> None:
        super().__init__(
            "rulewood",
            instructions=INSTRUCTIONS,
            version=__version__,
            log_level="WARNING",
            extensions=[report_app()],
        )
        self.service = service
        add_resources(self, service)
        add_prompts(self)

    async def list_tools(self) -> list[types.Tool]:
        asyncio.get_running_loop().call_later(_WARM_DELAY_S, self.service.warm)
        return [
            types.Tool(
                name=name,
                description=" ".join((tool.__doc__ or "").split()),
                input_schema=input_schema(tool),
                annotations=tool.hints,
                _meta=TOOL_META.get(name),
            )
            for name, tool in TOOLS.items()
        ]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> types.CallToolResult:
        started, outcome = time.perf_counter(), "cancelled"
        try:
            result = await self._answer(name, arguments, context)
            running = (result.structured_content or {}).get("status") == "running"
            outcome = "error" if result.is_error else "running" if running else "ok"
            return result
        finally:
            # An unknown name is the client's own text.
            tool = name if name in TOOLS else "unknown"
            log.info("call %s %s %.0f ms", tool, outcome, (time.perf_counter() - started) * 1000)

    async def _answer(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None
    ) -> types.CallToolResult:
        try:
            if name not in TOOLS:
                raise RulewoodError(f"There is no tool {name!r}. Use one of {listing(TOOLS)}.")
            result = await validated(TOOLS[name], arguments).run(self.service, _reporter(context))
        except StillRunning as state:
            result = Running(
                message=f"Still working ({state}). Repeat this call unchanged to get the result."
            )
        except Exception as error:
            message = user_error(name, error).message(_as_tool_argument)
            return types.CallToolResult(content=[_text(message)], is_error=True)
        # Hosts show the model one form or the other, so each holds everything.
        return types.CallToolResult(
            content=[_text(result.model_dump_json())], structured_content=result.model_dump(mode="json")
        )


def serve_stdio(service: Service) -> None:
    health.announce(None)
    with serving(service):
        RulewoodServer(service).run("stdio")


def _as_tool_argument(argument: Keyword) -> str:
    # Only whoever starts the server may allow pickles.
    if argument.name == "allow_pickle":
        return "--allow-pickle to `rulewood serve`"
    return f"{argument.name}={json.dumps(argument.value, ensure_ascii=False)}"


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)


def _reporter(context: Context[Any, Any] | None) -> AsyncProgress:
    reported = -1.0

    async def report(step: str, done: float) -> None:
        nonlocal reported
        # The protocol requires each notification to be further on than the last.
        if context is not None and done > reported:
            reported = done
            await context.report_progress(done, 1.0, step)

    return report
