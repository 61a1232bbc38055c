"""Wavelets against exact values and against PyWavelets."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import pywt

from anovalit.bases.chui import ChuiWang
from anovalit.bases.orthogonal import Orthogonal
from anovalit.bases.registry import get_basis

EXACT = json.loads((Path(__file__).parent / "data" / "chui_wang.json").read_text())


def numbers(fractions):
    return np.array([float(Fraction(text)) for text in fractions])


@pytest.mark.parametrize("order", EXACT)
def test_chui_wang_matches_exact_fractions(order):
    basis, exact = get_basis(f"chui{order}"), EXACT[order]
    for found, name in zip(basis.filters, "pq"):
        np.testing.assert_allclose(found, numbers(exact[name]), rtol=1e-13)
    for shift in 0, 13:  # the second wraps around the period
        values = basis.evaluate((numbers(exact["x"]) + shift) / 16, 32)[:, 16 + shift] / 4
        np.testing.assert_allclose(values, numbers(exact["psi"]), atol=1e-14)
    for level, row in exact["periodic_gram_first_row"].items():
        first, expected = 2 ** int(level), np.zeros(16)
        expected[first : 2 * first] = numbers(row)
        np.testing.assert_allclose(basis.gram(16)[first], expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["db4", "db10", "sym8", "coif2"])
def test_orthogonal_wavelets_are_the_limit_of_the_cascade(name):
    _, psi, x = pywt.Wavelet(name).wavefun(level=14)
    h = np.array(pywt.Wavelet(name).rec_lo)
    lag = (np.arange(len(h)) @ h / h.sum() - 1) / 2**14  # the cascade samples at the filter's centre of mass
    values = get_basis(name).evaluate((x[::97] + lag) / 32, 64)[:, 32] / np.sqrt(32)
    np.testing.assert_allclose(values, psi[::97], atol=5e-5)


def test_db1_is_haar():
    x = np.r_[np.random.default_rng(0).random(50), 0, 0.5 - 1e-12, 0.5, 1]
    np.testing.assert_allclose(
        get_basis("db1").evaluate(x, 16), get_basis("chui1").evaluate(x, 16), atol=1e-12
    )


@pytest.mark.parametrize("name", ["chui1", "chui3", "db4"])
def test_nodes_at_whole_periods(name):
    values = get_basis(name).evaluate(np.array([0, 1, -1e-300, -7, 1e300]), 32)
    np.testing.assert_array_equal(values, np.tile(values[0], (5, 1)))


def test_unknown_members_are_refused():
    with pytest.raises(ValueError, match="1, 2, 3 or 4, not 5"):
        ChuiWang(5)
    with pytest.raises(ValueError, match="Unknown orthogonal wavelet 'bior2.2'"):
        Orthogonal("bior2.2")
