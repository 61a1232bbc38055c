"""Few exact runs of a simulator give the right function, the right indices and honest intervals."""

import pickle
from itertools import combinations, product

import numpy as np
import pytest
from SALib.sample import fast_sampler, morris, sobol
from scipy import stats

import anovalit as al
from anovalit.interpret.effects import with_draws
from anovalit.interpret.predictions import score_draws, used_nodes

UNIFORM = stats.uniform()


def sampled(distributions, runs, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([each.rvs(runs, random_state=rng) for each in distributions]).astype(float)


def fitted(function, distributions, runs, seed=0, declared=True):
    X = sampled(distributions, runs, seed)
    return al.ANOVARegressor(distributions=distributions if declared else None).fit(X, function(X))


def loss(model, function, distributions):
    X = sampled(distributions, 2000, 99)
    return np.mean((model.predict(X) - function(X)) ** 2) / function(X).var()


def assert_totals(model, expected, tolerance):
    table = model.sensitivity().variables
    np.testing.assert_allclose(table.total, expected, atol=tolerance)
    assert np.all((table.total_low - 1e-6 <= expected) & (expected <= table.total_high + 1e-6))


@pytest.mark.parametrize(
    "counts", [stats.poisson(3), stats.binom(15, 0.3), stats.geom(0.4)], ids=lambda d: d.dist.name
)
def test_a_discrete_input(counts):
    model = fitted(lambda X: X @ [6, 1], [UNIFORM, counts], 200)
    assert_totals(model, np.array([3, counts.var()]) / (3 + counts.var()), 1e-6)
    assert model.predict([[0.5, 12]]) == pytest.approx(15, abs=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_product_of_lognormals(sign):
    model = fitted(lambda X: sign * X.prod(axis=1), [stats.lognorm(1)] * 3, 500)
    np.testing.assert_allclose(
        model.sensitivity().variables.total, (np.e - 1) * np.e**2 / (np.e**3 - 1), atol=1e-4
    )
    assert model.predict([[30, 40, 0.5]]) == pytest.approx(sign * 600, rel=1e-6)


def test_a_product_of_linear_factors():
    distributions = [stats.norm(1, 0.5), stats.expon(), stats.beta(2, 5)]
    shifts = np.array([1, 0.5, 0.2])
    model = fitted(lambda X: (X + shifts).prod(axis=1), distributions, 300)
    excess = np.array([each.var() / (each.mean() + shift) ** 2 for each, shift in zip(distributions, shifts)])
    whole = np.prod(1 + excess)
    assert_totals(model, excess / (1 + excess) * whole / (whole - 1), 1e-6)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_all_pairs_of_ten_inputs(seed, declared):
    def function(X):
        return X.sum(axis=1) + sum(X[:, i] * X[:, j] for i, j in combinations(range(10), 2))

    model = fitted(function, [UNIFORM] * 10, 100, seed, declared)
    assert loss(model, function, [UNIFORM] * 10) < 1e-10 and len(model.terms_) == 55


@pytest.mark.parametrize("distributions", [None, stats.uniform(-1, 2)])
def test_eleven_runs_of_one_input_at_a_time(distributions):
    X, slopes = np.vstack([np.zeros(5), np.eye(5), -np.eye(5)]), np.array([1, -2, 3, 0.5, 4])
    model = al.ANOVARegressor(distributions=distributions).fit(X, 10 + X @ slopes)
    new = np.random.default_rng(0).uniform(-1, 1, (100, 5))
    np.testing.assert_allclose(model.predict(new), 10 + new @ slopes, atol=1e-4)
    table = model.sensitivity().variables
    np.testing.assert_allclose(table.total, slopes**2 / np.sum(slopes**2), atol=1e-4)
    assert "total_low" in table and model.terms_ == [(j,) for j in range(5)]


def sparse_grid(inputs):
    def nodes(level):
        return 0.5 - np.cos(np.linspace(0, np.pi, 2**level + 1)).round(12) / 2 if level else [0.5]

    levels = (each for each in product(range(4), repeat=inputs) if sum(each) <= 3)
    return np.unique(np.vstack([[*product(*map(nodes, each))] for each in levels]), axis=0)


CUBE = {"num_vars": 5, "names": list("abcde"), "bounds": [[0, 1]] * 5}
DESIGNS = {
    "Saltelli": lambda seed: sobol.sample(CUBE, 16, calc_second_order=False, seed=seed),
    "Morris": lambda seed: morris.sample(CUBE, 20, seed=seed),
    "FAST": lambda seed: fast_sampler.sample(CUBE, 65, seed=seed),
    "sparse grid": lambda seed: sparse_grid(5),
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", DESIGNS)
def test_designs_have_independent_inputs(name, seed):
    X, slopes = DESIGNS[name](seed), np.array([4, 3, 2, 1, 0])
    result = al.ANOVARegressor().fit(X, X @ slopes).sensitivity()
    parts = slopes**2 * X.var(axis=0)
    assert result.independent
    np.testing.assert_allclose(result.variables.total, parts / parts.sum(), atol=0.01)


@pytest.mark.parametrize("name", DESIGNS)
def test_repeated_values_of_a_design_are_no_groups(name):
    X = DESIGNS[name](3)
    model = al.ANOVARegressor().fit(X, np.exp(X[:, 0] * X[:, 1]) + np.sin(4 * X[:, 2]) * X[:, 3])
    assert model.fit_.groups is None and model.sensitivity().independent


def test_correlated_whole_numbers_are_no_design():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[100, 50], [50, 100]], 400).round()
    assert not al.ANOVARegressor().fit(X, X.sum(axis=1)).sensitivity().independent


@pytest.fixture(scope="module")
def borehole():
    problem = al.datasets.borehole()
    return problem, al.ANOVARegressor(distributions=problem.distributions).fit(*problem.sample(80))


def test_ten_runs_per_input(borehole):
    problem, model = borehole
    assert loss(model, lambda X: problem.function(*X.T), problem.distributions) < 1e-5


def test_undeclared_inputs_gain_too():
    def function(X):
        return -X[:, 0] * X[:, 1] ** 2 / np.sqrt(X[:, 2] * X[:, 3])

    distributions = [stats.lognorm(0.4)] * 4
    model = fitted(function, distributions, 60, declared=False)
    assert model.link_ == "negative_log" and loss(model, function, distributions) < 1e-6


def test_a_surrogate_is_saved_without_its_runs(borehole, tmp_path):
    problem, model = borehole
    model.save(tmp_path / "model")
    X, loaded = problem.sample(80)[0], al.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    np.testing.assert_allclose(loaded.shap_values(X).sum(axis=1) + loaded.intercept_, model.predict(X))
    stored = pickle.dumps(model)
    assert not any(value.tobytes() in stored for value in X.ravel())


def test_draws_vanish_at_the_runs_and_grow_away_from_them():
    X = sampled([stats.norm()] * 2, 25)
    fit = al.ANOVARegressor(distributions=stats.norm()).fit(X, np.sin(X[:, 0] + X[:, 1] / 2)).fit_

    def spread(values):
        columns = (part[:, 0] for part in with_draws(fit, None))
        return score_draws(fit, used_nodes(fit.expansion, fit.axes, values), values, *columns).std(axis=1)

    between = spread(sampled([stats.norm()] * 2, 100, 1))
    assert spread(X).max() < np.median(between) / 10 and spread(np.array([[4.0, -4]])) > 10 * np.median(
        between
    )


def test_twenty_runs_give_honest_intervals():
    functions = [
        lambda X: np.exp(X[:, 0] * X[:, 1]) + np.sin(3 * X[:, 2]),
        lambda X: np.abs(X[:, 0] - X[:, 1]) + X[:, 2],
        lambda X: 1 / (1 + X @ [3, 2, 1]),
    ]
    new, held = sampled([UNIFORM] * 3, 500, 99), []
    for function, declared, seed in product(functions, [True, False], range(3)):
        low, high = fitted(function, [UNIFORM] * 3, 20, seed, declared).predict_interval(new).T
        held.append(np.mean((low <= function(new)) & (function(new) <= high)))
    assert np.mean(held) > 0.85


def test_noisy_runs_keep_the_sparse_fit():
    problem = al.datasets.friedman1()
    model = al.ANOVARegressor(distributions=problem.distributions).fit(*problem.sample(200, 1.0))
    assert (
        loss(model, lambda X: problem.function(*X.T), problem.distributions) < 0.03 and len(model.terms_) < 15
    )
