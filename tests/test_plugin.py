"""The example plugin, installed as its users would install it, works with no change to anovalit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import anovalit as al

ROOT = Path(__file__).parent.parent

USE = """
import numpy as np
import anovalit as al
from jacobi_basis import Jacobi

assert "jacobi" in al.available_bases()
al.testing.check_basis("jacobi", tol=1e-10)
al.testing.check_basis(Jacobi(0.5, 4), tol=1e-10)

for given, basis in ("jacobi", Jacobi()), (Jacobi(0.5, 4), Jacobi(0.5, 4)):
    X = basis.measure.rvs((400, 3), random_state=0)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    model = al.ANOVARegressor(basis=given, distributions="native", order=2, bandwidths=(5, 3), alpha=0)
    np.testing.assert_allclose(model.fit(X, y).predict(X), y, atol=1e-9)

    mean, variance = basis.measure.stats()
    main, pair = mean**2 * variance, variance**2
    totals = np.array([main + pair, main + pair, variance]) / (2 * main + pair + variance)
    np.testing.assert_allclose(model.sensitivity().variables.total.sort_index(), totals, rtol=1e-8)

    model.save("model.anovalit")
    np.testing.assert_array_equal(al.load("model.anovalit").predict(X), model.predict(X))
"""


def test_jacobi_plugin(tmp_path):
    assert "jacobi" not in al.available_bases()
    source, site = shutil.copytree(ROOT / "examples" / "jacobi-basis", tmp_path / "source"), tmp_path / "site"
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (site, ROOT)))}
    subprocess.run([sys.executable, "-c", USE], check=True, cwd=tmp_path, env=environment)
