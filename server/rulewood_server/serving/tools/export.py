"""Rules as files."""

import asyncio
from typing import Annotated, Literal

from pydantic import BaseModel, Field, WithJsonSchema

from rulewood_server.runtime.jobs import AsyncProgress
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import PUBLISHES, Tool

_DIALECTS = ["duckdb", "spark", "postgres", "sqlite", "bigquery", "snowflake", "trino"]
# The workspace checks the name, and also takes others, such as databricks.
_Dialect = Annotated[str, WithJsonSchema({"type": "string", "enum": _DIALECTS})]


class ExportRules(Tool):
    """Write rules to a new file; html is a report. Formats that run take one set."""

    tool_name = "export_rules"
    hints = PUBLISHES

    model: str
    format: Literal["sql", "python", "dbt", "pmml", "jsonlogic", "json", "csv", "points_csv", "html"]
    ruleset_id: str | None = None
    dialect: _Dialect | None = Field(None, description="Where the SQL runs. Default duckdb.")
    table: str | None = Field(None, description="The table that the SQL reads.")
    letter_case: Literal["lower", "upper", "keep"] | None = Field(
        None, description="Of SQL names. Default: lower in postgres, upper in snowflake."
    )
    column_names: dict[str, str] | None = Field(None, description="Column to its name in that table.")
    guarded: bool | None = Field(None, description="SQL that assumes no column types.")

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await asyncio.to_thread(service.workspace.export_rules, **self.model_dump(exclude_none=True))
