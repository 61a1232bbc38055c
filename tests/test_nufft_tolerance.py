"""A tolerance near the rounding error works at any bandwidth."""

import numpy as np
import pytest

import anovalit as al


@pytest.mark.parametrize("basis", ["cos", "per"])
@pytest.mark.parametrize("bandwidths", [(1024,), (5000,), (1024, 300)])
def test_finufft_is_not_asked_for_more_than_rounding_allows(basis, bandwidths):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 0.5, (50, len(bandwidths)))
    fast, direct = (
        al.GroupedTransform(X, basis, len(bandwidths), bandwidths, tol=1e-13, engine=engine)
        for engine in ("finufft", "direct")
    )
    c = rng.normal(size=fast.shape[1])
    assert np.linalg.norm(fast @ c - direct @ c) < 1e-15 * max(bandwidths) * np.linalg.norm(direct @ c)
