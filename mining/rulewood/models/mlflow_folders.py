"""Finding the model's own file in a folder that MLflow saved."""

from pathlib import Path

from rulewood.errors import RulewoodError, listing

# The names that MLflow's scikit-learn, LightGBM, XGBoost and CatBoost flavours save under.
_NAMES = [f"model.{ending}" for ending in ("skops", "pkl", "lgb", "xgb", "json", "ubj", "cb")]


def file_in_folder(folder: Path) -> str:
    """Name the file that holds the model. Nothing is read, and no path is taken from the folder's content."""
    if not (folder / "MLmodel").is_file():
        raise RulewoodError(
            f"{folder.name!r} is a folder without an MLmodel file. Name a model's file, or the MLflow "
            "folder that holds MLmodel."
        )
    found = [name for name in _NAMES if (folder / name).is_file()]
    if len(found) > 1:
        raise RulewoodError(f"The MLflow folder {folder.name!r} holds {listing(found)}. Name one of them.")
    if not found:
        raise RulewoodError(
            f"The MLflow folder {folder.name!r} holds no scikit-learn, LightGBM, XGBoost or CatBoost file. "
            "In Python, pass mlflow.pyfunc.load_model(folder).predict as the model."
        )
    return found[0]
