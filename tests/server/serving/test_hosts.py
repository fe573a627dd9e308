"""The server as other vendors' SDKs and hosts use it. No test here calls a language model."""

import asyncio
import json

import numpy as np
import pandas as pd
import pytest
from mcp import MCPError

from rulewood.config import ENGINES
from rulewood.errors import RulewoodError
from rulewood_server.runtime.settings import SETTINGS
from rulewood_server.runtime.validation import rules_config, validated
from rulewood_server.serving.tools import TOOLS
from tests.server.serving.test_http import started, url_of, with_client

# Strict mode has no way to state an object whose keys are the user's.
WITH_FREE_OBJECTS = {"add_model", "get_rules", "explain_row", "export_rules"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({name: generator.integers(1, 80, 400) for name in ("age", "spend", "weight")})
    rows.assign(left=(rows["age"] < 30).astype(int)).to_csv(folder / "shop.csv", index=False)
    with started(folder, "--http", "--port", "0") as process:
        url = url_of(process)
        call(
            url,
            "add_model",
            name="shop",
            data="shop.csv",
            target="left",
            exclude_columns='["weight"]',
            holdout="",
        )
        yield url


def call(url, tool, **arguments):
    async def until_done(client):
        while True:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content[0].text
            if result.structured_content.get("status") != "running":
                return result.structured_content

    return with_client(url, until_done)


def with_agents_sdk(url, action, *, strict=False, timeout_s=30):
    """Run `action` with the converted tools by name, and a function that calls one as the SDK's runner does."""
    # The SDKs take seconds to import, which every test process would pay while it collects.
    from agents import set_tracing_disabled
    from agents.mcp import MCPServerStreamableHttp, MCPUtil
    from agents.tool_context import ToolContext

    set_tracing_disabled(True)

    async def run():
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=30) as server:
            listed = await server.list_tools()
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=timeout_s) as server:
            tools = {tool.name: MCPUtil.to_function_tool(tool, server, strict) for tool in listed}

            async def invoke(name, arguments):
                text = json.dumps(arguments)
                context = ToolContext(None, tool_name=name, tool_call_id="1", tool_arguments=text)
                return await tools[name].on_invoke_tool(context, text)

            return await action(tools, invoke)

    return asyncio.run(run())


def test_google_genai_converts_and_calls_the_tools(url):
    from google.genai import types as gemini
    from google.genai._adapters import McpToGenAiToolAdapter

    async def use(client):
        listed = await client.list_tools()
        assert '"type":[' not in listed.model_dump_json()
        adapter = McpToGenAiToolAdapter(client.session, listed)
        asked = gemini.FunctionCall(
            name="query", args={"sql": "SELECT count(*) FROM shop__rows", "max_rows": 5.0}
        )
        return adapter.tools, await adapter.call_tool(asked)

    tools, result = with_client(url, use)
    declared = {each.name: each.parameters for tool in tools for each in tool.function_declarations}
    assert {name: set(schema.properties) for name, schema in declared.items()} == {
        name: set(tool.model_fields) for name, tool in TOOLS.items()
    }
    one, several = declared["get_rules"].properties["engine"].any_of
    assert (one.enum, several.items.enum) == (["all", *ENGINES], [*ENGINES])
    assert result.structured_content["rows"] == [[400]]


def test_the_agents_sdk_converts_and_calls_the_tools(url):
    async def use(tools, invoke):
        assert {name for name in TOOLS if not tools[name].strict_json_schema} == WITH_FREE_OBJECTS
        return await invoke("query", {"sql": "SELECT count(*) FROM shop__rows", "max_rows": None})

    assert json.loads(with_agents_sdk(url, use, strict=True)["text"])["rows"] == [[400]]


def test_a_client_whose_timeout_is_shorter_than_the_job_gets_the_result_by_retrying(url):
    async def retry(_, invoke):
        for timeouts in range(20):
            if isinstance(answer := await invoke("query", {"sql": "SELECT 7, sleep_ms(2500)"}), dict):
                return timeouts, json.loads(answer["text"])["rows"]
        pytest.fail(answer)

    timeouts, rows = with_agents_sdk(url, retry, timeout_s=1)
    assert timeouts > 0 and rows == [[7, None]]


def test_a_rule_follows_the_sets_weights_until_told_to_go_without(url):
    mined = call(
        url, "get_rules", model="shop", engine='["sequential"]', settings='{"weight_column": "weight"}'
    )
    assert [ruleset["engine"] for ruleset in mined["rulesets"]] == ["sequential"]
    followed, blank, plain = (
        call(url, "test_rule", model="shop", where="age < 40", **more)["train"]["precision"]
        for more in ({}, {"weight_column": ""}, {"without": ["weight_column"]})
    )
    recount = 'SELECT sum("left" * weight) / sum(weight), avg("left") FROM shop__train WHERE age < 40'
    [[weighted, unweighted]] = call(url, "query", sql=recount)["rows"]
    assert [followed, blank, plain] == pytest.approx([weighted, weighted, unweighted], abs=1e-4)
    assert followed != plain


@pytest.mark.parametrize(
    "path", ["shoq/schema", "shoq/report", "shoq/rulesets/0", "shop/rulesets/0", "shop/rulesets/" + "0" * 12]
)
def test_an_unknown_resource_is_invalid_params(url, path):
    async def read(client):
        with pytest.raises(MCPError, match=r"no model|no rule set|not a ruleset_id") as refusal:
            await client.read_resource(f"rulewood://models/{path}")
        return refusal.value.code

    assert with_client(url, read) == -32602


@pytest.mark.parametrize("blank", [None, ""])
@pytest.mark.parametrize("tool", TOOLS.values())
def test_a_blank_argument_is_an_absent_one(tool, blank):
    needed = {name: "sql" for name, field in tool.model_fields.items() if field.is_required()}
    assert validated(tool, dict.fromkeys(tool.model_fields, blank) | needed) == validated(tool, needed)
    with pytest.raises(RulewoodError, match="no argument 'colour'"):
        validated(tool, needed | {"colour": blank})
    for name in needed:
        with pytest.raises(RulewoodError, match=f"{name!r} is required"):
            validated(tool, needed | {name: blank})


def test_only_lists_and_objects_are_read_from_json_text():
    texts = {
        "name": "null",
        "data": "[1]",
        "target": '{"a": 1}',
        "positive_label": '["x"]',
        "test_value": "1",
    }
    others = {"class_labels": ["1", 2], "ordered_columns": {"grade": ["[]", "B"]}, "label_columns": []}
    read = validated(TOOLS["add_model"], texts | {name: json.dumps(value) for name, value in others.items()})
    assert read.model_dump(exclude_unset=True) == texts | others
    assert validated(TOOLS["explain_row"], {"model": "m", "values": '{"a": ""}'}).values == {"a": ""}
    with pytest.raises(RulewoodError, match=r"exclude_columns is .*valid list"):
        validated(TOOLS["get_rules"], {"model": "m", "exclude_columns": '["a",'})


@pytest.mark.parametrize(
    ("settings", "meant"),
    [
        ({"min_suport": 1}, "min_support"),
        ({"significance": 1}, "alpha"),
        ({"random_state": 1}, "seed"),
        ({"max_depth": 1}, "max_conditions"),
        ({"min_precision": 1}, "precision_floor"),
        ({"wilson": {"alfa": 1}}, "alpha"),
    ],
)
def test_a_wrong_setting_gives_the_nearest_with_their_meanings(settings, meant):
    with pytest.raises(RulewoodError) as refusal:
        rules_config({}, settings)
    assert f"- {meant}: {SETTINGS[meant]}" in str(refusal.value) and len(str(refusal.value)) < 700


def test_every_setting_has_a_meaning():
    assert [name for name, meaning in SETTINGS.items() if not meaning.endswith(".")] == []
