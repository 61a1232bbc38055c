"""What the automatic fit must find, and what it must leave as it was set."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import log_loss

import anovalit as al
from anovalit import datasets
from anovalit.inference.laplace import laplace
from anovalit.likelihoods.base import SquaredError
from anovalit.selection.growth import Growth
from anovalit.selection.prior import Prior
from anovalit.selection.tuning import TUNING
from anovalit.solvers.problem import Batch
from anovalit.terms import Layout, cross


def test_friedman_terms_and_error():
    problem = datasets.friedman1()
    model = al.ANOVARegressor().fit(*problem.sample(2000, 1))
    terms, true = model.sensitivity().terms, {(0,), (1,), (2,), (3,), (4,), (0, 1)}
    assert true <= set(model.terms_)
    assert terms.sobol[[term not in true for term in terms.term]].sum() < 0.005
    X, y = problem.sample(2000, 0, 1)
    assert np.mean((model.predict(X) - y) ** 2) < 0.05


def test_pure_noise_keeps_no_interaction():
    clean = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        model = al.ANOVARegressor().fit(rng.random((500, 10)), rng.normal(size=500))
        clean += all(len(term) == 1 for term in model.terms_)
    assert clean >= 9


def test_ishigami_indices_from_a_hundred_runs():
    problem = datasets.ishigami()
    model = al.ANOVARegressor(distributions=problem.distributions).fit(*problem.sample(100))
    found = model.sensitivity().variables.sort_index()
    assert np.abs(found.total.to_numpy() - problem.variables.total.to_numpy()).max() < 4.4e-6


def test_finds_a_term_of_order_five():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 7))
    model = al.ANOVARegressor().fit(X, (1 + X[:, :5]).prod(axis=1) + 0.05 * rng.normal(size=2000))
    assert (0, 1, 2, 3, 4) in model.terms_


def test_the_rough_axis_gets_the_bandwidth():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    y = np.abs(X[:, 0] - 0.4) * np.cos(np.pi * X[:, 1]) + 1e-3 * rng.normal(size=3000)
    model = al.ANOVARegressor(basis="cos", distributions="native").fit(X, y)
    rough, smooth = model.expansion_.indices((0, 1)).max(axis=0)
    assert rough > 5 * smooth


def test_goes_on_without_a_matrix():
    problem = datasets.bernoulli()
    model = al.ANOVARegressor(basis="per", distributions="native").fit(*problem.sample(16_000))
    X, y = problem.sample(10_000, 0, 1)
    assert model.expansion_.layout.size > 4000
    assert np.mean((model.predict(X) - y) ** 2) < 2e-10


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_close_to_the_truth(classes):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (6000, 4))
    scores = 2 * np.c_[X[:, 0] * X[:, 1], np.sin(3 * X[:, 2]), X[:, 0], -(X[:, 1] ** 2)][:, :classes]
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    model = al.ANOVAClassifier().fit(X[:4000], y[:4000])
    assert np.abs(model.predict_proba(X[4000:]) - special.softmax(scores[4000:], axis=1)).mean() < 0.025


def test_intervals_follow_uneven_heavy_noise():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 3))
    y = np.sin(6 * X[:, 0]) + 0.1 * np.exp(2 * X[:, 1]) * rng.standard_t(3, 8000)
    low, high = al.ANOVARegressor().fit(X[:4000], y[:4000]).predict_interval(X[4000:]).T
    inside, quiet = (low < y[4000:]) & (y[4000:] < high), X[4000:, 1] < 0.5
    assert 0.87 < inside[quiet].mean() < 0.93 and 0.87 < inside[~quiet].mean() < 0.93


@pytest.mark.parametrize(
    ("settings", "holds"),
    [
        ({"order": 1}, lambda m: max(map(len, m.terms_)) == 1),
        ({"terms": [(3,), (7,), (0, 1)]}, lambda m: m.expansion_.terms == [(3,), (7,), (0, 1)]),
        ({"bandwidths": (7, 4)}, lambda m: len(m.expansion_[0, 1]) == 9 and len(m.expansion_.terms) < 20),
        ({"max_coefficients": 25}, lambda m: 10 < m.expansion_.layout.size <= 25),
        ({"bandwidths": (5, 3), "max_coefficients": 25}, lambda m: 10 < m.expansion_.layout.size <= 25),
        ({"alpha": 0.01}, lambda m: m.alpha_ == 0.01 and (0, 1) in m.terms_),
        ({"smoothness": 2}, lambda m: set(m.smoothness_.smoothness) == {2} and (0, 1) in m.terms_),
        ({"basis": "chui2"}, lambda m: all(basis.multilevel for basis in m.expansion_.bases)),
        ({"penalty": "group_lasso"}, lambda m: (0, 1) in m.terms_),
    ],
)
def test_what_is_set_stays_set(settings, holds):
    assert holds(al.ANOVARegressor(**settings).fit(*datasets.friedman1().sample(400, 1)))


def test_newton_steps_do_not_run_away():
    """Rare values that nearly decide the class make a few rows sure and wrong."""
    rng = np.random.default_rng(0)
    gain = np.where(rng.random(8000) < 0.1, rng.integers(1, 100, 8000), 0)
    X = np.c_[gain, rng.normal(size=(8000, 2))]
    scores = np.where(gain, rng.choice([-9, 9], 100)[gain], 2 * X[:, 1] - 2)
    y = (rng.random(8000) < special.expit(scores)) ^ (rng.random(8000) < 0.002)
    model = al.ANOVAClassifier().fit(X[:6000], y[:6000])
    assert np.abs(model.decision_function(X)).max() < 50
    assert log_loss(y[6000:], model.predict_proba(X[6000:])) < 0.4


@pytest.mark.parametrize(
    "empty",
    [lambda X: np.abs(X[:, 0] - 0.5) < 0.18, lambda X: X[:, :2].min(axis=1) > 0.5],
    ids=["gap", "corner"],
)
def test_intervals_widen_where_there_are_no_rows(empty):
    covered, widening = [], []
    for seed in range(12):  # the rows of a hole share one error, so coverage varies much by seed
        rng = np.random.default_rng(seed)
        X = rng.random((5000, 3))
        y = np.sin(7 * X[:, 0] + seed) * np.cos(2 * X[:, 1]) + np.abs(X[:, 0] - X[:, 1])
        y, hole = y + 0.1 * rng.normal(size=5000), empty(X)
        model = al.ANOVARegressor().fit(X[~hole][:600], y[~hole][:600])
        low, high = model.predict_interval(X).T
        covered.append(((low < y) & (y < high))[hole].mean())
        widening.append((high - low)[hole].mean() / (high - low)[~hole].mean())
    assert np.mean(covered) > 0.8 and np.mean(widening) > 1.2


def test_a_small_table_gets_smooth_effects():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    grid = X.iloc[[0] * 200].assign(bmi=np.linspace(19, 40, 200))
    assert (np.diff(al.ANOVARegressor().fit(X, y).predict(grid)) > 0).all()


def test_a_small_table_keeps_a_true_jump():
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    model = al.ANOVARegressor().fit(X, 2 * (X[:, 0] > 0.5) + 0.5 * rng.normal(size=300))
    assert np.diff(model.predict([[0.45, 0.5, 0.5], [0.55, 0.5, 0.5]])) > 1.6


@pytest.mark.parametrize(("n", "slopes"), [(30, [3, 2]), (60, [1, 1, 1])])
def test_a_wide_table_admits_few_useless_inputs(n, slopes):
    useless, useful = 0, 0
    for seed in range(20, 30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, 200))
        model = al.ANOVARegressor().fit(X, X[:, : len(slopes)] @ slopes + rng.normal(size=n))
        used = {j for term in model.terms_ for j in term}
        useless, useful = useless + (max(used, default=0) >= len(slopes)), useful + (0 in used)
    assert useless <= 2 and useful >= 9


def test_a_crowd_of_idle_pairs_is_dropped():
    X, y = load_breast_cancer(return_X_y=True)
    model = al.ANOVAClassifier().fit(X[::2], y[::2])
    assert sum(len(term) > 1 for term in model.terms_) < 10
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.13


def test_many_weak_pairs_are_used_without_fitting_the_noise():
    rng = np.random.default_rng(0)
    X, links = rng.normal(size=(3000, 25)), np.triu(rng.normal(0, 0.04, (25, 25)), 1)
    signal = ((X @ links) * X).sum(axis=1)
    model = al.ANOVARegressor().fit(X[:1000], signal[:1000] + rng.normal(size=1000))
    assert np.mean((model.predict(X[1000:]) - signal[1000:]) ** 2) < 0.8 * signal.var()


@pytest.mark.parametrize("distribution", [stats.norm(), stats.gumbel_r(), stats.weibull_min(2)])
def test_polynomials_do_not_run_wild_in_a_declared_tail(distribution):
    x = distribution.rvs(size=(100, 1), random_state=0)
    model = al.ANOVARegressor(distributions=distribution).fit(x, np.tanh(x[:, 0]))
    truth = np.tanh(distribution.ppf(np.linspace(0, 1, 10_001)[1:-1])).var()
    assert model.sensitivity().variance == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize(
    "weigh",
    [
        lambda rng: rng.lognormal(size=300) ** 2,
        lambda rng: 100 * rng.lognormal(size=300),
        lambda rng: 1 + 1000 * (np.arange(300) == 4),
    ],
    ids=["spread", "large", "one heavy"],
)
def test_fit_and_intervals_hold_under_uneven_weights(weigh):
    covered = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.random((2300, 3))
        y = np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=2300)
        model = al.ANOVARegressor().fit(X[:300], y[:300], weigh(rng))
        assert np.std(model.predict(X[300:]) - y[300:]) < 0.125
        low, high = model.predict_interval(X[300:]).T
        covered.append((low < y[300:]) & (y[300:] < high))
    assert 0.86 < np.mean(covered) < 0.94


def test_an_input_of_a_kept_interaction_keeps_its_main_effect():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 150))
    y = 2 * np.cos(np.pi * X[:, 0]) * np.cos(np.pi * X[:, 1]) + 0.2 * rng.normal(size=2000)
    prior = Prior.of([np.r_[0, -3 * np.log(np.arange(1, 20))]] * 150, np.ones(150, bool), np.ones(150))
    prior = replace(prior, terms={(0,): np.r_[-6.0, 1], (5,): np.r_[-6.0, 1], (0, 1): np.r_[0.0, 1, 1]})
    layout = Layout.of({term: cross((4,) * len(term)) for term in prior.terms})
    batch = Batch(al.GroupedTransform(X, layout=layout), y, np.ones(2000))
    state = laplace(batch, SquaredError(), prior.precision(layout))
    prior = Growth(range(150), 2, 2000, 2000, TUNING).pruned(state, prior, [*prior.terms])
    assert set(prior.terms) == {(0,), (0, 1)}


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(0, 2, n),
        lambda rng, n: -rng.pareto(1.5, n),
        lambda rng, n: rng.standard_t(2, n),
    ],
    ids=["log-normal", "Pareto, to the left", "both sides"],
)
def test_a_line_is_followed_to_the_end_of_a_heavy_tail(draw):
    rng = np.random.default_rng(0)
    X = np.c_[draw(rng, 6000), rng.random(6000)]
    signal = X[:, 0] + X[:, 1]
    model = al.ANOVARegressor().fit(X[:2000], signal[:2000] + 0.3 * rng.normal(size=2000))
    inside = (X[:2000, 0].min() <= X[:, 0]) & (X[:, 0] <= X[:2000, 0].max())
    assert not len(model.outliers_) and np.abs(model.predict(X) - signal)[inside].max() < 1


@pytest.mark.filterwarnings("ignore:Column 'site' holds")
@pytest.mark.parametrize("kind", ["new level", "missing", "later", "earlier"])
def test_intervals_hold_on_rows_of_a_new_kind(kind):
    rng = np.random.default_rng(0)
    sites, effects = rng.integers(30, size=2000), rng.normal(size=2000)
    day, old = rng.random(2000), np.arange(2000) < 1000
    if kind == "new level":
        sites = np.where(old, sites, np.arange(2000))
    day += ~old * {"later": 1, "earlier": -1}.get(kind, 0)
    y = effects[sites] + 3 * day + 0.2 * rng.normal(size=2000)
    X = pd.DataFrame(
        {"site": [f"s{k}" for k in sites], "day": np.where(old | (kind != "missing"), day, np.nan)}
    )
    low, high = al.ANOVARegressor().fit(X[old], y[old]).predict_interval(X).T
    assert ((low < y) & (y < high))[~old].mean() > 0.85
    assert np.mean((high - low)[old]) < 0.8 and np.mean(high - low) < 3


def test_a_triple_is_found_without_its_subsets():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (300, 8))
    model = al.ANOVARegressor().fit(X, X[:, 2:5].prod(axis=1) + 0.3 * rng.normal(size=300))
    assert model.active_set(0.01) == [(2, 3, 4)]


def test_the_small_difference_of_two_large_inputs_is_found():
    rng = np.random.default_rng(0)
    start, length = rng.uniform(0, 730, 1300), rng.uniform(0, 5, 1300)
    X = np.c_[start, start + length, rng.random(1300)]
    model = al.ANOVARegressor().fit(X[:300], length[:300] + 0.3 * rng.normal(size=300))
    assert np.median(np.abs(model.predict(X) - length)) < 0.1


def test_a_trend_goes_on_through_a_long_tail():
    shares = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.exponential(size=500), rng.exponential(size=500)]
        y = 0.4 * X[:, 0] + 3 * np.exp(-2.5 * X[:, 1]) + 1.5 * rng.normal(size=500)
        far = np.sort(X[:, 0])[-5]
        effect = al.ANOVARegressor().fit(X, y).shap_values(np.array([[far, 1.0]])).iloc[0, 0]
        shares.append(effect / (0.4 * (far - X[:, 0].mean())))
    assert np.mean(shares) == pytest.approx(1, abs=0.05)
