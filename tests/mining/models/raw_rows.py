"""Raw tables for pipelines, and comparing what is read with the pipeline's own leaves and scores."""

import numpy as np
import pandas as pd

from rulewood.models import open_model
from rulewood.rules import Interval, Missing
from tests.mining.models.harness import assert_same_leaves, probe_rows, table
from tests.versions import STR

NUMBERS, LABELS = ["unit price", "visits", "débit"], ["city", "si'ze"]


def raw_table(n=300, **options):
    """As a CSV file gives it: text is not categorical, and `plan` holds whole numbers."""
    X, y = table(n, categories=True, **options)
    return X.astype({"city": STR, "size": STR, "plan": int}).rename(columns={"size": "si'ze"}), y


def library_leaves(model, rows):
    if hasattr(model, "booster_"):
        return model.predict(rows, pred_leaf=True)
    return model.calc_leaf_indexes(rows) if hasattr(model, "calc_leaf_indexes") else model.apply(rows)


def probes(ensemble, X, **options):
    """The harness's rows, and more on the bounds and markers of the splits that are held as conditions."""
    rows = probe_rows(ensemble, X, **options)
    cells = set()
    for test in ensemble.tests:
        if isinstance(test, Interval | Missing):
            edges = [test.marker.low, test.marker.high] if test.marker else []
            edges += [test.high] if isinstance(test, Interval) else []
            cells |= {
                (test.column, np.nextafter(edge, to)) for edge in edges for to in (-np.inf, edge, np.inf)
            }
    more = [rows.head(12).assign(**{name: value}) for name, value in sorted(cells)]
    rows = pd.concat([rows, *more], ignore_index=True).drop_duplicates(ignore_index=True)
    types = {name: kind for name, kind in X.dtypes.items() if kind in ("str", "float32")}
    return rows.astype(types)[X.columns]


def assert_routes_as(model, X, prepare, final, **options):
    """`prepare` makes the rows that the `final` estimator takes, as the user's own code would."""
    fitted = open_model(model, X)
    ensemble = fitted.ensemble
    assert set(ensemble.feature_names) <= set(X.columns)
    rows = probes(ensemble, X, **options)
    assert len(rows) > len(X)
    assert_same_leaves(ensemble, rows, library_leaves(final, prepare(rows)))
    expected = final.predict_proba(prepare(rows))
    np.testing.assert_allclose(fitted.scores(fitted.align(rows)), expected, rtol=1e-5, atol=1e-6)
    return ensemble
