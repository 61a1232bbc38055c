"""How often the intervals cover the truth, how accurate the indices are, and what SHAP values cost."""

from functools import cache, partial
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import anovalit as al
from anovalit import datasets
from benchmarks.timing import arguments, best_of, duration, print_table

REPEATS = 200
SHARES = ["first_order", "total", "shapley"]
NOISY = {"Ishigami": (datasets.ishigami(), 300, 0.5), "g-function": (datasets.sobol_g(), 500, 0.1)}


def game_indices(worth, players):
    """First-order, total and Shapley effects, a row per player, by visiting every coalition."""
    coalitions = [frozenset(s) for size in range(players + 1) for s in combinations(range(players), size)]
    v, everyone = {s: worth(sorted(s)) for s in coalitions}, coalitions[-1]
    rows = []
    for j in range(players):
        gains = [(v[s | {j}] - v[s]) / comb(players - 1, len(s)) for s in coalitions if j not in s]
        rows.append([v[frozenset([j])], v[everyone] - v[everyone - {j}], sum(gains) / players])
    return np.array(rows) / v[everyone]


def gaussian_indices(slopes, covariance):
    """The effects of a linear function of normal inputs."""
    covariance = np.asarray(covariance)
    cross = covariance @ slopes
    return game_indices(lambda s: cross[s] @ np.linalg.solve(covariance[np.ix_(s, s)], cross[s]), len(slopes))


@cache
def borehole_indices():
    """The effects of the borehole function, by a Gauss rule on a full grid."""
    problem, rules = datasets.borehole(), []
    for j, (distribution, points) in enumerate(zip(problem.distributions, [6, 6, 3, 2, 4, 2, 5, 3])):
        x, w = (np.polynomial.hermite_e.hermegauss if j < 2 else np.polynomial.legendre.leggauss)(points)
        rules.append((distribution.ppf(stats.norm.cdf(x) if j < 2 else (x + 1) / 2), w / w.sum()))
    values = problem.function(*np.meshgrid(*(x for x, _ in rules), indexing="ij"))

    def average(table, axes):
        for j in axes:
            table = np.average(table, j, rules[j][1], keepdims=True)
        return table

    values -= average(values, range(8))
    return game_indices(lambda s: average(average(values, set(range(8)) - set(s)) ** 2, s).item(), 8)


def covered(name, declared, seed):
    """For each true index above 0.01, whether its interval holds it; and the verdict on independence."""
    problem, runs, noise = NOISY[name]
    model = al.ANOVARegressor(distributions=problem.distributions if declared else None, n_jobs=1)
    result = model.fit(*problem.sample(runs, noise, seed)).sensitivity()
    truth, table = problem.variables, result.variables
    hits = {
        f"{share} x{j}": table[f"{share}_low"][j] <= value <= table[f"{share}_high"][j]
        for share in SHARES
        for j, value in enumerate(truth[share])
        if value > 0.01
    }
    ends = dict(zip(result.terms.term, zip(result.terms.sobol_low, result.terms.sobol_high)))
    for term, value in problem.sobol.items():
        if value > 0.01 and len(term) > 1:
            hits[f"sobol {term}"] = term in ends and ends[term][0] <= value <= ends[term][1]
    return hits, result.independent


def coverage(folder):
    """The share of 95% intervals that hold the true index"""
    for name, (_, runs, noise) in NOISY.items():
        for declared in (True, False):
            jobs = (delayed(covered)(name, declared, seed) for seed in range(REPEATS))
            hits, verdicts = zip(*Parallel(-1)(jobs))
            rates = pd.DataFrame(hits).mean()
            yield {
                "function": name,
                "runs": runs,
                "noise": noise,
                "distributions": "declared" if declared else "learnt",
                "coverage": f"{rates.mean():.1%}",
                "lowest": f"{rates.min():.1%} ({rates.idxmin()})",
                "highest": f"{rates.max():.1%}",
                "taken for dependent": f"{1 - np.mean(verdicts):.1%}",
            }


def borehole_error(runs, distributions, seed):
    model = al.ANOVARegressor(distributions=distributions).fit(*datasets.borehole().sample(runs, 0, seed))
    return np.abs(model.sensitivity().variables[SHARES].to_numpy() - borehole_indices()).max()


def gaussian_error(seed):
    slopes, covariance = [2, -1, 1, 0, 0, 0.5], 0.7 ** np.abs(np.subtract.outer(range(6), range(6)))
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.zeros(6), covariance, 5000)
    result = al.ANOVARegressor().fit(X, X @ slopes + rng.normal(0, 0.2, 5000)).sensitivity()
    return np.abs(result.variables.shapley - gaussian_indices(slopes, covariance)[:, 2]).max()


def accuracy(folder):
    """The largest error of an index"""
    cases = {
        "borehole, 200 runs, declared": partial(borehole_error, 200, datasets.borehole().distributions),
        "borehole, 2,000 runs, learnt": partial(borehole_error, 2000, None),
        "Shapley effects of 6 correlated normal inputs, 5,000 rows": gaussian_error,
    }
    for case, error in cases.items():
        errors = [error(seed) for seed in range(5)]
        yield {"case": case, "median of 5 seeds": f"{np.median(errors):.1e}", "worst": f"{max(errors):.1e}"}


def housing(folder):
    """The largest Shapley effects on California housing"""
    if folder:
        table = pd.read_csv(folder / "california_housing.csv")
        effects = (
            al.ANOVARegressor().fit(table.iloc[:, :-1], table.iloc[:, -1]).sensitivity().variables.shapley
        )
        yield from ({"input": name, "effect": f"{share:.1%}"} for name, share in effects.nlargest(3).items())


def shap(folder):
    """SHAP values of 100,000 × 10"""
    X, y = datasets.friedman1().sample(100_000, 1)
    models = {"automatic": {}, "cos (20, 6)": {"basis": "cos", "order": 2, "bandwidths": (20, 6)}}
    for name, parameters in models.items():
        model = al.ANOVARegressor(**parameters).fit(X[:5000], y[:5000])
        plain, explained = (best_of(partial(call, X)) for call in (model.predict, model.shap_values))
        yield {
            "model": name,
            "predict": duration(plain),
            "shap_values": duration(explained),
            "ratio": explained / plain,
        }


SECTIONS = {section.__name__: section for section in (coverage, accuracy, housing, shap)}

if __name__ == "__main__":
    options = arguments(__doc__, SECTIONS)
    for name in options.sections:
        print_table(SECTIONS[name].__doc__, SECTIONS[name](options.data))
