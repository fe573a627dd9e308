"""SQL on the published tables."""

from pydantic import BaseModel

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import READS, Tool


class Query(Tool):
    """Run one read-only DuckDB statement. Each model has NAME__rules, NAME__rules_fired (row_id, rule_id),
    NAME__decisions (a row per row_id and ruleset_id: count here), NAME__rows, NAME__train,
    NAME__rulesets, NAME__curve, NAME__points, NAME__reasons and NAME__alternatives. DESCRIBE gives their columns."""

    tool_name = "query"
    hints = READS

    sql: str
    max_rows: int = 100

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await service.queries.run(Request("query", dict(self), files=[service.workspace.database]))
