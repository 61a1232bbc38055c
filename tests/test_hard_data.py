"""Awkward tables, under default settings and with a named basis."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.base import clone

import anovalit as al

NOISE = 0.1
BY_HAND = {"basis": "cos", "order": 2, "bandwidths": (8, 3)}


def table(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(size=n), "b": rng.normal(size=n), "site": rng.choice(list("uvw"), n)})
    return X, np.sin(3 * X["a"]) + 0.5 * X["b"] + (X["site"] == "u") + rng.normal(0, NOISE, n)


X, y = table()
X_NEW, Y_NEW = table(500, seed=1)


def error(model, X=X_NEW, y=Y_NEW):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def shapley(model):
    return model.sensitivity().variables["shapley"]


@pytest.fixture(scope="module", params=[{}, BY_HAND], ids=["automatic", "by hand"])
def model(request):
    return al.ANOVARegressor(**request.param).fit(X, y)


def test_columns_of_every_type_are_learnt_and_left_unchanged():
    rng, n = np.random.default_rng(0), 400
    u, coin = rng.uniform(size=(n, 3)), rng.integers(2, size=(n, 4))
    frame = pd.DataFrame(
        {
            "single": u[:, 0].astype(np.float32),
            "when": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(u[:, 1] * 1000, "D"),
            "nullable": pd.array((u[:, 2] * 100).astype(int), "Int64"),
            "flag": coin[:, 0] == 1,
            "text": np.array(["no", "yes"])[coin[:, 1]],
            "category": pd.Categorical(coin[:, 2] + 2),
            "integer": coin[:, 3] + 2,
        }
    )
    target, before = u.sum(axis=1) + coin.sum(axis=1) + rng.normal(0, NOISE, n), frame.copy(deep=True)
    model = al.ANOVARegressor().fit(frame[:300], target[:300])
    assert error(model, frame[300:], target[300:]) < 1.5 * NOISE
    pd.testing.assert_frame_equal(frame, before)
    np.testing.assert_allclose(model.predict(pl.from_pandas(frame)), model.predict(frame))


def test_strided_and_read_only_arrays(model):
    values = X[["a", "b"]].to_numpy()
    strided = np.repeat(values, 2, axis=1)[:, ::2]
    strided.flags.writeable = False
    expected = clone(model).fit(values, y).predict(values)
    np.testing.assert_array_equal(clone(model).fit(strided, y).predict(strided), expected)


def test_missing_is_a_value_with_its_own_effect(model):
    gaps = np.arange(len(X)) % 5 == 0
    holed = X.assign(a=X["a"].mask(gaps))
    target = y + np.where(gaps, 3 - np.sin(3 * X["a"]), 0)
    assert error(clone(model).fit(holed, target), holed[gaps], target[gaps]) < 2 * NOISE


@pytest.mark.parametrize("name", ["a", "site"])
def test_missing_only_at_predict_is_neutral(model, name):
    holed = X_NEW.assign(**{name: None})
    assert np.abs(model.shap_values(holed)[name]).max() < 1e-9
    np.testing.assert_allclose(
        model.predict(holed), model.contributions(holed).sum(axis=1) + model.intercept_
    )
    assert np.isfinite(model.predict_interval(holed)).all()


@pytest.mark.parametrize("far", [-1e6, 1e300])
def test_an_interval_far_outside_is_wide_and_finite(model, far):
    usual, wide = (np.ptp(model.predict_interval(rows), axis=1) for rows in (X_NEW, X_NEW.assign(a=far)))
    assert np.isfinite(wide).all() and (wide > usual).all()


def test_an_unseen_level_is_neutral_and_named(model):
    with pytest.warns(UserWarning, match="Column 'site' .* 'z'") as caught:
        predictions = model.predict(X_NEW.assign(site="z"))
    assert caught[0].filename == __file__
    np.testing.assert_allclose(predictions, model.predict(X_NEW.assign(site=None)))


def test_effects_stay_at_their_edge_values(model):
    edges = model.columns_[X.columns.get_loc("b")].bounds  # the data's range, rounded outwards
    assert edges == pytest.approx((X["b"].min(), X["b"].max()), abs=0.01 * np.ptp(X["b"]))
    for far, edge in zip((-1e6, 1e6), edges):
        np.testing.assert_allclose(model.predict(X_NEW.assign(b=far)), model.predict(X_NEW.assign(b=edge)))


@pytest.mark.parametrize("distributions", ["native", stats.uniform()])
@pytest.mark.parametrize("basis", ["auto", "cos"])
def test_a_node_outside_the_domain_is_refused(distributions, basis):
    model = al.ANOVARegressor(basis=basis, distributions=distributions)
    with pytest.raises(ValueError, match=r"Column 'b' .* \(0 to 1\)"):
        model.fit(X[["a", "b"]], y)
    with pytest.raises(ValueError, match=r"Column 'a' holds 1.5.* \(0 to 1\)"):
        model.fit(X[["a"]], y).predict(pd.DataFrame({"a": [0.5, 1.5]}))


@pytest.mark.parametrize("basis", ["auto", "cos"])
def test_discrete_distributions_give_exact_variances(basis):
    declared = {"k": stats.binom(4, 0.5), "on": stats.bernoulli(0.2)}
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"k": rng.integers(5, size=100), "on": rng.integers(2, size=100) == 1})
    model = al.ANOVARegressor(basis=basis, distributions=declared).fit(design, design["k"] + design["on"])
    np.testing.assert_allclose(model.sensitivity().terms.loc[["k", "on"], "variance"], [1, 0.16], rtol=1e-3)
    with pytest.raises(ValueError, match="Column 'k' holds 1.5"):
        model.predict(design.assign(k=1.5))


def test_constant_and_empty_columns_have_no_importance(model):
    fitted = clone(model).fit(X.assign(same=7.0, empty=np.nan, blank=None, word="x"), y + 100)
    figures = fitted.sensitivity().variables.loc[["same", "empty", "blank", "word"]]
    assert figures[["first_order", "total", "shapley"]].abs().max(axis=None) < 1e-12
    assert error(fitted, X_NEW.assign(same=8, empty=1, blank="text", word="x"), Y_NEW + 100) < 1.05 * error(
        model
    )


def test_an_empty_column_may_have_a_declared_distribution():
    model = al.ANOVARegressor(distributions=stats.norm()).fit(X[["b"]].assign(empty=np.nan), y)
    assert shapley(model).tolist() == pytest.approx([1, 0])


def test_a_repeated_column_shares_its_effect(model):
    twice = clone(model).fit(X.assign(c=X["b"]), y)
    assert shapley(twice)["b"] == pytest.approx(shapley(twice)["c"])
    assert error(twice, X_NEW.assign(c=X_NEW["b"])) < 1.15 * error(model)


def test_an_identifier_changes_nothing(model):
    fitted = clone(model).fit(X.assign(id=[f"row {i}" for i in X.index]), y)
    assert error(fitted, X_NEW.assign(id="another")) < 1.05 * error(model)
    assert shapley(fitted)["id"] == 0


def test_five_thousand_levels_are_not_overfitted():
    frame, target = table(9000)
    frame["many"] = [f"L{level}" for level in np.random.default_rng(5).integers(5000, size=9000)]
    model = al.ANOVARegressor().fit(frame[:8000], target[:8000])
    assert error(model, frame[8000:], target[8000:]) < 1.1 * NOISE


def test_pooled_levels_share_an_effect_with_new_ones():
    labels = pd.DataFrame({"town": ["city"] * 40 + [f"village {i}" for i in range(60)]})
    model = al.ANOVARegressor().fit(labels, (labels["town"] == "city") + y[:100] / 100)
    city, village, new = model.predict(pd.DataFrame({"town": ["city", "village 7", "new"]}))
    assert city - village == pytest.approx(1, abs=0.02) and new == village  # no village is remembered


def test_numbers_as_text_are_numbers(model):
    text = X.assign(a=[f"{value!r} " for value in X["a"]])
    np.testing.assert_array_equal(clone(model).fit(text, y).predict(X_NEW), model.predict(X_NEW))
    with pytest.raises(ValueError, match="Column 'a' holds 'n/a'"):
        model.predict(X_NEW.assign(a="n/a"))


def test_one_outlier_leaves_the_other_rows_alone(model):
    spoilt = X.copy()
    spoilt.loc[X["b"].idxmax(), "b"] = 1e12
    change = clone(model).fit(spoilt, y).predict(X) - model.predict(X)
    assert np.std(change) < 0.3 * NOISE


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(
    shift=st.sampled_from([0, -3.5, 1e4]),
    scale=st.sampled_from([1, 1e-3, 1e9]),
    target=st.sampled_from([(1e9, 1), (0, 1e-9), (5, 7)]),
    order=st.permutations(list(X)),
    seed=st.integers(0, 100),
)
def test_shift_scale_and_order_do_not_matter(model, shift, scale, target, order, seed):
    def changed(frame):
        return frame.assign(b=shift + scale * frame["b"])[order]

    rows = np.random.default_rng(seed).permutation(len(X))
    other = clone(model).fit(changed(X).iloc[rows], (target[0] + target[1] * y).iloc[rows])
    predictions = (other.predict(changed(X_NEW)) - target[0]) / target[1]
    np.testing.assert_allclose(predictions, model.predict(X_NEW), atol=1e-4)
    np.testing.assert_allclose(shapley(other)[list(X)], shapley(model), atol=1e-4)


def test_folds_do_not_depend_on_shift_scale_and_order():
    model = al.ANOVARegressor(penalty="l1", smoothness=0, **BY_HAND)
    changed = clone(model).fit(X.assign(b=3 + 7 * X["b"]).iloc[::-1, ::-1], y[::-1] + 5)
    np.testing.assert_allclose(changed.path_.errors, model.fit(X, y).path_.errors, rtol=1e-3)


def test_a_constant_target_is_predicted_and_ranks_nothing(model):
    fitted = clone(model).fit(X, np.full(len(X), 100.1))
    np.testing.assert_allclose(fitted.predict(X_NEW), 100.1)
    assert not shapley(fitted).any() and "constant" in repr(fitted.sensitivity())


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_failed_runs_are_counted(bad):
    failed = y.mask(y.index.isin([7, 20]), bad)
    with pytest.raises(ValueError, match=r"y is NaN or infinite in 2 row\(s\), first in row 7"):
        al.ANOVARegressor().fit(X, failed)
    assert error(al.ANOVARegressor(**BY_HAND).fit(X, failed, np.isfinite(failed))) < 2 * NOISE
    assert al.ANOVARegressor(**BY_HAND).fit(X, y).score(X, failed, np.isfinite(failed)) > 0.95


def test_infinite_inputs_are_counted(model):
    infinite = X.assign(a=X["a"].mask(X.index.isin([7, 20]), -np.inf))
    for call in model.predict, lambda frame: clone(model).fit(frame, y):
        with pytest.raises(ValueError, match=r"X is infinite in 2 row\(s\), first in row 7"):
            call(infinite)


@pytest.mark.parametrize(("n", "d", "trials"), [(30, 200, 1), (2, 3, 20)])
def test_few_rows_give_wide_intervals(n, d, trials):
    """Coverage holds on average over training sets, and two rows vary much from one set to the next."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(trials):
        inputs = rng.normal(size=(n + 500, d))
        target = inputs[:, 0] + rng.normal(size=n + 500)
        low, high = al.ANOVARegressor().fit(inputs[:n], target[:n]).predict_interval(inputs[n:]).T
        assert np.isfinite(high - low).all()
        covered.append((low < target[n:]) & (target[n:] < high))
    assert np.mean(covered) > 0.8


def test_columns_are_matched_by_name(model):
    np.testing.assert_array_equal(model.predict(X_NEW[["site", "b", "a"]].assign(z=1)), model.predict(X_NEW))
    for frame in X_NEW.drop(columns="b"), X_NEW.rename(columns={"b": "B"}):
        with pytest.raises(ValueError, match="lacks the column.* 'b'"):
            model.predict(frame)
    with pytest.warns(UserWarning, match="matched by position"):
        model.predict(X_NEW.to_numpy())


def test_every_coding_of_the_labels_gives_one_model():
    positive = (y > y.median()).to_numpy()
    expected = al.ANOVAClassifier().fit(X, positive).predict_proba(X_NEW)
    for labels in positive.astype(int), 2.0 * positive - 1, pd.Series(np.where(positive, "yes", "no")):
        model = al.ANOVAClassifier().fit(X, labels)
        np.testing.assert_array_equal(model.predict_proba(X_NEW), expected)
        assert np.mean(model.predict(X) == labels) > 0.9
    swapped = al.ANOVAClassifier().fit(X, np.where(positive, "high", "low"))
    np.testing.assert_allclose(swapped.predict_proba(X_NEW)[:, ::-1], expected, atol=1e-6)
    with pytest.raises(ValueError, match="one class only"):
        al.ANOVAClassifier().fit(X, ["yes"] * len(X))


def test_rare_positives_get_calibrated_probabilities():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(6000, 3))
    truth = special.expit(inputs[:, 0] - 5.1)
    found = al.ANOVAClassifier().fit(inputs, rng.uniform(size=6000) < truth).predict_proba(inputs)[:, 1]
    for part in inputs[:, 0] > 1, inputs[:, 0] <= 1:
        assert found[part].mean() == pytest.approx(truth[part].mean(), rel=0.4)


def test_weights_are_repeats(model):
    w = np.random.default_rng(0).integers(4, size=len(X))
    repeated = clone(model).fit(X.loc[X.index.repeat(w)], y.repeat(w))
    weighted = clone(model).fit(X, y, w)
    np.testing.assert_allclose(weighted.predict(X_NEW), repeated.predict(X_NEW))
    np.testing.assert_allclose(weighted.predict_interval(X_NEW), repeated.predict_interval(X_NEW))
    small = clone(model).fit(X, y, np.full(len(X), 1 / 1024))
    np.testing.assert_allclose(small.predict(X_NEW), model.predict(X_NEW))
    with pytest.raises(ValueError, match="sample_weight is negative"):
        clone(model).fit(X, y, w - 1)


def test_pure_noise_gives_a_nearly_constant_model():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(size=(500, 6))
    model = al.ANOVARegressor().fit(inputs, rng.normal(size=500))
    assert model.predict(inputs).std() < 0.15 and model.sensitivity().unexplained > 0.95
    assert all(len(term) == 1 for term in model.terms_)


@pytest.mark.parametrize("copies", [3, 1000])
def test_copies_of_rows_are_no_evidence(model, copies):
    """Taken for evidence, three copies of each row made the fit interpolate its noise."""
    for rounded in X, X.round(1):
        once, copied = (clone(model).fit(rounded, y, np.full(len(X), w)) for w in (1, copies))
        np.testing.assert_allclose(copied.predict_interval(X_NEW), once.predict_interval(X_NEW), atol=1e-6)
    once, copied = (al.ANOVAClassifier().fit(X, y > 1, np.full(len(X), w)) for w in (1, copies))
    np.testing.assert_allclose(copied.predict_proba(X_NEW), once.predict_proba(X_NEW), atol=1e-6)


def test_repeats_of_discrete_rows_are_evidence():
    rng = np.random.default_rng(0)
    product, prices = rng.integers(60, size=2000), rng.normal(size=60)
    for frame in pd.DataFrame({"product": pd.Categorical(product)}), pd.get_dummies(product % 10):
        target = prices[product if frame.shape[1] == 1 else product % 10]
        assert al.ANOVARegressor().fit(frame, target).score(frame, target) > 0.999
        assert al.ANOVAClassifier().fit(frame, target > 0).predict_proba(frame).max(axis=1).min() > 0.8


def test_a_given_alpha_keeps_its_meaning_under_weights():
    values, w = X[["a"]].to_numpy(), np.random.default_rng(0).integers(1, 50, len(X))
    model = al.ANOVARegressor(basis="cos", distributions="native", order=1, bandwidths=(20,), smoothness=0)
    chosen = model.fit(values, y, w).expansion_.coefficients
    alpha, F = model.alpha_, al.GroupedTransform(values, "cos", 1, (20,)).dense()
    expected = np.linalg.solve((F.T * w) @ F + alpha * np.diag(np.arange(20) > 0), (F.T * w) @ y)
    np.testing.assert_allclose(chosen, expected, atol=1e-8)
    assert np.isclose(model.path_.alphas, alpha).any()
    given = model.set_params(alpha=alpha).fit(values, y, w)
    np.testing.assert_allclose(given.expansion_.coefficients, expected, atol=1e-8)


def test_a_quantity_is_not_taken_for_classes():
    with pytest.raises(ValueError, match="use ANOVARegressor"):
        al.ANOVAClassifier().fit(X, (1e4 * y).round())


@pytest.mark.parametrize("basis", ["auto", "hermite"])
def test_effects_stay_bounded_under_an_unbounded_distribution(basis):
    model = al.ANOVARegressor(basis={"b": basis}, distributions={"b": stats.norm()}).fit(X, y)
    near, far = (model.predict(X_NEW.assign(b=b)) for b in (10, 1e300))
    assert np.isfinite(far).all() and np.array_equal(near, far)


CONTAINERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


def messy(frame):
    """With gaps, a copy, a constant and numbers as text."""
    gaps = frame["a"].mask(frame.index % 9 == 0)
    return frame.assign(a=gaps, copy=frame["b"], same=7, b=frame["b"].map(repr))


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("parameters", [{}, BY_HAND], ids=["automatic", "by hand"])
def test_the_classifier_takes_a_messy_table_in_any_container(container, parameters):
    labels, w = np.where(y > 1, "high", "low"), np.arange(len(X)) % 3
    model = al.ANOVAClassifier(**parameters).fit(container(messy(X)), labels, w)
    rows = np.random.default_rng(0).permutation(X.index.repeat(w))
    repeated = al.ANOVAClassifier(**parameters).fit(messy(X).iloc[rows], labels[rows])
    new = messy(X_NEW)
    np.testing.assert_allclose(model.predict_proba(container(new.iloc[:, ::-1])), repeated.predict_proba(new))
    assert model.score(container(new), np.where(Y_NEW > 1, "high", "low")) > 0.88
    shares = shapley(model)
    assert shares["b"] == pytest.approx(shares["copy"]) and shares["same"] < 1e-12

    def chances(**columns):
        return np.asarray(model.predict_proba(container(new.assign(**columns))))

    np.testing.assert_allclose(
        chances(copy=1e6), chances(copy=model.columns_[new.columns.get_loc("copy")].bounds[1])
    )
    with pytest.warns(UserWarning, match="Column 'site'"):
        np.testing.assert_allclose(chances(site="z"), chances(site=np.nan))
    identified = clone(repeated).fit(container(X.assign(id=[f"row {i}" for i in X.index])), labels)
    assert shapley(identified)["id"] == 0
    with pytest.raises(ValueError, match="lacks the column.* 'a'"):
        model.predict(container(new.drop(columns="a")))
    with pytest.raises(ValueError, match=r"X is infinite in 2 row\(s\), first in row 150"):
        model.fit(container(X.assign(a=X["a"].mask(X.index.isin([150, 290]), np.inf))), labels)


def test_a_classifier_of_noise_claims_nothing():
    rng = np.random.default_rng(0)
    for n, d in (500, 6), (30, 200):
        model = al.ANOVAClassifier().fit(rng.normal(size=(n, d)), np.arange(n) % 2)
        assert model.predict_proba(rng.normal(size=(500, d)))[:, 1].std() < 0.15
        assert all(len(term) == 1 for term in model.terms_)


def test_the_classifier_ignores_shifts_scales_and_orders():
    def changed(frame):
        return frame.assign(b=3 + 1e6 * frame["b"]).iloc[:, ::-1]

    labels = pd.qcut(y, 3, labels=False)
    model, other = (
        al.ANOVAClassifier().fit(X, labels),
        al.ANOVAClassifier().fit(changed(X)[::-1], labels[::-1]),
    )
    np.testing.assert_allclose(other.predict_proba(changed(X_NEW)), model.predict_proba(X_NEW), atol=1e-4)
    np.testing.assert_allclose(shapley(other)[list(X)], shapley(model), atol=1e-4)
