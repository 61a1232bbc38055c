"""Surrogates of simulators from 10 and 40 runs per input, beside sparse chaos and a Gaussian process.

The functions are those of the `uqtestfuns` package. The peers need `openturns`.
"""

import time
import warnings
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import stats
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from threadpoolctl import threadpool_limits

import anovalit as al
from benchmarks.timing import arguments, print_table

# The number of inputs is given where the function leaves it open. No constant was tuned on the last set.
SETS = {
    "standard": {
        **dict.fromkeys(["Borehole", "Flood", "OTLCircuit", "Piston", "Sulfur", "WingWeight"]),
        **{"BratleyD": 8, "MorrisM": 10},
    },
    "further": {
        **dict.fromkeys(["Ishigami", "Friedman6D", "Franke1", "DetteCurved", "RobotArm", "DampedOscillator"]),
        **{"SobolG": 6, "GenzOscillatory": 5},
    },
    "untuned": {
        **dict.fromkeys(["Dette8D", "DetteExp", "LimNonPoly", "Cheng2D", "UndampedOscillator", "Moon3D"]),
        **{"GenzCornerPeak": 6, "GenzGaussian": 4, "GenzContinuous": 4, "SobolLevitan": 6},
    },
}
SIZES = 10, 40
FLOORS = {"loss": 1e-8, "index": 1e-4}
RATIO_FLOOR = 0.02


class CutGumbel(stats.rv_continuous):
    """The standard Gumbel distribution between the ends `a` and `b`."""

    def _cdf(self, x):
        low, high = stats.gumbel_r.cdf([self.a, self.b])
        return (stats.gumbel_r.cdf(x) - low) / (high - low)

    def _ppf(self, q):
        low, high = stats.gumbel_r.cdf([self.a, self.b])
        return np.clip(stats.gumbel_r.ppf(low + q * (high - low)), self.a, self.b)


FAMILIES = {
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "normal": stats.norm,
    "lognormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    "triangular": lambda low, high, mode: stats.triang((mode - low) / (high - low), low, high - low),
    "trunc-normal": lambda m, s, low, high: stats.truncnorm((low - m) / s, (high - m) / s, m, s),
    "trunc-gumbel": lambda m, s, low, high: CutGumbel(a=(low - m) / s, b=(high - m) / s)(m, s),
}


def total_indices(function, pair):
    """Jansen's estimate, from two samples of the inputs."""
    first, second = pair
    values, inputs = function(first), np.arange(first.shape[1])
    changes = [np.mean((function(np.where(inputs == j, second, first)) - values) ** 2) for j in inputs]
    return np.array(changes) / 2 / values.var()


@dataclass(frozen=True)
class Simulator:
    """A function and the distributions of its inputs."""

    function: object
    distributions: list

    def at(self, shares):
        return np.column_stack([d.ppf(column) for d, column in zip(self.distributions, shares.T)])

    def runs(self, count, seed):
        X = self.at(np.random.default_rng(seed).random((count, len(self.distributions))))
        return X, self.function(X)

    def pair(self, count, seed=0):
        shares = qmc.Sobol(2 * len(self.distributions), bits=52, rng=seed).random(count)
        return [self.at(half) for half in np.hsplit(shares, 2)]

    @cached_property
    def test(self):
        return self.runs(5000, 1000)

    @cached_property
    def totals(self):
        """The total indices, and their standard errors."""
        found = [total_indices(self.function, self.pair(2**16, seed)) for seed in range(8)]
        return np.mean(found, axis=0), stats.sem(found)

    def loss(self, predict):
        X, y = self.test
        return np.mean((predict(X) - y) ** 2) / y.var()


@cache
def simulator(name, inputs):
    import uqtestfuns

    found = uqtestfuns.create(name, **({"input_dimension": inputs} if inputs else {}))
    return Simulator(found, [FAMILIES[m.distribution](*m.parameters) for m in found.prob_input.marginals])


def clocked(function):
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def index_error(problem, predict):
    """A peer and the function are integrated on the same points, so that the error of the rule cancels."""
    pair = problem.pair(2**12)
    return np.abs(total_indices(predict, pair) - total_indices(problem.function, pair)).max()


def ours(problem, X, y):
    model = al.ANOVARegressor(distributions=problem.distributions, n_jobs=1)
    seconds, _ = clocked(lambda: model.fit(X, y).fit_.draws)
    table, (truth, error) = model.sensitivity().variables, problem.totals
    matters, (inputs, outputs) = truth > 1e-3, problem.test
    held = (table.total_low <= truth + 2 * error) & (truth - 2 * error <= table.total_high)
    low, high = model.predict_interval(inputs, 0.95).T
    return {
        "loss": problem.loss(model.predict),
        "index": np.abs(table.total - truth).max(),
        "seconds": seconds,
        "held": held[matters].mean(),
        "width": (table.total_high - table.total_low)[matters].mean(),
        "runs held": np.mean((low <= outputs) & (outputs <= high)),
    }


def process(problem, X, y):
    """The likelier of a Matérn 5/2 and a squared exponential kernel, with a length per input."""
    centre, scale, lengths = X.mean(axis=0), X.std(axis=0), (np.full(X.shape[1], 3.0), (1e-2, 1e4))

    def fit(shape):
        kernel = kernels.ConstantKernel(1, (1e-3, 1e6)) * shape
        return GaussianProcessRegressor(kernel, normalize_y=True).fit((X - centre) / scale, y)

    def predict(X):
        return best.predict((X - centre) / scale)

    seconds, fits = clocked(lambda: [fit(kernels.Matern(*lengths, nu=2.5)), fit(kernels.RBF(*lengths))])
    best = max(fits, key=lambda model: model.log_marginal_likelihood_value_)
    return {"loss": problem.loss(predict), "index": index_error(problem, predict), "seconds": seconds}


def chaos(problem, X, y):
    """LARS with corrected leave-one-out, under the best of eight sets of up to 1,000 candidates."""
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    ot.TBB.Disable()
    known = {
        "uniform": ot.Uniform,
        "normal": ot.Normal,
        "lognormal": ot.LogNormal,
        "triangular": lambda low, high, mode: ot.Triangular(low, mode, high),
        "trunc-normal": lambda m, s, low, high: ot.TruncatedNormal(m, s, low, min(high, m + 9 * s)),
        "trunc-gumbel": lambda m, s, low, high: ot.TruncatedDistribution(
            ot.Gumbel(s, m), ot.Interval(low, high)
        ),
    }
    marginals = [
        known[m.distribution](*map(float, m.parameters)) for m in problem.function.prob_input.marginals
    ]
    polynomials = [ot.StandardDistributionPolynomialFactory(marginal) for marginal in marginals]
    lars = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())

    def fit(norm, degree):
        order = ot.HyperbolicAnisotropicEnumerateFunction(X.shape[1], norm)
        size = next(
            k for k in range(1001) if k == 1000 or np.sum(np.power(order(k), norm)) > degree**norm + 1e-9
        )
        basis = ot.FixedStrategy(ot.OrthogonalProductPolynomialFactory(polynomials, order), size)
        joint, strategy = ot.JointDistribution(marginals), ot.LeastSquaresStrategy(lars)
        algorithm = ot.FunctionalChaosAlgorithm(X, y[:, None], joint, basis, strategy)
        algorithm.run()
        return algorithm.getResult()

    def predict(X):
        return np.ravel(best.getMetaModel()(X))

    sets = [*((1.0, degree) for degree in range(1, 6)), *((0.6, degree) for degree in (4, 6, 8))]
    seconds, fits = clocked(lambda: [fit(*each) for each in sets])
    best = min(fits, key=lambda result: min(result.getErrorHistory()))
    indices = ot.FunctionalChaosSobolIndices(best)
    totals = [indices.getSobolTotalIndex(j) for j in range(X.shape[1])]
    return {
        "loss": problem.loss(predict),
        "index": np.abs(totals - problem.totals[0]).max(),
        "seconds": seconds,
    }


def measured(method, name, inputs, size, seed):
    problem = simulator(name, inputs)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return method(problem, *problem.runs(size * len(problem.distributions), seed))


def rows(functions, size, seeds, measured=measured):
    """A row for each function, with medians over the seeds, and a last one for all."""
    summary = []
    for name, inputs in functions.items():
        own, *peers = (
            pd.DataFrame([measured(method, name, inputs, size, seed) for seed in range(seeds)])
            for method in (ours, chaos, process)
        )
        row = {}
        for figure, floor in FLOORS.items():
            mine, *others = (max(table[figure].median(), floor) for table in (own, *peers))
            row |= {figure: mine, f"{figure}, chaos": others[0], f"{figure}, process": others[1]}
            row[f"{figure} ratio"] = max(mine / min(others), RATIO_FLOOR)
        row["time ratio"] = own.seconds.sum() / sum(table.seconds.sum() for table in peers)
        summary.append(row | {"width": own.width.median(), **own[["held", "runs held"]].mean()})
        yield {"function": name} | summary[-1]
    table = pd.DataFrame(summary)
    means = {name: (np.mean if "held" in name else stats.gmean)(table[name]) for name in table}
    yield {"function": "all"} | means


if __name__ == "__main__":
    options = arguments(__doc__, SETS, seeds={"type": int, "default": 5})
    for section in options.sections:
        for size in SIZES:
            print_table(f"The {section} set, {size} runs per input", rows(SETS[section], size, options.seeds))
