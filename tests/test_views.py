"""The widgets and the report, as plain functions and in a browser."""

import os
import re
import socket
import subprocess
import sys
import time
from base64 import b64decode
from html import unescape
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_iris

import anovalit as al
from anovalit.plot.models import encode_row
from anovalit.plot.scales import typical
from anovalit.views import basis_viewer, cutoff_explorer
from anovalit.views.bases import basis_figure
from anovalit.views.cutoffs import cutoff_errors
from anovalit.views.explorer import Pictures

SCRIPT, FORMULA = "<script>document.title='run'</script><img src=x>", "$x_1^$"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE = 120  # seconds; a kernel starts slowly on a busy machine


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {FORMULA: rng.random(400), "age": rng.random(400), SCRIPT: rng.choice([SCRIPT, "b"], 400)}
    )
    y = 3 * X[FORMULA] + 3 * X[FORMULA] * X["age"] + (X[SCRIPT] == "b") + rng.normal(0, 0.1, 400)
    X.loc[:20, "age"] = np.nan
    return X, y.rename(SCRIPT)


@pytest.fixture(scope="module")
def model(table):
    return al.ANOVARegressor(basis="legendre", order=2, bandwidths=(4, 3)).fit(*table)


def descendants(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from descendants(child)


def images(widget):
    """The drawing and the alternative text of each picture."""
    html = "".join(w.value for w in descendants(widget) if type(w).__name__ == "HTML")
    found = re.findall(r'<img src="[^,]*,([^"]*)" alt="([^"<>]*)"', html)
    return [(b64decode(source), unescape(alt)) for source, alt in found]


def pictures(widget):
    return [drawing for drawing, _ in images(widget)]


def test_every_control_of_the_explorer_changes_one_picture(table, model):
    explorer = al.explore(model, table[0].iloc[30])
    controls = [widget for widget in descendants(explorer) if hasattr(widget, "options")]
    assert len(controls) == 2 + 3
    for control in controls:
        before = pictures(explorer)
        control.index = 0 if control.index == len(control.options) - 1 else len(control.options) - 1
        assert len(pictures(explorer)) == 5 and sum(a != b for a, b in zip(before, pictures(explorer))) == 1


def test_every_live_picture_says_in_words_what_it_shows(table, model):
    views = al.explore(model), basis_viewer(), cutoff_explorer()
    words = [alt for view in views for _, alt in images(view)]
    assert len(words) == 7 and all(len(alt) > 30 for alt in words)
    assert SCRIPT in words[0] and FORMULA in words[0] and "prediction: " in words[3]


def test_the_explorers_row_ends_at_the_prediction(table, model):
    row = table[0].iloc[:1]
    (ax,) = Pictures(model).row(encode_row(model, row)).axes
    assert ax.lines[0].get_xdata()[-1] == pytest.approx(model.predict(row)[0])


def test_classes_are_chosen_in_the_explorer_and_all_reported(tmp_path):
    model = al.ANOVAClassifier(basis="legendre", order=1, bandwidths=(3,)).fit(*load_iris(return_X_y=True))
    explorer = al.explore(model)
    before, explorer.children[0].value = pictures(explorer), 2
    assert [a != b for a, b in zip(before, pictures(explorer))] == [True] * 5
    assert all(b"class 2" in picture for picture in pictures(explorer))
    assert b"probability: " in pictures(explorer)[3]
    for label, shown in [(None, "012"), (1, "1")]:
        html = al.report(model, tmp_path / "report.html", label=label).read_text(encoding="utf-8")
        assert set(re.findall("probability of “(.)”", html)) == set(shown)


def test_a_constant_model_is_explained_in_words(table, tmp_path):
    model = al.ANOVARegressor().fit(table[0], np.full(400, 3.0))
    assert "constant" in al.explore(model).children[0].value
    html = al.report(model, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "constant" in html and "<img" not in html


def test_a_report_on_noise_names_no_leader(table, tmp_path):
    model = al.ANOVARegressor(order=1, bandwidths=(3,), alpha=1.0).fit(
        table[0], np.random.default_rng(1).normal(size=400)
    )
    html = al.report(model, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "next to nothing" in html and "matter most" not in html


def test_the_viewer_draws_every_kind_of_basis():
    for name in ["per", "std", "hermite", "chui3", "db4", "categorical", "adapted"]:
        assert np.isfinite(basis_figure(name, 7).axes[0].lines[-1].get_ydata()).all()
    assert list(basis_viewer().children[0].children[0]._options_labels) == al.available_bases()


@pytest.mark.parametrize("smoothness", [(0.5, 0.5), (1, 2), (4, 4)])
def test_the_cutoff_explorers_error_is_within_its_bound_and_falls_with_n(smoothness):
    few, many = (cutoff_errors((5, 3), smoothness, n) for n in (100, 10_000))
    assert few.approximation == many.approximation < many.approximation_bound
    assert 30 < few.variance / many.variance < 300 and many.variance < many.variance_bound


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


def test_the_report_opens_without_an_error_or_a_request(browser, model, tmp_path):
    address = al.report(model, tmp_path / "report.html").as_uri()
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address, wait_until="networkidle")
    assert complaints == [] and [url for url in requests if not url.startswith("data:")] == [address]
    assert page.title() == f"What drives {SCRIPT}" and page.locator("script").count() == 0
    assert {SCRIPT, FORMULA} <= set(page.locator("td").all_inner_texts())
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 4 and min(widths) > 200
    links = page.locator("td a")
    assert sorted(links.all_inner_texts()) == sorted([SCRIPT, FORMULA, "age"])
    for link in links.all():
        assert page.locator(f"{link.get_attribute('href')} figcaption b").inner_text() == link.inner_text()


@pytest.fixture(scope="module")
def classifier():
    """Three classes, and more inputs than a screen has room for, with long names and levels."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((600, 12))).add_prefix("mean_daily_concentration_in_the_outflow_")
    X["製造ラインの担当部署"] = rng.choice([f"東京都品川区第{k}製造部組立課" for k in "一二三四五六"], 600)
    first = X.iloc[:, 0] * (1 + 5 * X.iloc[:, -1].str.contains("二"))
    y = pd.qcut(first + X.iloc[:, :12].sum(axis=1), 3, labels=["low", "middle", "high"])
    terms = [*X, (X.columns[0], X.columns[-1])]
    return al.ANOVAClassifier(basis="legendre", terms=terms, bandwidths=(6, 6), alpha=1e-3, smoothness=1).fit(
        X, y
    )


@pytest.mark.parametrize("kind", ["model", "classifier"])
def test_the_report_on_a_telephone_has_no_small_text_and_keeps_to_the_screen(
    browser, kind, request, tmp_path
):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto(al.report(request.getfixturevalue(kind), tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    sizes = page.locator("body *").evaluate_all(
        "all => all.map(e => parseFloat(getComputedStyle(e).fontSize))"
    )
    for image in page.locator("img").all():
        figure = b64decode(image.get_attribute("src").split(",")[1]).decode()
        zoom = image.bounding_box()["width"] / float(re.search(r'viewBox="0 0 ([\d.]+)', figure)[1])
        sizes += [zoom * float(size) for size in re.findall(r"font(?:-size)?: (?:\w+ )?([\d.]+)px", figure)]
        assert len(image.get_attribute("alt")) > 30
    assert 11 <= min(sizes) < 14


@pytest.fixture(scope="module")
def widgets(browser, model, classifier, tmp_path_factory):
    """A page with two explorers and the cutoff widget, served by voila on loopback."""
    folder = tmp_path_factory.mktemp("voila")
    model.save(folder / "model.anovalit")
    classifier.save(folder / "classifier.anovalit")
    cells = [
        "import anovalit as al\nal.explore(al.load('model.anovalit')).add_class('explorer')",
        "al.explore(al.load('classifier.anovalit')).add_class('classes')",
        "from anovalit.views import cutoff_explorer\ncutoff_explorer().add_class('cutoffs')",
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "python3", "language": "python"}}
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel)
    nbformat.write(notebook, folder / "widgets.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = ["--no-browser", "--Voila.ip=127.0.0.1", f"--port={port}", "--Voila.port_retries=0"]
    environment = {**os.environ, "PYTHONPATH": str(Path(al.__file__).parents[1])}
    log, origin = folder / "log", f"http://127.0.0.1:{port}/"
    with log.open("wb") as output:
        command = [sys.executable, "-m", "voila", "widgets.ipynb", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        while f":{port}/" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        page = browser.new_page(viewport={"width": 1366, "height": 700})
        page.set_default_timeout(1000 * PATIENCE)
        # Voila's page asks a public server for an icon font; the test stays on loopback.
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.goto(origin)
        yield page
        page.close()
    finally:
        server.terminate()
        server.wait()


def changes(widget, action):
    """Do something, and wait until the widget's visible picture has other pixels."""
    image = widget.locator("img:visible")
    image.evaluate("image => image.decode()")
    source, pixels = image.get_attribute("src"), image.screenshot()
    action()
    expect(image).not_to_have_attribute("src", source, timeout=1000 * PATIENCE)
    image.evaluate("image => image.decode()")
    return image.screenshot() != pixels


def test_the_explorer_answers_in_a_browser(widgets):
    explorer = widgets.locator(".explorer")
    slider = explorer.locator(".noUi-handle:visible").first
    explorer.get_by_text("Terms", exact=True).click()
    assert changes(explorer, lambda: explorer.locator("select:visible").select_option(index=2))
    for tab in ("Active set", "One row"):
        explorer.get_by_text(tab, exact=True).click()
        assert changes(explorer, lambda: slider.press("ArrowRight"))
    box = explorer.locator("input[type=text]:visible").first
    assert changes(explorer, lambda: (box.fill("0.123"), box.press("Enter")))
    for name in (SCRIPT, FORMULA):
        expect(explorer.locator(".widget-html-content").get_by_text(name, exact=True)).to_be_visible()
    assert widgets.title() != "run" and explorer.locator("script").count() == 0


def drawn_text(widget):
    return widget.locator("img:visible").evaluate("image => fetch(image.src).then(answer => answer.text())")


def test_the_class_menu_and_a_typed_value_give_that_rows_probability(widgets, classifier):
    explorer = widgets.locator(".classes")
    explorer.get_by_text("One row", exact=True).click()
    assert changes(explorer, lambda: explorer.locator("select:visible").first.select_option("low"))
    box = explorer.locator("input[type=text]:visible").first
    name = explorer.locator(".widget-html-content:visible", has_text="outflow").first.inner_text()
    assert changes(explorer, lambda: (box.fill("0.0731"), box.press("Enter")))
    row = {column.name: column.decode(np.array([typical(column)]))[0] for column in classifier.columns_}
    chance = classifier.predict_proba(pd.DataFrame([row | {name: 0.0731}]))[0, 1]
    assert f"probability: {chance:.1%}" in drawn_text(explorer) and "class low" in drawn_text(explorer)


def test_every_slider_is_in_view_with_its_picture_on_a_small_laptop(widgets):
    explorer = widgets.locator(".classes")
    explorer.get_by_text("One row", exact=True).click()
    explorer.evaluate("element => element.scrollIntoView()")
    assert explorer.bounding_box()["height"] < 560  # JupyterLab's own bars take the rest of 700 pixels
    sliders = explorer.locator(".noUi-handle:visible")
    expect(sliders).to_have_count(12)
    for slider in sliders.first, sliders.last:
        slider.scroll_into_view_if_needed()
        expect(slider).to_be_in_viewport()
        expect(explorer.locator("img:visible")).to_be_in_viewport(ratio=0.99)


def test_the_cutoff_explorer_answers_in_a_browser(widgets):
    cutoffs = widgets.locator(".cutoffs")
    expect(cutoffs.locator(".noUi-handle")).to_have_count(5, timeout=1000 * PATIENCE)
    for slider in cutoffs.locator(".noUi-handle").all():
        assert changes(cutoffs, lambda slider=slider: slider.press("ArrowRight"))
