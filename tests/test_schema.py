"""The schema holds all of a fit under fixed names, and a document that breaks it is refused."""

import inspect
from copy import deepcopy
from dataclasses import fields, is_dataclass
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import anovalit as al
from anovalit.numerics.deferred import resolve
from anovalit.storage import archive
from anovalit.storage.archive import read_archive, write_archive
from anovalit.storage.codec import Decoder, Encoder
from anovalit.storage.kinds import Each, Maybe, Part
from anovalit.storage.schema import MODEL, SEVERAL
from scripts.fixtures import FIXTURES, examples, results

TERMS = "inputs offsets multi_indices"
COVARIANCES = "inputs twins cholesky coordinates variances kurtosis rows unspanned"
NAMES = {  # once a format is released, its names are never changed or removed
    "": "estimator parameters inputs bases terms coefficients link outputs training "
    "posterior noise validation groups dependence correlation remainder",
    ".inputs": "name kind unit day_first levels pooled pooled_hashes bounds distribution marginal map",
    ".inputs.marginal": "points masses missing rows",
    ".inputs.map": "kind knots exact",
    ".terms": TERMS,
    ".link": "name limits",
    ".outputs": "name classes support",
    ".training": "smoothness alpha path iterations unexplained outliers outliers_dropped",
    ".training.path": "alphas errors norms",
    ".posterior": "draws",
    ".noise": "size bins posterior horizon",
    ".noise.horizon": "span variances changes",
    ".noise.posterior": "terms draws",
    ".noise.posterior.terms": TERMS,
    ".noise.size": "inputs bases terms coefficients",
    ".noise.size.terms": TERMS,
    ".noise.bins": "centres quantiles rows",
    ".groups": "columns count share",
    ".validation": "subject names values bins",
    ".dependence": "declared independent constant_target ranges score prediction occupancy",
    ".dependence.score": COVARIANCES,
    ".dependence.prediction": COVARIANCES,
    ".dependence.occupancy": "pairs edges shares",
    ".remainder": "kernel centres weights draws",
    ".remainder.kernel": "coordinates rough smooth",
    ".remainder.kernel.coordinates": "input knots missing",
}


def names(kind, place=""):
    if isinstance(kind, tuple | Each | Maybe):
        yield from names(kind[1] if isinstance(kind, tuple) else kind.kind, place)
    elif isinstance(kind, Part):
        yield place, " ".join(kind.entries)
        for key, entry in kind.entries.items():
            yield from names(entry, f"{place}.{key}")


def test_the_names_of_the_format():
    assert dict(names(MODEL)) == NAMES
    assert {place: found for place, found in names(SEVERAL) if not place.startswith(".models")} == {
        "": "labels title models curve",
        ".curve": "mean loadings draws noise scales mixing validation",
    }


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """By name: a model, some rows, and its file. Between them the models have every optional part."""
    folder, found = tmp_path_factory.mktemp("schema"), {}
    for name, (model, X) in examples().items():
        model.save(folder / name)
        found[name] = model, X, folder / name
    return found


def leaves(value, place, classes):
    """Every plain value within fitted state, by its place. The dataclasses on the way join `classes`."""
    if is_dataclass(value := resolve(value)):
        classes.add(type(value))
        yield place, type(value)
        for field in fields(value):
            yield from leaves(getattr(value, field.name), f"{place}.{field.name}", classes)
    elif isinstance(value, tuple):
        for position, item in enumerate(value):
            yield from leaves(item, f"{place}[{position}]", classes)
    elif isinstance(getattr(value, "dist", None), stats.rv_continuous):
        yield place, (value.dist.name, value.args, value.kwds)
    else:
        yield place, (value, value.dtype, value.flags.forc) if isinstance(value, np.ndarray) else value


def state(model, classes):
    fitted = sorted(name for name in vars(model) if name.endswith("_"))
    return dict(pair for name in fitted for pair in leaves(vars(model)[name], name, classes))


def test_every_field_of_a_fit_is_stored_or_derived(saved, monkeypatch):
    classes, left_out = set(), set()
    expected = {name: state(model, classes) for name, (model, _, _) in saved.items()}

    def watched(kind):
        init, signature = kind.__init__, inspect.signature(kind.__init__)

        def __init__(self, *arguments, **keywords):
            given = signature.bind(self, *arguments, **keywords).arguments
            left_out.update(f"{kind.__name__}.{name}" for name in signature.parameters.keys() - given.keys())
            init(self, *arguments, **keywords)

        return __init__

    for kind in classes:
        if kind.__module__.split(".")[1] != "bases" and kind.__name__ != "Marginal":  # `declared` derives one
            monkeypatch.setattr(kind, "__init__", watched(kind))
    for name, (_, _, path) in saved.items():
        np.testing.assert_equal(state(al.load(path), set()), expected[name])
    assert not left_out, "Give these fields an entry in storage/schema, or derive them in storage/models."
    assert {"Remainder", "Noise", "Path", "Covariances"} <= {kind.__name__ for kind in classes}


def test_results_and_bytes_survive_a_round_trip(saved, tmp_path):
    for model, X, path in saved.values():
        loaded, label = al.load(path), getattr(model, "classes_", [None])[-1]
        np.testing.assert_equal(results(loaded, X), results(model, X))
        assert loaded.shap_values(X, label=label).equals(model.shap_values(X, label=label))
        loaded.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == path.read_bytes()


def put(array, place, value):
    array = array.copy()
    array.flat[place] = value
    return array


@pytest.mark.parametrize(
    ("place", "edit", "message"),
    [
        ("terms.multi_indices", lambda a: put(a, -2, -5), "out of range"),
        ("terms.multi_indices", lambda a: np.r_[a[:-1], a[-1:] * 10**4], "function that its basis lacks"),
        ("terms.multi_indices", lambda a: put(a, 0, 1), "does not fit its term"),
        ("terms.offsets", lambda a: put(a, 1, 0), "offsets"),
        ("terms.offsets", lambda a: a / 1, "terms.offsets has the wrong type"),
        ("terms.inputs", lambda terms: [*terms[:-1], [7, 8]], "out of range"),
        ("terms.inputs", lambda terms: terms[::-1], "out of order"),
        ("coefficients", lambda c: c[1:], "coefficients"),
        ("coefficients", lambda c: put(c, 1, np.nan), "finite"),
        ("bases", lambda bases: bases[1:], "bases"),
        ("posterior.draws", lambda draws: draws[1:], "draws"),
        ("noise", lambda _: "none", "noise"),
        ("noise", lambda _: None, "noise"),
        ("noise.size.inputs", lambda _: np.array([99]), "[nN]oise"),
        ("noise.posterior.draws", lambda draws: draws[:, 0], "draws"),
        ("noise.bins.centres", lambda _: np.zeros(7), "Noise.quantiles"),
        ("link.name", lambda _: "probit", "probit"),
        ("link.limits", lambda _: [0], "link.limits"),
        ("outputs.classes", lambda _: np.arange(3), "classes"),
        ("estimator", lambda _: "forest", "regressor"),
    ],
)
def test_inconsistent_contents_are_refused(saved, tmp_path, place, edit, message):
    with pytest.raises(al.ModelFileError, match=f"damaged.*{message}"):
        al.load(edited(saved["automatic"][2], tmp_path / "edited", place, edit))


@pytest.mark.parametrize(
    ("place", "edit"),
    [
        ("kernel.rough", lambda a: a[1:]),
        ("kernel.smooth", lambda a: put(a, 0, np.nan)),
        ("kernel.coordinates.0.input", lambda _: 3),
        ("kernel.coordinates.0.knots", lambda a: a[:1]),
        ("centres", lambda a: a[:, 1:]),
        ("weights", lambda a: a[1:]),
        ("draws", lambda a: a[1:]),
        ("draws", lambda a: a.repeat(1000, axis=2)),
    ],
)
def test_an_inconsistent_remainder_is_refused(saved, tmp_path, place, edit):
    with pytest.raises(al.ModelFileError, match="damaged.*([rR]emainder|Kernel|Coordinate)"):
        al.load(edited(saved["remainder"][2], tmp_path / "edited", f"remainder.{place}", edit))


def edited(source, path, place, edit):
    """A copy of a file with sound checksums, in which `edit` has changed one entry."""
    _, document, buffers = read_archive(source)
    *owners, key = (int(step) if step.isdigit() else step for step in place.split("."))
    owner, encoder = reduce(getitem, owners, document), Encoder()
    value = None if place == "noise" else Decoder(document["objects"], buffers)(owner[key])
    encoder.objects, encoder.buffers = document["objects"], buffers
    owner[key] = encoder(edit(value))
    write_archive(path, document, buffers)
    return path


def test_an_entry_that_the_schema_lacks_is_refused(saved, tmp_path):
    _, document, buffers = read_archive(saved["automatic"][2])
    document["link"]["power"] = 2
    write_archive(tmp_path / "edited", document, buffers)
    with pytest.raises(al.ModelFileError, match="damaged: model.link has unknown entries"):
        al.load(tmp_path / "edited")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.filterwarnings("ignore:Column", "ignore::RuntimeWarning")
@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_a_changed_document_gives_a_working_model_or_is_called_damaged(saved, data):
    name = data.draw(st.sampled_from(sorted(saved)))
    _, X, source = saved[name]
    old = FIXTURES / "format-1" / f"{name}.anovalit"
    number, document, buffers = read_archive(old if old.exists() and data.draw(st.booleans()) else source)
    found = list(places(document))
    owner, key = found[data.draw(st.randoms(use_true_random=True)).randrange(len(found))]
    owner[key] = deepcopy(data.draw(st.sampled_from([None, -1, 0, 10**12, "x", [], {"object": 0}])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archive, "FORMAT", number)
        write_archive(path := source.with_name("changed"), document, buffers)
    try:
        model = al.load(path)
    except al.ModelFileError as error:
        assert "damaged" in str(error) or "plugin" in str(error)
    else:  # the change was to a name or a number that could be anything
        model.n_jobs = None
        labels = pd.Index([column.name for column in model.columns_], object)
        assert len(model.predict(X.set_axis(labels, axis=1))) == len(X)
