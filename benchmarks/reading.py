"""Time to read 100 trees of each family, without the self-check, beside the time to fit them."""

import argparse

from benchmarks.tables import cpu_time, load_table
from rulewood import read_model


def families():
    """Each family's name, an unfitted model of 100 trees, and whether it takes category columns."""
    from lightgbm import LGBMClassifier
    from sklearn import ensemble
    from sklearn.tree import DecisionTreeClassifier
    from xgboost import XGBClassifier

    yield "LightGBM", LGBMClassifier(n_jobs=1, verbose=-1), True
    yield "XGBoost", XGBClassifier(n_jobs=1, enable_categorical=True), True
    yield "Histogram gradient boosting", ensemble.HistGradientBoostingClassifier(early_stopping=False), True
    yield "Gradient boosting", ensemble.GradientBoostingClassifier(), False
    yield "AdaBoost", ensemble.AdaBoostClassifier(n_estimators=100), False
    bagging = ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=8), 100, max_features=0.7)
    yield "Bagging, depth 8", bagging, False
    yield "Random forest, depth 8", ensemble.RandomForestClassifier(max_depth=8), False
    yield "Extra trees, depth 8", ensemble.ExtraTreesClassifier(max_depth=8), False
    yield "Random forest, unpruned", ensemble.RandomForestClassifier(), False


def catboost_models(X):
    from catboost import CatBoostClassifier

    settings = {"cat_features": list(X.select_dtypes("category")), "verbose": 0, "allow_writing_files": False}
    yield "CatBoost, 100 trees", CatBoostClassifier(iterations=100, **settings), True
    yield "CatBoost, default", CatBoostClassifier(**settings), True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["catboost", "others"], help="run only these rows")
    only = parser.parse_args().only
    X, y, _, _ = load_table("adult")
    columns = X.select_dtypes("category")
    # CatBoost refuses a missing label, and most of scikit-learn takes only numbers.
    labelled = X.assign(**{name: X[name].astype(str).fillna("?").astype("category") for name in columns})
    coded = X.assign(**{name: X[name].cat.codes for name in columns})
    models = [
        *(families() if only != "catboost" else ()),
        *(catboost_models(X) if only != "others" else ()),
    ]
    print("| Model | Nodes | Read, ms | Read / fit |\n|---|---|---|---|")
    for name, model, takes_categories in models:
        rows = labelled if takes_categories else coded
        _, fitting = cpu_time(model.set_params(random_state=0).fit, rows, y)
        ensemble, reading = cpu_time(read_model, model, rows, check=False, repeats=3)
        print(
            f"| {name} | {len(ensemble.left):,} | {1000 * reading:.0f} | {reading / fitting:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
