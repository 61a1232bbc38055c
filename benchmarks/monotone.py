"""Test errors under monotone constraints, over those of LightGBM under the same constraints.

The constraints are what a user would expect of each table. Errors are RMSE or log loss, as means over the
splits. LightGBM runs at its defaults, with the better of its basic and its advanced method; and for longer,
with the advanced method, half the learning rate, and as many trees as a fifth of the training rows advise.
The constants of `anovalit.monotone` were chosen on the tables of `tuning`, and not on the others.
"""

import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import log_loss, root_mean_squared_error

import anovalit as al
from benchmarks.accuracy import read, split
from benchmarks.timing import arguments, print_table

TABLES = {  # the inputs along which the target rises, and those along which it falls
    "five": {
        "adult": ("education_num capital_gain hours_per_week", ""),
        "ames": ("Lot_Area Year_Built Year_Remod_Add Total_Bsmt_SF Gr_Liv_Area Garage_Cars Fireplaces", ""),
        "california_housing": ("medianIncome totalRooms", "population"),
        "diamonds": ("carat x y z", ""),
        "power_plant": ("", "AT V"),
    },
    "tuning": {
        "abalone": ("shell_weight whole_weight", "shucked_weight"),
        "concrete": ("cement slag age", "water"),
        "medical_cost": ("age bmi", ""),
        "pima_diabetes": ("glucose bmi pedigree", ""),
        "sacramento": ("sqft baths", ""),
    },
}
SMALL = 10_000  # a table with fewer rows gets three splits, and any other one


def boosted(X, y, signs, method, **settings):
    import lightgbm

    kind = lightgbm.LGBMClassifier if y.nunique() == 2 else lightgbm.LGBMRegressor
    constraints = [signs.get(name, 0) for name in X]
    model = kind(monotone_constraints=constraints, monotone_constraints_method=method, n_jobs=1, verbose=-1)
    if settings:
        X_train, y_train, X_check, y_check = split(X, y, 0)
        stopping = [lightgbm.early_stopping(50, verbose=False)]
        model.set_params(**settings).fit(X_train, y_train, eval_X=X_check, eval_y=y_check, callbacks=stopping)
        model.set_params(n_estimators=model.best_iteration_)
    return model.fit(X, y)


def error(model, X, y):
    if hasattr(model, "classes_"):
        return log_loss(y, model.predict_proba(X))
    return root_mean_squared_error(y, model.predict(X))


def measured(X, y, X_test, y_test, signs):
    classify, start = y.nunique() == 2, time.process_time()
    model = (al.ANOVAClassifier if classify else al.ANOVARegressor)(monotonic_cst=signs, verbose=False).fit(
        X, y
    )
    seconds = time.process_time() - start
    longer = boosted(X, y, signs, "advanced", learning_rate=0.05, n_estimators=2000)
    return {
        "error": error(model, X_test, y_test),
        "stated": model.fit_.validation.figures["log_loss" if classify else "rmse"],
        **{method: error(boosted(X, y, signs, method), X_test, y_test) for method in ("basic", "advanced")},
        "longer": error(longer, X_test, y_test),
        "covered": np.nan if classify else y_test.between(*model.predict_interval(X_test).T).mean(),
        "seconds": seconds,
    }


def rows(folder, tables):
    ratios = []
    for name, (rising, falling) in tables.items():
        X, y = read(folder, name)
        y = (y == y.max()).astype(int) if y.nunique() == 2 else y
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        signs = dict.fromkeys(rising.split(), 1) | dict.fromkeys(falling.split(), -1)
        seeds = range(3 if len(y) < SMALL else 1)
        mean = pd.DataFrame(measured(*split(X, y, seed), signs) for seed in seeds).mean()
        peers = {"/ LightGBM": min(mean.basic, mean.advanced), "/ LightGBM, longer": mean.longer}
        ratios.append({peer: mean.error / theirs for peer, theirs in peers.items()})
        own = {"stated / error": mean.stated / mean.error, "90% cover": mean.covered, "CPU s": mean.seconds}
        yield {"table": name, **ratios[-1], "error": mean.error, **own}
    yield {"table": "geometric mean", **pd.DataFrame(ratios).apply(stats.gmean)}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*not seen in training")
    options = arguments(__doc__, TABLES)
    for section in options.sections if options.data else ():
        print_table(f"Monotone constraints: {section}", rows(options.data, TABLES[section]))
