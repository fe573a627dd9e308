"""Measuring a set by the protected groups of a model's own Train and Test rows."""

from rulewood.dataset import Rows
from rulewood.fairness.measure import probe, with_figures, with_groups
from rulewood.rules import RuleSet
from rulewood.scoring.truth import Side
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.store.sources import open_source


def with_fairness(evidence: Evidence, ruleset: RuleSet) -> RuleSet:
    """Count on all rows. For a large source, the groups and the stand-ins come from its sample."""
    model, record = evidence.model, evidence.record
    if not record.protected_columns:
        return ruleset
    value = ruleset.config.value
    read = [*record.protected_columns, *(name for rule in ruleset for name in rule.columns)]
    read += filter(None, [record.group_column, value.weight_column, value.value_column])
    rows = Rows(evidence.frame(dict.fromkeys(read)), evidence.labels, weights=model.sample_weights())
    train = Side(rows.taken(model.is_train), ruleset.target_class, record.labels, record.group_column)
    truth = train.truth(ruleset.config, None)
    ruleset = with_groups(
        ruleset, record.protected_columns, train.columns, truth, record.labels, record.positive_label
    )
    return (
        with_figures(ruleset, open_source(model).count([probe(ruleset)])[0]) if ruleset.fairness else ruleset
    )
