"""A simulator study: declared inputs, designs, propagation, further runs, derivatives and dependence."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import anovalit as al
from anovalit.studies.declared import Declared

SHARES = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])


def fitted(function, distributions, n=40, **parameters):
    X = al.design(distributions, n, random_state=0)
    return al.ANOVARegressor(distributions=distributions, **parameters).fit(X, function(*X.to_numpy().T))


def reloaded(model, folder):
    model.save(folder / "m.anovalit")
    return al.load(folder / "m.anovalit")


@pytest.mark.parametrize(
    ("given", "same"),
    [
        ((2, 5), stats.uniform(2, 3)),
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2)),
        (stats.exp(stats.Normal()), stats.lognorm(1)),
        (stats.truncate(stats.Normal(), -1, 2), stats.truncnorm(-1, 2)),
        (stats.Binomial(n=9, p=0.3), stats.binom(9, 0.3)),
        (stats.make_distribution(stats.poisson)(mu=3), stats.poisson(3)),
        (stats.Mixture([stats.Normal(), stats.Normal()]), stats.norm()),
    ],
)
def test_kinds_of_one_input(given, same, tmp_path):
    assert np.allclose(Declared.of(given).marginals[0].ppf(SHARES), same.ppf(SHARES), 1e-5, 1e-6)
    model = fitted(lambda a, b: a + b, {"a": given, "b": (0, 1)})
    assert model.propagate().std.value == pytest.approx(np.sqrt(same.var() + 1 / 12), 0.01)
    stored = reloaded(model, tmp_path)
    for other in stored, pickle.loads(pickle.dumps(stored)):
        assert np.allclose(other.sensitivity().variables, model.sensitivity().variables)


def test_a_salib_problem_means_what_it_means_to_salib(tmp_path):
    scale = pytest.importorskip("SALib.util").scale_samples
    kinds = {"unif": [1, 3], "logunif": [1, 9], "norm": [1, 2], "lognorm": [0.5, 0.2], "triang": [1, 4, 0.25]}
    kinds |= {"truncnorm": [0, 3, 1, 2], "weibull": [2, 3, 1]}
    problem = {"num_vars": 7, "names": list(kinds), "bounds": list(kinds.values()), "dists": list(kinds)}
    ours = np.transpose([each.ppf(SHARES) for each in Declared.of(problem).marginals])
    assert np.allclose(ours, scale(np.tile(SHARES, (7, 1)).T, dict(problem)))
    X = al.design(problem, 40, 0)
    for table in X[X.columns[::-1]], X.to_numpy():
        model = reloaded(al.ANOVARegressor(distributions=problem).fit(table, X["norm"]), tmp_path)
        assert model.propagate().std.value == pytest.approx(2, 0.01) and model.distributions == problem


def test_openturns_distributions(tmp_path):
    ot = pytest.importorskip("openturns")
    marginals = [
        ot.Gumbel(2, 5),
        ot.Beta(2, 3, 1, 4),
        ot.LogNormal(0.1, 0.3),
        ot.Poisson(3),
        ot.Uniform(1, 2),
    ]
    for own, ours in zip(marginals, Declared.of(marginals).marginals):
        assert np.allclose(ours.ppf(SHARES), [own.computeScalarQuantile(q) for q in SHARES], 1e-5)
    correlation = ot.CorrelationMatrix([[1, 0.6], [0.6, 1]])
    joint = ot.JointDistribution(marginals[:2], ot.NormalCopula(correlation))
    joint.setDescription(["load", "width"])
    model = reloaded(fitted(lambda a, b: a + 3 * b, joint), tmp_path)
    assert list(model.feature_names_in_) == ["load", "width"] and model.correlation_[0, 1] == 0.6
    variance = [1, 3] @ np.array(joint.getCovariance()) @ [1, 3]
    assert model.propagate().std.value == pytest.approx(np.sqrt(variance), 0.01)
    with pytest.raises(ValueError, match="ClaytonCopula"):
        al.design(ot.JointDistribution(marginals[:2], ot.ClaytonCopula(2)), 5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: al.design([(1, 0)], 5), "low below high"),
        (lambda: al.design([(0, 1), None], 5), "1 has none"),
        (lambda: al.design([(0, 1)], 0), "whole number"),
        (lambda: al.design({"names": ["a"], "bounds": [[0, 1]], "dists": ["beta"]}, 5), "none of"),
        (lambda: al.design({"names": ["a"], "bounds": [[0, 1], [0, 1]]}, 5), "as many bounds"),
        (lambda: al.GaussianCopula([(0, 1)] * 2, np.eye(3)), "2 inputs"),
        (lambda: al.GaussianCopula([(0, 1)] * 2, [[2, 1], [1, 2]]), "diagonal"),
        (lambda: al.GaussianCopula([(0, 1)] * 2, 1.0), "positive definite"),
        (lambda: al.GaussianCopula({"a": (0, 1), "b": (0, 1)}, {("a", "c"): 0.5}), "not a pair"),
    ],
)
def test_bad_declarations(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_design_is_repeatable_and_better_spread_than_a_latin_hypercube():
    runs = al.design([(0, 1)] * 4, 100, random_state=1)
    assert runs.equals(al.design([(0, 1)] * 4, 100, 1)) and not runs.equals(al.design([(0, 1)] * 4, 100, 2))
    assert (
        stats.qmc.discrepancy(runs)
        < stats.qmc.discrepancy(stats.qmc.LatinHypercube(4, rng=0).random(100)) / 2
    )


def gaussian_shapley(slopes, covariance):
    def worth(known):
        cross = covariance[list(known)] @ slopes
        return cross @ np.linalg.solve(covariance[np.ix_(known, known)], cross) if known else 0

    effects, orders = np.zeros(len(slopes)), list(permutations(range(len(slopes))))
    for order in orders:
        effects[list(order)] += np.diff([worth(order[:k]) for k in range(len(order) + 1)])
    return effects / effects.sum()


def test_shapley_effects_under_a_copula(tmp_path):
    covariance = np.array([[1, 0.5, 0, 0.3], [0.5, 4, -1, 0], [0, -1, 1, 0], [0.3, 0, 0, 1]])
    slopes = np.array([1, 0.5, 2, 0])
    model = fitted(lambda *x: slopes @ x, stats.multivariate_normal(np.arange(4), covariance))
    found = reloaded(model, tmp_path).sensitivity(groups={"first": [0, 1]})
    assert np.allclose(found.variables["shapley"], gaussian_shapley(slopes, covariance), atol=0.003)
    assert not found.independent and found.variance == pytest.approx(slopes @ covariance @ slopes, 0.01)
    cross = covariance[:2] @ slopes
    alone = cross @ np.linalg.solve(covariance[:2, :2], cross) / found.variance
    assert found.groups.loc["first", "first_order"] == pytest.approx(alone, abs=0.003)
    apart = slopes**2 * covariance.diagonal()
    assert np.allclose(
        model.sensitivity(independent=True).variables["total"], apart / apart.sum(), atol=0.003
    )


def test_shapley_effects_of_a_product_of_correlated_inputs():
    # For x₀x₁ with x₀ and x₂ correlated by ρ, they are 1/2 − ρ²/3, 1/2 + ρ²/6 and ρ²/6.
    copula = al.GaussianCopula(dict.fromkeys("abc", stats.norm()), {("a", "c"): 0.8})
    found = fitted(lambda a, b, c: a * b, copula, 80).sensitivity().variables
    assert np.allclose(found["shapley"], [0.5 - 0.64 / 3, 0.5 + 0.64 / 6, 0.64 / 6], atol=0.01)


@pytest.fixture(scope="module")
def plane():
    return fitted(lambda a, b, c: a + 2 * b - 2 * c, [stats.norm()] * 3)


@pytest.mark.parametrize("p", [0.3, 1e-3, 1e-6])
def test_probabilities_and_quantiles_of_a_normal_output(plane, p):
    output, limit = plane.propagate(), stats.norm(0, 3).isf(p)
    found = output.probability(above=limit)
    assert found.value == pytest.approx(p, 0.02) and found.low <= found.value <= found.high < 1.1 * p
    assert 1 - output.probability(below=limit).value == pytest.approx(p, 0.02)
    assert np.allclose(output.quantile([p, 1 - p]).value, [-limit, limit], atol=0.01)


def test_propagation_of_other_inputs(plane):
    assert plane.propagate({0: stats.norm(0.5, 0.1)}).mean.value == pytest.approx(0.5, abs=1e-3)
    assert plane.propagate(al.GaussianCopula(stats.norm(), 0.5)).std.value == pytest.approx(5**0.5, 1e-3)
    with pytest.raises(ValueError, match="outside the data"):
        plane.propagate({0: stats.norm(9, 1)})
    for wrong in {}, {"above": 1, "below": 2}, {"above": np.nan}:
        with pytest.raises(ValueError, match="threshold"):
            plane.propagate().probability(**wrong)
    with pytest.raises(ValueError, match="between 0 and 1"):
        plane.propagate().quantile(95)


def test_an_impossible_event_and_a_constant_output():
    output = fitted(lambda a, b: a + b, [(0, 1)] * 2).propagate()
    assert output.probability(above=2.5).high == 0 and output.probability(below=2.5).low == 1
    assert output.probability(above=1.998).value == pytest.approx(2e-6, 0.05)
    constant = fitted(lambda a, b: 0 * a + 3, [(0, 1)] * 2)
    assert (
        constant.propagate().quantile(1e-4).value == pytest.approx(3)
        and len(constant.suggest(2, above=4)) == 2
    )


def test_undeclared_dependence_is_not_ignored_in_silence():
    X = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], seed=0).rvs(200)
    with pytest.warns(UserWarning, match="drawn independently"):
        al.ANOVARegressor().fit(X, X.sum(axis=1)).propagate()


def test_tails_that_the_model_cannot_know_are_named():
    X = al.design({"a": stats.norm(), "b": stats.norm()}, 40, 0)
    with pytest.warns(UserWarning, match="'a' takes only values"):
        al.ANOVARegressor().fit(X, X.a + X.b).propagate().quantile(0.999)
    positive = fitted(lambda a, b: np.exp(a + b), [stats.norm()] * 2, link="log").propagate()
    with pytest.warns(UserWarning, match="cannot cross 0"):
        assert positive.probability(below=0).value == 0


def test_the_error_of_a_noisy_fit_is_that_of_its_mean():
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    model = al.ANOVARegressor(basis="legendre", bandwidths=(2,), distributions=(0, 1))
    prediction, std = model.fit(X, X.sum(axis=1) + rng.normal(0, 0.1, 400)).predict(X, return_std=True)
    assert np.array_equal(prediction, model.predict(X))
    assert np.sqrt(np.mean(std**2)) == pytest.approx(0.1 * np.sqrt(3 / 400), 0.15)
    mean = model.propagate().mean
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * 0.1 / 20, 0.25)
    with pytest.raises(ValueError, match="posterior"):
        model.set_params(penalty="l1").fit(X, X.sum(axis=1)).predict(X, return_std=True)


def test_suggested_runs_are_distinct_and_near_the_threshold():
    model = fitted(lambda a, b: a + b + 0.1 * np.sin(2 * a), [stats.norm()] * 2, 30)
    runs = model.suggest(6, above=4)
    assert list(runs) == [0, 1] and not runs.duplicated().any() and runs.equals(model.suggest(6, above=4))
    near, anywhere = (np.median(np.abs(model.predict(each) - 4)) for each in (runs, model.suggest(6)))
    assert near < anywhere / 2


def test_suggested_runs_keep_the_kinds_of_the_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(90), "alloy": rng.choice(["a", "b"], 90), "bolts": rng.poisson(3, 90)})
    y = X.x * (X.alloy == "a") + X.bolts + rng.normal(0, 0.1, 90)
    model = al.ANOVARegressor(distributions={"x": (0, 1), "bolts": stats.poisson(3)}).fit(X, y)
    runs = model.suggest(20)
    assert (
        set(runs.alloy) == {"a", "b"}
        and (runs.bolts % 1 == 0).all()
        and np.isfinite(model.predict(runs)).all()
    )
    slopes = model.gradient(X.assign(x=X.x.mask(X.index == 0)))
    assert list(slopes) == ["x", "bolts"] and np.isnan(slopes.x[0]) and abs(slopes.bolts.median() - 1) < 0.1


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("basis", ["auto", "cos", "per", "cheb", "legendre", "hermite"])
def test_gradients_match_central_differences(basis, link):
    inputs = {"a": (1e6, 1e6 + 2), "b": stats.lognorm(0.5, scale=1e-3)}
    model = fitted(lambda a, b: np.exp(np.sin(a - 1e6)) + 1e3 * b, inputs, 80, basis=basis, link=link)
    X = al.design(inputs, 20, random_state=1)
    for name, step in ("a", 2.0**-16), ("b", 1e-9):
        up, down = (model.predict(X.assign(**{name: X[name] + shift})) for shift in (step, -step))
        central = (up - down) / 2 / step
        assert np.allclose(model.gradient(X)[name], central, 1e-5, 1e-5 * np.abs(central).max())
