import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from rulewood.frames.features import feature_for
from rulewood.frames.identifiers import holds_split_values, is_date, is_id_like
from rulewood.models.training import train_model

RANDOM = np.random.default_rng(0)
N = 1000


def train(frame, labels, classes=(0, 1)):
    return train_model(frame, [feature_for(frame[name]) for name in frame], np.asarray(labels, int), classes)


def planted(n, corner, hit_rate, noise, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.random((n, 6)), columns=list("abcdef"))
    risk = np.where((frame["a"] < corner) & (frame["b"] < corner), hit_rate, noise)
    return frame, random.random(n) < risk, risk


@pytest.mark.parametrize(("n", "shape"), [(30_000, (0.05, 0.5, 0.00075)), (75, (0.55, 0.9, 0.05))])
def test_it_learns_rare_positives_and_tiny_tables(n, shape):
    frame, labels, _ = planted(n, *shape, seed=0)
    new, new_labels, risk = planted(max(n, 2000), *shape, seed=1)
    found = average_precision_score(new_labels, train(frame, labels).scores(new)[:, 1])
    assert found > 0.8 * average_precision_score(new_labels, risk)


def test_the_trees_are_the_same_on_any_number_of_threads(monkeypatch):
    frame, labels, _ = planted(3000, 0.4, 0.6, 0.1, seed=0)
    frame["kind"] = RANDOM.choice(list("pqrstuv"), len(frame))
    real_train, digests = lightgbm.train, set()
    for threads in (1, 2):
        monkeypatch.setattr(
            lightgbm, "train", lambda p, *a, n=threads, **k: real_train(p | {"num_threads": n}, *a, **k)
        )
        digests.add(train(frame, labels).ensemble.digest)
    assert len(digests) == 1


def test_classes_that_are_absent_or_unlabelled_rows_are_left_out():
    frame = pd.DataFrame({"x {1}:": np.repeat([0.0, 1, 2, 3], 40)})
    model = train(frame, np.repeat([0, 2, 3, -1], 40), classes=("a", "b", "c", "d"))
    assert model.ensemble.classes == ("a", "c", "d")
    assert model.scores(frame).argmax(axis=1).tolist() == np.repeat([0, 1, 2, 2], 40).tolist()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("customerID", [f"{i}-AB" for i in range(N)], True),
        ("ID", RANDOM.permutation(50 * N)[:N], True),
        ("Account No", RANDOM.integers(0, 200, N), True),
        ("userid", RANDOM.integers(0, 200, N).astype(float), True),
        ("SK_ID_CURR", RANDOM.permutation(50 * N)[:N], True),
        ("n", RANDOM.permutation(N) + 5000, True),
        ("who", [f"K{i % 200}" for i in range(N)], True),
        ("comment", [f"free text {i}" for i in range(N)], True),
        ("amount", RANDOM.permutation(1000 * N)[:N], False),
        ("income", np.sort(RANDOM.permutation(1000 * N)[:N]), False),
        ("score", RANDOM.random(N), False),
        ("paid", RANDOM.integers(0, 500, N), False),
        ("education-num", RANDOM.integers(0, 30, N), False),
        ("num_orders", RANDOM.integers(0, 300, N), False),
        ("region_id", RANDOM.integers(0, 8, N), False),
        ("city", ["".join(letters) for letters in RANDOM.choice(list("abcde"), (N, 3))], False),
    ],
)
def test_id_like_columns(name, values, expected):
    assert is_id_like(pd.Series(values, name=name)) == expected


@pytest.mark.parametrize("name", ["adult", "bank", "credit", "mammography", "segment", "telco"])
def test_no_real_measurement_is_left_out(shared_data, name):
    table = pd.read_csv(shared_data / f"{name}.csv.gz")
    for rows in (table, table.head(150)):
        assert [
            c for c in rows if is_id_like(rows[c]) or is_date(rows[c]) or holds_split_values(rows[c])
        ] == ["split"]
