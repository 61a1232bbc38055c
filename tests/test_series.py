"""The projection estimator against its bounds, and what `anovalit.series` refuses."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV

from anovalit import series
from anovalit.bases.registry import get_bases
from anovalit.expansion import Expansion

SMOOTHNESS, NOISE, REPEATS = (1, 2), 0.5, 12
SIZES = 2 ** np.arange(7, 17)
LARGEST = (25, 25)


def frequencies(layout):
    """The frequency of each product along both axes."""
    return np.array([((layout.multi_indices + 1) // 2 * (layout.variables == j)).sum(axis=1) for j in (0, 1)])


@pytest.fixture(scope="module")
def simulation():
    """A function at the edge of smoothness (1, 2), and for each n the risk of every pair of cutoffs."""
    layout, rng = series.rectangle((200, 30)), np.random.default_rng(0)
    decay = (np.maximum(frequencies(layout), 1.0).T ** -(np.array(SMOOTHNESS) + 0.5)).prod(axis=1)
    f = Expansion(get_bases("per", 2), layout, rng.choice([-1, 1], layout.size) * decay, (0, 1))
    kept = series.rectangle(LARGEST)
    exact = f.coefficients[(frequencies(layout).T <= LARGEST).all(axis=1)]
    risks = {}
    for n in SIZES:
        gains = np.zeros(
            np.add(LARGEST, 1)
        )  # what keeping each pair of frequencies adds to the squared error
        for _ in range(REPEATS):
            X = rng.random((n, 2))
            model = series.ProjectionRegressor(LARGEST).fit(X, f(X) + rng.normal(0, NOISE, n))
            np.add.at(
                gains, tuple(frequencies(kept)), (model.expansion_.coefficients - exact) ** 2 - exact**2
            )
        risks[n] = np.sum(f.coefficients**2) + gains.cumsum(axis=0).cumsum(axis=1) / REPEATS
    return f, risks


def test_risk_is_under_its_bound_and_falls_at_the_rate(simulation):
    f, risks = simulation
    radius = series.ellipsoid_norm(f, SMOOTHNESS)
    # The root mean square is less than any true B, so this is stricter than the theorem.
    bound = np.linalg.norm(f.coefficients)
    balanced = []
    for n, risk in risks.items():
        cutoffs = series.balanced_cutoffs(n, SMOOTHNESS)
        balanced.append(risk[cutoffs])
        assert 0 < risk[cutoffs] < series.risk_bound(cutoffs, SMOOTHNESS, n, radius, bound, NOISE)
    assert np.polyfit(np.log(SIZES), np.log(balanced), 1)[0] == pytest.approx(-4 / 7, abs=0.05)


def test_rectangles_beat_squares(simulation):
    for n, risk in simulation[1].items():
        rough, smooth = series.balanced_cutoffs(n, SMOOTHNESS)
        assert risk[rough, smooth] < risk[rough, rough]
        best = np.unravel_index(risk.argmin(), risk.shape)
        assert best[0] > best[1] and risk[best] < 0.95 * risk.diagonal().min()


def test_coefficients_are_means_and_columns_keep_their_names():
    X = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=["a", "b", "c"])
    y = X.a * np.exp(X.c)
    model = series.ProjectionRegressor((2, 1, 1)).fit(X, y)
    assert model.expansion_.layout.size == 45
    last = np.mean(y * 2 * np.sin(4 * np.pi * X.a) * np.sin(2 * np.pi * X.c))
    assert model.expansion_["a", "c"][-1] == pytest.approx(last)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[["b", "a", "c"]])
    search = GridSearchCV(series.ProjectionRegressor(1), {"cutoffs": [1, 6]}, cv=2).fit(X, y)
    assert search.best_params_ == {"cutoffs": 1}


def test_designs():
    rng = np.random.default_rng(0)
    for n in [2, 5, 30, 1000] * 10:
        series.ProjectionRegressor((6, 3)).fit(rng.random((n, 2)), np.ones(n))
    grid = (np.indices((40, 40)).reshape(2, -1).T + 0.5) / 40
    series.ProjectionRegressor((6, 3)).fit(grid, np.ones(1600))
    correlated = stats.norm.cdf(rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 1000))
    for X in correlated, rng.beta(2, 2, (1000, 2)), rng.integers(0, 2, (1000, 2)):
        with pytest.raises(ValueError, match="not uniform.*ANOVARegressor"):
            series.ProjectionRegressor(2).fit(X, X[:, 0])
        assert series.ProjectionRegressor(2, check_design=False).fit(X, X[:, 0]).expansion_.layout.size == 25


X, y = np.random.default_rng(0).random((50, 2)), np.ones(50)
SQUARE = Expansion(get_bases("per", 2), series.rectangle((1, 1)), np.ones(9), (0, 1))
SPLINES = Expansion(get_bases("chui2", 2), series.rectangle((1, 1)), np.ones(9), (0, 1))
REFUSALS = {
    "whole numbers": lambda: series.count((2.5, 1)),
    "at least 1, one for each": lambda: series.count((2, 0)),
    "positive, finite": lambda: series.rate((1, 0)),
    "n must be": lambda: series.balanced_cutoffs(0, (1, 2)),
    "noise must be": lambda: series.risk_bound((2, 1), (1, 2), 10, noise=np.nan),
    "the limit is": lambda: series.rectangle([3] * 50),
    "as many entries": lambda: series.ProjectionRegressor((1, 1, 1)).fit(X, y),
    "Column 1 runs from": lambda: series.ProjectionRegressor(1).fit(X * [1, 2], y),
    "NaN": lambda: series.ProjectionRegressor(1).fit(X, y * np.nan),
    "not orthonormal": lambda: series.ellipsoid_norm(SPLINES, 1),
    "more than norm=2": lambda: series.l2_error(SQUARE, np.ones(9), 2),
    "has 9 coefficients": lambda: series.l2_error(SQUARE, np.ones(8), 3),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()
