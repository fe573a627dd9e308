"""What a host can read without a tool call: a model's tables, its rule sets and its report."""

import asyncio
import json
from collections.abc import Callable

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError

from rulewood.errors import RulewoodError
from rulewood_server.runtime.service import Service
from rulewood_server.runtime.workers import explain_failure
from rulewood_sql.store.folder import Store

_JSON = "application/json"


def add_resources(server: MCPServer, service: Service) -> None:
    @server.resource("rulewood://models", mime_type=_JSON)
    async def models() -> str:
        """Every model, with its tables and the ids of its published rule sets."""
        return await _read(lambda: service.workspace.list_models().model_dump_json())

    @server.resource("rulewood://models/{model}/schema", mime_type=_JSON)
    async def schema(model: str) -> str:
        """A model's tables, with each column's name, SQL type and meaning."""
        return await _read(lambda: _schema(Store(service.workspace.folder), model))

    @server.resource("rulewood://models/{model}/rulesets/{ruleset_id}", mime_type=_JSON)
    async def ruleset(model: str, ruleset_id: str) -> str:
        """One rule set in full, as RuleSet.from_json loads it."""
        return await _read(lambda: service.workspace.rulesets(model, ruleset_id)[0].to_json())

    @server.resource("rulewood://models/{model}/report", mime_type="text/html")
    async def report(model: str) -> str:
        """The report on a model's published rule sets: a long page, for people."""
        return await _read(lambda: _report(Store(service.workspace.folder), model))


async def _read(make: Callable[[], str]) -> str:
    try:
        return await asyncio.to_thread(make)
    except Exception as error:
        # The SDK hides the text of any other exception.
        raise ResourceError(explain_failure("Reading the resource", error)) from error


def _schema(store: Store, model: str) -> str:
    from rulewood_sql.tables.sandbox import MAX_ROWS, run_query

    # A model's name is a plain identifier, so it needs no escaping.
    prefix = store.catalog().entry(model).table("")
    found = run_query(
        store.database,
        "SELECT table_name, t.comment, list([column_name, data_type, c.comment] ORDER BY column_index) "
        "FROM duckdb_columns() c JOIN (SELECT table_name, comment FROM duckdb_tables() "
        "UNION ALL SELECT view_name, comment FROM duckdb_views()) t USING (table_name) "
        f"WHERE starts_with(table_name, '{prefix}') GROUP BY 1, 2 ORDER BY 1",
        MAX_ROWS,
    )
    if found.truncated:
        raise RulewoodError(
            "The schema is too long to give at once. Use DESCRIBE in query, a table at a time."
        )
    tables = {name: {"about": about, "columns": columns} for name, about, columns in found.rows}
    return json.dumps(tables, ensure_ascii=False, separators=(",", ":"))


def _report(store: Store, model: str) -> str:
    from rulewood_sql.exports.report.stored import published_report

    return published_report(store, model)
