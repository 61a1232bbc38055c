"""Values come back from a file as they went in, and a file that is not sound says why."""

import errno
import os
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import stats

from anovalit.bases.base import Basis
from anovalit.bases.registry import available_bases, get_basis
from anovalit.storage import archive
from anovalit.storage.archive import FORMAT, ModelFileError, read_archive, write_archive
from anovalit.storage.codec import Decoder, Encoder

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("codec") / "value.anovalit"


def round_trip(value, path):
    encoder = Encoder()
    write_archive(path, [encoder(value), encoder.objects], encoder.buffers)
    _, (node, objects), buffers = read_archive(path)
    return Decoder(objects, buffers)(node)


keys = st.none() | st.booleans() | st.integers() | st.text() | st.binary() | st.dates() | st.times()
values = st.recursive(
    keys | st.floats() | st.decimals(),
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys | st.tuples(keys), inner)
    ),
    max_leaves=8,
)


@QUICK
@given(values)
def test_plain_values(path, value):
    assert repr(round_trip(value, path)) == repr(value)


@QUICK
@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)
    )
)
def test_arrays(path, array):
    for original in array, array.T:
        back = round_trip(original, path)
        np.testing.assert_array_equal(back, original)
        assert back.shape == original.shape and back.dtype == original.dtype.newbyteorder("=")
        assert np.isfortran(back) == np.isfortran(original) and back.flags.writeable


@pytest.mark.parametrize(
    "value",
    [
        np.float32(0.1),
        np.int64(3),
        np.str_("a"),
        np.bool_(True),
        np.array(["a", None, 2], object),
        pd.Timestamp("2024-02-01 01:02:03.000000004"),
        pd.Timestamp("2024-02-01", tz="Europe/Berlin"),
        pd.Timedelta("3h"),
        pd.Interval(0.5, 2.0),
        pd.Period("2024Q1"),
        frozenset({1}),
        pd.Series([(0,), (0, 1)], ["a", "a:b"]),
    ],
    ids=repr,
)
def test_labels(path, value):
    assert repr(round_trip(value, path)) == repr(value)


@pytest.mark.parametrize("exponent", [-1000, 0, 1000])
def test_doubles_that_fit_single_precision_take_half_the_bytes_at_any_scale(path, exponent):
    rounded = np.ldexp(
        np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32).astype(float), exponent
    )
    for array, size in (rounded, 4), (np.nextafter(rounded, 0), 8):
        assert round_trip([array, array.copy()], path)[1].tobytes() == array.tobytes()
        assert list(map(len, read_archive(path)[2])) == [15 * size]


def test_a_random_state_continues(path):
    generator = np.random.RandomState(3)
    assert round_trip(generator, path).rand() == generator.rand()


@pytest.mark.parametrize(
    "frozen",
    [
        stats.lognorm(0.5, scale=np.exp(2)),
        stats.truncnorm(a=0, b=np.inf),
        stats.binom(7, 0.2),
        stats.rv_histogram(([1, 2], [0, 1, 4]), density=True)(loc=1),
        stats.rv_histogram(([1, 2], [0, 1, 4]), density=False),
    ],
)
def test_distributions(path, frozen):
    np.testing.assert_array_equal(round_trip(frozen, path).ppf([0.1, 0.7]), frozen.ppf([0.1, 0.7]))


def test_finite_and_unfrozen_distributions(path):
    finite = stats.rv_discrete(values=([1, 5], [0.25, 0.75]))
    means = [back.mean() for back in round_trip([finite, finite(loc=1), stats.expon], path)]
    assert means == [4, 5, 1]


def test_every_installed_basis_keeps_its_name(path):
    bases = [get_basis(name) for name in available_bases()]
    assert repr(round_trip(bases, path)) == repr(bases)
    encoder = Encoder()
    names = [encoder.objects[node["object"]][1] for node in encoder(bases)]
    assert [repr(get_basis(name)) for name in names] == list(map(repr, bases))


@dataclass(frozen=True)
class Unregistered(Basis):
    measure = stats.uniform()

    def evaluate(self, x, N):
        return np.vander(x, N, increasing=True)


def test_what_cannot_be_loaded_is_not_saved():
    with pytest.raises(TypeError, match="Unregistered cannot be saved.*entry point"):
        Encoder()(Unregistered())


@pytest.mark.parametrize(
    "node",
    [
        ["array", [1], "|O", False, 0],
        ["array", [10**12], "<f8", False, 0],
        ["distribution", "test", [], {"dict": []}],
        ["single", [10**12], 0, False, 0],
        ["with_missing", 1],
        ["record", "pathlib.Path", {}],
        ["items", [1], [{"object": 0}]],
    ],
)
def test_a_document_reaches_only_known_types_and_its_own_bytes(node):
    with pytest.raises(ModelFileError, match="damaged"), archive.reporting_damage("file"):
        Decoder([node], [bytes(8)])


@pytest.fixture
def whole(path):
    write_archive(path, {"a": 1}, [b"0123456789"])
    return path.read_bytes()


def test_every_truncation_is_named(path, whole):
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            read_archive(path)


def test_no_changed_byte_changes_the_contents(path, whole):
    refused = 0
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x41]) + whole[position + 1 :])
        try:
            assert read_archive(path) == (FORMAT, {"a": 1}, [b"0123456789"])
        except ModelFileError:
            refused += 1
    assert refused > len(whole) / 2


def test_foreign_files(path):
    with zipfile.ZipFile(path, "w") as other:
        other.writestr("workbook.xml", "")
    for contents in path.read_bytes(), pickle.dumps({"a": 1}), b"x,y\n":
        path.write_bytes(contents)
        with pytest.raises(ModelFileError, match="not an anovalit model"):
            read_archive(path)


def test_newer_compressed_and_oversized_files(path, whole, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", len(whole) - 1)
    with pytest.raises(ModelFileError, match="oversized"):
        read_archive(path)
    with pytest.raises(ModelFileError, match="oversized"):
        write_archive(path, {"a": 2}, [bytes(100)])
    assert path.read_bytes() == whole
    for compression, message in (
        (zipfile.ZIP_STORED, f"newer.*format {FORMAT + 1}"),
        (zipfile.ZIP_DEFLATED, "compression"),
    ):
        with zipfile.ZipFile(path, "w", compression) as other:
            other.writestr("anovalit.json", f'{{"format": {FORMAT + 1}}}')
        with pytest.raises(ModelFileError, match=message):
            read_archive(path)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_keeps_the_earlier_file(path, whole, monkeypatch, fault):
    def fail(descriptor):
        raise fault

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        write_archive(path, {"a": 2}, [])
    assert path.read_bytes() == whole and list(path.parent.iterdir()) == [path]


def test_a_save_follows_links_and_keeps_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_archive(link, 1, [])
    assert (
        link.is_symlink()
        and read_archive(target) == (FORMAT, 1, [])
        and target.stat().st_mode & 0o777 == 0o600
    )
