"""Effects, plots, the explorer and the report on data that are hard to show."""

import pickle
import re
import warnings
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import anovalit as al
from anovalit.inputs.axes import Axis

QUICK = {"basis": "legendre", "order": 2, "bandwidths": (5, 3), "smoothness": 1, "alpha": 0.01}


def blank():
    return Figure(layout="constrained")


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def written(model, folder, **options):
    return al.report(model, folder / "report.html", **options).read_text(encoding="utf-8")


def figures(html):
    return [b64decode(data).decode() for data in re.findall(r'base64,([^"]+)"', html)]


def widgets(widget, kind):
    if type(widget).__name__ == kind:
        yield widget
    for child in getattr(widget, "children", ()):
        yield from widgets(child, kind)


@pytest.fixture(scope="module")
def costs():
    rng, n = np.random.default_rng(0), 2000
    X = pd.DataFrame(
        {"size": rng.uniform(1, 5, n), "plan": rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])}
    )
    X["age"] = X["size"] * 8 + rng.uniform(0, 20, n)
    mean = 100 * np.exp(
        X["size"] / 2 + X.plan.map({"a": 0, "b": np.log(2), "c": -1}) * (0.5 + X.age / 70) + X.age / 200
    )
    y = (mean * rng.gamma(50, 1 / 50, n)).rename("cost")
    X.loc[:99, "age"] = np.nan
    return X, al.ANOVARegressor(loss="gamma").fit(X, y)


def test_the_table_of_an_effect(costs):
    X, model = costs
    plan, age = model.effect("plan", scale="link"), model.effect(["age"], level=0.5)
    assert list(plan) == ["effect", "low", "high", "share"] and plan.index.name == "plan"
    np.testing.assert_allclose(
        plan.effect, model.contributions(X, scale="link")["plan"].groupby(X.plan).mean()
    )
    np.testing.assert_allclose(plan.share, X.plan.value_counts(normalize=True)[plan.index])
    np.testing.assert_allclose(model.effect("plan").effect, model.intercept_ * np.expm1(plan.effect))
    assert age.index.min() <= X.age.min() and X.age.max() <= age.index.max() and np.isnan(age.index[-1])
    assert age.share.sum() == pytest.approx(1) and age.share.iloc[-1] == pytest.approx(0.05)
    wider = model.effect("age")
    assert (wider.low < age.low).all() and (age.low < age.effect).all() and (age.high < wider.high).all()


def test_the_table_of_an_interaction_has_the_joint_shares(costs):
    X, _ = costs
    model = al.ANOVARegressor(**QUICK).fit(X, X["size"] * X.age.fillna(30))
    table = model.effect(("age", "size")).reset_index()
    row = table.iloc[[3000]].assign(plan="a")
    assert row.effect.item() == pytest.approx(model.contributions(row[list(X)])["size:age"].item())
    for region in "age < 30 and size < 2.5", "age > 50 and size < 2", "age != age":
        assert table.query(region).share.sum() == pytest.approx(X.eval(region).mean(), abs=0.02)
    absent = model.effect(("age", "size", "plan"))
    assert (
        not absent.effect.any() and absent.low.isna().all() and absent.index.names == ["age", "size", "plan"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ages",), "'ages', which is not a column"),
        ((("age", "age"),), "twice"),
        (((),), "names no column"),
        (("age", 95), "level must"),
        (("age", 0.9, None, "probability"), "scale must"),
    ],
)
def test_mistakes_in_asking_for_an_effect_are_named(costs, arguments, message):
    with pytest.raises(ValueError, match=message):
        costs[1].effect(*arguments)


def test_a_log_link_is_drawn_as_factors(costs, tmp_path):
    X, model = costs
    (ax,) = al.plot.effects(model, "size", ax=blank())
    table = model.effect("size", scale="link")
    np.testing.assert_allclose(ax.lines[1].get_data(), [table.index, np.exp(table.effect)])
    assert ax.get_yscale() == "log" and "×1" in ticks(ax.yaxis) and ax.get_ylabel() == "factor on cost"
    assert al.plot.effects(model, "size", scale="link", ax=blank())[0].get_ylabel() == "effect on log(cost)"
    ax = al.plot.interaction(model, ("age", "plan"), ax=blank())
    line = np.exp(model.effect(("plan", "age"), scale="link").effect["a"].to_numpy()[:-1])
    assert np.ma.allclose(ax.lines[1].get_ydata(), line)
    ax = al.plot.explain(model, X.iloc[200], ax=blank())
    np.testing.assert_allclose(ax.lines[0].get_xdata(), [model.intercept_, model.predict(X[200:201])[0]])
    factors = [float(text.get_text()[1:]) for text in ax.texts[1:-1]]
    assert np.prod(factors) * model.intercept_ == pytest.approx(model.predict(X[200:201])[0], rel=0.01)
    html = written(model, tmp_path)
    assert re.search(r"Going from 1\S* to [45]\S* multiplies cost by [6-9]\.", html)
    assert (
        "the gamma loss" in html
        and f"<td>×{np.exp(model.effect('plan', scale='link').effect['b']):.2f}</td>" in html
    )
    assert "On the log scale, the model is a sum of terms" in html


def test_a_quantile_is_called_one(costs, tmp_path):
    X, model = costs
    model = al.ANOVARegressor(loss="quantile", quantile=0.9).fit(X, X["size"] + np.sin(np.arange(len(X))))
    assert "90% quantile of size" in written(model, tmp_path) and "pinball" in model.sensitivity().description


def test_the_few_stores_that_matter_are_drawn_and_all_are_listed(tmp_path):
    rng, sizes = np.random.default_rng(0), np.r_[[12] * 3, [50] * 57]
    store, effects = np.arange(60).repeat(sizes), np.r_[35, -35, 35, np.zeros(57)]
    X = pd.DataFrame({"store": [f"s{k}" for k in store], "price": rng.uniform(-1, 1, len(store))})
    y = effects[store] * (1 + X.price) + rng.normal(0, 2, len(X))
    model = al.ANOVARegressor(terms=["store", ("store", "price")]).fit(X, y)
    shown = ticks(al.plot.effects(model, "store", ax=blank())[0].xaxis)
    assert shown[0] == "s1" and set(shown[-2:]) == {"s0", "s2"}
    assert {"s0", "s1", "s2"} <= set(ticks(al.plot.interaction(model, ("price", "store"), ax=blank()).yaxis))
    assert list(model.effect("store").index) == [f"s{k}" for k in range(60)]
    html = written(model, tmp_path)
    assert all(f"<td>s{k}</td>" in html for k in range(60)) and "Going from the low at “s1”" in html
    for cell in '<td class="bar">', '<td class="shade':
        assert all(f"<td>s{k}</td>{cell}" in html for k in range(3))


@pytest.mark.parametrize(
    "tail", [stats.uniform(200, 4000), stats.lognorm(1.5, scale=1000)], ids=["flat", "long"]
)
def test_an_input_that_is_mostly_zero_is_shown_over_its_whole_range(tail):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"loss": np.where(rng.random(4000) < 0.95, 0, tail.rvs(4000, rng).round())})
    model = al.ANOVARegressor().fit(X, np.log1p(X.loss) + rng.normal(0, 0.3, 4000))
    (ax,) = al.plot.effects(model, ax=blank())
    ax.figure.draw_without_rendering()
    quartiles = np.c_[X.loss[X.loss > 0].quantile([0.25, 0.75]), [0, 0]]
    assert (
        ax.get_xlim()[1] >= X.loss.max()
        and np.ptp(ax.transData.transform(quartiles)[:, 0]) > ax.bbox.width / 8
    )
    *_, slider = widgets(al.explore(model), "SelectionSlider")
    assert float(slider.options[-1][1]) >= X.loss.max()


def test_a_rare_class_is_the_one_shown_and_a_good_model_is_not_called_noise(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["amount", "hour", "age"])
    y = np.where(rng.random(3000) < special.expit(1.1 * X.amount - 4.3), "fraud", "ok")
    model = al.ANOVAClassifier().fit(X, y)
    html = written(model, tmp_path)
    assert "next to nothing" not in html and "may be noise" not in html
    opening, figures = html.partition("</header>")[0], model.validation_
    assert "raises the probability of “fraud”" in opening and "3,000 rows" in opening
    assert f"AUC {figures['auc']:.2f}, against 0.50" in opening and 0.7 < figures["auc"] < 0.85
    assert f"is {figures['accuracy']:.1%}." in opening and f"give {np.mean(y == 'ok'):.1%}." in opening
    assert (
        "observed against predicted" in html
        and "fraud" in al.plot.calibration(model, ax=blank()).get_xlabel()
    )
    assert "lowers the probability of “ok”" in written(model, tmp_path, label="ok")
    fraud, ok = (model.effect("amount", label=label, scale="probability") for label in ("fraud", "ok"))
    assert fraud.effect @ fraud.share == pytest.approx(np.mean(y == "fraud"), rel=0.15)
    np.testing.assert_allclose(fraud[["effect", "low", "high"]], 1 - ok[["effect", "high", "low"]], atol=1e-9)
    np.testing.assert_allclose(model.effect("amount", label="fraud").low, -model.effect("amount").high)
    np.testing.assert_allclose(
        al.plot.effects(model, "amount", ax=blank())[0].lines[1].get_ydata(), fraud.effect
    )
    caption = al.plot.explain(model, X.iloc[0], ax=blank()).get_title("right")
    assert caption == f"probability: {model.predict_proba(X[:1])[0, 0]:.1%}"


def test_each_of_eight_classes_is_likeliest_where_it_occurs(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"depth": rng.uniform(0, 8, 2000), "noise": rng.random(2000)})
    model = al.ANOVAClassifier().fit(X, (X.depth + rng.normal(0, 0.25, 2000)).clip(0, 7.9).astype(int))
    (ax,) = al.plot.effects(model, "depth", ax=blank())
    peaks = [line.get_xdata()[line.get_ydata().argmax()] for line in ax.lines[1:]]
    np.testing.assert_allclose(peaks, np.arange(8) + 0.5, atol=0.6)
    np.testing.assert_allclose(sum(line.get_ydata() for line in ax.lines[1:]), 1)
    html = written(model, tmp_path)
    turns = re.findall(r"“(\d)” up to ([\d.]+)", html.partition("</header>")[0])
    np.testing.assert_allclose(np.array(turns, float), np.c_[0:7, 1:8], atol=0.21)
    assert all(f"<dt>{k}:</dt>" in html for k in range(8))


def test_a_typed_value_is_used_and_close_stops_have_their_own_labels():
    X = pd.DataFrame({"latitude": np.random.default_rng(0).uniform(52.50, 52.54, 400)})
    explorer = al.explore(al.ANOVARegressor(**QUICK).fit(X, 1000 * (X.latitude - 52.5)))
    (box,), (*_, slider), (*_, image, _) = (
        widgets(explorer, kind) for kind in ("Text", "SelectionSlider", "HTML")
    )
    assert len({label for label, _ in slider.options}) == len(slider.options) > 100
    image.observe((redrawn := []).append, "value")
    box.value = "52.51234"
    assert len(redrawn) == 1
    drawing = b64decode(re.search(r'base64,([^"]*)', image.value)[1])
    assert slider.value == "52.51234" and re.search(rb">12\.3\d*<", drawing)
    for text in "north", "inf":
        box.value = text
        assert slider.value == "52.51234" and box.value.startswith("52.5123")
    slider.index = 0
    assert box.value == slider.label != "52.51234"


def test_names_that_differ_in_the_middle_stay_apart_and_weekdays_keep_their_order(tmp_path):
    rng, days = np.random.default_rng(0), ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    names = [
        f"{'mean daily concentration ' * 3}of {what} {'in the second outflow ' * 3}"
        for what in ("zinc", "lead")
    ]
    X = pd.DataFrame(rng.random((400, 3)), columns=[*names, "גיל"]).assign(day=rng.choice(days, 400))
    model = al.ANOVARegressor(**QUICK).fit(X, X[names].prod(axis=1) + X["גיל"] + (X.day == "Sun"))
    zinc, lead, day = al.plot.effects(model, [*names, "day"], ax=blank())
    surface = al.plot.interaction(model, names, ax=blank())
    assert "zinc" in zinc.get_xlabel() and "lead" in lead.get_xlabel() and "lead" in surface.get_ylabel()
    assert ticks(day.xaxis) == days
    assert "\u2068גיל\u2069 (" in written(model, tmp_path)


def test_japanese_names_get_a_font_and_leave_room_for_the_panel(tmp_path):
    rng, levels = np.random.default_rng(0), [f"東京都品川区第{k}製造部の組立課と検査課" for k in "一二三四五"]
    names = [f"第一工場の冷却水ポンプ{side}における日平均温度（摂氏）" for side in ("入口", "出口")]
    X = pd.DataFrame({names[0]: rng.random(400), names[1]: rng.choice(levels, 400)})
    model = al.ANOVARegressor(**QUICK).fit(X, X[names[0]] * (X[names[1]] == levels[1]))
    html = written(model, tmp_path)
    assert all(text in html for text in names + levels)
    assert not any("第" in figure for figure in figures(html))
    installed = any("CJK" in font.name for font in font_manager.fontManager.ttflist)
    for plot in al.plot.importance, al.plot.effects, al.plot.interaction, al.plot.network:
        ax = np.ravel(plot(model, ax=blank()))[0]
        with warnings.catch_warnings(action="error" if installed else "ignore"):  # of a missing glyph
            ax.figure.draw_without_rendering()
        assert ax.bbox.width > 150 and ax.bbox.height > 45


def test_a_list_of_dicts_is_a_table(costs):
    X, model = costs
    np.testing.assert_array_equal(model.predict(X[98:102].to_dict("records")), model.predict(X[98:102]))


def test_the_report_is_the_same_under_any_settings_and_from_threads(costs, tmp_path):
    X, _ = costs
    model = al.ANOVARegressor(**QUICK).fit(X.rename(columns={"size": "$size$"}), X["size"] * X.age.fillna(30))
    expected = written(model, tmp_path)
    assert any("<image" in figure for figure in figures(expected))
    with rc_context(
        {"text.usetex": True, "text.parse_math": False, "svg.image_inline": False, "font.size": 5}
    ):
        assert written(model, tmp_path) == expected
    with ThreadPoolExecutor(3) as pool:
        paths = pool.map(lambda k: al.report(model, tmp_path / f"{k}.html"), range(3))
    assert {path.read_text(encoding="utf-8") for path in paths} == {expected}
    with rc_context({"text.parse_math": False}):
        assert al.plot.effects(model, "$size$", ax=blank())[0].get_xlabel() == "$size$"


@pytest.mark.parametrize("view", [*al.plot.__all__, "explore", "report"])
def test_a_wrapped_model_is_refused_with_what_to_pass(view, tmp_path):
    X, inner = np.random.default_rng(0).random((50, 2)), al.ANOVARegressor(**QUICK)
    call = getattr(al.plot, view, None) or getattr(al, view)
    arguments = {"explain": [X[0]], "report": [tmp_path / "report.html"]}.get(view, [])
    wrappers = {
        r"pipeline\[-1\]": make_pipeline(StandardScaler(), inner),
        "regressor_": TransformedTargetRegressor(inner),
    }
    for advice, wrapper in wrappers.items():
        with pytest.raises(TypeError, match=advice):
            call(wrapper.fit(X, X[:, 0]), *arguments)


@pytest.mark.parametrize("declared", [None, {"account": stats.uniform(1e8, 9e8)}], ids=["learnt", "declared"])
def test_no_summary_table_or_report_holds_a_rare_value(declared, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"account": rng.integers(10**8, 10**9, 300), "dose": rng.random(300)})
    X["name"] = [f"person {k}" for k in range(100)] * 3
    model = al.ANOVARegressor(distributions=declared).fit(
        X, X.account / 1e9 * X.dose + rng.normal(0, 0.01, 300)
    )
    assert ("account", "dose") in model.terms_
    html = written(model, tmp_path)
    text, stored = html + "".join(figures(html)), pickle.dumps(model) + pickle.dumps(model.effect("account"))
    assert "person" not in text and b"person" not in stored
    for value in X.account:
        assert (
            np.float64(value).tobytes() not in stored and f"{value}" not in text and f"{value:,}" not in text
        )
    shares = model.summary_.cells[model.summary_.cells > 0]
    assert len(set(shares[shares < 4.5 / 300])) == 1


def test_the_summary_follows_the_model_and_a_prediction_reads_only_its_inputs(monkeypatch):
    X = np.random.default_rng(0).normal(size=(1500, 300))
    terms = [*range(8), (0, 1), (2, 3)]
    model = al.ANOVARegressor(basis="hermite", terms=terms, bandwidths=(11, 4), smoothness=1, alpha=0.1)
    model.fit(X, X[:, :8].sum(axis=1) + X[:, 0] * X[:, 1])
    assert model.expansion_.layout.size == 99 and len(pickle.dumps(model.summary_)) < 50_000
    read, nodes = set(), Axis.nodes
    monkeypatch.setattr(Axis, "nodes", lambda axis, values: read.add(axis.column.name) or nodes(axis, values))
    model.predict(X[:1]), model.shap_values(X[:1]), model.contributions(X[:1])
    assert read == set(range(8))
