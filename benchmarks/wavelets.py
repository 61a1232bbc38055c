"""Wavelet transforms and fits, beside pyGroupedTransforms and pyANOVAapprox.

The peer fills a sparse matrix value by value in Python, which limits its fits to a few thousand rows.
For the transforms alone, that untimed set-up is given a vectorised wavelet; the matrix and its products
are the peer's. It is timed at its default, with threads, and without them, which is often faster.
"""

from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.interpolate import BSpline

import anovalit as al
from anovalit.bases.chui import ChuiWang
from benchmarks.timing import arguments, best_of, duration, print_table, timed

ALPHA = 0.1
# Basis, dimension, rows, highest level.
FITS = [
    ("chui1", 3, 2000, 5),
    ("chui2", 3, 2000, 5),
    ("chui3", 2, 1000, 5),
    ("chui1", 3, 20_000, 5),
    ("chui1", 6, 5000, 3),
    ("chui2", 5, 3000, 3),
]
TRANSFORMS = [
    ("chui1", 6, 2000, 3),
    ("chui1", 4, 10_000, 5),
    ("chui2", 10, 200, 2),
    ("chui2", 6, 2000, 3),
    ("chui4", 6, 2000, 3),
    ("chui4", 4, 10_000, 5),
    ("chui1", 6, 30_000, 5),
    ("chui2", 3, 2000, 5),
    ("chui2", 6, 30_000, 3),
    ("chui2", 6, 20_000, 5),
    ("chui2", 3, 30_000, 8),
    ("chui3", 4, 20_000, 5),
    ("chui4", 3, 20_000, 5),
]
ALONE = [
    ("chui2", 6, 100_000, (64, 64)),
    ("chui4", 6, 100_000, (64, 64)),
    ("chui2", 4, 100_000, (1024, 1024)),
    ("chui3", 4, 100_000, (64, 32, 32)),
    ("db4", 4, 100_000, (1024, 64)),
]


def random_shapes(count=20):
    rng = np.random.default_rng(1)
    for _ in range(count):
        basis, dimension = f"chui{rng.integers(1, 5)}", int(rng.integers(2, 9))
        yield basis, dimension, int(10 ** rng.uniform(2.5, 4.3)), int(rng.integers(0, 7))


def model(basis, level, alpha=ALPHA):
    bandwidths = (2 ** (level + 1),) * 2
    return al.ANOVARegressor(
        basis=basis, distributions="native", order=2, bandwidths=bandwidths, alpha=alpha, smoothness=0
    )


def objective(residuals, coefficients):
    """The peer also penalises the constant; leaving that out can only favour it."""
    return float(np.sum(residuals**2) + ALPHA * np.sum(coefficients[1:] ** 2))


def round_trip(F, y):
    return F @ (F.H @ y)


def vectorised_wavelet(x, m):
    knots = np.arange(1 - m, 5 * m - 2) / 2
    return np.nan_to_num(BSpline(knots, np.pad(ChuiWang(m).filters[1], m - 1), m - 1, extrapolate=False)(x))


def transforms(basis, dimension, rows, level):
    import pyGroupedTransforms as peer

    X = np.random.default_rng(0).random((rows, dimension)) - 0.5
    y = X[:, 0].copy()
    with patch.object(peer.CWWTtools, "Chui_wavelet", vectorised_wavelet):
        P = peer.GroupedTransform(basis, X, d=dimension, ds=2, N=[level] * 2)
    F = al.GroupedTransform(X, basis, bandwidths=(2 ** (level + 1),) * 2)
    np.testing.assert_allclose(round_trip(F, y), round_trip(P, y), atol=1e-12 * rows)
    ours, threaded = (best_of(partial(round_trip, operator, y), repeats=30) for operator in (F, P))
    P.parallel = False
    serial = best_of(partial(round_trip, P, y), repeats=30)
    shape = {"basis": basis, "d": dimension, "rows": rows, "level": level}
    return shape | {
        "anovalit": duration(ours),
        "peer": duration(threaded),
        "ratio": threaded / ours,
        "peer, parallel=False": duration(serial),
        "that ratio": serial / ours,
    }


def fits(basis, dimension, rows, level):
    import pyANOVAapprox

    X = np.random.default_rng(0).random((rows, dimension)) - 0.5
    y = np.abs(X).prod(axis=1) + np.abs(X[:, 0])
    y -= y.mean()
    setup, peer = timed(lambda: pyANOVAapprox.approx(X, y, ds=2, N=[level] * 2, basis=basis, lam={ALPHA}))
    solving = timed(peer.approximate)[0]
    found, fitted = peer.getFc()[ALPHA], model(basis, level).fit(X, y)
    ours = best_of(lambda: fitted.fit(X, y))
    return {
        "basis": basis,
        "d": dimension,
        "rows": rows,
        "level": level,
        "anovalit": duration(ours),
        "with indices": duration(best_of(lambda: fitted.fit(X, y).sensitivity())),
        "peer's set-up": duration(setup),
        "peer's solve": duration(solving),
        "ratio": (setup + solving) / ours,
        "objective": f"{objective(fitted.predict(X) - y, fitted.expansion_.coefficients):.8g}",
        "peer's objective": f"{objective(peer.getTrafo() @ found - y, found.vec()):.8g}",
    }


def engines(basis, dimension, rows, bandwidths):
    X = np.random.default_rng(0).random((rows, dimension))
    row = {"basis": basis, "d": dimension, "rows": rows, "bandwidths": bandwidths}
    for engine in "auto", "wavelet", "direct":
        F = al.GroupedTransform(X, basis, bandwidths=bandwidths, engine=engine)
        F.H @ X[:, 0]
        row[engine] = duration(best_of(partial(round_trip, F, X[:, 0])))
    return row


def large_fit(alpha):
    problem = al.datasets.bspline6()
    (X, y), (X_new, y_new) = problem.sample(100_000), problem.sample(20_000, random_state=1)
    model("chui2", 3).fit(X[:5000], y[:5000])
    seconds, fitted = timed(lambda: model("chui2", 5, alpha).fit(X, y))
    return {
        "alpha": alpha,
        "coefficients": fitted.expansion_.layout.size,
        "fit": duration(seconds),
        "then indices": duration(timed(fitted.sensitivity)[0]),
        "relative test error": float(np.linalg.norm(fitted.predict(X_new) - y_new) / np.linalg.norm(y_new)),
    }


def main():
    sections = {
        "transforms": ("Forward plus adjoint, order 2", (transforms(*shape) for shape in TRANSFORMS)),
        "random": ("The same on random shapes", (transforms(*shape) for shape in random_shapes())),
        "fits": ("Whole fits, order 2", (fits(*shape) for shape in FITS)),
        "engines": ("Forward plus adjoint by engine", (engines(*shape) for shape in ALONE)),
        "large": ("`chui2` on 100,000 × 6, order 2, levels to 5", map(large_fit, (ALPHA, "auto"))),
    }
    for name in arguments(__doc__, sections).sections:
        print_table(*sections[name])


if __name__ == "__main__":
    main()
