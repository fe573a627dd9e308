"""Makes the tutorial's tool calls with a real MCP client, and checks what it quotes from the answers."""

import asyncio
import json
import re
import shutil
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

TUTORIAL = Path(__file__).resolve().parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_runs_as_written(shared_data, tmp_path):
    shutil.copy(shared_data / "telco-as-published.csv", tmp_path / "telco.csv")
    arguments = [
        "-m",
        "rulewood_server",
        "serve",
        "--data-dir",
        str(tmp_path),
        "--workspace",
        str(tmp_path / "ws"),
    ]

    async def follow():
        ruleset_id = ""
        async with Client(
            StdioServerParameters(command=sys.executable, args=[*arguments, "--wait", "300"])
        ) as client:
            for step in TUTORIAL.read_text("utf-8").split("```tool\n")[1:]:
                name, given = step.splitlines()[0].replace("RULESET_ID", ruleset_id).split(" ", 1)
                answer = await client.call_tool(name, json.loads(given))
                assert not answer.is_error, answer.content[0].text
                for quoted in re.findall(r"^> (.*)", step, re.MULTILINE):
                    assert quoted in answer.content[0].text
                if name == "get_rules":
                    [ruleset] = answer.structured_content["rulesets"]
                    ruleset_id = ruleset["ruleset_id"]
                    for rule in ruleset["rules"]:
                        assert f"| `{rule['text'].removesuffix(' -> [Yes]')}` |" in step

    asyncio.run(follow())
