"""Mining rules."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field, WithJsonSchema

from rulewood.config import ENGINES, Kind
from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.service import Service
from rulewood_server.runtime.validation import rules_config
from rulewood_server.serving.tools.base import PUBLISHES, Tool
from rulewood_sql.results.replies import Label

# Plain text to pydantic, since the config's error for an unknown engine is the clearer one.
_OneEngine = Annotated[str, WithJsonSchema({"type": "string", "enum": ["all", *ENGINES]})]
_ListedEngine = Annotated[str, WithJsonSchema({"type": "string", "enum": [*ENGINES]})]


class GetRules(Tool):
    """Mine IF-THEN rules (or read the cache), check them on Test rows, and publish them as tables."""

    tool_name = "get_rules"
    hints = PUBLISHES

    model: str
    kind: Kind | None = Field(
        None,
        description="business (default): what predicts the label; model: mirror the model's decisions; "
        "errors: where the model is wrong; change: how batch differs from Train",
    )
    engine: _OneEngine | list[_ListedEngine] | None = Field(
        None,
        description="One or a list. all (default): positive_miner (standalone rules) and sequential "
        "(first-match list); scorecard: points; all_class: one list for all classes; the rest are "
        "learners that give such a list from the rows alone",
    )
    target_class: Label | None = Field(
        None, description="Default: the positive class of two, or each of more"
    )
    max_rules: int | None = Field(None, description="Per set; default 10")
    max_conditions: int | None = Field(None, description="Per rule; default 4")
    exclude_columns: list[str] | None = None
    monotone: str | dict[str, str] | None = Field(
        None,
        description='How the score may move as a column rises: {column: up|down|auto}, or "auto" for all',
    )
    value_column: str | None = Field(None, description="Catch the most of this amount")
    alert_budget: float | None = Field(None, description="Most Train rows to flag: share (0.02) or count")
    alerts_per_day: float | None = None
    max_false_positive_rate: float | None = None
    on_top_of: str | None = Field(None, description="A book or set that stays: mine what adds most to it")
    improve: str | None = Field(None, description="A book or set to make better")
    batch: str | None = Field(None, description="Mine this scored batch, split anew")
    test_from: str | None = Field(None, description="Split batch at this time")
    page: int = Field(1, ge=1, description="The last answer's next_page")
    settings: dict[str, Any] = Field(
        {},
        description="Others by name, e.g. min_support, cost_per_fp, precision_floor, weight_column, effort",
    )

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        base = {name: getattr(self, name) for name in ("on_top_of", "improve", "batch", "test_from")}
        config = rules_config(self.model_dump(exclude={"model", "page", "settings", *base}), self.settings)
        asked: dict[str, Any] = {"model": self.model, "config": config, **base}
        request = Request("get_rules", {**asked, "page": self.page}, self.model)
        if not service.mining.knows(request):
            if published := await asyncio.to_thread(service.workspace.published_rules, **request.arguments):
                return published
            quick = await asyncio.to_thread(service.workspace.is_mined, **asked)
            request = replace(request, quick=quick)
        return await service.mining.run(request, service.wait_s, progress)
