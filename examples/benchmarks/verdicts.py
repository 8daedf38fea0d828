"""What a verdict costs beside a solve: on the optimum, and on the answer of another model."""

import time
from functools import partial

import cvxpy as cp
import numpy as np
from measure import QUICK, peak_bytes, row, timed
from models import REAL, columns

import gengm


def graph(X, factor=1.0):
    return gengm.Problem.from_moments(np.corrcoef(X.T), lam=0.2 * factor)


def regression(X, factor=1.0):
    q = max(X.shape[1] // 10, 2)
    return gengm.Problem(X[:, q:], X[:, :q], mu=0.2 * factor, lam=0.05)


def latent_model(X, factor=1.0):
    model = gengm.conic.formulate(gengm.Problem.from_moments(np.corrcoef(X.T), lam=0.0))
    hidden = cp.Variable(model.precision.shape, PSD=True, name="L")
    model.terms["sparse"] = 0.2 * factor * cp.norm1(cp.upper_tri(model.precision + hidden))
    model.terms["rank"] = 0.1 * np.sqrt(X.shape[1]) * cp.trace(hidden)
    return model


def hub_model(X, factor=1.0):
    model = gengm.conic.formulate(gengm.Problem.from_moments(np.corrcoef(X.T), lam=0.0))
    V = cp.Variable(model.precision.shape, name="V")
    model.terms["sparse"] = 0.4 * cp.norm1(cp.upper_tri(model.precision - V - V.T))
    model.terms["hubs"] = factor * (0.1 * cp.norm1(V) + 0.5 * cp.sum(cp.norm(V, 2, axis=0)))
    model.constraints.append(cp.diag(V) == 0)
    return model


def verdict_row(pose, size):
    X = columns("stocks", size)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def solve():
        return gengm.solve(pose(X))

    def verify(answer):
        return gengm.verify(pose(X), answer.precision, answer.direct_links)

    seconds, optimum = timed(solve, clock=time.process_time)
    slipped = gengm.solve(pose(X, 0.7), tol=1e-9)
    works = [partial(verify, optimum), partial(verify, slipped)]
    plain, diagnosed = (timed(work, clock=time.process_time)[0] / seconds for work in works)
    peaks = [peak_bytes(work) / peak_bytes(solve) for work in works]
    memory = " and ".join(f"{peak:.1f}×" for peak in peaks)
    measured = f"{plain:.1f}× a solve, {diagnosed:.0f}× with a diagnosis; memory {memory}"
    met = plain <= 4 and diagnosed <= 40 and max(peaks) <= 2
    target = "≤ 4×, ≤ 40×; memory ≤ 2×"
    return row(
        f"a verdict on a {pose.__name__.replace('_', ' ')} of {size} stocks", measured, target, met
    )


def rows():
    if not (REAL / "stocks.npz").exists():
        return
    for size in [10] if QUICK else [10, 30, 100, 300]:
        for pose in graph, regression, latent_model, hub_model:
            yield verdict_row(pose, size)
