"""The expansion agrees with quadrature, brute force and the definition, for any basis and index set."""

import copy
import pickle
from itertools import combinations
from math import factorial

import numpy as np
import pytest

from anovalit.bases.registry import get_bases
from anovalit.expansion import Expansion
from anovalit.terms import Layout, boxes, closure, cross, union

INDEX_SETS = {
    (1,): union(boxes((6,))),
    (0, 2): union(boxes((4, 8))),
    (1, 3): np.array([[5, 2], [1, 7], [3, 3]]),  # with gaps
    (0, 1, 2, 3): cross((4, 5, 8, 3)),
}


def random_expansion(bases, index_sets=INDEX_SETS, outputs=()):
    layout = Layout.of(index_sets)
    coefficients = np.random.default_rng(0).normal(size=(layout.size, *outputs))
    return Expansion(get_bases(bases, len(bases)), layout, coefficients, tuple(range(len(bases))))


def grams_under(expansion, points):
    widths = expansion.layout.bandwidths(len(points))
    tables = [basis.evaluate(x, N) for basis, x, N in zip(expansion.bases, points, widths)]
    return [table.T @ table / len(table) for table in tables]


def grid_of(points):
    return np.stack(np.meshgrid(*points, indexing="ij"), axis=-1).reshape(-1, len(points))


def subsets(items):
    return [subset for size in range(len(items) + 1) for subset in combinations(items, size)]


@pytest.mark.parametrize("counts", [(9, 9, 9, 9), (1, 2, 3, 9)], ids=["regular", "singular"])
@pytest.mark.parametrize("bases", [["cos", "legendre", "chui2", "per"], ["hermite", "cheb", "db2", "std"]])
def test_variances_are_those_of_the_decomposition_on_a_grid(bases, counts):
    f, rng = random_expansion(bases), np.random.default_rng(1)
    points = [rng.beta(2, 3, count) for count in counts]
    values, variances = f(grid_of(points)).reshape(counts), f.variances(grams_under(f, points))
    assert list(variances) == closure(INDEX_SETS)
    for term, variance in variances.items():
        part = values
        for axis in range(4):
            mean = part.mean(axis, keepdims=True)
            part = part - mean if axis in term else mean
        assert variance == pytest.approx(np.mean(part**2), abs=1e-10 * values.var())


def test_variance_of_a_cross_whose_bounding_box_would_not_fit_in_memory():
    indices, rng = cross((200,) * 5), np.random.default_rng(0)
    f = random_expansion(["cos"] * 5, {(0, 1, 2, 3, 4): indices})
    grams = grams_under(f, rng.beta(2, 3, (5, 400)))
    chosen = rng.choice(len(indices), 300, replace=False)
    f.coefficients[1 + np.setdiff1d(np.arange(len(indices)), chosen)] = 0
    covariances = [(g - np.outer(g[0], g[0]))[np.ix_(k, k)] for g, k in zip(grams, indices[chosen].T)]
    c = f.coefficients[1 + chosen]
    assert f.variances(grams)[0, 1, 2, 3, 4] == pytest.approx(c @ np.prod(covariances, axis=0) @ c, rel=1e-10)


@pytest.mark.parametrize("outputs", [(), (3,)])
def test_shap_values_equal_brute_force(outputs):
    f, rng = random_expansion(["cos", "legendre", "chui2", "per"], outputs=outputs), np.random.default_rng(1)
    points, row = list(rng.beta(2, 3, (4, 5))), rng.random(4)
    worth = {
        known: f(grid_of([row[[j]] if j in known else points[j] for j in range(4)])).mean(axis=0)
        for known in subsets(range(4))
    }
    expected = [
        sum(
            factorial(len(s)) * factorial(3 - len(s)) / 24 * (worth[tuple(sorted((*s, j)))] - worth[s])
            for s in worth
            if j not in s
        )
        for j in range(4)
    ]
    centred = f.centred([gram[0] for gram in grams_under(f, points)])
    np.testing.assert_allclose(centred.shap_values(row[None])[0], expected, atol=1e-10)
    np.testing.assert_allclose(centred[()][0], worth[()], atol=1e-10)


def test_centring_keeps_only_the_closure_of_the_terms_that_are_not_zero():
    f = random_expansion(["cos"] * 4)
    f[0, 1, 2, 3][:] = f[1, 3][:] = 0
    nodes = np.random.default_rng(0).random((6, 4))
    centred = f.centred([gram[0] for gram in grams_under(f, nodes.T)])
    assert centred.terms == [(0,), (1,), (2,), (0, 2)]
    np.testing.assert_allclose(centred(nodes), f(nodes))


def test_exponential_coefficients_give_the_same_function():
    f, nodes = random_expansion(["per"] * 4), np.random.default_rng(0).random((5, 4))
    total = 0
    for term in [(), (1,), (2, 0), (1, 3), (3, 1, 2, 0)]:
        frequencies, coefficients = f.exponential(term)
        total = total + np.exp(2j * np.pi * nodes[:, list(term)] @ frequencies.T) @ coefficients
    np.testing.assert_allclose(total, f(nodes), atol=1e-12)
    with pytest.raises(ValueError, match="basis='per'"):
        random_expansion(["cos"] * 4).exponential(1)


def test_a_used_expansion_survives_copying():
    f, nodes = random_expansion(["cos"] * 4), np.random.default_rng(0).random((5, 4))
    values = f(nodes)
    for again in (copy.deepcopy(f), pickle.loads(pickle.dumps(f))):
        np.testing.assert_array_equal(again(nodes), values)
