"""What the benchmarks share: a timer, peak memory, the machine's rate, and Markdown tables."""

import argparse
import time
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from anovalit.numerics.threads import thread_count


def timed(function):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_of(function, repeats=7, budget=0.5):
    """The least seconds over `repeats` calls; fewer, down to one, if they use up `budget` seconds."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        times.append(timed(function)[0])
    return min(times)


def peak_memory(function):
    """The most megabytes that Python and NumPy hold during one call, beyond what they held before."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@cache
def dgemm_rate(threads=None):
    """GFLOP/s of a large matrix product, on `threads` threads or on as many as a fit uses."""
    matrix = np.random.default_rng(0).random((1500, 1500))
    with threadpool_limits(thread_count(threads), user_api="blas"):
        return 2 * len(matrix) ** 3 / best_of(lambda: matrix @ matrix, budget=1) / 1e9


def duration(seconds):
    """Seconds as text, to three digits."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def _cell(value):
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_table(title, rows):
    """Print dicts with the same keys as a Markdown table, each row as soon as it is there."""
    print(f"\n### {title}\n")
    for position, row in enumerate(rows):
        if position == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(_cell, row.values())) + " |", flush=True)


def arguments(description, sections=(), **flags):
    """The command line of a benchmark: `--data DIR`, its own `flags`, and the `sections` to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="a folder with the public tables")
    for name, keywords in flags.items():
        parser.add_argument(f"--{name}", **keywords)
    if sections:
        parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(sections))
    options = parser.parse_args()
    if sections:
        if unknown := set(options.sections) - set(sections):
            parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(sections)}")
        options.sections = options.sections or list(sections)
    return options


def print_machine():
    """Print the threads in use and dgemm's rate, against which absolute times can be judged."""
    print(f"Threads: {thread_count(None)}. dgemm: {dgemm_rate():.0f} GFLOP/s.", flush=True)
