"""Runs each page of the manual from top to bottom, and checks what it quotes and where it links.

Blocks of `python` and `bash` are run, and a block of `tool` is a call by a real MCP client. A command that needs
the reader's own files belongs in a `console` or `text` block.

A comment says what the paragraph or block under it quotes from the last call or block:

    <!-- quote printed -->              all that was printed
    <!-- quote message 0:2 -->          a field of the answer, or a slice of it
    <!-- quote rulesets.0.rules -->     a list as a table, whose headers name the fields to show

A slice counts the items of a list, the paragraphs of a `text` block, and else sentences.

With REFRESH_DOCS=1 the quotes are rewritten in place of checked. Then read the prose around them.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from functools import reduce
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RULEWOOD = [sys.executable, "-m", "rulewood_server"]
STEP = re.compile(
    r"^```(?P<language>python|bash|tool)\n(?P<code>.*?)^```"
    r"|^<!-- quote (?P<path>\S+)(?: (?P<part>\S+))? -->\n(?P<quote>```.*?^```|.*?(?=\n\n|\n\Z))",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^(?:uv run )?rulewood (.*)", re.MULTILINE)
# Ids are hashes of content, which differ between versions of the libraries.
SET_TITLE = re.compile(r"^.* \(\w+, [0-9a-f]{12}\)\n", re.MULTILINE)
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def call_tool(tmp_path):
    """Each page gets a server of its own, since a workspace counts the tries on the rows that guides share."""
    options = ["serve", "--data-dir", "data", "--workspace", "served", "--wait", "600"]
    client = Client(StdioServerParameters(command=RULEWOOD[0], args=[*RULEWOOD[1:], *options], cwd=tmp_path))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield lambda name, arguments: portal.call(client.call_tool, name, arguments)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if STEP.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_a_page_runs_as_written(page, request, tmp_path, monkeypatch, capsys):
    text = page.read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RULEWOOD_WORKSPACE", str(tmp_path / "default-workspace"))
    namespace = {"__name__": "__main__"}
    answer, mined_id = {}, ""

    def take(step):
        """Run a block, or write a quote anew."""
        nonlocal answer, mined_id
        if step["language"] == "python":
            # The padding makes a traceback give the line of the page.
            padding = "\n" * text.count("\n", 0, step.start("code"))
            exec(compile(padding + step["code"], page, "exec"), namespace)
            answer = {"printed": capsys.readouterr().out}
        elif step["language"] == "bash":
            answer = {"printed": "".join(map(run, COMMAND.findall(step["code"].replace("\\\n", " "))))}
        elif step["language"] == "tool":
            name, arguments = step["code"].replace("RULESET_ID", mined_id).split(" ", 1)
            result = request.getfixturevalue("call_tool")(name, json.loads(arguments))
            assert not result.is_error, result.content[0].text
            answer = result.structured_content
            if name == "get_rules":
                mined_id = answer["rulesets"][0]["ruleset_id"]
        else:
            return step[0].removesuffix(step["quote"]) + quote(answer, step)
        return step[0]

    true_text = STEP.sub(take, text)
    if os.environ.get("REFRESH_DOCS"):
        page.write_text(true_text, "utf-8")
    else:
        assert text == true_text, "A quote is out of date. Run this test with REFRESH_DOCS=1."


def run(line):
    command = [*RULEWOOD, *shlex.split(line, comments=True)]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, f"rulewood {line}\n{ended.stderr}"
    return ended.stdout


def quote(answer, step):
    found = field(answer, step["path"])
    is_block = step["quote"].startswith("```")
    items = found
    if isinstance(found, str):
        items = found.strip().split("\n\n") if is_block else re.split(r"(?<=\.)\s", found.strip())
    if step["part"]:
        items = items[slice(*(int(end) if end else None for end in step["part"].split(":")))]
    assert items, f"The answer has no {step['path']} to quote."
    if is_block:
        lines = SET_TITLE.sub("", "\n\n".join(items)).splitlines()
        return "\n".join(["```text", *map(str.rstrip, lines), "```"])
    if not step["quote"].startswith("|"):
        return textwrap.fill(
            " ".join(items), 120, initial_indent="> ", subsequent_indent="> ", break_on_hyphens=False
        )
    paths = step["quote"].splitlines()[0].strip("| ").split(" | ")
    if step["path"] == "rows":
        items = [dict(zip(answer["columns"], row, strict=True)) for row in items]
    rows = [
        [cell(field(item, path)) for path in paths]
        for item in ([items] if isinstance(items, dict) else items)
    ]
    assert all(map(any, zip(*rows, strict=True))), f"One of {paths} is empty in every row."
    return "\n".join(f"| {' | '.join(row)} |" for row in [paths, ["---"] * len(paths), *rows])


def field(answer, path):
    def inside(value, key):
        return value[int(key)] if isinstance(value, list) else (value or {}).get(key)

    return reduce(inside, path.split("."), answer)


def cell(value):
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    return f"`{value}`" if re.search("[<>=]", value) else value


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text("utf-8")))
    broken = []
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def anchors(page):
    """The ids that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{slugs[:at].count(slug)}".removesuffix("-0") for at, slug in enumerate(slugs)}
