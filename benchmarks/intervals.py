"""How often effect bands hold the true effect, and prediction intervals a row of a new kind."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import anovalit as al
from anovalit.interpret.bands import effect
from benchmarks.timing import arguments, print_table

REPEATS = 12
# The bands' allowance was fitted on other inputs and shapes than these.
INPUTS = stats.beta(2, 4, scale=4), stats.poisson(2), stats.gamma(1.5)
SHAPES = (
    lambda x: np.sin(1.5 * x),
    lambda x: np.minimum(x * x, 16),
    lambda x: np.tanh(3 * (x - 1.2)),
    lambda x: np.sqrt(np.abs(x)),
)


def band_hits(distribution, shape, rows, noise, seed):
    """The share of a 95% band that holds the true effect: over the rows, and over their last hundredth."""
    rng = np.random.default_rng(seed)
    X = np.c_[distribution.rvs(rows, random_state=rng), rng.random((rows, 3))]
    x, mean, scale = np.sort(X[:, 0]), shape(X[:, 0]).mean(), 0.6 / shape(X[:, 0]).std()
    y = scale * shape(X[:, 0]) + X[:, 1] + seed % 2 * (X[:, 2] > 0.4) + noise * rng.normal(size=rows)
    _, low, high = effect(al.ANOVARegressor(n_jobs=1).fit(X, y).fit_, (0,), [x])
    truth = scale * (shape(x) - mean)
    hits = np.zeros(rows) if low is None else (low <= truth) & (truth <= high)
    return hits.mean(), hits[-max(4, rows // 100) :].mean()


def bands():
    """The share of 95% bands that hold an effect of standard deviation 0.6"""
    for rows, noise in (60, 0.4), (500, 1.5), (1000, 0.5), (5000, 2.0):
        cases = enumerate(product(INPUTS, SHAPES, range(REPEATS)))
        hits = Parallel(-1)(delayed(band_hits)(*case[:2], rows, noise, seed) for seed, case in cases)
        everywhere, tail = np.mean(hits, axis=0)
        yield {"rows": rows, "noise": noise, "all rows": f"{everywhere:.0%}", "last rows": f"{tail:.0%}"}


def interval_hits(shape, change, seed):
    """The share of 500 new rows, altered by `change`, that their 90% intervals hold."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": 3 * rng.random(1500), "site": rng.integers(10, size=1500), "shown": True})
    old, new = X[:1000], change(X[1000:])
    whole, effects = pd.concat([old, new]), rng.normal(0, 0.5, 1500)
    y = shape(whole.x) + effects[whole.site] + 0.1 * rng.normal(size=1500)
    seen = pd.DataFrame({"x": whole.x.where(whole.shown), "site": whole.site.map("site {}".format)})
    with warnings.catch_warnings(action="ignore"):
        low, high = al.ANOVARegressor(n_jobs=1).fit(seen[:1000], y[:1000]).predict_interval(seen[1000:]).T
    return y[1000:].between(low, high).mean()


def novel():
    """The share of 90% prediction intervals that hold a row of a new kind"""
    changes = {
        "new levels, beside ten known": lambda X: X.assign(site=X.index),
        "missing, where no value was": lambda X: X.assign(shown=False),
        "up to a tenth of the range beyond it": lambda X: X.assign(x=3 + X.x / 10),
        "up to half of the range beyond it": lambda X: X.assign(x=3 + X.x / 2),
    }
    for name, change in changes.items():
        cases = enumerate(product(SHAPES, range(REPEATS)))
        hits = Parallel(-1)(delayed(interval_hits)(shape, change, seed) for seed, (shape, _) in cases)
        by_shape = np.reshape(hits, (len(SHAPES), -1)).mean(axis=1)
        yield {"rows": name, "coverage": f"{by_shape.mean():.0%}", "worst shape": f"{by_shape.min():.0%}"}


SECTIONS = {section.__name__: section for section in (bands, novel)}

if __name__ == "__main__":
    for name in arguments(__doc__, SECTIONS).sections:
        print_table(SECTIONS[name].__doc__, SECTIONS[name]())
