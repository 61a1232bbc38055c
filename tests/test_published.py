"""With the authors' settings, the estimators give the authors' results."""

import pytest

from benchmarks.published import FRIEDMAN, friedman_error, spline_error


@pytest.mark.parametrize("name", FRIEDMAN)
def test_friedman(name):
    assert friedman_error(name, repeats=60) == pytest.approx(FRIEDMAN[name][-1], rel=0.05)


def test_spline_function():
    assert spline_error() < 0.01
