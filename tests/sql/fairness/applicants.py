"""Applicants whose district stands in for their race."""

import numpy as np
import pandas as pd


def applicants(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    race = rng.choice(["a", "b", "tiny", None], n, p=[0.66, 0.29, 0.006, 0.044])
    north = rng.random(n) < np.where(race == "b", 0.75, 0.15)
    debt, late = rng.integers(0, 100, n), rng.poisson(0.5, n)
    risk = -3.6 + 2.4 * north + 0.03 * debt + 1.1 * late + 0.8 * (race == "b")
    return pd.DataFrame(
        {
            "race": race,
            "age": rng.integers(18, 80, n),
            "district": np.where(north, "north", "south"),
            "debt": debt,
            "late": late,
            "bad": (rng.random(n) < 1 / (1 + np.exp(-risk))).astype(int),
            "part": np.where(np.arange(n) % 2, "test", "train"),
        }
    )
