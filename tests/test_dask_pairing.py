"""No plan of Dask's parts a row from its target, weight, offset or group."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import anovalit as al
from anovalit.inputs.queries import map_rows
from anovalit.inputs.training import read_training

RUNS = int(os.environ.get("ANOVALIT_DASK_RUNS", 1))  # a shuffle's order differs from run to run
INPUTS = ["a", "b"]
LINEAR = {"basis": "legendre", "order": 1, "bandwidths": (2,), "alpha": 1e-9, "distributions": "native"}

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": rng.random(1200), "b": rng.random(1200), "k": rng.integers(40, size=1200)})
FRAME = FRAME.assign(y=3 * FRAME.a - FRAME.b, w=1 + FRAME.a, o=FRAME.b**2, g=(FRAME.a * 9).round())
KEYS = pd.DataFrame({"k": range(40), "extra": range(40)})
STEPS = {
    "set_index": lambda d: d.set_index("k"),
    "merge": lambda d: d.merge(dd.from_pandas(KEYS, npartitions=3), on="k", broadcast=False),
    "broadcast": lambda d: d.merge(dd.from_pandas(KEYS, npartitions=2), on="k", broadcast=True),
    "sort_values": lambda d: d.sort_values("k"),
    "shuffle": lambda d: d.shuffle("k"),
    "tasks": lambda d: d.shuffle("k", shuffle_method="tasks"),
    "filter": lambda d: d,
}


@pytest.fixture(scope="module", params=["threads", "cluster"])
def scheduler(request):
    if request.param == "threads":
        yield
        return
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(FRAME, npartitions=6).to_parquet(path, write_index=False)
    return path


@pytest.mark.parametrize("step", STEPS)
def test_reordered_frames_give_the_pandas_result(scheduler, folder, step):
    kept = FRAME[FRAME.a > 0.1]
    expected = al.ANOVARegressor(**LINEAR).fit(kept[INPUTS], kept.y, kept.w)
    for _ in range(RUNS):
        d = STEPS[step](dd.read_parquet(folder))
        d = d[d.a > 0.1]
        model = al.ANOVARegressor(**LINEAR).fit(d[INPUTS], d.y, d.w)
        np.testing.assert_allclose(model.predict(kept), expected.predict(kept), atol=1e-9)
        assert model.score(d[INPUTS], d.y, d.w) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("step", ["shuffle", "filter"])
def test_offsets_and_groups_travel_with_their_rows(scheduler, folder, step):
    d = STEPS[step](dd.read_parquet(folder))
    found, expected = (read_training(t[INPUTS], t.y, t.w, offset=t.o, groups=t.g) for t in (d, FRAME))
    assert found.has_offset and found.has_groups and len(set(found.sample.groups)) == 10
    for field, values in vars(expected.sample).items():
        np.testing.assert_allclose(getattr(found.sample, field), values, rtol=1e-12)
    for labels in None, ["gap"]:
        gaps = map_rows(lambda x, o: x[:, 1] ** 2 - o, d[INPUTS], found.columns, labels, offset=d.o).compute()
        assert len(gaps) == len(FRAME) and not np.any(gaps)


def test_rows_without_a_common_order_are_refused(scheduler):
    plain = dd.from_pandas(FRAME, npartitions=4)
    for step in "set_index", "merge", "sort_values", "shuffle", "tasks":
        d = STEPS[step](plain)
        for X, y in (d[INPUTS], FRAME.y), (FRAME[INPUTS], d.y), (d[INPUTS].values, d.y.values):
            with pytest.raises(ValueError, match="X and y went through different shuffles"):
                read_training(X, y)
    with pytest.raises(ValueError, match="same index labels in different orders"):
        read_training(plain[INPUTS], plain.y.map_partitions(lambda part: part[::-1]).persist())


def test_parquet_needs_no_persist(folder):
    d = dd.read_parquet(folder).drop(columns=["k", "w", "o", "g"])
    for y in d.y, FRAME.y, da.from_array(FRAME.y.to_numpy(), chunks=500):
        model = al.ANOVARegressor(**LINEAR).fit(d.drop(columns="y"), y)
        assert model.score(d.drop(columns="y"), y) == pytest.approx(1, abs=1e-9)


def test_arrays_may_be_indexed_alike():
    rows = rng.permutation(len(FRAME))
    X, y = (da.from_array(FRAME[columns].to_numpy(), chunks=500)[rows] for columns in (INPUTS, "y"))
    assert al.ANOVARegressor(**LINEAR).fit(X, y).score(X, y) == pytest.approx(1, abs=1e-9)


def test_an_offset_or_a_group_tells_copies_apart():
    X, y = np.ones((4, 1)), np.ones(4)
    assert len(read_training(X, y).sample) == 1 and not read_training(X, y).sample.offset.any()
    assert sorted(read_training(X, y, offset=[0, 2, 2, 3]).sample.offset) == [0, 2, 3]
    assert len(read_training(X, y, groups=["u", "v", "u", "u"]).sample) == 2
    with pytest.raises(ValueError, match="offset is NaN or infinite in 1 row.*first in row 2"):
        read_training(X, y, offset=[0, 1, -np.inf, 2])
    with pytest.raises(ValueError, match="groups has no label in 1 row"):
        read_training(X, y, groups=["u", None, "u", "v"])
