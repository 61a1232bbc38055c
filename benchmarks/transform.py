"""One forward and one adjoint grouped transform, beside the peers and the machine's limit."""

from itertools import chain, islice

import numpy as np

import anovalit as al
from anovalit.numerics.threads import thread_count
from anovalit.terms import terms_up_to
from benchmarks.peers import finufft_per_term, peer_transform
from benchmarks.timing import arguments, best_of, dgemm_rate, duration, peak_memory, print_table, timed

# Variables, rows, and bandwidths by order.
SHAPES = [
    (10, 200, (6, 4)),
    (10, 10_000, (20, 6)),
    (10, 100_000, (32, 8)),
    (10, 100_000, (64, 16)),
    (30, 20_000, (16, 6)),
    (6, 100_000, (256, 32)),
    (4, 100_000, (256, 64)),
    (3, 100_000, (256, 256)),
]
WAVELETS = "chui1", "chui2", "chui3", "chui4"
MIXTURE = ["per", "cos", "cheb", "std", "legendre", "chui2", "hermite", "db4"]
RANDOM_SHAPES = 10
NARROW = [(4, 1000, (8,)), (4, 10_000, (8,)), (10, 10_000, (8,)), (10, 100_000, (8,))]
WORK = 3e9  # the most rows × coefficients of a random shape, so that the slowest engine takes seconds
HOPELESS = 3  # seconds; an engine that a tenth of the rows shows to be slower than this is left out


class Case:
    """Random nodes, coefficients and values for a transform of one shape."""

    def __init__(self, d, rows, bandwidths, basis="cos", terms=None):
        rng = np.random.default_rng(0)
        self.X, self.y = rng.random((rows, d)), rng.normal(size=rows)
        self.basis, self.bandwidths, self.terms = basis, bandwidths, terms
        self.F = self.transform()
        self.c = rng.normal(size=self.F.shape[1])
        name = basis if isinstance(basis, str) else "mixed"
        self.row = {
            "basis": name,
            "d": d,
            "rows": rows,
            "bandwidths": bandwidths,
            "terms": len(self.F.terms) - 1,
        }

    def transform(self, rows=None, **options):
        order = len(self.bandwidths)
        return al.GroupedTransform(self.X[:rows], self.basis, order, self.bandwidths, self.terms, **options)

    def both(self, F):
        return F @ self.c, F.T @ self.y[: F.shape[0]]

    def seconds(self, **options):
        F = self.transform(**options)
        self.both(F)  # compiles and plans
        return best_of(lambda: self.both(F), repeats=15, budget=0.3)

    def share_of_dgemm(self, seconds):
        return f"{4 * np.prod(self.F.shape, dtype=float) / seconds / (1e9 * dgemm_rate()):.0%}"


def random_cases(seed, bases=("cos", "per"), tops=(256, 64, 10, 4)):
    """Shapes of order 1 to 4 with bandwidths under twice the `tops`, half with a sparse set of terms."""
    rng = np.random.default_rng(seed)
    while True:
        order, d, rows = int(rng.integers(1, 5)), int(rng.integers(4, 13)), int(10 ** rng.uniform(3, 5))
        bandwidths = tuple(2 * int(top ** rng.uniform(0.3, 1)) for top in tops[:order])
        basis, terms = str(rng.choice(bases)), terms_up_to(range(d), order)
        if basis.startswith("chui"):
            bandwidths = tuple(2 ** (N.bit_length() - 1) for N in bandwidths)
        if rng.random() < 0.5:
            terms = [terms[t] for t in rng.permutation(len(terms))[:d]]
        size = sum((bandwidths[len(term) - 1] - 1) ** len(term) for term in terms)
        if rows * size < WORK and rows * len(terms) < WORK / 2000:
            yield Case(d, rows, bandwidths, basis, terms)


def beside_peer(case):
    forward, adjoint = peer_transform(case.X, case.basis, case.F.terms, case.bandwidths)
    theirs, results = timed(lambda: (forward(case.c), adjoint(case.y)))
    if theirs < 1:
        theirs = min(theirs, best_of(lambda: (forward(case.c), adjoint(case.y)), budget=1))
    ours = case.seconds()
    row = case.row | {
        "pyGroupedTransforms": duration(theirs),
        "anovalit": duration(ours),
        "ratio": theirs / ours,
    }
    if case.basis == "cos":
        errors = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(case.both(case.F), results)]
        row["difference"] = f"{max(errors):.0e}"
        if max(errors) > 1e-9:
            raise AssertionError(f"The transforms disagree: {row}")
    return row


def cos():
    """Cosines beside pyGroupedTransforms"""
    return (beside_peer(Case(*shape)) for shape in SHAPES)


def per():
    """Fourier series beside pyGroupedTransforms"""
    return (beside_peer(Case(*shape, "per")) for shape in SHAPES)


def beside_baseline(fixed, cases):
    low_order = (case for case in cases if len(case.bandwidths) <= 3)
    for case in [*fixed, *islice(low_order, RANDOM_SHAPES)]:
        both = finufft_per_term(case.X, case.basis, case.F.terms, case.bandwidths, thread_count(None))
        theirs, ours = best_of(both), case.seconds()
        yield case.row | {"FINUFFT": duration(theirs), "anovalit": duration(ours), "ratio": theirs / ours}


def baseline():
    """Beside one FINUFFT plan per term, on all cores"""
    return beside_baseline((Case(*shape) for shape in SHAPES), random_cases(1))


def narrow():
    """The same at bandwidths up to 8: main effects alone, which gain least, and random shapes"""
    fixed = (Case(*shape, basis) for basis in ("cos", "per") for shape in NARROW)
    return beside_baseline(fixed, random_cases(3, tops=(5, 5, 5, 5)))


def bases():
    """Every basis: all terms to order 2, and a chain of terms to order 4"""
    links = [tuple(range(j, j + order)) for order in range(1, 5) for j in range(9 - order)]
    for basis in [
        "per",
        "cos",
        "cheb",
        "std",
        "legendre",
        "hermite",
        "chui1",
        "chui2",
        "chui4",
        "db4",
        MIXTURE,
    ]:
        for case in Case(8, 50_000, (32, 8), basis), Case(8, 50_000, (32, 8, 4, 4), basis, links):
            seconds, memory = case.seconds(), peak_memory(lambda case=case: case.both(case.transform()))
            yield case.row | {"coefficients": len(case.c), "time": duration(seconds), "peak MB": memory}


def direct():
    """The direct engine against dgemm, and two threads against one"""
    shapes = [
        (10, 100_000, (32, 8)),
        (10, 100_000, (64, 16)),
        (8, 100_000, (64, 24)),
        (6, 100_000, (256, 32)),
    ]
    for case in (Case(*shape) for shape in [*shapes, (8, 50_000, (16, 8, 6)), (6, 50_000, (16, 8, 6, 4))]):
        one, two = (case.seconds(engine="direct", n_jobs=threads) for threads in (1, 2))
        yield case.row | {
            "one thread": duration(one),
            "two threads": duration(two),
            "speed-up": one / two,
            "share of dgemm": case.share_of_dgemm(case.seconds(engine="direct")),
        }


def engines():
    """The automatic choice against each engine, on random shapes"""
    mixed, wavelets = random_cases(2, ("cos", "per", "cheb", "chui2")), random_cases(4, WAVELETS)
    for case in chain(islice(mixed, 2 * RANDOM_SHAPES), islice(wavelets, RANDOM_SHAPES)):
        times = {}
        for engine in "direct", "finufft", "nfft", "gridding", "wavelet":
            try:
                part = case.transform(len(case.X) // 10, engine=engine)
            except ValueError:  # this engine cannot take these bases, or this order
                continue
            if 10 * timed(lambda case=case, part=part: case.both(part))[0] < HOPELESS or not times:
                times[engine] = case.seconds(engine=engine)
        auto, best = case.seconds(), min(times, key=times.get)
        yield case.row | {
            "best engine": best,
            "its time": duration(times[best]),
            "auto": duration(auto),
            "auto / best": auto / times[best],
        }


SECTIONS = {section.__name__: section for section in (cos, per, baseline, narrow, bases, direct, engines)}

if __name__ == "__main__":
    for name in arguments(__doc__, SECTIONS).sections:
        print_table(SECTIONS[name].__doc__, SECTIONS[name]())
