"""`validation_` tells what held-out rows would."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

import anovalit as al

TRAIN, TEST = slice(1500), slice(1500, None)


@pytest.fixture(scope="module")
def X():
    return np.random.default_rng(0).normal(size=(21_500, 3))


def of_regressor(model, X, y):
    found = model.predict(X)
    scores = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    return [score(y, found) for score in scores]


def of_classifier(model, X, y):
    p = model.predict_proba(X)
    area = metrics.roc_auc_score(y, p if p.shape[1] > 2 else p[:, 1], multi_class="ovr")
    return [metrics.log_loss(y, p), model.score(X, y), area]


def figures(model, names, prefix=""):
    return model.validation_[[prefix + name for name in names]].tolist()


@pytest.mark.parametrize("loss", ["auto", "poisson"])
def test_a_regression(X, loss):
    y, names = np.random.default_rng(1).poisson(np.exp(1 + np.sin(X[:, 0]))), ["rmse", "mae", "r2"]
    model, constant = (
        each.fit(X[TRAIN], y[TRAIN]) for each in (al.ANOVARegressor(loss=loss), DummyRegressor())
    )
    assert model.validation_["rows"] == 1500 and model.validation_.name == "new rows"
    assert figures(model, names) == pytest.approx(of_regressor(model, X[TEST], y[TEST]), rel=0.06)
    assert figures(model, names, "baseline_") == pytest.approx(of_regressor(constant, X[TRAIN], y[TRAIN]))
    assert model.validation_["r2"] == pytest.approx(1 - model.sensitivity().unexplained)


@pytest.mark.parametrize("edges", [[2], [-1, 0, 2]], ids=["two", "four"])
def test_classes(X, edges):
    y = np.digitize(1.5 * X[:, 0] + np.random.default_rng(1).logistic(size=len(X)), edges)
    model, constant = (each.fit(X[TRAIN], y[TRAIN]) for each in (al.ANOVAClassifier(), DummyClassifier()))
    names = ["log_loss", "accuracy", "auc"]
    assert figures(model, names) == pytest.approx(of_classifier(model, X[TEST], y[TEST]), abs=0.04)
    assert figures(model, names, "baseline_") == pytest.approx(of_classifier(constant, X[TRAIN], y[TRAIN]))


def test_a_model_that_overfits_is_not_flattered(X):
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
    model = al.ANOVARegressor(basis="cos", order=2, bandwidths=(9, 5), alpha=1.0, smoothness=0)
    model.fit(X[:200], y[:200])
    seen, unseen = (of_regressor(model, X[rows], y[rows])[0] for rows in (slice(200), TEST))
    assert unseen > 1.4 * seen and model.validation_["rmse"] == pytest.approx(unseen, rel=0.15)


@pytest.mark.parametrize("slope", [0, 1.5])
def test_rows_that_the_model_cannot_tell_apart_stay_tied(slope):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.random(1000) < 0.5})
    y = rng.random(1000) < special.expit(slope * X.flag - 1)
    model = al.ANOVAClassifier().fit(X, y)
    assert model.validation_["rows"] == 1000
    assert model.validation_["auc"] == pytest.approx(of_classifier(model, X, y)[2], abs=0.01)
    table = model.fit_.validation.table(1)
    assert len(table) <= 2 and table.eval("low < predicted < high").all()


@pytest.mark.parametrize("seed", [0, 2, 7])
def test_a_model_of_noise_ranks_about_like_a_coin(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(23_000, 8))[:3000], rng.random(3000) < special.expit(-3.75)
    found = al.ANOVAClassifier().fit(X, y).validation_["auc"]
    assert abs(found - 0.5) < 4 * np.sqrt(1 / 12 / y.sum())  # standard errors of a coin


def test_a_quantile_is_judged_by_its_own_loss(X):
    y = X[:, 0] + np.random.default_rng(1).exponential(size=len(X))
    model = al.ANOVARegressor(loss="quantile", quantile=0.9).fit(X[TRAIN], y[TRAIN])
    expected = metrics.mean_pinball_loss(y[TEST], model.predict(X[TEST]), alpha=0.9)
    assert model.validation_["pinball_loss"] == pytest.approx(expected, rel=0.1)
    assert model.fit_.validation.table().eval("low < predicted < high").mean() > 0.7


def test_a_fit_that_cannot_leave_rows_out_says_so(X):
    model = al.ANOVAClassifier(loss="squared_hinge", penalty="l1", alpha=0.01, order=1, bandwidths=(3,))
    found = model.fit(X[TRAIN], y := X[TRAIN, 0] + X[-1500:, 0] > 0).validation_
    assert found.name == "training rows" and np.isnan(found["log_loss"])
    assert found["accuracy"] == pytest.approx(model.score(X[TRAIN], y))


def test_it_survives_a_file_and_a_pickle_and_an_old_file_has_none(X, tmp_path):
    model = al.ANOVARegressor().fit(X[:200, :2], X[:200].sum(axis=1))
    model.save(tmp_path / "model")
    for copy in al.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_series_equal(copy.validation_, model.validation_)
        pd.testing.assert_frame_equal(copy.fit_.validation.table(), model.fit_.validation.table())
    with pytest.raises(AttributeError, match="Fit the model again"):
        _ = al.load(Path(__file__).parent / "fixtures/format-1/automatic.anovalit").validation_
