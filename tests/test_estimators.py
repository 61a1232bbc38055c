"""The estimators keep scikit-learn's contract, and survive threads, forks, copies and interruptions."""

import copy
import multiprocessing
import pickle
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import anovalit as al
from anovalit.numerics.deferred import Deferred

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(size=(300, 3)), columns=["dose", "age", "a:b"])
y = (np.sin(3 * X["dose"]) + 4 * (X["dose"] - 0.5) * (X["age"] - 0.5) + rng.normal(0, 0.05, 300)).rename(
    "effect"
)
BY_HAND = {"basis": "cos", "order": 2, "bandwidths": (8, 4)}


@pytest.fixture(scope="module")
def model():
    return al.ANOVARegressor(n_jobs=2).fit(X, y)


@parametrize_with_checks([al.ANOVARegressor(), al.ANOVAClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipelines_and_searches_with_workers():
    pipeline = make_pipeline(StandardScaler(), al.ANOVARegressor())
    search = GridSearchCV(
        pipeline, {"anovaregressor__order": [1, 2]}, cv=2, n_jobs=2, error_score="raise"
    ).fit(X, y)
    assert search.best_params_ == {"anovaregressor__order": 2} and search.best_score_ > 0.95
    apart, together = (cross_val_score(al.ANOVAClassifier(), X, y > 0.7, cv=2, n_jobs=n) for n in (2, 1))
    assert apart.tolist() == together.tolist() and apart.min() > 0.85


def test_the_plain_method_solves_its_normal_equations():
    model = al.ANOVARegressor(distributions="native", alpha=2.0, smoothness=0, **BY_HAND).fit(X, y)
    F = al.GroupedTransform(X.to_numpy(), **BY_HAND).dense()
    expected = np.linalg.solve(F.T @ F + np.diag(np.r_[0, np.full(F.shape[1] - 1, 2.0)]), F.T @ y)
    np.testing.assert_allclose(model.expansion_.coefficients, expected, atol=1e-9)
    assert model.intercept_ == pytest.approx(expected[0]) and model.alpha_ == 2
    assert model.target_name_ == "effect" and model.feature_names_in_.tolist() == list(X)
    assert '"a:b"' in model.contributions(X)


def test_settings_go_by_name():
    model = al.ANOVARegressor(
        basis={"dose": "legendre", "age": "cos"},
        bandwidths={("age", "dose"): (3, 5), "dose": 6},
        smoothness={"dose": 1, "age": 2, "a:b": 0},
    ).fit(X, y)
    assert model.expansion_.terms == [("dose",), ("dose", "age")]
    assert model.terms_ == [("dose",), ("age",), ("dose", "age")]
    assert model.smoothness_.loc["dose:age"].to_numpy().tolist() == [[1, 5], [2, 3]]


def test_the_active_set_feeds_terms(model):
    active = model.active_set([0.01] * 3)
    assert active == [("dose",), ("dose", "age")]
    assert al.ANOVARegressor(terms=active).fit(X, y).expansion_.terms == active


def test_numbers_can_be_declared_labels():
    codes = X.assign(age=(X["age"] * 4).astype(int) * 10)
    assert al.ANOVARegressor(basis={"age": "categorical"}).fit(codes, y).columns_[1].levels == (0, 10, 20, 30)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "squared_error"])
def test_several_classes_are_explained_one_at_a_time(loss):
    labels = pd.qcut(y, 3, ["low", "mid", "top"])
    model = al.ANOVAClassifier(loss=loss, **BY_HAND).fit(X, labels)
    assert model.score(X, labels) > 0.75 and hasattr(model, "predict_proba") == (loss == "logistic")
    for explain in model.contributions, model.shap_values:
        total = explain(X, label="top").sum(axis=1) + model.intercept_[2]
        np.testing.assert_allclose(total, model.decision_function(X)[:, 2], atol=1e-9)
        with pytest.raises(ValueError, match="pass label="):
            explain(X)
    variances = [model.sensitivity(label=label).variance for label in model.classes_]
    assert sum(variances) == pytest.approx(model.sensitivity().variance)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"order": 0}, "order must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": "best"}, "alpha must be"),
        ({"smoothness": [1, 2]}, "smoothness has 2 entries for 3 columns"),
        ({"terms": [("dose", "weight")]}, "terms mentions 'weight'"),
        ({"terms": [("dose", "dose")]}, "names a column twice"),
        ({"terms": iter([("dose",)])}, "terms must be None or a list"),
        ({"basis": "cosine"}, "Unknown basis 'cosine'"),
        ({"distributions": "uniform"}, "must be a frozen scipy.stats distribution"),
        ({"distributions": stats.norm(0, -1)}, "one valid number for each parameter"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        al.ANOVARegressor(**parameters).fit(X, y)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        al.ANOVAClassifier().sensitivity()


def test_an_impossible_size_is_refused_before_it_is_allocated():
    wide = np.broadcast_to(rng.uniform(size=50), (2_000_000, 50))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"needs [\d,]+ coefficients.*Lower the order"):
            al.ANOVARegressor(order=6, bandwidths=(64,) * 6).fit(wide, wide[:, 0])
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_stopping_short_is_reported():
    with pytest.warns(ConvergenceWarning, match="residual"):
        al.ANOVARegressor(penalty="l1", alpha=1e-3, max_iter=2, **BY_HAND).fit(X, y)


def test_copies_and_threads_give_the_same_numbers(model):
    many = pd.concat([X] * 100)
    expected = model.predict(many)
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.predict(many), expected)
        pd.testing.assert_frame_equal(twin.sensitivity().variables, model.sensitivity().variables)
    with ThreadPoolExecutor(4) as pool:
        for predictions in pool.map(twin.predict, [many] * 8):
            np.testing.assert_array_equal(predictions, expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_predicts_and_fits(model):
    many = pd.concat([X] * 1000)
    expected = model.predict(many)  # the parent's threads are running now

    def child():
        np.testing.assert_array_equal(model.predict(many), expected)
        np.testing.assert_allclose(al.ANOVARegressor(n_jobs=2).fit(X, y).predict(many), expected)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(120)
    code = process.exitcode
    process.kill()
    assert code == 0


@dataclass(frozen=True)
class Interrupting(al.Basis):
    """Presses Ctrl-C in the middle of a fit."""

    measure = stats.uniform()

    def evaluate(self, x, N):
        signal.raise_signal(signal.SIGINT)
        return np.cos(np.pi * np.outer(x, np.arange(N)))


def test_an_interrupted_or_failed_refit_leaves_the_earlier_fit(model):
    twin, other = copy.deepcopy(model), X.to_numpy()[:, :2]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            twin.set_params(basis=Interrupting()).fit(other, y)
    finally:
        signal.signal(signal.SIGINT, previous)
    with pytest.raises(ValueError, match="y is NaN"):
        twin.fit(other, y * np.nan)
    np.testing.assert_array_equal(twin.predict(X), model.predict(X))
    assert twin.feature_names_in_.tolist() == list(X)


def test_a_deferred_posterior_is_that_of_the_rows_as_they_were_fitted(tmp_path):
    values, target = al.datasets.friedman1().sample(3000, noise=1)
    model = al.ANOVARegressor(basis="cos", order=2, bandwidths=(20, 6), alpha=1.0, smoothness=1)
    new, expected = values[:5].copy(), clone(model).fit(values, target).predict_interval(values[:5])
    saved, copied = clone(model).fit(values, target), model.fit(values, target)
    assert isinstance(copied.fit_.uncertainty, Deferred) and isinstance(saved.fit_.uncertainty, Deferred)
    values[:], target[:] = 0, 0
    saved.save(tmp_path / "model.anovalit")
    for twin in al.load(tmp_path / "model.anovalit"), pickle.loads(pickle.dumps(copied)):
        assert not isinstance(twin.fit_.uncertainty, Deferred)
        np.testing.assert_array_equal(twin.predict_interval(new), expected)


def test_a_pickle_holds_no_rows_and_a_refit_no_earlier_summary():
    values = X.to_numpy(copy=True)
    model = al.ANOVARegressor(**BY_HAND).fit(values, y)
    contents = pickle.dumps(model)
    assert not any(target.tobytes() in contents for target in y.to_numpy())
    assert pickle.loads(contents).sensitivity().independent
    values[:, 2] = values[:, 0]
    model.fit(values, y)
    values[:] = X  # the summary is not made yet, and must not see this
    assert not model.sensitivity().independent
