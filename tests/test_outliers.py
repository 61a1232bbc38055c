"""Typos are named, and left out on request; true extremes are neither."""

import warnings

import numpy as np
import pandas as pd
import pytest

import anovalit as al
from anovalit.inputs.rows import SAMPLE_ROWS

RNG = np.random.default_rng(0)
X, X_NEW = RNG.random((600, 4)), RNG.random((500, 4))
SIGNAL = 1 + np.sin(4 * X[:, 0]) * X[:, 1] + X[:, 2]
Y = SIGNAL + 0.1 * RNG.normal(size=600)


def spoilt(y, faults):
    y = y.copy()
    y[list(faults)] = list(faults.values())
    return y


def fit_dropping(*data):
    with pytest.warns(UserWarning, match="They are left out"):
        return al.ANOVARegressor(outliers="drop").fit(*data)


@pytest.mark.parametrize(
    ("y", "faults"),
    [
        (Y, {7: 1e4}),
        (Y, {7: 10 * Y[7]}),
        (Y, {7: -9999, 8: 1e4, 90: 1e4, 300: 500, 599: 1e9}),
        (Y, dict.fromkeys(range(7, 600, 20), -9999)),
        (SIGNAL * RNG.lognormal(size=600), {7: -9999}),
        (SIGNAL + 0.05 * (Y - SIGNAL), {7: SIGNAL[7] - 1, 50: SIGNAL[50] + 1}),
    ],
    ids=["one", "decimal point", "several", "frequent sentinel", "skewed", "within the range"],
)
def test_the_other_rows_fit_is_unchanged(y, faults):
    with pytest.warns(UserWarning, match=rf"in {len(faults)} row\(s\), first in row 7 "):
        model = al.ANOVARegressor(outliers="drop").fit(X, spoilt(y, faults))
    clean = al.ANOVARegressor().fit(np.delete(X, list(faults), 0), np.delete(y, list(faults)))
    assert model.outliers_.tolist() == list(faults)
    assert f"left out {len(faults)} row(s)" in model.sensitivity().description
    assert np.std(model.predict(X_NEW) - clean.predict(X_NEW)) < 0.1 * np.std(y - SIGNAL)
    found, expected = (m.sensitivity().variables.total.sort_index() for m in (model, clean))
    np.testing.assert_allclose(found, expected, atol=0.02)


HONEST = {
    "log-normal": lambda rng: SIGNAL * rng.lognormal(0, 2, 600),
    "Pareto": lambda rng: SIGNAL * rng.pareto(1.2, 600),
    "counts": lambda rng: rng.negative_binomial(0.3, 1 / (1 + np.exp(3 * SIGNAL - 6))),
    "rare events": lambda rng: 1.0 * (rng.random(600) < 0.005),
    "zero-inflated": lambda rng: (rng.random(600) < 0.01) * rng.lognormal(8, 1, 600),
    "peak": lambda rng: Y + 1000 * np.exp(-(((X[:, :2] - rng.random(2)) / 0.04) ** 2).sum(axis=1)),
    "two at the end of a range": lambda rng: Y + rng.uniform(50, 200, 600) * (X[:, 3] > np.sort(X[:, 3])[-3]),
    "spike": lambda rng: Y + 1000 * np.isin(X[:, 3], np.roll(np.sort(X[:, 3]), rng.integers(500))[-4:]),
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_extremes_stay(kind):
    for seed in range(3):
        y = HONEST[kind](np.random.default_rng(seed))
        model = al.ANOVARegressor().fit(X, y)
        assert not len(model.outliers_) and model.predict(X).mean() == pytest.approx(y.mean(), rel=1e-3)


def test_a_rare_level_keeps_its_effect_beside_a_sentinel():
    table = pd.DataFrame(X, columns=list("abcd")).assign(site=np.tile(list("pqr"), 200))
    table.loc[[40, 41, 500], "site"] = "rare"
    model = fit_dropping(table, spoilt(Y + 1000 * (table.site == "rare").to_numpy(), {7: -9999}))
    assert model.outliers_.tolist() == [7]
    np.testing.assert_allclose(model.predict(table.assign(site="rare")), SIGNAL + 1000, atol=1)


def test_order_units_and_weights_do_not_matter():
    y, order, w = spoilt(Y, {7: 1e4}), RNG.permutation(600), np.r_[0, RNG.integers(1, 4, 599)]
    expected = fit_dropping(X, y).predict(X_NEW)
    moved = fit_dropping(X[order], 1e6 - 3 * y[order])
    assert order[moved.outliers_].tolist() == [7]
    np.testing.assert_allclose((1e6 - moved.predict(X_NEW)) / 3, expected, atol=1e-5)
    weighted, repeated = fit_dropping(X, y, w), fit_dropping(X.repeat(w, axis=0), y.repeat(w))
    assert weighted.outliers_.tolist() == [7] and len(repeated.outliers_) == w[7]
    np.testing.assert_allclose(weighted.predict(X_NEW), repeated.predict(X_NEW))


@pytest.mark.parametrize(
    "settings", [{"order": 1, "bandwidths": (5,), "alpha": 1.0, "smoothness": 0}, {"outliers": "keep"}]
)
def test_every_row_is_kept_on_request_or_for_a_given_objective(settings):
    y = spoilt(Y, {7: 1e4})
    with warnings.catch_warnings(action="error"):
        model = al.ANOVARegressor(**settings).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean())


def test_blocks_beyond_the_sample_are_judged_too(tmp_path):
    import dask.array as da

    rng, n = np.random.default_rng(0), 3 * SAMPLE_ROWS
    inputs, faults = rng.random((n, 1)), {5 + 50_000 * k: 10.0 ** (4 + k) for k in range(8)}
    y = spoilt(inputs[:, 0] + rng.normal(size=n), faults)
    model = fit_dropping(da.from_array(inputs, (100_000, 1)), da.from_array(y, 100_000))
    assert np.abs(model.predict(inputs[:1000]) - inputs[:1000, 0]).max() < 0.03
    model.save(tmp_path / "model")
    assert al.load(tmp_path / "model").outliers_.tolist() == list(faults)
