"""The commands give the library's results, and fail in one line without harming a file."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import anovalit as al
from anovalit.cli import outputs
from anovalit.cli.commands import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        if status:
            assert err.startswith("anovalit: error: ") and err.count("\n") == 1 and not out
        return err if status else out

    return run


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.random(80), "plot": rng.choice(["007", "=1+1", "north", "south"], 80)})
    table["y"] = 3 * table["dose"] + (table["plot"] == "007") + rng.normal(0, 0.1, 80)
    table.to_csv("runs.csv", index=False)
    return table


@pytest.fixture
def model(run, table):
    run("fit runs.csv --target y --model model")
    return al.load("model")


def test_demo_beats_the_mean_and_writes_a_report(run):
    out = run("demo --report report.html")
    error, baseline = map(float, re.search(r"error: ([\d.]+) .*mean: ([\d.]+)", out).groups())
    assert error < 0.9 * baseline and re.search(r"shapley.*\n(bmi|s5) ", out)
    assert "bmi" in Path("report.html").read_text(encoding="utf-8")


def test_the_commands_match_the_library(run, table, model):
    X = table[["dose", "plot"]]
    expected = al.ANOVARegressor().fit(X, table["y"])
    table[["y", "plot", "dose"]].to_parquet("runs.parquet")
    run("predict model runs.parquet --output out.parquet --level 0.8")
    printed = pd.read_csv(io.StringIO(run("predict model runs.csv --level 0.8")))
    for found in printed, pd.read_parquet("out.parquet"):
        np.testing.assert_allclose(found["prediction"], expected.predict(X), rtol=1e-9)
        np.testing.assert_allclose(found[["low", "high"]], expected.predict_interval(X, 0.8), rtol=1e-9)


def test_a_spreadsheet_export_gives_the_same_fit(run, table):
    text = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("sheet.csv").write_bytes(f"Trial;;\r\n;;\r\n{text};;\r\n".encode("utf-8-sig"))
    table.to_parquet("runs.parquet")
    table.to_excel("runs.xlsx", index=False)
    for row in (book := openpyxl.load_workbook("runs.xlsx")).active.iter_rows(min_col=2, max_col=2):
        row[0].data_type = "s"  # the plot called =1+1 is no formula
    book.save("runs.xlsx")
    names = "runs.csv", "sheet.csv", "runs.parquet", "runs.xlsx"
    assert len({run(f"fit {name} --target y") for name in names}) == 1


def test_the_output_has_the_format_that_its_name_asks_for(run, table, model):
    for name in "p.csv", "p.tsv", "p.tsv.gz", "p.xlsx":
        run(f"predict model runs.csv --keep plot --output {name}")
    for name in "p.tsv", "p.tsv.gz":
        pd.testing.assert_frame_equal(pd.read_csv(name, sep="\t"), pd.read_csv("p.csv"))
    _, *rows = openpyxl.load_workbook("p.xlsx").active
    assert [(plot.value, plot.data_type) for plot, _ in rows] == [(plot, "s") for plot in table["plot"]]
    np.testing.assert_allclose([cell.value for _, cell in rows], model.predict(table))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/stdout")
def test_an_open_stream_is_added_to(run, model):
    Path("log").write_text("earlier\n")
    code = "import sys; from anovalit.cli.commands import main; sys.exit(main())"
    line = "predict model runs.csv --output "
    with open("log", "a") as log:
        subprocess.run([sys.executable, "-c", code, *line.split(), "/dev/stdout"], stdout=log, check=True)
        run(f"{line}/dev/fd/{log.fileno()}")
    assert Path("log").read_text() == "earlier\n" + 2 * run("predict model runs.csv")


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.strip() == al.__version__ and re.match(r"\d+\.\d+", al.__version__)


def test_levels_that_look_like_numbers_stay_levels(run, model):
    Path("new.csv").write_text("id,plot,dose,note\n0042,007,0.5,1%\n")
    identifier, prediction = run("predict model new.csv --keep id").split()[1].split(",")
    assert identifier == '"0042"' and abs(float(prediction) - 2.5) < 0.15


def test_a_kept_input_comes_out_as_it_went_in(run, model):
    Path("new.csv").write_text("plot,dose\nnorth,00.50\n\nnorth,n/a\nsouth,-1e-3\n")
    lines = run("predict model new.csv --keep dose").split()
    assert [line.split(",")[0] for line in lines] == ['"dose"', '"00.50"', '"n/a"', '"-1e-3"']


def test_fit_tells_how_it_read_the_columns(run, table):
    assert "Read as numbers: dose\nRead as categories: plot\n" in run("fit runs.csv --target y")


@pytest.mark.filterwarnings("ignore:y is far")
def test_a_wild_target_is_named_by_its_row_in_the_file(run, table):
    table.assign(y=table["y"].mask(table.index == 3, 9999)).to_csv("runs.csv", index=False)
    named = "look like typos or codes: 5\nThey were "
    assert f"{named}fitted like all others" in run("fit runs.csv --target y")
    assert f"{named}left out" in run("fit runs.csv --target y --outliers drop --model model")
    assert abs(al.load("model").predict(table).mean() - table["y"].mean()) < 0.1
    assert "typos" not in run("fit runs.csv --target y --outliers keep")


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--loss poisson", {"loss": "poisson"}),
        ("--loss gamma --link sqrt", {"loss": "gamma", "link": "sqrt"}),
        ("--power 1.5", {"loss": "tweedie", "power": 1.5}),
        ("--loss quantile --quantile 0.9", {"loss": "quantile", "quantile": 0.9}),
    ],
)
def test_losses_and_weights_match_the_library(run, table, options, settings):
    X, y, w = table[["dose", "plot"]], np.exp(table["y"]), pd.Series(np.arange(80) % 4)
    X.assign(y=y.where(w > 0), years=w).to_csv("runs.csv", index=False)
    out = run(f"fit runs.csv --target y --weight years --model model {options}")
    assert f"on 2 inputs, from 80 rows.\nLoss: {settings['loss']}" in out
    found = pd.read_csv(io.StringIO(run("predict model runs.csv")))["prediction"]
    np.testing.assert_allclose(found, al.ANOVARegressor(**settings).fit(X, y, w).predict(X), rtol=1e-9)


@pytest.mark.parametrize(
    ("classes", "text"), [([1, 2, 3], "3"), ([False, True], "TRUE"), (["a", "b", "c"], "c")]
)
def test_a_label_chooses_the_class(run, table, classes, text):
    y = pd.qcut(table["y"], len(classes), labels=False).map(classes.__getitem__)
    table.assign(y=y).to_csv("runs.csv", index=False)
    out = run(f"fit runs.csv --target y --task classification --label {text} --model model")
    assert str(al.load("model").sensitivity(label=classes[-1])) in out
    assert "the classes are" in run("fit runs.csv --target y --task classification --label d", 1)


def test_a_wild_target_is_not_also_numbered_from_zero(run, table, capsys):
    table.assign(y=table["y"].mask(table.index == 3, 9999)).to_csv("runs.csv", index=False)
    assert main(["fit", "runs.csv", "--target", "y"]) == 0
    assert not capsys.readouterr().err


def test_classes_are_written_as_text(run, table):
    table.assign(y=np.where(table["y"] > 2, "=1+1", "low")).to_csv("runs.csv", index=False)
    assert run("fit runs.csv --target y --model model").startswith("Classification")
    found = pd.read_csv(io.StringIO(run("predict model runs.csv")))
    assert ((found["prediction"] == "'=1+1") == (table["y"] > 2)).mean() > 0.9
    np.testing.assert_allclose(found["probability_=1+1"] + found["probability_low"], 1)
    assert "regression" in run("predict model runs.csv --level 0.9", 1)


def test_a_warning_is_one_line(run, model, capsys):
    Path("new.csv").write_text("plot,dose\neast,0.5\n")
    assert main(["predict", "model", "new.csv"]) == 0
    assert re.fullmatch("anovalit: warning: .*'plot'.*'east'.*\n", capsys.readouterr().err)


def test_errors_name_the_cause_and_change_no_file(run, table, model):
    os.link("runs.csv", "link.csv")
    table.assign(y=table["y"].mask(table.index == 3)).to_csv("gaps.csv", index=False)
    table.drop(columns="dose").to_csv("narrow.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line, cause in {
        "fit absent.csv --target y": "absent.csv: No such file",
        "fit runs.csv --target z --model model": "column 'z'",
        "fit runs.csv --target y --drop z": "no column 'z'",
        "fit runs.csv --target y --weight y": "different columns",
        "fit runs.csv --target y --weight plot": "column of numbers",
        "fit gaps.csv --target dose --weight y": "'y' is missing or negative in",
        "fit runs.csv --target y --label north": "this is a regression",
        "fit runs.csv --target plot --task classification --loss poisson": "--loss is for a regression",
        "fit runs.csv --target y --loss gamma --quantile 0.9": "quantile has no meaning",
        "fit runs.csv --target y --encoding klingon": "klingon",
        "fit gaps.csv --target y --model model": "first in row 5",
        "fit runs.csv --target y --model ./runs.csv": "would overwrite",
        "fit runs.csv --target y --report link.csv": "would overwrite",
        "fit runs.csv --target y --model new --report new": "would overwrite",
        "fit runs.csv --target y --model model --report absent/report.html": "folder that exists",
        "predict model runs.csv --output model": "would overwrite",
        "predict model runs.csv --output gaps.csv --level 90": "level",
        "predict model narrow.csv --output gaps.csv": "no column 'dose'",
        "predict model runs.csv --output p.json": "the formats are",
        "predict model . --output p.csv": "would overwrite or alter",
        "predict runs.csv model": "not an anovalit model",
    }.items():
        assert cause in run(line, 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_output_keeps_the_earlier_one(run, model, monkeypatch):
    def interrupted(table, file, name, sheet):
        file.write(b"half")
        raise KeyboardInterrupt

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(outputs, "write_table", interrupted)
    assert "interrupted" in run("predict model runs.csv --output out.csv", 130)
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize("line", ["", "fit runs.csv", "fit runs.csv --target y --separator ab"])
def test_wrong_arguments_get_one_line(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert capsys.readouterr().err.count("\n") == 1


INPUTS = """
[inputs]
a = [0, 1]
"b c" = { distribution = "normal", mean = 5, std = 2 }
[correlation]
a."b c" = 0.5
"""


def test_a_whole_study(run):
    Path("inputs.toml").write_text(INPUTS, "utf-8-sig")
    run("design --inputs inputs.toml -n 30 --output runs.xlsx")
    runs = pd.read_excel("runs.xlsx", "runs", engine="calamine")
    runs.assign(y=runs["b c"], z=runs.a, other=1).to_csv("runs.csv", index=False)
    out = run("fit runs.csv --inputs inputs.toml --target y --target z --model model")
    assert (
        "2 outputs on 2 inputs" in out and "declared dependence" in out and re.search(r"y +0.000 +0.750", out)
    )
    found = pd.read_csv(io.StringIO(run("predict model runs.csv --std")))
    assert list(found) == ["prediction_y", "std_y", "prediction_z", "std_z"]
    assert np.allclose(found["prediction_z"], runs.a, atol=1e-4)
    assert run("predict model runs.csv --label z").startswith('"prediction"\n')
    out = run("propagate model --label y --below 1")
    assert float(re.search(r"below 1: (\S+)", out)[1]) == pytest.approx(0.02275, 0.01)
    assert pd.read_csv(io.StringIO(run("suggest model -n 3"))).shape == (3, 2)
    assert "--label" in run("suggest model -n 3 --above 9", 1)
    assert "overwrite" in run("design --inputs inputs.toml -n 3 --output inputs.toml", 1)
    assert "different columns" in run("fit runs.csv --inputs inputs.toml --target a", 1)


def test_a_curve_by_a_pattern_and_a_salib_problem(run):
    Path("problem.json").write_text('{"num_vars": 2, "names": ["a", "b"], "bounds": [[0, 1], [0, 1]]}')
    runs = pd.read_csv(io.StringIO(run("design --inputs problem.json -n 30")))
    runs.assign(**{f"y[{t}]": runs.a + t * runs.b for t in range(40)}).to_csv("runs.csv", index=False)
    out = run("fit runs.csv --inputs problem.json --target y[* --report report.html")
    assert "40 outputs" in out and re.search(r"y\[3\] +0.100 +0.900", out)
    assert "40 outputs" in run("fit runs.csv --target y*")
    assert "matches no column" in run("fit runs.csv --target z*", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = [0, 1]", "[inputs]"),
        ("[inputs]\na = [0, 1", "inputs.toml: "),
        ("[inputs]\na = [2, 1]", "low below high"),
        ("[inputs]\na = 3", "[low, high]"),
        ('[inputs]\na = "data"', "has none"),
        ('[inputs]\na = {distribution = "describe"}', "family of scipy.stats"),
        ('[inputs]\na = {distribution = "gamma", shape = 2}', "takes the numbers a, loc, scale"),
        ('[inputs]\na = {distribution = "normal", mean = 0, std = -1}', "valid number"),
        ('[inputs]\na = {distribution = "normal", mean = "0", std = 1}', "takes the numbers mean, std"),
        ("[inputs]\na = [0, 1]\n[correlation]\na.b = 0.5", "not a pair"),
    ],
)
def test_faults_in_the_file_of_inputs(run, text, message):
    Path("inputs.toml").write_text(text)
    assert message in run("design --inputs inputs.toml -n 5", 1)


def test_a_group_column_is_no_input(run):
    rng = np.random.default_rng(0)
    site, dose = np.repeat(np.arange(40), 8), rng.random(320)
    y = 2 * dose + rng.normal(size=40)[site] + rng.normal(0, 0.1, 320)
    pd.DataFrame({"site": site, "dose": dose, "y": y}).to_csv("runs.csv", index=False)
    out = run("fit runs.csv --target y --group site --model model")
    assert "on 1 inputs" in out and "40 groups" in out and al.load("model").groups_.count == 40
