"""Counts, costs, rates and quantiles come out right, and so do targets that only look like faults."""

import itertools
import warnings
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import TweedieRegressor

import anovalit as al

LINEAR = {"basis": "legendre", "order": 1, "bandwidths": (2,), "alpha": 0}
LOSSES = {
    "auto": {},
    "poisson": {"loss": "poisson"},
    "gamma": {"loss": "gamma"},
    "tweedie": {"loss": "tweedie"},
    "quantile": {"loss": "quantile", "quantile": 0.8},
    "square root": {"loss": "poisson", "link": "sqrt"},
    "least squares, log": {"loss": "squared_error", "link": "log"},
}


def costs(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n, 4)), columns=list("abcd"))
    mean = np.exp(1 + 2 * X.a + np.sin(4 * X.b) + X.c).to_numpy()
    return X, mean * rng.gamma(8, 1 / 8, n), mean


X, y, MEAN = costs(3000)
X_NEW, Y_NEW, MEAN_NEW = costs(4000, 1)


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_predicts_explains_and_saves(name, tmp_path):
    model = al.ANOVARegressor(**LOSSES[name]).fit(X, y)
    truth = MEAN_NEW * (stats.gamma(8, scale=1 / 8).ppf(0.8) if name == "quantile" else 1)
    predictions = model.predict(X_NEW)
    assert np.median(np.abs(predictions / truth - 1)) < (0.06 if "squares" in name else 0.05)
    assert model.link_ == LOSSES[name].get("link", "log")
    low, high = model.predict_interval(X_NEW).T
    inside = pd.Series((low < Y_NEW) & (high > Y_NEW)).groupby(pd.qcut(predictions, 5, labels=False)).mean()
    assert low.min() >= 0 and inside.between(0.85, 0.95).all()
    np.testing.assert_allclose(model.shap_values(X_NEW).sum(axis=1) + model.intercept_, predictions)
    assert model.sensitivity().variables.total.idxmin() == "d"
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(al.load(tmp_path / "model").predict(X_NEW), predictions)
    lazy = al.ANOVARegressor(**LOSSES[name]).fit(dd.from_pandas(X, npartitions=3), y)
    np.testing.assert_allclose(lazy.predict(X_NEW), predictions)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2), ("tweedie", 1.4)])
@pytest.mark.parametrize("smoothness", ["auto", 0])
def test_a_linear_model_without_a_penalty_is_the_glm(loss, power, smoothness):
    w, given = np.random.default_rng(0).uniform(0.5, 3, len(y)), {"power": power} if loss == "tweedie" else {}
    model = al.ANOVARegressor(loss=loss, distributions="native", smoothness=smoothness, **given, **LINEAR)
    peer = TweedieRegressor(power=power, link="log", alpha=0, solver="newton-cholesky", tol=1e-12)
    peer.fit(np.sqrt(3) * (2 * X - 1), y, w)
    found = model.fit(2 * X - 1, y, w).expansion_.coefficients
    np.testing.assert_allclose(found, np.r_[peer.intercept_, peer.coef_], atol=1e-8)


def test_an_offset_gets_the_link_on_whose_scale_it_is():
    rng = np.random.default_rng(0)
    exposure, rate = rng.lognormal(0, 1, len(X)), np.exp(X.a - X.c)
    counts = al.ANOVARegressor().fit(X, rng.poisson(exposure * rate), offset=np.log(exposure))
    assert counts.link_ == "log" and np.std(np.log(counts.predict(X) / rate)) < 0.05
    known = 1e6 * exposure
    costs = al.ANOVARegressor().fit(X, known + rng.normal(10 * rate), offset=known)
    assert costs.link_ == "identity" and np.std(costs.predict(X) - 10 * rate) < 0.3


@pytest.mark.parametrize("settings", [{}, LINEAR, {**LINEAR, "penalty": "l1", "alpha": 1}], ids=str)
def test_an_offset_equals_a_rate_with_its_exposure(settings):
    rng = np.random.default_rng(0)
    exposure, rate = rng.lognormal(0, 1, len(X)), np.exp(X.a - X.c)
    counts = rng.poisson(exposure * rate)
    model = al.ANOVARegressor(loss="poisson", **settings).fit(X, counts, offset=np.log(exposure))
    np.testing.assert_allclose(model.predict(X, offset=np.log(exposure)), exposure * model.predict(X))
    weighted = al.ANOVARegressor(loss="poisson", **settings).fit(X, counts / exposure, exposure)
    for found in model, weighted:
        assert np.std(np.log(found.predict(X) / rate)) < 0.05
    if settings:
        np.testing.assert_allclose(model.predict(X), weighted.predict(X), rtol=1e-5)


def test_an_additive_target_keeps_the_identity_and_a_set_model_its_squares():
    assert al.ANOVARegressor().fit(X, 3 + 3 * X.a + np.sin(4 * X.b) + (y / MEAN - 1)).link_ == "identity"
    assert al.ANOVARegressor(order=2).fit(X, y).link_ == "identity"
    assert al.ANOVARegressor(basis={"d": "categorical"}).fit(X.assign(d=X.d > 0.5), y).link_ == "log"


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.95])
def test_a_quantile_has_its_share_below_it(quantile):
    old, new = (
        np.sin(4 * t.b) + (0.2 + t.a) * np.random.default_rng(len(t)).normal(size=len(t)) for t in (X, X_NEW)
    )
    below = new < al.ANOVARegressor(loss="quantile", quantile=quantile).fit(X, old).predict(X_NEW)
    np.testing.assert_allclose(below.groupby(X_NEW.a > 0.5).mean(), quantile, atol=0.03)


@dataclass(frozen=True)
class NegativeBinomial(al.likelihoods.ExponentialFamily):
    shape: float = 2.0

    def variance(self, mean):
        return mean + mean**2 / self.shape

    def unit_deviance(self, y, mean):
        return 2 * (
            special.xlogy(y, y / mean) - (y + self.shape) * np.log((y + self.shape) / (mean + self.shape))
        )


def test_a_new_likelihood_is_one_class(tmp_path):
    counts = np.random.default_rng(0).negative_binomial(2, 2 / (2 + MEAN))
    model = al.ANOVARegressor(loss=NegativeBinomial()).fit(X, counts)
    assert np.median(np.abs(model.predict(X_NEW) / MEAN_NEW - 1)) < 0.06


@pytest.mark.parametrize(
    ("settings", "target", "message"),
    [
        ({"loss": "poisson"}, y - 5, "needs targets of 0 or more"),
        ({"loss": "gamma"}, np.floor(y / 5), "needs positive targets"),
        ({"link": "log"}, -y, "0 or more"),
        ({"loss": "quantile", "link": "log"}, np.floor(y / 5), "has no log"),
        ({"loss": "huber"}, y, "loss must be one of"),
        ({"link": "logit"}, y, "link must be one of"),
        ({"loss": "tweedie", "power": 0.5}, y, "power must be"),
        ({"loss": "quantile", "quantile": 90}, y, "quantile must lie"),
        ({"quantile": 0.9}, y, "Pass loss='quantile'"),
    ],
)
def test_a_target_that_the_loss_cannot_have_is_refused(settings, target, message):
    with pytest.raises(ValueError, match=message):
        al.ANOVARegressor(**settings).fit(X, target)


@pytest.mark.parametrize("loss", ["auto", "poisson", "gamma", "tweedie", "quantile"])
def test_units_and_constants_under_every_loss(loss):
    model = al.ANOVARegressor(loss=loss)
    expected = model.fit(X[:300], y[:300]).predict(X_NEW)
    for unit in 1e-30, 1e30:
        np.testing.assert_allclose(
            model.fit(X[:300], unit * y[:300]).predict(X_NEW), unit * expected, rtol=1e-3
        )
    np.testing.assert_allclose(model.fit(X[:300], np.full(300, 7.0)).predict(X_NEW), 7)


@pytest.mark.filterwarnings("ignore:y is far")
@pytest.mark.parametrize("kind", ["timeouts", "policy limit"])
def test_every_row_counts(kind):
    rng = np.random.default_rng(0)
    inputs = rng.random((2000, 4))
    if kind == "timeouts":
        target = np.where(rng.random(2000) < 0.02 + 0.08 * inputs[:, 1], 30_000, rng.normal(150, 20, 2000))
    else:
        target = np.where(rng.random(2000) < 0.05, 100_000, rng.lognormal(6 + inputs[:, 1], 0.5))
    predictions = al.ANOVARegressor().fit(inputs, target).predict(inputs)
    assert predictions.mean() == pytest.approx(target.mean(), rel=0.01) and predictions.min() > 0
    assert kind != "timeouts" or np.corrcoef(predictions, inputs[:, 1])[0, 1] > 0.8


@pytest.mark.filterwarnings("ignore:y is far")
def test_a_failing_run_is_kept_and_the_doubt_shows():
    inputs = np.random.default_rng(0).normal(size=(3000, 3))
    failing = inputs[:, 1] + inputs[:, 2] > 3
    inputs = np.r_[inputs[failing & (inputs[:, 1] + inputs[:, 2] > 3.4)][:1], inputs[~failing][:199]]
    target = inputs[:, 0] + 50 * np.maximum(inputs[:, 1] + inputs[:, 2] - 3, 0)
    model = al.ANOVARegressor(distributions=stats.norm()).fit(inputs, target)
    assert model.predict(inputs).mean() == pytest.approx(target.mean(), abs=target.max() / 200 / 10)
    found = model.sensitivity()
    assert found.unexplained > 0.5 and found.variables.total_high[[1, 2]].min() > 0.03


@pytest.mark.parametrize("equal", [False, True], ids=["exposures", "equal exposures"])
@pytest.mark.parametrize("loss", ["auto", "poisson"])
def test_weighted_cells_are_not_interpolated(loss, equal):
    codes = np.array([*itertools.product(range(4), repeat=3)])
    cells, clean, covered = pd.DataFrame(codes, columns=list("abc")).astype("category"), 0, []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        effects = rng.uniform(0, 0.05, (3, 4))
        effects -= effects.mean(axis=1, keepdims=True)
        parts = effects[np.arange(3), codes]
        rate = 0.15 + parts.sum(axis=1) if loss == "auto" else 0.15 * np.exp(8 * parts.sum(axis=1))
        exposure = np.full(64, 500) if equal else rng.integers(20, 2001, 64)
        model = al.ANOVARegressor(loss=loss).fit(cells, rng.poisson(rate * exposure) / exposure, exposure)
        clean += all(len(term) == 1 for term in model.terms_)
        assert model.sensitivity().unexplained > 0.02
        low, high = model.predict_interval(cells).T
        again = rng.poisson(rate * exposure) / exposure
        covered.append((low <= again) & (again <= high))
    assert clean >= 9 and 0.85 < np.mean(covered) < 0.97


def test_an_exact_table_that_was_sampled_is_fitted_exactly():
    bits = np.random.default_rng(0).integers(2, size=(1000, 2))
    assert al.ANOVARegressor().fit(bits, bits[:, 0] ^ bits[:, 1]).score(bits, bits[:, 0] ^ bits[:, 1]) > 0.999


@pytest.mark.filterwarnings("ignore:y is far")
@pytest.mark.parametrize("seed", range(5))
def test_heavy_tailed_noise_has_no_structure(seed):
    rng = np.random.default_rng(seed)
    inputs, target = rng.random((4000, 10)), rng.lognormal(0, 2, 4000) * (rng.random(4000) > 0.2)
    model = al.ANOVARegressor().fit(inputs, target)
    predictions = model.predict(rng.random((4000, 10)))
    assert predictions.min() >= 0 and predictions.std() < 0.1 * target.std()
    assert model.sensitivity().unexplained > 0.97 and all(len(term) == 1 for term in model.terms_)


def test_noisy_counts_get_no_negative_prediction_but_exact_runs_may():
    counts = np.random.default_rng(0).poisson(np.maximum(6 * (X.a + X.b + X.c - 1.5), 0))
    assert al.ANOVARegressor().fit(X, counts).predict(X_NEW).min() >= 0
    runs = X[X.a + X.b > 0.6][:200]
    corner = al.ANOVARegressor().fit(runs, runs.a + runs.b - 0.5).predict(X_NEW.assign(a=0.1, b=0.1))
    np.testing.assert_allclose(corner, -0.3, atol=0.01)


def test_intervals_follow_noise_that_is_loud_at_one_end():
    covered = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = np.r_[rng.uniform(0, 10, 1000), np.linspace(0, 10, 4000)]
        target = x + rng.normal(0, 4 / (x + 0.5))
        low, high = al.ANOVARegressor().fit(x[:1000, None], target[:1000]).predict_interval(x[1000:, None]).T
        inside = pd.Series((low < target[1000:]) & (target[1000:] < high))
        covered.append(inside.groupby(np.digitize(x[1000:], [0.5, 2, 5])).mean())
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.05)


def test_a_failure_code_is_named():
    target = np.where(X.d[:300] < 0.29, -1, 100 + 15 * X.a[:300])
    with pytest.warns(UserWarning, match="such as y = -1. They are fitted"):
        model = al.ANOVARegressor().fit(X[:300], target)
    assert model.outliers_.tolist() == np.flatnonzero(target == -1).tolist()
    with warnings.catch_warnings(action="error"):
        kept = al.ANOVARegressor(outliers="keep").fit(X[:300], target)
    np.testing.assert_array_equal(kept.predict(X_NEW), model.predict(X_NEW))


def test_a_small_grid_shows_its_interaction():
    grid = np.array([*itertools.product(range(-2, 3), repeat=2)])
    assert al.ANOVARegressor().fit(grid, grid.prod(axis=1)).active_set(0.01) == [(0, 1)]


def test_rounding_errors_get_no_terms():
    assert al.ANOVARegressor().fit(X, (7.7 + 1000 * X.a) - 1000 * X.a).terms_ == []
