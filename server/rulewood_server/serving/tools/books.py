"""Saving a rule book."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import PUBLISHES, Tool
from rulewood_sql.results.replies import Label

_TEXT = {"type": "string"}
_FIELDS = {"name": _TEXT, "where": _TEXT, "action": _TEXT, "locked": {"type": "boolean"}}
# The workspace checks each rule, so that all the bad ones are reported together.
_Rule = Annotated[object, WithJsonSchema({"type": "object", "properties": _FIELDS})]
_Name = Annotated[str | int, WithJsonSchema(_TEXT)]
_ONE_OR_MORE = BeforeValidator(lambda given: given if isinstance(given, list) else [given])


class SaveRules(Tool):
    """Store the next version of a rule book. NAME or NAME@3 then works as a ruleset_id.
    With only drop, order or keep_first, edits the latest."""

    tool_name = "save_rules"
    hints = PUBLISHES

    model: str
    name: str
    rules: Annotated[list[_Rule] | None, _ONE_OR_MORE] = Field(
        None, description="where: any SQL. First match decides; action allow exempts"
    )
    file: str | None = Field(None, description="CSV, JSON or SQL")
    from_ruleset: Annotated[list[_Name] | None, _ONE_OR_MORE] = Field(
        None, description="Sets to start from; rules then change by name, or add"
    )
    keep_first: int | None = None
    drop: Annotated[list[_Name] | None, _ONE_OR_MORE] = None
    order: Annotated[list[_Name] | None, _ONE_OR_MORE] = None
    target_class: Label | None = None
    weight_column: str | None = None
    value_column: str | None = None
    gain_per_tp: float | None = None
    cost_per_fp: float | None = None

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        files = [] if self.file is None else [service.data_folders.resolve_table(self.file)]
        request = Request(
            "save_rules", {**dict(self), "file": next(iter(files), None)}, self.model, files, quick=True
        )
        return await service.mining.run(request, service.wait_s)
