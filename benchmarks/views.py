"""What follows a fit: intervals, indices, plots, widgets, the report, the model file and the command line."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

import anovalit as al
from anovalit.datasets import friedman1
from anovalit.plot.style import drawn
from anovalit.views import basis_viewer, cutoff_explorer
from anovalit.views.pictures import svg
from benchmarks.timing import arguments, best_of, duration, print_machine, print_table, timed

MOVES = 5  # per control


def tables(folder):
    X, y = friedman1().sample(2000, noise=1)
    yield "Friedman 1", pd.DataFrame(X).add_prefix("x").assign(y=y)
    if folder:
        yield "California housing", pd.read_csv(folder / "california_housing.csv")


def rendered(plot, *arguments):
    return svg(partial(drawn, plot, *arguments))


def calls(model, X, folder):
    rows = X.sample(10_000, replace=True, random_state=0)
    yield "`predict`, 10,000 rows", partial(model.predict, rows)
    yield "`predict_interval`, 10,000 rows", partial(model.predict_interval, rows)
    yield "`sensitivity`, with intervals", model.sensitivity
    for name in ("importance", "effects", "interaction", "network", "spectrum"):
        yield f"`plot.{name}`, rendered", partial(rendered, getattr(al.plot, name), model)
    yield "`plot.explain`, rendered", partial(rendered, al.plot.explain, model, X.iloc[0])
    yield "`explore`, to open", partial(al.explore, model)
    yield "`report`", partial(al.report, model, folder / "report.html")
    yield "`save`", partial(model.save, folder / "model.anovalit")
    yield "`load`", partial(al.load, folder / "model.anovalit")


def controls(widget):
    if hasattr(widget, "options") or hasattr(widget, "step"):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from controls(child)


def moves(control):
    """Seconds from setting the control until the picture's bytes are ready, over its whole range."""
    if hasattr(control, "options"):
        name, values = "index", list(range(len(control.options)))
    else:
        steps = round((control.max - control.min) / control.step)
        name, values = "value", [control.min + k * control.step for k in range(steps + 1)]
    for value in values[:: -max(1, len(values) // MOVES)]:
        if value != getattr(control, name):
            yield timed(partial(setattr, control, name, value))[0]


def responses(models):
    widgets = {"basis viewer": basis_viewer(), "cutoff explorer": cutoff_explorer()}
    for name, model in models.items():
        tabs = al.explore(model).children[-1]
        widgets |= {
            f"explorer, {name}: {title.lower()}": tab
            for title, tab in zip(tabs.titles[1:], tabs.children[1:])
        }
    for name, widget in widgets.items():
        times = [seconds for control in list(controls(widget))[:5] for seconds in moves(control)]
        yield {
            "widget": name,
            "moves": len(times),
            "median": duration(median(times)),
            "slowest": duration(max(times)),
        }


def commands(table, folder):
    table.to_csv(folder / "runs.csv", index=False)
    fit = "fit runs.csv --target y --model model.anovalit"
    for line in (
        "--help",
        fit,
        f"{fit} --report report.html",
        "predict model.anovalit runs.csv --output new.csv",
    ):
        command = [Path(sys.executable).with_name("anovalit"), *line.split()]
        seconds = timed(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True))[0]
        yield {"command": f"`anovalit {line}`", "time": duration(seconds)}


def main():
    options = arguments(__doc__, ["calls", "widgets", "commands"])
    print_machine()
    data = dict(tables(options.data))
    models = {
        name: al.ANOVARegressor().fit(table.iloc[:, :-1], table.iloc[:, -1]) for name, table in data.items()
    }
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        if "calls" in options.sections:
            rows = {}
            for name, model in models.items():
                for call, function in calls(model, data[name].iloc[:, :-1], folder):
                    rows.setdefault(call, {"call": call})[name] = duration(best_of(function, repeats=3))
            print_table("After the default fit", rows.values())
        if "widgets" in options.sections:
            print_table("From a control's move to its picture, in the kernel", responses(models))
        if "commands" in options.sections:
            print_table("The command line, on 2,000 rows of Friedman 1", commands(data["Friedman 1"], folder))


if __name__ == "__main__":
    main()
