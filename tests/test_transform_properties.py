"""On random bases, terms, bandwidths and nodes, every engine is the same linear map, and has its adjoint."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import anovalit as al

TRIGONOMETRIC = ["per", "cos", "cheb", "std"]
WAVELETS = ["chui1", "chui2", "chui3", "chui4", "db2"]
TAKES = {
    "direct": [*TRIGONOMETRIC, *WAVELETS, "legendre", "hermite"],
    "finufft": TRIGONOMETRIC,
    "nfft": TRIGONOMETRIC,
    "gridding": TRIGONOMETRIC,
    "wavelet": WAVELETS,
}
TAKES["auto"] = TAKES["direct"]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)


@st.composite
def transforms(draw):
    """A transform by some engine, and a random generator. Some nodes lie on the ends of [0, 1]."""
    engine = draw(st.sampled_from(sorted(TAKES)))
    bases = draw(st.lists(st.sampled_from(TAKES[engine]), min_size=1, max_size=5))
    term = st.sets(
        st.integers(0, len(bases) - 1), min_size=1, max_size=3 if engine in ("finufft", "gridding") else 4
    )
    bandwidths = {}
    for variables in map(sorted, draw(st.lists(term, min_size=1, max_size=5))):
        bits = (6, 4, 3, 2)[len(variables) - 1]
        dyadic, free = st.integers(1, bits).map(lambda n: 2**n), st.integers(2, 2**bits)
        bandwidths[tuple(variables)] = [draw(dyadic if bases[j] in WAVELETS else free) for j in variables]
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    X = rng.uniform(-0.05, 1.05, (draw(st.sampled_from([1, 2, 7, 255, 600])), len(bases))).clip(0, 1)
    n_jobs = draw(st.integers(1, 3))
    return al.GroupedTransform(X, bases, bandwidths=bandwidths, engine=engine, n_jobs=n_jobs), rng


def definition(F):
    """The matrix, entry by entry from the one-dimensional functions."""
    blocks = []
    for term in F.terms:
        indices = F.layout.indices(term)
        blocks.append(np.ones((F.shape[0], len(indices))))
        for j, k in zip(term, indices.T):
            blocks[-1] *= F.bases[j].evaluate(F.nodes[:, j], F.bases[j].bandwidth(int(k.max()) + 1))[:, k]
    return np.hstack(blocks)


@seeded
@given(transforms())
def test_adjoint(case):
    F, rng = case
    c, y = rng.normal(size=F.shape[1]), rng.normal(size=F.shape[0])
    forward, adjoint = F @ c, F.T @ y
    assert abs(forward @ y - c @ adjoint) <= 1e-11 * np.linalg.norm(c) * np.linalg.norm(adjoint)


@seeded
@given(transforms())
def test_engines_agree_with_the_definition(case):
    F, rng = case
    A, c, y = definition(F), rng.normal(size=F.shape[1]), rng.normal(size=F.shape[0])
    allowed = 5e-9 * np.linalg.norm(A)  # the typical norm of a product with a standard normal vector
    assert np.linalg.norm(F @ c - A @ c) <= allowed and np.linalg.norm(F.T @ y - A.T @ y) <= allowed
    assert np.allclose(F.dense(), A, rtol=1e-9, atol=1e-9)
