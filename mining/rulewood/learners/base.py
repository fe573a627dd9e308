"""What every learner shares: reading rows and labels by scikit-learn's conventions, and showing its rules."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, column_or_1d

from rulewood.arrays import Floats, Ints
from rulewood.config import RulesConfig
from rulewood.dataset import Dataset, check_label_count, dataset_of, with_reading_notes
from rulewood.errors import RulewoodError
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature
from rulewood.frames.schema import infer_feature
from rulewood.frames.targets import NO_LABEL, encode_labels
from rulewood.learners.validation import check_columns, checked_array
from rulewood.learners.weights import with_weights
from rulewood.mine import mine_dataset
from rulewood.rules import Label, Rule, RuleSet
from rulewood.rules.columns import as_frame, converted_table, plain_label

DEFAULTS = RulesConfig()
"""Every estimator takes its defaults from here, so that it agrees with its engine."""

# An array's columns are x0, x1 and so on. Quoted labels are matched too, so that they are passed over.
_ARRAY_COLUMN = re.compile(r"""'[^']*'|"[^"]*"|\bx\d+\b""")


class RuleLearner(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Takes tables with text and missing values, and arrays.

    `fit` reads its rows with `_fit_rows` and sets `ruleset_`. Every other method reads them with `_rows`.
    """

    ruleset_: RuleSet
    _features: tuple[Feature, ...]

    @property
    def rules_(self) -> tuple[Rule, ...]:
        """The fitted rules, in order. `ruleset_` is their set."""
        check_is_fitted(self)
        return self.ruleset_.rules

    def transform(self, X: Any) -> Floats:
        """Give a column for each of `rules_`: 1 where its own conditions hold, whatever other rules fire."""
        rows = self._rows(X)
        return self.ruleset_.fires(rows).astype(np.float64)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the columns of `transform` by their conditions, in which `input_features` name an array's columns."""
        check_is_fitted(self)
        given = _check_feature_names_in(self, input_features, generate_names=False)
        renamed = {} if given is None else dict(zip(self._columns, map(str, given), strict=True))
        names: dict[str, None] = {}
        for place, rule in enumerate(self.rules_, start=1):
            text = rule.condition_text if rule.conditions else "default"
            text = _ARRAY_COLUMN.sub(lambda found: renamed.get(found[0], found[0]), text)
            names[f"{text} (rule {place})" if text in names else text] = None
        return np.array(list(names), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ruleset_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _more_tags(self) -> dict[str, Any]:
        """The same tags, as scikit-learn 1.5 asks for them."""
        return {"allow_nan": True, "X_types": ["2darray", "string"], "preserves_dtype": []}

    def __str__(self) -> str:
        return "\n".join([repr(self), *(self._lines() if self.__sklearn_is_fitted__() else ())])

    def _lines(self) -> list[str]:
        return [f"{rule.rank}. {rule.text}" for rule in self.rules_]

    def _fit_rows(self, X: Any, reads_all: bool = True) -> pd.DataFrame:
        """The rows as a frame. Remembers their columns, and forgets any earlier fit.

        Without `reads_all`, a model chooses the columns, and the caller sets `_features` to them.
        """
        if self.__sklearn_is_fitted__():
            del self.ruleset_
        frame = self._checked(X, reset=True)
        if frame.empty:
            raise RulewoodError(f"The table has the shape {frame.shape}. Pass at least one row and column.")
        self._columns = list(frame.columns)
        self._features = tuple(_feature(column) for _, column in frame.items()) if reads_all else ()
        return frame

    def _rows(self, X: Any) -> pd.DataFrame:
        """New rows, under the names and types of the fitted ones."""
        check_is_fitted(self)
        frame = self._checked(X, reset=False).set_axis(self._columns, axis="columns")
        return align_frame(frame, self._features)

    def _checked(self, X: Any, reset: bool) -> pd.DataFrame:
        X = converted_table(X)
        if not isinstance(X, pd.DataFrame):
            # As objects, a list that mixes text and numbers keeps its numbers.
            dtype = object if isinstance(X, list | tuple) else None
            X = checked_array(self, X, dtype)
        check_columns(self, X, reset)
        return as_frame(X)


def _feature(column: "pd.Series[Any]") -> Feature:
    feature = infer_feature(column)
    for cell in column.dropna().unique().tolist() if feature.kind == "label" else ():
        try:
            plain_label(cell)
        except RulewoodError:
            raise RulewoodError(
                f"Column {column.name!r} holds {cell!r}, which is neither text nor a number. "
                "Convert the column, a date for example to an age in days, or drop it."
            ) from None
    return feature


class RuleClassifier(ClassifierMixin, RuleLearner):  # type: ignore[misc]
    _setting_of: tuple[tuple[str, str | None], ...] = ()
    """Parameters whose setting has another name, or that are no setting."""

    def _fit_labels(self, frame: pd.DataFrame, y: Any) -> tuple[tuple[Label, ...], Ints]:
        """The classes as rules name them, in the order of `classes_`, and each row's position in them."""
        if y is None:
            raise RulewoodError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        # Through NumPy, since scikit-learn turns pandas' nullable booleans and integers into floats.
        y = column_or_1d(np.asarray(y), warn=True)
        if (n_missing := int(pd.isna(y).sum())) == 0:
            # scikit-learn casts the labels to whole numbers before it refuses an infinite one.
            with np.errstate(invalid="ignore"):
                check_classification_targets(y)
            classes, (labels,) = encode_labels(y)
            n_missing = int((labels == NO_LABEL).sum())
        if n_missing:
            raise RulewoodError(f"y has {n_missing:,} missing labels (NaN or blank). Drop those rows.")
        check_label_count(frame, labels)
        if len(classes) < 2:
            raise RulewoodError(f"y holds one class, {classes[0]!r}. Rules need rows of at least two.")
        self.classes_ = np.unique(y)
        return classes, labels

    def _config(self, **fixed: Any) -> RulesConfig:
        """Every parameter but `estimator` and `random_state` is the setting of that name."""
        settings = self.get_params(deep=False)
        settings.pop("estimator", None)
        seed = settings.pop("random_state", None) or 0
        parameter_of = {name: name for name in settings} | {"seed": "random_state"}
        for parameter, setting in self._setting_of:
            value = settings.pop(parameter)
            if setting:
                settings[setting], parameter_of[setting] = value, parameter
        try:
            # No clock, so that the same rows give the same rules on any machine.
            return RulesConfig.model_validate({"seed": seed, "time_budget_s": None, **settings, **fixed})
        except ValidationError as error:
            problem = error.errors()[0]
            place = [str(part) for part in problem["loc"]]
            name = next((parameter_of[part] for part in place[::-1] if part in parameter_of), ".".join(place))
            raise RulewoodError(f"{name}={problem['input']!r} is not allowed. {problem['msg']}.") from None

    def _learn(
        self, frame: pd.DataFrame, labels: Ints, weights: Floats | None, config: RulesConfig
    ) -> RuleSet:
        """Run an engine that needs no model."""
        return mine_dataset(*with_weights(self._dataset(frame, labels), config, weights)).rulesets[0]

    def _dataset(self, frame: pd.DataFrame, labels: Ints) -> Dataset:
        return with_reading_notes(dataset_of(self._features, [(frame, self.classes_[labels])]), frame)
