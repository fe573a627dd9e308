"""Which columns rules may read, and whose trees give their splits."""

from collections.abc import Sequence

from rulewood.config import Kind
from rulewood.errors import Keyword, RulewoodError
from rulewood.frames.align import column_named
from rulewood.frames.features import Feature
from rulewood.frames.identifiers import is_numbered_entity
from rulewood.frames.roles import ID_LIKE, candidate_features, check_unfit, choose_features, unfit_columns
from rulewood_sql.computed.definitions import Computed
from rulewood_sql.sources.cell_types import check_holdout_columns
from rulewood_sql.sources.computing import (
    history_advice,
)
from rulewood_sql.sources.intake import Intake
from rulewood_sql.sources.records import Basis, Trees


def tree_sources(intake: Intake, unseen: Sequence[str]) -> dict[Kind, tuple[Trees, Basis]]:
    """Whose trees each kind is mined from, and what its Test rows are worth.

    `unseen` are computed columns that the user's model does not read, so that its trees and scores lack them.
    """
    request = intake.request
    trees: Trees = "imported" if intake.has_model else "own"
    # The search follows its model's scores, which would lead it to whatever stands in for a protected column.
    business: Trees = "own" if (unseen or protected_in_model(intake)) and request.has_labels else trees
    if intake.gives_test_rows:
        return {"business": (business, "provided"), "model": (trees, "provided")}
    if intake.has_model and request.model_saw_rows and request.has_labels:
        # Its paths carry the labels that it trained on, so rules built from them would pass Test on noise.
        # So do its scores, and any trees that are fitted to them.
        return {"business": ("own", "split"), "model": ("imported", "split_model_may_have_seen")}
    return {"business": (business, "split"), "model": (trees, "split")}


def protected_in_model(intake: Intake) -> tuple[str, ...]:
    """The protected columns, and those computed from one, that the user's model is known to read."""
    barred = (*intake.request.protected_columns, *intake.request.reading_protected)
    return tuple(sorted(set(barred).intersection(intake.model_columns or ())))


def check_label_columns(intake: Intake) -> None:
    features = intake.imported.ensemble.features if intake.imported else ()
    numbers = {feature.name for feature in features if feature.kind == "number"}
    for given in intake.request.label_columns:
        name = column_named(given, list(intake.frame.columns))
        if name in numbers:
            raise RulewoodError(
                f"The model reads {name!r} as a number, so its rules must too. Train it with that column as a "
                "category, or leave out ",
                Keyword("label_columns", [given]),
                ".",
            )
        if intake.schema.columns[name].kind in ("series", "other"):
            raise RulewoodError(
                f"Column {name!r} holds times or lists, which cannot be labels. Leave out ",
                Keyword("label_columns", [given]),
                ".",
            )


def left_out_columns(intake: Intake, *, has_groups: bool, is_sample: bool) -> dict[str, str]:
    """Name the columns that our own model must not train on, each with the reason."""
    request, parts = intake.request, intake.parts
    data = parts[0].drop(columns=[request.target, *request.set_aside], errors="ignore")
    unfit = unfit_columns(data, wanted=request.feature_columns, categories=intake.categories)
    try:
        check_unfit(parts, unfit, has_groups=has_groups, has_model=request.has_model)
    except RulewoodError as error:
        advice = [] if is_sample else history_advice(request, parts[0], unfit)
        raise RulewoodError(*error.parts, " " if advice else "", *advice) from None
    # A range of terminal numbers fits the attacks of the Train days, and no later ones. A list of
    # merchants' codes may last, so those give way only in a log, where their history can stand for them.
    is_log = bool(request.entity_columns)
    unasked = [name for name in data.columns if name not in (*request.feature_columns, *intake.categories)]
    numbered = {name: ID_LIKE for name in unasked if is_numbered_entity(data[name], codes_too=is_log)}
    return request.set_aside | numbered | unfit


def unseen_columns(intake: Intake, computed: Computed | None, left_out: dict[str, str]) -> list[str]:
    """The computed columns that rules may read, and that the user's model is not known to."""
    if computed is None or not intake.has_model:
        return []
    return [name for name in computed.names if name not in (*left_out, *(intake.model_columns or ()))]


def own_features(intake: Intake, left_out: dict[str, str], unseen: Sequence[str]) -> tuple[Feature, ...]:
    if intake.imported:
        candidates = [Feature(feature.name, feature.kind) for feature in intake.imported.ensemble.features]
        if unseen:
            candidates += candidate_features(
                intake.frame[list(unseen)], intake.n_data_rows, intake.categories
            )
    else:
        rows = intake.frame.drop(columns=intake.request.target, errors="ignore")
        candidates = candidate_features(rows, intake.n_data_rows, intake.categories)
    if intake.has_model and not intake.imported:
        reads = {*(intake.model.reads or intake.frame.columns), *intake.request.feature_columns, *unseen}
        candidates = [feature for feature in candidates if feature.kind != "series" and feature.name in reads]
    features = choose_features(candidates, left_out)
    if intake.holdout_columns is not None:
        check_holdout_columns(intake.holdout_columns, [feature.name for feature in features])
    return features


def history_inputs(intake: Intake, left_out: dict[str, str] | None = None) -> list[str]:
    """The columns whose history the recipe may take. Without `left_out`, the intake is a sample of a log."""
    if left_out is None:
        left_out = left_out_columns(intake, has_groups=True, is_sample=True)
    request = intake.request
    # Nobody excludes a column that their model ignores, though it may be known only after the outcome.
    meant = {*(intake.model_columns or intake.frame.columns), *request.feature_columns}
    return [
        name for name in intake.frame.columns if name in meant and name not in (request.target, *left_out)
    ]


def unfit_computed(intake: Intake, computed: Computed) -> dict[str, str]:
    """A computed column is meant as a feature, so it is left out only if no tree can split it."""
    names = list(computed.names)
    return unfit_columns(intake.frame[names], wanted=names)
