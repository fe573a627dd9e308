"""Independent engines. Each takes an export's text and rows, and gives each row's outputs by name.

All but the first are installed by .ci/engines, which names their folder in RULEWOOD_ENGINES.
"""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

NODE = """
const logic = require("json-logic-js");
require("readline").createInterface({input: process.stdin}).on("line", line => {
    const [text, rows] = JSON.parse(line), rule = JSON.parse(text);
    console.log(JSON.stringify(rows.map(row => Object.fromEntries(logic.apply(rule, row)))));
});
"""
PMML = """
import json, sys
{load}
for line in sys.stdin:
    text, rows = json.loads(line)
    found = [{{name.removeprefix("rule").lstrip("_"): row[name] for name in row}} for row in run(text.encode(), rows)]
    print(json.dumps(found), flush=True)
"""
PYPMML = """
from pypmml import Model

def run(text, rows):
    return json.loads(Model.fromBytes(text).predict(json.dumps(rows)))
"""
JPMML = """
from jpmml_evaluator import make_evaluator

def run(text, rows):
    return map(make_evaluator(text).evaluate, rows)
"""


def installed():
    if "RULEWOOD_ENGINES" not in os.environ:
        pytest.skip("Run .ci/engines for this engine.")
    return Path(os.environ["RULEWOOD_ENGINES"])


@contextmanager
def python_jsonlogic():
    apply = pytest.importorskip("json_logic").jsonLogic
    yield lambda text, rows: [dict(apply(rule, row)) for rule in [json.loads(text)] for row in rows]


@contextmanager
def _answering(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=installed(), encoding="utf-8", **pipes) as process:

        def run(text, rows):
            print(json.dumps([text, rows]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


ENGINES = {
    "panzi-json-logic": ("jsonlogic", python_jsonlogic),
    "json-logic-js": ("jsonlogic", lambda: _answering(["node", "-e", NODE])),
    "pypmml": ("pmml", lambda: _answering([installed() / "bin/python", "-c", PMML.format(load=PYPMML)])),
    "jpmml": ("pmml", lambda: _answering([installed() / "bin/python", "-c", PMML.format(load=JPMML)])),
}


def run_dbt(project, models, database):
    """Build the models, given as text by file name, in a DuckDB file that has the source raw.loans."""
    target = {"type": "duckdb", "path": str(database), "threads": 1}
    files = {
        "dbt_project.yml": {
            "name": "proof",
            "profile": "proof",
            "flags": {"send_anonymous_usage_stats": False},
        },
        "profiles.yml": {"proof": {"target": "test", "outputs": {"test": target}}},
        "models/sources.yml": {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "loans"}]}]},
    }
    (project / "models").mkdir(parents=True)
    for name, content in files.items():
        (project / name).write_text(json.dumps(content))
    for name, text in models.items():
        (project / "models" / name).write_bytes(text.encode())
    command = [installed() / "bin/dbt", "--no-send-anonymous-usage-stats", "--no-version-check", "run"]
    done = subprocess.run(
        command, cwd=project, env=os.environ | {"DO_NOT_TRACK": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
