"""Rules as files."""

import asyncio
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from rulewood_server.runtime.jobs import AsyncProgress
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import PUBLISHES, Tool


class ExportRules(Tool):
    """Write rules to a new file; html is a report. sql and python take one set."""

    tool_name = "export_rules"
    hints = PUBLISHES

    model: str
    format: Literal["sql", "python", "json", "csv", "html"]
    ruleset_id: str | None = None
    dialect: Literal["duckdb", "spark", "postgres", "sqlite", "bigquery", "snowflake", "trino"] | None = (
        Field(None, description="Where the SQL runs. Default duckdb.")
    )
    table: str | None = Field(None, description="The table that the SQL reads.")
    letter_case: Literal["lower", "upper", "keep"] | None = Field(
        None, description="Of SQL names. Default: lower in postgres, upper in snowflake."
    )
    column_names: dict[str, str] | None = Field(None, description="Column to its name in that table.")
    guarded: bool | None = Field(None, description="SQL that assumes no column types.")

    @field_validator("dialect", mode="before")
    @classmethod
    def _usual_name(cls, name: object) -> object:
        """A dialect has other names, such as databricks, which the enum does not list."""
        from rulewood_sql.sqltext.dialects import usual_name

        return usual_name(name) if isinstance(name, str) else name

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        return await asyncio.to_thread(service.workspace.export_rules, **self.model_dump(exclude_none=True))
