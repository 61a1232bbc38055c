"""Switch off each heuristic of the learner in turn, and compare the fit with the default one.

Each figure is a geometric mean of ratios to the default, so an error above 1 shows that the heuristic earns
its place. The cases are the public tables that defaults may be tuned on, and the test functions with noise
and without. `--rows` and `--every` shorten a run.
"""

import warnings
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from anovalit import datasets
from anovalit.selection.tuning import TUNING
from benchmarks.accuracy import GROUPS, SET_ASIDE, ours, score, task
from benchmarks.timing import arguments, print_table

SEARCH = {
    "normal-amplitudes": {"amplitude_tail": 1e6},
    "one-offset-spread": {"offset_spreads": (0.4, 0.4)},
    "no-relaxation": {"relaxation": 0.0},
    "free-roughness": {"roughness_cost": 0.0},
    "free-selection": {"selection_cost": 0.0},
    "one-probe-rate": {"probe_rates": (0.8,)},
    "no-pooled-variance": {"pooled_variance": 0.0},
    "full-entry-threshold": {"entry_share": 1.0},
    "easy-first-interaction": {"first_interaction": 0.0},
    "no-caution-on-few-rows": {"few_rows": 0.0},
    "no-caution-on-wide-tables": {"wide_threshold": 1.0},
    "no-weak-pairs": {"clear_share": np.inf},
    "no-cancelling": {"cancelling": 1e30},
    "no-extra-rounds": {"extra_work": 0.0},
    "no-late-second-family": {"lead": 0.0},
    "no-link": {"link_gain": 1.0},
    "no-tail-margin": {"tail_margin": 0.0},
}
REMAINDER = {
    "no-remainder": ("fit.FEWEST_ROWS", np.inf),
    "no-screening": ("fit.CROWDED", -1.0),
    "no-pilot": ("fit.SHARES", np.zeros(1)),
    "free-shares": ("fit.EVENNESS", 0),
    "free-rates": ("fit.RATE_COST", 0),
    "all-interactions-listed": ("fit.LISTED", 10**6),
    "faint-coefficients-kept": ("fit.FAINT", 0.0),
    "unbounded-log-odds": ("fit.WIDEST", np.inf),
    "unlearnt-kernel": ("rates.STEP", 0.0),
    "random-batches": ("rates.RANDOM_EVERY", 1),
}
VARIANTS = {
    **{name: ("anovalit.selection.tuning.TUNING", replace(TUNING, **set_)) for name, set_ in SEARCH.items()},
    **{name: (f"anovalit.remainder.{where}", value) for name, (where, value) in REMAINDER.items()},
}
FUNCTIONS = "friedman1", "friedman2", "friedman3", "ishigami", "sobol_g", "borehole"


def cases(folder, rows, every):
    for name in [name for name in GROUPS["all"] if folder and name not in SET_ASIDE][::every]:
        X, y, _, classify = task(folder, name)
        kept = np.random.default_rng(0).permutation(len(y))[:rows]
        kept = kept[y.iloc[kept].map(y.iloc[kept].value_counts()) >= 20] if classify else kept
        yield "classes" if classify else "regression", X.iloc[kept], y.iloc[kept], classify
    for name in FUNCTIONS[::every]:
        X, y = getattr(datasets, name)().sample(1500, 0, 0)  # too many runs for a surrogate
        noise = 0.2 * y.std() * np.random.default_rng(1).normal(size=len(y))
        yield "exact", pd.DataFrame(X), pd.Series(y), False
        yield "noisy", pd.DataFrame(X[:400]), pd.Series(y + noise)[:400], False


def logs(problems):
    found = pd.DataFrame([score(ours, X, y, [0], classify) for _, X, y, classify in problems])
    floors = [1e-5 * (1 if classify else y.std()) for *_, y, classify in problems]
    return np.log(
        found[["error", "seconds", "interactions"]] + np.c_[floors, 0 * found.error, 0 * found.error + 1]
    )


def rows(problems, names):
    default, kinds = logs(problems), [kind for kind, *_ in problems]
    for name in names:
        with patch(*VARIANTS[name]):
            change = logs(problems) - default
        errors = np.exp(change.error.groupby(kinds).mean()).add_prefix("error, ")
        yield {"variant": name, **errors, **np.exp(change.drop(columns="error").mean())}


if __name__ == "__main__":
    options = arguments(
        __doc__,
        VARIANTS,
        rows={"type": int, "help": "take so many rows of each table"},
        every={"type": int, "default": 1, "help": "take one case in so many"},
    )
    warnings.simplefilter("ignore", UserWarning)
    problems = list(cases(options.data, options.rows, options.every))
    ours(*problems[0][1:3], problems[0][1], problems[0][3])  # loads the compiled kernels
    print_table("Without each heuristic", rows(problems, options.sections))
