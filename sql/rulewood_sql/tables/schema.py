"""The tables of one model: their columns, with the type and meaning of each."""

from rulewood.rules.reasons import MOST_REASONS
from rulewood.rules.ruleset import COUNT_COLUMNS
from rulewood_sql.store.catalog import Label, ModelRecord

# In place of a SQL type: that of the model's classes, so that `_label = target_class` needs no cast.
LABEL = "LABEL"

Schema = dict[str, tuple[str, str]]
"""Each column's type and comment."""

_ROW_ID = ("BIGINT", "The row's position from 0, counting on through the held-out rows and each batch.")
_RULE_ID = ("VARCHAR", "Unique in the workspace, and never reused for another rule.")
SPLIT = (
    "VARCHAR",
    "train: the search used the row, so its numbers flatter. test: held out. Else the name of a batch.",
)
GAP = "Or gap: a row of the log that is in no search, and in no Train or Test number."
_SET: Schema = {
    "ruleset_id": ("VARCHAR", "The rule set. Sets overlap, so filter to one before counting rows."),
    "kind": (
        "VARCHAR",
        "business: where the true outcome is dense. model: what the model flags. errors and change describe rows, "
        "and are no alerts.",
    ),
    "engine": ("VARCHAR", "The search that made the set. The rulesets table says how its rules combine."),
    "target_class": (LABEL, "The class that the rule points to; null for kinds errors and change."),
}
_WHOLE_SET: Schema = {**_SET, "target_class": (LABEL, "The set's class; null for a list over all classes.")}
_BASIS = ("VARCHAR", "Where Test rows came from: provided, split or split_model_may_have_seen.")
_SCOPE: Schema = {
    "mined_on": (
        "VARCHAR",
        "Null if the numbers are those of the model's Train and Test rows. Else which rows they rest on: the "
        "mined_rows table lists them.",
    ),
    "outcome": (
        "VARCHAR",
        "For kinds errors and change, what the rules find in place of a class; else null.",
    ),
}
_BASE_RATE = ("DOUBLE", "The class's share of the labelled Test rows.")

ROW_TABLES = ("rows", "train", "rules_fired", "decisions", "reasons")
SIDES = ("train", "test")
NUMBERS = {
    "support": "labelled rows covered",
    "tp": "covered rows of the class",
    "fp": "covered rows of another class",
    "coverage": "the share of labelled rows covered",
    "precision": "the class's share of the covered rows",
    "recall": "the share of the class that is covered",
    "lift": "precision over the base rate",
    "precision_lower": "the lower Wilson bound on precision",
    "precision_upper": "the upper Wilson bound on precision",
    "net_value": "gains less costs of flagging the covered rows; null unless a value was asked for",
}
PART_NUMBERS = ("support", "tp", "precision", "net_value")
"""Those given for a part of a set's rows: a rule's share in a list, or a band of scores."""


def _sided(comments: dict[str, str]) -> Schema:
    counts = (*COUNT_COLUMNS, "rows", "flagged")
    return {
        f"{side}_{name}": ("BIGINT" if name.endswith(counts) else "DOUBLE", f"{side.title()}: {comment}.")
        for side in SIDES
        for name, comment in comments.items()
    }


def _part(prefix: str, which_rows: str) -> Schema:
    return _sided({f"{prefix}_{name}": f"{which_rows}, {NUMBERS[name]}" for name in PART_NUMBERS})


_ESTIMATES = {
    "auc": "a scorecard's area under the ROC curve, with ties counted half",
    "gini": "twice the AUC, less 1",
    "ks": "the widest gap between the distributions of the score in the class and outside it",
    "brier": "the mean squared error of a scorecard's probabilities",
    "calibration_slope": "1 if the probabilities are as extreme as they should be, and less if overconfident",
}
_RANKING: Schema = {
    **_sided(_ESTIMATES | {"mean_probability": "a scorecard's mean calibrated probability"}),
    **{
        f"test_{name}_{end}": ("DOUBLE", f"The {end} end of a two-sided interval, by default of 95%.")
        for name in _ESTIMATES
        for end in ("lower", "upper")
    },
}

ROWS: Schema = {
    "row_id": _ROW_ID,
    "_split": SPLIT,
    "_label": (LABEL, "The true class; null when the row has none. With no target, the model's decision."),
    "_predicted": (LABEL, "The model's predicted class; null for a regressor or ranker."),
    "_score": (
        "DOUBLE",
        "The model's probability of the positive class, or of the predicted class when there is no positive "
        "one. For a regressor, a ranker or a score that is no probability, its output. "
        "In a batch, it and _predicted are null unless they follow from stored trees or a score column.",
    ),
}
_RULE: Schema = {
    "text": ("VARCHAR", "The rule, for people to read."),
    "sql": ("VARCHAR", "The rule's conditions, to run as a WHERE on the rows table. Never null."),
    "n_conditions": ("INTEGER", "How many conditions the rule has; 0 for a list's default rule."),
    "holds_up": (
        "VARCHAR",
        "The Test verdict: holds_up, does_not_hold_up or too_few_rows. Null if untested.",
    ),
}
RULES: Schema = {
    "rule_id": _RULE_ID,
    **_SET,
    "rank": ("INTEGER", "The rule's place in its set, from 1."),
    **_RULE,
    "points": ("INTEGER", "A scorecard rule's points, negative if it speaks against the class; else null."),
    "p_adjusted": (
        "DOUBLE",
        "The larger one-sided Test p-value, of the rule alone and of what it adds to its list or scorecard, "
        "Holm-adjusted over the call that published it. For a written rule, its p-value times the rules tried.",
    ),
    "reliable": ("BOOLEAN", "Whether the rule holds up and p_adjusted is at most alpha."),
    "holdout_basis": _BASIS,
    "test_base_rate": _BASE_RATE,
    **_sided(NUMBERS),
    **_part("cascade", "in an ordered list, among the rows that earlier rules leave"),
    **_part("added", "on top of another set, among the rows that it and a list's earlier rules leave"),
    **_sided({"agreement": "for kind model, the share of covered rows on which the model decides likewise"}),
    "name": ("VARCHAR", "In a rule book, the name that the rule keeps across versions; else null."),
    "action": ("VARCHAR", "In a rule book, what to do with a row that it is first to match. allow exempts."),
    **_SCOPE,
}
ALTERNATIVES: Schema = {
    "rule_id": ("VARCHAR", "The published rule that this one could stand in for."),
    **_SET,
    **_RULE,
    **_sided(NUMBERS),
}
RULESETS: Schema = {
    **_WHOLE_SET,
    "n_rules": ("INTEGER", "How many rules the set has."),
    "ordered": ("BOOLEAN", "Whether the first rule that fires decides."),
    "score_cutoff": ("INTEGER", "A scorecard flags a row whose points add up to this or more; else null."),
    "stopped": ("VARCHAR", "The budget that cut the search short: max_candidates or time_budget."),
    "holdout_basis": _BASIS,
    "test_base_rate": _BASE_RATE,
    **_sided(
        {
            "rows": "labelled rows",
            "flagged": "labelled rows that the set flags",
            "coverage": "the share of labelled rows that the set flags",
            "precision": "the class's share of the flagged rows; over all classes, the macro mean",
            "recall": "the share of the class that is flagged; over all classes, the macro mean",
            "f1": "F1; over all classes, the macro mean",
            "accuracy": "for a list over all classes, the share of rows predicted rightly",
            "net_value": "gains less costs of the flagged rows; null unless a value was asked for",
            "average_precision": "average precision of the set's ranking of rows",
            "agreement_f1": "for kind model and one class, F1 against the model's decisions",
            "agreement_accuracy": "for kind model over all classes, accuracy against the model's decisions",
        }
    ),
    "on_top_of": ("VARCHAR", "The book, as name@version, or the set that this one adds to; else null."),
    **_part("added", "on top of another set, among the rows that it leaves"),
    **_sided(
        {
            "recall_before": "the recall of the set that this one is on top of",
            "recall_after": "the recall of the two together",
        }
    ),
    "test_model_average_precision": ("DOUBLE", "The model's own; null if it may have seen the Test rows."),
    "test_average_precision_kept": ("DOUBLE", "The set's Test average precision over the model's."),
    **_RANKING,
    "base_score": ("INTEGER", "For a scaled scorecard, the scaled score at which the odds are base_odds."),
    "base_odds": ("DOUBLE", "Other rows to one row of the class: good to bad."),
    "points_to_double_odds": ("DOUBLE", "The rise in the scaled score that doubles the odds."),
    "base_points": ("INTEGER", "A row's scaled score is this minus its score, so higher is safer."),
    "scaled_cutoff": ("INTEGER", "A row is flagged if its scaled score is this or less."),
    "calibration_intercept": ("DOUBLE", "For a scorecard, the log-odds of the class at a score of 0."),
    "log_odds_per_point": ("DOUBLE", "What each point of the score adds to them. Both are fitted on Train."),
    "name": ("VARCHAR", "A rule book's name; null for a mined set."),
    "version": ("INTEGER", "A rule book's version, from 1."),
    **_SCOPE,
}
MINED_ROWS: Schema = {
    "row_id": _ROW_ID,
    "ruleset_id": _SET["ruleset_id"],
    "split": ("VARCHAR", "train or test, for this set alone."),
    "is_positive": ("BOOLEAN", "Whether the row has the set's class or outcome; null over all classes."),
}
CURVE: Schema = {
    **_WHOLE_SET,
    "step": ("INTEGER", "How many of the first rules, or of a scorecard's top bands, are taken together."),
    "rule_id": ("VARCHAR", "The rule that this step adds; null for a scorecard."),
    "min_score": ("INTEGER", "The lowest score of the band that this step adds; null if not a scorecard."),
    "max_score": ("INTEGER", "The highest score of that band."),
    **_sided({name: f"up to this step, {comment}" for name, comment in NUMBERS.items()}),
    **_part("band", "in this band of scores alone"),
    **_sided(
        {"band_probability": "the mean calibrated probability in this band, to set against its precision"}
    ),
    "min_scaled_score": ("INTEGER", "For a scaled scorecard, the lowest scaled score of that band."),
    "max_scaled_score": ("INTEGER", "The highest scaled score of that band."),
}
POINTS: Schema = {
    **_SET,
    "line": ("INTEGER", "The band's place in the table, from 1."),
    "column_name": (
        "VARCHAR",
        "Each value of this column, even a missing or unseen one, is in exactly one band.",
    ),
    "band": ("VARCHAR", "The band, for people to read."),
    "sql": ("VARCHAR", "The band, to run as a WHERE on the rows table. Never null."),
    "points": ("INTEGER", "A row's score is the sum of these over its bands."),
    "scaled_points": ("INTEGER", "Its scaled score is the sum of these; null without a scale."),
    **_sided({"rows": "labelled rows in the band", "rate": "the class's share of them"}),
}
FIRED: Schema = {
    "row_id": _ROW_ID,
    "rule_id": _RULE_ID,
    **_SET,
    "split": SPLIT,
    "is_first": ("BOOLEAN", "In an ordered list, whether no earlier rule fires on the row; else null."),
    "strength": ("DOUBLE", "How fully the rule fires: 1, or for a fuzzy rule from 0.5 to 1."),
}
DECISIONS: Schema = {
    "row_id": _ROW_ID,
    **_SET,
    "target_class": (LABEL, "The set's class. For a list over all classes, the row's predicted class."),
    "split": SPLIT,
    "flagged": (
        "BOOLEAN",
        "For a scorecard, whether score reaches its cutoff. Else whether a rule fires, and the first that does is "
        "neither a default nor an allow rule.",
    ),
    "first_rule_id": ("VARCHAR", "The best-ranked rule that fires, which in an ordered list decides."),
    "n_fired": ("BIGINT", "How many rules of the set fire on the row, a default rule included."),
    "score": ("DOUBLE", "A scorecard's sum of points, 0 when no rule fires; null for other sets."),
    "action": ("VARCHAR", "In a rule book, the action of the first rule that fires, if it has one."),
    "scaled_score": ("INTEGER", "A scaled scorecard's score, where higher is safer; else null."),
    "probability": ("DOUBLE", "A scorecard's calibrated probability of the class; else null."),
}
_REASON: Schema = {
    "code": ("VARCHAR", "On a classic card the column. Else the rule's name, or a hash of its conditions."),
    "text": ("VARCHAR", "What is true of the row, in words."),
    "points": ("INTEGER", "The points that it costs on a scorecard; else null."),
}
REASON_CODES: Schema = {
    "ruleset_id": _SET["ruleset_id"],
    "priority": ("INTEGER", "Its place among the set's reasons, from 1. A row gets the first that apply."),
    **_REASON,
    "fired": ("INTEGER[]", "The ranks of the rules that must all fire for it to apply."),
    "not_fired": ("INTEGER[]", "The ranks of the rules of which none may fire."),
}
REASONS: Schema = {
    "row_id": _ROW_ID,
    "ruleset_id": _SET["ruleset_id"],
    "split": SPLIT,
    "rank": ("BIGINT", "The reason's place among the row's, from 1 for the costliest."),
    **_REASON,
}
_BY_GROUP = {
    "flag_rate": "the share of the group that is flagged",
    "false_positive_rate": "the share that is flagged of the group's rows of other classes",
    "false_negative_rate": "the share that is not flagged of the group's rows of the class",
    "impact_ratio": "the group's rate of the favourable outcome over the reference group's; null for that group",
    "adverse_ratio": "the same ratio for the other outcome",
}
FAIRNESS: Schema = {
    **_SET,
    "target_class": (LABEL, "A row counts as flagged when the set gives it this class."),
    "name": RULESETS["name"],
    "protected_column": ("VARCHAR", "The column whose groups these are."),
    "group_name": ("VARCHAR", "A label, a band of numbers, (missing), or (other) for rare and new labels."),
    "split": ("VARCHAR", "train or test. Filter to one."),
    "is_reference": (
        "BOOLEAN",
        "Of the large groups, the one with the favourable outcome most often on Train.",
    ),
    "favourable": ("VARCHAR", "The outcome that a person wants: pass, which is not to be flagged, or flag."),
    "with_set_in_force": (
        "BOOLEAN",
        "Whether the flags include those of the set that this one is on top of.",
    ),
    "n_rows": ("BIGINT", "The group's labelled rows."),
    "n_flagged": ("BIGINT", "Those of them that are flagged."),
    **{
        name + end: (
            "DOUBLE",
            f"The {end[1:]} end of the interval of {name}." if end else f"{text.capitalize()}.",
        )
        for name, text in _BY_GROUP.items()
        for end in ("", "_lower", "_upper")
    },
    "under_four_fifths": ("BOOLEAN", "Whether the group has 30 rows, and impact_ratio_upper is under 0.8."),
    "stand_ins": ("VARCHAR", "The set's conditions that tell this group from the other Train rows."),
}

TABLES = {
    "fairness": ("TABLE", FAIRNESS, "One row per set, protected column, group and split."),
    "rules": ("TABLE", RULES, "One row per published rule, with its Train and Test numbers."),
    "rulesets": ("TABLE", RULESETS, "One row per published rule set, with its numbers as a whole."),
    "curve": (
        "TABLE",
        CURVE,
        "One row per set and step, with cumulative numbers. For a scorecard, also its score-to-rate table. "
        "In a list over all classes, tp counts right predictions, and recall is their share of all rows.",
    ),
    "points": (
        "TABLE",
        POINTS,
        "One row per column and band of each scorecard whose rules each test one column.",
    ),
    "alternatives": (
        "TABLE",
        ALTERNATIVES,
        "One row per near copy of a published rule. They flag nothing, and their verdicts are not adjusted.",
    ),
    "rules_fired": (
        "TABLE",
        FIRED,
        "One row per row and rule that fires on it. Rules and sets overlap, so a row appears several times: "
        "count rows on {name}__decisions.",
    ),
    "mined_rows": (
        "TABLE",
        MINED_ROWS,
        "For each set with a mined_on, one row per row that its Train and Test numbers count.",
    ),
    "decisions": ("VIEW", DECISIONS, "One row per row and rule set. Filter to one ruleset_id, then count."),
    "reason_codes": ("TABLE", REASON_CODES, "One row per reason that a set can give."),
    "reasons": (
        "VIEW",
        REASONS,
        f"For each row and rule set, up to {MOST_REASONS} reasons that push the row towards the set's class.",
    ),
    "rows": ("TABLE", ROWS, "One row per source row, with the source columns."),
    "train": ("VIEW", ROWS, "The Train rows. Explore these, so that the Test rows stay a fair check."),
}


def label_type(label: Label) -> str:
    return {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}[type(label)]


def class_type(record: ModelRecord) -> str:
    types = {label_type(label) for label in record.labels}
    return types.pop() if len(types) == 1 else "DOUBLE"


def column_names(suffix: str) -> list[str]:
    return list(TABLES[suffix][1])
