"""Write model files of the current format, with their results, for every later release to open.

python -m scripts.fixtures
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import anovalit as al
from anovalit.storage.archive import FORMAT

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"


def examples() -> dict[str, tuple[Any, pd.DataFrame]]:
    """Small fitted models that between them use every part of the format, each with rows to predict."""
    rng, n = np.random.default_rng(0), 80
    dose, noise = rng.lognormal(0, 0.5, n), rng.normal(0, 0.2, n)
    table = pd.DataFrame(
        {
            "dose": dose,
            "age": np.where(np.arange(n) % 9, np.round(10 * dose + rng.normal(size=n)), np.nan),
            "soil": rng.choice(["clay", "=1+1", "Löss"], n),
            "day": (np.datetime64("2024-01-01") + rng.integers(0, 20, n)).astype(str),
        }
    )
    y = pd.Series(dose * np.where(table["soil"] == "clay", 2, 1) + noise, name="harvest")
    runs = pd.DataFrame({"dose": dose, "load": rng.normal(2, 3, n), "phase": rng.random(n)})
    response = dose * runs["load"] + np.sin(2 * np.pi * runs["phase"]) + noise
    declared = al.ANOVARegressor(
        basis=["cos", "hermite", "db2"],
        bandwidths=(4, 2),
        distributions=[stats.lognorm(0.5), stats.norm(2, scale=3), stats.uniform()],
        smoothness=1,
    )
    hinge = al.ANOVAClassifier(
        loss="squared_hinge", penalty="l1", basis="cheb", bandwidths=(4,), alpha=0.01, smoothness=0
    )
    grades = np.array(["low", "middle", "high"])[np.digitize(y, [1, 1.7])]
    cube = pd.DataFrame(rng.random((150, 3)), columns=list("abc"))
    counts = rng.poisson(np.exp(1 + 2 * cube["a"] * cube["b"] + cube["c"]))
    rising = al.ANOVARegressor(loss="poisson", remainder=True, monotonic_cst={"c": 1})
    times = pd.Series(pd.date_range("2024-01-01", periods=150, freq="5h"))
    visits, subjects = cube[["a"]].assign(time=times.astype(str)), np.arange(150) % 15
    level = cube["a"] + times.dt.hour.between(8, 17) + rng.normal(size=15)[subjects] + rng.normal(0, 0.2, 150)
    return {
        "remainder": (rising.fit(cube, counts), cube.head(5)),
        "related": (al.ANOVARegressor().fit(visits, level, groups=subjects), visits.head(5)),
        "automatic": (al.ANOVARegressor().fit(table, y), table.head(5)),
        "declared": (declared.fit(runs, response), runs.head(5)),
        "classes": (al.ANOVAClassifier().fit(table, grades), table.head(5)),
        "hinge": (hinge.fit(table, y > 1.2), table.head(5)),
    }


def results(model: Any, X: pd.DataFrame) -> dict[str, list[Any]]:
    """The predictions, intervals and indices of a model, as JSON values."""
    indices = model.sensitivity()
    found = {
        "predictions": model.predict(X),
        "variables": indices.variables,
        "terms": indices.terms.select_dtypes("number"),
        "labels": indices.terms.index,
        "variance": [indices.variance, indices.unexplained],
    }
    for method in "predict_interval", "predict_proba", "decision_function":
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def main() -> None:
    folder = FIXTURES / f"format-{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, (model, X) in examples().items():
        model.save(folder / f"{name}.anovalit")
        expected = {"rows": X.to_dict("list"), "results": results(model, X)}
        (folder / f"{name}.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
