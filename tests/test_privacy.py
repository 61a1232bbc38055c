"""In a column of many values, nothing that fewer than five rows share is kept."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import anovalit as al
from anovalit.inputs.columns import fingerprints
from anovalit.inputs.training import read_training

rng = np.random.default_rng(0)
COLUMNS = {
    "accounts": rng.integers(10**8, 10**9, 300).astype(float),
    "three rows each": np.repeat(rng.normal(size=100), 3),
    "heavy tail": rng.lognormal(0, 2, 300),
    "one wild value": np.r_[rng.random(299), 1e12 + 1],
    "a lone value beside a gap": np.r_[rng.random(101), 1e9 * (1 + rng.random(199))],
    "mostly zero": np.r_[np.zeros(250), rng.exponential(size=50)],
    "two rare ends": np.r_[np.repeat(np.arange(40.0), 7), -7.5, 93.5],
    "one rare value inside": np.r_[np.repeat(np.arange(40.0), 7), 3.3],
    "many rows": rng.normal(size=20_000),
}


def rare_values(x):
    values, counts = np.unique(x, return_counts=True)
    return values[counts < 5]


def holds(stored, values):
    return [value for value in values if value.tobytes() in stored or value.byteswap().tobytes() in stored]


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("weight", [1, 1000])
def test_a_marginal_keeps_moments_and_range_but_no_rare_value(name, weight):
    x = COLUMNS[name]
    X = np.c_[x, np.random.default_rng(1).random(len(x))]
    column = read_training(X, X[:, 1], np.full(len(x), weight)).columns[0]
    points, masses = column.marginal.points, column.marginal.masses
    assert not np.isclose(np.r_[points, column.bounds][:, None], rare_values(x), rtol=1e-11, atol=0).any()
    assert column.bounds == (points[0], points[-1]) and points[0] <= x.min() and x.max() <= points[-1]
    assert np.ptp(points) < 1.1 * np.ptp(x) and np.isin(np.setdiff1d(x, rare_values(x)), points).all()
    assert abs(masses @ points - x.mean()) < 0.005 * x.std()
    assert np.sqrt(masses @ (points - x.mean()) ** 2) == pytest.approx(x.std(), rel=0.03)


def test_a_change_of_unit_moves_the_points_along():
    x = COLUMNS["heavy tail"]
    one, other = (read_training(v[:, None], x).columns[0].marginal for v in (x, 32 - 1.8 * x))
    np.testing.assert_allclose(32 - 1.8 * one.points[::-1], other.points, rtol=1e-9)
    np.testing.assert_allclose(one.masses[::-1], other.masses, rtol=1e-6)


def test_thirty_values_are_kept_exactly():
    x = COLUMNS["accounts"][:30]
    np.testing.assert_array_equal(read_training(x[:, None], x).columns[0].marginal.points, np.sort(x))


@pytest.mark.parametrize("distributions", [None, "native", stats.uniform()])
@pytest.mark.parametrize("basis", ["auto", "cos"])
def test_the_axes_hold_no_value(distributions, basis):
    X = np.r_[rng.random((198, 2)), [[1e-9, 1e-8], [1 - 1e-9, 1 - 1e-8]]]
    model = al.ANOVARegressor(basis=basis, distributions=distributions).fit(X, np.sin(3 * X).sum(axis=1))
    assert not holds(pickle.dumps(model.fit_.axes), X.ravel()) and model.sensitivity() is not None
    assert distributions is None or model.columns_[0].bounds == (0, 1)


@pytest.mark.parametrize("weight", [1, 1000])
def test_rare_names_are_pooled_and_forgotten(weight):
    names = [f"Person {i:03}" for i in range(300)] * 3 + ["guest"] * 5 + ["staff"] * 95
    X = pd.DataFrame({"name": names, "dose": rng.random(1000)})
    column = read_training(X, X.dose, np.full(1000, weight)).columns[0]
    assert column.levels == ("guest", "staff", "(other)")
    assert b"Person" not in pickle.dumps(column) and not holds(
        pickle.dumps(column), fingerprints(names[:300])
    )
    with warnings.catch_warnings(action="error"):
        assert column.encode(["Person 007", "a newcomer", "staff"]).tolist() == [2, 2, 1]


def test_unknown_levels_beyond_the_pools_share_get_a_warning():
    states = [f"state {i}" for i in range(40)] * 10 + ["island"]
    column = read_training({"state": states}, rng.random(401)).columns[0]
    with warnings.catch_warnings(action="error"):
        column.encode(states)
    with pytest.warns(UserWarning, match="'STATE 3', rare or not seen in training"):
        column.encode(["STATE 3", "state 4"])


@pytest.mark.parametrize("kind", [al.ANOVARegressor, al.ANOVAClassifier])
def test_neither_the_file_nor_the_pickle_holds_a_number_or_a_name(kind, tmp_path):
    rng = np.random.default_rng(2)
    people = np.arange(900) % 300
    X = pd.DataFrame({"account": COLUMNS["accounts"][people], "dose": rng.random(900)})
    X["name"] = [f"Person {i}" for i in people]
    y = np.sin(4 * X.dose) * X.account / 1e9 + rng.normal(0, 0.02 + 0.2 * X.dose)
    model = kind().fit(X, y if kind is al.ANOVARegressor else y > 0.2)
    model.save(tmp_path / "model")
    for stored in pickle.dumps(model), (tmp_path / "model").read_bytes():
        assert b"Person" not in stored and not holds(stored, np.r_[COLUMNS["accounts"], X.dose])
        assert not any(b"%d" % account in stored for account in COLUMNS["accounts"])
