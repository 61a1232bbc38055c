"""Memory maps and Dask collections give the model that the same rows give in memory."""

import os
import pickle
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.metrics import accuracy_score, r2_score

import anovalit as al
from anovalit.inputs import rows, tables, training

PLAIN = {"basis": "cos", "order": 2, "bandwidths": (8, 4), "alpha": 1.0, "smoothness": 0}


def problem(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 3))
    return X, np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, n)


X, y = problem(rows.SAMPLE_ROWS + 20_000)
X_NEW, Y_NEW = problem(5000, seed=1)


@pytest.fixture(scope="module")
def in_memory():
    return al.ANOVARegressor(**PLAIN).fit(X, y)


@pytest.fixture
def small_samples(monkeypatch):
    """Make a few thousand rows count as large."""
    for module in rows, training:
        monkeypatch.setattr(module, "SAMPLE_ROWS", 1000)
    monkeypatch.setattr(tables, "BLOCK_ROWS", 700)


def test_the_coefficients_use_all_rows():
    model = al.ANOVARegressor(distributions="native", **PLAIN).fit(X, y)
    F = al.GroupedTransform(X, "cos", 2, (8, 4))
    expected = np.linalg.solve(F.gram() + np.diag(np.arange(F.shape[1]) > 0), F.T @ y)
    np.testing.assert_allclose(model.expansion_.coefficients, expected, atol=1e-8)


def test_a_memory_map_is_never_copied_whole(tmp_path, small_samples, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_ROWS", 8000)
    wide = np.random.default_rng(0).uniform(size=(200_000, 20))
    np.save(tmp_path / "X.npy", wide)
    mapped, model = (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        al.ANOVARegressor(**PLAIN | {"terms": [0, (1, 2)]}),
    )
    model.fit(wide[:2000], wide[:2000, 0])  # compiled code is loaded outside the measurement
    tracemalloc.start()
    try:
        found = model.fit(mapped, mapped[:, 0]).predict(mapped)
        assert tracemalloc.get_traced_memory()[1] < wide.nbytes / 2
    finally:
        tracemalloc.stop()
    assert np.abs(found - wide[:, 0]).mean() < 0.01


def test_a_dask_frame_with_uneven_partitions(small_samples):
    frame = pd.DataFrame(X[:3000], columns=["a", "b", "c"]).assign(y=np.digitize(y[:3000], [0.3, 1]), w=1.0)
    frame["row"], frame["site"] = frame.index, np.where(frame.index < 2500, "early", "late")
    frame.loc[1000:1999, "w"], frame.loc[::7, "b"] = 0, np.nan
    lazy = dd.from_pandas(frame, npartitions=12)
    frame, lazy = frame[frame["row"] >= 300], lazy[lazy["row"] >= 300]  # the first partition is now empty
    inputs, settings = ["a", "b", "c", "site"], PLAIN | {"alpha": 1e-3, "tol": 1e-10}
    expected = al.ANOVAClassifier(**settings).fit(frame[inputs], frame["y"], frame["w"])
    model = al.ANOVAClassifier(**settings).fit(lazy[inputs], lazy["y"], frame["w"].to_numpy())
    np.testing.assert_allclose(model.predict_proba(lazy).compute(), expected.predict_proba(frame), atol=1e-7)
    np.testing.assert_array_equal(model.predict(lazy).compute(), expected.predict(frame))
    assert model.score(lazy, lazy["y"]) == pytest.approx(expected.score(frame, frame["y"]))
    pd.testing.assert_frame_equal(
        model.contributions(lazy, label=1).compute(), model.contributions(frame, label=1)
    )


def test_results_stay_lazy(in_memory):
    def refuse(*_, **__):
        raise AssertionError("something was computed")

    lazy = da.from_array(X_NEW, chunks=(1500, 2))
    calls = in_memory.predict, in_memory.predict_interval, in_memory.contributions, in_memory.shap_values
    with dask.config.set(scheduler=refuse):
        results = [call(lazy) for call in calls]
    for call, result in zip(calls, results):
        np.testing.assert_allclose(result.compute(), call(X_NEW), atol=1e-12)


def test_vectors_of_another_length_are_refused():
    with pytest.raises(ValueError, match="has 4999 values, but X has 5000 rows"):
        al.ANOVARegressor().fit(da.from_array(X_NEW, chunks=1000), Y_NEW[1:])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_the_automatic_fit_on_a_cluster(client):
    models = al.ANOVARegressor().fit(X, y), al.ANOVARegressor().fit(da.from_array(X, chunks=(40_000, 3)), y)
    local, remote = (np.mean((model.predict(X_NEW) - Y_NEW) ** 2) for model in models)
    assert remote == pytest.approx(local, rel=0.01) and remote < 1.05 * 0.3**2


def test_a_lost_worker_changes_nothing(client, in_memory, tmp_path):
    def read(block, block_id=None):
        """End this worker on the fourth reading of a partition, which is the solver's first."""
        if block_id[0] == 2:
            with open(tmp_path / "readers", "a") as log:
                print(os.getpid(), file=log)
            if len((tmp_path / "readers").read_text().split()) == 4:
                os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(20_000, 3)).map_blocks(read, meta=X[:0])
    model = al.ANOVARegressor(**PLAIN).fit(lazy, da.from_array(y, chunks=33_000))
    readers = (tmp_path / "readers").read_text().split()
    assert len(readers) > 4 and readers[3] != readers[4] and str(os.getpid()) not in readers
    np.testing.assert_allclose(model.expansion_.coefficients, in_memory.expansion_.coefficients, atol=1e-8)
    np.testing.assert_allclose(model.predict(lazy).compute(), in_memory.predict(X), atol=1e-8)


def test_scores_collect_no_column():
    sizes = []

    def scheduler(graph, keys, **options):
        results = dask.get(graph, keys, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    frame = pd.DataFrame(X_NEW).assign(
        y=Y_NEW + 1e6, w=X_NEW[:, 0].round(), label=np.where(Y_NEW > 1, "a", "b")
    )
    lazy, inputs = dd.from_pandas(frame, npartitions=4), [0, 1, 2]
    for kind, target, metric in (
        (al.ANOVARegressor, "y", r2_score),
        (al.ANOVAClassifier, "label", accuracy_score),
    ):
        model = kind(**PLAIN | {"alpha": 1e-3}).fit(frame[inputs], frame[target])
        expected = metric(frame[target], model.predict(frame[inputs]), sample_weight=frame["w"])
        with dask.config.set(scheduler=scheduler):
            assert model.score(lazy[inputs], lazy[target], lazy["w"]) == pytest.approx(expected, abs=1e-9)
    assert 0 < max(sizes) < 2000  # a column takes 40,000 bytes
