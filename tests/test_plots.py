"""The plots show the model's own numbers, in the data's units, and stay readable."""

import subprocess
import sys
from io import BytesIO
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot, rc_context
from matplotlib.figure import Figure
from scipy import stats

import anovalit as al
from anovalit.datasets import borehole, friedman1

ODD = ["$x_1^$", "<script>alert(1)</script>", "=1+1", "_hidden", "a$b", r"c\$d$"]


def blank():
    return Figure(layout="constrained")


def texts(figure):
    """What a reader sees, taken from the rendered figure."""
    buffer = BytesIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg")
    return [
        "".join(node.itertext()) for node in ElementTree.fromstring(buffer.getvalue()).findall(".//{*}text")
    ]


def plain(**settings):
    return al.ANOVARegressor(
        **{"basis": "legendre", "order": 2, "bandwidths": (5, 3), "smoothness": 1} | settings
    )


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 1500
    X = pd.DataFrame(
        {
            "dose": rng.uniform(100, 300, n),
            "site": rng.choice(["east", "north", "west"], n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, n), "D"),
        }
    )
    X["age"] = X.dose / 5 + rng.uniform(0, 20, n)
    y = X.dose / 100 + (X.site == "west") * X.age / 30 + (X.day > "2021") + rng.normal(0, 0.3, n)
    X.loc[:99, "age"] = np.nan
    return X, y.rename("response")


@pytest.fixture(scope="module")
def model(table):
    return plain(order=3, bandwidths=(5, 3, 2)).fit(*table)


def test_the_root_package_loads_views_only_on_demand():
    code = (
        "import sys, anovalit as al; assert not {'matplotlib', 'ipywidgets'} & set(sys.modules); "
        "al.report, al.plot.effects; assert not {'matplotlib.pyplot', 'ipywidgets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert {"plot", "explore", "report"} <= set(dir(al)) and not hasattr(al, "plots")


def test_bars_and_intervals_are_the_indices(model):
    indices = model.sensitivity(level=0.8).variables.sort_values("shapley", ascending=False)
    ax = al.plot.importance(model, level=0.8, ax=blank())
    assert [text.get_text() for text in ax.get_yticklabels()] == list(indices.index)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], indices["shapley"])
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, indices[["shapley_low", "shapley_high"]])
    assert "80% interval" in texts(ax.figure) and ax.get_title("right").startswith("dependent")


def test_groups_are_drawn_from_ready_indices(model):
    ax = al.plot.importance(model.sensitivity(groups={"patient": ["dose", "age"]}), "groups", ax=blank())
    assert "patient" in texts(ax.figure)


def test_effects_are_the_contributions_in_the_datas_units(table, model):
    X, _ = table
    dose, site, day, age = al.plot.effects(model, list(X), ax=blank())
    contributions = model.contributions(X)
    for ax, name, places in [(dose, "dose", X.dose), (day, "day", dates.date2num(X.day))]:
        np.testing.assert_allclose(np.interp(places, *ax.lines[1].get_data()), contributions[name], atol=2e-3)
    levels = contributions["site"].groupby(X.site).mean()
    assert [text.get_text() for text in site.get_xticklabels()] == list(levels.index)
    np.testing.assert_allclose(site.lines[1].get_ydata(), levels)
    np.testing.assert_allclose(age.lines[2].get_ydata(), contributions["age"][0])
    assert {"2021", "missing", "effect on response"} <= set(texts(dose.figure))


def test_a_surface_is_the_term_and_is_grey_without_data(table, model):
    ax = al.plot.interaction(model, ("age", "dose"), ax=blank())
    surface, corners = ax.collections[0].get_array(), ax.collections[0].get_coordinates()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "dose")
    assert surface.mask[0, -1] and surface.mask[-1, 0] and not surface.mask.diagonal().any()
    age, dose = (corners[20, 30] + corners[21, 31]) / 2
    row = table[0].iloc[[0]].assign(age=age, dose=dose)
    assert surface[20, 30] == pytest.approx(model.contributions(row)["dose:age"].iloc[0])


def test_an_input_of_few_values_makes_lines_of_the_term(table, model):
    ax = al.plot.interaction(model, ("site", "age"), ax=blank())
    age, west = ax.lines[5].get_data()  # after the zero line, each level has a line and a missing value
    rows = table[0].iloc[[0] * len(age)].assign(age=age, site="west")
    assert ax.get_xlabel() == "age" and ax.get_legend().get_texts()[2].get_text() == "west"
    assert np.ma.count(west) > 60 and np.ma.allclose(west, model.contributions(rows)["site:age"])


def test_the_gaps_between_whole_numbers_are_not_shown_as_gaps_in_the_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"count": rng.binomial(60, 0.5, 4000), "dose": rng.random(4000)})
    surface = al.plot.interaction(plain().fit(X, X["count"] * X.dose), ax=blank()).collections[0].get_array()
    assert not surface.mask.all(axis=0).any()


def test_rounding_error_is_not_magnified_into_an_effect():
    X = pd.DataFrame([(a, b, c) for a in (1, 2, 50) for b in (0, 1) for c in (0, 1)] * 3, columns=[*"abc"])
    model = plain(terms=[("a", "b", "c")], order="auto", bandwidths=(2, 2, 2), alpha=1.0)
    model.fit(X, (X - X.mean()).prod(axis=1))
    assert "no interaction" in texts(al.plot.interaction(model, ("a", "b"), ax=blank()).figure)[0]
    (ax,) = al.plot.effects(model, "a", ax=blank())
    assert np.ptp(ax.get_ylim()) > 1
    assert [text.get_text() for text in ax.get_xticklabels()] == ["1", "2", "50"]


def test_slices_hold_the_other_inputs(table, model):
    term = ("dose", "day", "site")
    slices = al.plot.interaction(model, term, ax=blank())
    west = al.plot.interaction(model, term, at={"site": "west"}, ax=blank())
    assert [ax.get_title("right") for ax in slices] == ["site = east", "site = north", "site = west"]
    np.testing.assert_allclose(west.collections[0].get_array(), slices[2].collections[0].get_array())
    assert not np.allclose(west.collections[0].get_array(), slices[0].collections[0].get_array())


@pytest.mark.parametrize("by", ["variables", "terms"])
def test_the_waterfall_ends_at_the_prediction(table, model, by):
    X, _ = table
    for row in (X.iloc[0], X.iloc[[0], ::-1], X.iloc[0].to_dict()):
        ax = al.plot.explain(model, row, by, top=3, ax=blank())
        np.testing.assert_allclose(ax.lines[0].get_xdata(), [model.intercept_, model.predict(X[:1])[0]])


def test_the_waterfall_tells_long_levels_apart_and_skips_unused_inputs():
    X = pd.DataFrame({"site": [f"District of {name} upon the river" for name in ("Alba", "Zeta")] * 20})
    model = al.ANOVARegressor(terms=[("site",)]).fit(X.assign(unused=range(40)), [0.0, 1.0] * 20)
    _, step, _ = al.plot.explain(model, {"site": X.site[1], "unused": 1}, ax=blank()).get_yticklabels()
    assert "Zeta" in step.get_text()


def test_names_and_levels_stay_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((400, len(ODD))), columns=ODD)
    y = (X.sum(axis=1) + 4 * (X[ODD[0]] - 0.5) * (X[ODD[1]] - 0.5)).rename("$y^$")
    X["$kind$"] = rng.choice(["$a^$", "$5 or $6"], 400)
    model = plain().fit(X, y + (X["$kind$"] == "$a^$"))
    plots = {
        "importance": (),
        "effects": (),
        "network": (),
        "explain": (X.iloc[0],),
        "spectrum": (ODD,),
        "path": (),
    }
    for name, arguments in plots.items():
        getattr(al.plot, name)(model, *arguments, ax=(figure := blank()))
        shown = "\n".join(texts(figure))
        assert [odd for odd in ODD if odd[:9] not in shown] == [], name
    al.plot.interaction(plain().fit(X, y), (ODD[0], "$kind$"), ax=(figure := blank()))
    assert {ODD[0], "$kind$", "$a^$", "$5 or $6", "effect on $y^$"} <= set(texts(figure))


def test_fifty_long_names_neither_overlap_nor_leave_the_figure():
    rng = np.random.default_rng(0)
    names = [f"mean concentration of compound {j} in the outflow of the second reactor" for j in range(50)]
    X = pd.DataFrame(rng.random((400, 50)), columns=names)
    model = plain(order=1, bandwidths=(3,)).fit(X, X @ np.linspace(1, 2, 50))
    views = [
        (al.plot.importance(model, top=None, ax=blank()), 50),
        (al.plot.importance(model, ax=blank()), 21),
        (al.plot.explain(model, X.iloc[0], ax=blank()), 15),
    ]
    groups = [(ax.get_yticklabels(), count) for ax, count in views]
    groups += [([ax.xaxis.label for ax in al.plot.effects(model, ax=blank())], 12)]
    groups += [(al.plot.network(model, top=None, ax=blank()).texts, 50)]
    for labels, count in groups:
        figure = labels[0].figure
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in labels]
        assert len({label.get_text() for label in labels}) == count
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_awkward_columns_are_drawn():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "outlier": np.r_[1e12, rng.random(599)],
            "many": rng.integers(0, 40, 600).astype(str).astype(object) + "th",
            "flag": rng.random(600) < 0.5,
            "rare": np.r_[np.zeros(590), np.arange(10.0)],
            "constant": 7.0,
            "empty": np.nan,
        }
    )
    model = al.ANOVARegressor().fit(X, X.outlier.clip(0, 1) + X.flag + rng.normal(0, 0.1, 600))
    axes = al.plot.effects(model, list(X), ax=blank())
    assert axes[0].get_xlim()[1] < 1.1
    assert {"(16 strongest of 40)", "True", "7", "missing"} <= set(texts(axes[0].figure))


def test_a_declared_distribution_is_shown_where_it_has_mass():
    problem = borehole()
    model = plain(distributions=problem.distributions).fit(*problem.sample(200))
    (ax,) = al.plot.effects(model, 0, ax=blank())
    np.testing.assert_allclose(
        ax.lines[1].get_xdata()[[0, -1]], stats.norm(0.1, 0.0161812).ppf([0.001, 0.999])
    )
    assert ax.get_xlabel() == "x0"


def test_a_declared_count_is_shown_at_whole_numbers():
    X = np.random.default_rng(0).poisson(30, (200, 1))
    (ax,) = al.plot.effects(plain(distributions=stats.poisson(30)).fit(X, np.sqrt(X[:, 0])), ax=blank())
    assert set(np.diff(ax.lines[1].get_xdata())) == {1}


def test_no_interval_is_drawn_where_there_is_none():
    model = plain(penalty="l1", alpha=1.0).fit(*friedman1(5).sample(200))
    assert model.fit_.draws is None
    assert not al.plot.importance(model, ax=blank()).collections
    assert not al.plot.effects(model, 0, ax=blank())[0].collections


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c"]])
def test_classifiers(table, classes):
    X, y = table
    model = al.ANOVAClassifier(basis="legendre", order=2, bandwidths=(3, 2), alpha=1e-3, smoothness=0)
    model.fit(X, pd.qcut(y, len(classes), labels=classes))
    scores = model.decision_function(X[:1])[0]
    for label, score in zip(classes, scores) if len(classes) > 2 else [("yes", scores)]:
        ax = al.plot.explain(model, X.iloc[0], label=label, ax=blank())
        assert ax.lines[0].get_xdata()[-1] == pytest.approx(score) and ax.get_xlabel().endswith(f"= {label}")
        (site,) = al.plot.effects(model, "site", label=label, scale="link", ax=blank())
        expected = model.contributions(X, label=label)["site"].groupby(X.site).mean()
        np.testing.assert_allclose(site.lines[1].get_ydata(), expected)
    assert al.plot.importance(model, ax=blank()).patches and al.plot.spectrum(model, ax=blank()).lines
    if len(classes) > 2:
        with pytest.raises(ValueError, match="label="):
            al.plot.effects(model, scale="link", ax=blank())


def test_calibration_and_residuals_of_given_rows_are_their_means_and_quantiles(table, model):
    X, y = table
    predicted, observed = al.plot.calibration(model, X, y + 1, ax=blank()).lines[1].get_data()
    assert len(predicted) > 8 and np.allclose(observed - predicted, 1, atol=0.15)
    np.testing.assert_allclose(*al.plot.calibration(model, ax=blank()).lines[1].get_data(), atol=0.15)
    for rows in (), (X, y):
        ax = al.plot.residuals(model, *rows, ax=blank())
        ends = np.median(np.array(ax.collections[0].get_segments())[..., 1], axis=0)
        np.testing.assert_allclose(ends, np.quantile(y - model.predict(X), [0.05, 0.95]), atol=0.06)
    assert len(ax.collections[-1].get_offsets()) == 1500 and "1,500 given rows" in ax.get_title("right")


def test_a_classifiers_interaction_and_calibration_are_probabilities(table):
    X, y = table[0][["dose", "site"]], np.where(table[1] > 3, "high", "low")
    model = al.ANOVAClassifier(basis="legendre", order=2, bandwidths=(3, 2), alpha=1e-3, smoothness=0).fit(
        X, y
    )
    dose, west = al.plot.interaction(model, ("dose", "site"), label="high", ax=blank()).lines[3].get_data()
    expected = model.predict_proba(pd.DataFrame({"dose": dose, "site": "west"}))[:, 0]
    assert np.ma.count(west) > 60 and np.ma.allclose(west, expected)
    predicted, observed = al.plot.calibration(model, X, y, label="high", ax=blank()).lines[1].get_data()
    assert predicted.max() > 0.8 and np.allclose(predicted, observed, atol=0.15)
    with pytest.raises(ValueError, match="'HIGH', which is none of"):
        al.plot.calibration(model, X, np.char.upper(np.sort(y)))
    with pytest.raises(ValueError, match="see al.plot.calibration"):
        al.plot.residuals(model)


def test_a_constant_model_says_so(table):
    model = al.ANOVARegressor().fit(table[0], np.full(1500, 100.0))
    for plot in (al.plot.importance, al.plot.effects, al.plot.network, al.plot.interaction, al.plot.spectrum):
        plot(model, ax=(figure := blank()))
        assert texts(figure)[0].startswith(("The model is constant", "The model has no interaction"))
    assert al.plot.explain(model, table[0].iloc[0], ax=blank()).lines[0].get_xdata() == pytest.approx(100)


def test_given_axes_are_used_and_otherwise_pyplot_makes_one_figure(model):
    axes, before = Figure().subplots(2, 2), pyplot.get_fignums()
    assert al.plot.network(model, ax=axes[0, 0]) is axes[0, 0]
    assert list(al.plot.effects(model, top=2, ax=axes[1])) == list(axes[1])
    assert pyplot.get_fignums() == before
    figure = al.plot.path(model)[0].figure
    assert pyplot.get_fignums() == [*before, figure.number]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: al.plot.effects(m, ["does"]), "'does', which is not a column"),
        (lambda m, X: al.plot.effects(m, ax=Figure().subplots()), "4 panels, but ax holds 1"),
        (lambda m, X: al.plot.importance(m, top=0), "top is a positive"),
        (lambda m, X: al.plot.importance(m, "groups"), "no groups"),
        (lambda m, X: al.plot.interaction(m, ["dose"]), "needs two inputs"),
        (lambda m, X: al.plot.interaction(m, ["dose", "dose"]), "none twice"),
        (lambda m, X: al.plot.residuals(m, X), "both X and y"),
        (lambda m, X: al.plot.residuals(m, X, X.age), "none that is missing"),
        (lambda m, X: al.plot.calibration(m, X, X.dose[:5]), "inconsistent numbers"),
        (lambda m, X: al.plot.explain(m, X), "One row is needed"),
        (lambda m, X: al.plot.path(plain(alpha=1.0).fit(X, X.dose)), "no λ path"),
        (lambda m, X: al.plot.effects(al.ANOVARegressor()), "not fitted"),
    ],
)
def test_mistakes_are_named(table, model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model, table[0])
