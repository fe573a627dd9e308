"""Mining rules."""

import asyncio
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from rulewood.config import ENGINES, Kind
from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.runtime.validation import rules_config
from rulewood_server.serving.tools.base import PUBLISHES, Tool
from rulewood_sql.results.replies import Label


class GetRules(Tool):
    """Mine IF-THEN rules (or read the cache), check them on Test rows, and publish them as tables."""

    tool_name = "get_rules"
    hints = PUBLISHES

    model: str
    kind: Kind | None = Field(
        None, description="business (default): what predicts the label; model: mirror the model's decisions"
    )
    engine: str | list[str] | None = Field(
        None,
        description="One or a list. all (default): positive_miner (standalone rules) and sequential "
        "(first-match list); scorecard: points; all_class: one list for all classes; the rest are "
        "learners that give such a list from the rows alone",
        json_schema_extra={"type": ["string", "array"], "items": {"type": "string", "enum": [*ENGINES]}},
    )
    target_class: Label | None = None
    max_rules: int | None = None
    max_conditions: int | None = None
    exclude_columns: list[str] | None = None
    value_column: str | None = Field(None, description="Catch the most of this amount")
    alert_budget: float | None = Field(None, description="Most Train rows to flag: share (0.02) or count")
    page: int = Field(1, ge=1)
    settings: dict[str, Any] = Field(
        {},
        description="Others by name, e.g. min_support, cost_per_fp, precision_floor, weight_column, effort",
    )

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        config = rules_config(self.model_dump(exclude={"model", "page", "settings"}), self.settings)
        request = Request("get_rules", {"model": self.model, "config": config, "page": self.page}, self.model)
        if not service.mining.knows(request):
            if published := await asyncio.to_thread(service.workspace.published_rules, **request.arguments):
                return published
            quick = await asyncio.to_thread(service.workspace.is_mined, self.model, config)
            request = replace(request, quick=quick)
        return await service.mining.run(request, service.wait_s, progress)
