"""The MCP tools, in the order that they are listed."""

from rulewood_server.serving.tools.base import Tool
from rulewood_server.serving.tools.books import SaveRules
from rulewood_server.serving.tools.explain import ExplainRow
from rulewood_server.serving.tools.export import ExportRules
from rulewood_server.serving.tools.manual import TestRule
from rulewood_server.serving.tools.models import AddModel, ListModels
from rulewood_server.serving.tools.query import Query
from rulewood_server.serving.tools.remove import RemoveModel
from rulewood_server.serving.tools.review import ReviewRules
from rulewood_server.serving.tools.rules import GetRules
from rulewood_server.serving.tools.score import ScoreData
from rulewood_server.serving.tools.tree import InspectTree

TOOLS: dict[str, type[Tool]] = {
    tool.tool_name: tool
    for tool in (
        AddModel,
        ListModels,
        GetRules,
        Query,
        ExplainRow,
        TestRule,
        SaveRules,
        ReviewRules,
        ScoreData,
        ExportRules,
        InspectTree,
        RemoveModel,
    )
}
