"""docs/reference.md is made from the code, and leaves nothing out."""

import re

import typer

from docs.make_reference import PAGE, REFRESH, reference
from rulewood import RulesConfig
from rulewood.config import GROUP_OF
from rulewood_server.cli.main import app
from rulewood_server.serving.tools import TOOLS


def section(heading):
    """The page from a heading to the next that is no deeper."""
    depth = heading.count("#")
    return re.split(rf"\n#{{1,{depth}}} ", PAGE.read_text("utf-8").split(f"\n{heading}\n")[1])[0]


def test_the_page_is_up_to_date():
    is_current = PAGE.read_text("utf-8") == reference()
    assert is_current, f"docs/reference.md is out of date. Run `{REFRESH}` and commit the page."


def test_every_argument_option_and_setting_is_listed():
    for name, tool in TOOLS.items():
        firsts = "".join(re.findall(r"^\| (.*?) \|", section(f"### {name}"), re.MULTILINE))
        assert set(re.findall(r"`(\w+)`", firsts)) == set(tool.model_fields), name
    for name, command in typer.main.get_command(app).commands.items():
        listed = set(re.findall(r"--[\w-]+", section(f"### rulewood {name}")))
        flags = {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        assert flags - listed <= {"--workspace", "--json", "--spark"}, name
    settings = re.findall(r"^\| `(\w+)` \|", section("## Settings"), re.MULTILINE)
    assert sorted(settings) == sorted({*RulesConfig.model_fields, *GROUP_OF} - set(GROUP_OF.values()))
