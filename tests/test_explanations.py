"""Explanations of models with a link and a remainder agree with what `predict` alone shows."""

import pickle
from copy import copy
from dataclasses import replace
from itertools import product
from math import comb

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.stats import qmc

import anovalit as al
from anovalit.inputs.training import read_training
from anovalit.interpret.bands import effect
from anovalit.interpret.summary import summariser
from anovalit.likelihoods.links import LINKS
from anovalit.numerics.deferred import Deferred
from anovalit.remainder.products import Coordinate, ProductKernel, Remainder
from benchmarks.indices import borehole_indices

SHARES = ["first_order", "total", "shapley"]


def changed(model, X, **parts):
    """The model with other parts in its fit, and the summary that goes with them."""
    model, fit = copy(model), replace(model.fit_, **parts)
    sample = read_training(X, np.arange(len(X), dtype=float)).sample
    vars(model).update(fit_=fit, summary_=Deferred(summariser(fit, sample, model.distributions is not None)))
    return model


def some_remainder(model, inputs, centres=40, size=1.0, spread=0.02):
    """Random weights at random centres, with draws."""
    rng, coordinates, places = np.random.default_rng(1), [], []
    for j in inputs:
        column = model.columns_[j]
        ends = np.array(
            column.marginal.points[[0, -1]] if column.ordered else [-1, len(column.levels)], float
        )
        coordinates.append(Coordinate(j, np.array([ends, [0, 1] if column.ordered else ends]), 0.5))
        places.append(coordinates[-1](rng.choice(column.marginal.points, centres)))
    smooth = np.array([9.0 / len(inputs) * model.columns_[j].ordered for j in inputs])
    kernel = ProductKernel(tuple(coordinates), np.full(len(inputs), 3 / len(inputs)), smooth)
    weights = size * rng.normal(size=(centres, model.expansion_.coefficients[0].size))
    draws = size * spread * rng.normal(size=(*weights.shape, 32))
    return Remainder(kernel, np.column_stack(places), weights, draws)


def exact_terms(table):
    """The ANOVA terms of a function on a full grid of equally likely values, by their masks of inputs."""
    terms = {}
    for mask in product([False, True], repeat=table.ndim):
        term = table
        for axis, inside in enumerate(mask):
            mean = term.mean(axis=axis, keepdims=True)
            term = term - mean if inside else mean
        terms[mask] = np.broadcast_to(term, table.shape)
    return terms


def exact_indices(terms, teams):
    variances = np.array([np.mean(term**2) for term in terms.values()])[1:]
    touched = np.array([[any(mask[j] for j in team) for team in teams] for mask in terms])[1:]
    sizes, shares = touched.sum(axis=1), variances / variances.sum()
    return np.column_stack([weights @ touched for weights in (shares * (sizes == 1), shares, shares / sizes)])


@pytest.fixture(scope="module")
def grid():
    """Six inputs of three values each, in all combinations: a category, and a number that may be missing."""
    values = [[0, 1, 3.0]] * 3 + [[0, 2, np.nan], ["x", "y", "z"], [1, 2, 4.0]]
    return pd.DataFrame(product(*values), columns=list("abcdef"))


@pytest.fixture(scope="module")
def plain(grid):
    noise = np.random.default_rng(0).normal(0, 0.1, len(grid))
    y = 2 + grid.a / 4 + grid.b * grid.c / 10 + grid.d.isna() / 2 + (grid.e == "y") * grid.a / 8 + noise
    settings = {"basis": "legendre", "bandwidths": (3, 3), "smoothness": 0, "alpha": 0.01}
    return al.ANOVARegressor(terms=["a", "d", ("b", "c"), ("a", "e")], **settings).fit(grid, y)


@pytest.fixture(scope="module", params=product(LINKS, [False, True]), ids=str)
def model(request, plain, grid):
    link, has_remainder = request.param
    remainder = some_remainder(plain, [0, 1, 3, 4, 5], size=0.8) if has_remainder else None
    return changed(plain, grid, link=LINKS[link], remainder=remainder)


def scores_of(model, X):
    return changed(model, X, link=LINKS["identity"]).predict(X)


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("limits", [(-np.inf, np.inf), (2.2, 3.2)])
def test_rows_sum_to_the_prediction(model, grid, limits):
    model = changed(model, grid, limits=limits)
    X = pd.concat([grid, grid[:5].assign(a=np.nan), grid[:5].assign(e="new", f=9.0)])
    for parts in model.contributions(X), model.shap_values(X):
        np.testing.assert_allclose(parts.sum(axis=1) + model.intercept_, model.predict(X), rtol=0, atol=1e-8)


def test_contributions_on_the_links_scale_are_the_anova_terms(model, grid):
    terms = exact_terms(scores_of(model, grid).reshape([3] * 6))
    found = model.contributions(grid, scale="link")
    assert model.intercept_ == pytest.approx(model.fit_.link.inverse(terms.pop((False,) * 6).mean()))
    for label, term in zip(found, model.terms_):
        expected = terms.pop(tuple(name in term for name in grid))
        np.testing.assert_allclose(found[label], expected.ravel(), atol=1e-9)
    assert ("(remainder)" in found) == (("f",) in model.terms_) == (model.fit_.remainder is not None)
    np.testing.assert_allclose(found.get("(remainder)", 0), sum(terms.values()).ravel(), atol=1e-9)


def test_shap_values_match_brute_force(model, grid):
    table, expected = scores_of(model, grid).reshape([3] * 6), np.zeros((6, *[3] * 6))

    def worth(known):
        return table.mean(axis=tuple(np.flatnonzero(~known)), keepdims=True)

    for known in map(np.array, product([False, True], repeat=6)):
        for j in np.flatnonzero(~known):
            expected[j] += (worth(known | (np.arange(6) == j)) - worth(known)) / (6 * comb(5, known.sum()))
    np.testing.assert_allclose(model.shap_values(grid, scale="link"), expected.reshape(6, -1).T, atol=1e-9)


def test_an_unknown_value_is_averaged_over(model, grid):
    expected = scores_of(model, grid).reshape([3] * 6).mean(axis=(0, 4))
    X = grid.query("a == 0 and e == 'x'").assign(a=np.nan, e="new")
    with pytest.warns(UserWarning, match="not seen in training"):
        found = model.predict(X)
    np.testing.assert_allclose(found, model.fit_.link.inverse(expected.ravel()), atol=1e-9)


@pytest.mark.parametrize("scale", ["target", "link"])
def test_indices_match_the_whole_grid(model, grid, scale):
    values = model.predict(grid) if scale == "target" else scores_of(model, grid)
    terms = exact_terms(values.reshape([3] * 6))
    tolerance = 1e-9 if scale == "link" or model.fit_.link.name == "identity" else 0.007
    result = model.sensitivity(groups={"first": ["a", "e"], "second": ["b", "f"]}, scale=scale)
    assert result.independent and result.variance == pytest.approx(values.var(), rel=3 * tolerance)
    singles, teams = list(zip(range(6))), [(0, 4), (1, 5), (2,), (3,)]
    np.testing.assert_allclose(result.variables[SHARES], exact_indices(terms, singles), atol=tolerance)
    np.testing.assert_allclose(result.groups[SHARES], exact_indices(terms, teams)[:2], atol=tolerance)
    listed = result.terms.drop("(other terms)", errors="ignore")
    expected = [np.mean(terms[tuple(name in term for name in grid)] ** 2) for term in listed.term]
    np.testing.assert_allclose(listed.sobol, np.divide(expected, values.var()), atol=tolerance)
    assert result.terms.sobol.sum() + result.remainder == pytest.approx(1)
    assert (result.remainder > 0) == ("remainder" in result.description) == bool(model.fit_.remainder)
    for name in SHARES:
        table = result.variables
        assert table[name].between(table[f"{name}_low"], table[f"{name}_high"]).all()


def test_the_joint_indices_of_independent_rows_are_near_the_sobol_indices(model):
    joint, apart = (model.sensitivity(independent=flag) for flag in (False, True))
    assert joint.variance == pytest.approx(apart.variance, rel=0.01)
    np.testing.assert_allclose(joint.variables[SHARES], apart.variables[SHARES], atol=0.04)


def test_an_effect_holds_the_remainders_part(model, grid):
    for scale, term in product(["link", "target"], [(0,), (4, 0)]):
        points = [model.columns_[j].marginal.points for j in term]
        values, low, high = effect(model.fit_, term, points, scale=scale)
        expected = model.contributions(grid, scale="link")[":".join(grid.columns[sorted(term)])]
        expected = expected.groupby([grid.iloc[:, j] for j in term]).mean()
        if scale == "target":
            link = model.fit_.link
            expected = link.inverse(link(model.intercept_) + expected.to_numpy()) - model.intercept_
        np.testing.assert_allclose(values.ravel(), expected, atol=1e-9)
        assert (low < values).all() and (values < high).all()


def test_dask_and_pickle_give_the_same_explanations(model, grid):
    lazy, twin = dd.from_pandas(grid, npartitions=3), pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(model.predict(lazy).compute(), twin.predict(grid))
    pd.testing.assert_frame_equal(model.contributions(lazy).compute(), twin.contributions(grid))
    pd.testing.assert_frame_equal(model.shap_values(lazy).compute(), twin.shap_values(grid))


def test_classes_have_their_own_parts_of_the_remainder(grid):
    labels = (grid.a + grid.b + np.random.default_rng(0).normal(size=len(grid))).rank() // 250
    model = al.ANOVAClassifier(basis="legendre", terms=["a", "b"], bandwidths=(3,)).fit(grid, labels)
    model = changed(model, grid, remainder=some_remainder(model, [0, 2, 4, 5], size=2))
    scores, variances = model.decision_function(grid), []
    for k, label in enumerate(model.classes_):
        for parts in model.contributions(grid, label), model.shap_values(grid, label):
            np.testing.assert_allclose(parts.sum(axis=1) + model.intercept_[k], scores[:, k], atol=1e-8)
        expected = exact_indices(exact_terms(scores[:, k].reshape([3] * 6)), list(zip(range(6))))
        np.testing.assert_allclose(model.sensitivity(label=label).variables[SHARES], expected, atol=1e-9)
        variances.append(expected * scores[:, k].var())
    whole = sum(variances) / scores.var(axis=0).sum()
    np.testing.assert_allclose(model.sensitivity().variables[SHARES], whole, atol=1e-9)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("width", [1.0, 0.6], ids=["own", "other"])
def test_indices_match_quasi_monte_carlo_on_predict(link, width):
    X, narrow = np.random.default_rng(0).random((300, 4)), stats.uniform(0, width)
    settings = {"basis": "legendre", "bandwidths": (5, 3), "distributions": stats.uniform(), "alpha": 1e-3}
    model = al.ANOVARegressor(terms=[0, (1, 2)], **settings).fit(X, 3 + X[:, 0] ** 2 + X[:, 1] * X[:, 2])
    model = changed(model, X, link=LINKS[link], remainder=some_remainder(model, range(4), 150, size=0.4))
    A, B = np.split(qmc.Sobol(8, rng=1).random(2**15), 2, axis=1) * np.array([width, 1, 1, 1])
    a, b = model.predict(A), model.predict(B)
    steps = np.array([model.predict(np.where(np.arange(4) == j, B, A)) - a for j in range(4)])
    expected = np.column_stack([steps @ (b - b.mean()) / len(a), np.mean(steps**2, axis=1) / 2]) / a.var()
    result = model.sensitivity(distributions={0: narrow} if width < 1 else None)
    tolerance = 0.003 if link == "identity" else 0.005  # under a link, both sides are sampled
    np.testing.assert_allclose(result.variables[["first_order", "total"]], expected, atol=tolerance)
    low, high = result.remainder_interval
    assert 0.01 < low < result.remainder < high


def test_errors_that_cancel_between_expansion_and_remainder_leave_no_uncertainty():
    """Each draw moves the one function of a two-valued input from the remainder into the expansion."""
    X = np.array(list(product([-1.0, 1.0], repeat=2)) * 50)
    signs = stats.rv_discrete(values=([-1, 1], [0.5, 0.5]))()
    model = al.ANOVARegressor(basis="legendre", order=1, bandwidths=(2,), alpha=1e-6, distributions=signs)
    model.fit(X, X @ [1, 2])
    kernel = ProductKernel((Coordinate(0, np.array([[-1.0, 1], [0, 1]]), 0),), np.ones(1), np.zeros(1))
    rest, shifts = Remainder(kernel, np.zeros((1, 1)), np.ones((1, 1))), np.linspace(-1, 1, 32)
    design = model.expansion_.transform(np.column_stack([a.nodes(x) for a, x in zip(model.fit_.axes, X.T)]))
    undone = np.outer(np.linalg.lstsq(design.dense(), -rest(X)[:, 0])[0], shifts)
    uncertainty = replace(al.numerics.deferred.resolve(model.fit_.uncertainty), draws=undone)
    model = changed(model, X, remainder=replace(rest, draws=shifts[None, None]), uncertainty=uncertainty)
    _, low, high = effect(model.fit_, (0,), [np.array([-1.0, 1])])
    table = model.sensitivity().terms
    assert np.allclose(low, high) and (table.sobol_high - table.sobol_low).max() < 0.02


def on_log_scale(X, y, **settings):
    return changed(al.ANOVARegressor(link="identity", **settings).fit(X, np.log(y)), X, link=LINKS["log"])


def test_borehole_under_a_log_link():
    problem = al.datasets.borehole()
    result = on_log_scale(*problem.sample(300), distributions=problem.distributions).sensitivity()
    np.testing.assert_allclose(result.variables[SHARES], borehole_indices(), atol=3e-4)


def test_a_product_of_lognormals():
    X = np.random.default_rng(0).lognormal(size=(500, 3))
    result = on_log_scale(X, X.prod(axis=1), distributions=stats.lognorm(1)).sensitivity()
    whole = np.e**3 - 1
    np.testing.assert_allclose(result.variables.total, (np.e - 1) * np.e**2 / whole, atol=1e-4)
    np.testing.assert_allclose(result.terms.sobol, (np.e - 1) ** result.terms.order / whole, atol=1e-4)
    assert len(result.terms) == 7 and result.remainder == 0


def lognormal_indices(slopes, covariance):
    """Of exp(slopes · X) for normal X: a set that explains the variance s of the log is worth e^s − 1."""
    count, covariance = len(slopes), np.array(covariance)
    cross, expected = covariance @ slopes, np.zeros((count, 3))

    def worth(known):
        explained = cross[known] @ np.linalg.solve(covariance[np.ix_(known, known)], cross[known])
        return np.expm1(explained) / np.expm1(cross @ slopes)

    for known in map(np.array, product([False, True], repeat=count)):
        for j in np.flatnonzero(~known):
            size, gain = known.sum(), worth(known | (np.arange(count) == j)) - worth(known)
            expected[j] += gain * np.array(
                [size == 0, size == count - 1, 1 / (count * comb(count - 1, size))]
            )
    return expected


@pytest.mark.parametrize(
    ("slopes", "correlation"), [([0.5, 0, 0.4], 0.7), ([0.3, -0.3, 0.2, 0.2, 0, 0.1, 0.3, 0.2], 0.5)]
)
def test_dependent_inputs_under_a_log_link_match_the_closed_form(slopes, correlation):
    rng, places = np.random.default_rng(0), np.arange(len(slopes))
    covariance = correlation ** np.abs(np.subtract.outer(places, places))
    X = rng.multivariate_normal(0 * places, covariance, 8000)
    y = np.exp(X @ slopes + rng.normal(0, 0.1, len(X)))
    result = al.ANOVARegressor(link="log").fit(X, y).sensitivity()
    assert not result.independent and result.variance == pytest.approx(np.exp(X @ slopes).var(), rel=0.1)
    np.testing.assert_allclose(result.variables[SHARES], lognormal_indices(slopes, covariance), atol=0.03)


def test_intervals_under_a_log_link_cover_the_closed_form():
    rng, slopes, hits = np.random.default_rng(0), np.array([0.5, 0.3, 0.2]), []
    truth = lognormal_indices(slopes, np.eye(3))
    settings = {
        "basis": "hermite",
        "order": 1,
        "bandwidths": (2,),
        "distributions": stats.norm(),
        "alpha": 0.01,
    }
    for _ in range(25):
        X = rng.normal(size=(300, 3))
        table = (
            on_log_scale(X, np.exp(X @ slopes + rng.normal(0, 0.5, 300)), **settings).sensitivity().variables
        )
        low, high = (table[[f"{name}_{end}" for name in SHARES]].to_numpy() for end in ("low", "high"))
        hits.append((low <= truth) & (truth <= high))
    assert 0.88 <= np.mean(hits) < 1 and (high - low).max() < 0.25


def test_a_new_level_widens_an_interval_by_a_factor_and_stays_in_the_support():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.integers(30, size=600).astype(str).astype(object) + "th"})
    y = np.exp(X.site.map(dict(zip(X.site.unique(), rng.normal(size=30)))) + rng.normal(0, 0.001, 600))
    model = changed(on_log_scale(X, y), X, support=(0, np.inf))
    with pytest.warns(UserWarning, match="not seen in training"):
        ((low, high),) = model.predict_interval(pd.DataFrame({"site": ["new"]}))
    assert 0 < low < y.quantile(0.1) and y.quantile(0.9) < high
    assert low * high == pytest.approx(model.intercept_**2, rel=0.01)


def test_an_unknown_scale_is_refused(plain, grid):
    for call in plain.contributions, plain.shap_values:
        with pytest.raises(ValueError, match="scale must be 'target' or 'link'"):
            call(grid, scale="log")
    with pytest.raises(ValueError, match="scale must be"):
        plain.sensitivity(scale="response")
