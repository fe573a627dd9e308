"""A folder of models, their rows and their rules, published as one DuckDB file.

Each operation has a module of its own, imported on first use: a cached answer must not wait for DuckDB,
numba or a model library to load.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulewood.config import RulesConfig
from rulewood_sql.results import AddModelResult, Label, ModelList, QueryResult, RulesResult

if TYPE_CHECKING:
    import pandas as pd

    from rulewood.rules import RuleSet

Progress = Callable[[str, float], None]


class Workspace:
    def __init__(self, folder: str | Path, *, repair: bool = True) -> None:
        self.folder = Path(folder)
        self.database = self.folder / "rules.duckdb"

    def add_model(
        self,
        name: str,
        data: pd.DataFrame | str | Path,
        target: str,
        *,
        model: Any = None,
        model_file: str | Path | None = None,
        holdout: pd.DataFrame | str | Path | None = None,
        positive_label: Label | None = None,
        id_column: str | None = None,
        group_column: str | None = None,
        feature_columns: Sequence[str] | None = None,
        exclude_columns: Sequence[str] = (),
        class_labels: Sequence[Label] | None = None,
        missing_value: float | None = None,
        model_saw_rows: bool = True,
        replace: bool = False,
        allow_pickle: bool = False,
        progress: Progress | None = None,
    ) -> AddModelResult:
        """`feature_columns`: id-like columns to train on anyway. `exclude_columns`: columns never mined."""
        raise NotImplementedError

    def list_models(self, name: str | None = None) -> ModelList:
        raise NotImplementedError

    def get_rules(
        self,
        model: str,
        config: RulesConfig | None = None,
        *,
        page: int = 1,
        progress: Progress | None = None,
        **settings: Any,
    ) -> RulesResult:
        raise NotImplementedError

    def published_rules(self, model: str, config: RulesConfig, page: int = 1) -> RulesResult | None:
        raise NotImplementedError

    def rulesets(self, model: str) -> list[RuleSet]:
        raise NotImplementedError

    def query(self, sql: str, max_rows: int = 100) -> QueryResult:
        raise NotImplementedError
