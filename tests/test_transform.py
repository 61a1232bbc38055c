"""Every basis and engine against the matrix written out from the definition."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from math import factorial

import numpy as np
import pytest
from scipy import special, stats

import anovalit as al
from anovalit.bases.centred import Centred
from anovalit.bases.registry import get_basis
from anovalit.bases.tabulated import Tabulated
from anovalit.terms import cross, terms_up_to
from anovalit.transforms.kaiser import FINEST_TOL

ROOT2 = np.sqrt(2)
DEFINITIONS = {
    "per": lambda x, k: ROOT2 * (np.cos if k % 2 else np.sin)(2 * np.pi * ((k + 1) // 2) * x),
    "cos": lambda x, k: ROOT2 * np.cos(np.pi * k * x),
    "cheb": lambda x, k: ROOT2 * special.eval_chebyt(k, x),
    "std": lambda x, k: ROOT2 * np.cos(np.pi * k * stats.norm.cdf(x)),
    "legendre": lambda x, k: np.sqrt(2 * k + 1) * special.eval_legendre(k, x),
    "hermite": lambda x, k: special.eval_hermitenorm(k, x) / np.sqrt(factorial(k)),
}
TRIGONOMETRIC, FAST = ["per", "cos", "cheb", "std"], ["finufft", "nfft", "gridding"]
CASES = [([name] * 4, engine) for name in DEFINITIONS for engine in ("direct", "auto")]
CASES += [([name] * 4, engine) for name in TRIGONOMETRIC for engine in FAST]
CASES += [(TRIGONOMETRIC, engine) for engine in ("direct", *FAST)]
CASES += [(["hermite", "per", "legendre", "cos"], "auto")]


def nodes(names, n):
    rng = np.random.default_rng(n)
    X = np.column_stack([get_basis(name).measure.rvs(n, random_state=rng) for name in names])
    X[:2] = np.nan_to_num([get_basis(name).measure.support() for name in names], posinf=3, neginf=-3).T[:n]
    return X


def definition(X, names, index_sets):
    columns = [np.ones(len(X))]
    for term, indices in index_sets.items():
        for index in indices:
            columns.append(np.prod([DEFINITIONS[names[j]](X[:, j], k) for j, k in zip(term, index)], axis=0))
    return np.column_stack(columns)


def rectangles(dimension, bandwidths):
    terms = terms_up_to(range(dimension), len(bandwidths))
    return {u: list(product(range(1, bandwidths[len(u) - 1]), repeat=len(u))) for u in terms}


def assert_is_matrix(F, matrix, tol):
    rng = np.random.default_rng(0)
    c, y = rng.normal(size=F.shape[1]), rng.normal(size=F.shape[0])
    assert np.linalg.norm(F @ c - matrix @ c) <= tol * np.linalg.norm(matrix @ c)
    assert np.linalg.norm(F.T @ y - matrix.T @ y) <= tol * np.linalg.norm(matrix.T @ y)
    assert abs(y @ (F @ c) - c @ (F.T @ y)) <= 1e-12 * np.linalg.norm(y) * np.linalg.norm(F @ c)


@pytest.mark.parametrize(("names", "engine"), CASES)
def test_rectangles(names, engine):
    bandwidths = (13, 8, 3) if engine in ("finufft", "gridding") else (13, 8, 3, 2)
    X = nodes(names, 301)
    F = al.GroupedTransform(X, names, bandwidths=bandwidths, engine=engine)
    matrix = definition(X, names, rectangles(4, bandwidths))
    assert_is_matrix(F, matrix, 1e-13 if engine == "direct" else 1e-9)


@pytest.mark.parametrize("engine", ["direct", *FAST])
def test_crosses(engine):
    sets = {(1,): cross((9,)), (0, 2): cross((40, 12)), (1, 2, 3): cross((9, 17, 5))}
    X = nodes(TRIGONOMETRIC, 200)
    F = al.GroupedTransform(X, TRIGONOMETRIC, bandwidths=sets, engine=engine)
    assert_is_matrix(F, definition(X, TRIGONOMETRIC, sets), 1e-9)


@pytest.mark.parametrize("n", [1, 7, 256, 257, 9000])
def test_threads_and_mixed_engines(n):
    names, widths = ["cos"] * 3, {(0,): 900, (1,): 5, (0, 1): (70, 60), (1, 2): 4}
    sets = {u: list(product(*(range(1, N) for N in np.broadcast_to(w, len(u))))) for u, w in widths.items()}
    X = nodes(names, n)
    F = al.GroupedTransform(X, bandwidths=widths, n_jobs=3)
    matrix = F.dense()
    assert np.allclose(matrix[:20], definition(X[:20], names, sets), atol=1e-11)
    assert_is_matrix(F, matrix, 1e-9)
    c = np.random.default_rng(1).normal(size=F.shape[1])
    parts = F.split(c, [(t,) for t in range(5)], 5)
    assert np.allclose(parts.T, [matrix[:, s] @ c[s] for s in F.slices.values()], atol=1e-6)


@pytest.mark.parametrize("name", ["per", "cos"])
@pytest.mark.parametrize("bandwidths", [(2,), (8,), (33,), (1025,), (17, 33), (17, 17, 17)])
def test_gridding_keeps_its_finest_tolerance_at_the_highest_frequency(name, bandwidths):
    term, X = tuple(range(len(bandwidths))), nodes([name] * len(bandwidths), 400)
    F = al.GroupedTransform(X, name, bandwidths={term: bandwidths}, engine="gridding", tol=FINEST_TOL)
    exact = definition(X, [name] * len(term), {term: [np.subtract(bandwidths, 1)]})[:, 1]
    last = np.eye(1, F.shape[1], F.shape[1] - 1)[0]
    assert np.linalg.norm(F @ last - exact) < FINEST_TOL * np.linalg.norm(exact)


def test_gram_squares_and_complex_columns():
    X, rng = nodes(["cos"] * 3, 500), np.random.default_rng(0)
    F, w = al.GroupedTransform(X, bandwidths=(6, 4)), rng.random(500)
    matrix = definition(X, ["cos"] * 3, rectangles(3, (6, 4)))
    assert np.allclose(F.gram(w), matrix.T * w @ matrix)
    for some in w * (w > 0.7), 0 * w:
        assert np.allclose(F.gram(some), matrix.T * some @ matrix)
    assert np.allclose(F.squares(w), w @ matrix**2)
    for columns in 2, 40:
        C = rng.normal(size=(F.shape[1], columns)) * (1 + 2j)
        assert np.allclose(F @ C, matrix @ C)
        assert np.allclose(F.T @ (matrix @ C), matrix.T @ matrix @ C)


def test_the_transpose_is_a_whole_operator():
    F = al.GroupedTransform(nodes(["cos"] * 2, 30), bandwidths=(4, 3))
    matrix, c, y = F.dense(), np.arange(F.shape[1]), np.arange(30)
    for T in F.T, F.H, pickle.loads(pickle.dumps(F.T)):
        assert np.allclose(T @ y, y @ matrix) and np.allclose(T @ list(y), y @ matrix)
        assert np.allclose(T @ y[:, None], matrix.T @ y[:, None]) and np.allclose(T @ np.eye(30), matrix.T)
        assert np.allclose(T.rmatvec(c), matrix @ c) and np.allclose(T.T @ np.eye(len(c)), matrix)
        assert np.allclose((T @ F) @ c, matrix.T @ matrix @ c)
    for operator, wrong in (F, y), (F.T, c):
        with pytest.raises(ValueError, match="mismatch"):
            operator @ wrong


def test_a_transform_is_freed_without_the_garbage_collector():
    F = al.GroupedTransform(nodes(["cos"] * 2, 30))
    F @ (F.T @ np.ones(30))
    held = weakref.ref(F.nodes)
    gc.disable()
    try:
        del F
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["cos", "per"])
def test_waves_of_every_count(name):
    X = np.r_[nodes([name] * 2, 9), [[1e-3, 1e-7]]]
    for N in range(2, 72):
        F = al.GroupedTransform(X, name, bandwidths=(N,), engine="direct")
        assert np.abs(F.dense() - definition(X, [name] * 2, rectangles(2, (N,)))).max() < 5e-13


@pytest.mark.parametrize("rows", [1, 8, 13, 515])
@pytest.mark.parametrize("count", [1, 7, 8, 9, 20])
def test_stored_functions_are_interpolated(count, rows):
    rng, knots = np.random.default_rng(count), np.arange(30.0)
    basis = Tabulated(knots, np.full(31, 1 / 31), rng.normal(size=(31, count)), np.ones(count))
    x = rng.uniform(-2, 32, rows)
    values = np.column_stack([np.interp(x, knots, column) for column in basis.values[:-1].T])
    x[-1], values[-1] = np.nan, basis.values[-1]
    assert np.allclose(basis.evaluate(x, count + 1)[:, 1:], values, rtol=0, atol=1e-13)
    F = al.GroupedTransform(np.c_[x, x[::-1]], basis, bandwidths=(count + 1,))
    assert_is_matrix(F, np.c_[np.ones(rows), values, values[::-1]], 1e-13)


@pytest.mark.parametrize(
    ("basis", "rows", "bandwidths", "engines"),
    [
        ("chui4", 10_000, (2, 2), {"Direct"}),
        ("chui4", 10_000, (64, 64), {"Local"}),
        ("cos", 300, (400, 84), {"Direct"}),
        ("cos", 100_000, (8, 84), {"Direct", "Gridding"}),
    ],
)
def test_clear_choices_of_engine(basis, rows, bandwidths, engines):
    F = al.GroupedTransform(np.zeros((rows, 3)), basis, bandwidths=bandwidths, n_jobs=2)
    assert {type(task.share.engine).__name__ for task in F._tasks} == engines


@dataclass(frozen=True)
class Plain(al.Basis):
    measure = stats.uniform()

    def evaluate(self, x, N):
        return get_basis("cos").evaluate(x, N)


@pytest.mark.parametrize("inner", [Plain(), get_basis("cos"), get_basis("legendre")])
def test_centred_bases_are_neutral_at_nan(inner):
    basis, X = Centred(inner, np.linspace(1, 0, 5)), nodes(["cos"] * 2, 40)
    X[3, 0] = np.nan
    left, right = (basis.evaluate(x, 5)[:, 1:] for x in X.T)
    matrix = np.c_[np.ones(40), left, right, (left[:, :, None] * right[:, None]).reshape(40, -1)]
    assert not left[3].any()
    assert_is_matrix(al.GroupedTransform(X, basis, bandwidths=(5, 5)), matrix, 1e-13)


@pytest.mark.parametrize("engine", ["direct", *FAST])
def test_shared_between_threads_and_pickled(engine):
    F = al.GroupedTransform(nodes(["cos"] * 3, 2000), bandwidths=(20, 10), engine=engine, n_jobs=2)
    C = np.random.default_rng(0).normal(size=(8, F.shape[1]))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(F.matvec, C)), [pickle.loads(pickle.dumps(F)) @ c for c in C])


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ([0.1, 0.2], {}, "shape"),
        ([[0.1, np.nan]], {}, "Column 1 has NaN in row 0"),
        ([[0.1, 1.5]], {}, r"Column 1 .* \[0, 1\]"),
        ([[np.inf, 0.5]], {"basis": "per"}, "finite"),
        ([[0.1, 0.2]], {"basis": "cosine"}, "Unknown basis"),
        ([[0.1, 0.2]], {"basis": ["cos"]}, "1 entries for 2"),
        ([[0.1, 0.2]], {"bandwidths": (4, 1)}, "at least 2"),
        ([[0.1, 0.2]], {"bandwidths": (4.5,)}, "whole number"),
        ([[0.1, 0.2]], {"order": 2, "bandwidths": (4,)}, "one for each order"),
        ([[0.1, 0.2]], {"terms": [(0, 2)]}, "from 0 to 1"),
        ([[0.1, 0.2]], {"engine": "fft"}, "Unknown engine"),
        ([[0.1, 0.2]], {"basis": "legendre", "engine": "finufft"}, "engine='auto'"),
        (np.zeros((1, 50)), {"bandwidths": (64,) * 6}, "Lower the order"),
    ],
)
def test_bad_input(X, settings, message):
    with pytest.raises(ValueError, match=message):
        al.GroupedTransform(X, **settings)
