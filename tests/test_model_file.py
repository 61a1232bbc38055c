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
from anovalit.storage.archive import read_archive, write_archive
from anovalit.storage.codec import decode, encode
from anovalit.storage.models import RECORDS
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


def test_the_fixtures_cover_the_records():
    used = {node[1] for path in FILES for node in read_archive(path)[0]["objects"] if node[0] == "record"}
    assert used == RECORDS.keys() - {"factored_covariances"}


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


def edited(path, edit):
    """A copy of a fixture with sound checksums, whose fit has been changed by `edit`."""
    state, _ = decode(*read_archive(FIXTURES / "format-1" / "automatic.anovalit"), RECORDS)
    edit(state["fitted"]["fit_"])
    write_archive(path, *encode(state, RECORDS))
    return path


def put(owner, **fields):
    vars(owner).update(fields)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fit: fit.expansion.layout.multi_indices.put(-2, -5), "out of range"),
        (
            lambda fit: np.multiply.at(fit.expansion.layout.multi_indices, -1, 10**4),
            "function that its basis lacks",
        ),
        (lambda fit: fit.expansion.layout.multi_indices.put(0, 1), "does not fit its term"),
        (lambda fit: fit.expansion.layout.offsets.put(1, 0), "offsets"),
        (
            lambda fit: put(fit.expansion.layout, terms=(*fit.expansion.layout.terms[:-1], (7, 8))),
            "out of range",
        ),
        (lambda fit: put(fit.expansion.layout, terms=fit.expansion.layout.terms[::-1]), "out of order"),
        (lambda fit: put(fit.expansion, coefficients=fit.expansion.coefficients[1:]), "coefficients"),
        (lambda fit: fit.expansion.coefficients.put(1, np.nan), "finite"),
        (lambda fit: put(fit.uncertainty, draws=fit.draws[1:]), "Uncertainty.draws"),
        (lambda fit: put(fit, axes=fit.axes[::-1]), "different bases"),
        (lambda fit: put(fit.uncertainty, noise="none"), "Uncertainty.noise"),
        (lambda fit: put(fit, uncertainty=0), "Fit.uncertainty"),
        (lambda fit: put(fit.noise, inputs=np.array([99])), "[nN]oise"),
        (lambda fit: put(fit.noise, doubt=fit.noise.size), "doubt"),
        (lambda fit: fit.noise.size.bases[0].knots.put(1, np.nan), "knots"),
    ],
)
def test_inconsistent_contents_are_refused(path, edit, message):
    with pytest.raises(al.ModelFileError, match=f"damaged.*{message}"):
        al.load(edited(path, edit))


@pytest.mark.filterwarnings("ignore:Column")
@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_a_changed_document_gives_a_working_model_or_is_called_damaged(path, data):
    source = data.draw(st.sampled_from(FILES))
    document, buffers = read_archive(source)
    objects = document["objects"]
    places = [(objects, position) for position in range(len(objects))]
    fields = [(node[2], name) for node in objects if node[0] in ("record", "basis") for name in node[2]]
    owner, key = data.draw(st.sampled_from(fields) | st.sampled_from(places))
    while isinstance(owner[key], list | dict) and owner[key] and data.draw(st.booleans()):
        owner = owner[key]
        key = data.draw(st.sampled_from(list(owner) if isinstance(owner, dict) else range(len(owner))))
    owner[key] = data.draw(st.sampled_from([None, -1, 0, 10**12, "x", [], {"object": 0}]))
    write_archive(path, document, buffers)
    try:
        model = al.load(path)
    except al.ModelFileError as error:
        assert "damaged" in str(error) or "plugin" in str(error)
    else:  # the change was to a name or a number that could be anything
        X = stored(source)[0].set_axis([column.name for column in model.columns_], axis=1)
        assert len(model.predict(X)) == len(X)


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
