"""Fitted tree models of any library, read into one Ensemble."""

from rulewood.models.bins import bins_to_tree
from rulewood.models.ensemble import Ensemble
from rulewood.models.files import load_model_file
from rulewood.models.fitted import FittedModel, open_model, read_model
from rulewood.models.opening import AnyModel, open_any_model
from rulewood.models.scores import Scores
from rulewood.models.storage import load_ensemble, save_ensemble
from rulewood.models.tree import Tree

__all__ = [
    "AnyModel",
    "Ensemble",
    "FittedModel",
    "Scores",
    "Tree",
    "bins_to_tree",
    "load_ensemble",
    "load_model_file",
    "open_any_model",
    "open_model",
    "read_model",
    "save_ensemble",
]
