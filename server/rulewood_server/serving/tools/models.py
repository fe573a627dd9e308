"""Adding and listing models."""

import asyncio

from pydantic import BaseModel, Field

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.paths import FolderContents, files_of
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import MAY_REPLACE, READS, Tool
from rulewood_sql.results.replies import Label, ModelList


class AddModel(Tool):
    """Register labelled rows (CSV, Parquet file/folder/glob, JSONL, book.xlsx#Sheet, db.duckdb#table) with a saved
    tree model, or none to train one. Paths are under the data folders that list_models shows. Next: get_rules."""

    tool_name = "add_model"
    hints = MAY_REPLACE

    name: str = Field(description="Plain identifier; prefixes the tables")
    data: str
    target: str = Field(description="Label column, or a condition: price > 500000")
    model_file: str | None = Field(None, description="LightGBM, XGBoost, CatBoost or skops file")
    holdout: str | None = Field(None, description="File of Test rows; default: split data")
    positive_label: Label | None = None
    id_column: str | None = None
    group_column: str | None = Field(None, description="The split keeps each group together")
    time_column: str | None = Field(None, description="The latest half is Test")
    split_column: str | None = Field(None, description="Holds train/test marks")
    test_value: Label | None = Field(None, description="Its Test mark, if not a word")
    exclude_columns: list[str] = []
    feature_columns: list[str] | None = Field(None, description="Id-like columns to train on anyway")
    ordered_columns: dict[str, list[Label]] | None = Field(None, description="Labels, lowest first")
    class_labels: list[Label] | None = Field(None, description="In the model's class order")
    missing_value: float | None = Field(None, description="XGBoost's missing=")
    model_saw_rows: bool = Field(True, description="False if model_file was not fitted on data")
    sample_rows: int | None = None
    replace: bool = False

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        tables = self.model_dump(include={"data", "holdout"}, exclude_none=True)
        files = {role: service.data_folders.resolve_rows(path) for role, path in tables.items()}
        if self.model_file is not None:
            files["model_file"] = service.data_folders.resolve(self.model_file)
        arguments = {**dict(self), **files, "allow_pickle": service.allow_pickle}
        request = Request("add_model", arguments, self.name, files_of(*files.values()))
        return await service.mining.run(request, service.wait_s, progress)


class ModelsAndFiles(ModelList):
    data_folders: list[FolderContents]


class ListModels(Tool):
    """List models with their rule sets and tables, and the files that add_model can read.
    With a name, also that model's columns and classes."""

    tool_name = "list_models"
    hints = READS

    name: str | None = None

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        models = await asyncio.to_thread(service.workspace.list_models, self.name)
        folders = await asyncio.to_thread(service.data_folders.contents)
        return ModelsAndFiles(**dict(models), data_folders=folders)
