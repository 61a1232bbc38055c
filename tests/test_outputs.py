"""Several outputs: a model for each of a few, and one for a whole curve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import anovalit as al

INPUTS = {"a": (1, 2), "b": (0.5, 1.5), "idle": (0, 1)}
TIMES = np.linspace(0, 3, 31)


def decay(X, times=TIMES):
    return pd.DataFrame(X[["a"]].to_numpy() * np.exp(-X[["b"]].to_numpy() * times), columns=times)


@pytest.fixture(scope="module", params=["few", "curve"])
def case(request):
    times = TIMES[[0, 3, 20]] if request.param == "few" else TIMES
    X, new = al.design(INPUTS, 60, 0), al.design(INPUTS, 50, 1)
    model = al.ANOVARegressor(distributions=INPUTS).fit(X, decay(X, times))
    assert (model.curve_ is None) == (request.param == "few")
    return model, new, decay(new, times)


def test_predictions_have_the_shape_of_the_targets(case):
    model, X, y = case
    (prediction, std), intervals = model.predict(X, return_std=True), model.predict_interval(X)
    assert prediction.shape == std.shape == y.shape and intervals.shape == (*y.shape, 2)
    assert model.score(X, y) > 0.9999 and model.score(X, y.iloc[:, ::-1]) == model.score(X, y)
    assert np.mean(np.abs(prediction - y) <= 3 * std + 1e-9) > 0.9


def test_a_label_picks_one_output_everywhere(case):
    model, X, y = case
    j, one = y.columns.get_loc(2.0), model.output(2.0)
    prediction, std = (part[:, j] for part in model.predict(X, return_std=True))
    assert np.allclose(one.predict(X, return_std=True), (prediction, std), 1e-6, 1e-12)
    assert np.allclose(one.predict_interval(X), model.predict_interval(X)[:, j], atol=std.max())
    for parts in model.contributions(X, label=2.0), model.shap_values(X, label=2.0):
        assert np.allclose(parts.sum(axis=1) + model.intercept_[j], prediction)
    assert np.allclose(model.gradient(X, label=2.0)["b"], -2 * y[2.0], atol=0.01)
    assert model.effect("a", label=2.0)["effect"].is_monotonic_increasing
    assert model.propagate(label=0.3).mean.value == pytest.approx(
        1.5 * (np.exp(-0.15) - np.exp(-0.45)) / 0.3, 1e-3
    )
    assert len(model.suggest(3)) == len(model.suggest(3, above=0.6, label=2.0)) == 3
    for ask in (
        lambda: model.effect("a"),
        model.propagate,
        lambda: model.suggest(1, above=0),
        lambda: model.link_,
    ):
        with pytest.raises(ValueError, match="Choose one with label=0.0"):
            ask()
    with pytest.raises(ValueError, match="not an output"):
        model.sensitivity(label="b")


def test_indices_of_each_output_and_of_all(case):
    model, _, y = case
    t = y.columns.to_numpy().clip(1e-6)
    mean, square = (2 * np.exp(-k * t) * np.sinh(k * t / 2) / (k * t) for k in (1, 2))
    variances, of_a = (2.25 + 1 / 12) * square - 2.25 * mean**2, square / 12
    table, whole = model.sensitivity_by_output().xs("a", level="input"), model.sensitivity()
    assert np.allclose(table["total"], of_a / variances, atol=2e-3) and np.allclose(
        table["variance"], variances, 0.01
    )
    assert (table["total_low"] <= table["total"]).all() and (table["total"] <= table["total_high"]).all()
    assert model.sensitivity(label=2.0).variables.loc["a", "total"] == pytest.approx(table.loc[2.0, "total"])
    assert whole.variables.loc["a", "total"] == pytest.approx(of_a.sum() / variances.sum(), abs=2e-3)
    assert whole.variance == pytest.approx(variances.sum(), 0.01) and f"{len(t)} outputs" in whole.description


def test_several_outputs_survive_a_file_and_a_pickle(case, tmp_path):
    model, X, _ = case
    model.save(tmp_path / "m.anovalit")
    for other in al.load(tmp_path / "m.anovalit"), pickle.loads(pickle.dumps(model)):
        assert other.outputs_.equals(model.outputs_)
        assert np.allclose(other.predict(X, return_std=True), model.predict(X, return_std=True))
        assert np.allclose(other.sensitivity_by_output(), model.sensitivity_by_output())
    model.output(2.0).save(tmp_path / "m.anovalit")
    assert np.allclose(al.load(tmp_path / "m.anovalit").predict(X), model.output(2.0).predict(X))


@pytest.mark.parametrize("declare", [True, False])
def test_a_curve_of_dependent_inputs(declare):
    joint = stats.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], seed=0)
    X, t = joint.rvs(1000), np.linspace(0, 1, 11)
    model = al.ANOVARegressor(distributions=joint if declare else None).fit(X, X @ [1 - t, t])
    table = model.sensitivity_by_output().xs(1, level="input")
    assert np.allclose(table["shapley"][[0, 5, 10]], [0.32, 0.5, 0.68], atol=0.03)
    assert np.allclose(table["variance"][[0, 5]], [1, 0.9], 0.1)


def test_a_noisy_curve_with_a_constant_point_and_a_row_left_out():
    X, new, rng = al.design(INPUTS, 300, 0), al.design(INPUTS, 300, 1), np.random.default_rng(0)
    y, truth = (decay(runs) + rng.normal(0, 0.01, (300, 31)) for runs in (X, new))
    y.iloc[0], y[3.0], truth[3.0] = np.nan, 7.0, 7.0
    model = al.ANOVARegressor().fit(X, y, np.arange(300) > 0)
    low, high = np.moveaxis(model.predict_interval(new), 2, 0)
    assert model.curve_ and 0.86 < np.mean(((low <= truth) & (truth <= high)).iloc[:, :-1]) < 0.95
    assert np.all(model.predict(new)[:, -1] == 7) and model.sensitivity(label=3.0).variance == 0
    with pytest.raises(ValueError, match="NaN.*the output 0.0"):
        model.fit(X, y)
    assert model.predict(new).shape == (300, 31)


def test_one_column_and_refits():
    X = al.design(INPUTS, 30, 0)
    model = al.ANOVARegressor().fit(X, X[["a"]])
    assert model.predict(X).shape == (30, 1) and model.score(X, X.a) > 0.99 and model.link_
    assert model.fit(X, X.a).predict(X).shape == (30,) and not hasattr(model, "outputs_")
    assert model.fit(X, X[["a", "b"]].to_numpy().tolist()).predict(X).shape == (30, 2) and not hasattr(
        model, "fit_"
    )


def test_polars_and_dask_tables():
    X = al.design(INPUTS, 40, 0)
    lazy = pytest.importorskip("dask.dataframe").from_pandas(X, 2)
    for table in lazy, pytest.importorskip("polars").from_pandas(X):
        model = al.ANOVARegressor(distributions=INPUTS).fit(table, table[["b", "a"]])
        assert list(model.outputs_) == ["b", "a"] and np.allclose(
            np.asarray(model.predict(table)), X[["b", "a"]], 1e-3
        )
