"""A simulator study: failure probabilities, further runs, intervals, curves, gradients and a copula.

The section `intervals` takes its functions from `benchmarks.simulators`.
"""

import time
import warnings
from itertools import permutations, product

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

import anovalit as al
from benchmarks.timing import arguments, print_table


def lognormal(mean, std):
    variance = np.log1p((std / mean) ** 2)
    return stats.lognorm(np.sqrt(variance), scale=mean * np.exp(-variance / 2))


def four_branches(a, b):
    along, across = (a + b) / np.sqrt(2), a - b
    return np.minimum(3 + 0.1 * across**2 - np.abs(along), 7 / np.sqrt(2) - np.abs(across))


def oscillator(mass, k1, k2, limit, force, duration):
    frequency = np.sqrt((k1 + k2) / mass)
    return 3 * limit - np.abs(2 * force / (k1 + k2) * np.sin(frequency * duration / 2))


def shaft(strength, diameter, length, force, torque):
    return strength - 32 / (np.pi * diameter**3) * np.sqrt((force * length / 4) ** 2 + torque**2)


def beam(modulus, vertical, horizontal):
    return 3.0 - 4e6 / (modulus * 2.6 * 3.3) * np.hypot(vertical / 3.3**2, horizontal / 2.6**2)


def normals(*moments):
    return [stats.norm(*each) for each in moments]


GUMBEL = 350 * np.sqrt(6) / np.pi
# A limit state fails below 0. No constant was tuned on the last three.
LIMIT_STATES = {
    "four branches": (four_branches, normals((0, 1), (0, 1))),
    "shaft": (
        shaft,
        [
            stats.uniform(70, 10),
            *normals((39, 0.1), (400, 0.1)),
            stats.gumbel_r(1500 - np.euler_gamma * GUMBEL, GUMBEL),
            stats.norm(250_000, 35_000),
        ],
    ),
    "oscillator": (oscillator, normals((1, 0.05), (1, 0.1), (0.1, 0.01), (0.5, 0.05), (0.6, 0.1), (1, 0.2))),
    "cantilever": (beam, normals((2.9e7, 1.45e6), (1000, 100), (500, 100))),
    "ten lognormals": (lambda *x: 10 + 0.8 * np.sqrt(10) - sum(x), [lognormal(1, 0.2)] * 10),
    "hyperbola": (lambda a, b: 8 - np.abs(a * b), normals((0, 1), (0, 1))),
}


def values(distributions, scores):
    return [
        np.where(z < 0, d.ppf(special.ndtr(z)), d.isf(special.ndtr(-z)))
        for d, z in zip(distributions, scores.T)
    ]


def true_probability(function, distributions):
    """By eight million Sobol points of a wider normal distribution, which knows nothing of the function."""
    dimension, found = len(distributions), []
    spread, engine = 1 + 2 / np.sqrt(dimension), qmc.Sobol(dimension, bits=52, rng=0)
    grid = np.linspace(-20, 20, 2**14)
    tables = values(distributions, np.tile(grid, (dimension, 1)).T)
    for _ in range(32):
        scores = spread * special.ndtri(engine.random(2**18))
        failed = scores[function(*(np.interp(z, grid, table) for z, table in zip(scores.T, tables))) < 0]
        found.append(np.exp((failed**2).sum(axis=1) * (spread**-2 - 1) / 2).sum() * spread**dimension / 2**18)
    return np.mean(found)


def fit(distributions, X, function):
    return al.ANOVARegressor(distributions=distributions).fit(X, function(*X.to_numpy().T))


def reliability(options):
    """Failure probabilities from `design` (40 runs) and `suggest` (20 at a time)"""
    for name, (function, distributions) in LIMIT_STATES.items():
        if options.only and name not in options.only:
            continue
        truth, found = true_probability(function, distributions), {100: [], 200: []}
        for seed in range(options.seeds):
            X = al.design(distributions, 40, seed)
            while len(X) <= max(found):
                model = fit(distributions, X, function)
                if len(X) in found:
                    found[len(X)].append(list(vars(model.propagate().probability(below=0)).values()))
                X = pd.concat([X, model.suggest(20, below=0)], ignore_index=True)
        for runs, figures in found.items():
            value, low, high = np.transpose(figures) / truth
            yield {
                "limit state": name,
                "inputs": len(distributions),
                "probability": truth,
                "runs": runs,
                "median error": f"{np.median(np.abs(value - 1)):.1%}",
                "largest": f"{np.abs(value - 1).max():.1%}",
                "median width": f"{np.median(high - low):.1%}",
                "held": f"{np.sum((low <= 1) & (high >= 1))} of {len(value)}",
            }


def further_runs(options):
    """Test loss after 5 designed and twice 5 suggested runs per input, over that with random ones"""
    names = "borehole", "ishigami", "friedman2", "friedman3"
    problems = {name: getattr(al.datasets, name)() for name in names} | {
        "friedman1": al.datasets.friedman1(5)
    }
    for name, problem in problems.items():
        distributions, function, ratios = problem.distributions, problem.function, []
        (tests, truth), size = problem.sample(20_000, random_state=99), 5 * len(distributions)
        for seed in range(options.seeds):
            X = first = al.design(distributions, size, seed)
            for _ in range(2):
                X = pd.concat([X, fit(distributions, X, function).suggest(size)])
            random = pd.concat([first, pd.DataFrame(problem.sample(2 * size, random_state=seed)[0])])
            losses = [
                np.mean((fit(distributions, runs, function).predict(tests) - truth) ** 2)
                for runs in (X, random)
            ]
            ratios.append(losses[0] / losses[1])
        yield {"function": name, "median ratio": np.median(ratios), "largest": max(ratios)}


QUANTILES = np.array([0.01, 0.05, 0.5, 0.95, 0.99, 0.999])
PROBABILITIES = 0.5, 0.1, 0.02, 0.001


def true_figures(own):
    """The mean, the standard deviation, the quantiles, and the limits that have the probabilities.

    Four million Sobol points follow the inputs, and three million more are shifted towards the two tails.
    """
    dimension = len(own.distributions)
    engine = qmc.Sobol(dimension, bits=52, rng=7)

    def batch(shift):
        scores = special.ndtri(engine.random(2**18)) + shift
        with np.errstate(invalid="ignore"):  # six deviations below its mean, a normal radius is negative
            return scores, np.nan_to_num(own.function(own.at(special.ndtr(scores))))

    scores, outputs = batch(0)
    order = np.argsort(outputs)
    shifts = np.array(
        [np.zeros(dimension), scores[order[-1000:]].mean(axis=0), scores[order[:3000]].mean(axis=0)]
    )
    counts, outputs, weights = np.array([16, 8, 4]), [], []
    engine.reset()
    for scores, found in map(batch, shifts.repeat(counts, axis=0)):
        outputs.append(found)
        weights.append(1 / (np.exp(scores @ shifts.T - (shifts**2).sum(axis=1) / 2) @ counts))
    plain, shares = np.ravel(outputs[: counts[0]]), np.r_[QUANTILES, 1 - np.array(PROBABILITIES)]
    found = np.quantile(np.ravel(outputs), shares, weights=np.ravel(weights), method="inverted_cdf")
    return plain.mean(), plain.std(), *np.split(found, [len(QUANTILES)])


def intervals(options):
    """95% intervals from random runs; median widths, over the output's deviation or the probability"""
    from benchmarks.simulators import SETS, simulator

    records = []
    for name, inputs in SETS[options.functions].items():
        own = simulator(name, inputs)
        dimension, (mean, std, quantiles, limits) = len(own.distributions), true_figures(own)
        for size, seed in product((10, 40), range(options.seeds)):
            output = (
                al.ANOVARegressor(distributions=own.distributions)
                .fit(*own.runs(size * dimension, seed))
                .propagate()
            )
            found = [("moments", output.mean, mean, std), ("moments", output.std, std, std)]
            found += [("quantiles", output.quantile(q), t, std) for q, t in zip(QUANTILES, quantiles)]
            found += [
                ("probabilities", output.probability(above=t), p, p) for p, t in zip(PROBABILITIES, limits)
            ]
            records += [
                (kind, size, name, e.low <= t <= e.high, (e.high - e.low) / unit)
                for kind, e, t, unit in found
            ]
    table = pd.DataFrame(records, columns=["figure", "size", "function", "held", "width"])
    for (kind, size), part in table.groupby(["figure", "size"]):
        each = part.groupby("function")["held"].mean()
        yield {
            "figure": kind,
            "runs per input": int(size),
            "intervals": len(part),
            "held": f"{part['held'].mean():.1%}",
            "worst function": f"{each.idxmin()} {each.min():.0%}",
            "width": part["width"].median(),
        }


TIMES = np.linspace(0, 1, 1000)
CURVES = {
    "decay": (lambda a, b, c: a * np.exp(-4 * b * TIMES) + c * TIMES, [(1, 2), (0.5, 1.5), (0, 0.5)]),
    "damped wave": (
        lambda a, b, c, d: a * np.exp(-3 * b * TIMES) * np.cos(20 * np.sqrt(c) * TIMES + d),
        [(1, 2), (0.5, 1.5), (0.7, 1.3), (0, 0.5)],
    ),
    "moving pulse": (
        lambda a, b, c: a * np.exp(-((TIMES - b) ** 2) / (2 * c**2)),
        [(1, 2), (0.3, 0.7), (0.06, 0.1)],
    ),
}


def curves(options):
    """1,000 outputs from 30 runs per input, beside single fits of nine; fit and indices are timed"""
    for name, (function, distributions) in CURVES.items():
        X, tests = (
            al.design(distributions, n, seed).to_numpy()
            for n, seed in ((30 * len(distributions), 0), (999, 1))
        )
        y, truth = (function(*runs.T[..., None]) for runs in (X, tests))

        def study(targets, X=X, tests=tests, distributions=distributions):
            start = time.process_time()
            (model := al.ANOVARegressor(distributions=distributions).fit(X, targets)).sensitivity()
            return time.process_time() - start, model, *model.predict(tests, return_std=True)

        points = np.arange(100, 1000, 100)
        singles, (seconds, model, found, std) = [study(y[:, j]) for j in points], study(y)
        alone, variance = np.transpose([single[2] for single in singles]), truth[:, points].var(axis=0).sum()
        yield {
            "curve": name,
            "components": model.curve_.loadings.shape[1],
            "time over a single fit's": seconds / np.median([single[0] for single in singles]),
            "loss": np.mean((found - truth)[:, points] ** 2, axis=0).sum() / variance,
            "loss of single fits": np.mean((alone - truth[:, points]) ** 2, axis=0).sum() / variance,
            "within 1.96 std": f"{np.mean(np.abs(found - truth) <= 1.96 * std):.0%}",
        }


def gradients(options):
    """The largest gap between `gradient` and central differences, over the largest derivative"""
    problem = al.datasets.ishigami()
    (X, y), tests = problem.sample(300), problem.sample(100, random_state=1)[0]
    for basis in "auto", "cos", "per", "cheb", "legendre", "hermite":
        model = al.ANOVARegressor(basis=basis, distributions=problem.distributions).fit(X, y)
        central = np.transpose(
            [(model.predict(tests + h) - model.predict(tests - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
        )
        yield {
            "basis": basis,
            "gap": np.abs(model.gradient(tests).to_numpy() - central).max() / np.abs(central).max(),
        }


def copula(options):
    """The largest error of a Shapley effect, for bᵀx and exp(bᵀx) of correlated normal inputs"""
    for dimension, (name, outer) in product((3, 6), {"linear": lambda s: s, "exponential": np.exp}.items()):
        gaps = []
        for seed in range(options.seeds):
            rng = np.random.default_rng(seed)
            covariance, slopes = (
                np.cov(rng.normal(size=(dimension, 2 * dimension))),
                rng.normal(size=dimension),
            )
            slopes *= 0.5 / np.sqrt(slopes @ covariance @ slopes)
            effects, joint = np.zeros(dimension), stats.multivariate_normal(cov=covariance)
            for order in map(list, permutations(range(dimension))):
                explained = np.cumsum((slopes[order] @ np.linalg.cholesky(covariance[order][:, order])) ** 2)
                effects[order] += np.diff(outer(np.r_[0, explained]))
            X = al.design(joint, 20 * dimension, seed)
            found = al.ANOVARegressor(distributions=joint).fit(X, outer(X @ slopes)).sensitivity()
            gaps.append(np.abs(found.variables["shapley"] - effects / effects.sum()).max())
        yield {"function": name, "inputs": dimension, "largest error": max(gaps)}


def main():
    sections = {
        each.__name__: each for each in (reliability, further_runs, intervals, curves, gradients, copula)
    }
    options = arguments(
        __doc__,
        sections,
        seeds={"type": int, "default": 5},
        only={"action": "append", "choices": LIMIT_STATES, "help": "a limit state; may be repeated"},
        functions={"default": "standard", "help": "the set of functions for `intervals`"},
    )
    with threadpool_limits(1), warnings.catch_warnings(action="once"):
        for name in options.sections:
            print_table(sections[name].__doc__, sections[name](options))


if __name__ == "__main__":
    main()
