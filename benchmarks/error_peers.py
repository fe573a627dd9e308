"""sliceline and pysubgroup on the rows that benchmarks/error_segments.py hands them, in their own environment.

Each is given the search rows of one kind of error, and returns where its segments fire, best first.
"""

import pickle
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

SEGMENTS, DEPTH, BINS, LEAST_ROWS = 10, 3, 5, 10


def sliceline(X, wrong):
    """It needs labels, so numbers are cut at their quintiles."""
    from sliceline.slicefinder import Slicefinder

    edges = {
        name: np.unique(X[name].quantile(np.arange(1, BINS) / BINS).dropna())
        for name in X.select_dtypes("number")
    }

    def codes(rows):
        return np.column_stack(
            [
                np.where(column.isna(), BINS, np.searchsorted(edges[name], column))
                if name in edges
                else column.cat.codes + 1
                for name, column in rows.items()
            ]
        )

    finder = Slicefinder(alpha=0.95, k=SEGMENTS, max_l=DEPTH - 1, min_sup=LEAST_ROWS, verbose=False)
    finder.fit(codes(X), wrong.astype(float))

    def fires(rows):
        cells = codes(rows)
        return [
            np.all([cells[:, at] == code for at, code in enumerate(found) if code is not None], axis=0)
            for found in finder.top_slices_
        ]

    return fires


def pysubgroup(X, wrong):
    """Beam search on the binomial test's quality, over labels and one-sided bounds."""
    import pysubgroup as ps

    def plain(rows):
        return rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))

    rows = plain(X).assign(_wrong=wrong)
    task = ps.SubgroupDiscoveryTask(
        rows,
        ps.BinaryTarget("_wrong", True),
        ps.create_selectors(rows, nbins=BINS, intervals_only=False, ignore=["_wrong"]),
        qf=ps.StandardQF(0.5),
        result_set_size=SEGMENTS,
        depth=DEPTH,
        constraints=[ps.MinSupportConstraint(LEAST_ROWS)],
    )
    found = [each[1] for each in ps.BeamSearch(beam_width=SEGMENTS).execute(task).results]
    return lambda new: [np.asarray(each.covers(plain(new))) for each in found]


def thawed(columns):
    """A frame from plain arrays, which any version of pandas can read."""
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(cells, range(n_labels)) if n_labels else np.array(cells)
            for name, (cells, n_labels) in columns.items()
        }
    )


def measure(peer, search, wrong, check):
    X, X_check = thawed(search), thawed(check)
    start = time.process_time()
    fires = peer(X, np.array(wrong))
    seconds = time.process_time() - start
    return seconds, *([column.tolist() for column in fires(rows)] for rows in (X_check, X))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path = Path(sys.argv[1])
    jobs, peers = pickle.loads(path.read_bytes()), (sliceline, pysubgroup)
    for peer in peers:
        measure(peer, *min(jobs, key=lambda job: len(job[0])))  # Keeps the imports off the clock.
    path.write_bytes(pickle.dumps({peer.__name__: [measure(peer, *job) for job in jobs] for peer in peers}))
