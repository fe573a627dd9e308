"""Start-up and latency through a real MCP client over stdio, beside a bare SDK server.

Run: python -m benchmarks.speed server
"""

import asyncio
import os
import sys
import tempfile
import time
from statistics import median

from mcp import Client, StdioServerParameters
from sklearn.datasets import load_breast_cancer

from rulewood_sql import Workspace

STARTS = 9
CALLS = 200
BARE_SERVER = """
from mcp.server import MCPServer
server = MCPServer("bare", log_level="WARNING")

@server.tool()
def echo(text: str) -> str:
    return text

server.run()
"""
JOIN = """
SELECT text, count(*) FROM demo__rules_fired JOIN demo__rules USING (rule_id) JOIN demo__rows USING (row_id)
WHERE split = 'test' GROUP BY ALL"""


def python(*arguments: str) -> StdioServerParameters:
    return StdioServerParameters(command=sys.executable, args=list(arguments), env=dict(os.environ))


async def seconds_to_tool_list(server: StdioServerParameters) -> float:
    started = time.perf_counter()
    async with Client(server) as client:
        await client.list_tools()
        return time.perf_counter() - started


async def seconds_per_call(client: Client, tool: str, **arguments: object) -> float:
    times = []
    for _ in range(CALLS):
        started = time.perf_counter()
        result = await client.call_tool(tool, arguments)
        times.append(time.perf_counter() - started)
        if result.is_error:
            raise RuntimeError(result.content)
    return median(times)


async def measure(folder: str) -> None:
    bare, ours = python("-c", BARE_SERVER), python("-m", "rulewood_server", "serve", "--workspace", folder)
    # In turns, so that a change in the machine's load falls on both.
    starts = [(await seconds_to_tool_list(bare), await seconds_to_tool_list(ours)) for _ in range(STARTS)]
    bare_start, our_start = (median(times) for times in zip(*starts, strict=True))
    print(f"Start to the tool list: {our_start:.2f} s, {our_start / bare_start:.2f}x a bare server")

    async with Client(bare) as bare_client, Client(ours) as client:
        await client.list_tools()
        # A host connects well before its first call, and the workers warm up meanwhile.
        await asyncio.sleep(8)
        echo = await seconds_per_call(bare_client, "echo", text="hello")
        for title, seconds in {
            "get_rules, published": await seconds_per_call(client, "get_rules", model="demo"),
            "explain_row": await seconds_per_call(client, "explain_row", model="demo", row_id=7),
            "query, one count": await seconds_per_call(
                client, "query", sql="SELECT count(*) FROM demo__rows"
            ),
            "query, three tables joined": await seconds_per_call(client, "query", sql=JOIN),
        }.items():
            print(f"{title}: {seconds * 1000:.1f} ms, {seconds / echo:.1f}x a bare server's echo")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.add_model("demo", load_breast_cancer(as_frame=True).frame, "target")
        workspace.get_rules("demo")
        asyncio.run(measure(folder))


if __name__ == "__main__":
    main()
