"""Whole fits beside pyANOVAapprox, with the objective that each reaches, and each solver by itself."""

import numpy as np

import anovalit as al
from anovalit.solvers.penalties import term_norms
from benchmarks.timing import arguments, best_of, duration, peak_memory, print_table, timed


def friedman(rows, d, labels=False):
    """Friedman 1 with unit noise. It is centred, because pyANOVAapprox penalises the constant."""
    X, y = al.datasets.friedman1(d).sample(rows, noise=1.0)
    return X, np.sign(y - np.median(y)) if labels else y - y.mean()


def objective(F, c, y, penalty, alpha):
    """The objective that belongs to `penalty` in pyANOVAapprox, with the constant left free."""
    if penalty == "ridge":
        return np.sum((y - F @ c) ** 2) + alpha * np.sum(c[1:] ** 2)
    if penalty == "group_lasso":
        return np.sum((y - F @ c) ** 2) / 2 + alpha * term_norms(c, F.layout.offsets).sum()
    return np.mean(np.maximum(0, 1 - y * (F @ c)) ** 2) + alpha * np.abs(c[1:]).sum()


def beside_peer(name, rows, d, bandwidths, penalty, alpha):
    from pyANOVAapprox import approx

    classify = penalty == "l1"
    X, y = friedman(rows, d, classify)

    def theirs():
        peer = approx(X, y, ds=2, N=list(bandwidths), basis="cos", classification=classify)
        peer.approximate(lam=alpha, solver="lsqr" if penalty == "ridge" else "fista")
        return peer.getFc()[alpha].vec()

    settings = dict(basis="cos", distributions="native", order=2, bandwidths=bandwidths, smoothness=0)
    model = al.ANOVAClassifier(loss="squared_hinge") if classify else al.ANOVARegressor()
    model.set_params(penalty=penalty, alpha=alpha, **settings).fit(X, y)
    ours, (seconds, c) = best_of(lambda: model.fit(X, y), budget=2), timed(theirs)
    F = al.GroupedTransform(X, "cos", 2, bandwidths)
    return {
        "fit": name,
        "d": d,
        "rows": rows,
        "bandwidths": bandwidths,
        "λ": alpha,
        "pyANOVAapprox": duration(seconds),
        "anovalit": duration(ours),
        "with indices": duration(best_of(lambda: model.fit(X, y).sensitivity())),
        "ratio": seconds / ours,
        "its objective": f"{objective(F, c, y, penalty, alpha):.9g}",
        "ours": f"{objective(F, model.expansion_.coefficients, y, penalty, alpha):.9g}",
    }


def ridge():
    """Ridge least squares beside pyANOVAapprox"""
    yield beside_peer("ridge", 10_000, 10, (20, 6), "ridge", 1.0)


def group_lasso():
    """The group lasso beside pyANOVAapprox, which takes its default of 50 steps"""
    yield beside_peer("group lasso", 5_000, 8, (20, 6), "group_lasso", 100.0)


def classifier():
    """The ℓ1 support vector machine beside pyANOVAapprox, with its defaults: a stored matrix and 50 steps"""
    yield beside_peer("ℓ1 classifier", 5_000, 8, (20, 6), "l1", 0.01)


def alone():
    """Each solver on 10,000 × 10, cos, bandwidths (20, 6)"""
    (X, y), (_, signs) = friedman(10_000, 10), friedman(10_000, 10, labels=True)
    F, classes = al.GroupedTransform(X, "cos", 2, (20, 6)), np.eye(3)[np.digitize(y, [-2, 2])]
    for targets, loss, penalty, alphas in [
        (y, "squares", "ridge", [1.0, "auto"]),
        (y, "squares", "group_lasso", [500.0, "auto"]),
        (y, "squares", "l1", [100.0, "auto"]),
        (signs, "logistic", "ridge", [0.003, "auto"]),
        (signs, "squared_hinge", "l1", [0.01, "auto"]),
        (classes, "logistic", "ridge", [0.003]),
    ]:
        for alpha in alphas:

            def fit(alpha=alpha, targets=targets, loss=loss, penalty=penalty):
                return al.solvers.fit(F, targets, alpha, loss=loss, penalty=penalty)

            memory = peak_memory(fit)
            name = loss if targets.ndim == 1 else f"{loss}, three classes"
            yield {
                "loss": name,
                "penalty": penalty,
                "λ": alpha,
                "time": duration(best_of(fit)),
                "peak MB": memory,
            }
    memory, seconds = (measure(lambda: al.solvers.lsqr(F, y, 1.0)) for measure in (peak_memory, best_of))
    yield {
        "loss": "squares, by LSQR",
        "penalty": "ridge",
        "λ": 1.0,
        "time": duration(seconds),
        "peak MB": memory,
    }


SECTIONS = {section.__name__: section for section in (ridge, group_lasso, classifier, alone)}

if __name__ == "__main__":
    for name in arguments(__doc__, SECTIONS).sections:
        print_table(SECTIONS[name].__doc__, SECTIONS[name]())
