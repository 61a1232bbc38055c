"""A constrained model never moves the wrong way, and is otherwise a model like any other."""

import pickle
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.base import clone

import anovalit as al
from anovalit.bases.adapted import Adapted
from anovalit.inputs import training
from anovalit.monotone.certificate import Cone
from anovalit.monotone.projection import onto_half_spaces
from anovalit.terms import Layout, boxes, union
from anovalit.transforms.grouped import Plan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of the unseen values in the probes


def table(rng, n):
    """Skewed, discrete, incomplete and categorical columns, and a signal that is monotone in none of them."""
    z = rng.normal(size=(n, 4)) + rng.normal(size=(n, 1)) / 2
    X = pd.DataFrame(
        {
            "a": np.where(rng.random(n) < 0.05, np.nan, z[:, 0]),
            "b": np.exp(z[:, 1]),
            "c": np.round(2 * z[:, 2]),
            "d": np.where(rng.random(n) < 0.1, np.nan, z[:, 3]),
            "soil": rng.choice(["clay", "loam", "sand"], n),
            "wet": rng.random(n) < 0.4,
        }
    )
    w = rng.normal(size=6)
    signal = (
        z[:, 0]
        - z[:, 1]
        + w[0] * np.sin(3 * z[:, 0])
        + w[1] * z[:, 0] * z[:, 3]
        + w[2] * z[:, :3].prod(axis=1)
    )
    signal += (
        w[3] * z[:, 1] * (X["soil"] == "clay") + X["wet"] * (1 + w[4] * z[:, 2]) + w[5] * z[:, 2] * z[:, 3]
    )
    return X, signal.to_numpy() / signal.std()


def probes(X, rng, n=150):
    """Rows that mix the columns at random, with far, missing and unseen values."""
    rows = X.apply(lambda column: column.sample(n, replace=True, random_state=rng).reset_index(drop=True))
    for name in "abcd":
        rows[name] *= rng.choice([1, 1, 1, 3, -1e6, 1e6, np.nan], n)
    return rows.assign(soil=rows["soil"].where(rng.random(n) < 0.8, rng.choice(["peat", None], n)))


def least_step(model, X, rng):
    """The least signed step of the prediction along any constrained input, over its spread."""
    rows, least = probes(X, rng), np.inf
    predict = getattr(model, "decision_function", model.predict)
    for name, sign in model.monotonic_cst.items():
        known = X[name].dropna()
        path = (
            [False, True] if name == "wet" else np.sort(np.r_[-1e9, 1e9, known[:150], rng.normal(0, 4, 50)])
        )
        grid = rows.loc[rows.index.repeat(len(path))].assign(**{name: np.tile(path, len(rows))})
        found = predict(grid).reshape(len(rows), -1)
        least = min(least, (sign * np.diff(found)).min() / np.abs(found).max())
    return least


TARGETS = {
    "numbers": lambda signal, rng: signal + rng.normal(0, 0.3, len(signal)),
    "exact": lambda signal, rng: signal,
    "counts": lambda signal, rng: rng.poisson(3 * np.exp(np.clip(signal, -3, 3) / 2)),
    "classes": lambda signal, rng: 3 * signal + rng.logistic(size=len(signal)) > 0,
}
CASES = [
    ("numbers", {}),
    ("numbers", {"remainder": True}),
    ("exact", {"max_coefficients": 200}),
    ("counts", {"loss": "poisson", "remainder": True}),
    ("counts", {"loss": "squared_error", "link": "sqrt"}),
    ("numbers", {"loss": "quantile", "quantile": 0.8}),
    ("numbers", {"order": 4, "bandwidths": (6, 3, 2, 2), "alpha": 0.1, "smoothness": 1}),
    ("numbers", {"terms": [("a", "d"), ("b",), ("b", "soil"), ("c", "wet")]}),
    ("classes", {}),
    ("classes", {"remainder": True}),
    ("classes", {"loss": "squared_hinge", "order": 2, "alpha": 0.01}),
]


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_no_violation_inside_or_outside_the_training_range(seed, tmp_path):
    (target, settings), rng = CASES[seed], np.random.default_rng(seed)
    X, signal = table(rng, 400)
    signs = {"a": 1, "b": -1, ["c", "wet"][seed % 2]: int(rng.choice([-1, 1]))}
    kind = al.ANOVAClassifier if target == "classes" else al.ANOVARegressor
    model = kind(monotonic_cst=signs, **settings).fit(X, TARGETS[target](signal, rng))
    assert least_step(model, X, rng) >= -1e-14
    assert (model.fit_.remainder is not None) >= settings.get("remainder", False)
    model.save(tmp_path / "model")
    for copy in al.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.monotonic_cst == signs and np.array_equal(copy.predict(X), model.predict(X))
    predict = getattr(model, "decision_function", model.predict)
    np.testing.assert_allclose(
        model.shap_values(X[:9]).sum(axis=1) + model.intercept_, predict(X[:9]), atol=1e-7
    )


def test_the_probes_find_the_violations_of_a_free_model():
    X, signal = table(rng := np.random.default_rng(0), 400)
    free = al.ANOVARegressor().fit(X, TARGETS["numbers"](signal, rng))
    assert least_step(free.set_params(monotonic_cst={"a": 1}), X, rng) < -1e-3


def test_the_bound_is_the_least_rise_where_terms_share_one_input():
    rng, knots = np.random.default_rng(0), np.arange(5.0)
    bases = (Adapted.of(knots, np.full(5, 0.18), missing=0.1),) * 4
    layout = Layout.of({u: union(boxes([4] * len(u))) for u in [(1,), (0, 1), (1, 2, 3), (0, 2)]})
    c, cone, others = rng.normal(size=layout.size), Cone.of(bases, layout, {1: -1}), [*knots, 1.5, 9, np.nan]
    values = (Plan(bases, layout, 1).at(np.array([*product(others, knots, others, others)])) @ c).reshape(
        8, 5, -1
    )
    bounds, cuts = cone.bounds(c[cone.positions])
    np.testing.assert_allclose(bounds, -np.diff(values, axis=1).max(axis=(0, 2)))
    np.testing.assert_allclose(cuts @ c[cone.positions], bounds)


@pytest.mark.parametrize("count", [1, 12, 30, 80])
@pytest.mark.parametrize("dependent", [False, True])
def test_the_nearest_point_does_not_depend_on_the_normals_that_are_expected_to_hold_it(count, dependent):
    rng = np.random.default_rng(count)
    y, normals = rng.normal(size=30) - 1, rng.normal(size=(count, 30)) + 0.3
    if dependent:
        normals = np.vstack([normals[:5], normals[:5].sum(axis=0), np.zeros(30), normals])
    nearest = y + optimize.nnls(normals.T, -y)[0] @ normals
    for held in range(len(normals) + 1):
        point, active = onto_half_spaces(y, normals, held)
        np.testing.assert_allclose(point, nearest, atol=1e-10)
        np.testing.assert_allclose(normals[active] @ point, 0, atol=1e-10)


@pytest.mark.parametrize("classify", [False, True])
def test_the_fit_is_the_optimum_under_all_constraints(classify):
    rng = np.random.default_rng(1)
    X = rng.integers(0, 5, (300, 2)).astype(float)
    y = np.sin(1.5 * X[:, 0]) + X[:, 0] * (X[:, 1] - 1) / 3 - 1 + rng.normal(size=300)
    kind = al.ANOVAClassifier if classify else al.ANOVARegressor
    model = kind(monotonic_cst=[1, 0], order=2, bandwidths=(5, 4), alpha=0.01, smoothness=0)
    expansion = model.fit(X, y > 0 if classify else y).expansion_
    F, grid = (
        expansion.transform(nodes).dense() for nodes in (X, np.array([*product(range(5), repeat=2)], float))
    )

    def objective(c):
        loss = np.logaddexp(0, -np.sign(y) * (F @ c)).mean() if classify else np.sum((y - F @ c) ** 2)
        return loss + 0.01 * c[1:] @ c[1:]

    rising = optimize.LinearConstraint(grid[5:] - grid[:-5], 0)
    best = optimize.minimize(objective, np.zeros(F.shape[1]), constraints=rising, tol=1e-10)
    assert rising.residual(expansion.coefficients)[0].min() >= 0
    assert objective(expansion.coefficients) == pytest.approx(best.fun, rel=3e-3)


def hinge(X):
    return 2 * np.maximum(X[:, 0] - 0.5, 0) * (1 + X[:, 1]) + np.sin(5 * X[:, 1])


def test_a_true_constraint_helps_and_its_intervals_hold():
    errors, bands, indices, covered = [], [], [], []
    X_new = np.random.default_rng(99).random((2000, 2))
    grid = hinge((np.indices((300, 300)).reshape(2, -1).T + 0.5) / 300).reshape(300, 300)
    total = grid.var(axis=0).mean() / grid.var()
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.random((300, 2))
        y = hinge(X) + rng.normal(0, 0.3, 300)
        free = al.ANOVARegressor(distributions=stats.uniform(), remainder=False)
        model = clone(free).set_params(monotonic_cst=[1, 0]).fit(X, y)
        errors.append(
            [np.mean((each.predict(X_new) - hinge(X_new)) ** 2) for each in (model, free.fit(X, y))]
        )
        effect, index = model.effect(0), model.sensitivity().variables.iloc[0]
        truth = 3 * (np.maximum(effect.index - 0.5, 0) - 1 / 8)
        assert np.diff(effect["effect"]).min() >= 0
        bands.append(np.mean((effect["low"] <= truth) & (truth <= effect["high"])))
        indices.append(index["total_low"] <= total <= index["total_high"])
        low, high = model.predict_interval(X_new).T - hinge(X_new) - rng.normal(0, 0.3, 2000)
        covered.append(np.mean((low <= 0) & (high >= 0)))
    assert np.less(*np.mean(errors, axis=0))
    assert np.mean(bands) >= 0.9 and sum(indices) >= 9 and 0.87 < np.mean(covered) < 0.93


def test_a_false_constraint_flattens_its_input_and_the_errors_say_so():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    y = X[:, 1] - 3 * X[:, 0] * (1 + X[:, 1]) / 2 + rng.normal(0, 0.05, 3000)
    model = al.ANOVARegressor(monotonic_cst=[1, 0]).fit(X[:1000], y[:1000])
    low, high = model.predict_interval(X[1000:]).T
    assert model.sensitivity().variables["total"].iloc[0] < 0.05 or model.sensitivity().variance < 0.01
    assert 1 - model.fit_.unexplained == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.05)
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("remainder", [False, True])
def test_a_lazy_table_beyond_the_sample(remainder, monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 300)
    X, signal = table(rng := np.random.default_rng(3), 1000)
    lazy = dd.from_pandas(X.assign(y=TARGETS["numbers"](signal, rng)), npartitions=3)
    model = al.ANOVARegressor(monotonic_cst={"a": 1, "b": -1}, remainder=remainder, max_coefficients=150).fit(
        lazy[list(X)], lazy["y"]
    )
    assert least_step(model, X, rng) >= -1e-14 and model.score(X, signal) > 0.3


def test_constant_unused_tied_and_dated_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((200, 3)), columns=["x", "unused", "wild"]).assign(constant=1.0, empty=np.nan)
    X["wild"] = np.r_[1e12, 1e13, 1e14, np.round(X["wild"][3:], 1)]
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, 200), "D")
    y = X["x"] + X["wild"].clip(0, 1) + X["day"].dt.day_of_year / 300 + rng.normal(0, 0.1, 200)
    model = al.ANOVARegressor(monotonic_cst=np.ones(6, int)).fit(X, y)
    for name in "x", "unused", "wild", "day":
        assert np.diff(model.predict(X.loc[[5] * 200].assign(**{name: np.sort(X[name])}))).min() >= 0
    assert model.score(X, y) > 0.6
    assert np.ptp(clone(model).fit(X, np.ones(200)).predict(X)) == 0


@pytest.mark.parametrize("grouped", [False, True])
def test_related_rows(grouped):
    X, signal = table(rng := np.random.default_rng(4), 400)
    X["time"], subjects = pd.date_range("2024-01-01", periods=400, freq="5h"), np.arange(400) % 40
    y = signal + (1 + 2 * X["a"].fillna(0)) * X["time"].dt.hour.between(8, 17) + rng.normal(size=40)[subjects]
    model = al.ANOVARegressor(monotonic_cst={"a": 1, "b": -1}, max_coefficients=150)
    model.fit(X, y, groups=subjects if grouped else None)
    assert least_step(model, X, rng) >= -1e-14
    model.set_params(monotonic_cst={"time": -1}).fit(X, y, groups=subjects if grouped else None)
    assert np.diff(model.predict(X.loc[[0] * 400].assign(time=X["time"].to_numpy()))).max() <= 1e-14


def test_zeros_constrain_nothing():
    X = np.random.default_rng(0).random((100, 2))
    free, zeros = (al.ANOVARegressor(monotonic_cst=each).fit(X, hinge(X)) for each in (None, [0, 0]))
    assert np.array_equal(free.predict(X), zeros.predict(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": {"soil": 1}}, "'soil', a category"),
        ({"monotonic_cst": {"c": 1}, "basis": {"c": "categorical"}}, "'c', a category"),
        ({"monotonic_cst": {"e": 1}}, "monotonic_cst.*'e'"),
        ({"monotonic_cst": [1, 0]}, "2 entries for 6 columns"),
        ({"monotonic_cst": {"a": 2}}, "'a' has 2"),
        ({"monotonic_cst": {"a": "up"}}, "'a' has 'up'"),
        ({"monotonic_cst": 1}, "one entry per column"),
        ({"penalty": "l1"}, "needs penalty='ridge'"),
        ({"basis": "cos"}, "'a', so its basis must be learnt"),
        ({"basis": {"d": "cos"}, "terms": [("a",), ("a", "d")]}, "the term a:d.*bases"),
        ({"terms": [("a", "b", "c", "d")], "bandwidths": (3, 3, 3, 3)}, "a:b:c:d.*bandwidths"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(settings, message):
    X, signal = table(np.random.default_rng(0), 200)
    with pytest.raises(ValueError, match=message):
        al.ANOVARegressor(**{"monotonic_cst": {"a": 1}} | settings).fit(X, signal)


def test_more_than_two_classes_are_refused():
    X, signal = table(np.random.default_rng(0), 100)
    with pytest.raises(ValueError, match="for two classes, and y has 3"):
        al.ANOVAClassifier(monotonic_cst={"a": 1}).fit(X, np.digitize(signal, [-0.5, 0.5]))
