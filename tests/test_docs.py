"""Runs the examples of the manual, each page from top to bottom in a folder of its own."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:uv run )?rulewood (.*)", re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    """A command that needs the reader's own files belongs in a `console` or `text` block."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RULEWOOD_WORKSPACE", str(tmp_path / "default-workspace"))
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # The padding makes a traceback give the line of the page.
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + code, page, "exec"), namespace)
            continue
        for line in COMMAND.findall(code.replace("\\\n", " ")):
            command = [sys.executable, "-m", "rulewood_server", *shlex.split(line, comments=True)]
            ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            assert ended.returncode == 0, f"rulewood {line}\n{ended.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
