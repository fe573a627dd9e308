"""Adding and listing models."""

import asyncio
from collections.abc import Iterator
from dataclasses import MISSING
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, create_model

from rulewood_server.runtime.jobs import AsyncProgress, Request
from rulewood_server.runtime.paths import FolderContents, files_of
from rulewood_server.runtime.service import Service
from rulewood_server.serving.tools.base import MAY_REPLACE, READS, Tool
from rulewood_sql.arguments import offered_arguments
from rulewood_sql.results.model_list import ModelList


def _fields() -> Iterator[tuple[str, Any]]:
    """Yield the name and the pydantic definition of each argument that `AddModelSpec` offers."""
    for field, argument in offered_arguments():
        kind = str if argument.json_type is Path else argument.json_type
        if field.default is MISSING and field.default_factory is MISSING:
            yield field.name, (kind, Field(description=argument.help))
        elif kind is bool:
            yield field.name, (kind, Field(field.default, description=argument.help))
        else:
            yield field.name, (kind | None, Field(None, description=argument.help))


class _Named(Tool):
    name: str = Field(description="Plain identifier; prefixes the tables")


if TYPE_CHECKING:
    _Arguments = _Named
else:
    _Arguments = create_model("_Arguments", __base__=_Named, **dict(_fields()))


class AddModel(_Arguments):
    """Register rows with a saved model or its scores, or neither to train one. Paths are under the data folders
    that list_models shows. Next: get_rules."""

    tool_name = "add_model"
    hints = MAY_REPLACE

    async def run(self, service: Service, progress: AsyncProgress) -> BaseModel:
        given, folders = dict(self), service.data_folders
        files = {
            role: folders.resolve_rows(given[role]) for role in ("data", "holdout") if given[role] is not None
        }
        if given["model_file"] is not None:
            files["model_file"] = folders.resolve_model(given["model_file"])
        arguments = {**given, **files, "allow_pickle": service.allow_pickle}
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
