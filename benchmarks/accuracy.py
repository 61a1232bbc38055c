"""The default fit against gradient boosting, the method's published results and sparse polynomial chaos.

`peer_scores.csv` holds the test errors and one-thread CPU seconds of CatBoost, LightGBM 4.7 and the
Explainable Boosting Machine (interpret-core 0.7.8) at their defaults; the 38 broader tables have CatBoost
alone. Split s trains on the first 80% of `default_rng(s).permutation(n)`, and small tables have three splits.
The error is the RMSE, or the log loss for classes. No default was tuned on every third of the broader tables.
A group's errors and times are geometric means, and its other figures medians. z is the error that
`validation_` states less the test's, in standard errors of that difference.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

import anovalit as al
from anovalit import datasets
from benchmarks.boosting import catboost
from benchmarks.timing import arguments, print_table

SCORES = pd.read_csv(Path(__file__).with_name("peer_scores.csv"))
PEERS = SCORES.groupby(["data", "model"]).mean()
FIRST = sorted(set(SCORES.data[SCORES.model == "ebm"]))
BROADER = sorted(set(SCORES.data) - set(FIRST))
SET_ASIDE = BROADER[1::3]
GROUPS = {"all": FIRST + BROADER, "first": FIRST, "broader": BROADER, "set aside": SET_ASIDE}
MULTICLASS = {"chile_vote", "hpc_jobs", "leaves", "page_blocks", "satellite", "splice"}
AUTHORS = {  # training share, the error's unit, and the authors' hand-tuned median
    "airfoil": (0.8, lambda y, test: np.sqrt(np.mean(test**2)), 0.0161),
    "energy_heating": (0.7, lambda y, test: 1, 0.436),
    "energy_cooling": (0.7, lambda y, test: 1, 1.490),
    "california_housing": (0.5, lambda y, test: np.ptp(y), 0.1090),
    "ailerons": (0.5, lambda y, test: np.ptp(y), 0.0457),
}
FRIEDMAN = {"friedman1": (1, 1.43), "friedman2": (125, 17_100), "friedman3": (0.1, 0.0208)}
OPENTURNS = {"ishigami": (8.8e-6, 1.3e-6, 1.6e-6), "sobol_g": (3.5e-2, 9.7e-3, 7.9e-3)}
SPLITS = 20
COVERAGES = ["90% intervals cover", "least fifth", "greatest fifth"]


def read(folder, name):
    table = pd.read_csv(next(folder.glob(f"{name}.csv*")))
    return table.iloc[:, :-1], table.iloc[:, -1]


def split(X, y, seed, share=0.8):
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [int(share * len(y))])
    return X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def ours(X, y, X_test, classify):
    """The predictions or probabilities for `X_test`, the CPU seconds of the fit, and the model."""
    model = (al.ANOVAClassifier if classify else al.ANOVARegressor)(n_jobs=1, verbose=False)
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
    return (model.predict_proba if classify else model.predict)(X_test), seconds, model


def coverages(model, X, y, predictions):
    """Of 90% intervals: over all rows, and the least and greatest in a fifth of the predictions."""
    inside = y.between(*model.predict_interval(X).T)
    fifths = inside.groupby(predictions.argsort().argsort() * 5 // len(y)).mean()
    return inside.mean(), fifths.min(), fifths.max()


def score(run, X, y, splits, classify):
    """The mean test error and CPU seconds of a fit; for our models also the means of other figures."""
    results = []
    for seed in splits:
        X_train, y_train, X_test, y_test = split(X, y, seed)
        found, seconds, *models = run(X_train, y_train, X_test, classify)
        if classify:
            own = found[np.arange(len(found)), np.searchsorted(np.unique(y_train), y_test)]
            losses = -np.log(np.maximum(own, np.finfo(float).eps))
        else:
            losses = (y_test.to_numpy() - found) ** 2
        row = {"error": losses.mean() ** (1 if classify else 0.5), "seconds": seconds}
        for model in models:
            stated = model.validation_["log_loss"] if classify else model.validation_["rmse"] ** 2
            row["z"] = (stated - losses.mean()) / (losses.std() * np.sqrt(1 / len(y_test) + 1 / len(y_train)))
            row |= dict(zip(COVERAGES, [np.nan] * 3 if classify else coverages(model, X_test, y_test, found)))
            row["interactions"] = sum(len(term) > 1 for term in model.terms_)
            row["centres"] = len(model.fit_.remainder.weights) if model.fit_.remainder else 0
        results.append(row)
    return pd.DataFrame(results).mean()


def task(folder, name):
    """The arguments of `score` for a table that the peers were run on."""
    X, y = read(folder, name)
    return X, y, np.unique(SCORES.split[SCORES.data == name]), y.nunique() == 2 or name in MULTICLASS


def measured(folder, name, retime):
    (X, y, splits, classify), theirs = task(folder, name), PEERS.loc[name].reindex(["catboost", "ebm"])
    own, slowdown = score(ours, X, y, splits, classify), 1.0
    if retime:  # one split shows how much slower this machine is than the one of the record
        recorded = SCORES.set_index(["data", "model", "split"]).cpu_seconds[name, "catboost", splits[0]]
        slowdown = score(catboost, X, y, splits[:1], classify).seconds / recorded
    return {
        "table": name,
        "error / CatBoost": own.error / theirs.error.catboost,
        "error / EBM": own.error / theirs.error.ebm,
        "CPU seconds": own.seconds,
        "CPU / CatBoost": own.seconds / (slowdown * theirs.cpu_seconds.catboost),
        **own[[*COVERAGES, "interactions", "centres"]],
        "stated error, z": own.z,
    }


def tables(folder, names, retime, path):
    """A row for each table, then for each group of them. Rows in the file `path` are not measured again."""
    rows = pd.read_csv(path).to_dict("records") if path and path.exists() else []
    rows = {row["table"]: row for row in rows}
    for name in names:
        if name not in rows:
            rows[name] = measured(folder, name, retime)
            if path:
                pd.DataFrame(rows.values()).to_csv(path, index=False)
        yield {key: None if pd.isna(value) else value for key, value in rows[name].items()}
    frame = pd.DataFrame(rows.values()).set_index("table").loc[names]
    for title, group in GROUPS.items():
        if len(part := frame[frame.index.isin(group)]):
            summary = {**part.median(), **np.exp(np.log(part.filter(regex="^error|CPU")).mean())}
            cells = {key: None if pd.isna(value) else float(value) for key, value in summary.items()}
            yield {"table": f"**{title} ({len(part)})**", **cells}


def synthetic():
    rng, n = np.random.default_rng(2027), 4000
    X, y = datasets.friedman1(60).sample(n, 1, rng)
    yield "55 useless columns", pd.DataFrame(X), pd.Series(y)
    X = rng.lognormal(size=(n, 6))
    y = np.log(X[:, 0]) * np.tanh(X[:, 1]) + np.sqrt(X[:, 2]) + (X[:, 3] > 1) + 0.3 * rng.standard_t(2.5, n)
    yield "heavy tails", pd.DataFrame(X), pd.Series(y)
    levels, x = rng.zipf(1.3, n) % 2000, rng.normal(size=(n, 3))
    y = rng.normal(size=2000)[levels] + (levels % 2) * x[:, 0] + np.abs(x[:, 1]) + 0.5 * rng.normal(size=n)
    yield "rare levels", pd.DataFrame(x, columns=list("abc")).assign(level=levels.astype(str)), pd.Series(y)


def side_by_side(cases):
    for name, X, y in cases:
        splits = range(3 if len(y) < 2000 else 1)
        own, theirs = (score(run, X, y, splits, y.nunique() == 2) for run in (ours, catboost))
        yield {
            "table": name,
            "error / CatBoost": own.error / theirs.error,
            "CPU seconds": own.seconds,
            "CatBoost's": theirs.seconds,
        }


def friedman():
    for name, (noise, published) in FRIEDMAN.items():
        problem, errors = getattr(datasets, name)(), []
        for seed in range(SPLITS):
            X, y = problem.sample(1200, noise, seed)
            errors.append(
                np.mean((al.ANOVARegressor().fit(X[:200], y[:200]).predict(X[200:]) - y[200:]) ** 2)
            )
        yield {"problem": name, "median error": np.median(errors), "hand-tuned": published}


def authors(folder):
    for name, (share, unit, published) in AUTHORS.items():
        (X, y), errors = read(folder, name), []
        for seed in range(SPLITS):
            X_train, y_train, X_test, y_test = split(X, y, seed, share)
            predictions = al.ANOVARegressor().fit(X_train, y_train).predict(X_test)
            errors.append(root_mean_squared_error(y_test, predictions) / unit(y, y_test))
        yield {"problem": name, "median error": np.median(errors), "hand-tuned": published}


def bandwidths():
    for name, given, published in ("bernoulli", False, 7.6e-11), ("bspline10", True, 5.6e-6):
        problem, start = getattr(datasets, name)(), time.process_time()
        model = al.ANOVARegressor(basis="per", distributions="native", terms=problem.terms if given else None)
        model.fit(*problem.sample(100_000))
        seconds, (X, y) = time.process_time() - start, problem.sample(100_000, 0, 1)
        yield {
            "function": name,
            "coefficients": model.expansion_.layout.size,
            "MSE": np.mean((model.predict(X) - y) ** 2),
            "published": published,
            "CPU seconds": seconds,
        }


def simulators():
    kinds = ["first_order", "total"]
    for name, peers in OPENTURNS.items():
        problem = getattr(datasets, name)()
        for runs, peer in zip((100, 200, 500), peers):
            model, errors = al.ANOVARegressor(distributions=problem.distributions), []
            for seed in range(5):
                found = model.fit(*problem.sample(runs, 0, seed)).sensitivity().variables.sort_index()
                errors.append(np.abs(found[kinds].to_numpy() - problem.variables[kinds].to_numpy()).max())
            yield {
                "function": name,
                "runs": runs,
                "largest index error": np.median(errors),
                "OpenTURNS": peer,
            }


def main():
    options = arguments(
        __doc__,
        ["tables", "unseen", "friedman", "authors", "bandwidths", "simulators"],
        tables={"nargs": "+", "choices": GROUPS["all"], "metavar": "NAME", "help": "only these tables"},
        catboost={"action": "store_true", "help": "time CatBoost beside each fit"},
        results={"type": Path, "help": "a CSV file that keeps each table's row, so that a run can go on"},
    )
    warnings.simplefilter("ignore", UserWarning)  # of levels that a test row is the first to hold
    folder, names = options.data, options.tables or GROUPS["all"]

    def stored(names):
        return ((name, *read(folder, name)) for name in names if folder)

    sections = {
        "tables": (
            "Public tables",
            tables(folder, names, options.catboost, options.results) if folder else [],
        ),
        "unseen": (
            "Tables that no default was tuned on",
            side_by_side([*stored(["breast_cancer_original", "forest_fires"]), *synthetic()]),
        ),
        "friedman": ("Friedman functions", friedman()),
        "authors": ("The authors' tables", authors(folder) if folder else []),
        "bandwidths": ("Noise-free periodic functions", bandwidths()),
        "simulators": ("Indices from given runs", simulators()),
    }
    al.ANOVARegressor(remainder=True).fit(*datasets.friedman1().sample(1500, 1))  # loads the compiled kernels
    for section in options.sections:
        print_table(*sections[section])


if __name__ == "__main__":
    main()
