"""Loading a skops file that holds only types from a fixed list."""

import io
import json
import zipfile
from typing import Any

from rulewood.errors import Keyword, RulewoodError, listing


def _names(module: str, names: str) -> set[str]:
    return {f"{module}.{name}" for name in names.split()}


# Beyond what skops trusts by itself. A file may restore the state of these, but may not call them:
# a Booster's constructor, for one, reads any path that it is given.
_OBJECTS = frozenset().union(
    _names("catboost.core", "CatBoost CatBoostClassifier CatBoostRanker CatBoostRegressor"),
    _names("lightgbm.basic", "Booster"),
    _names("lightgbm.sklearn", "LGBMClassifier LGBMRanker LGBMRegressor"),
    _names("xgboost.callback", "EarlyStopping"),
    _names("xgboost.core", "Booster"),
    _names("xgboost.sklearn", "XGBClassifier XGBRanker XGBRegressor XGBRFClassifier XGBRFRegressor"),
    _names("sklearn.tree._tree", "Tree"),
    _names("sklearn.ensemble._hist_gradient_boosting.predictor", "TreePredictor"),
    _names("sklearn.calibration", "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling"),
    _names("sklearn.neural_network._stochastic_optimizers", "AdamOptimizer SGDOptimizer"),
    _names("sklearn.utils._metadata_requests", "MetadataRequest MethodMetadataRequest"),
    _names("sklearn.compose._column_transformer", "_RemainderColsList make_column_selector"),
    _names("sklearn.metrics._scorer", "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer"),
    _names("sklearn.model_selection._classification_threshold", "_CurveScorer"),  # Its place in 1.5.
    _names("sklearn.model_selection._search_successive_halving", "HalvingGridSearchCV HalvingRandomSearchCV"),
    _names(
        "sklearn.model_selection._split",
        "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut PredefinedSplit RepeatedKFold "
        "RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit "
        "TimeSeriesSplit",
    ),
)
# These may be called, since they only compute with their arguments. A partial or a FunctionTransformer
# can reach nothing but these and the NumPy functions and plain types that skops trusts.
_CALLABLES = frozenset().union(
    {"builtins.range", "collections.OrderedDict", "functools.partial", "numpy.dtype"},
    _names("sklearn.utils._bunch", "Bunch"),
    _names("sklearn.utils.validation", "check_array"),
    _names("sklearn.feature_selection._univariate_selection", "chi2 f_classif f_regression"),
    _names(
        "sklearn.metrics._classification",
        "accuracy_score balanced_accuracy_score brier_score_loss f1_score fbeta_score log_loss "
        "matthews_corrcoef precision_score recall_score",
    ),
    _names("sklearn.metrics._ranking", "average_precision_score roc_auc_score"),
    _names(
        "sklearn.metrics._regression",
        "mean_absolute_error mean_absolute_percentage_error mean_squared_error median_absolute_error "
        "r2_score root_mean_squared_error",
    ),
)
TRUSTED_TYPES = _OBJECTS | _CALLABLES
_STATE_LOADERS = ("ObjectNode", "TreeNode", "CachedNode")


def load_skops(content: bytes) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(data=content)
    if refused := sorted((set(needed) - TRUSTED_TYPES) | _objects_to_call(content)):
        raise RulewoodError(
            f"It holds types that are not trusted: {listing(refused)}. Save the model without callbacks or "
            "functions of your own, and of a search only its best_estimator_. Or save it with joblib.dump, "
            "and if you trust that file, pass ",
            Keyword("allow_pickle"),
            ".",
        )
    return skops.io.loads(content, trusted=needed)


def _objects_to_call(content: bytes) -> set[str]:
    """The classes of `_OBJECTS` that the file would call, or hand to something that can."""
    found = set()

    def note(node: dict[str, Any]) -> None:
        if node.get("__loader__") not in _STATE_LOADERS:
            found.add(f"{node.get('__module__')}.{node.get('__class__')}")
        found.add(f"{node.get('module_path')}.{node.get('function')}")  # A function, in the oldest format.

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        json.loads(archive.read("schema.json"), object_hook=note)
    return found & _OBJECTS
