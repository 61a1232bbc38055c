"""Transforms and fits agree with the reference packages, which the `peers` extra installs."""

import numpy as np
import pytest

import anovalit as al
from benchmarks.peers import peer_transform

approx = pytest.importorskip("pyANOVAapprox").approx
PLAIN = dict(distributions="native", order=2, alpha=0.0, smoothness=0)


def sample(low, high):
    X = np.random.default_rng(0).uniform(low, high, (400, 3))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] * np.exp(X[:, 2])


def peer_fit(X, y, basis, N, lam=0.0, **options):
    peer = approx(X, y, ds=2, N=N, basis=basis, parallel=False)
    peer.approximate(lam=lam, max_iter=1000, tol=1e-12, **options)
    return peer


def test_cosine_transform():
    X, y = sample(0, 1)
    F = al.GroupedTransform(X, "cos", order=3, bandwidths=(32, 8, 4))
    forward, adjoint = peer_transform(X, "cos", F.terms, (32, 8, 4))
    c = np.random.default_rng(1).normal(size=F.shape[1])
    for ours, theirs in (F @ c, forward(c)), (F.T @ y, adjoint(y)):
        assert np.linalg.norm(ours - theirs) < 1e-9 * np.linalg.norm(theirs)


@pytest.mark.parametrize(("basis", "low"), [("cos", 0), ("cheb", -1)])
def test_fit_and_indices(basis, low):
    X, y = sample(low, 1)
    model, peer = (
        al.ANOVARegressor(basis=basis, bandwidths=(6, 4), **PLAIN).fit(X, y),
        peer_fit(X, y, basis, [6, 4]),
    )
    indices = model.sensitivity()
    assert np.allclose(model.expansion_.coefficients, peer.getFc()[0.0].vec(), atol=1e-7)
    assert np.allclose(model.contributions(X), peer.evaluateANOVAterms(X=X, lam=0.0)[:, 1:], atol=1e-7)
    assert dict(zip(indices.terms["term"], indices.terms["sobol"])) == pytest.approx(
        peer.get_GSI(lam=0.0, Dict=True), abs=1e-7
    )
    assert np.allclose(indices.variables["ranking"].sort_index(), peer.get_AttributeRanking(lam=0.0))
    assert model.active_set((0.01, 0.01)) == peer.get_ActiveSet([0.01, 0.01], lam=0.0)[1:]


def test_their_weights_are_the_squares_of_ours():
    X, y = sample(0, 1)
    F = al.GroupedTransform(X, "cos", order=2, bandwidths=(6, 4))
    w = 1.0 + np.arange(F.shape[1])
    theirs = peer_fit(X, y, "cos", [6, 4], lam=2.0, weights=w).getFc()[2.0].vec()
    pull = F.T @ (y - F @ theirs)
    assert np.allclose(pull, 2.0 * w * theirs, atol=1e-6)  # the constant is penalised too
    ours = al.solvers.fit(F, y, 2.0, weights=np.sqrt(w)).coefficients
    assert np.allclose(F.T @ (y - F @ ours), 2.0 * np.r_[0, w[1:]] * ours, atol=1e-6)


def test_their_wavelet_bandwidth_is_the_top_level():
    X, y = sample(-0.5, 0.5)
    model = al.ANOVARegressor(basis="chui2", bandwidths=(16, 4), **PLAIN).fit(X, y)
    assert np.allclose(model.predict(X), peer_fit(X, y, "chui2", [3, 1]).evaluate(lam=0.0), atol=1e-6)


def test_one_more_periodic_function_holds_all_of_theirs():
    X, y = sample(-0.5, 0.5)
    theirs = peer_fit(X, y + 0j, "per", [6, 4]).evaluate(lam=0.0)
    for bandwidths, holds in ((7, 5), True), ((6, 4), False):
        F = al.GroupedTransform(X, "per", order=2, bandwidths=bandwidths)
        assert np.allclose(F @ al.solvers.fit(F, theirs, 0).coefficients, theirs, atol=1e-7) == holds
