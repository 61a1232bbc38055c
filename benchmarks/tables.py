"""Each call that a user makes, on tables of random shape: time, and in brackets the peak megabytes.

A table has correlated, skewed, discrete, categorical and incomplete columns. Its target is a sum of a few
smooth, kinked and stepped terms in up to three inputs, with noise.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import anovalit as al
from benchmarks.timing import arguments, duration, peak_memory, print_machine, print_table, timed

TABLES = 3  # of each size and kind of target
ROWS = {"small": (50, 3000), "large": (3000, 300_000)}
CLASSES = {"regression": 0, "two classes": 2, "four classes": 4}
SHAPES = [np.sin, np.tanh, np.abs, np.sign, np.positive]


def disguise(z, rng):
    """A normal column as a user might have it."""
    levels = np.floor(z * rng.uniform(1, 8))
    forms = [z, np.exp(z), levels, pd.Categorical(levels), np.where(rng.random(len(z)) < 0.1, np.nan, z)]
    return forms[rng.integers(len(forms))]


def random_table(rows, classes, rng):
    n, d = (int(np.exp(rng.uniform(*np.log(ends)))) for ends in (rows, (3, 80)))
    Z = rng.normal(size=(n, d)) + rng.uniform(0, 0.8) * rng.normal(size=(n, 1))
    y = np.zeros(n)
    for order in rng.choice([1, 1, 1, 2, 2, 3], rng.integers(3, 12)):
        factors = [rng.choice(SHAPES)(Z[:, j] - rng.normal()) for j in rng.choice(d, order, replace=False)]
        y += rng.normal() * np.prod(factors, axis=0)
    y += rng.uniform(0.05, 0.6) * y.std() * rng.normal(size=n)
    X = pd.DataFrame({f"x{j}": disguise(z, rng) for j, z in enumerate(Z.T)})
    return X, pd.qcut(y, classes, labels=False) if classes else y


def calls(X, y, classes, path):
    model = (al.ANOVAClassifier if classes else al.ANOVARegressor)(verbose=False)
    yield "fit", partial(model.fit, X, y)
    yield "first sensitivity", model.sensitivity
    yield "predict", partial(model.predict, X)
    yield "intervals or probabilities", partial(model.predict_proba if classes else model.predict_interval, X)
    yield "SHAP values", partial(model.shap_values, X, **({"label": 0} if classes > 2 else {}))
    yield "save", partial(model.save, path)
    yield "load", partial(al.load, path)


def rows(size, path):
    rng = np.random.default_rng(list(ROWS).index(size))
    for target, classes in CLASSES.items():
        for _ in range(TABLES):
            X, y = random_table(ROWS[size], classes, rng)
            row = {"target": target, "rows": len(X), "columns": X.shape[1]}
            times = {name: timed(call)[0] for name, call in calls(X, y, classes, path)}
            for name, call in calls(X, y, classes, path):  # a second time, since tracing memory is slow
                row[name] = f"{duration(times[name])} ({peak_memory(call):.0f})"
            yield row


if __name__ == "__main__":
    sections = arguments(__doc__, ROWS).sections
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.anovalit")
        for _, call in calls(*random_table((500, 500), 0, np.random.default_rng(0)), 0, path):
            call()  # loads the compiled kernels
        for size in sections:
            print_table(f"{size.capitalize()} tables", rows(size, path))
