"""Tables for the graph tests: simulated ones, and those that come with values from R."""

import json

import numpy as np
import pandas as pd

from tests.reference import locate, shared

SHARED_ORACLES = ["chain", "wide", "marks"]
ORACLES = [*SHARED_ORACLES, "seeded-tall", "seeded-wide"]  # These two lack GGMselect and pcalg.


def oracle(name):
    values = json.loads(locate("graphs/oracles", f"{name}.json").read_text())
    return pd.read_csv(locate("graphs/oracles", f"{name}.csv")), values


def pairs(edges):
    return sorted(map(tuple, edges))


def path(p):
    return [(a, a + 1) for a in range(p - 1)]


def cycle(p):
    return sorted([*path(p), (0, p - 1)])


def draw(n, p, edges, strength=0.4, seed=0):
    """Gaussian rows with partial correlation ``strength`` on each of ``edges``."""
    precision = np.eye(p)
    for a, b in edges:
        precision[a, b] = precision[b, a] = -strength
    noise = np.random.default_rng(seed).standard_normal((n, p))
    return noise @ np.linalg.inv(np.linalg.cholesky(precision))


def rss(X, a, others):
    design = np.column_stack([np.ones(len(X)), X[:, list(others)]])
    return np.sum((X[:, a] - design @ np.linalg.lstsq(design, X[:, a])[0]) ** 2)


def autoregressive(n, p, rho=0.95, seed=0):
    """Rows whose graph is a path, with correlation ``rho`` between neighbours."""
    covariance = rho ** np.abs(np.subtract.outer(range(p), range(p)))
    return np.random.default_rng(seed).standard_normal((n, p)) @ np.linalg.cholesky(covariance).T


def spectra(n, p, seed=0):
    """Mixtures of eight broad peaks, with very little noise."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.linspace(0, 1, p) - np.linspace(0, 1, 8)[:, None]) / 0.2) ** 2))
    return rng.normal(size=(n, 8)) @ peaks + 1e-3 * rng.normal(size=(n, p)).cumsum(axis=1)


def sachs(*conditions):
    """The raw intensities under these conditions, and each row's condition."""
    with np.load(shared("real/sachs.npz")) as z:
        rows = np.isin(z["condition"], conditions)
        return pd.DataFrame(z["X"][rows].astype(float), columns=z["names"]), z["condition"][rows]


def stocks():
    with np.load(shared("real/stocks.npz")) as z:
        return pd.DataFrame(np.diff(np.log(z["cents"] / 100), axis=0), columns=z["names"])
