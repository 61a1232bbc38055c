"""Views of dates, groups, very many levels, several outputs and an output's distribution."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import anovalit as al

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def blank():
    return Figure(layout="constrained")


def written(model, folder, **options):
    return al.report(model, folder / "report.html", **options).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def hourly():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"time": pd.date_range("2024-01-01", periods=1680, freq="h"), "heat": rng.normal(size=1680)}
    )
    return X, 8 * X.time.dt.hour.between(9, 16) + 3 * (X.time.dt.day_of_week < 5) - X.heat + rng.normal(
        size=1680
    )


def test_a_date_is_drawn_by_hour_and_weekday(hourly, tmp_path):
    model = al.ANOVARegressor().fit(*hourly)
    axes, tables = {ax.get_xlabel(): ax for ax in al.plot.effects(model, ax=blank())}, model.cycles()
    for part in "trend", "hour", "weekday":
        np.testing.assert_allclose(axes[f"time: {part}"].lines[1].get_ydata(), tables[part].effect)
    assert [text.get_text() for text in axes["time: weekday"].get_xticklabels()] == DAYS
    assert len(al.plot.effects(model, "time", ax=Figure().subplots())) == 1
    opening, _, rest = written(model, tmp_path).partition("</header>")
    assert "On later rows" in opening and re.search(r"peak at (9|1[0-6]):00.* by [78]\.", opening)
    assert "time: time of day" in rest and re.findall(r"<td>(\w{3})</td><td class=.bar", rest)[:7] == DAYS


def test_a_classifiers_cycles_are_probabilities(hourly):
    X, y = hourly
    busy = np.random.default_rng(1).random(len(y)) < special.expit((y - 6) / 2)
    axes = {
        ax.get_xlabel(): ax for ax in al.plot.effects(al.ANOVAClassifier().fit(X, busy), "time", ax=blank())
    }
    np.testing.assert_allclose(
        axes["time: hour"].lines[1].get_ydata(), busy.groupby(X.time.dt.hour).mean(), atol=0.2
    )


def test_groups_are_named_in_the_opening_and_have_a_picture(tmp_path):
    rng, subject = np.random.default_rng(0), np.arange(80).repeat(10)
    X = pd.DataFrame({"dose": rng.random(800), "age": rng.uniform(20, 80, 80)[subject]})
    model = al.ANOVARegressor().fit(X, 2 * X.dose + rng.normal(size=80)[subject] + rng.normal(0, 0.3, 800))
    opening, _, rest = written(model, tmp_path).partition("</header>")
    assert "On new groups" in opening and "80 groups with the same age" in opening
    assert f"<td>{model.groups_.share:.0%}</td>" in rest.partition("How much do the groups differ?")[2]


def test_a_report_on_very_many_levels_stays_small_and_has_the_strongest(tmp_path):
    rng, store = np.random.default_rng(0), np.arange(4000).repeat(6)
    y = np.r_[rng.normal(size=3999), 12][store] + rng.normal(0, 0.3, len(store))
    html = written(al.ANOVARegressor().fit(pd.DataFrame({"store": [f"s{k}" for k in store]}), y), tmp_path)
    assert '<td>s3999</td><td class="bar">' in html and "the strongest 3,000" in html and len(html) < 400_000


@pytest.fixture(scope="module")
def two():
    X = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["load", "wear", "heat"])
    y = pd.DataFrame({"stress": 3 * X.load + X.wear, "$life$": X.heat - 2 * X.wear})
    return X, y, al.ANOVARegressor(distributions=dict.fromkeys(X, (0, 1))).fit(X, y)


def test_label_picks_an_output_in_every_view(two, tmp_path):
    X, y, model = two
    (ax,) = al.plot.effects(model, "wear", label="$life$", ax=blank())
    assert np.polyfit(*ax.lines[1].get_data(), 1)[0] == pytest.approx(-2, abs=1e-3)
    end = al.plot.explain(model, X.iloc[0], label="stress", ax=blank()).lines[0].get_xdata()[-1]
    assert end == pytest.approx(y.stress[0], abs=1e-3)
    errors = al.plot.residuals(model, X, y.stress + 1, label="stress", ax=blank()).lines[1].get_ydata()
    np.testing.assert_allclose(errors, 1, atol=1e-3)
    assert "Going from 0 to 1 raises stress by 3." in written(model, tmp_path, label="stress")
    explorer = al.explore(model)
    explorer.children[0].label = "$life$"
    assert "predictions of $life$" in explorer.children[1].children[0].children[0].children[0].value
    with pytest.raises(ValueError, match="Choose one with label="):
        al.plot.effects(model, ax=blank())


def test_the_shares_of_each_output_are_drawn_and_reported(two, tmp_path):
    spread, shares = al.plot.indices_along(two[2], top=2, ax=blank())
    heights = [bar.get_height() for bar in shares.patches]
    np.testing.assert_allclose(heights, [0.9, 0, 0.1, 0.8, 0, 0.2], atol=1e-3)
    np.testing.assert_allclose([bar.get_height() for bar in spread.patches], np.sqrt([10 / 12, 5 / 12]), 1e-3)
    html = written(two[2], tmp_path)
    assert 'aria-label="load 90%, wear 10%' in html and re.findall("<h2>What drives (.*)</h2>", html) == [
        "stress",
        "$life$",
    ]


def test_an_outputs_distribution_is_drawn_with_its_tail(two):
    normal = dict.fromkeys(two[0], stats.norm(0.5, 0.1))
    truth = stats.norm(2, 0.1 * np.sqrt(10))
    ax = al.plot.output(two[2], normal, below=truth.ppf(1e-4), label="stress", ax=blank())
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights, truth.pdf((edges[1:] + edges[:-1]) / 2), atol=0.1)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), truth.ppf([0.05, 0.5, 0.95]), atol=0.005)
    assert ax.get_xlim()[0] < truth.ppf(1e-4)
    assert float(ax.get_title("right").split()[3]) == pytest.approx(1e-4, rel=0.05)
