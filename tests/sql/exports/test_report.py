"""The report and the MCP App, as text and in a real browser, and rules as tables."""

import asyncio
import html
import json
import os
import re
import shutil
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mcp import Client, MCPError

from rulewood.mining_result import MiningResult, Outcome
from rulewood.report import render_report
from rulewood.rules import RuleSet
from rulewood_server.runtime.service import Service
from rulewood_server.serving.instructions import INSTRUCTIONS
from rulewood_server.serving.server import RulewoodServer
from rulewood_server.serving.tools import TOOLS
from rulewood_sql import Workspace

MARKUP = "<img src=/leak onerror=alert(1)></style><script>é</script>"
COLUMN = "age" + MARKUP + "w" * 80
ENGINES = ["positive_miner", "sequential", "scorecard", "all_class"]
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"
)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({COLUMN: generator.integers(18, 80, 900), "spend": generator.integers(1, 500, 900)})
    left = ((rows[COLUMN] < 30) | (rows["spend"] > 400)) ^ (generator.random(900) < 0.05)
    rows["left"] = np.where(left, MARKUP, "stays")
    workspace = Workspace(tmp_path_factory.mktemp("workspace"))
    workspace.add_model("shop", rows, "left", positive_label=MARKUP)
    workspace.get_rules("shop", engine=ENGINES)
    return workspace


@pytest.fixture(scope="module")
def answer(workspace):
    return workspace.get_rules("shop", engine=ENGINES)


def render(rulesets):
    return render_report(MARKUP, rulesets, lambda ruleset, position: f"id-{position}", {})


def connected(workspace, ask):
    async def run():
        async with Client(RulewoodServer(service)) as client:
            return await ask(client)

    service = Service(workspace.folder, [], allow_pickle=False, wait_s=40)
    service.warm = lambda: None
    try:
        return asyncio.run(run())
    finally:
        service.close()


def read(workspace, uri):
    return connected(workspace, lambda client: client.read_resource(uri)).contents[0]


def browse(tmp_path, files):
    """Serve the files, open the host page, and return what it found and every path that was asked for."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    files = {"/": Path(__file__).with_name("host.html").read_text(), **files}
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(files.get(self.path, "").encode())

    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        command = [chromium, *BROWSER_FLAGS.split(), *as_root, f"--user-data-dir={tmp_path}"]
        try:
            page = subprocess.check_output(
                [*command, f"http://127.0.0.1:{server.server_port}/"], text=True, timeout=120
            )
        finally:
            server.shutdown()
    found = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", page, re.S)[1]))
    return found, set(asked) - {"/favicon.ico", *files}


def test_cards_and_overlap_show_the_counts_of_the_tables(workspace):
    page = read(workspace, "rulewood://models/shop/report").text
    rules = workspace.query("SELECT rule_id, test_tp, test_support FROM shop__rules WHERE n_conditions > 0")
    assert len(rules.rows) > 4
    for rule_id, tp, support in rules.rows:
        card = page.split(f"<code>{rule_id}</code>")[1].split("</article>")[0]
        assert re.search(rf'class="test">{tp / support:.1%}</b>\s*<small>{tp} of {support}<', card)
    ruleset = next(each for each in workspace.rulesets("shop") if each.engine == "sequential")
    both = workspace.query(
        "SELECT count(*) FILTER (WHERE a.rule_id LIKE '%-1' AND b.rule_id LIKE '%-2') FROM shop__rules_fired a "
        f"JOIN shop__rules_fired b USING (row_id) WHERE a.split = 'test' AND a.ruleset_id = '{ruleset.ruleset_id}' "
        "AND b.ruleset_id = a.ruleset_id"
    ).rows[0][0]
    first_row = re.findall(r'<td class="(?:own|s\d)">(\d+)', page)[:2]
    assert first_row == [str(ruleset.rules[0].test.support), str(both)]
    assert "From score to rate" in page and "Test accuracy" in page


def test_empty_and_untested_sets_say_so(workspace):
    ruleset = workspace.rulesets("shop")[0]
    page = render([replace(ruleset, rules=(), empty_reason="Nothing beat the base rate.")])
    assert page.index("No rule was confirmed") < page.index("Nothing beat the base rate.")
    rules = tuple(replace(rule, test=None, holds_up=None, reliable=None) for rule in ruleset)
    page = render([replace(ruleset, rules=rules, test=None)])
    assert "No rule was checked" in page and "no verdict" in page and "Test precision" not in page
    assert "no rules yet" in render([])


def test_in_a_browser_the_report_fits_and_the_app_shows_it(workspace, answer, tmp_path):
    tools = connected(workspace, lambda client: client.list_tools()).tools
    [tool] = [tool for tool in tools if tool.meta]
    app = read(workspace, tool.meta["ui"]["resourceUri"])
    assert (tool.name, app.mime_type) == ("get_rules", "text/html;profile=mcp-app")
    report = read(workspace, "rulewood://models/shop/report").text
    sets = workspace.rulesets("shop")
    many = [replace(sets[0], target_class=f"{MARKUP}{number}", notes=(MARKUP,)) for number in range(50)]
    files = {"/report": report, "/many": render(many), "/app": app.text, "/answer": answer.model_dump_json()}

    found, other_requests = browse(tmp_path, files)

    assert not other_requests
    for name, count in {"report": sum(map(len, sets)), "many": 50 * len(sets[0])}.items():
        assert found[name] == {"overflow": 0, "injected": 0, "cards": count, "styled": True, "markup": True}
    assert found["app"] == found["report"]
    assert found["theme"] == "dark"
    assert found["uri"] == found["uriFromText"] == "rulewood://models/shop/report"
    assert found["methods"] == ["ui/initialize", "ui/notifications/initialized", *["resources/read"] * 2]
    assert found["initialize"].keys() == {"protocolVersion", "appInfo", "appCapabilities"}


def test_resources_give_the_schema_and_sets_that_load_back(workspace):
    tables = json.loads(read(workspace, "rulewood://models/shop/schema").text)
    described = workspace.query("SELECT column_name, column_type FROM (DESCRIBE shop__rules)").rows
    assert [column[:2] for column in tables["shop__rules"]["columns"]] == described
    assert COLUMN in [column[0] for column in tables["shop__train"]["columns"]]
    ruleset = workspace.rulesets("shop")[0]
    assert ruleset.ruleset_id in read(workspace, "rulewood://models").text
    text = read(workspace, f"rulewood://models/shop/rulesets/{ruleset.ruleset_id}").text
    assert RuleSet.from_json(text) == ruleset

    async def misspelled(client):
        with pytest.raises(MCPError, match="There is no model 'shoq'"):
            await client.read_resource("rulewood://models/shoq/schema")

    connected(workspace, misspelled)


def test_prompts_and_instructions_teach_the_tools(workspace):
    async def ask(client):
        found = await client.get_prompt("find_rules", {"data": "a.csv", "target": "left"})
        return [prompt.name for prompt in (await client.list_prompts()).prompts], found.messages[
            0
        ].content.text

    names, text = connected(workspace, ask)
    assert names == ["find_rules", "check_new_data"]
    assert "'left' in the file 'a.csv'" in text
    assert [name for name in TOOLS if name not in INSTRUCTIONS] == []


def test_rules_show_as_tables(workspace, answer):
    ruleset = next(each for each in workspace.rulesets("shop") if each.engine == "sequential")
    rule = ruleset.rules[0]
    result = MiningResult((ruleset,), (Outcome("scorecard", 1, reason="It broke.", failed=True),), False)
    counts = f"{rule.test.tp / rule.test.support:.1%} ({rule.test.tp}/{rule.test.support})"
    for shown in (rule, ruleset, result, answer):
        page = shown._repr_html_()
        assert counts in page and html.escape(rule.text) in page and "<img" not in page
    for shown in (ruleset, result, answer):
        lines = str(shown).splitlines()
        at = next(number for number, line in enumerate(lines) if line.startswith("#"))
        assert counts in lines[at + 1]
        assert lines[at].index("Verdict") == lines[at + 1].index("reliable")
    assert "It broke." in str(result)
