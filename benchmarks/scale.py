"""Time and peak memory of large fits, of prediction, and of starting up.

Each section runs in a process of its own. Memory is the peak resident size beyond what the process held
before the call, without the pages of mapped files. It is read from /proc, so it is given on Linux only.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import anovalit as al
from anovalit.datasets import friedman1
from anovalit.numerics.threads import chunks
from benchmarks.timing import arguments, duration, print_machine, print_table, timed

TRUE_PAIRS = {(3, 17), (40, 41), (99, 250), (123, 499), (300, 411)}
OTHER_KERNELS = (
    "al.GroupedTransform(X).gram(dtype=np.float32); al.GroupedTransform(X, engine='gridding').T @ X[:, 0]; "
    "al.GroupedTransform(X, 'chui2', engine='wavelet').T @ X[:, 0]"
)
STATUS = Path("/proc/self/status")


def private_megabytes():
    return int(STATUS.read_text().partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def measured(function):
    """The seconds and the megabytes that one call takes. Memory is sampled every 5 ms."""
    if not STATUS.exists():
        return timed(function)[0], None
    sizes, done = [private_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.005):
            sizes.append(private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    seconds, _ = timed(function)
    done.set()
    return seconds, max(sizes) - sizes[0]


def friedman(rows, seed=0, noise=1.0, path=None):
    """Friedman's first problem; in a mapped file if there is a `path`."""
    rng, y = np.random.default_rng(seed), np.empty(rows)
    X = np.empty((rows, 10)) if path is None else np.lib.format.open_memmap(path, "w+", float, (rows, 10))
    for part in chunks(rows, 100_000):
        rng.random(out=X[part])
        y[part] = rng.normal(friedman1().function(*X[part].T), noise)
    return X if path is None else np.load(path, mmap_mode="r"), y


def warm_regressor(**settings):
    """A regressor whose compiled code is loaded."""
    X, y = friedman(500)
    al.ANOVARegressor().fit(X, y).predict(X)
    return al.ANOVARegressor(verbose=False, **settings)


def fit(rows, mapped=False):
    model = warm_regressor()
    with tempfile.TemporaryDirectory() as folder:
        cost = measured(partial(model.fit, *friedman(rows, path=Path(folder, "X.npy") if mapped else None)))
    new, truth = friedman(10_000, seed=1, noise=0)
    error = np.mean((model.predict(new) - truth) ** 2)
    result = f"{model.expansion_.layout.size} coefficients; squared error {error:.1e} without the noise"
    return [(f"automatic fit, {rows:,} × 10" + (", memory map" if mapped else ""), *cost, result)]


def wide():
    rng, model = np.random.default_rng(0), warm_regressor()
    X = rng.uniform(-1, 1, (10_000, 500))
    cost = measured(partial(model.fit, X, rng.normal(sum(X[:, i] * X[:, j] for i, j in TRUE_PAIRS), 0.3)))
    found = {term for term in model.terms_ if len(term) > 1}
    result = f"{len(found & TRUE_PAIRS)} of 5 pairs found, and {len(found - TRUE_PAIRS)} other interactions"
    return [("automatic fit, 10,000 × 500", *cost, result)]


def predict():
    (X, y), lines = friedman(1_000_000), []
    plain = {"basis": "cos", "order": 2, "bandwidths": (40, 7), "alpha": 1.0, "smoothness": 0}
    for name, settings in ("automatic", {}), ("cosine", plain):
        model = warm_regressor(**settings).fit(X[:5000], y[:5000])
        size = f"{model.expansion_.layout.size} coefficients"
        one = float(np.median(timeit.repeat(partial(model.predict, X[:1]), number=1, repeat=500)))
        lines.append((f"predict 1 row, {name} model", one, None, size))
        lines.append((f"predict 1,000,000 rows, {name} model", *measured(partial(model.predict, X)), size))
    return lines


def fresh_seconds(setup, statement, **environment):
    program = f"import time; {setup}; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment))


def start_up():
    peers = "import pandas, sklearn"
    own, theirs = (min(fresh_seconds("pass", line) for _ in range(7)) for line in ("import anovalit", peers))
    lines = [("import anovalit", own, None, f"{own - theirs:+.2f} s against `{peers}`")]
    setup = "import anovalit as al, numpy as np; X = np.random.default_rng(0).random((200, 3))"
    call = "al.ANOVARegressor().fit(X, X[:, 0] * X[:, 1]).contributions(X)"
    with tempfile.TemporaryDirectory() as cache:
        for case, before in (
            ("first after installing", ""),
            ("first in a process", ""),
            ("later", f"; {call}"),
        ):
            seconds = fresh_seconds(setup + before, call, NUMBA_CACHE_DIR=cache)
            lines.append((f"small fit, {case}", seconds, None, None))
    with tempfile.TemporaryDirectory() as cache:
        first, later = (
            fresh_seconds(setup, f"{call}; {OTHER_KERNELS}", NUMBA_CACHE_DIR=cache) for _ in range(2)
        )
    return [
        *lines,
        ("every engine, first after installing", first, None, f"{duration(later)} in a later process"),
    ]


SECTIONS = {
    "fit-100k": partial(fit, 100_000),
    "fit-1m": partial(fit, 1_000_000),
    "map-10m": partial(fit, 10_000_000, mapped=True),
    "wide": wide,
    "predict": predict,
    "start-up": start_up,
}


def rows(sections):
    for section in sections:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for case, seconds, memory, result in process.submit(SECTIONS[section]).result():
                yield {"case": case, "time": duration(seconds), "extra MB": memory, "result": result}


if __name__ == "__main__":
    sections = arguments(__doc__, SECTIONS).sections
    print_machine()
    print_table("Large fits, prediction and start-up", rows(sections))
