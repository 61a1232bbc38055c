"""Jacobi polynomials as a basis for anovalit."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import anovalit as al


@dataclass(frozen=True)
class Jacobi(al.Basis):
    """Orthonormal polynomials for a density on [−1, 1] proportional to (1 − x)^a (1 + x)^b."""

    a: float = 1.0
    b: float = 2.0

    @property
    def measure(self):
        return stats.beta(self.b + 1, self.a + 1, loc=-1, scale=2)

    def evaluate(self, x, N):
        degrees = np.arange(N)
        # The Gauss rule with N nodes gives the norms of the first N polynomials exactly.
        nodes, weights = special.roots_jacobi(N, self.a, self.b)
        squares = weights @ special.eval_jacobi(degrees, self.a, self.b, nodes[:, None]) ** 2 / weights.sum()
        return special.eval_jacobi(degrees, self.a, self.b, x[:, None]) / np.sqrt(squares)
