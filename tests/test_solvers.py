"""The solvers reach the optima that independent ones find, on every route and in the hard cases."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import minmax_scale

import anovalit as al
from anovalit import datasets
from anovalit.numerics.blocks import InMemory, Stream
from anovalit.solvers import Batch, fit, lsqr, operators, risk, selection
from anovalit.solvers.solve import solve

pytestmark = pytest.mark.filterwarnings("error")
PENALTIES = ["ridge", "group_lasso", "l1"]
LOSSES = ["squares", "squared_error", "squared_hinge", "logistic", "softmax"]


@pytest.fixture(params=["matrix", "switching", "matrix-free"])
def route(request, monkeypatch):
    """Send small problems down the routes that large ones take."""
    if request.param != "matrix":
        monkeypatch.setattr(risk, "CHEAP_FLOPS", 0)
        monkeypatch.setattr(risk, "FEWEST_PASSES", 0)
    if request.param == "matrix-free":
        monkeypatch.setattr(risk, "MATRIX_LIMIT", 0)
    return request.param


def problem(loss="squares", n=150, seed=0):
    """A transform at dependent nodes, its matrix, targets for `loss`, and Sobolev weights."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    X[:, 1] = 0.4 * X[:, 0] + 0.6 * X[:, 1]
    F = al.GroupedTransform(X, "cos", order=2, bandwidths=(5, 3))
    y = np.sin(4 * X[:, 0]) + 2 * X[:, 1] * X[:, 2] + 0.4 * rng.normal(size=n)
    if loss == "softmax":
        y = np.eye(3)[np.digitize(y, np.quantile(y, [0.3, 0.6]))]
    elif loss != "squares":
        y = np.where(y > np.quantile(y, 0.6), 1.0, -1.0)
    return F, F.dense(), y, np.prod(1.0 + F.layout.multi_indices, axis=1) ** 0.75


def objective(c, A, y, w, W, offsets, loss, penalty, alpha):
    """The documented objective, as a cvxpy expression."""
    s, shares = A @ c, w / w.sum()
    if loss == "squares":
        value = (1 if penalty == "ridge" else 0.5) * w @ cp.square(y - s)
    elif loss == "squared_error":
        value = shares @ cp.square(y - s)
    elif loss == "squared_hinge":
        value = cp.sum_squares(cp.multiply(np.sqrt(shares), cp.pos(1 - cp.multiply(y, s))))
    elif loss == "logistic":
        value = shares @ cp.logistic(-cp.multiply(y, s))
    else:
        value = shares @ (cp.log_sum_exp(s, axis=1) - cp.sum(cp.multiply(y, s), axis=1))
    scaled = np.diag(np.r_[0, W[1:]]) @ c
    if penalty == "group_lasso":
        groups = [scaled[a:b] for a, b in zip(offsets[1:], offsets[2:])]
        return value + alpha * sum(cp.norm(cp.vec(group, order="C")) for group in groups)
    return value + alpha * (cp.sum_squares(scaled) if penalty == "ridge" else cp.sum(cp.abs(scaled)))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_optimum_is_cvxpys(loss, penalty, route):
    F, A, y, W = problem(loss)
    w, alpha = np.random.default_rng(1).uniform(0.5, 3, len(y)), 3.0 if loss == "squares" else 0.005
    name = loss.replace("softmax", "logistic")
    ours = fit(F, y, alpha, loss=name, penalty=penalty, weights=W, sample_weight=w).coefficients
    c = cp.Variable(ours.shape)
    value = objective(c, A, y, w, W, F.layout.offsets, loss, penalty, alpha)
    optimum = cp.Problem(cp.Minimize(value)).solve(solver=cp.CLARABEL)
    if loss == "softmax":
        assert np.abs(ours.sum(axis=1)).max() < 1e-12
        if penalty == "l1":  # the same probabilities; ‖c‖₁ is least with the median score at zero
            ours = ours - np.median(ours, axis=1, keepdims=True)
    c.value = ours
    assert value.value == pytest.approx(optimum, rel=1e-7)


@pytest.mark.parametrize(
    ("loss", "penalty", "alpha"),
    [("squared_hinge", "l1", 1e-4), ("squares", "group_lasso", 0.01), ("squares", "l1", 0.001)],
)
def test_optimum_on_strongly_dependent_inputs(loss, penalty, alpha):
    X, labels = load_breast_cancer(return_X_y=True)
    F = al.GroupedTransform(minmax_scale(X[:300, :8]).clip(0, 1), "cos", order=2, bandwidths=(6, 3))
    y, c = 2.0 * labels[:300] - 1, cp.Variable(F.shape[1])
    value = objective(c, F.dense(), y, np.ones(300), np.ones(c.size), F.layout.offsets, loss, penalty, alpha)
    optimum = cp.Problem(cp.Minimize(value)).solve(solver=cp.CLARABEL)
    c.value = fit(F, y, alpha, loss=loss, penalty=penalty).coefficients
    assert value.value == pytest.approx(optimum, rel=1e-6, abs=0)


def test_logistic_ridge_is_scikit_learns(route):
    for loss in "logistic", "softmax":
        F, A, y, _ = problem(loss)
        peer = LogisticRegression(solver="newton-cg", tol=1e-12)
        weights = np.full(len(y), 1 / (2 * 1e-3 * len(y)))  # sets the strength in every version
        peer.fit(A[:, 1:], y if y.ndim == 1 else y.argmax(axis=1), sample_weight=weights)
        ours = fit(F, y, 1e-3, loss="logistic").coefficients
        assert np.allclose(ours[1:].squeeze(), peer.coef_.T.squeeze(), atol=1e-7)


@pytest.mark.parametrize("loss", ["squared_error", "squared_hinge"])
def test_many_classes_are_each_against_the_rest(loss, route):
    F, _, y, W = problem("softmax")
    alone = np.column_stack([fit(F, 2 * k - 1, 0.01, loss=loss, weights=W).coefficients for k in y.T])
    together = fit(F, y, 0.01, loss=loss, weights=W).coefficients
    assert np.allclose(together, alone - alone.mean(axis=1, keepdims=True), atol=1e-8)


def test_leave_one_out_is_scikit_learns():
    F, A, y, W = problem()
    found = fit(F, y, weights=W)
    peer = RidgeCV(found.path.alphas, store_cv_results=True).fit(A[:, 1:] / W[1:], y)
    assert np.allclose(found.path.errors, peer.cv_results_.mean(axis=0))
    assert found.alpha == peer.alpha_ and np.allclose(found.coefficients[1:] * W[1:], peer.coef_)


def test_generalised_cross_validation_is_close_to_leave_one_out(monkeypatch):
    F, _, y, W = problem(n=2000)
    mean = fit(F, y, weights=W).path
    monkeypatch.setattr(selection, "ROWS_FOR_MEAN", np.inf)
    assert 0 < np.abs(mean.errors / fit(F, y, weights=W).path.errors - 1).max() < 0.01


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", ["squares", "logistic"])
def test_weights_are_repeats_and_blocks_do_not_matter(loss, penalty):
    _, A, y, W = problem(loss)
    rng = np.random.default_rng(2)
    counts, keys = rng.integers(1, 4, len(y)), rng.integers(2**63, size=len(y)).astype(np.uint64)
    rows = np.array_split(rng.permutation(np.repeat(np.arange(len(y)), counts)), 3)
    weighted = InMemory([Batch(aslinearoperator(A), y, 1.0 * counts, keys)])
    repeated = Stream(lambda: (Batch(aslinearoperator(A[r]), y[r], np.ones(len(r)), keys[r]) for r in rows))
    options = dict(
        likelihood=operators.LOSSES[loss], penalty=penalty, weights=W, offsets=[0, 1, 5, 9, 13, 17, 21, 25]
    )
    first, second = solve(weighted, **options), solve(repeated, **options)
    assert first.alpha == pytest.approx(second.alpha)
    assert np.allclose(first.coefficients, second.coefficients, atol=1e-5)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_shifted_scaled_and_constant_targets(penalty, route):
    F, _, y, W = problem()
    plain = fit(F, y, penalty=penalty, weights=W).coefficients
    shifted = fit(F, y + 1e9, penalty=penalty, weights=W).coefficients
    assert np.allclose(shifted - 1e9 * np.eye(len(W))[0], plain, rtol=0, atol=1e-5)
    assert np.allclose(1e9 * fit(F, 1e-9 * y, penalty=penalty, weights=W).coefficients, plain, atol=1e-5)
    for alpha in "auto", 0, 1:
        constant = fit(F, np.full(len(y), 100.1), alpha, penalty=penalty).coefficients
        assert constant[0] == 100.1 and not constant[1:].any()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_noise_gives_a_nearly_constant_model(penalty):
    F, *_ = problem(n=400)
    assert np.var(F @ fit(F, np.random.default_rng(3).normal(size=400), penalty=penalty).coefficients) < 0.02


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES[:4])
@pytest.mark.parametrize("n", [2, 3, 10])
def test_few_rows(n, loss, penalty):
    F, _, y, W = problem(loss, n=n)
    assert np.isfinite(fit(F, y, loss=loss, penalty=penalty, weights=W).coefficients).all()


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES[:4])
@pytest.mark.parametrize("size", [1, 25])
def test_constant_model_that_is_optimal_but_for_rounding(size, loss, penalty, route):
    A, y = np.tile(problem(n=50)[1][:, :size], (3, 1)), np.repeat([1.0, 1, -1], 50)
    found = fit(A, y, "auto" if size == 1 else 0, loss=loss, penalty=penalty)
    assert found.n_iter == 1 and np.allclose(found.coefficients[1:], 0)


@pytest.mark.parametrize("n", [12, 150])
def test_no_penalty_gives_the_least_norm(n):
    _, A, y, W = problem(n=n)
    A, W = np.column_stack([A, A[:, 3], np.zeros(n), np.ones(n)]), np.r_[W, 2, 1, 1]
    centred = (A - A.mean(axis=0))[:, 1:] / W[1:]
    expected = np.linalg.lstsq(centred, y - y.mean(), rcond=1e-10)[0] / W[1:]
    assert np.allclose(fit(A, y, 0, weights=W).coefficients[1:], expected, atol=1e-7)
    assert np.allclose(lsqr(A, y, weights=W, tol=1e-13).coefficients[1:], expected, atol=1e-7)


def test_refinement_recovers_digits_that_the_normal_equations_lose():
    A = np.vander(np.linspace(0, 1, 200), 8, increasing=True)
    assert np.allclose(fit(A, A.sum(axis=1), 0, tol=1e-14).coefficients, 1, rtol=0, atol=1e-9)


def test_complex_targets(route):
    F, A, y, W = problem()
    z = y + 1j * problem(seed=1)[2]
    parts = [fit(F, part, 2, weights=W).coefficients for part in (z.real, z.imag)]
    assert np.allclose(fit(F, z, 2, weights=W).coefficients, parts[0] + 1j * parts[1])
    assert np.allclose(lsqr(F, z, 2, weights=W).coefficients, parts[0] + 1j * parts[1], atol=1e-7)
    for penalty in PENALTIES:
        turned, plain = fit(F, (0.6 + 0.8j) * y, penalty=penalty), fit(F, y, penalty=penalty)
        assert np.allclose(turned.coefficients, (0.6 + 0.8j) * plain.coefficients, atol=1e-5)


@pytest.mark.parametrize("penalty", ["group_lasso", "l1"])
@pytest.mark.parametrize("loss", LOSSES)
def test_path_starts_at_the_least_alpha_that_zeroes_everything(loss, penalty):
    F, _, y, W = problem(loss)
    options = dict(loss=loss.replace("softmax", "logistic"), penalty=penalty, weights=W)
    top = fit(F, y, **options).path.alphas[0]
    assert not fit(F, y, 1.001 * top, **options).coefficients[1:].any()
    assert fit(F, y, 0.999 * top, **options).coefficients[1:].any()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_stopping_short_warns_with_the_residual(penalty, route):
    F, _, y, W = problem("logistic")
    with pytest.warns(ConvergenceWarning, match=r"after 2 iterations at a residual of \d\.\de"):
        fit(F, y, 1e-4, loss="logistic", penalty=penalty, weights=W, max_iter=2)


def test_lsqr_warns_too():
    F, _, y, _ = problem()
    with pytest.warns(ConvergenceWarning, match="residual"):
        lsqr(F, y, max_iter=2)


@pytest.mark.parametrize("loss", ["squares", "logistic", "softmax"])
def test_start_and_preconditioner_save_passes(loss):
    F, A, y, W = problem(loss)
    passes, options = [], dict(loss=loss.replace("softmax", "logistic"), weights=W)
    expected, inverse = fit(F, y, 1e-3, **options).coefficients, np.linalg.inv(A.T @ A + np.diag(W**2))
    for given in (
        dict(preconditioner=lambda g: g),
        dict(preconditioner=lambda g: 1e7 * inverse @ g),
        dict(preconditioner=lambda g: inverse @ g, start=expected),
    ):
        ticks = []
        found = fit(F, y, 1e-3, progress=lambda ticks=ticks: ticks.append(1), **given, **options)
        assert np.allclose(found.coefficients, expected, atol=1e-6)
        passes.append(len(ticks))
    assert passes[0] > passes[1] > 3 * passes[2]


def test_draws_and_leverage_of_least_squares():
    F, A, y, W = problem()
    found = fit(F, y, 2, weights=W)
    inverse = np.linalg.inv(A.T @ A + 2 * np.diag(np.r_[0, W[1:]] ** 2))
    leverage = np.einsum("ij,jk,ik->i", A, inverse, A)
    noise = np.sum((y - A @ found.coefficients) ** 2) / (len(y) - leverage.sum())
    assert np.allclose(found.posterior.leverage(Batch(F, y, np.ones(len(y)))), leverage)
    assert np.allclose((A @ found.posterior.draws).std(axis=1), np.sqrt(noise * leverage), rtol=0.2)
    assert np.array_equal(found.posterior.draws, fit(F, y, 2, weights=W).posterior.draws)


def test_draws_without_a_matrix_cover_the_truth(monkeypatch):
    rng = np.random.default_rng(0)
    F = al.GroupedTransform(rng.random((6000, 8)), "cos", order=2, bandwidths=(16, 6))
    truth = rng.normal(size=F.shape[1])
    monkeypatch.setattr(F, "gram", None)
    found = fit(F, F @ truth + rng.normal(size=6000), 1e-3)
    assert np.mean(
        np.abs(found.coefficients - truth) < 1.96 * found.posterior.draws.std(axis=1)
    ) == pytest.approx(0.95, abs=0.02)


def test_draws_of_softmax_follow_laplace():
    F, A, y, _ = problem("softmax", n=600)
    found = fit(F, y, 1e-3, loss="logistic")
    p = softmax(A @ found.coefficients, axis=1)
    rows = p[:, :, None] * (np.eye(3) - p[:, None, :])
    hessian = np.einsum("na,nb,njk->ajbk", A, A, rows).reshape(75, 75)
    hessian += np.diag(np.repeat(np.r_[0, np.full(24, 2 * 1e-3 * 600)], 3))
    centre = np.kron(np.eye(25), np.eye(3) - 1 / 3)
    expected = np.sqrt(np.diag(centre @ np.linalg.pinv(hessian) @ centre)).reshape(25, 3)
    assert np.allclose(found.posterior.draws.std(axis=2), expected, rtol=0.2)


def test_no_draws_where_there_is_no_posterior():
    F, _, y, _ = problem("logistic")
    assert (
        fit(F, y, 0.01, loss="squared_hinge").posterior.draws is None
        and fit(F, y, 1, penalty="l1").posterior.draws is None
    )
    F, _, y, _ = problem(n=12)
    assert fit(F, y, 0).posterior.draws is None


def test_far_more_coefficients_than_rows():
    rng = np.random.default_rng(0)
    F, y = al.GroupedTransform(rng.random((30, 40)), "cos", order=2, bandwidths=(8, 4)), rng.normal(size=30)
    W = np.prod(1.0 + F.layout.multi_indices, axis=1) ** 2
    B = (F.dense() - F.dense().mean(axis=0))[:, 1:] / W[1:]
    for alpha in 0, 1e-3:
        expected = B.T @ np.linalg.lstsq(B @ B.T + alpha * np.eye(30), y - y.mean(), rcond=1e-12)[0] / W[1:]
        assert np.allclose(fit(F, y, alpha, weights=W).coefficients[1:], expected, atol=1e-8)


def test_group_lasso_finds_exactly_the_terms_of_the_spline_function():
    function = datasets.bspline6()
    X, y = function.sample(10_000)
    F = al.GroupedTransform(X, "per", order=2, bandwidths=(33, 9))
    c = fit(F, y, 50, penalty="group_lasso").coefficients
    assert [term for term in F.terms[1:] if c[F.slices[term]].any()] == function.terms


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(alpha=-1), "alpha"),
        (dict(alpha="best"), "alpha"),
        (dict(alpha=np.nan), "alpha"),
        (dict(tol=0), "tol"),
        (dict(max_iter=0), "max_iter"),
        (dict(loss="huber"), "loss must be one of"),
        (dict(penalty="lasso"), "penalty must be one of"),
        (dict(weights=np.zeros(25)), "weights"),
        (dict(offsets=[0, 25]), "offsets"),
        (dict(sample_weight=np.zeros(150)), "positive weight"),
        (dict(y=np.r_[np.zeros(149), np.nan]), "1 rows, first in row 149"),
        (dict(y=np.zeros(3)), "150 rows"),
        (dict(F=np.zeros((150, 2))), "column 0"),
    ],
)
def test_bad_input(options, message):
    F, _, y, _ = problem()
    with pytest.raises(ValueError, match=message):
        fit(**{"F": F, "y": y} | options)
