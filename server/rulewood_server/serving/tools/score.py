"""Scoring new rows."""

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.paths import files_of
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import MAY_REPLACE, Tool
from rulewood_sql.results.paging import brief_batch
from rulewood_sql.results.scored_batch import ScoredBatch


class ScoreData(Tool):
    """Fire the rules on new rows (labels optional): a file, which is published, or a Parquet folder or glob.
    Says what changed from Test, and what to call next."""

    tool_name = "score_data"
    hints = MAY_REPLACE

    model: str
    data: str
    batch: str = Field(description="Their split name")
    ruleset_id: str | None = Field(None, description="Default: every published set")
    replace: bool = Field(False, description="Replace other rows of this batch name")

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        file = service.data_folders.resolve_rows(self.data)
        request = Request("score_data", {**dict(self), "data": file}, self.model, files_of(file))
        scored = await service.mining.run(request, service.wait_s, progress)
        assert isinstance(scored, ScoredBatch)
        return brief_batch(scored)
