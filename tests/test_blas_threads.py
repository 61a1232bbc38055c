"""A fit holds BLAS to one thread, and gives it back as it found it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import anovalit as al
from anovalit.bases.cosine import Cosine
from anovalit.numerics.threads import serial_blas


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, user_api="blas"):
        yield
        assert counts() == {2}


def fit(basis="cos"):
    X = np.random.default_rng(0).random((300, 2))
    return al.ANOVARegressor(basis=basis, n_jobs=1).fit(X, X[:, 0] * X[:, 1]).predict(X)


@pytest.mark.parametrize(("flops", "expected"), [(np.inf, 1), (0, 2)])
def test_only_large_products_are_released(flops, expected, monkeypatch):
    seen = set()

    class Watching(Cosine):
        def seeds(self, x):
            seen.update(counts())
            return x / 2

    monkeypatch.setattr("anovalit.numerics.threads.THREADED_FLOPS", flops)
    X = np.random.default_rng(0).random((50, 2))
    F = al.GroupedTransform(X, Watching(), bandwidths=(3, 2))
    F.T @ X[:, 0]  # from here on, only the Gram matrix asks for seeds
    seen.clear()
    al.solvers.fit(F, X[:, 0], 1.0)
    assert seen == {expected}


def test_after_an_interrupt(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("anovalit.numerics.threads.THREADED_FLOPS", 0)
    monkeypatch.setattr(al.GroupedTransform, "dense", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit()
    assert counts() == {2}


def test_fits_side_by_side(monkeypatch):
    monkeypatch.setattr("anovalit.numerics.threads.THREADED_FLOPS", 1e5)
    with ThreadPoolExecutor(3) as pool:
        assert np.allclose(list(pool.map(fit, ["cos"] * 6)), fit())


def test_when_another_thread_is_the_last_to_finish():
    entered, left = Event(), Event()

    @serial_blas()
    def outlast():
        entered.set()
        assert left.wait(60)

    with ThreadPoolExecutor(1) as pool:
        with serial_blas():
            other = pool.submit(outlast)
            assert entered.wait(60) and counts() == {1}
        left.set()
        other.result()
    assert counts() == {2}
