"""Rows that share a subject, a level of a large category, or a stretch of time."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from SALib.sample import fast_sampler, morris, sobol
from scipy.special import expit
from sklearn.metrics import log_loss
from statsmodels.regression.mixed_linear_model import MixedLM

import anovalit as al
from anovalit.inputs import training
from anovalit.related.groups import find_groups


def visits(subjects=150, each=10, seed=0):
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(subjects), each)
    X = pd.DataFrame({"dose": rng.random(len(who)), "age": rng.integers(20, 80, subjects)[who]})
    X["height"] = rng.normal(170, 10, subjects).round(1)[who]
    return X, 2 * X.dose + rng.normal(size=subjects)[who] + rng.normal(0, 0.3, len(who)), who


def slope(model, name):
    table = model.effect(name, scale="link")
    return np.polyfit(table.index, table.effect, 1, w=table.share**0.5)[0]


def holds_zero(model, name):
    table = model.effect(name).fillna(0)
    return table.share @ ((table.low <= 0) & (table.high >= 0)) > 0.9


def assert_survives(model, X, path):
    model.save(path / "model.anovalit")
    for copy in al.load(path / "model.anovalit"), pickle.loads(pickle.dumps(model)):
        assert np.allclose(copy.predict_interval(X), model.predict_interval(X))
        assert (copy.groups_, copy.time_) == (model.groups_, model.time_)
        assert copy.validation_.name == model.validation_.name
    assert np.allclose(model.shap_values(X).sum(axis=1) + model.intercept_, model.predict(X))
    al.report(model, path / "report.html")


@pytest.mark.parametrize("given", [True, False])
def test_a_subjects_level_is_credited_to_no_input(given, tmp_path):
    (X, y, who), (X_new, y_new, _) = visits(), visits(4000, 1, seed=1)
    model = al.ANOVARegressor().fit(X, y, groups=who if given else None)
    assert (model.groups_.columns, model.groups_.count) == (() if given else ("age", "height"), 150)
    found = model.sensitivity()
    assert found.variables.shapley["dose"] > 0.9 and "150 groups" in found.meaning
    assert holds_zero(model, "age") and holds_zero(model, "height")
    assert model.validation_.name == "new groups"
    assert np.ptp([1 - found.unexplained, model.score(X_new, y_new), 0.25]) < 0.1
    assert y_new.between(*model.predict_interval(X_new).T).mean() == pytest.approx(0.9, abs=0.04)
    assert_survives(model, X, tmp_path)


@pytest.mark.parametrize("settings", [{"order": 1}, {"terms": [("dose",), ("age",), ("height",)]}], ids=str)
def test_groups_are_found_whichever_terms_are_asked_for(settings):
    X, y, _ = visits()
    model = al.ANOVARegressor(**settings).fit(X, y)
    assert model.groups_.count == 150 and model.validation_["r2"] < 0.35
    assert holds_zero(model, "age") and holds_zero(model, "height")


def test_an_additive_model_has_the_cycles_of_its_date():
    when = pd.date_range("2026-01-05", periods=1500, freq="h")
    y = 3.0 * (when.hour > 11) + np.random.default_rng(0).normal(size=len(when))
    model = al.ANOVARegressor(order=1).fit(pd.DataFrame({"when": when})[:1200], y[:1200])
    assert model.time_ == "when" and model.score(pd.DataFrame({"when": when})[1200:], y[1200:]) > 0.6


def test_one_column_whose_values_have_unrelated_levels_makes_groups():
    X, y, who = visits()
    assert al.ANOVARegressor().fit(X[["dose"]].assign(id=who), y).groups_.columns == ("id",)


def test_the_name_of_a_group_gets_no_credit_but_is_an_input_without_groups():
    X, y, who = visits(60)
    X["name"] = [f"subject {k}" for k in who]
    assert ("name",) not in al.ANOVARegressor().fit(X, y, groups=X.name).terms_
    model = al.ANOVARegressor().fit(X, y)
    assert model.groups_ is None and model.sensitivity().variables.shapley.idxmax() == "name"


def test_a_linear_model_agrees_with_statsmodels():
    X, y, who = (part[np.random.default_rng(0).random(400) < 0.7] for part in visits(40))
    ranges = {name: (column.min(), column.max()) for name, column in X.items()}
    model = al.ANOVARegressor(basis="legendre", order=1, bandwidths=[2], alpha=0, distributions=ranges)
    model.fit(X, y, groups=who)
    theirs = MixedLM(y, X.assign(constant=1.0), who).fit()
    for name in X:
        table = model.effect(name)
        error = (table.high - table.effect).iloc[[0, -1]].sum() / np.ptp(table.index) / 1.96
        assert error == pytest.approx(theirs.bse_fe[name], rel=0.05)
        assert slope(model, name) == pytest.approx(theirs.fe_params[name], abs=0.02 * error)


@pytest.mark.parametrize("cuts", [[1], [0.5, 1.5]])
def test_a_classifier_states_its_loss_for_new_groups(cuts):
    (X, y, _), (X_new, y_new, _) = visits(), visits(4000, 1, seed=1)
    model = al.ANOVAClassifier().fit(X, np.digitize(y, cuts))
    loss = log_loss(np.digitize(y_new, cuts), model.predict_proba(X_new))
    assert model.groups_.count == 150 and model.sensitivity().variables.shapley["dose"] > 0.7
    assert model.validation_.log_loss == pytest.approx(loss, rel=0.06)


def test_rates_keep_their_slope_and_their_mean():
    (X, y, who), rng = visits(), np.random.default_rng(0)
    exposure = rng.uniform(1, 20, len(y))
    rates = rng.poisson(exposure * np.exp(y / 2)) / exposure
    model = al.ANOVARegressor(loss="poisson").fit(X, rates, exposure, groups=who)
    assert slope(model, "dose") == pytest.approx(1, abs=0.1) and holds_zero(model, "age")
    assert exposure @ model.predict(X) == pytest.approx(exposure @ rates, rel=0.01)


def test_an_offset_is_kept_apart_from_the_levels():
    X, y, who = visits(60)
    offset = np.random.default_rng(1).normal(size=len(y))
    shifted = al.ANOVARegressor().fit(X, y + offset, offset=offset, groups=who)
    assert slope(shifted, "dose") == pytest.approx(2, abs=0.15)
    assert shifted.validation_.rmse == pytest.approx(1.09**0.5, abs=0.15)


def test_a_quantile_is_that_of_new_groups():
    (X, y, who), (X_new, y_new, _) = visits(), visits(4000, 1, seed=1)
    model = al.ANOVARegressor(loss="quantile", quantile=0.9).fit(X, y, groups=who)
    assert np.mean(y_new < model.predict(X_new)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    "parameters", [{"remainder": True}, {"penalty": "group_lasso"}, {"monotonic_cst": {"dose": 1, "age": -1}}]
)
def test_groups_go_with_other_settings(parameters):
    (X, y, who), (X_new, y_new, _) = visits(), visits(4000, 1, seed=1)
    model = al.ANOVARegressor(**parameters).fit(X, y, groups=who)
    assert np.ptp([model.validation_.r2, model.score(X_new, y_new), 0.25]) < 0.1
    if "monotonic_cst" in parameters:
        assert (model.predict(X_new.assign(age=X_new.age + 3)) <= model.predict(X_new) + 1e-9).all()


def test_groups_take_all_rows_of_a_table_beyond_the_sample(monkeypatch):
    X, y, who = visits()
    whole = al.ANOVARegressor().fit(X, y, groups=who)
    for module in "inputs.rows", "inputs.training":
        monkeypatch.setattr(f"anovalit.{module}.SAMPLE_ROWS", 500)
    table = dd.from_pandas(X.assign(y=y, who=who), 3)
    model = al.ANOVARegressor().fit(table[list(X)], table.y, groups=table.who)
    assert np.abs(model.predict(X) - whole.predict(X)).max() < 0.1


def test_groups_that_cannot_be_fitted_are_refused():
    X, y, who = visits(20)
    with pytest.raises(ValueError, match="needs 3 or more"):
        al.ANOVARegressor().fit(X, y, groups=who % 2)
    with pytest.raises(ValueError, match="loss='logistic'"):
        al.ANOVAClassifier(loss="squared_hinge").fit(X, y > 1, groups=who)


@pytest.mark.parametrize("target", [lambda X: 0 * X.dose, lambda X: 2 * X.dose])
@pytest.mark.parametrize("each", [1, 5])
def test_groups_without_levels_do_no_harm(target, each):
    X, _, who = visits(40, each)
    assert np.allclose(al.ANOVARegressor().fit(X, target(X), groups=who).predict(X), target(X), atol=1e-4)


def designs():
    rng = np.random.default_rng(0)
    for width in 2, 3, 6:
        problem = {"num_vars": width, "names": list("abcdef"[:width]), "bounds": [[0, 1]] * width}
        yield sobol.sample(problem, 64, seed=0)
        yield sobol.sample(problem, 64, calc_second_order=False, seed=0)
        yield morris.sample(problem, 100, num_levels=40, seed=0)
        yield fast_sampler.sample(problem, 200, seed=0).round(9)
    grid = np.indices((30, 25)).reshape(2, -1).T / 30
    yield from (grid, np.tile(grid, (3, 1)), np.repeat(rng.random((50, 3)), 6, axis=0))


@pytest.mark.parametrize("X", list(designs()), ids=lambda X: str(X.shape))
def test_a_design_is_no_set_of_groups(X):
    y = np.sin(90 * X[:, 0]) * (1 + X[:, 1]) + np.random.default_rng(0).normal(0, 0.01, len(X))
    table = training.read_training(X, y)
    assert find_groups(table.columns, table.sample) == []


def test_a_rounded_measurement_is_no_set_of_groups():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3)).round(1)
    X = np.c_[X, X[:, 0] ** 2]
    assert (
        al.ANOVARegressor().fit(X, np.sin(3 * X[:, 0]) + (X[:, 1] > 0) + rng.normal(0, 0.3, 1500)).groups_
        is None
    )


def test_unrelated_random_walks_get_no_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 2)).cumsum(axis=0), columns=["a", "b"])
    X = X.assign(day=pd.date_range("2020-01-01", periods=1000), c=rng.random(1000))
    model = al.ANOVARegressor().fit(X, rng.normal(size=1000).cumsum() + 2 * X.c)
    assert holds_zero(model, "a") and holds_zero(model, "b") and max(map(len, model.terms_)) == 1
    assert slope(model, "c") == pytest.approx(2, abs=0.2) and list(model.cycles()) == ["trend"]
    assert model.validation_.name == "later rows" and model.validation_.r2 < 0.5


def daily(level, rng):
    """A weekly rhythm about the given level, with noise of variance 1."""
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(level))})
    return X, level + 2 * (X.day.dt.day_of_week > 4) + rng.normal(size=len(X))


def test_intervals_hold_for_later_rows_of_random_walks():
    held, widths = [], []
    for rng in map(np.random.default_rng, range(16)):
        X, y = daily(rng.normal(0, 0.25, 400).cumsum(), rng)
        low, high = al.ANOVARegressor().fit(X[:320], y[:320]).predict_interval(X).T
        held.append(y.between(low, high))
        widths.append(high - low)
    for rows in np.s_[320:360], np.s_[360:]:
        assert np.mean(held, axis=0)[rows].mean() == pytest.approx(0.9, abs=0.06)
    widths = np.mean(widths, axis=0)
    assert widths[:320].mean() < 1.3 * 3.29 and widths[-1] > 1.5 * widths[320]


def test_intervals_without_a_trend_stay_those_of_the_noise():
    X, y = daily(np.zeros(1200), np.random.default_rng(0))
    widths = np.diff(al.ANOVARegressor().fit(X[:400], y[:400]).predict_interval(X))
    assert [part.mean() for part in np.split(widths, 3)] == pytest.approx([3.29] * 3, rel=0.12)


@pytest.mark.parametrize(("loss", "straight"), [("squared_error", np.linspace), ("poisson", np.geomspace)])
def test_intervals_leave_room_for_a_trend_at_both_ends(loss, straight, tmp_path):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=500)})
    y = pd.Series(np.random.default_rng(0).poisson(straight(20, 120, 500)))
    model = al.ANOVARegressor(loss=loss).fit(X[100:400], y[100:400])
    held = y.between(*model.predict_interval(X).T)
    assert held[:100].mean() > 0.85 and held[400:].mean() > 0.85
    odd = pd.DataFrame({"day": pd.to_datetime([None, "1900-01-01", "2200-01-01"])})
    assert np.isfinite(model.predict_interval(odd)).all()
    assert_survives(model, X[::25], tmp_path)


def test_later_rows_of_a_panel_allow_for_the_level_of_their_day():
    (X, y, who), rng = visits(20, 300), np.random.default_rng(1)
    X = X[["dose"]].assign(day=np.tile(pd.date_range("2024-01-01", periods=300), 20))
    y, past = y + np.tile(rng.normal(0, 3, 300), 20), X.day < "2024-05-01"
    model = al.ANOVARegressor().fit(X[past], y[past], groups=who[past])
    held = y.between(*model.predict_interval(X).T)
    assert [held[past].mean(), held[~past].mean()] == pytest.approx([0.9, 0.9], abs=0.06)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_timestamp_gives_its_rhythms(zone, tmp_path):
    rng, moments = np.random.default_rng(0), pd.date_range("2024-01-01", periods=250 * 24, freq="h", tz=zone)
    weather = np.repeat(rng.normal(0, 3, 250), 24) + rng.normal(size=6000)
    X = pd.DataFrame({"time": moments, "heat": 5 * np.cos(2 * np.pi * (moments.hour - 15) / 24) + weather})
    y = (
        8 * moments.hour.isin(range(9, 17))
        + 3 * (moments.day_of_week < 5)
        - 0.5 * X.heat
        + rng.normal(size=6000)
    )
    model = al.ANOVARegressor().fit(X[:4800], y[:4800])
    hour, weekday = (model.cycles()[name].effect for name in ("hour", "weekday"))
    assert np.allclose(hour, 8 * hour.index.isin(range(9, 17)) - 8 / 3, atol=0.3)
    assert np.allclose(weekday, 3 * (weekday.index < 5) - 15 / 7, atol=0.15)
    trend = model.cycles()["trend"]
    assert np.mean((trend.low < 0) & (trend.high > 0)) > 0.9
    assert slope(model, "heat") == pytest.approx(-0.5, abs=0.02)
    assert model.time_ == "time" and list(model.sensitivity().variables.index) == ["time", "heat"]
    assert model.intercept_ == pytest.approx(y[:4800].mean(), abs=0.05)
    assert model.validation_.r2 == pytest.approx(model.score(X[4800:], y[4800:]), abs=0.02)
    assert y[4800:].between(*model.predict_interval(X[4800:]).T).mean() == pytest.approx(0.9, abs=0.04)
    assert_survives(model, X[::50], tmp_path)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_follow_the_clock_at_uneven_and_missing_times(classes):
    rng = np.random.default_rng(0)
    moments = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.uniform(0, 60, 2000), "D"))
    score = 2 * np.cos(2 * np.pi * moments.dt.hour / 24)
    y = rng.binomial(classes - 1, expit(score))
    X = pd.DataFrame({"time": moments.mask(rng.random(2000) < 0.02)})
    model = al.ANOVAClassifier().fit(X, y)
    hour = model.cycles(label=classes - 1)["hour"].effect
    assert hour[0] - hour[12] > 3 and np.isfinite(model.predict_proba(X)).all()


def test_a_date_that_does_not_matter_changes_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=500), "x": rng.random(500)})
    model = al.ANOVARegressor().fit(X, X.x + rng.normal(0, 0.1, 500))
    assert (model.time_, model.cycles(), model.validation_.name) == (None, {}, "new rows")


def test_a_forced_remainder_warns_that_it_ignores_time():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=100)})
    with pytest.warns(UserWarning, match="depend on the date 'day'"):
        al.ANOVARegressor(remainder=True).fit(X, np.random.default_rng(0).normal(size=100).cumsum())


def test_groups_and_a_date_together():
    X, y, who = visits(40, 60)
    X["day"] = np.tile(pd.date_range("2024-01-01", periods=60), 40)
    model = al.ANOVARegressor().fit(X, y + (X.day.dt.day_of_week == 6), groups=who)
    week = model.cycles()["weekday"].effect
    assert week[6] - week[:6].mean() == pytest.approx(1, abs=0.1) and holds_zero(model, "age")


def test_each_of_2000_stores_has_its_level(tmp_path):
    rng, store = np.random.default_rng(0), np.tile(np.arange(2000), 55)
    levels = rng.normal(size=2000)
    X = pd.DataFrame({"store": pd.Categorical(store), "x": rng.random(len(store))})
    y = levels[store] + X.x + rng.normal(0, 0.1, len(store))
    model = al.ANOVARegressor().fit(X[:100_000], y[:100_000])
    assert np.ptp([model.score(X[100_000:], y[100_000:]), model.validation_.r2, 0.99]) < 0.002
    table, true = model.effect("store"), levels - levels.mean()
    assert np.mean((table.low < true) & (true < table.high)) == pytest.approx(0.95, abs=0.03)
    with pytest.warns(UserWarning, match="neutral"):
        assert model.predict(pd.DataFrame({"store": [-7], "x": [0.5]})) == pytest.approx(y.mean(), abs=0.02)
    assert_survives(model, X[:50], tmp_path)


def test_crossed_categories_are_shrunk():
    rng = np.random.default_rng(0)
    codes, levels = rng.integers(600, size=(2, 8000)), rng.normal(0, 0.3, (2, 600))
    X = pd.DataFrame({"user": codes[0], "item": codes[1]}).astype("category")
    signal = levels[0, codes[0]] + levels[1, codes[1]]
    model = al.ANOVARegressor().fit(X, signal + rng.normal(size=8000))
    assert np.polyfit(model.predict(X), signal, 1)[0] == pytest.approx(1, abs=0.15)
    assert model.score(X, signal) > 0.45
