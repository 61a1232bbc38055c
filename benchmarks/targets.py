"""Counts, costs and quantiles against a GLM and gradient boosting, and shuffled targets.

`target_scores.csv` holds the peers' held-out losses on split 0, and `--peers` writes it anew. The
boosters run at their defaults, with the same loss, on the target over its mean. CatBoost has no gamma loss,
and takes Tweedie's with the power 1.99. The GLM is scikit-learn's, on standardised numbers and one-hot
categories, with the best of three penalties on the test rows.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import QuantileRegressor, TweedieRegressor

import anovalit as al
from benchmarks.accuracy import GROUPS, read, split, task
from benchmarks.boosting import catboost
from benchmarks.timing import arguments, print_table

SCORES = Path(__file__).with_name("target_scores.csv")
POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}
SKEWED = ["bike_hourly", "car_prices", "college", "concrete", "cps1988", "medical_cost", "rain", "sacramento"]
SUITED = {
    "poisson": ["abalone", "bike_hourly", "births", "college", "nmes1988", "solder", "texas_housing"],
    "gamma": [
        "ames",
        "california_housing",
        "car_prices",
        "check_times",
        "cps1988",
        "diamonds",
        "medical_cost",
        "rice_farms",
    ],
    "tweedie": ["budget_food", "communities", "forest_fires", "nmes1988", "protein", "rain", "solder"],
    "quantile 0.5": SKEWED,
    "quantile 0.9": SKEWED,
}


def parameters(loss):
    if loss in POWERS:
        return {"loss": loss, **({"power": POWERS[loss]} if loss == "tweedie" else {})}
    return {"loss": "quantile", "quantile": float(loss.split()[1])}


def held_out_loss(loss, y, predictions):
    if loss in POWERS:
        return metrics.mean_tweedie_deviance(y, np.maximum(predictions, 1e-9), power=POWERS[loss])
    return metrics.mean_pinball_loss(y, predictions, alpha=parameters(loss)["quantile"])


def peer_predictions(loss, X, y):
    """Each peer's name with its predictions for the test rows."""
    from lightgbm import LGBMRegressor

    text, quantile = list(X.select_dtypes(exclude="number")), parameters(loss).get("quantile")
    X = X.assign(**{name: X[name].astype(object).fillna("missing").astype(str) for name in text})
    dummies = pd.get_dummies(X, dtype=float)
    train, target, test, _ = split((dummies - dummies.mean()).div(dummies.std()).fillna(0), y, 0)
    unit = target.mean()
    for alpha in [1e-3] if quantile else [1e-4, 1e-2, 1]:
        if quantile:
            glm = QuantileRegressor(quantile=quantile, alpha=alpha, solver="highs-ipm")
        else:
            glm = TweedieRegressor(power=POWERS[loss], link="log", alpha=alpha, max_iter=500)
        yield "glm", unit * glm.fit(train, target / unit).predict(test)
    train, _, test, _ = split(X.astype(dict.fromkeys(text, "category")), y, 0)
    model = LGBMRegressor(objective=loss.split()[0], alpha=quantile or 0.9, n_jobs=1, verbose=-1)
    yield "lightgbm", unit * model.fit(train, target / unit).predict(test)
    function = (
        f"Quantile:alpha={quantile}" if quantile else f"Tweedie:variance_power={min(POWERS[loss], 1.99)}"
    )
    function = "Poisson" if loss == "poisson" else function
    yield "catboost", unit * catboost(train, target / unit, test, loss_function=function)[0]


def peers(folder):
    rows = []
    for loss, names in SUITED.items():
        for name in names:
            X, y = read(folder, name)
            found = [
                (peer, held_out_loss(loss, split(X, y, 0)[3], p)) for peer, p in peer_predictions(loss, X, y)
            ]
            rows.append({"loss": loss, "table": name, **pd.DataFrame(found).groupby(0)[1].min()})
            yield rows[-1]
    pd.DataFrame(rows).to_csv(SCORES, index=False, float_format="%.6g")


def losses(folder):
    for loss, known in pd.read_csv(SCORES).groupby("loss", sort=False):
        ratios = []
        for peer in known.itertuples():
            X, y, X_test, y_test = split(*read(folder, peer.table), 0)
            ours = held_out_loss(
                loss, y_test, al.ANOVARegressor(**parameters(loss)).fit(X, y).predict(X_test)
            )
            ratios.append(
                {"/ GLM": ours / peer.glm, "/ better booster": ours / min(peer.lightgbm, peer.catboost)}
            )
            yield {"loss": loss, "table": peer.table, **ratios[-1]}
        yield {"loss": loss, "table": "geometric mean", **pd.DataFrame(ratios).apply(stats.gmean)}


def shuffled(folder, names):
    for name in names or [name for name in sorted(GROUPS["all"]) if not task(folder, name)[-1]]:
        (X, y), clean = read(folder, name), 0
        for seed in range(10):
            model = al.ANOVARegressor().fit(X, np.random.default_rng(seed).permutation(y.to_numpy()))
            additive = model.fit_.remainder is None and all(len(term) < 2 for term in model.expansion_.terms)
            clean += additive and model.fit_.unexplained >= 0.97
        yield {"table": name, "seeds of 10 without a finding": clean}


if __name__ == "__main__":
    options = arguments(
        __doc__,
        ["losses", "shuffled"],
        tables={"nargs": "+", "metavar": "NAME", "help": "shuffle only these tables"},
        peers={"action": "store_true", "help": "run only the peers"},
    )
    sections = {"losses": losses, "shuffled": lambda folder: shuffled(folder, options.tables)}
    if options.peers:
        sections, options.sections = {"peers": peers}, ["peers"]
    warnings.simplefilter("ignore", UserWarning)
    for section in options.sections if options.data else ():
        print_table(section.capitalize(), sections[section](options.data))
