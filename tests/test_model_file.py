"""Whole models survive their file, in this process, in a new one, and in later releases."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.exceptions import NotFittedError

import anovalit as al
from anovalit.likelihoods.exponential import Tweedie
from anovalit.likelihoods.links import Log
from scripts.fixtures import FIXTURES, results
from scripts.notebooks import ROOT

FILES = sorted(FIXTURES.glob("format-*/*.anovalit"))


def stored(path):
    contents = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    return pd.DataFrame(contents["rows"]), contents["results"]


def python(code, folder):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(folder)])}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_released_files_give_their_results(path):
    X, expected = stored(path)
    found = results(al.load(path), X)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-7, atol=1e-9, err_msg=name)
        else:
            assert found[name] == values


@pytest.mark.parametrize("name", ["automatic", "classes", "declared", "hinge"])
def test_format_1_gives_the_shap_values_of_its_release_and_is_saved_again(name, tmp_path):
    source = FIXTURES / "format-1" / f"{name}.anovalit"
    expected = json.loads((ROOT / "tests" / "data" / "format-1-shap.json").read_text())[name]
    X, model = stored(source)[0], al.load(source)
    label = model.classes_[-1] if hasattr(model, "classes_") else None
    np.testing.assert_allclose(model.shap_values(X, label=label), expected, rtol=1e-7, atol=1e-9)
    model.save(tmp_path / "again")
    np.testing.assert_equal(results(al.load(tmp_path / "again"), X), results(model, X))


def test_the_parameters_of_format_1_keep_their_meaning():
    automatic, declared, hinge = (
        al.load(FIXTURES / "format-1" / f"{name}.anovalit") for name in ("automatic", "declared", "hinge")
    )
    meant = al.ANOVARegressor(loss="squared_error", link="identity", outliers="drop", remainder=False)
    assert automatic.get_params() == meant.get_params() and automatic.fit_.dropped
    assert (declared.loss, declared.outliers, declared.smoothness) == ("squared_error", "auto", 1)
    assert (hinge.loss, hinge.remainder) == ("squared_hinge", False)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.anovalit"


@settings(max_examples=12, phases=[Phase.generate], deadline=None, derandomize=True, database=None)
@given(
    names=st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True) | st.just([0, 1, 2]),
    basis=st.sampled_from(["auto", "cos", "per", "std", "legendre", "chui2", "sym4"]),
    penalty=st.sampled_from(["ridge", "group_lasso", "l1"]),
    classes=st.sampled_from([0, 2, 3]),
    seed=st.integers(0, 99),
)
def test_a_loaded_model_is_identical(path, names, basis, penalty, classes, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(60, 3))
    y = values[:, 0] * (1 + values[:, 1]) + rng.normal(size=60)
    values[rng.random(60) < 0.1, 2] = np.nan
    X, kind = pd.DataFrame(values, columns=names), al.ANOVAClassifier if classes else al.ANOVARegressor
    model = kind(basis=basis, bandwidths=(4, 2), penalty=penalty, alpha=0.05, smoothness=1)
    model.fit(X, y.argsort().argsort() % classes if classes else y).save(path)
    first, loaded = path.read_bytes(), al.load(path)
    assert type(loaded) is kind and loaded.get_params() == model.get_params()
    np.testing.assert_equal(results(loaded, X), results(model, X))
    loaded.save(path)
    assert path.read_bytes() == first


def test_identical_results_in_a_new_process(tmp_path):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(150, 3)) @ rng.normal(size=(3, 3)), columns=list("abc"))
    model = al.ANOVARegressor().fit(X, X["a"] * X["b"] + rng.normal(size=150))
    model.save(tmp_path / "model")
    X.to_parquet(tmp_path / "rows")
    code = """
import json, pandas, anovalit, scripts.fixtures
print(json.dumps(scripts.fixtures.results(anovalit.load("model"), pandas.read_parquet("rows"))))
"""
    np.testing.assert_equal(json.loads(python(code, tmp_path)), results(model, X))


PLUGIN = """
from dataclasses import dataclass, field
import numpy as np
from scipy import stats
import anovalit as al

@dataclass(frozen=True, eq=False)
class Powers(al.Basis):
    shift: float = 0.0
    scales: np.ndarray = field(default_factory=lambda: np.ones(4))
    measure = stats.uniform()

    def evaluate(self, x, N):
        return np.vander(x - self.shift, N, increasing=True) * self.scales[:N]

    def bandwidth(self, N):
        return min(N, len(self.scales))
"""


def test_a_plugin_basis_round_trips_and_is_named_when_missing(tmp_path):
    (tmp_path / "powers.py").write_text(PLUGIN)
    metadata = tmp_path / "powers-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: powers\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[anovalit.bases]\nbroken = powers:Absent\npowers = powers:Powers\n"
    )
    code = """
import numpy as np, anovalit as al, powers
X = np.random.default_rng(0).random((40, 1))
basis = powers.Powers(0.5, np.arange(1.0, 5))
model = al.ANOVARegressor(basis=basis, bandwidths=(4,), smoothness=0, alpha=0.1)
model.fit(X, X[:, 0] ** 2).save("model")
loaded = al.load("model")
print(loaded.basis.shift, loaded.basis.scales.sum(), np.array_equal(loaded.predict(X), model.predict(X)))
"""
    assert python(code, tmp_path).split() == ["0.5", "10.0", "True"]
    with pytest.raises(al.ModelFileError, match="basis 'powers'. Install the plugin"):
        al.load(tmp_path / "model")


def test_the_file_holds_no_targets_and_no_rows(path):
    X = np.random.default_rng(2).random((50, 2))
    y = X.sum(axis=1) + np.random.default_rng(3).normal(size=50)
    al.ANOVARegressor().fit(X, y).save(path)
    contents = path.read_bytes()
    assert not any(value.tobytes() in contents for value in y)
    assert X[0].tobytes() not in contents and X[:5, 0].tobytes() not in contents
    assert not any(value.tobytes() in contents for value in X.ravel())


def test_the_size_follows_the_model_and_not_the_table(path):
    X = np.random.default_rng(0).random((2000, 1000))
    y, terms = X[:, :10].sum(axis=1) + X[:, 0] * X[:, 1], [(j,) for j in range(10)]
    for columns, limit in (10, 200_000), (1000, 3_000_000):
        model = al.ANOVARegressor(basis="cos", terms=terms, bandwidths=(11,)).fit(X[:, :columns], y)
        model.save(path)
        assert model.expansion_.layout.size == 101 and path.stat().st_size < limit


class Overdispersed(Tweedie):
    pass


class Logarithm(Log):
    pass


def test_a_loss_of_ones_own_is_needed_only_to_fit_again(path):
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y = rng.poisson(np.exp(1 + X[:, 0] + X[:, 1]))
    model = al.ANOVARegressor(loss=Overdispersed(Log(), power=1.3)).fit(X, y)
    model.save(path)
    first, loaded = path.read_bytes(), al.load(path)
    np.testing.assert_equal(results(loaded, X), results(model, X))
    assert loaded.shap_values(X).equals(model.shap_values(X)) and "Overdispersed" in repr(loaded)
    loaded.save(path)
    assert path.read_bytes() == first
    with pytest.raises(ValueError, match=r"set_params\(loss=Overdispersed"):
        loaded.fit(X, y)
    assert np.array_equal(loaded.set_params(loss=model.loss).fit(X, y).predict(X), model.predict(X))
    with pytest.raises(TypeError, match="cannot hold the link Logarithm"):
        al.ANOVARegressor(loss=Overdispersed(Logarithm(), power=1.3)).fit(X, y).save(path)
    assert path.read_bytes() == first


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        al.ANOVARegressor().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


class Ramp(stats.rv_continuous):
    def _cdf(self, x):
        return x**2

    def _ppf(self, q):
        return np.sqrt(q)


def test_a_histogram_is_saved_and_a_class_of_ones_own_is_refused_without_loss(path):
    X = np.sqrt(np.random.default_rng(0).random((100, 1)))
    histogram = stats.rv_histogram(np.histogram(X, 5), density=False)
    first, second = (al.ANOVARegressor(distributions=d).fit(X, X[:, 0]) for d in (histogram, Ramp(a=0, b=1)))
    first.save(path)
    with pytest.raises(TypeError, match="cannot hold the distribution Ramp"):
        second.save(path)
    assert al.load(path).sensitivity().variance == first.sensitivity().variance
    assert first.sensitivity().variance == pytest.approx(histogram.var(), rel=1e-3)
    assert second.sensitivity().variance == pytest.approx(1 / 18, rel=1e-3)


def test_a_plugin_that_fails_on_import_harms_only_those_who_ask_for_it(tmp_path):
    (tmp_path / "faulty.py").write_text("raise RuntimeError('no licence key')")
    metadata = tmp_path / "faulty-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[anovalit.bases]\nfaulty = faulty:Basis\n")
    code = """
import numpy as np, pytest, anovalit as al
X = np.random.default_rng(0).random((40, 1))
al.ANOVARegressor(basis="db2").fit(X, X[:, 0]).save("model")
with pytest.raises(ImportError, match="basis 'faulty'.*no licence key"):
    al.ANOVARegressor(basis="faulty").fit(X, X[:, 0])
print("faulty" in al.available_bases(), al.load("model").basis)
"""
    assert python(code, tmp_path).split() == ["True", "db2"]
