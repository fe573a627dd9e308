"""Writes docs/reference.md from the code. Run `python -m docs.make_reference` at the root of a checkout.

An argument is described in one place: a tool's in the docstring of its `Workspace` method, a setting in its
field, and a command's own option in its help. The other sections link there.
"""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

import rulewood
import rulewood_sql
from docs.docstrings import Documented, estimators, exported
from rulewood import RulesConfig
from rulewood.config import GROUP_OF
from rulewood_server.cli.main import app
from rulewood_server.serving.schemas import input_schema
from rulewood_server.serving.tools import TOOLS

PAGE = Path(__file__).with_name("reference.md")
REFRESH = "python -m docs.make_reference"

_INTRODUCTION = f"""\
# Reference

<!-- Made from the code by `{REFRESH}`. Edit the descriptions there, not this page. -->

This page lists the [tools](#tools) of the MCP server, the [commands](#commands), the [settings](#settings) for \
mining and the [Python API](#python-api). A tool, a command and a method of `Workspace` are three ways to make the \
same call, so each argument is described once, under its tool."""

_ABOUT_TOOLS = """\
Most jobs need only `add_model`, `get_rules` and `query`. Required arguments are in bold. An unknown argument is \
an error, and every error names its cause and the next step. A path must \
lead to a file in one of the server's [data folders](operations.md#access). \
[Operations](operations.md#working-with-mcp-hosts) covers pages, long calls, resources and prompts."""

_ABOUT_COMMANDS = """\
Results go to stdout, and progress and errors to stderr. A command exits with 1 on bad input or when its reader \
has gone, as after `| head`, and with 2 on a wrong option. The commands and the server use the same \
[workspace](operations.md#the-workspace) by default, so an agent sees what you mine here.

An option marked `...` is given once for each value. Quote a condition for the shell, and put a label of \
`--ordered` in double quotes if it holds a comma. With `--json`, a command prints what its tool returns, but \
`mine`, `rules` and `tree` give every page at once. These options are shared:"""

_ABOUT_SETTINGS = """\
Give a setting by its name: as a keyword in Python, under `settings` to the tool `get_rules`, or as \
`--set NAME=VALUE` to a command. The commonest are also arguments and options of their own. \
[Engines](engines.md) explains how to choose them."""

_ABOUT_PYTHON = """\
`rulewood` mines rows in memory, and `rulewood_sql` has the workspace and the exports. Both ship their types, and \
have a `__version__`. Bad input raises `RulewoodError`. Every function, class and method here has a docstring with \
its parameters, errors and an example, which your editor or `help(RuleSet.flags)` shows."""

# The tools whose arguments each command takes as options.
_TOOLS_OF = {
    "mine": ["add_model", "get_rules"],
    "rules": ["get_rules"],
    "explain": ["explain_row"],
    "test-rule": ["test_rule"],
    "save-rules": ["save_rules"],
    "review": ["review_rules"],
    "score": ["score_data"],
    "export": ["export_rules"],
    "tree": ["inspect_tree"],
    "remove": ["remove_model"],
}
# These have the name of a tool's argument, but another default.
_OWN_OPTIONS = {("mine", "name"), ("mine", "kind")}
_SHARED_OPTIONS = ("--workspace", "--json", "--spark")
_FIRST_IN_PYTHON = [
    "extract_rules",
    "mine_rules",
    "MiningResult",
    "RuleSet",
    "Rule",
    "measure_holdout",
    "Workspace",
]
_SETTINGS = {*RulesConfig.model_fields, *GROUP_OF}
_METHODS = {each.name.partition(".")[2]: each for each in exported(rulewood_sql)["Workspace"].members}
_TYPE_WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false"}
_BOUND_WORDS = {
    "minimum": "from",
    "exclusiveMinimum": "above",
    "maximum": "up to",
    "exclusiveMaximum": "and under",
}


def reference() -> str:
    blocks = [_INTRODUCTION, *_tools(), *_commands(), *_settings(), *_python()]
    return _with_links("\n\n".join(filter(None, blocks))) + "\n"


def _tools() -> Iterator[str]:
    yield from ("## Tools", _ABOUT_TOOLS)
    yield f"The tools are {', '.join(map(_link, TOOLS))}."
    for name, tool in TOOLS.items():
        method = _METHODS[name]
        yield from (f"### {name}", " ".join(method.paragraphs()))
        yield _table(["Argument", "Type", "Meaning"], _tool_arguments(method, input_schema(tool)))
        yield _returns(method)


def _tool_arguments(method: Documented, schema: dict[str, Any]) -> Iterator[list[str]]:
    left = dict(schema["properties"])
    for names, meaning in method.entries():
        if taken := {name: left.pop(name) for name in names if name in left}:
            spelled = (
                f"**`{name}`**" if name in schema.get("required", ()) else f"`{name}`" for name in taken
            )
            types = dict.fromkeys(_type(each, list_choices=False) for each in taken.values())
            default = next(iter(taken.values())).get("default")
            said = f" By default it is {json.dumps(default)}." if default else ""
            yield [", ".join(spelled), ", ".join(types), meaning + said]
    if settings := [name for name in left if name in _SETTINGS]:
        yield [_quoted(settings), "", "The settings of these names."]
    for name, described in left.items():
        if name not in settings:
            yield [f"`{name}`", _type(described), f"{described['description']}."]


def _commands() -> Iterator[str]:
    commands = typer.main.get_command(app).commands
    yield from ("## Commands", _ABOUT_COMMANDS)
    shared = [option for option in commands["mine"].params if option.opts[0] in _SHARED_OPTIONS]
    rows = ([_option(each), _help(each), _takers(each, commands)] for each in shared)
    yield _table(["Option", "Meaning", "Commands"], rows)
    for name, command in commands.items():
        positional = [each for each in command.params if _is_positional(each)]
        usage = " ".join(["rulewood", name, *map(_placeholder, positional)])
        yield from (
            f"### rulewood {name}",
            f"`{usage}`" if positional else "",
            " ".join(command.help.split()),
        )
        # By their help, since `demo` gives a shared option a meaning of its own.
        own = [each for each in command.params if each.help not in {option.help for option in shared}]
        for tool in _TOOLS_OF.get(name, ()):
            same = [each for each in own if _is_argument_of(tool, name, each)]
            own = [each for each in own if each not in same]
            if options := [_as_argument(each) for each in same if each not in positional]:
                yield f"From {_link(tool)} it takes {', '.join(options)}."
        yield _table(["Option", "Meaning"], ([_option(each), _help(each)] for each in own))


def _takers(option: Any, commands: dict[str, Any]) -> str:
    takers = [name for name in commands if any(each.opts == option.opts for each in commands[name].params)]
    others = [name for name in commands if name not in takers]
    return f"All but {_quoted(others)}" if len(others) < len(takers) else _quoted(takers)


def _is_argument_of(tool: str, command: str, option: Any) -> bool:
    is_own = (command, option.name) in _OWN_OPTIONS or option.name == "settings"
    return option.name in TOOLS[tool].model_fields and not is_own


def _is_positional(option: Any) -> bool:
    return not option.opts[0].startswith("-")


def _placeholder(argument: Any) -> str:
    return argument.name.upper() if argument.required else f"[{argument.name.upper()}]"


def _option(option: Any) -> str:
    if _is_positional(option):
        return f"`{option.name.upper()}`"
    # Only a value with a syntax of its own is worth showing.
    value = f" {option.metavar}" if re.search("[=:]", option.metavar or "") else ""
    flags = ", ".join([*option.opts, *option.secondary_opts])
    spelled = f"`{flags}{value}{' ...' * option.multiple}`"
    return f"**{spelled}**" if option.required else spelled


def _as_argument(option: Any) -> str:
    is_renamed = option.opts[0] != f"--{option.name.replace('_', '-')}"
    return _option(option) + f" for `{option.name}`" * is_renamed


def _help(option: Any) -> str:
    default = f" Default: {option.default}." if option.default else ""
    return option.help + default + (f" Or set `{option.envvar}`." if option.envvar else "")


def _settings() -> Iterator[str]:
    yield from ("## Settings", _ABOUT_SETTINGS, _settings_table(RulesConfig))
    for group in dict.fromkeys(GROUP_OF.values()):
        settings = RulesConfig.model_fields[group].annotation
        yield from (f"### {settings.__name__}", settings.__doc__, _settings_table(settings))


def _settings_table(settings: Any) -> str:
    rows = (
        [
            f"`{name}`",
            "" if each["default"] in (None, []) else f"`{json.dumps(each['default'])}`",
            _type(each),
            " ".join(each["description"].split()),
        ]
        for name, each in settings.model_json_schema()["properties"].items()
        if name not in GROUP_OF.values()
    )
    return _table(["Setting", "Default", "Values", "Meaning"], rows)


def _type(schema: dict[str, Any], list_choices: bool = True) -> str:
    """Say in words what a JSON schema allows."""
    if options := [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]:
        if {"boolean", "string"} <= {each["type"] for each in options}:
            return "label"
        words = [_type(each, list_choices) for each in options]
        return ", ".join(
            "or a list" if each.removeprefix("list of ") in words[:at] else each
            for at, each in enumerate(words)
        )
    if list_choices and (choices := schema.get("enum") or ("const" in schema and [schema["const"]])):
        return _quoted(choices)
    if schema["type"] == "array":
        return f"list of {_type(schema['items'])}" if "enum" in schema["items"] else "list"
    bounds = [f"{word} {schema[key]:,}" for key, word in _BOUND_WORDS.items() if key in schema]
    return " ".join([_TYPE_WORDS.get(schema["type"], schema["type"]), *bounds])


def _python() -> Iterator[str]:
    yield from ("## Python API", _ABOUT_PYTHON)
    for package in (rulewood, rulewood_sql):
        public, about = exported(package), Documented(package.__name__, package)
        yield f"### The package {package.__name__}"
        yield from ("Its examples use these names.", _example(about))
        for name in dict.fromkeys([*(name for name in _FIRST_IN_PYTHON if name in public), *public]):
            yield from _function_or_class(public[name])
    yield "### The package rulewood.learners"
    yield "These are scikit-learn estimators, whose methods [Learners](learners.md) describes."
    for estimator in estimators():
        yield from _about(estimator)


def _about(public: Documented) -> Iterator[str]:
    yield f"#### {public.name}"
    if public.parameters:
        lines = textwrap.fill(_call(public), 100, subsequent_indent="    ", break_long_words=False)
        yield f"```text\n{lines}\n```"
    yield " ".join(public.paragraphs())
    yield _table(["Parameter", "Meaning"], _merged(public.entries()))


def _function_or_class(public: Documented) -> Iterator[str]:
    yield from _about(public)
    yield _returns(public)
    if public.name in ("RulesConfig", "RulewoodError"):
        # Their members serve Rulewood's own engines and commands.
        yield _example(public)
        return
    properties = [([_short_name(each)], each.paragraphs()[0]) for each in public.members if each.is_property]
    yield _table(["Attribute", "Meaning"], _merged([*public.entries("Attributes"), *properties]))
    yield from _methods([each for each in public.members if not each.is_property])
    if not inspect.isclass(public.thing):
        yield _example(public)


def _methods(methods: list[Documented]) -> Iterator[str]:
    """List a class's methods, and then once each parameter that no tool describes."""
    rows, meanings = [], []
    for method in methods:
        name = _short_name(method)
        is_tool = _METHODS.get(name) == method and name in TOOLS
        known = TOOLS[name].model_fields if is_tool else ("model",) if method in _METHODS.values() else ()
        for names, meaning in method.entries():
            if own := tuple(each for each in names if each not in known):
                meanings.append((name, own, meaning))
        if not is_tool:
            rows.append(
                [f"`{_call(method)}`", method.paragraphs()[0], *(method.paragraphs("Returns") or [""])]
            )
    if tools := [_link(name) for name in TOOLS if _METHODS[name] in methods]:
        yield f"Each tool is a method of the same name: {', '.join(tools)}. The other methods follow."
    yield _table(["Method", "What it does", "Returns"], rows)
    takers: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for name, own, meaning in meanings:
        takers.setdefault((own, meaning), []).append(name)
    yield _table(
        ["Parameter", "Of", "Meaning"],
        (
            [_quoted(own), _quoted(names) if len(names) < 5 else "Each that takes it", meaning]
            for (own, meaning), names in takers.items()
        ),
    )


def _merged(entries: list[tuple[list[str], str]]) -> Iterator[list[str]]:
    """Give one row to the names that share a meaning."""
    for meaning in dict.fromkeys(meaning for _, meaning in entries):
        yield [_quoted(name for names, each in entries if each == meaning for name in names), meaning]


def _short_name(public: Documented) -> str:
    return public.name.rpartition(".")[2]


def _call(public: Documented) -> str:
    bare = [each.replace(annotation=inspect.Parameter.empty) for each in public.parameters]
    return f"{_short_name(public)}{inspect.Signature(bare)}"


def _returns(public: Documented) -> str:
    return " ".join(f"**Returns:** {each}" for each in public.paragraphs("Returns"))


def _example(public: Documented) -> str:
    return f"```pycon\n{public.sections['Example']}\n```"


def _with_links(text: str) -> str:
    """Turn what docstrings say of other pages and other functions into links."""

    def page_link(found: re.Match[str]) -> str:
        page, anchor = found.groups()
        words = anchor[1:].replace("-", " ") if anchor else page
        return f"[{words}]({page}.md{anchor or ''})"

    text = re.sub(r"docs/([\w-]+)\.md(#[\w-]+)?", page_link, text)
    text = text.replace("The settings of these names", "The [settings](#settings) of these names")
    return re.sub(r"As in `(\w+)`", lambda found: f"As in {_link(found[1])}", text)


def _link(name: str) -> str:
    return f"[`{name}`](#{name.lower()})"


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]]) if len(lines) > 1 else ""


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
