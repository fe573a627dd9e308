"""What peers are given and judged by: numeric columns, CART, one selector for lists, and the figures."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from sklearn.tree import DecisionTreeClassifier

MAX_RULES = 10
MAX_CONDITIONS = 4


def flag_figures(y, flagged):
    return {"F1": f1_score(y, flagged), "flagged": np.mean(flagged)}


def score_figures(y, scores):
    return {"AP": average_precision_score(y, scores)}


def count_conditions(ruleset):
    """The total over a set of ours, where a rule's conditions on one column count once."""
    return sum(len(rule.columns) for rule in ruleset)


def as_numbers(X, y, X_test):
    """Both tables as numbers without gaps, losing nothing that a rule of ours can say in one condition.

    A text column becomes a flag for each label, and each label's Train rate, on which one bound picks a set of
    labels. A missing number becomes the median and a flag. `count_columns` reads the new names.
    """
    both, columns = pd.concat([X, X_test]), {}
    outcomes = pd.get_dummies(np.asarray(y), dtype=float)
    for position, (name, column) in enumerate(both.items()):
        if pd.api.types.is_numeric_dtype(column):
            parts = [column.fillna(X[name].median())]
            parts += [column.isna()] if X[name].isna().any() else []
        else:
            codes = pd.Series(pd.factorize(column, use_na_sentinel=False)[0])
            rates = outcomes.groupby(codes[: len(X)]).mean()
            parts = [codes == code for code in rates.index]
            parts += [codes.map(rates[label]).fillna(outcomes[label].mean()) for label in rates.columns[1:]]
        columns |= {f"c{position}_{n}": part.to_numpy(np.float32) for n, part in enumerate(parts)}
    numbers = pd.DataFrame(columns)
    return numbers[: len(X)], numbers[len(X) :]


def count_columns(names):
    """How many of the table's own columns stand behind these columns of `as_numbers`."""
    return len({name.partition("_")[0] for name in names})


def fit_cart(X, y, leaves, **settings):
    return DecisionTreeClassifier(max_leaf_nodes=max(leaves, 2), random_state=0, **settings).fit(X, y)


def leaf_conditions(cart):
    """The conditions of each leaf, by its node. A path's splits on one column count once, as in our rules."""
    tree = cart.tree_

    def below(node, names):
        if tree.children_left[node] < 0:
            return {node: count_columns(names)}
        names = [*names, cart.feature_names_in_[tree.feature[node]]]
        return below(tree.children_left[node], names) | below(tree.children_right[node], names)

    return pd.Series(below(0, []))


def best_length(fired, y):
    """How many leading columns of `fired` flag rows with the best F1."""
    flagged = np.logical_or.accumulate(fired, axis=1)
    hits = flagged[np.asarray(y, bool)].sum(axis=0)
    return int(np.argmax([0, *(hits / (flagged.sum(axis=0) + np.sum(y)))]))


def first_match(fired):
    return np.column_stack([fired, np.ones(len(fired), bool)]).argmax(axis=1)


def select_list(fired, y):
    """Columns of `fired` in list order. Each step inserts the rule wherever it most raises Train AP."""
    y = np.asarray(y, bool)
    bits = np.packbits(np.ascontiguousarray(fired.T), axis=1)
    chosen, reached = [], 0.0
    while len(chosen) < MAX_RULES and len(bits):
        segments = first_match(fired[:, chosen]) == np.arange(len(chosen) + 1)[:, None]
        rows, hits = _after_inserting(bits, segments), _after_inserting(bits, segments & y)
        merit = _average_precision(rows, hits)
        if merit.max() <= reached + 1e-12:
            break
        place, rule = np.unravel_index(merit.argmax(), merit.shape)
        chosen.insert(place, rule)
        reached = merit.max()
    return chosen


def _after_inserting(bits, segments):
    """Shaped (places, rules, segments + 1): what each segment keeps, and last what the new rule takes."""
    shared = np.column_stack([np.bitwise_count(bits & np.packbits(each)).sum(axis=1) for each in segments])
    taken = shared.astype(np.int64) * np.triu(np.ones((len(segments),) * 2, np.int64))[:, None, :]
    return np.concatenate([segments.sum(axis=1) - taken, taken.sum(axis=2, keepdims=True)], axis=2)


def _average_precision(rows, hits):
    order = np.argsort(-hits / np.maximum(rows, 1), axis=-1)
    rows, hits = np.take_along_axis(rows, order, -1), np.take_along_axis(hits, order, -1)
    return (hits * hits.cumsum(-1) / np.maximum(rows.cumsum(-1), 1)).sum(-1) / hits.sum(-1)
