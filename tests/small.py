"""Small problems that every solver finishes in about a second."""

import numpy as np

import gengm

FAST = ["auto", "cd", "newton"]
ALL = [*FAST, "proximal", "owlqn", "clarabel", "scs", "alternating-conic"]


def data(n=30, p=6, q=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    B = rng.standard_normal((p, q)) * (rng.random((p, q)) < 0.4) / 2
    noise = rng.standard_normal((n, q))
    return X, X @ B + noise + 0.5 * noise[:, :1]


def problem(X=None, Y=None, **changes):
    if X is None:
        X, Y = data()
    L = gengm.structures.differences(X.shape[1])
    settings = {"mu": 0.3, "lam": 0.05, "eta": 0.2, "beta": 1.3, "structure": L}
    return gengm.Problem(X, Y, **settings | changes)


def spectra(**settings):
    """The stand-in for cookie, prepared as the paper prepares that, at a share of mu_max."""
    made = gengm.datasets.make_spectra(n=39)
    X, Y = (made.X - made.X.mean(0)) / made.X.std(0), made.Y - made.Y.mean(0)
    share = settings.pop("share")
    whole = gengm.Problem(X, Y, structure=made.structure, **settings)
    return whole.replace(mu=share * whole.mu_max)
