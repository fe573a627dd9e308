import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rulewood.frames.features import Feature
from rulewood.models.training import train_model


def table(seed, n=500):
    random = np.random.default_rng(seed)
    place = random.integers(0, 50, n)
    frame = pd.DataFrame({"place": place.astype(str), "shop": random.integers(0, 70, n).astype(str)})
    return frame.assign(x=random.normal(size=n)), place, random


def fitted(frame, labels):
    features = [Feature("place", "label"), Feature("shop", "label"), Feature("x", "number")]
    return train_model(frame, features, labels.astype(int), list(range(labels.max() + 1)))


def scores(model, frame):
    return model.scores(model.align(frame))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_small_labels_that_decide_the_class_are_learnt_and_noisy_ones_are_not(n_classes):
    frame, place, random = table(0)
    labels = np.where(random.random(500) < 0.85, place % n_classes, random.integers(0, n_classes, 500))
    model = fitted(frame, labels)
    new, new_place, _ = table(1)
    assert roc_auc_score(new_place % n_classes == 1, scores(model, new)[:, 1]) > 0.95
    assert np.array_equal(scores(model, new), scores(model, new.assign(shop=new["shop"].to_numpy()[::-1])))


@pytest.mark.parametrize("rate", [0.03, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_small_labels_of_noise_are_never_split_on(seed, rate):
    frame, _, random = table(seed, n=300)
    model = fitted(frame, (random.random(300) < rate).astype(int))
    assert np.array_equal(scores(model, frame), scores(model, frame[::-1].assign(x=frame["x"].to_numpy())))
