"""The reference packages and a FINUFFT baseline, behind the conventions of anovalit."""

import finufft
import numpy as np


def peer_nodes(X, basis):
    """Nodes in [0, 1) as pyANOVAapprox takes them: periodic ones are wrapped to [−½, ½)."""
    return X if basis == "cos" else (X + 0.5) % 1 - 0.5


def peer_transform(X, basis, terms, bandwidths):
    """Forward and adjoint of pyGroupedTransforms, as functions of plain vectors."""
    from pyGroupedTransforms import GroupedCoefficients, GroupedTransform

    sizes = [0, *bandwidths]
    nodes = X / 2 if basis == "cos" else peer_nodes(X, basis)
    system, dtype = ("exp", complex) if basis == "per" else (basis, float)
    F = GroupedTransform(system, nodes, U=terms, N=[np.full(len(u), sizes[len(u)], np.int32) for u in terms])
    return (
        lambda c: F @ GroupedCoefficients(F.settings, np.asarray(c, dtype)),
        lambda y: (F.H @ np.asarray(y, dtype)).vec(),
    )


def finufft_per_term(X, basis, terms, bandwidths, threads):
    """A function that runs one planned FINUFFT transform per term, forward and adjoint, to 1e-9.

    It leaves out moving real coefficients to and from the complex cube, which flatters the baseline.
    """
    plans = []
    for term in filter(None, terms):
        N = bandwidths[len(term) - 1]
        shape, angle = ((2 * N - 1,), np.pi) if basis == "cos" else ((N,), 2 * np.pi)
        plan = finufft.Plan(2, shape * len(term), eps=1e-9, nthreads=threads)
        plan.setpts(*(angle * X[:, j] for j in term))
        plans.append((plan, np.ones(shape * len(term), complex)))

    def both():
        values = sum(plan.execute(cube) for plan, cube in plans)
        return [plan.execute_adjoint(values) for plan, _ in plans]

    return both
