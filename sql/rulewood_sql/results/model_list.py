"""What `list_models` returns, and its layout for a person."""

from collections.abc import Iterator

from rulewood.formatting import TextTable
from rulewood_sql.results.model_info import ModelInfo
from rulewood_sql.results.replies import Answer, Sparse

_ROUTES = {
    "model_trees": "imported",
    "fitted_to_scores": "fitted here to the model's scores",
    "fitted_to_labels": "trained here",
}


class ModelList(Answer):
    models: list[ModelInfo]
    database: str
    """The path of rules.duckdb."""
    notes: Sparse[list[str]] = []

    def tables(self) -> list[TextTable]:
        return _tables(self)


def _tables(listed: ModelList) -> list[TextTable]:
    none = "" if listed.models else "There are no models yet."
    closing = TextTable("", notes=[none, *listed.notes, f"Database: {listed.database}"])
    return [*(table for model in listed.models for table in _model_tables(model)), closing]


def _model_tables(model: ModelInfo) -> Iterator[TextTable]:
    about = [
        f"{model.library} ({_ROUTES[model.route['model']]}) for {model.target}: "
        f"{model.train_rows:,} Train and {model.test_rows:,} Test rows",
        f"Tables: {', '.join(model.tables)}",
        *(f"Manual rule: {where}" for where in model.manual_rules),
        *model.notes,
    ]
    yield TextTable(model.name, notes=about)
    for records in (model.rulesets, model.books, model.batches, model.classes):
        yield TextTable(
            "", [{name: "" if value is None else str(value) for name, value in each} for each in records]
        )
    columns = [
        {"column": name, "type": kind, "why unused": model.unused_columns.get(name, "")}
        for name, kind in model.columns.items()
    ]
    more = f"And {model.more_columns:,} more columns." if model.more_columns else ""
    yield TextTable("", columns, footnotes=[more])
