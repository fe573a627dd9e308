"""How true a scorecard's probabilities are on Test, beside a plain logistic fit of the same scores.

python -m benchmarks.calibration [TABLE ...]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.tables import SUITE, fit_model, load_table
from rulewood import RulesConfig, extract_rules

# The search overfits the larger tables too little to matter.
SMALL = tuple(name for name in SUITE if name not in ("adult", "bank", "credit", "hotel"))


def measure(name: str) -> list[dict[str, object]]:
    X, y, X_test, y_test = load_table(name)
    model, lines = fit_model(X, y), []
    for max_conditions in (1, 4):
        config = RulesConfig(engine="scorecard", max_conditions=max_conditions)
        card = extract_rules(model, X, y, config=config, X_holdout=X_test, y_holdout=y_test)
        plain = LogisticRegression(C=np.inf).fit(card.score(X)[:, None], y)
        slope = card.test.ranking.calibration_slope
        lines.append(
            {
                "table": name,
                "max_conditions": max_conditions,
                "slope": slope.value,
                "plain_slope": slope.value * card.calibration.slope / plain.coef_[0, 0],
                "factor": card.calibration.slope / plain.coef_[0, 0],
                "overconfident": slope.upper < 1,
                "log_loss": log_loss(y_test, card.probability(X_test)),
                "plain_log_loss": log_loss(y_test, plain.predict_proba(card.score(X_test)[:, None])),
            }
        )
    return lines


if __name__ == "__main__":
    results = pd.DataFrame([line for name in sys.argv[1:] or SMALL for line in measure(name)])
    print(results.round(3).to_string(index=False))
    print(results.groupby("max_conditions").mean(numeric_only=True).round(3).to_string())
