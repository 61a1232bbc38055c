"""Indices match closed forms, keep their order and their sums, and survive hard data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import anovalit as al
from anovalit import datasets
from anovalit.interpret.bands import effect
from anovalit.interpret.dependence import Dependence
from benchmarks.indices import borehole_indices, gaussian_indices
from benchmarks.intervals import INPUTS, SHAPES, band_hits

SHARES = ["first_order", "total", "shapley"]
PAIRS = {"basis": "legendre", "order": 2, "bandwidths": (5, 3)}


def uniform_table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(-1, 1, (rows, columns)), rng.normal(size=rows)


def assert_consistent(result):
    table = result.variables
    assert table.shapley.sum() == pytest.approx(1) and table.ranking.sum() == pytest.approx(1)
    assert result.terms.sobol.sum() == pytest.approx(1)
    assert table.ge(0).all(axis=None) and table.le(1 + 1e-12).all(axis=None)
    if result.independent:
        assert (table.first_order <= table.shapley + 1e-12).all() and (
            table.shapley <= table.total + 1e-12
        ).all()
    for name in [*SHARES, "ranking"] if result.level else []:
        assert table[name].between(table[f"{name}_low"], table[f"{name}_high"]).all()


@pytest.fixture(scope="module")
def product_model():
    X, noise = uniform_table(600, 4)
    frame = pd.DataFrame(X, columns=["a", "b", "<script>c", "d:e"])
    return al.ANOVARegressor(**PAIRS).fit(frame, X[:, 0] + X[:, 1] * X[:, 2] + 0.1 * noise)


@pytest.mark.parametrize(("runs", "declared", "tolerance"), [(200, True, 1e-3), (2000, False, 0.03)])
def test_borehole(runs, declared, tolerance):
    problem = datasets.borehole()
    model = al.ANOVARegressor(distributions=problem.distributions if declared else None)
    result = model.fit(*problem.sample(runs)).sensitivity()
    assert result.independent
    np.testing.assert_allclose(result.variables[SHARES], borehole_indices(), atol=tolerance)


@pytest.mark.parametrize(
    ("slopes", "covariance"),
    [
        ([1, 0.5], [[1, 0.92], [0.92, 1]]),
        ([1, 0, 1], [[1, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 1]]),
        ([2, -1, 1, 0, 0, 0.5, 1], 0.7 ** np.abs(np.subtract.outer(range(7), range(7)))),
        (np.cos(range(11)), 0.5 ** np.abs(np.subtract.outer(range(11), range(11)))),
    ],
)
def test_correlated_normal_inputs_match_the_closed_form(slopes, covariance):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(len(slopes)), covariance, 6000)
    result = al.ANOVARegressor().fit(X, X @ slopes + rng.normal(0, 0.1, len(X))).sensitivity()
    assert not result.independent and "joint distribution" in result.description
    assert_consistent(result)
    np.testing.assert_allclose(
        result.variables.shapley, gaussian_indices(slopes, covariance)[:, 2], atol=0.02
    )
    np.testing.assert_allclose(result.variables[SHARES], gaussian_indices(slopes, np.cov(X.T)), atol=0.008)
    assert result.variance == pytest.approx((X @ slopes).var(), rel=0.02)


def test_joint_intervals_cover_the_closed_form():
    slopes, covariance = [1, 0, 1], [[1, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 1]]
    rng, truth, hits = np.random.default_rng(0), gaussian_indices(slopes, covariance), []
    model = al.ANOVARegressor(basis="hermite", order=1, bandwidths=(4,), smoothness=0, alpha=0.01)
    for _ in range(40):
        X = rng.multivariate_normal(np.zeros(3), covariance, 400)
        table = model.fit(X, X @ slopes + rng.normal(0, 0.5, 400)).sensitivity().variables
        low, high = (table[[f"{name}_{end}" for name in SHARES]].to_numpy() for end in ("low", "high"))
        hits.append(((low <= truth) & (truth <= high))[truth > 0.01])
    assert 0.9 <= np.mean(hits) <= 0.99


def independent_columns(kind, rng):
    if kind == "rare":
        return rng.random((300, 30)) < 0.01
    if kind == "missing":
        return np.where(rng.random((100, 6)) < 0.1, np.nan, rng.lognormal(size=(100, 6)))
    if kind == "levels":
        return rng.geometric(0.3, (200, 5))
    if kind == "many levels":
        return rng.geometric([0.02, 0.05, 0.1, 0.9, 0.97], (300, 5))
    if kind == "heavy":
        return rng.standard_cauchy((100, 20))
    return rng.normal(size={"tiny": (5, 3), "wide": (30, 60), "plain": (200, 8), "weighted": (200, 8)}[kind])


@pytest.mark.parametrize(
    "kind", ["plain", "tiny", "wide", "rare", "missing", "levels", "many levels", "heavy", "weighted"]
)
def test_independent_inputs_are_rarely_taken_for_dependent(kind):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        values = independent_columns(kind, rng).astype(float)
        weights = rng.integers(1, 20 if kind == "weighted" else 2, len(values)).astype(float)
        alarms += not Dependence.of(values, weights, ["levels" not in kind] * values.shape[1]).independent
    assert alarms <= 5


def test_dependence_of_discrete_inputs_is_found_though_equal_rows_are_merged():
    rng = np.random.default_rng(0)
    first = rng.random(4000) < 0.5
    X = np.column_stack([first, first ^ (rng.random(4000) < 0.1), rng.random(4000) < 0.5])
    result = al.ANOVARegressor().fit(X, X[:, 0] * 1.0).sensitivity()
    assert not result.independent
    np.testing.assert_allclose(result.variables.shapley, [0.68, 0.32, 0], atol=0.02)


def test_the_same_column_twice():
    X, noise = uniform_table(1500, 3)
    X[:, 1] = X[:, 0]
    shapley = al.ANOVARegressor().fit(X, X[:, 0] * X[:, 2] + 0.01 * noise).sensitivity().variables.shapley
    assert shapley[0] == shapley[1]
    np.testing.assert_allclose(shapley, [1 / 6, 1 / 6, 2 / 3], atol=0.01)


@pytest.mark.parametrize("independent", [True, False])
@pytest.mark.parametrize("parameters", [{}, PAIRS], ids=["automatic", "by hand"])
def test_constant_and_empty_columns_have_no_importance(parameters, independent):
    X, noise = uniform_table(200, 4)
    X[:, 1], X[:, 3] = 7.3, np.nan
    model = al.ANOVARegressor(**parameters).fit(X, 100 + X[:, 0] + X[:, 2] + 0.1 * noise)
    result = model.sensitivity(independent=independent)
    assert_consistent(result)
    np.testing.assert_allclose(result.variables.loc[[1, 3]], 0, atol=1e-12)


@pytest.mark.parametrize("dependent", [False, True])
def test_shifts_scales_and_orders_leave_the_indices_alone(dependent):
    X, noise = uniform_table(300, 3)
    X[:, 1] += dependent * X[:, 0]
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.1 * noise

    def indices(X, y):
        return al.ANOVARegressor().fit(X, y).sensitivity().variables[SHARES].to_numpy()

    expected = indices(X, y)
    np.testing.assert_allclose(indices(X * [1e6, 1, 1e-6] + [0, 1e3, 0], y + 1e9), expected, atol=1e-4)
    np.testing.assert_allclose(indices(X[::-1, ::-1], y[::-1] * 1e-9)[::-1], expected, atol=1e-4)


def test_weights_count_as_repeated_rows():
    X, noise = uniform_table(150, 3)
    y, weights = X[:, 0] + X[:, 1] * X[:, 2] + 0.1 * noise, np.arange(150) % 4
    weighted = al.ANOVARegressor(**PAIRS).fit(X, y, weights).sensitivity()
    repeated = al.ANOVARegressor(**PAIRS).fit(X.repeat(weights, 0), y.repeat(weights)).sensitivity()
    assert weighted.independent
    pd.testing.assert_frame_equal(weighted.variables, repeated.variables)


@pytest.mark.parametrize("independent", ["auto", False])
@pytest.mark.parametrize("parameters", [{}, PAIRS], ids=["automatic", "by hand"])
def test_a_constant_target_ranks_nothing_and_says_why(parameters, independent):
    model = al.ANOVARegressor(**parameters).fit(uniform_table(50, 3)[0], np.full(50, 0.3))
    result = model.sensitivity(independent=independent)
    assert result.variance == 0 and (result.variables == 0).all(axis=None)
    assert "target is constant" in repr(result) and "<table" not in result._repr_html_()


def test_pure_noise_is_left_unexplained():
    result = al.ANOVARegressor().fit(*uniform_table(400, 5)).sensitivity()
    assert result.unexplained > 0.95 and result.variance < 0.05 and (result.terms.order == 1).all()
    assert "may be noise" in result.description or "model is constant" in result.description


def test_few_rows_and_many_columns_get_wide_intervals():
    X, noise = uniform_table(30, 200)
    result = al.ANOVARegressor().fit(X, 3 * X[:, 0] + 2 * X[:, 1] + noise).sensitivity()
    assert_consistent(result)
    for j, truth in enumerate([9 / 13, 4 / 13]):
        assert result.variables.shapley_low[j] < truth < result.variables.shapley_high[j]
    assert result.variables.shapley_high[0] - result.variables.shapley_low[0] > 0.2


@pytest.mark.parametrize("independent", ["auto", False])
def test_two_rows_give_no_confident_ranking(independent):
    model = al.ANOVARegressor().fit([[0.0, 1.0], [1.0, 3.0]], [0.0, 1.0])
    result = model.sensitivity(independent=independent)
    assert result.variance == 0 or (result.variables.shapley_high - result.variables.shapley_low).min() > 0.3


def test_few_runs_and_a_weak_input():
    X, noise = uniform_table(25, 3)
    result = al.ANOVARegressor().fit(X, X[:, 0] * (1 + X[:, 1]) + 0.02 * X[:, 2] + 0.01 * noise).sensitivity()
    assert result.independent
    assert_consistent(result)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 999),
    rows=st.integers(8, 120),
    columns=st.integers(1, 4),
    basis=st.sampled_from(["cos", "per", "hermite", "chui2"]),
    order=st.integers(1, 3),
    independent=st.booleans(),
)
def test_indices_sum_to_one_and_keep_their_order(seed, rows, columns, basis, order, independent):
    X, noise = uniform_table(rows, columns, seed)
    y = np.exp(X.sum(axis=1)) + 0.1 * noise
    X[:, -1] = np.where(noise > 1, np.nan, X[:, -1].round(seed % 3))
    model = al.ANOVARegressor(basis=basis, order=order, bandwidths=(4,) * order, alpha=0.1).fit(X, y)
    assert_consistent(model.sensitivity(independent=independent))


def test_shap_values_average_over_the_product_of_the_marginals():
    X, noise = uniform_table(30, 2)  # a column of more values does not keep them
    frame = pd.DataFrame(
        {"x": np.where(noise > 1, np.nan, X[:, 0]), "kind": np.digitize(X[:, 1], [0, 0.5]).astype(str)}
    )
    model = al.ANOVARegressor(**PAIRS, alpha=0.01).fit(frame, np.exp(X.sum(axis=1)))
    table = model.predict(frame[["x"]].merge(frame[["kind"]], how="cross")).reshape(30, 30)
    first = (table.mean(axis=1) - table.mean() + np.diag(table) - table.mean(axis=0)) / 2
    expected = np.column_stack([first, np.diag(table) - table.mean() - first])
    np.testing.assert_allclose(model.shap_values(frame), expected, atol=1e-8)
    first_order = np.array([table.mean(axis=1).var(), table.mean(axis=0).var()]) / table.var()
    np.testing.assert_allclose(
        model.sensitivity(independent=True).variables.first_order, first_order, atol=1e-10
    )


@pytest.mark.parametrize("independent", [True, False])
def test_groups(product_model, independent):
    groups = {"pair": ["b", "<script>c"], "first": ["a"]}
    result = product_model.sensitivity(groups=groups, independent=independent)
    assert list(result.groups.columns) == list(result.variables.columns)
    np.testing.assert_allclose(result.groups[SHARES], [[0.25] * 3, [0.75] * 3], atol=0.04)
    with pytest.raises(ValueError, match="'b' is in the groups 'x' and 'y'"):
        product_model.sensitivity(groups={"x": ["a", "b"], "y": ["b"]})


def test_other_distributions(product_model):
    result = product_model.sensitivity(distributions={"b": stats.uniform(0, 1), "a": stats.norm(0, 0.3)})
    variances = result.terms.variance[["a", "<script>c", "b:<script>c"]]
    np.testing.assert_allclose(variances, [0.09, 1 / 12, 1 / 36], rtol=0.1)
    with pytest.raises(ValueError, match="'a' has .* well outside the data"):
        product_model.sensitivity(distributions={"a": stats.norm()})
    with pytest.raises(ValueError, match="independent=False"):
        product_model.sensitivity(distributions={"a": stats.uniform()}, independent=False)


def test_a_huge_orthonormal_basis_needs_no_gram_matrix():
    X = np.arange(2**15)[:, None] / 2**15
    model = al.ANOVARegressor(
        basis="per", distributions="native", order=1, bandwidths=(30_001,), alpha=1e-6, smoothness=0
    )
    model.fit(X, np.sin(2 * np.pi * 10_000 * X[:, 0]))
    assert model.sensitivity().variance == pytest.approx(0.5)
    np.testing.assert_allclose(model.shap_values(np.array([[1 / 40_000], [np.nan]])), [[1], [0]], atol=1e-5)


def test_names_stay_text(product_model):
    result = product_model.sensitivity(groups={"<img>": ["a"]})
    assert '"d:e"' in result.terms.index and "<script>c" in repr(result)
    assert "<script>" not in result._repr_html_() and "<img>" not in result._repr_html_()


@pytest.mark.parametrize("options", [{"level": 95}, {"independent": "yes"}, {"groups": {"none": []}}])
def test_bad_options_are_refused(product_model, options):
    with pytest.raises(ValueError, match="level must|independent must|is empty"):
        product_model.sensitivity(**options)


@pytest.mark.parametrize("independent", [True, False])
def test_intervals_are_absent_without_a_posterior(independent):
    X, noise = uniform_table(200, 3)
    model = al.ANOVARegressor(**PAIRS, penalty="group_lasso", alpha=5.0).fit(
        X, X[:, 0] + X[:, 1] + 0.1 * noise
    )
    result = model.sensitivity(independent=independent)
    assert list(result.variables.columns) == [*SHARES, "ranking"] and "no intervals" in result.description
    assert effect(model.fit_, (0,), [np.zeros(1)])[1:] == (None, None)
    assert_consistent(result)


@pytest.mark.parametrize("independent", [True, False])
def test_classes_have_indices_of_their_own(independent):
    X, _ = uniform_table(1500, 3)
    scores = 3 * np.column_stack([X[:, 0], -X[:, 0] + X[:, 1], -X[:, 1]])
    labels = np.array(list("uvw"))[
        (scores + np.random.default_rng(1).gumbel(size=scores.shape)).argmax(axis=1)
    ]
    model = al.ANOVAClassifier(basis="legendre", order=1, bandwidths=(3,)).fit(X, labels)
    whole = model.sensitivity(independent=independent)
    parts = [model.sensitivity(independent=independent, label=label) for label in "uvw"]
    assert_consistent(whole)
    assert whole.variance == pytest.approx(sum(part.variance for part in parts))
    assert parts[0].variables.shapley[0] > 0.95 and parts[2].variables.shapley[1] > 0.95
    spreads = model.contributions(X, label="v").var()
    np.testing.assert_allclose(parts[1].variables.shapley, spreads / spreads.sum(), atol=0.02)


def test_an_effect_follows_the_order_of_its_inputs(product_model):
    across, up = np.array([-0.5, 0.5]), np.array([-0.8, 0, 0.8])
    values, low, high = effect(product_model.fit_, (2, 1), [across, up])
    np.testing.assert_allclose(values, np.outer(across, up), atol=0.08)
    np.testing.assert_allclose(values.T, effect(product_model.fit_, (1, 2), [up, across], None)[0])
    assert (low < values).all() and (values < high).all()


def test_bands_hold_the_true_effect_on_few_rows():
    hits = [band_hits(INPUTS[seed % 3], SHAPES[seed % 4], 100, 0.5, seed)[0] for seed in range(48)]
    assert 0.92 < np.mean(hits) < 0.99


def test_replicated_runs_are_not_taken_for_dependence():
    X, noise = uniform_table(50, 5)[0].repeat(10, axis=0), uniform_table(500, 1)[1]
    result = al.ANOVARegressor().fit(X, 3 * X[:, 0] + X[:, 1] + 0.3 * noise).sensitivity()
    assert result.independent
    np.testing.assert_allclose(result.variables.shapley, [0.9, 0.1, 0, 0, 0], atol=0.04)


@pytest.mark.parametrize("kind", ["total", "shares", "indicators"])
def test_dependence_that_no_pair_shows_is_found(kind):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(80, 30))
    X = {
        "total": np.c_[parts.sum(axis=1), parts],
        "shares": rng.dirichlet(np.ones(40), 300),
        "indicators": np.c_[np.eye(30)[rng.integers(30, size=300)], rng.normal(size=300)],
    }[kind]
    result = al.ANOVARegressor().fit(X, X[:, 0] / X[:, 0].std() + rng.normal(0, 0.1, len(X))).sensitivity()
    assert not result.independent and result.variables.shapley[0] < 0.99
    if kind == "total":
        assert result.variables.total[0] < 0.2  # the parts know all that it knows


def test_a_town_gets_credit_for_the_effect_of_its_region():
    X, noise = uniform_table(2000, 1)
    town = np.random.default_rng(1).integers(200, size=2000)
    frame = pd.DataFrame({"town": pd.Categorical(town), "region": pd.Categorical(town % 40), "x": X[:, 0]})
    result = al.ANOVARegressor().fit(frame, np.sin(town % 40) + 0.1 * noise).sensitivity()
    np.testing.assert_allclose(result.variables.shapley, [0.5, 0.5, 0], atol=0.02)


def test_many_dependent_inputs_in_pairs():
    """In 60 unrelated pairs, the effects are those of each pair by itself, whatever the order of arrival."""
    rng, slopes = np.random.default_rng(0), np.r_[np.ones(8), np.zeros(52)]
    first = rng.normal(size=(4000, 60))
    X = np.c_[first, 0.8 * first + 0.6 * rng.normal(size=first.shape)]
    model = al.ANOVARegressor(basis="hermite", terms=range(8), bandwidths=(4,), smoothness=0, alpha=0.01)
    table = model.fit(X, first @ slopes + rng.normal(0, 0.1, 4000)).sensitivity().variables
    np.testing.assert_allclose(table.shapley, np.r_[0.68 * slopes, 0.32 * slopes] / 8, atol=0.009)
    np.testing.assert_allclose(table.total, np.r_[0.36 * slopes, 0 * slopes] / 8, atol=0.005)


def test_intervals_from_forty_noisy_runs_cover_the_truth():
    """From the posterior alone, they covered 0.8."""
    hits = []
    for problem, noise in (datasets.ishigami(), 0.5), (datasets.sobol_g(), 0.1):
        truth = problem.variables[SHARES].to_numpy()
        for seed in range(100, 125):
            model = al.ANOVARegressor(distributions=problem.distributions)
            table = model.fit(*problem.sample(40, noise, seed)).sensitivity().variables
            low, high = (table[[f"{name}_{end}" for name in SHARES]].to_numpy() for end in ("low", "high"))
            hits.append(((low <= truth) & (truth <= high))[truth > 0.01].mean())
    assert np.mean(hits) > 0.88


def test_a_declared_distribution_far_beyond_the_runs_is_refused():
    X = uniform_table(100, 2)[0] + 5
    model = al.ANOVARegressor(distributions={1: stats.uniform(4, 6)}).fit(X, X.prod(axis=1))
    with pytest.raises(ValueError, match="column 1 has 6.% of its mass well outside"):
        model.sensitivity()
    assert "as declared, or else" in model.sensitivity(distributions={1: stats.uniform(4, 2)}).description
