"""Python, the tool and the command take the arguments that `AddModelSpec` lists."""

import subprocess
import sys
from dataclasses import fields
from inspect import signature

from rulewood_server.cli.commands.mine import mine
from rulewood_server.serving.tools.models import AddModel
from rulewood_sql import Workspace
from rulewood_sql.arguments import AddModelSpec

NAMES = [field.name for field in fields(AddModelSpec)]


def test_the_workspace_takes_every_field_with_its_default():
    parameters = signature(Workspace.add_model).parameters
    assert list(parameters) == ["self", "name", *NAMES, "progress"]
    defaults = {name: each.default for name, each in parameters.items()} | {"data": "t.csv", "target": "y"}
    assert AddModelSpec.from_keywords(defaults) == AddModelSpec("t.csv", "y")


def test_a_tool_sets_all_but_a_live_model_and_pickles():
    assert set(AddModel.model_fields) == {"name", *NAMES} - {"model", "allow_pickle"}
    given = dict(AddModel(name="m", data="t.csv", target="y")) | {"model": None, "allow_pickle": False}
    assert AddModelSpec.from_keywords(given) == AddModelSpec("t.csv", "y")


def test_the_command_takes_all_but_a_live_model():
    assert set(NAMES) - set(signature(mine).parameters) == {"model"}


def test_the_list_imports_nothing_heavy():
    code = "import sys, rulewood_sql.arguments; sys.exit(bool({'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
