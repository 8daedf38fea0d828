"""Rough fits of a graph with hidden variables, for a search to compare.

Given the sparse part K = CCᵀ, the best hidden variables take the largest eigenvalues of CᵀRC down
to 1. Given their loadings F, the graph is fitted to R − FFᵀ. A few such turns
give the graph and the rank. The fit that the search returns is certified by `solve`.
"""

import math
from typing import Any

import numpy as np
from scipy import linalg

from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.graphs.lasso.ebic import SLACK, Refit
from gengm.graphs.lasso.two_penalties import graph_of
from gengm.numerics.linalg import cholesky
from gengm.solvers.columns.sweeps import sweeps

_TURNS = 50


def penalised(R: Array, alpha: float, gamma: float) -> tuple[Array, int] | None:
    """About the sparse part and the rank at these penalties, unless the turns fail to settle."""
    K: Array = np.eye(p := len(R))
    limit, pair = np.full(R.shape, alpha), None
    given, last, step = R, 0 * R, 1.0
    for turn in range(_TURNS):
        F = _hidden(R - gamma * np.eye(p), K, subset_by_value=(1, np.inf))[0]
        move = R - F @ F.T - given
        if turn and np.abs(move).max() < alpha / 100:
            return K, F.shape[1]
        if turn > 1 and (change := np.sum((last - move) ** 2)):
            # Under a large γ the turns overshoot, and Aitken's rule shortens them.
            step = np.clip(step * np.vdot(last, last - move) / change, 0.05, 1)
        while ((given + step * move).diagonal() < given.diagonal() / 2).any() and turn:
            step /= 2
        given, last = given + step * move, move
        pair = next(sweeps(given, limit, limit, SLACK * p**2, pair), None)
        if pair is None or cholesky(K := pair[0]) is None:
            return None
    return None


@one_thread()
def unpenalised(
    R: Array, K: Any, rank: int, n: float, gain: float, turns: int
) -> tuple[Array, float, bool]:
    """Climb from ``K`` to the likeliest fit of its graph with ``rank`` hidden variables.

    This gives the covariance that they leave, the deviance of ``n`` rows, and whether a turn came
    to lower that by less than ``gain``.
    """
    adjacency, p, deviance = graph_of(K), len(R), math.inf
    for _ in range(turns):
        F, saved = _hidden(R, K, subset_by_index=(p - rank, p - 1)) if rank else (R[:, :0], 0.0)
        given, last = R - F @ F.T, deviance
        deviance = n * (np.vdot(R, K) - np.linalg.slogdet(K)[1] - p - saved)
        if last - deviance < gain:
            return given, min(last, deviance), True
        if (K := Refit(given, adjacency, n).precision()) is None:
            return given, math.inf, False
    return given, deviance, False


def _hidden(R: Array, K: Array, **subset: Any) -> tuple[Array, float]:
    """The loadings of a ``subset`` of the eigenvalues, and what they save of the objective."""
    C = np.linalg.cholesky(K)
    values, vectors = linalg.eigh(C.T @ R @ C, **subset)
    excess = np.maximum(values - 1, 0)
    loadings = linalg.solve_triangular(C.T, vectors) * np.sqrt(excess)
    return loadings, float(np.sum(excess - np.log1p(excess)))
