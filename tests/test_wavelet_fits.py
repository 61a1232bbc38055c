"""Wavelets through the estimators: every solver, the indices, missing values and the model file."""

import numpy as np
import pytest

import anovalit as al

PROBLEM = al.datasets.bspline6()
(X, y), (X_NEW, Y_NEW) = PROBLEM.sample(2000, noise=0.05), PROBLEM.sample(1000, random_state=1)
BY_HAND = {"order": 2, "bandwidths": (16, 16), "smoothness": 0, "distributions": "native"}
MIXTURE = ["chui2", "cos", "db4", "per", "chui4", "chui3"]
SETTINGS = {
    "automatic": {"basis": "chui2"},
    "ridge": {"basis": MIXTURE, "terms": PROBLEM.terms, "alpha": 0.01, **BY_HAND},
    "group lasso": {"basis": "chui2", "penalty": "group_lasso", "alpha": 2.0, **BY_HAND},
    "l1": {"basis": "sym4", "penalty": "l1", "alpha": 2.0, **BY_HAND},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_regression(name, tmp_path):
    model = al.ANOVARegressor(**SETTINGS[name]).fit(X, y)
    assert model.score(X_NEW, Y_NEW) > 0.99
    found = model.sensitivity().variables.sort_index()[PROBLEM.variables.columns]
    np.testing.assert_allclose(found, PROBLEM.variables, atol=0.02)
    predictions = model.predict(X_NEW)
    np.testing.assert_allclose(model.predict(X_NEW[:3]), predictions[:3], atol=1e-12)
    np.testing.assert_allclose(
        model.shap_values(X_NEW).sum(axis=1) + model.intercept_, predictions, atol=1e-10
    )
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(al.load(tmp_path / "model").predict(X_NEW), predictions)


def test_missing_values():
    gaps = X.copy()
    gaps[::50, 0] = np.nan
    model = al.ANOVARegressor(basis="chui2", order=2, bandwidths=(16, 8)).fit(gaps, y)
    assert model.score(X_NEW, Y_NEW) > 0.99 and model.score(gaps[::50], y[::50]) > 0.7


def test_support_vector_machine():
    model = al.ANOVAClassifier(basis="chui2", loss="squared_hinge", penalty="l1", alpha=1e-3, **BY_HAND)
    assert model.fit(X, y > 1.5).score(X_NEW, Y_NEW > 1.5) > 0.9
