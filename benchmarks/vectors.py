"""PAULA on vectors beside their raw values, by a ridge readout."""

from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from plasticnets import PAULATransformer
from plasticnets.experiments import data

FRONTS = {
    "PAULA": PAULATransformer(random_state=0),
    "frozen": PAULATransformer(ablations=("frozen_weights",), random_state=0),
    "raw": "passthrough",
    "standardised": StandardScaler(),
}


def main(options):
    mnist = data.load("mnist", Path(options.data))
    pixels = np.concatenate([mnist.train_images[:10_000], mnist.test_images]).reshape(20_000, -1) / 255
    tasks = {
        "MNIST": (pixels, np.append(mnist.train_labels[:10_000], mnist.test_labels), [np.split(np.arange(20_000), 2)])
    }
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    for name in ("digits", "wine", "breast_cancer"):
        tasks[name] = *getattr(datasets, f"load_{name}")(return_X_y=True), folds
    for name, (x, y, splits) in tasks.items():
        models = {key: make_pipeline(front, RidgeClassifierCV(np.logspace(-2, 4, 7))) for key, front in FRONTS.items()}
        scores = {key: cross_val_score(model, x, y, cv=splits).mean() for key, model in models.items()}
        print(f"{name}:", ", ".join(f"{key} {score:.1%}" for key, score in scores.items()))
