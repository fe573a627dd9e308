"""The MCP tools, in the order that they are listed."""

from rulewood_server.tools.base import Tool
from rulewood_server.tools.explain import ExplainRow
from rulewood_server.tools.export import ExportRules
from rulewood_server.tools.manual import TestRule
from rulewood_server.tools.models import AddModel, ListModels
from rulewood_server.tools.query import Query
from rulewood_server.tools.remove import RemoveModel
from rulewood_server.tools.rules import GetRules
from rulewood_server.tools.score import ScoreData
from rulewood_server.tools.tree import InspectTree

TOOLS: dict[str, type[Tool]] = {
    tool.tool_name: tool
    for tool in (
        AddModel,
        ListModels,
        GetRules,
        Query,
        ExplainRow,
        TestRule,
        ScoreData,
        ExportRules,
        InspectTree,
        RemoveModel,
    )
}
