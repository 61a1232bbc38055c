"""Every registered basis passes the conformance suite, and each kind of wrong one is told why it does not."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import stats

import anovalit as al
from anovalit.bases.adapted import Adapted
from anovalit.bases.categorical import Categorical
from anovalit.bases.chui import ChuiWang
from anovalit.bases.polynomial import Stieltjes
from anovalit.bases.rules import Polynomials
from anovalit.testing import check_basis


@pytest.mark.parametrize("name", al.available_bases())
def test_registered_bases(name):
    check_basis(name, tol=1e-4 if name.startswith(("db", "sym", "coif")) else 1e-10)


def test_bases_made_for_a_column():
    check_basis(Categorical.of(np.array([0.5, 0.3, 0.2])), tol=1e-10)
    check_basis(Adapted.of(np.geomspace(0.1, 50, 300), np.full(300, 1 / 300)), tol=1e-10)


def cosines(x, N):
    return np.where(np.arange(N), np.sqrt(2), 1) * np.cos(np.pi * np.outer(x, np.arange(N)))


def variant(evaluate=cosines, **members):
    members = {"measure": stats.uniform(), "evaluate": staticmethod(evaluate)} | members
    return type("Variant", (al.Basis,), members)()


def overwriting(x, N):
    x *= 1 - 1e-12
    return cosines(x, N)


@dataclass(frozen=True)
class HoldsCode(type(variant())):
    function: object = np.cos


@dataclass(frozen=True)
class HiddenState(al.Basis):
    sign: list = field(default_factory=lambda: [1], init=False)
    measure = stats.uniform()

    def evaluate(self, x, N):
        return cosines(x, N) * self.sign[0] ** np.arange(N)


class ForgetsGram(ChuiWang):
    gram = al.Basis.gram


def flipped():
    basis = HiddenState()
    basis.sign[0] = -1
    return basis


WRONG = {
    "neither a JSON value": HoldsCode(),
    "frozen scipy.stats distribution": variant(measure=stats.uniform),
    "support does not have length 1": variant(measure=stats.uniform(0, 2), periodic=True),
    "frequencies": variant(frequencies=lambda self, N: np.arange(1.0, N + 1)),
    "changes the nodes": variant(overwriting),
    "shape \\(len\\(x\\), N\\)": variant(lambda x, N: cosines(x, N).T),
    "not complex128": variant(lambda x, N: cosines(x, N) + 0j),
    "is nan at the node 1": variant(lambda x, N: cosines(np.where(x < 1, x, np.nan), N)),
    "is nan at the node nan": variant(takes_missing=True),
    "Function 0 must be the constant 1": variant(lambda x, N: np.sqrt(2) * cosines(x, N)),
    "change with N": variant(lambda x, N: cosines(x, N)[:, np.r_[0, N - 1 : 0 : -1]]),
    "depend on the other nodes": variant(lambda x, N: cosines(x / x.max(), N)),
    "do not have period 1": variant(periodic=True),
    "rebuilt from its fields": flipped(),
    "must have shape": variant(gram=lambda self, N: np.eye(N - 1)),
    "linearly dependent": variant(lambda x, N: cosines(x, N)[:, np.minimum(np.arange(N), 5)]),
    "Function 1 has mean": variant(measure=stats.beta(2, 3)),
    "Function 9 has squared norm 1.002": variant(
        lambda x, N: cosines(x, N) * (1 + 1e-3 * (np.arange(N) == 9))
    ),
    "Function 1 has squared norm 0.333333": ForgetsGram(),
}


def test_the_variants_start_from_a_valid_basis():
    check_basis(variant(), tol=1e-10)
    check_basis(HiddenState(), tol=1e-10)


@pytest.mark.parametrize("fault", WRONG)
def test_wrong_bases(fault):
    with pytest.raises(AssertionError, match=fault):
        check_basis(WRONG[fault])


def test_charlier_polynomials_pass():
    class Charlier(Polynomials):
        measure = stats.poisson(3)

        def recurrence(self, N):
            return np.arange(N) + 3.0, np.sqrt(3.0 * np.arange(N))

    check_basis(Charlier(), tol=1e-8)


def test_polynomials_made_for_a_measure_pass():
    points = np.linspace(-1, 3, 200)
    check_basis(Stieltjes.of(points, np.exp(-points), 16), tol=1e-8)
