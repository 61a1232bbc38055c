"""The wavelet engine against the matrix of products, and variances against quadrature."""

import pickle
from functools import reduce
from itertools import combinations

import numpy as np
import pytest

import anovalit as al
from anovalit.bases.registry import get_bases
from anovalit.expansion import Expansion
from anovalit.terms import boxes, cross, union
from anovalit.testing import quadrature
from anovalit.transforms import grids, schemes, wavelet
from anovalit.transforms.layouts import build_layout

FAMILIES = [[name] * 4 for name in ("chui1", "chui2", "chui3", "chui4", "db2", "coif2")]
MIXTURES = [["chui4", "db3", "chui1", "chui2"], ["chui2", "cos", "sym4", "chui3"]]
MIXTURES += [["chui1", "cos", "chui1", "chui1"], ["chui1", "chui2", "chui1", "chui2"]]
BANDWIDTHS = (256, 32, 16, 8)


def nodes(n):
    X = np.random.default_rng(n).random((n, 4))
    X[:3] = [[0], [1], [0.5]]
    return X


def transform(X, names, **options):
    terms = [u for u in build_layout(get_bases("cos", 4), bandwidths=BANDWIDTHS).terms if u != (1,)]
    return al.GroupedTransform(X, names, bandwidths=BANDWIDTHS, terms=terms, **options)


def assert_is_definition(F, X):
    tables = [basis.evaluate(x, N) for basis, x, N in zip(F.bases, X.T, F.layout.bandwidths(4))]
    matrix = np.ones(F.shape)
    for term, columns in F.slices.items():
        for j, indices in zip(term, F.layout.indices(term).T):
            matrix[:, columns] *= tables[j][:, indices]
    rng = np.random.default_rng(0)
    c, y = rng.normal(size=F.shape[1]), rng.normal(size=F.shape[0])
    assert np.linalg.norm(F @ c - matrix @ c) <= 1e-12 * np.linalg.norm(matrix @ c)
    assert np.linalg.norm(F.T @ y - matrix.T @ y) <= 1e-12 * np.linalg.norm(matrix.T @ y)
    assert abs(y @ (F @ c) - c @ (F.T @ y)) <= 1e-12 * np.linalg.norm(y) * np.linalg.norm(F @ c)
    routes = [(t, len(F.terms)) for t in range(len(F.terms))]
    parts = [matrix[:, columns] @ c[columns] for columns in F.slices.values()]
    np.testing.assert_allclose(F.split(c, routes, len(routes) + 1).T, [*parts, matrix @ c], atol=1e-10)


@pytest.mark.parametrize("engine", ["wavelet", "direct", "auto"])
@pytest.mark.parametrize("names", FAMILIES + MIXTURES, ids="-".join)
def test_orders_one_to_four(names, engine):
    X = nodes(300)
    assert_is_definition(transform(X, names, engine=engine), X)


@pytest.mark.parametrize("depth", range(5))
@pytest.mark.parametrize("names", [["chui1"] * 4, ["chui3"] * 4, *MIXTURES[1:]], ids="-".join)
def test_every_depth_of_bands(names, depth, monkeypatch):
    merge = grids._merge
    monkeypatch.setattr(grids, "_merge", lambda bases, starts, stops, _: merge(bases, starts, stops, depth))
    X = nodes(100)
    assert_is_definition(transform(X, names, engine="wavelet"), X)


@pytest.mark.parametrize("kept", [schemes.KEPT_SEEDS, 1000])
def test_threads_blocks_and_uneven_index_sets(kept, monkeypatch):
    monkeypatch.setattr(schemes, "KEPT_SEEDS", kept)
    monkeypatch.setattr("anovalit.transforms.shares.THREAD_COST", 1e3)
    X, sets = 7 * nodes(30_000) - 3, {(0,): np.array([[3], [40]]), (0, 1): (64, 4), (2, 3): cross((30, 9))}
    F = al.GroupedTransform(X, "chui3", bandwidths=sets, engine="wavelet", n_jobs=3)
    assert max(task.share.row_parts for task in F._tasks) > 1
    assert_is_definition(F, X)
    assert np.array_equal(pickle.loads(pickle.dumps(F)).T @ X[:, 0], F.T @ X[:, 0])


@pytest.mark.parametrize("engine", ["wavelet", "auto"])
@pytest.mark.parametrize("names", FAMILIES + MIXTURES, ids="-".join)
def test_three_rows_are_those_of_a_batch(names, engine):
    X = nodes(5000)
    F = transform(X, names, engine=engine)
    c = np.random.default_rng(0).normal(size=F.shape[1])
    np.testing.assert_allclose(F.plan.at(X[2:5]) @ c, (F @ c)[2:5], atol=1e-11)


def test_wide_terms_go_to_the_wavelet_engine():
    F = al.GroupedTransform(nodes(5000), "chui2", bandwidths=(64, 64))
    assert (
        sum(len(share.terms) - 1 for share in F.plan._shares(5000) if type(share.engine) is wavelet.Local)
        == 10
    )


@pytest.mark.parametrize("name", ["chui1", "chui4", "db2"])
def test_thousands_of_small_grids_stay_apart(name):
    X = np.random.default_rng(0).random((3, 16))
    sets = dict.fromkeys(combinations(range(16), 4), np.array([[1, 4, 4, 1], [1, 7, 5, 1]]))
    sets[0, 1, 2] = (16, 16, 16)
    F, exact = (al.GroupedTransform(X, name, bandwidths=sets, engine=e) for e in ("wavelet", "direct"))
    c = exact.T @ np.ones(3)
    assert np.allclose(F.T @ np.ones(3), c) and np.allclose(F @ c, exact @ c)


def test_refusals():
    with pytest.raises(ValueError, match="power of two, not 20"):
        al.GroupedTransform(nodes(5), "chui2", bandwidths=(20, 4))
    with pytest.raises(ValueError, match="wavelet engine cannot take the term"):
        al.GroupedTransform(nodes(5), "cos", engine="wavelet")


@pytest.mark.parametrize(
    "name", [name for name in al.available_bases() if name not in ("categorical", "adapted")]
)
def test_variances_match_quadrature(name):
    """Along each axis the values are Q R c with Q orthonormal under the rule, so R c has their norm."""
    bases = get_bases(name, 4)
    layout = build_layout(bases, terms=[(0,), (1, 3), (0, 1, 2), (0, 1, 2, 3)], bandwidths=(16, 16, 8, 8))
    expansion = Expansion(bases, layout, np.random.default_rng(0).normal(size=layout.size), (0, 1, 2, 3))
    x, weights = quadrature(bases[0].measure)
    values = bases[0].evaluate(x, 16)[:, 1:]
    R = np.linalg.qr(np.sqrt(weights)[:, None] * (values - weights @ values), mode="r")
    variances, tabulated = expansion.variances(), name.startswith(("db", "sym", "coif"))
    for term in layout.terms[1:]:
        cube = np.zeros((15,) * len(term))
        cube[tuple(layout.indices(term).T - 1)] = expansion[term]
        found = np.sum(reduce(lambda cube, _: np.tensordot(cube, R, (0, 1)), term, cube) ** 2)
        assert variances[term] == pytest.approx(found, rel=1e-4 if tabulated else 1e-10)


def test_variance_of_a_spline_term_on_a_full_grid():
    points, weights = np.polynomial.legendre.leggauss(3)
    x, w = np.add.outer(np.arange(8), (points + 1) / 2).ravel() / 8, np.tile(weights, 8) / 16
    bases = get_bases(["chui2", "chui3", "chui1", "chui3"], 4)
    layout = build_layout(bases, bandwidths={(0, 1, 2, 3): union(boxes((8,) * 4, (True,) * 4))})
    expansion = Expansion(bases, layout, np.random.default_rng(0).normal(size=layout.size), (0, 1, 2, 3))
    grid = np.indices((24,) * 4).reshape(4, -1).T
    found = np.cov(expansion(x[grid]), aweights=w[grid].prod(axis=1), ddof=0)
    assert expansion.variances()[0, 1, 2, 3] == pytest.approx(found, rel=1e-10)
