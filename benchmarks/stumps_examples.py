"""Two worked examples of stump trees: a tree with split parameters, and a fair clustering."""

import numpy as np
from sklearn.datasets import load_breast_cancer, make_blobs

from rulewood.learners import StumpTreeClassifier, StumpTreeCluster
from rulewood.learners.stumps import AxisStumpClassifier, FairStumpRegressor, balance


def main() -> None:
    stump = AxisStumpClassifier(criterion="entropy", min_samples_leaf=20, class_weight="balanced")
    tree = StumpTreeClassifier(max_depth=3, base_stumps=stump).fit(*load_breast_cancer(return_X_y=True))
    print(f"breast cancer, depth 3: {len(tree.get_leaf_nodes())} leaves")

    points, blob = make_blobs(n_samples=300, centers=4, cluster_std=0.8, random_state=1)
    sensitive = np.where(np.random.default_rng(0).random(300) < 0.8, blob % 2, 1 - blob % 2)
    rows = np.column_stack([points, sensitive])
    for name, fair, seen in [
        ("with the sensitive column", None, rows),
        ("without it", None, points),
        ("fair", FairStumpRegressor(2), rows),
    ]:
        labels = StumpTreeCluster(max_depth=2, base_stumps=fair).fit_predict(seen)
        print(f"{name}: sizes {np.bincount(labels).tolist()}, balance {balance(labels, sensitive):.2f}")


if __name__ == "__main__":
    main()
