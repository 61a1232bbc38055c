"""The results that the method's authors published, with terms, bandwidths and λ set by hand."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold, cross_val_score

import anovalit as al
from benchmarks.timing import arguments, duration, print_table, timed

PLAIN = dict(basis="cos", distributions="native", smoothness=0)
SVM = dict(loss="squared_hinge", penalty="l1", smoothness=0, basis="cos")
# The noise, the terms, the bandwidths, λ, and the median test MSE that these settings of the authors give.
FRIEDMAN = {
    "friedman1": (1.0, [(0,), (1,), (2,), (3,), (4,), (0, 1)], (6, 4), 0.0, 1.43),
    "friedman2": (125.0, [(1,), (2,), (1, 2)], (4, 2), 2.0, 17_100.0),
    "friedman3": (0.1, [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)], (12, 2), 4.0, 0.0208),
}
ADULT_TRAINING_ROWS = 32_561


def friedman_error(name, repeats):
    """The median test MSE over `repeats` draws of 200 training and 1,000 test rows."""
    noise, terms, bandwidths, alpha, _ = FRIEDMAN[name]
    model, errors = al.ANOVARegressor(terms=terms, bandwidths=bandwidths, alpha=alpha, **PLAIN), []
    for seed in range(repeats):
        X, y = getattr(al.datasets, name)().sample(1200, noise, seed)
        errors.append(np.mean((model.fit(X[:200], y[:200]).predict(X[200:]) - y[200:]) ** 2))
    return float(np.median(errors))


def spline_error():
    """The relative L2 error of the fit of the six-variable B-spline function from 10,000 rows."""
    function = al.datasets.bspline6()
    model = al.ANOVARegressor(order=2, bandwidths=(100, 10), alpha=0.0, **PLAIN | {"basis": "per"})
    fitted = model.fit(*function.sample(10_000)).expansion_
    exact = function.coefficients(fitted.layout)
    missed = function.norm**2 - exact @ exact
    return float(np.sqrt(missed + np.sum((fitted.coefficients - exact) ** 2)) / function.norm)


def wisconsin_accuracy():
    """The accuracy in ten-fold cross-validation; λ is chosen inside each fold."""
    model = al.ANOVAClassifier(order=1, bandwidths=(4,), **SVM)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return float(cross_val_score(model, *load_breast_cancer(return_X_y=True), cv=folds).mean())


def adult_accuracy(folder):
    """The accuracy on the official test rows; λ is chosen on the training rows."""
    table = pd.read_csv(folder / "adult.csv.gz")
    train, test = table[:ADULT_TRAINING_ROWS], table[ADULT_TRAINING_ROWS:]
    model = al.ANOVAClassifier(order=1, bandwidths=(42,), **SVM).fit(train.iloc[:, :-1], train["income"])
    return float(model.score(test.iloc[:, :-1], test["income"]))


def rows(folder):
    measures = [
        *(
            (f"{name}, median test MSE of 500 fits", FRIEDMAN[name][-1], friedman_error, (name, 500))
            for name in FRIEDMAN
        ),
        ("B-spline function, relative L2 error", "under 0.01", spline_error, ()),
        ("Wisconsin diagnostic, accuracy of the SVM", None, wisconsin_accuracy, ()),
        *([("Adult census, accuracy of the SVM", None, adult_accuracy, (folder,))] if folder else []),
    ]
    for name, theirs, measure, given in measures:
        seconds, ours = timed(lambda measure=measure, given=given: measure(*given))
        yield {"problem": name, "authors": theirs, "anovalit": f"{ours:.5g}", "time": duration(seconds)}


if __name__ == "__main__":
    print_table("Hand-set fits", rows(arguments(__doc__).data))
