"""The remainder is fitted where it predicts better, for every likelihood, and keeps no training row."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, mean_pinball_loss

import anovalit as al
from anovalit import datasets
from anovalit.remainder import fit
from anovalit.remainder.products import Coordinate, ProductKernel, Remainder


def ridge(n, seed):
    """A wave along the diagonal of five inputs, with terms of every order; a sixth input is idle."""
    X = np.random.default_rng(seed).random((n, 6))
    return X, np.sin(4 * X[:, :5].sum(axis=1))


X, TRUTH = ridge(800, 0)
X_NEW, TRUTH_NEW = ridge(3000, 1)
y, Y_NEW = (t + np.random.default_rng(len(t)).normal(0, 0.15, len(t)) for t in (TRUTH, TRUTH_NEW))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module")
def model():
    return al.ANOVARegressor().fit(X, y)


def test_it_finds_what_the_listed_terms_miss(model):
    alone = al.ANOVARegressor(remainder=False).fit(X, y)
    assert alone.fit_.remainder is None
    assert rms(model.predict(X_NEW) - TRUTH_NEW) < 0.85 * rms(alone.predict(X_NEW) - TRUTH_NEW)
    assert sum(len(term) > 1 for term in model.expansion_.layout.terms) <= fit.LISTED


def test_the_idle_input_has_next_to_no_rate(model):
    kernel = model.fit_.remainder.kernel
    rates = np.bincount(kernel.columns, kernel.rough + kernel.smooth, 6)
    assert rates[5] < rates[:5].min() / 10


def test_the_errors_on_new_rows_are_foreseen(model):
    low, high = model.predict_interval(X_NEW).T
    assert 0.86 < np.mean((low < Y_NEW) & (high > Y_NEW)) < 0.96
    assert model.fit_.unexplained == pytest.approx(1 - model.score(X_NEW, Y_NEW), rel=0.35)


def test_the_draws_of_both_parts_go_together(model):
    found, nodes = model.fit_, np.column_stack([a.nodes(x) for a, x in zip(model.fit_.axes, X_NEW.T)])
    draws = found.remainder.draws[:, 0]
    listed = found.expansion.compact.apply(nodes, found.draws[:, : draws.shape[1]])
    rest = found.remainder.products(X_NEW) @ draws
    assert rms(listed + rest) < 0.7 * rms(listed + rest[:, ::-1])
    assert 0.7 < np.median(np.abs(listed + rest)) / np.median(np.abs(model.predict(X_NEW) - TRUTH_NEW)) < 1.5


def test_the_order_of_the_rows_and_the_units_do_not_matter(model):
    again = al.ANOVARegressor().fit(X[::-1], y[::-1])
    assert np.array_equal(again.predict(X_NEW), model.predict(X_NEW))
    scaled = al.ANOVARegressor().fit(1e6 * X - 3, 1e-4 * y + 7)
    assert rms((scaled.predict(1e6 * X_NEW - 3) - 7) / 1e-4 - model.predict(X_NEW)) < 0.01


def test_no_knot_or_centre_is_a_training_value(model):
    remainder = model.fit_.remainder
    places = remainder.kernel.places(X)
    assert not any(np.isin(coordinate.knots[0], X).any() for coordinate in remainder.kernel.coordinates)
    assert np.abs(remainder.centres[:, None] - places).max(axis=2).min() > 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_friedman_and_noise_get_none(seed):
    X, y = datasets.friedman1().sample(2000, 1, seed)
    assert al.ANOVARegressor().fit(X, y).fit_.remainder is None
    noise = np.random.default_rng(seed).normal(size=2000)
    assert al.ANOVARegressor().fit(X, noise).fit_.remainder is None
    assert al.ANOVAClassifier().fit(X[:300], noise[:300] > 0).fit_.remainder is None


def test_an_exact_fit_gets_none_and_bears_one():
    problem = datasets.ishigami()
    (X, y), (X_new, y_new) = problem.sample(300, 0, 0), problem.sample(1000, 0, 1)
    automatic, forced = (
        al.ANOVARegressor(distributions=problem.distributions, remainder=remainder).fit(X, y)
        for remainder in ("auto", True)
    )
    assert automatic.fit_.remainder is None and forced.fit_.remainder is not None
    assert rms(forced.predict(X_new) - y_new) < 0.02 * y.std()


def test_counts_with_an_exposure():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(5, 40, len(X))
    counts = rng.poisson(exposure * np.exp(TRUTH))
    alone, whole = (
        al.ANOVARegressor(loss="poisson", remainder=remainder).fit(X, counts, offset=np.log(exposure))
        for remainder in (False, "auto")
    )
    before, after = (rms(np.log(m.predict(X_NEW, offset=0 * Y_NEW)) - TRUTH_NEW) for m in (alone, whole))
    assert after < 0.85 * before


def test_a_quantile():
    alone, whole = (
        al.ANOVARegressor(loss="quantile", quantile=0.8, remainder=r).fit(X, y) for r in (False, True)
    )
    before, after = (mean_pinball_loss(Y_NEW, m.predict(X_NEW), alpha=0.8) for m in (alone, whole))
    assert after < before and 0.68 < np.mean(whole.predict(X_NEW) > Y_NEW) < 0.88


def test_many_classes_that_nearly_separate():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:600], order[600:]
    model = al.ANOVAClassifier().fit(X[train], y[train])
    assert model.fit_.remainder.weights.shape[1] == 10
    assert log_loss(y[test], model.predict_proba(X[test])) < 0.13


def test_the_stated_loss_of_many_classes_is_that_of_new_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(24, size=3000)
    X = rng.normal(size=(24, 8))[y] + 0.5 * rng.normal(size=(3000, 8))
    model = al.ANOVAClassifier(remainder=True).fit(X[:700], y[:700])
    ratio = model.validation_["log_loss"] / log_loss(y[700:], model.predict_proba(X[700:]))
    assert 0.5 < ratio < 2  # a dozen rows make most of the loss, so it varies by a third from seed to seed


def test_categories_gaps_and_rare_levels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(X[:, :4]).assign(site=np.array(list("abcd"))[(4 * X[:, 4]).astype(int)])
    table.loc[:2, "site"], table.columns = "rare", table.columns.astype(str)
    table = table.mask(rng.random(table.shape) < 0.03)
    model = al.ANOVARegressor(remainder=True).fit(table, y)
    kernel, site = model.fit_.remainder.kernel, model.columns_[4]
    codes = model.fit_.remainder.centres[:, np.flatnonzero(kernel.columns == 4)[0]]
    shared = site.encode(list("abcd"))
    assert set(shared) <= set(codes) <= {*shared, -1, len(site.levels)}
    with pytest.warns(UserWarning, match="not seen in training"):
        assert np.isfinite(model.predict(table[:5].assign(site="new"))).all()
    assert model.score(table, y) > 0.6


@pytest.mark.parametrize("n", [3, 5, 12])
def test_a_handful_of_rows_can_be_forced(n):
    assert np.isfinite(al.ANOVARegressor(remainder=True).fit(X[:n], y[:n]).predict(X_NEW)).all()


def test_constants_can_be_forced():
    assert np.allclose(al.ANOVARegressor(remainder=True).fit(X[:60], np.full(60, 2.0)).predict(X_NEW), 2)
    assert al.ANOVARegressor(remainder=True).fit(0 * X[:60], y[:60]).fit_.remainder is None


def test_given_terms_stay_and_get_one_only_if_asked():
    terms = [(0,), (1,), (0, 1)]
    assert al.ANOVARegressor(terms=terms).fit(X, y).fit_.remainder is None
    model = al.ANOVARegressor(terms=terms, remainder=True).fit(X, y)
    assert set(model.expansion_.layout.terms[1:]) == set(terms) and model.score(X_NEW, Y_NEW) > 0.7
    with pytest.raises(ValueError, match="learnt prior"):
        al.ANOVARegressor(alpha=1.0, remainder=True).fit(X, y)


def test_rows_beyond_the_sample_are_used_in_memory_and_under_dask(monkeypatch):
    monkeypatch.setattr(fit, "ROWS", 500)
    monkeypatch.setattr("anovalit.learning.fit.CHECK_ROWS", 500)
    X, truth = ridge(4000, 2)
    y = truth + np.random.default_rng(0).normal(0, 0.3, 4000)
    few, whole = (al.ANOVARegressor(remainder=True).fit(X[:n], y[:n]) for n in (500, 4000))
    assert rms(whole.predict(X_NEW) - TRUTH_NEW) < 0.6 * rms(few.predict(X_NEW) - TRUTH_NEW)
    lazy = al.ANOVARegressor(remainder=True).fit(da.from_array(X, (1500, 6)), da.from_array(y, 1500))
    assert rms(lazy.predict(X_NEW) - whole.predict(X_NEW)) < 0.01


def test_a_remainder_is_its_formula_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    normal = np.linspace(-3, 3, 9)
    coordinates = tuple(Coordinate(j, np.array([normal, stats.norm.cdf(normal)]), 0.5) for j in (0, 2, 2))
    kernel = ProductKernel(coordinates, rng.random(3), rng.random(3))
    remainder = Remainder(kernel, rng.random((700, 3)), rng.normal(size=(700, 2)))
    values = rng.normal(size=(2000, 3))
    gaps = np.abs(kernel.places(values)[:, None] - remainder.centres)
    expected = np.exp(-gaps @ kernel.rough - gaps**2 @ kernel.smooth) @ remainder.weights
    assert np.allclose(remainder(values, 1), expected, rtol=0, atol=1e-11)
    assert np.array_equal(remainder(values, 1), remainder(values, 3))
